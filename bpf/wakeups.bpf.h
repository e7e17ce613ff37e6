/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Reports that a traced thread becomes runnable, and who made it so. Most wakeups plainly come from
 * the current task. The others go with their kernel frames, by which the loader finds their source.
 */
#pragma once

#include "bpf/run_queues.bpf.h"
#include "bpf/tasks.bpf.h"
#include "bpf/waits.bpf.h"

/* Each CPU may take one waker's stack for each interval, and a burst of them in advance. */
#define WAKER_STACK_INTERVAL_NS 200000ULL
#define WAKER_STACK_BURST 256

/* What each CPU keeps from one wakeup to the next, and the room in which it builds a message. */
struct waking {
	__u64 budget_ns; /* the token bucket of may_take_waker_stack() is full again then */
	volatile __u64 pointer; /* for address_of() */
	__u16 frame_count; /* of `message`, in the form that reload_bounded() takes */
	__u32 outsider_pid; /* the last waker outside the targets whose stack was taken */
	struct wakeup_message message;
	__u64 frames[WAKEUP_KERNEL_FRAMES];
};

__weak MAP(iptbpf_wakings, PERCPU_ARRAY, __u32, struct waking, 1);

/* The verifier forbids arithmetic on a pointer, but not on a copy that has been through a map. */
static __always_inline __u64 address_of(struct waking *waking, const void *pointer)
{
	waking->pointer = (__u64)pointer;
	return waking->pointer;
}

/*
 * The preempt count would tell an interrupt from a task, but is out of reach without data symbols.
 * But an interrupt of the kernel runs on a stack other than the task's, and so does a softirq.
 * `on_this_stack` is any address on the present stack.
 */
static __always_inline enum waker_context
waker_context(struct waking *waking, struct task_struct *task, void *on_this_stack)
{
	struct pt_regs *registers = user_registers_of(task);
	__u64 address = address_of(waking, on_this_stack);

	if (!TYPED_NUMBER(task, pid))
		return WAKER_IDLE;
	if (address < address_of(waking, TYPED_POINTER(task, stack)) ||
	    address > address_of(waking, registers))
		return WAKER_IN_DOUBT;
	if (TYPED_NUMBER(task, flags) & PF_KTHREAD)
		return WAKER_KERNEL_THREAD;
	return saved_system_call(registers) != NO_SYSTEM_CALL ? WAKER_IN_SYSTEM_CALL :
								WAKER_IN_DOUBT;
}

/* A wait whose beginning is not known counts as long. */
static __always_inline bool may_take_waker_stack(struct waking *waking)
{
	const struct cpu_context *cpu = this_cpu();
	__u64 now_ns = waking->message.head.time_ns;
	__u64 length_ns = now_ns - wait_begin_ns(waking->message.head.ids);

	if (length_ns < LONG_WAIT_NS || !cpu || length_ns < backlog_period_ns(cpu, now_ns) ||
	    waking->budget_ns > now_ns + WAKER_STACK_BURST * WAKER_STACK_INTERVAL_NS)
		return false;
	waking->budget_ns =
		(waking->budget_ns > now_ns ? waking->budget_ns : now_ns) + WAKER_STACK_INTERVAL_NS;
	return true;
}

/*
 * The loader needs the mappings of a waker outside the targets, which may be about to exit. So it
 * is woken for a new one, and told of the parent, whose root and perhaps mappings are the same.
 */
static __always_inline enum urgency introduce_outsider(struct waking *waking)
{
	struct task_struct *leader = PROBE_POINTER(current_task(), group_leader);
	struct task_struct *parent = PROBE_POINTER(leader, real_parent);
	struct wakeup_message *message = &waking->message;
	bool is_new = waking->outsider_pid != message->waker.pid;

	message->parent_pid = has_feature(FEATURE_NESTED_PIDS) ? nested_ids(parent).pid :
								 PROBE_NUMBER(parent, tgid);
	message->runs_parents_code = PROBE_NUMBER(leader, flags) & PF_FORKNOEXEC;
	/* Outside a system call, the task has mostly just been interrupted. */
	if (message->context == WAKER_KERNEL_THREAD ||
	    saved_system_call(current_user_registers()) == NO_SYSTEM_CALL)
		return SEND_BULK;
	waking->outsider_pid = message->waker.pid;
	return is_new && ring_fill_bytes() < settings.ring_bytes / 8 ? SEND_AT_ONCE : SEND_BULK;
}

/* Interrupts are off, since the woken task is not the current one. */
static __always_inline void send_wakeup(__u64 *arguments, struct waking *waking)
{
	struct wakeup_message *message = &waking->message;
	enum urgency urgency = SEND_BULK;
	bool with_stack = has_feature(FEATURE_WAKER_STACKS) && message->waker.tid &&
			  !message->is_early && may_take_waker_stack(waking);
	__u64 frames = 0, size;

	if (has_feature(FEATURE_WAKEUP_SOURCES) && message->context != WAKER_IN_SYSTEM_CALL) {
		long bytes = bpf_get_stack(arguments, waking->frames, sizeof(waking->frames), 0);

		waking->frame_count = bytes > 0 ? (__u64)bytes / sizeof(__u64) : 0;
		frames = reload_bounded(&waking->frame_count, WAKEUP_KERNEL_FRAMES);
		message->kernel_frames = frames;
	}
	if (with_stack && !settings.system_wide && !target_of(message->waker))
		urgency = introduce_outsider(waking);
	size = sizeof(*message) + frames * sizeof(__u64);
	message->head.size = size;
	send_message(MESSAGE_WAKEUP, message, size, urgency);
	if (with_stack)
		send_stack(arguments, message->waker, SAMPLE_WAKING, true);
}

/*
 * `arguments` are a tracepoint's, of which the first is the task that is woken. At its birth, a
 * task is woken by its parent, has not waited, and is in its queue already.
 */
static __always_inline int report_wakeup(__u64 *arguments, bool is_birth)
{
	struct task_struct *task = (void *)arguments[0];
	struct task_ids ids = ids_of(task);
	struct target_info *target = target_of(ids);
	struct task_struct *waker;
	struct waking *waking;
	__u32 zero = 0;

	if (target)
		note_thread_runs(ids, target);
	if (!state.running || !is_traced(ids, target) || (target && target->awaits_exec))
		return 0;
	waker = typed_current_task();
	waking = bpf_map_lookup_elem(&iptbpf_wakings, &zero);
	/* A task that is woken on its own CPU, by an interrupt or by itself, will not block. */
	if (!waking || READ_NUMBER(task, pid) == TYPED_NUMBER(waker, pid))
		return 0;
	waking->message = (struct wakeup_message){
		.is_early = READ_NUMBER(task, on_cpu),
		.waker = has_typed_helpers() ? ids_of(waker) : current_ids(),
		.context =
			is_birth ? WAKER_IN_SYSTEM_CALL : waker_context(waking, waker, arguments),
	};
	/* After `on_cpu` was read: a wakeup that is not early is then later than the switch. */
	waking->message.head = message_head(MESSAGE_WAKEUP, sizeof(waking->message), ids);
	if (has_typed_helpers())
		__builtin_memcpy(waking->message.waker_comm, waker->comm, COMM_BYTES - 1);
	else
		bpf_get_current_comm(waking->message.waker_comm,
				     sizeof(waking->message.waker_comm));
	if (has_feature(FEATURE_RUN_QUEUES))
		note_woken(task, ids, waking->message.head.time_ns);
	if (has_feature(FEATURE_RUN_QUEUES) && is_birth)
		note_queued(task);
	if (is_birth)
		send_message(MESSAGE_WAKEUP, &waking->message, sizeof(waking->message), SEND_BULK);
	else
		send_wakeup(arguments, waking);
	return 0;
}
