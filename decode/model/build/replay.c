// SPDX-License-Identifier: BSD-2-Clause
/*
 * Plays the kept records in the order of their times, so that a pid or tid always means the task
 * that has it at that moment. This file finds each record's thread or process with tasks.c, and
 * hands it to mappings.c, schedule.c or blame.c. Those files never call each other.
 */
#include "decode/model/build/internal.h"

/* The index keeps records of equal times in their order, which qsort does not promise. */
struct sort_key {
	uint64_t time_ns;
	size_t index; /* counts through builder.records, and on through builder.sched_records */
};

static int compare_sort_keys(const void *left, const void *right)
{
	const struct sort_key *a = left, *b = right;

	return COMPARE(a->time_ns, b->time_ns) ?: COMPARE(a->index, b->index);
}

/* Returns the leader as which `old` goes on after its exec. */
static struct thread_entry *change_leader(struct trace_builder *builder, struct thread_entry *old,
					  uint64_t time_ns)
{
	struct thread_entry *leader = tasks_change_leader(builder, old, time_ns);

	schedule_hand_over(builder, old, leader, time_ns);
	return leader;
}

static void replay_task(struct trace_builder *builder, const struct record *record)
{
	struct thread_entry *thread = tasks_add_existing(builder, record);

	if (record->task.on_cpu)
		schedule_hint(builder, thread, record->cpu, record->time_ns);
}

static void replay_fork(struct trace_builder *builder, const struct record *record)
{
	const struct process_entry *parent = tasks_find_process(builder, record->task.parent_pid);
	struct process_entry *process = tasks_fork(builder, record);

	if (!parent || record->pid != record->tid)
		return;
	mappings_inherit(builder, process, parent);
	process->forked_from = parent;
	process->process.command_line = parent->process.command_line;
}

static void replay_command_line(struct trace_builder *builder, const struct record *record)
{
	tasks_process(builder, record->pid, record->time_ns)->process.command_line =
		record->command_line.text;
}

static void replay_comm(struct trace_builder *builder, const struct record *record)
{
	if (record->task.exec) {
		struct process_entry *process =
			tasks_process(builder, record->pid, record->time_ns);

		mappings_exec(process, record->time_ns);
		tasks_begin_exec(builder, process, record);
	} else {
		tasks_rename(builder, record);
	}
}

static void replay_exec(struct trace_builder *builder, const struct record *record)
{
	struct process_entry *process = tasks_process(builder, record->pid, record->time_ns);
	struct thread_entry *old = tasks_find_non_leader(builder, process, record->task.old_tid);

	/* Without the COMM record that begins an exec, the old mappings end here. */
	if (!process->in_exec)
		mappings_exec(process, record->time_ns);
	if (old)
		change_leader(builder, old, record->time_ns);
	tasks_end_exec(builder, process, record);
}

static struct process_entry *memory_owner(struct trace_builder *builder,
					  const struct record *record)
{
	if (record->pid == RECORD_KERNEL_PID)
		return &builder->trace->index->kernel;
	return tasks_process(builder, record->pid, record->time_ns);
}

static void replay_mapping(struct trace_builder *builder, const struct record *record)
{
	struct process_entry *owner = memory_owner(builder, record);

	if (!jit_files_note_mapping(owner, record))
		mappings_add_file(builder, owner, record, images_of_mapping(builder, record));
}

static void replay_code(struct trace_builder *builder, const struct record *record)
{
	mappings_add_code(builder, memory_owner(builder, record), record);
}

/* As tasks_thread(), for a thread that is seen to run or wait, and so is no bystander. */
static struct thread_entry *traced_thread(struct trace_builder *builder, uint32_t pid, uint32_t tid,
					  uint64_t time_ns)
{
	struct thread_entry *thread = tasks_thread(builder, pid, tid, time_ns);

	thread->thread.bystander = false;
	return thread;
}

/* The thread that ran on the record's CPU when the record was made, or NULL for a tid of 0. */
static struct thread_entry *running_thread(struct trace_builder *builder,
					   const struct sched_record *sched)
{
	struct thread_entry *current = builder->cpus[sched->cpu].current;
	struct process_entry *process = current ? process_entry_of(current->thread.process) : NULL;

	/* A thread that has exited runs on for a moment, perhaps with no id or with another's. */
	if (current && current->thread.end_ns != TIME_NEVER &&
	    (!sched->tid || (sched->pid == process->process.pid &&
			     (sched->tid == current->thread.tid || sched->state == LEAVE_DEAD))))
		return current;
	if (!sched->tid)
		return NULL;
	/* A thread that execs has the leader's tid some time before the EXEC record says so. */
	if (current && process->may_change_leader && sched->tid == process->process.pid &&
	    sched->tid != current->thread.tid)
		return change_leader(builder, current, sched->time_ns);
	return traced_thread(builder, sched->pid, sched->tid, sched->time_ns);
}

/* The thread that a record only names, as a waker or an occupant; NULL for a tid of 0. */
static const struct thread *named_thread(struct trace_builder *builder, uint32_t pid, uint32_t tid,
					 uint64_t time_ns)
{
	return tid ? &tasks_thread(builder, pid, tid, time_ns)->thread : NULL;
}

static void wake(struct trace_builder *builder, const struct sched_record *sched,
		 struct thread_entry *thread)
{
	struct wait *wait = schedule_wakeup(builder, sched, thread);

	if (wait)
		blame_wakeup(
			wait, sched,
			named_thread(builder, sched->other_pid, sched->other_tid, sched->time_ns));
}

static void replay_switch(struct trace_builder *builder, const struct sched_record *sched)
{
	const struct sched_record *early_wakeup;
	struct thread_entry *next;

	schedule_switch_out(builder, sched, running_thread(builder, sched));
	if (!sched->other_tid)
		return;
	next = traced_thread(builder, sched->other_pid, sched->other_tid, sched->time_ns);
	early_wakeup = blame_early_wakeup(next);
	if (early_wakeup)
		wake(builder, early_wakeup, next);
	next->early_wakeup = (struct sched_record){ 0 };
	schedule_switch_in(builder, sched, next);
}

static void replay_wakeup(struct trace_builder *builder, const struct sched_record *sched)
{
	wake(builder, sched, traced_thread(builder, sched->pid, sched->tid, sched->time_ns));
}

/* Before its thread's switch, only what follows tells whether such a wakeup ended a wait. */
static void replay_early_wakeup(struct trace_builder *builder, const struct sched_record *sched)
{
	struct thread_entry *thread =
		traced_thread(builder, sched->pid, sched->tid, sched->time_ns);

	if (thread->is_waiting)
		wake(builder, sched, thread);
	else
		thread->early_wakeup = *sched;
}

static void replay_occupant(struct trace_builder *builder, const struct sched_record *sched)
{
	blame_add_occupant(builder->trace, sched,
			   named_thread(builder, sched->pid, sched->tid, sched->time_ns));
}

static void replay_migration(struct trace_builder *builder, const struct sched_record *sched)
{
	struct thread_entry *thread =
		traced_thread(builder, sched->pid, sched->tid, sched->time_ns);

	array_push(&thread->thread.migrations, (struct migration){ sched->time_ns, sched->cpu });
}

static void replay_throttle(struct trace_builder *builder, const struct sched_record *sched)
{
	blame_add_throttle(&traced_thread(builder, sched->pid, sched->tid, sched->time_ns)->thread,
			   sched);
}

static void replay_timed_call(struct trace_builder *builder, const struct sched_record *sched)
{
	timed_calls_place(builder, sched->call_index,
			  &traced_thread(builder, sched->pid, sched->tid, sched->time_ns)->thread);
}

static void replay_fiber(struct trace_builder *builder, const struct sched_record *sched)
{
	const struct thread *thread =
		&traced_thread(builder, sched->pid, sched->tid, sched->time_ns)->thread;

	if (sched->kind == RECORD_FIBER)
		fiber_builder_replay(builder->fibers, sched->fiber_index, thread, sched->time_ns);
	else
		fiber_builder_add_stack(builder->fibers, sched->stack, thread, sched->time_ns);
}

static void replay_sample(struct trace_builder *builder, const struct sched_record *sched)
{
	uint8_t cause = sched->stack->cause;
	/* The stack of a wait may be taken while another thread runs. A waker may be a bystander.
	 */
	struct thread_entry *thread =
		cause == SAMPLE_SWITCH_OUT || cause == SAMPLE_WAKING ?
			tasks_thread(builder, sched->pid, sched->tid, sched->time_ns) :
			running_thread(builder, sched);

	thread->thread.bystander &= cause == SAMPLE_WAKING;
	schedule_sample(builder, sched, thread);
}

static void replay_event_sample(struct trace_builder *builder, const struct sched_record *sched)
{
	struct thread_entry *thread =
		sched->tid ? running_thread(builder, sched) : tasks_idle(builder, sched->time_ns);
	struct sample stack = event_samples_complete(builder, sched, &thread->thread);
	struct sched_record completed = *sched;

	completed.stack = &stack;
	completed.period_ns = 0;
	thread->thread.bystander = false;
	schedule_sample(builder, &completed, thread);
}

/* What each kind does in the replay. Kinds that trace_builder_add() does not keep have no entry. */
static const struct replay_rule {
	void (*record)(struct trace_builder *builder, const struct record *record);
	void (*sched)(struct trace_builder *builder, const struct sched_record *sched);
	bool needs_thread; /* the function is not called for tid 0, the idle task */
	bool is_mark; /* the record goes into trace.marks */
} rules[] = {
	[RECORD_LOSS] = { .is_mark = true },
	[RECORD_TASK] = { replay_task, .needs_thread = true },
	[RECORD_FORK] = { replay_fork, .needs_thread = true, .is_mark = true },
	[RECORD_EXEC] = { replay_exec, .needs_thread = true, .is_mark = true },
	[RECORD_EXIT] = { tasks_exit, .needs_thread = true, .is_mark = true },
	[RECORD_COMM] = { replay_comm, .needs_thread = true },
	[RECORD_MAPPING] = { .record = replay_mapping },
	[RECORD_CODE] = { .record = replay_code },
	[RECORD_SWITCH] = { .sched = replay_switch },
	[RECORD_WAKEUP] = { .sched = replay_wakeup, .needs_thread = true },
	[RECORD_SAMPLE] = { .sched = replay_sample, .needs_thread = true },
	[RECORD_PAUSE] = { .is_mark = true },
	[RECORD_RESUME] = { .is_mark = true },
	[RECORD_TRIGGER] = { .is_mark = true },
	[RECORD_COMMAND_LINE] = { replay_command_line, .needs_thread = true },
	[RECORD_EARLY_WAKEUP] = { .sched = replay_early_wakeup, .needs_thread = true },
	[RECORD_OCCUPANT] = { .sched = replay_occupant },
	[RECORD_MIGRATION] = { .sched = replay_migration, .needs_thread = true },
	[RECORD_THROTTLE] = { .sched = replay_throttle, .needs_thread = true },
	[RECORD_RESTART] = { schedule_restart, .is_mark = true },
	[RECORD_TIMED_CALL] = { .sched = replay_timed_call, .needs_thread = true },
	[RECORD_UNTIMED_FUNCTION] = { 0 },
	[RECORD_INTERPRETED_FRAME] = { 0 },
	[RECORD_FIBER] = { .sched = replay_fiber, .needs_thread = true },
};
_Static_assert(ARRAY_SIZE(rules) == RECORD_KIND_COUNT, "a new kind needs a rule, if only {}");

static void replay_record(struct trace_builder *builder, const struct record *record)
{
	const struct replay_rule *rule = &rules[record->kind];

	if (rule->record && (record->tid || !rule->needs_thread))
		rule->record(builder, record);
	if (rule->is_mark)
		array_push(&builder->trace->marks, *record);
}

static void replay_sched(struct trace_builder *builder, const struct sched_record *sched)
{
	if (sched->kind == RECORD_SAMPLE && builder->details.count)
		replay_event_sample(builder, sched);
	else if (sched->kind == RECORD_SAMPLE && sched->tid &&
		 sched->stack->cause == SAMPLE_PARKING)
		replay_fiber(builder, sched);
	else if (sched->tid || !rules[sched->kind].needs_thread)
		rules[sched->kind].sched(builder, sched);
}

/* At equal times, tasks and mappings come before switches, wakeups and samples. */
static int replay_in_order(struct trace_builder *builder)
{
	size_t record_count = builder->records.count, key_count = 0;
	ARRAY(struct sort_key) order = { 0 };
	int error = 0;

	array_reserve(&order, record_count + builder->sched_records.count);
	array_for_each(record, &builder->records)
		array_push(&order, (struct sort_key){ record->time_ns, key_count++ });
	array_for_each(sched, &builder->sched_records)
		array_push(&order, (struct sort_key){ sched->time_ns, key_count++ });
	array_sort(&order, compare_sort_keys);
	for (size_t i = 0; i < order.count && !error; i++) {
		size_t index = order.items[i].index;

		if (index < record_count)
			replay_record(builder, &builder->records.items[index]);
		else
			replay_sched(builder, &builder->sched_records.items[index - record_count]);
		error = limits_check(builder->trace->threads.count, TRACE_MAX_THREADS, "threads");
	}
	array_free(&order);
	array_free(&builder->records);
	array_free(&builder->sched_records);
	return error;
}

int replay_all(struct trace_builder *builder)
{
	int error = streams_finish(builder);

	builder->run_begin_ns = builder->trace->begin_ns;
	builder->cpus = memory_zeroed(builder->trace->cpus.count, sizeof(*builder->cpus));
	error = error ?: replay_in_order(builder);
	if (error)
		return error;
	tasks_finish(builder);
	schedule_finish(builder);
	lost_switches_apply(builder);
	blame_finish(builder->trace);
	fiber_builder_finish(builder->fibers, builder->last_ns);
	timed_calls_finish(builder->trace);
	schedule_list_stays(builder->trace);
	symbols_finish(builder);
	jit_files_finish(builder);
	return 0;
}
