/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Captures a task's stack, for the loader to unwind. BPF does not know which code keeps
 * frame pointers, so it sends what either method needs: the registers, the chain of frame records
 * that the frame pointer leads to, a copy of the top of the stack, and a few pages further off.
 * include/messages.h has the layout.
 */
#pragma once

#include "bpf/activity.bpf.h"
#include "bpf/interpreters.bpf.h"
#include "bpf/ring.bpf.h"

#define NO_PAGE 1
/* An address further than this above the stack pointer is taken to be no part of the stack. */
#define MAX_STACK_BYTES (64ULL << 20)
#define MAX_STACK_SWITCHES 2 /* in one chain of frame records */
#define MAX_FAR_PAGES (SAMPLE_OUTER_PAGES + SAMPLE_WANTED_PAGES)
#define MAX_THREADS_WITH_WANTS 1024
#define INTERPRETER_BYTES 40960 /* besides what a shorter stack leaves of its room */
#define FRAME_RECORDS_END ((SAMPLE_KERNEL_FRAMES + 2 * SAMPLE_FRAME_RECORDS) * sizeof(__u64))

/* A message at its largest. copy_stack() reads whole pages, and so may run into the far ones. */
struct sample_space {
	struct sample_message message;
	__u8 data[FRAME_RECORDS_END + SAMPLE_STACK_BYTES +
		  (MAX_FAR_PAGES + 1) * sizeof(struct far_page) + INTERPRETER_BYTES];
	struct pt_regs registers; /* a copy, for which a program's own stack has no room */

	/* For the global functions, which Linux 5.10 lets take only numbers. */
	__u64 index; /* in iptbpf_scratch */
	__u64 frame, lowest_frame; /* the next frame record, and the least that it can be */
	__u64 stack_switches; /* in the chain so far */
	__u64 word; /* room for one read */
	__u64 own_top; /* the end of the stack on which the thread began */
	bool is_in_use; /* only of a trigger's space */
	struct task_struct *task; /* one that is off the CPU */
	const struct pt_regs *saved; /* its user registers */
	__u64 page_tables; /* the task's mm->pgd */
	__u64 last_page, last_physical; /* the page that was translated last, or NO_PAGE */
};

/*
 * Where each CPU builds its message, and after those the iterator, which can be preempted. With a
 * trigger, each CPU then has another. It is indexed by hand: a per-CPU map's value is too small.
 */
__weak MAP(iptbpf_scratch, ARRAY, __u32, struct sample_space, SIZED_BY_LOADER);

/* By tid. Only the loader writes it. */
__weak MAP(iptbpf_wanted, LRU_HASH, __u32, struct wanted_pages, MAX_THREADS_WITH_WANTS);

static __always_inline struct sample_space *scratch_space(__u32 index)
{
	struct sample_space *space = bpf_map_lookup_elem(&iptbpf_scratch, &index);

	if (space)
		space->index = index;
	return space;
}

/* Where the direct map has a user address of the task in that scratch space, or 0. */
extern __u64 direct_address(__u32 scratch_index, __u64 address);

/* How a task's memory is read. The kernel's helper reaches only that of the current task. */
enum reach {
	AS_CURRENT_TASK,
	BY_PAGE_TABLES
};

/* Reads within one page. Returns 0, or a negative errno with `to` zeroed. */
static __always_inline long read_user(struct sample_space *space, enum reach reach, void *to,
				      __u32 size, __u64 address)
{
	if (reach == AS_CURRENT_TASK)
		return bpf_probe_read_user(to, size, (void *)address);
	return bpf_probe_read_kernel(to, size, (void *)direct_address(space->index, address));
}

/* In C, the compiler may test one copy and use another, which Linux 5.10 cannot bound. */
static __always_inline __u64 at_most(__u64 value, __u64 most)
{
	asm volatile("if %0 <= %1 goto +1; %0 = %1" : "+r"(value) : "r"(most));
	return value;
}

/*
 * Reads a count back from memory, and bounds it. The verifier then knows only its range, and checks
 * the code that follows once, not once for each value that the count can have.
 */
static __always_inline __u64 reload_bounded(const __u16 *count, __u64 most)
{
	return at_most(*(const volatile __u16 *)count, most);
}

static __always_inline __u64 frame_records_offset(struct sample_space *space)
{
	return reload_bounded(&space->message.kernel_frames, SAMPLE_KERNEL_FRAMES) * sizeof(__u64);
}

static __always_inline __u64 stack_offset(struct sample_space *space)
{
	return frame_records_offset(space) +
	       reload_bounded(&space->message.frame_records, SAMPLE_FRAME_RECORDS) * 2 *
		       sizeof(__u64);
}

static __always_inline __u64 far_pages_offset(struct sample_space *space)
{
	return stack_offset(space) +
	       (reload_bounded(&space->message.stack_bytes, SAMPLE_STACK_BYTES) + 7) / 8 * 8;
}

/* Sets the message's `fiber`, if the task's runtime has one. */
extern int find_fiber(__u32 scratch_index, enum reach reach, __u64 thread_pointer);

/* Copies the frame record at the space's `frame`, and moves on. Returns 0 where the chain ends. */
extern int follow_frame_pointer(__u32 scratch_index, enum reach reach);

static __always_inline void follow_frame_pointers(struct sample_space *space, enum reach reach,
						  __u64 frame, __u64 sp)
{
	__u32 depth = settings.depth < SAMPLE_FRAME_RECORDS ? settings.depth : SAMPLE_FRAME_RECORDS;

	space->frame = frame;
	space->lowest_frame = sp;
	space->stack_switches = 0;
	for (__u32 i = 0; i < depth && follow_frame_pointer(space->index, reach); i++)
		continue;
}

/*
 * Where the stack at `sp` ends, or 0 if that is unknown, as for a coroutine. The main thread's ends
 * at its arguments, and another thread's at its thread control block. Sets the
 * space's `own_top`.
 */
static __always_inline __u64 stack_top(struct sample_space *space, struct task_struct *task,
				       __u64 sp)
{
	__u64 main_top = PROBE_NUMBER(PROBE_POINTER(task, mm), start_stack) + 2 * sizeof(__u64);
	__u64 thread_top = thread_pointer_of(task);

	space->own_top = task == PROBE_POINTER(task, group_leader) ? main_top : thread_top;
	if (fiber_stack_holds(&space->message.fiber, sp))
		return space->message.fiber.high;
	if (main_top - sp < MAX_STACK_BYTES)
		return main_top;
	return thread_top - sp < MAX_STACK_BYTES ? thread_top : 0;
}

/*
 * Copies a page at a time, since a large local variable can leave pages that were never touched and
 * cannot be read. Such a page ends the copy only where the stack's top is unknown.
 */
static __always_inline void copy_stack(struct sample_space *space, enum reach reach,
				       struct task_struct *task, __u64 sp)
{
	__u8 *copy = space->data + stack_offset(space);
	__u64 top = stack_top(space, task, sp);
	__u64 wanted = top && top - sp < SAMPLE_STACK_BYTES ? top - sp : SAMPLE_STACK_BYTES;
	__u64 done = SAMPLE_PAGE_BYTES - sp % SAMPLE_PAGE_BYTES;

	/* Or the compiler makes another sum of `copy + done`, which Linux 5.10 cannot bound. */
	barrier_var(done);
	space->message.stack_bytes = wanted;
	read_user(space, reach, copy, done, sp);
	for (int page = 0; page < SAMPLE_STACK_BYTES / SAMPLE_PAGE_BYTES; page++) {
		if (done >= *(volatile __u16 *)&space->message.stack_bytes)
			return;
		if (read_user(space, reach, copy + done, SAMPLE_PAGE_BYTES, sp + done) && !top)
			space->message.stack_bytes = done;
		done += SAMPLE_PAGE_BYTES;
	}
}

/* Adds the far pages to a message that has its copy of the stack. */
extern int copy_far_pages(__u32 scratch_index, enum reach reach);

/*
 * Captures what the task is doing, and its user stack. `saved` points to its user registers, and
 * `interrupted` is as for find_activity().
 */
static __always_inline void capture_user_stack(struct sample_space *space, struct task_struct *task,
					       const struct pt_regs *saved, enum reach reach,
					       enum activity interrupted)
{
	struct pt_regs *registers = &space->registers;

	space->message.activity = ACTIVITY_KERNEL;
	if (PROBE_NUMBER(task, flags) & PF_KTHREAD ||
	    bpf_probe_read_kernel(registers, sizeof(*registers), saved) || !registers->ip)
		return;
	find_activity(&space->message, registers, saved, interrupted);
	/* During exec the registers belong to one program and the memory to another. */
	if (!PROBE_POINTER(task, mm) || PROBE_NUMBER(task, in_execve))
		return;
	space->message.has_user_stack = true;
	store_registers(space->message.registers, registers);
	space->message.probed_ip = task_probed_ip(task, registers->ip);
	if (!space->message.probed_ip && is_in_probe(&space->message, registers, saved))
		space->message.probed_ip = trapped_ip(registers->ip, reach == AS_CURRENT_TASK);
	space->message.is_32_bit = is_32_bit(registers);
	find_fiber(space->index, reach, thread_pointer_of(task));
	follow_frame_pointers(space, reach, frame_pointer_of(registers),
			      registers->sp + ENTRY_SLOT_OFFSET);
	if (*(volatile bool *)&space->message.is_32_bit)
		return;
	/* A loader that falls behind gets shorter stacks before it loses any. */
	if (has_feature(FEATURE_STACK_COPIES) &&
	    ring_fill_bytes() + SAMPLE_STACK_BYTES < settings.ring_bytes / 2) {
		copy_stack(space, reach, task, registers->sp);
		copy_far_pages(space->index, reach);
	}
}

static __always_inline void begin_sample(struct sample_space *space, struct task_ids ids,
					 enum sample_cause cause)
{
	struct sample_message *message = &space->message;

	message->head = message_head(MESSAGE_SAMPLE, 0, ids);
	message->cause = cause;
	message->kernel_frames = message->frame_records = message->stack_bytes = 0;
	message->far_pages = message->interpreter_bytes = 0;
	message->fiber = (struct fiber_stack){ 0 };
	message->has_user_stack = message->has_file = false;
	message->state = 0;
	message->period_ns = message->system_call = 0;
}

static __always_inline __u64 far_pages_end(struct sample_space *space)
{
	return far_pages_offset(space) +
	       reload_bounded(&space->message.far_pages, MAX_FAR_PAGES) * sizeof(struct far_page);
}

/* Adds interpreted frames. Returns the message's size, or 0 if the task has no stack to show. */
static __always_inline __u64 finish_sample(struct sample_space *space, struct task_struct *task,
					   enum reach reach)
{
	struct sample_message *message = &space->message;
	__u64 size;

	if (!reload_bounded(&message->kernel_frames, 1) &&
	    !*(volatile bool *)&message->has_user_stack)
		return 0;
	if (has_interpreters() && *(volatile bool *)&message->has_user_stack)
		add_interpreted_frames(space->index, reach, far_pages_end(space),
				       interpreter_thread_of(task));
	size = sizeof(*message) +
	       at_most(far_pages_end(space) + message->interpreter_bytes, sizeof(space->data));
	message->head.size = size;
	return size;
}

/* Captures the current task's stack. Returns as finish_sample(). */
static __always_inline __u64 capture_stack(void *context, struct sample_space *space,
					   struct task_ids ids, enum sample_cause cause,
					   bool with_kernel)
{
	enum activity interrupted = cause == SAMPLE_TRIGGER ? ACTIVITY_USER : ACTIVITY_KERNEL;

	begin_sample(space, ids, cause);
	if (with_kernel) {
		long bytes = bpf_get_stack(context, space->data,
					   SAMPLE_KERNEL_FRAMES * sizeof(__u64), 0);

		space->message.kernel_frames = bytes > 0 ? (__u64)bytes / sizeof(__u64) : 0;
	}
	capture_user_stack(space, current_task(), current_user_registers(), AS_CURRENT_TASK,
			   interrupted);
	/* A timer's context is the registers that it interrupted. */
	if (cause == SAMPLE_TIMER && is_user_mode(context))
		space->message.activity = ACTIVITY_USER;
	return finish_sample(space, current_task(), AS_CURRENT_TASK);
}

/* Call it only with interrupts off, since a timer sample would use the same scratch space. */
static __always_inline void send_stack(void *context, struct task_ids ids, enum sample_cause cause,
				       bool with_kernel)
{
	struct sample_space *space = scratch_space(bpf_get_smp_processor_id());
	__u64 size = space ? capture_stack(context, space, ids, cause, with_kernel) : 0;

	if (size)
		send_message(MESSAGE_SAMPLE, space, size, SEND_BULK);
}

/*
 * For a program that the timer may interrupt. If that preempts another on this CPU in the middle of
 * a capture, it goes without a stack.
 */
static __always_inline void send_trigger_stack(void *context, struct task_ids ids)
{
	struct sample_space *space =
		scratch_space(settings.cpu_count + 1 + bpf_get_smp_processor_id());
	__u64 size;

	if (!space || *(volatile bool *)&space->is_in_use) {
		count_message(MESSAGE_SAMPLE, true);
		return;
	}
	*(volatile bool *)&space->is_in_use = true;
	size = capture_stack(context, space, ids, SAMPLE_TRIGGER, false);
	if (size)
		send_message(MESSAGE_SAMPLE, space, size, SEND_BULK);
	*(volatile bool *)&space->is_in_use = false;
}
