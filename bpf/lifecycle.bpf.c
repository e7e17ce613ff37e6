// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Reports births, execs and exits, and lists the tasks that exist already. These programs also keep
 * iptbpf_targets current: a target's child joins it before it first runs, and leaves it at its
 * exit.
 */
#include "bpf/lifecycle.bpf.h"
#include "bpf/interpreters.bpf.h"
#include "bpf/unwinding.bpf.h"
#include "bpf/wakeups.bpf.h"

static __always_inline void report_birth(struct task_struct *child)
{
	struct task_ids parent_ids = current_ids(), ids = ids_of(child);
	struct target_info *target = target_of(parent_ids);
	bool is_process = ids.pid == ids.tid;
	struct task_message message;

	if (is_process && target && !target->chosen_threads_only) {
		const struct target_info follower = { 0 };

		/* With the map full the child is not traced, and its birth counts as dropped. */
		if (bpf_map_update_elem(&iptbpf_targets, &ids.pid, &follower, BPF_ANY)) {
			count_message(MESSAGE_FORK, true);
			return;
		}
	}
	if (!is_followed(ids, target_of(ids)))
		return;
	describe(&message, MESSAGE_FORK, child, ids);
	message.parent = parent_ids;
	if (is_process)
		remember_process(child, &message, BPF_ANY);
	if (is_process && has_interpreters())
		inherit_interpreter(parent_ids.pid, ids.pid);
	send_message(MESSAGE_FORK, &message, sizeof(message), SEND_AT_ONCE);
}

/*
 * Runs in the parent, just before the child can run. sched_process_fork would come a little
 * earlier, but a program there can be skipped, as lifecycle.bpf.h explains, and the child would go
 * untraced.
 */
SEC("tp_btf/sched_wakeup_new")
int iptbpf_fork(__u64 *arguments)
{
	report_birth((void *)arguments[0]);
	return has_feature(FEATURE_WAKEUPS) ? report_wakeup(arguments, true) : 0;
}

SEC("tp_btf/sched_process_exec")
int iptbpf_exec(__u64 *arguments)
{
	struct task_struct *task = (void *)arguments[0];
	struct task_ids ids = ids_of(task);
	struct target_info *target = target_of(ids);
	/* The tracepoint gives the thread's earlier id only as the first pid namespace has it. */
	__u32 old_tid = has_feature(FEATURE_NESTED_PIDS) ? ids.tid : (__u32)arguments[1];

	if (has_feature(FEATURE_UNWOUND_CALLS) && target)
		end_call_at_exec(old_tid);
	if (is_followed(ids, target))
		report_exec(task, ids, target, old_tid);
	return 0;
}

SEC("tp_btf/sched_process_exit")
int iptbpf_exit(__u64 *arguments)
{
	struct task_struct *task = (void *)arguments[0];
	struct task_ids ids = ids_of(task);
	struct target_info *target = target_of(ids);
	struct cpu_context *cpu = this_cpu();

	if (!cpu || !is_followed(ids, target))
		return 0;
	if (has_feature(FEATURE_UNWOUND_CALLS) && target)
		end_call_at_exit(ids.tid);
	/* For the thread's last switch, which comes after it has left the maps. */
	if (is_traced(ids, target))
		cpu->running = ids;
	if (has_feature(FEATURE_CATCH_UP)) {
		report_skipped_exec(task, ids, target);
		/* With the map full, catch_up() reports the exit, by the thread's last switch. */
		if (!mark_exited(task, BPF_ANY))
			return 0;
	}
	report_exit(task, ids);
	return 0;
}

/*
 * Runs for each task when the loader reads the iterator, and writes to that file, not to the ring.
 */
SEC("iter/task")
int iptbpf_tasks(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	struct task_message message;
	struct target_info *target;
	struct task_ids ids;
	__u32 run_state;

	if (!task || !task_live_threads(task))
		return 0;
	ids = ids_of(task);
	target = target_of(ids);
	/* While the loader looks for the owner of a CR3, it has no target yet. */
	if (!ids.tid || !(settings.system_wide || target || state.list_every_task))
		return 0;
	describe(&message, MESSAGE_TASK, task, ids);
	message.parent = ids_of(task->real_parent);
	if (has_feature(FEATURE_SWITCHES)) {
		message.head.cpu = (__u16)task_cpu(task);
		message.on_cpu = READ_NUMBER(task, on_cpu) && is_traced(ids, target);
	}
	bpf_seq_write(context->meta->seq, &message, sizeof(message));
	if (state.list_every_task)
		return 0;

	if (ids.pid == ids.tid)
		remember_process(task, &message, BPF_NOEXIST);
	/* A thread that was stopped before the recording has no switch to tell of that. */
	if (!has_feature(FEATURE_SWITCHES) || !target || READ_NUMBER(task, on_cpu))
		return 0;
	run_state = task_state(task);
	if (task_is_stopped(task, run_state))
		note_thread_stopped(task, run_state, ids, target);
	return 0;
}
