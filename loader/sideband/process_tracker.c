// SPDX-License-Identifier: BSD-2-Clause
/* Turns mappings into records, and tells the output which binaries are mapped and which are needed.
 */
#include "loader/sideband/process_tracker.h"

#include <errno.h>
#include <string.h>

#include "common/arch/architecture.h"
#include "common/elf/binary.h"
#include "common/log.h"
#include "loader/processes/moved_code.h"
#include "loader/trigger/trigger.h"

/* A process that has begun to exit, and can still be sampled until it is gone. */
struct departed_process {
	uint32_t pid;
	struct live_mappings *mappings;
	UT_hash_handle hh;
};

struct unreachable_file {
	bool is_mapped; /* the mark of release_unreachable() */
	UT_hash_handle hh;
	char path[];
};

static void tell_host(const struct process_tracker *tracker, struct image_use use)
{
	tracker->host.use_image(tracker->host.context, &use);
}

static void hold_binary(struct process_tracker *tracker, struct cached_binary *cached)
{
	if (!cached || cached->is_held)
		return;
	cached->is_held = true;
	tell_host(tracker, (struct image_use){ IMAGE_HELD, cached->image_name, cached->fd, 0 });
}

static void release_binary(void *tracker, const struct cached_binary *cached)
{
	if (cached->is_held)
		tell_host(tracker,
			  (struct image_use){ IMAGE_RELEASED, cached->image_name, cached->fd, 0 });
}

static struct unreachable_file *find_unreachable(const struct process_tracker *tracker,
						 const char *path)
{
	struct unreachable_file *file;

	HASH_FIND_STR(tracker->unreachable, path, file);
	return file;
}

/* The output can make no copy of such a file, but counts it as lost if data refers to it. */
static void hold_unreachable(struct process_tracker *tracker, const char *path)
{
	struct unreachable_file *file;

	if (find_unreachable(tracker, path))
		return;
	file = memory_zeroed(1, sizeof(*file) + strlen(path) + 1);
	memcpy(file->path, path, strlen(path));
	HASH_ADD_STR(tracker->unreachable, path, file);
	tell_host(tracker, (struct image_use){ IMAGE_HELD, path, -1, 0 });
}

static void release_unreachable(struct process_tracker *tracker)
{
	struct unreachable_file *file, *next;

	for (const struct live_process *process = tracker->tasks.processes;
	     process && tracker->unreachable; process = process->hh.next)
		live_mappings_for_each(mapping, process->mappings) {
			file = find_unreachable(tracker, mapping->record.path);
			if (file && !mapping->record.module_id)
				file->is_mapped = true;
		}
	/* The table is built anew from the files that are still mapped. */
	file = tracker->unreachable;
	HASH_CLEAR(hh, tracker->unreachable);
	for (; file; file = next) {
		next = file->hh.next;
		if (file->is_mapped) {
			file->is_mapped = false;
			HASH_ADD_STR(tracker->unreachable, path, file);
		} else {
			tell_host(tracker, (struct image_use){ IMAGE_RELEASED, file->path, -1, 0 });
			free(file);
		}
	}
}

static struct departed_process *find_departed(const struct process_tracker *tracker, uint32_t pid)
{
	struct departed_process *departed;

	HASH_FIND_INT(tracker->departed, &pid, departed);
	return departed;
}

static void free_departed(struct departed_process *departed)
{
	live_mappings_release(departed->mappings);
	free(departed);
}

static void note_departure(struct process_tracker *tracker, uint32_t pid)
{
	const struct live_process *process = task_table_find(&tracker->tasks, pid);
	struct departed_process *departed = find_departed(tracker, pid);

	if (!process)
		return;
	if (departed) {
		live_mappings_release(departed->mappings);
	} else {
		departed = memory_new(struct departed_process);
		departed->pid = pid;
		HASH_ADD_INT(tracker->departed, pid, departed);
	}
	departed->mappings = live_mappings_share(process->mappings);
}

static void describe_binary(struct record_mapping *mapping, const struct cached_binary *cached)
{
	mapping->module_id = cached->id;
	mapping->image = cached->image_name;
	mapping->build_id = *binary_build_id(cached->binary);
	binary_offset_to_address(cached->binary, mapping->file_offset, &mapping->image_address);
}

/* A MAPPING record without a binary, which borrows `path`. */
static struct record mapping_record(const struct mapped_file *mapped, const char *path)
{
	return (struct record){ .kind = RECORD_MAPPING,
				.time_ns = mapped->time_ns,
				.pid = mapped->pid,
				.tid = mapped->tid,
				.mapping = { .start = mapped->start,
					     .size = mapped->size,
					     .file_offset = mapped->file_offset,
					     .path = path,
					     .image = "" } };
}

void process_tracker_meet_outsider(struct process_tracker *tracker, const struct record *record,
				   uint32_t parent_pid, bool runs_parents_code)
{
	struct outsider *outsider;

	if (task_table_find(&tracker->tasks, record->pid) || find_departed(tracker, record->pid))
		return;
	outsider = outsiders_add(&tracker->outsiders, record->pid);
	if (!outsider)
		return;
	outsider->tid = record->tid;
	outsider->seen_ns = record->time_ns;
	outsider->parent_pid = parent_pid;
	outsider->runs_parents_code = runs_parents_code;
}

/* A binary that is out of reach leaves the outsider's frames nameless, which is no loss. */
static void add_outside_mapping(struct process_tracker *tracker, struct outsider *outsider,
				const struct mapped_file *mapped)
{
	char *path = mapped_file_original_path(mapped->path);
	struct record record = mapping_record(mapped, path);
	bool is_out_of_reach;
	struct cached_binary *cached = binary_cache_find(&tracker->binaries, mapped,
							 outsider->parent_pid, &is_out_of_reach);

	record.time_ns = outsider->seen_ns;
	record.pid = outsider->pid;
	record.tid = outsider->tid;
	if (cached)
		describe_binary(&record.mapping, cached);
	hold_binary(tracker, cached);
	live_mappings_put(&outsider->mappings, &record.mapping);
	record_sink_put(&tracker->host.records, &record);
	free(path);
}

const struct record_mapping *process_tracker_mapping(struct process_tracker *tracker, uint32_t pid,
						     uint64_t address)
{
	const struct live_process *process = task_table_find(&tracker->tasks, pid);
	const struct departed_process *departed = process ? NULL : find_departed(tracker, pid);
	const struct mapped_file *mapped = NULL;
	struct outsider *outsider;

	if (process || departed)
		return live_mappings_find(process ? process->mappings : departed->mappings,
					  address);
	outsider = outsiders_find(&tracker->outsiders, pid);
	if (!outsider || address_is_kernel(address))
		return NULL;
	if (!live_mappings_find(outsider->mappings, address))
		mapped = outsiders_find_mapping(&tracker->outsiders, outsider, address);
	if (mapped)
		add_outside_mapping(tracker, outsider, mapped);
	return live_mappings_find(outsider->mappings, address);
}

/* Tells the output that `record` refers to the binaries at these addresses of its process. */
static void need_binaries(struct process_tracker *tracker, const struct record *record,
			  const uint64_t *addresses, size_t count)
{
	const struct record_mapping *mapping = NULL;

	for (size_t i = 0; i < count; i++) {
		if (mapping && addresses[i] - mapping->start < mapping->size)
			continue;
		mapping = process_tracker_mapping(tracker, record->pid, addresses[i]);
		if (mapping)
			tell_host(tracker, (struct image_use){ IMAGE_NEEDED,
							       mapping->module_id ? mapping->image :
										    mapping->path,
							       -1, record->time_ns });
	}
}

void process_tracker_need_code(struct process_tracker *tracker, uint32_t pid, uint64_t address,
			       uint64_t time_ns)
{
	need_binaries(tracker, &(struct record){ .pid = pid, .time_ns = time_ns }, &address, 1);
}

void process_tracker_note_run(struct process_tracker *tracker, uint32_t pid)
{
	struct live_process *process;

	if (!tracker->system_wide || !pid)
		return;
	process = task_table_find(&tracker->tasks, pid);
	if (!process || process->has_run)
		return;
	process->has_run = true;
	live_mappings_for_each(mapping, process->mappings)
		hold_binary(tracker,
			    binary_cache_by_id(&tracker->binaries, mapping->record.module_id));
}

void process_tracker_put(struct process_tracker *tracker, const struct record *record)
{
	struct record named;

	if (record->kind == RECORD_TASK || record->kind == RECORD_EXIT) {
		named = *record;
		named.task.comm =
			runtimes_thread_name(tracker->runtimes, record->pid, record->tid) ?:
				record->task.comm;
		record = &named;
	}
	if (record->kind == RECORD_SAMPLE)
		need_binaries(tracker, record, record->sample.frames, record->sample.frame_count);
	if (record->kind == RECORD_TRIGGER)
		need_binaries(tracker, record, &record->trigger.address, 1);
	if (record->kind == RECORD_EXIT && record->task.last)
		note_departure(tracker, record->pid);
	task_table_apply(&tracker->tasks, record);
	if (record->kind == RECORD_EXEC && record->pid == tracker->command_pid)
		tracker->command_pid = 0;
	if (tracker->trigger)
		trigger_follow(tracker->trigger, record);
	calls_follow(tracker->calls, record);
	record_sink_put(&tracker->host.records, record);
	runtimes_follow(tracker->runtimes, record);
}

/*
 * Whether the process has this very mapping already. A JIT compiler makes the same pages executable
 * again and again, and each time the kernel reports them.
 */
static bool is_known(const struct live_process *process, const struct record_mapping *mapping)
{
	for (uint64_t at = mapping->start; at < mapping->start + mapping->size;) {
		const struct record_mapping *known = live_process_mapping(process, at);

		if (!known || known->module_id != mapping->module_id ||
		    strcmp(known->path, mapping->path) != 0 ||
		    (known->module_id &&
		     known->start - known->file_offset != mapping->start - mapping->file_offset))
			return false;
		at = known->start + known->size;
	}
	return true;
}

static void add_mapping(void *context, const struct mapped_file *mapped)
{
	struct process_tracker *tracker = context;
	struct live_process *process = task_table_find(&tracker->tasks, mapped->pid);
	struct record record;
	struct cached_binary *cached;
	bool is_out_of_reach = false;
	char *path;

	if (!process)
		return;
	path = mapped_file_original_path(mapped->path);
	record = mapping_record(mapped, path);
	cached = binary_cache_find(&tracker->binaries, mapped, process->parent_pid,
				   &is_out_of_reach);
	if (cached)
		describe_binary(&record.mapping, cached);
	/* BPF forgets a target at its exit, so it is asked only if the table has others too. */
	if (cached && tracker->trigger &&
	    (!tracker->system_wide || trigger_watches(tracker->trigger, mapped->pid)))
		trigger_mapped(tracker->trigger, mapped, process->parent_pid, cached);
	if (cached)
		calls_mapped(tracker->calls, mapped, process->parent_pid, cached);
	if (!is_known(process, &record.mapping))
		process_tracker_put(tracker, &record);
	runtimes_mapped(tracker->runtimes, mapped, cached);
	if (process->has_run || !tracker->system_wide)
		hold_binary(tracker, cached);
	if (is_out_of_reach && (process->has_run || !tracker->system_wide))
		hold_unreachable(tracker, path);
	free(path);
}

/* Whether the mapping, which may be NULL, is neither a binary nor one of the kernel's own pages. */
static bool may_be_moved_code(const struct record_mapping *mapping)
{
	return mapping && !mapping->module_id &&
	       strncmp(mapping->path, "[uprobes", strlen("[uprobes")) != 0;
}

/* Whether `mapped` lies over a binary's code, or next to it. A JIT compiler's memory seldom does.
 */
static bool touches_binary(const struct live_process *process, const struct mapped_file *mapped)
{
	const uint64_t addresses[] = { mapped->start - 1, mapped->start,
				       mapped->start + mapped->size };

	for (size_t i = 0; i < ARRAY_SIZE(addresses); i++) {
		const struct record_mapping *mapping = live_process_mapping(process, addresses[i]);

		if (mapping && mapping->module_id && strcmp(mapping->path, VDSO_PATH) != 0)
			return true;
	}
	return false;
}

void process_tracker_add_mapping(struct process_tracker *tracker, const struct mapped_file *mapped)
{
	const struct live_process *process = task_table_find(&tracker->tasks, mapped->pid);
	bool is_at_binary = process && touches_binary(process, mapped);

	process_tracker_note_run(tracker, mapped->pid);
	add_mapping(tracker, mapped);
	if (is_at_binary && may_be_moved_code(live_process_mapping(process, mapped->start)))
		moved_code_scan(mapped->pid, mapped->tid, mapped->time_ns, add_mapping, tracker);
}

static bool may_have_moved_code(const struct live_process *process)
{
	live_mappings_for_each(mapping, process->mappings)
		if (may_be_moved_code(&mapping->record))
			return true;
	return false;
}

void process_tracker_scan_mappings(struct process_tracker *tracker, uint32_t pid, uint64_t time_ns)
{
	const struct live_process *process = task_table_find(&tracker->tasks, pid);

	/* A leader that has exited shows no mappings, but its other threads do. */
	for (const struct live_thread *thread = process ? process->threads : NULL; thread;
	     thread = thread->hh.next) {
		int error = mapped_file_scan(pid, thread->tid, time_ns, add_mapping, tracker);

		if (error == -EACCES && !tracker->system_wide)
			log_warning(
				"cannot read the mappings of process %u, so its code will have no names; run with sudo, or add CAP_SYS_PTRACE",
				pid);
		if (may_have_moved_code(process))
			moved_code_scan(pid, thread->tid, time_ns, add_mapping, tracker);
		/* A kernel thread has no CR3, and no mappings to find. */
		if (error == -EACCES || process->mappings->count || !process->cr3)
			return;
	}
}

static void release_unmapped(struct process_tracker *tracker)
{
	hash_free(tracker->departed, free_departed);
	outsiders_forget(&tracker->outsiders);
	binary_cache_close_unused(&tracker->binaries, &tracker->tasks, release_binary, tracker);
	release_unreachable(tracker);
}

void process_tracker_tidy(struct process_tracker *tracker)
{
	runtimes_tidy(tracker->runtimes);
	release_unmapped(tracker);
}

void process_tracker_add_runtimes(struct process_tracker *tracker, struct programs *programs)
{
	tracker->runtimes =
		runtimes_new(&(struct runtime_host){ .records = tracker->host.records,
						     .use_image = tracker->host.use_image,
						     .context = tracker->host.context,
						     .programs = programs,
						     .tasks = &tracker->tasks,
						     .binaries = &tracker->binaries });
}

void process_tracker_free(struct process_tracker *tracker)
{
	runtimes_free(tracker->runtimes);
	tracker->runtimes = NULL;
	task_table_clear(&tracker->tasks);
	release_unmapped(tracker);
	outsiders_free(&tracker->outsiders);
}
