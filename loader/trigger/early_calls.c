// SPDX-License-Identifier: BSD-2-Clause
/*
 * A stack cannot tell an early call from a later one. BPF can, since it knows whether the thread
 * has reached any probe, and so it has the last word.
 */
#include "loader/trigger/early_calls.h"

#include <uthash.h>

#include "common/clock.h"
#include "common/memory.h"
#include "loader/trigger/sightings.h"

#define MAX_CUT_STACKS 64 /* of a thread that none has shown inside; each takes time to search */

struct early_thread {
	uint32_t tid, pid, cut_stacks;
	uint64_t function; /* its address, once a stack has shown the thread inside; else 0 */
	uint8_t trigger; /* of that function */
	UT_hash_handle hh;
};

void early_calls_begin(struct early_calls *calls, const struct task_table *tasks)
{
	volatile struct probe_state *state = programs_state(calls->programs);
	struct target_info target;

	if (state->attached_ns)
		return;
	state->attached_ns = calls->since_ns = clock_now_ns();
	for (const struct live_process *process = tasks->processes; process;
	     process = process->hh.next) {
		if (programs_read_target(calls->programs, process->pid, &target))
			continue;
		for (const struct live_thread *live = process->threads; live;
		     live = live->hh.next) {
			struct early_thread *thread = memory_new(struct early_thread);

			thread->tid = live->tid;
			thread->pid = process->pid;
			HASH_ADD_INT(calls->threads, tid, thread);
		}
	}
}

static struct early_thread *find(const struct early_calls *calls, uint32_t tid)
{
	struct early_thread *thread;

	HASH_FIND_INT(calls->threads, &tid, thread);
	return thread;
}

static void forget(struct early_calls *calls, struct early_thread *thread)
{
	HASH_DEL(calls->threads, thread);
	free(thread);
}

bool early_calls_watches(const struct early_calls *calls, uint32_t tid)
{
	return find(calls, tid);
}

void early_calls_note_stack(struct early_calls *calls, const struct record *sample, uint8_t trigger,
			    uint64_t function)
{
	struct early_thread *thread = find(calls, sample->tid);

	if (thread && function) {
		thread->function = function;
		thread->trigger = trigger;
	} else if (thread && (sample_shows_all_calls(&sample->sample) ||
			      (!thread->function && ++thread->cut_stacks > MAX_CUT_STACKS))) {
		forget(calls, thread);
	}
}

static void report(const struct early_calls *calls, const struct early_thread *thread,
		   uint64_t exit_ns)
{
	if (thread->function)
		programs_report_early_call(calls->programs,
					   (struct task_ids){ thread->pid, thread->tid },
					   thread->trigger, thread->function, exit_ns);
}

void early_calls_note_exit(struct early_calls *calls, const struct record *exit)
{
	struct early_thread *thread = find(calls, exit->tid);

	if (!thread)
		return;
	report(calls, thread, exit->time_ns);
	forget(calls, thread);
}

void early_calls_report(struct early_calls *calls)
{
	for (const struct early_thread *thread = calls->threads; thread; thread = thread->hh.next)
		report(calls, thread, 0);
	early_calls_clear(calls);
}

void early_calls_clear(struct early_calls *calls)
{
	hash_free(calls->threads, free);
	calls->since_ns = 0;
}
