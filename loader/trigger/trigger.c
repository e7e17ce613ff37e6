// SPDX-License-Identifier: BSD-2-Clause
/* Follows the targets and their mappings, and hands the function to placement.c where it appears.
 */
#include "loader/trigger/trigger.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "common/elf/names.h"
#include "common/file.h"
#include "loader/processes/function_lookup.h"
#include "loader/trigger/internal.h"

struct trigger *trigger_new(const struct trigger_options *options, struct programs *programs,
			    const struct task_table *tasks, const struct binary_cache *binaries)
{
	struct trigger *trigger = memory_new(struct trigger);
	char *name = memory_string(options->function), *at = strchr(name, '@');

	if (at)
		*at = '\0';
	trigger->options = options;
	trigger->name = name;
	trigger->library = at ? at + 1 : NULL;
	trigger->programs = programs;
	trigger->placement.uprobes.programs = programs;
	trigger->placement.uprobes.owner = OWNER_TRIGGER;
	trigger->placement.breakpoints.programs = programs;
	/* A hit at the entry comes with a stack, on which the function belongs. */
	trigger->placement.options.enters_inside = !options->slower_than_ns;
	for (size_t i = 0; i < options->capture.count; i++)
		if (options->capture.sources[i] == CAPTURE_RETURN)
			trigger->placement.options.keeps_result = true;
		else
			trigger->placement.options.keeps_arguments = true;
	trigger->early.programs = programs;
	trigger->tasks = tasks;
	trigger->binaries = binaries;
	return trigger;
}

void trigger_free(struct trigger *trigger)
{
	if (!trigger)
		return;
	placement_clear(&trigger->placement);
	early_calls_clear(&trigger->early);
	sightings_clear(&trigger->sightings);
	id_list_free(&trigger->family);
	free(trigger->found_name);
	free(trigger->name);
	free(trigger);
}

const char *trigger_function_name(const struct trigger *trigger)
{
	bool is_real = trigger->is_loaded || programs_state(trigger->programs)->calls.entered;

	return is_real ? trigger->found_name : NULL;
}

/* The dynamic linker's private copies of libc's functions would make their names ambiguous. */
bool trigger_searches(const struct trigger *trigger, const char *path)
{
	return trigger->library ? code_file_is_named(path, trigger->library) :
				  !strstr(path, "/ld-linux");
}

char *trigger_whole_name(const struct symbol *function)
{
	char *symbol = memory_string(function->name), *demangled;

	symbol[name_unclone_length(symbol)] = '\0';
	demangled = name_demangle(symbol);
	free(symbol);
	return demangled;
}

int trigger_probe(struct trigger *trigger, const struct probe_request *request,
		  struct failure *failure)
{
	const struct function_matches *matches = request->function;
	bool is_cloned = false;
	int error = 0;

	if (binary_is_32_bit(request->binary))
		return failure_set(failure, -EOPNOTSUPP, "use --trigger-signal or SIGUSR2",
				   "it is 32-bit code");
	if (matches->left_out)
		return failure_set(failure, -E2BIG, "name one of them as nm shows it, or a caller",
				   "it has more than %d copies", FUNCTION_LOOKUP_MAX);
	for (size_t i = 0; !error && i < matches->count; i++)
		error = function_lookup_check(matches->items[i], failure);
	error = error ?: placement_probe(&trigger->placement, request, failure);
	trigger->was_running |= !error && request->moment == AT_ATTACH;
	trigger->is_loaded |= !error && !request->is_guess;
	if (error || trigger->found_name)
		return error;
	trigger->found_name = name_is_clone(trigger->name) ?
				      name_demangle(matches->items[0]->name) :
				      trigger_whole_name(matches->items[0]);
	for (size_t i = 0; i < matches->count; i++)
		is_cloned |= strstr(matches->items[i]->name, ".isra.") ||
			     strstr(matches->items[i]->name, ".constprop.");
	if (is_cloned && trigger->options->capture.count)
		log_notice(
			"the compiler has made a clone of %s, which may take other arguments than the source shows; check what --capture gives, or name a caller",
			trigger->found_name);
	trigger->has_inlined_copies = binary_has_inlined_copy(request->binary, matches->items[0]);
	return 0;
}

bool trigger_watches(const struct trigger *trigger, uint32_t pid)
{
	struct target_info target;

	return id_list_has(&trigger->family, pid) ||
	       !programs_read_target(trigger->programs, pid, &target);
}

void trigger_mapped(struct trigger *trigger, const struct mapped_file *mapped, uint32_t parent_pid,
		    struct cached_binary *cached)
{
	struct function_matches matches;
	struct probe_request request = { .pid = mapped->pid,
					 .moment = AT_MAPPING,
					 .binary = cached->binary,
					 .function = &matches };
	struct failure failure;
	uint64_t address;

	if (cached->lacks_trigger || !trigger_searches(trigger, mapped->path) ||
	    !binary_offset_to_address(cached->binary, mapped->file_offset, &address))
		return;
	matches = function_lookup(cached->binary, trigger->name);
	cached->lacks_trigger = !matches.count;
	request.bias = mapped->start - address;
	/* Uprobes belong to an inode, and `cached->fd` may be another copy of the file. */
	request.fd = matches.count ? mapped_file_open(mapped, parent_pid) : -1;
	if (request.fd >= 0 && trigger_probe(trigger, &request, &failure)) {
		log_warning("cannot trigger on '%s' in %s: %s; %s", trigger->name, mapped->path,
			    failure.cause, failure.remedy);
		cached->lacks_trigger = true;
		trigger->placement.late_files++;
	}
	/* A file that is out of reach by now may have had its probes beforehand. */
	trigger->placement.late_files +=
		matches.count && request.fd < 0 &&
		!uprobes_has_entry_for_all(&trigger->placement.uprobes, cached->fd);
	file_close(&request.fd);
}

void trigger_begin(struct trigger *trigger)
{
	/* A goroutine's call is on no thread's stack while it waits. */
	if (trigger->was_running && trigger->options->slower_than_ns &&
	    !programs_state(trigger->programs)->trigger_in_go)
		early_calls_begin(&trigger->early, trigger->tasks);
}

bool trigger_needs_stop_at_exec(const struct trigger *trigger)
{
	return trigger->placement.awaits_exec;
}

void trigger_note_stop(struct trigger *trigger, uint32_t pid)
{
	trigger->placement.stopped_pid = pid;
}

/* As trigger_function_at, for the innermost frame of the sample that has the function. */
static uint64_t function_on_stack(const struct trigger *trigger, const struct record *sample)
{
	uint64_t function = 0;

	for (uint32_t i = 0; i < sample->sample.frame_count && !function; i++)
		function = trigger_function_at(trigger, sample->pid,
					       sample->sample.frames[i] - (i > 0));
	return function;
}

void trigger_follow(struct trigger *trigger, const struct record *record)
{
	bool is_birth = record->kind == RECORD_FORK && record->pid == record->tid;
	const struct live_process *parent =
		is_birth ? task_table_find(trigger->tasks, record->task.parent_pid) : NULL;

	if (record->kind == RECORD_SAMPLE && early_calls_watches(&trigger->early, record->tid))
		early_calls_note_stack(&trigger->early, record, function_on_stack(trigger, record));
	if (record->kind == RECORD_EXIT)
		early_calls_note_exit(&trigger->early, record);
	sightings_follow(&trigger->sightings, record);
	placement_follow(&trigger->placement, record,
			 parent && parent->cr3 && parent->cr3 == record->task.cr3);
	if (is_birth && id_list_has(&trigger->family, record->task.parent_pid))
		id_list_add(&trigger->family, record->pid);
	if (record->kind == RECORD_EXIT && record->task.last) {
		trigger->trapped_processes += id_list_has(&trigger->family, record->pid) &&
					      WIFSIGNALED(record->task.status) &&
					      WTERMSIG(record->task.status) == SIGTRAP;
		id_list_remove(&trigger->family, record->pid);
		trigger_cut_off_calls(trigger, record->pid, record->time_ns);
	}
}

/* The mapping of code at `address` in the process, or NULL. */
static const struct record_mapping *mapping_at(const struct trigger *trigger, uint32_t pid,
					       uint64_t address)
{
	const struct live_process *process = task_table_find(trigger->tasks, pid);

	return process ? live_process_mapping(process, address) : NULL;
}

void trigger_add_return_site(struct trigger *trigger, uint32_t pid, uint64_t address)
{
	const struct record_mapping *mapping = mapping_at(trigger, pid, address);
	const struct cached_binary *cached =
		mapping ? binary_cache_by_id(trigger->binaries, mapping->module_id) : NULL;
	struct probe_request request = { .pid = pid, .fd = -1 };
	struct stat file;

	sightings_add_site(&trigger->sightings, pid, address);
	if (cached && exits_need_callers(&trigger->placement.exits) && !fstat(cached->fd, &file)) {
		request.binary = cached->binary;
		request.bias = mapping->start - mapping->image_address;
		request.fd = mapped_file_open(&(struct mapped_file){ .pid = pid,
								     .tid = pid,
								     .start = mapping->start,
								     .size = mapping->size,
								     .path = mapping->path,
								     .build_id = mapping->build_id,
								     .file.inode = file.st_ino },
					      task_table_find(trigger->tasks, pid)->parent_pid);
	}
	/* A process that is gone says nothing about those that are left. */
	if (request.fd >= 0 || (!cached && task_table_find(trigger->tasks, pid)))
		placement_probe_seen_site(&trigger->placement, &request, address);
	file_close(&request.fd);
}

uint64_t trigger_function_at(const struct trigger *trigger, uint32_t pid, uint64_t address)
{
	const struct record_mapping *mapping = mapping_at(trigger, pid, address);
	const struct cached_binary *cached =
		mapping ? binary_cache_by_id(trigger->binaries, mapping->module_id) : NULL;
	uint64_t bias = mapping ? mapping->start - mapping->image_address : 0;
	const struct symbol *symbol =
		cached && !cached->lacks_trigger && trigger_searches(trigger, mapping->path) ?
			binary_symbol_at(cached->binary, address - bias) :
			NULL;
	char *name = symbol ? trigger_whole_name(symbol) : NULL;
	bool is_inside = name && !strcmp(name, trigger->found_name);

	free(name);
	return is_inside ? symbol->address + bias : 0;
}
