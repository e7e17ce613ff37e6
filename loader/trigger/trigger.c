// SPDX-License-Identifier: BSD-2-Clause
/* Follows the targets and their mappings, and hands what the specs match there to probing.c. */
#include "loader/trigger/trigger.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "common/file.h"
#include "loader/trigger/internal.h"

struct trigger *trigger_new(const struct trigger_options *options, struct programs *programs,
			    const struct task_table *tasks, const struct binary_cache *binaries)
{
	struct trigger *trigger = memory_new(struct trigger);

	trigger->options = options;
	catalog_init(&trigger->catalog, options);
	trigger->marks = (struct marks){ programs, .capture = &options->capture };
	trigger->programs = programs;
	trigger->placement.uprobes.programs = programs;
	trigger->placement.uprobes.owner = OWNER_TRIGGER;
	trigger->placement.breakpoints.programs = programs;
	placement_set_convention(&trigger->placement, &convention_of_c);
	trigger->placement.options = capture_plan_options(&options->capture);
	/* A hit at the entry comes with a stack, on which the function belongs. */
	trigger->placement.options.enters_inside = !options->slower_than_ns;
	overhead_init(&trigger->overhead, &trigger->placement, 100 * options->overhead);
	trigger->early.programs = programs;
	trigger->tasks = tasks;
	trigger->binaries = binaries;
	return trigger;
}

void trigger_free(struct trigger *trigger)
{
	if (!trigger)
		return;
	overhead_clear(&trigger->overhead);
	placement_clear(&trigger->placement);
	early_calls_clear(&trigger->early);
	sightings_clear(&trigger->sightings);
	id_list_free(&trigger->family);
	marks_clear(&trigger->marks);
	catalog_clear(&trigger->catalog);
	free(trigger);
}

bool trigger_watches(const struct trigger *trigger, uint32_t pid)
{
	struct target_info target;

	return id_list_has(&trigger->family, pid) ||
	       !programs_read_target(trigger->programs, pid, &target);
}

/* Returns whether the file has a match that can be probed. */
static bool probe_mapping(struct trigger *trigger, struct probe_job job,
			  const struct mapped_file *mapped, uint32_t parent_pid, int cached_fd)
{
	struct spec_matches matches = catalog_search(job.spec, job.request.binary, job.path);
	size_t count = spec_matches_count(&matches);
	struct failure failure;
	int error = 0;

	job.matches = &matches;
	/* Uprobes belong to an inode, and `cached_fd` may be another copy of the file. */
	job.request.fd = count ? mapped_file_open(mapped, parent_pid) : -1;
	if (count > MAX_TRIGGERS)
		error = failure_set(&failure, -E2BIG, "'iptbpf list' helps to narrow it",
				    "it has %zu matches, and a trigger takes at most %d", count,
				    MAX_TRIGGERS);
	else if (job.request.fd >= 0)
		error = trigger_probe(trigger, &job, &failure);
	if (error)
		log_warning("cannot trigger on '%s' in %s: %s; %s", job.spec->typed.name, job.path,
			    failure.cause, failure.remedy);
	/* A file that is out of reach by now may have had its probes beforehand. */
	trigger->placement.late_files +=
		error || (count && job.request.fd < 0 &&
			  !uprobes_has_entry_for_all(&trigger->placement.uprobes, cached_fd));
	file_close(&job.request.fd);
	spec_matches_free(&matches);
	return count && !error;
}

void trigger_mapped(struct trigger *trigger, const struct mapped_file *mapped, uint32_t parent_pid,
		    struct cached_binary *cached)
{
	struct probe_job job = {
		.request = { .pid = mapped->pid, .moment = AT_MAPPING, .binary = cached->binary },
	};
	bool may_match = false;
	uint64_t address;
	char *path;

	if (cached->lacks_trigger ||
	    !binary_offset_to_address(cached->binary, mapped->file_offset, &address))
		return;
	job.request.bias = mapped->start - address;
	job.path = path = mapped_file_original_path(mapped->path);
	/* The ends of spans come first, so that none begins without its end. */
	for (int pass = 0; pass < 2; pass++)
		array_for_each(spec, &trigger->catalog.specs) {
			job.spec = spec;
			/* Under another path, a spec may mean the same file after all. */
			if (catalog_is_until(spec) == !pass)
				may_match |=
					!function_spec_searches(&spec->typed, path) ||
					probe_mapping(trigger, job, mapped, parent_pid, cached->fd);
		}
	cached->lacks_trigger = !may_match;
	free(path);
}

void trigger_begin(struct trigger *trigger)
{
	/* A fiber's call is on no thread's stack while it waits. */
	if (trigger->was_running && trigger->options->slower_than_ns &&
	    !trigger->placement.convention->fibers)
		early_calls_begin(&trigger->early, trigger->tasks);
}

void trigger_tick(struct trigger *trigger)
{
	if (trigger)
		overhead_tick(&trigger->overhead);
}

bool trigger_needs_stop_at_exec(const struct trigger *trigger)
{
	return trigger->placement.awaits_exec;
}

void trigger_note_stop(struct trigger *trigger, uint32_t pid)
{
	trigger->placement.stopped_pid = pid;
}

/* Shows early_calls.c the innermost frame of the sample that is in a trigger's function. */
static void look_for_early_call(struct trigger *trigger, const struct record *sample)
{
	uint8_t index = NO_TRIGGER;
	uint64_t function = 0;

	for (uint32_t i = 0; i < sample->sample.frame_count && index == NO_TRIGGER; i++)
		index = trigger_index_at(trigger, sample->pid, sample->sample.frames[i] - (i > 0),
					 &function);
	early_calls_note_stack(&trigger->early, sample, index, index == NO_TRIGGER ? 0 : function);
}

void trigger_follow(struct trigger *trigger, const struct record *record)
{
	bool is_birth = record->kind == RECORD_FORK && record->pid == record->tid;
	const struct live_process *parent =
		is_birth ? task_table_find(trigger->tasks, record->task.parent_pid) : NULL;

	if (record->kind == RECORD_SAMPLE && early_calls_watches(&trigger->early, record->tid))
		look_for_early_call(trigger, record);
	if (record->kind == RECORD_EXIT)
		early_calls_note_exit(&trigger->early, record);
	if (record->kind == RECORD_EXIT && trigger->options->has_spans)
		trigger_cut_off_spans(trigger, record);
	sightings_follow(&trigger->sightings, record);
	placement_follow(&trigger->placement, record,
			 parent && parent->cr3 && parent->cr3 == record->task.cr3);
	if (is_birth && id_list_has(&trigger->family, record->task.parent_pid)) {
		id_list_add(&trigger->family, record->pid);
		overhead_add_process(&trigger->overhead, record->pid);
	}
	if (record->kind == RECORD_EXIT && record->task.last) {
		trigger->trapped_processes += id_list_has(&trigger->family, record->pid) &&
					      WIFSIGNALED(record->task.status) &&
					      WTERMSIG(record->task.status) == SIGTRAP;
		id_list_remove(&trigger->family, record->pid);
		overhead_end_process(&trigger->overhead, record->pid, record->time_ns);
		trigger_cut_off_calls(trigger, record->pid, record->time_ns);
	}
}

const struct record_mapping *trigger_mapping_at(const struct trigger *trigger, uint32_t pid,
						uint64_t address)
{
	const struct live_process *process = task_table_find(trigger->tasks, pid);

	return process ? live_process_mapping(process, address) : NULL;
}

void trigger_add_return_site(struct trigger *trigger, uint32_t pid, uint64_t address)
{
	const struct record_mapping *mapping = trigger_mapping_at(trigger, pid, address);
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

uint8_t trigger_index_at(const struct trigger *trigger, uint32_t pid, uint64_t address,
			 uint64_t *start)
{
	const struct record_mapping *mapping = trigger_mapping_at(trigger, pid, address);
	const struct cached_binary *cached =
		mapping ? binary_cache_by_id(trigger->binaries, mapping->module_id) : NULL;
	uint64_t bias;
	uint8_t index;

	*start = 0;
	if (!cached || cached->lacks_trigger)
		return NO_TRIGGER;
	bias = mapping->start - mapping->image_address;
	index = catalog_trigger_at(&trigger->catalog, cached->binary, mapping->path, address - bias,
				   start);
	*start += bias;
	return index;
}

bool trigger_holds(const struct trigger *trigger, uint32_t pid, uint64_t address)
{
	uint64_t start;

	return trigger_index_at(trigger, pid, address, &start) != NO_TRIGGER;
}
