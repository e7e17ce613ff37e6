/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Decides which waits get a stack, and takes it.
 *
 * A thread's stack does not change while it is off the CPU. So a switch away from it only notes the
 * time, and the stack is taken as the thread comes back, when the wait's length is known. Every
 * long wait then gets one. A short wait gets one with a probability in proportion to its length,
 * which the stack records, so that a report can weight it without bias.
 */
#pragma once

#include "bpf/files.bpf.h"
#include "bpf/short_waits.bpf.h"
#include "bpf/stops.bpf.h"

#define WAIT_SLOTS 32768
#define WAIT_SLOT_STRIDE 5 /* odd, and enough to keep consecutive tids out of one cache line */

/* When a thread last left a CPU. */
struct wait_slot {
	__u64 begin_ns;
	__u64 runtime_ns; /* all that it had run by then */
	__u32 tid;
	__u32 place; /* of the wait, for is_chosen() */
};

/* Threads may share a slot. That costs a needless stack at worst, and nothing has to be freed. */
__weak MAP(iptbpf_waits, ARRAY, __u32, struct wait_slot, WAIT_SLOTS);

static __always_inline struct wait_slot *wait_slot_of(struct task_ids ids)
{
	__u32 index = ids.tid * WAIT_SLOT_STRIDE % WAIT_SLOTS;

	return bpf_map_lookup_elem(&iptbpf_waits, &index);
}

/* `task` is the current one, and is about to leave the CPU. */
static __always_inline void note_wait_begins(struct cpu_context *cpu, struct task_struct *task,
					     struct task_ids ids, __u64 now_ns)
{
	struct wait_slot *slot = wait_slot_of(ids);
	__u32 place = sampling_period_ns(cpu, now_ns) ? place_of_current(cpu, task) : 0;

	if (slot)
		*slot = (struct wait_slot){ now_ns, READ_NUMBER(&task->se, sum_exec_runtime),
					    ids.tid, place };
}

/* When the thread last left a CPU, or 0 if that is not known. */
static __always_inline __u64 wait_begin_ns(struct task_ids ids)
{
	const volatile struct wait_slot *slot = wait_slot_of(ids);

	return slot && slot->tid == ids.tid ? slot->begin_ns : 0;
}

/*
 * Some hosts' kernels run no tracing program while a task of their own is current, so the switch
 * from it to a traced thread goes unseen. That shows when the thread, `task`, leaves the CPU again.
 * This sends the missing switch, dated by how much the thread's run time has grown.
 */
static __always_inline void rebuild_switch_in(struct task_struct *task, struct task_ids ids,
					      __u64 now_ns)
{
	const struct wait_slot *slot = wait_slot_of(ids);
	struct switch_message message;
	__u64 ran_ns;

	if (!slot || slot->tid != ids.tid)
		return;
	ran_ns = READ_NUMBER(&task->se, sum_exec_runtime) - slot->runtime_ns;
	if (ran_ns >= now_ns - slot->begin_ns)
		return;
	message = (struct switch_message){
		.head = message_head(MESSAGE_SWITCH, sizeof(message), (struct task_ids){ 0 }),
		.next = ids,
		.next_priority = READ_NUMBER(task, prio),
	};
	message.head.time_ns = now_ns - ran_ns - 1;
	__sync_fetch_and_add(&state.switches_rebuilt, 1);
	send_message(MESSAGE_SWITCH, &message, sizeof(message), SEND_BULK);
}

/* `run_state` is the task's TASK_ bits, or 0 if it was preempted. */
static __always_inline enum leave_state leave_state_of(struct task_struct *task, __u32 run_state)
{
	if (!run_state)
		return LEAVE_PREEMPTED;
	if (run_state & TASK_DEAD)
		return LEAVE_DEAD;
	return task_is_stopped(task, run_state) ? LEAVE_STOPPED : LEAVE_BLOCKED;
}

/* These add the user stack, and then the file that it waits for, of that scratch space's `task`. */
extern int capture_waiting_task(__u32 scratch_index);
extern int describe_waiting_task(__u32 scratch_index);

/*
 * Captures the stack of a task that is off the CPU, into a space whose message has its head.
 * Returns the message's size, or 0 if the task has no stack to show.
 */
static __always_inline __u64 capture_wait(struct sample_space *space, struct task_struct *task)
{
	long bytes = bpf_get_task_stack(task, space->data, SAMPLE_KERNEL_FRAMES * sizeof(__u64), 0);

	space->message.kernel_frames = bytes > 0 ? (__u64)bytes / sizeof(__u64) : 0;
	space->task = task;
	space->saved = user_registers_of(task);
	capture_waiting_task(space->index);
	describe_waiting_task(space->index);
	return finish_sample(space, space->task, BY_PAGE_TABLES);
}

/* `task` is about to get this CPU. Call it only with interrupts off, as for send_stack(). */
static __always_inline void send_ended_wait(struct cpu_context *cpu, struct task_struct *task,
					    struct task_ids ids, __u64 now_ns)
{
	/* Where its beginning is not known, the wait may be as old as the thread. */
	__u64 length_ns = now_ns - (wait_begin_ns(ids) ?: READ_NUMBER(task, start_time));
	__u64 period_ns = sampling_period_ns(cpu, now_ns), size;
	const struct wait_slot *slot = wait_slot_of(ids);
	struct sample_space *space;

	if (!slot || !is_chosen(cpu, slot->place, length_ns, period_ns, now_ns)) {
		cpu->stack_budget_ns += period_ns < LONG_WAIT_NS ? PASSED_OVER_NS : 0;
		if (length_ns >= LONG_WAIT_NS)
			__sync_fetch_and_add(&state.long_waits_passed_over, 1);
		return;
	}
	space = scratch_space(bpf_get_smp_processor_id());
	if (!space)
		return;
	begin_sample(space, ids, SAMPLE_SWITCH_OUT);
	space->message.head.time_ns = now_ns;
	space->message.period_ns = length_ns < period_ns ? period_ns : 0;
	/* It is runnable now, but without wakeups a whole wait counts as blocked. */
	space->message.state = has_feature(FEATURE_WAKEUPS) ? LEAVE_PREEMPTED : LEAVE_BLOCKED;
	size = capture_wait(space, task);
	if (size)
		send_message(MESSAGE_SAMPLE, space, size, SEND_BULK);
	if (length_ns < LONG_WAIT_NS && period_ns < LONG_WAIT_NS)
		spend_budget(cpu, now_ns, size);
	else
		spend_backlog_budget(cpu, now_ns, size);
}

/*
 * Without FEATURE_LONG_WAITS, another task's memory is out of reach. The stack is then taken as the
 * current task blocks, while the budget lasts. Returns whether it was.
 */
static __always_inline bool send_beginning_wait(void *context, struct cpu_context *cpu,
						struct task_ids ids, __u64 now_ns)
{
	if (sampling_period_ns(cpu, now_ns))
		return false;
	spend_budget(cpu, now_ns, 0);
	send_stack(context, ids, SAMPLE_SWITCH_OUT, true);
	return true;
}
