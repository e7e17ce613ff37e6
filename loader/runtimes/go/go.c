// SPDX-License-Identifier: BSD-2-Clause
/*
 * Go's module. It tells BPF where each process keeps its runtime's state, which is all that stacks
 * need. Where a trigger times the calls of a Go program, it also probes the scheduler, and records
 * goroutines as fibers.
 */
#include <bpf/bpf.h>
#include <errno.h>
#include <sys/param.h>

#include "common/clock.h"
#include "common/elf/runtime_table.h"
#include "common/file.h"
#include "loader/bpf/named_maps.h"
#include "loader/probes/code_movers.h"
#include "loader/probes/uprobes.h"
#include "loader/runtimes/go/convention.h"
#include "loader/runtimes/go/scheduler.h"
#include "loader/runtimes/runtime.h"

#define REASONS 64 /* more than any release has */

/* A file that Go's linker made. */
struct go_program {
	uint32_t id; /* of its cached_binary */
	struct go_layout layout;
	bool is_unfit; /* its goroutines cannot be followed, and the user has been told */
	bool has_layout;
	struct probes probes; /* empty until they are needed, as are the next */
	char *reasons[REASONS];
	UT_hash_handle hh;
};

struct go_process {
	uint32_t pid;
	const struct go_program *program;
	uint64_t followed_ns; /* when its scheduler got its probes, or 0 */
	uint8_t exited_ticks; /* once it has exited, counts calls of tidy() from 1 */
	UT_hash_handle hh;
};

struct go_runtime {
	const struct runtime_host *host;
	struct go_program *programs; /* by id */
	struct go_process *processes; /* by pid; those that are in iptbpf_go */
	int layouts_fd; /* of iptbpf_go */
	struct uprobes uprobes;
};

static void *create(const struct runtime_host *host)
{
	struct go_runtime *go = memory_new(struct go_runtime);

	go->host = host;
	go->layouts_fd = programs_map_fd(host->programs, "iptbpf_go");
	/* A child of Go's runs exec at once, and other processes should not pay. */
	go->uprobes = (struct uprobes){ .programs = host->programs,
					.owner = OWNER_SCHEDULER,
					.never_widens = true,
					.never_inherits = true };
	return go;
}

static void free_program(struct go_program *program)
{
	for (size_t i = 0; i < REASONS; i++)
		free(program->reasons[i]);
	array_free(&program->probes);
	free(program);
}

static void destroy(void *state)
{
	struct go_runtime *go = state;

	uprobes_clear(&go->uprobes);
	hash_free(go->processes, free);
	hash_free(go->programs, free_program);
	free(go);
}

static void give_up(struct go_program *program, const char *path, const char *obstacle)
{
	log_notice("cannot follow the goroutines of %s, because %s", path, obstacle);
	program->is_unfit = true;
}

static struct go_program *find_program(struct go_runtime *go, const struct cached_binary *cached,
				       const char *path)
{
	const struct go_table *table = binary_go_table(cached->binary);
	struct go_program *program;
	const char *obstacle;

	HASH_FIND(hh, go->programs, &cached->id, sizeof(cached->id), program);
	if (program || !table)
		return program;
	program = memory_new(struct go_program);
	program->id = cached->id;
	HASH_ADD(hh, go->programs, id, sizeof(program->id), program);
	obstacle = go_layout_read(table, &program->layout);
	program->layout.registers = convention_places_of(go_convention());
	program->layout.stores_g = go_stores_g();
	program->has_layout = !obstacle;
	if (obstacle && table->is_known)
		give_up(program, path, obstacle);
	else if (obstacle)
		log_notice(
			"%s is built with %s, and iptbpf knows Go 1.%d to 1.%d; it keeps its native frames, and its goroutines are not followed",
			path, *table->version ? table->version : "an old Go", GO_FIRST_RELEASE,
			GO_LAST_RELEASE);
	return program;
}

static struct go_process *find_process(const struct go_runtime *go, uint32_t pid)
{
	struct go_process *process;

	HASH_FIND(hh, go->processes, &pid, sizeof(pid), process);
	return process;
}

static void read_reasons(struct go_program *program, const struct go_table *table)
{
	uint64_t reasons = go_wait_reasons_find(table);

	for (uint8_t value = 0; value < REASONS; value++) {
		struct go_bytes words = go_wait_reason(table, reasons, value);

		if (words.size)
			program->reasons[value] = memory_printf("%.*s", (int)words.size, words.at);
	}
}

/* Returns NULL, or else why the scheduler has no probes. */
static const char *probe_scheduler(struct go_runtime *go, struct go_program *program,
				   struct binary *binary, uint32_t pid, int fd)
{
	int error;

	if (!program->probes.count) {
		if (!go_scheduler_plan(binary, &program->probes))
			return "its scheduler is not that of its release";
		read_reasons(program, binary_go_table(binary));
	}
	if (code_mover_has_shadow_stack(pid))
		return "it has a shadow stack";
	error = uprobes_add(&go->uprobes, pid, fd, &program->probes);
	array_for_each(probe, &program->probes)
		error = error ?: probe->error;
	if (!error || error == -ESRCH)
		return NULL;
	uprobes_remove(&go->uprobes, fd, &program->probes);
	return "the kernel refuses a probe in its scheduler";
}

/* Where the trigger has uprobes, those are known to do no harm. */
static void follow_goroutines(struct go_runtime *go, struct go_program *program,
			      struct go_process *process, const struct mapped_file *file,
			      struct binary *binary)
{
	const struct live_process *live = task_table_find(go->host->tasks, file->pid);
	int fd = mapped_file_open(file, live ? live->parent_pid : 0);
	struct target_info target;

	if (fd >= 0 && uprobes_owner_has_entry(OWNER_TRIGGER, file->pid, fd) &&
	    !programs_read_target(go->host->programs, file->pid, &target)) {
		const char *obstacle = target.chosen_threads_only ?
					       "only some of its threads are traced" :
					       probe_scheduler(go, program, binary, file->pid, fd);

		if (obstacle)
			give_up(program, file->path, obstacle);
		else
			process->followed_ns = clock_now_ns();
	}
	file_close(&fd);
}

static void mapped(void *state, const struct mapped_file *file, struct cached_binary *cached)
{
	struct go_runtime *go = state;
	struct go_program *program =
		cached && go->layouts_fd >= 0 ? find_program(go, cached, file->path) : NULL;
	struct go_process *process = find_process(go, file->pid);

	if (!program || !program->has_layout || (process && process->program != program))
		return;
	if (!process) {
		if (bpf_map_update_elem(go->layouts_fd, &file->pid, &program->layout, BPF_ANY))
			return;
		process = memory_new(struct go_process);
		*process = (struct go_process){ .pid = file->pid, .program = program };
		HASH_ADD(hh, go->processes, pid, sizeof(process->pid), process);
	}
	if (!process->followed_ns && !program->is_unfit &&
	    programs_have(go->host->programs, FEATURE_FIBERS))
		follow_goroutines(go, program, process, file, cached->binary);
}

static void forget_process(struct go_runtime *go, struct go_process *process)
{
	bpf_map_delete_elem(go->layouts_fd, &process->pid);
	// NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it does not know that the head has no `prev`
	HASH_DEL(go->processes, process);
	free(process);
}

/* The hits on calls that a process's end has cut off come after its exit. */
static void follow(void *state, const struct record *record)
{
	struct go_runtime *go = state;
	struct go_process *process = find_process(go, record->pid);

	uprobes_follow(&go->uprobes, record, false);
	if (process && record->kind == RECORD_EXIT && record->task.last)
		process->exited_ticks = 1;
	else if (process && ((record->kind == RECORD_FORK && record->pid == record->tid) ||
			     (record->kind == RECORD_COMM && record->task.exec)))
		forget_process(go, process);
}

static void tidy(void *state)
{
	struct go_runtime *go = state;
	struct go_process *process, *next;

	HASH_ITER(hh, go->processes, process, next)
		if (process->exited_ticks && ++process->exited_ticks > 2)
			forget_process(go, process);
}

static void take_message(void *state, const struct message *head, const struct record *base)
{
	const struct go_runtime *go = state;
	const struct goroutine_message *message = (const void *)head;
	const struct go_process *process = find_process(go, head->ids.pid);
	const char *reason = process && message->wait_reason < REASONS ?
				     process->program->reasons[message->wait_reason] :
				     NULL;
	uint64_t frames[GOROUTINE_CALLERS + 1];
	struct record record = *base;

	if (!go_scheduler_describe(message, reason ?: "", &record.fiber))
		return;
	record_sink_put(&go->host->records, &record);
	if (!message->caller_count)
		return;
	record.kind = RECORD_SAMPLE;
	record.sample = go_scheduler_stack(message, frames);
	record_sink_put(&go->host->records, &record);
}

/* Without this record, a goroutine's call would be explained by what its thread did. */
static void note_hit(void *state, const struct trigger_message *hit, const struct record *trigger)
{
	const struct go_runtime *go = state;
	const struct go_process *process = find_process(go, trigger->pid);
	struct record record = *trigger;

	if (!programs_state(go->host->programs)->trigger_convention.has_fibers)
		return;
	record.kind = RECORD_FIBER;
	record.fiber = (struct record_fiber){
		.event = FIBER_HITS,
		.id = hit->fiber,
		.words = "goroutine",
		.seen_ns = hit->ended == CALL_RETURNED ? trigger->time_ns : hit->begin_ns,
		.followed_ns = process && process->followed_ns && !go->uprobes.is_suspended ?
				       MAX(process->followed_ns, go->uprobes.resumed_ns) :
				       0,
	};
	record_sink_put(&go->host->records, &record);
}

const struct runtime go_runtime = {
	.create = create,
	.destroy = destroy,
	.mapped = mapped,
	.follow = follow,
	.tidy = tidy,
	.take_message = take_message,
	.note_hit = note_hit,
};
