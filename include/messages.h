/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * What the BPF programs send to the loader. Each message begins with a `struct message`. Every size
 * is a multiple of 8, and no struct has hidden padding, which would carry the kernel's stack along.
 */
#pragma once

#include <stdbool.h>

#ifndef __bpf__
#include <linux/types.h>
#endif

#include "include/arch.h"
#include "include/states.h"

#define COMM_BYTES 16

enum message_kind {
	MESSAGE_FORK,
	MESSAGE_EXEC,
	MESSAGE_EXIT,
	MESSAGE_SWITCH,
	MESSAGE_WAKEUP,
	MESSAGE_SAMPLE,
	MESSAGE_PAUSE,
	MESSAGE_RESUME,
	MESSAGE_TRIGGER,
	MESSAGE_RETURN_SITE, /* asks the loader for one more uprobe, and becomes no record */
	MESSAGE_COMMAND_LINE,
	MESSAGE_OCCUPANT,
	MESSAGE_MIGRATION,
	MESSAGE_THROTTLE,
	MESSAGE_CALL, /* an entry or an exit for --calls; see call_message.h */
	MESSAGE_PROBE_COST, /* the trigger's probes take too much of the thread; only a head */
	MESSAGE_FIBER, /* its runtime's module knows the rest of it */
	MESSAGE_KIND_COUNT,
	MESSAGE_TASK = MESSAGE_KIND_COUNT, /* comes from the iterator, which cannot lose any */
};

/* In the loader's pid namespace. Both are 0 for the idle task and for tasks outside it. */
struct task_ids {
	__u32 pid, tid;
};

/* The whole of a PAUSE, RESUME or MIGRATION, and the head of every other message. */
struct message {
	__u16 kind; /* enum message_kind */
	__u16 cpu;
	__u32 size; /* of the whole message */
	__u64 time_ns; /* CLOCK_MONOTONIC */
	struct task_ids ids;
};

/* TASK, FORK, EXEC and EXIT. The fields are those of `struct record_task` in recording.h. */
struct task_message {
	struct message head;
	__u64 cr3;
	__u64 start_ns;
	struct task_ids parent;
	char comm[COMM_BYTES];
	__u32 old_tid;
	__u16 status;
	bool last, on_cpu;
};

#define COMMAND_LINE_BYTES 2048

/* A new program's arguments, each with its terminating zero. */
struct command_line_message {
	struct message head;
	__u64 whole_bytes; /* may be more than fit */
	char arguments[COMMAND_LINE_BYTES];
};

/* The head's thread leaves the CPU to `next`. Either has ids of 0 if it is not traced. */
struct switch_message {
	struct message head;
	struct task_ids next;
	__s32 next_priority;
	__u32 state; /* enum leave_state */
};

/* What BPF can tell of the task that was current at a wakeup, without reading its frames. */
enum waker_context {
	WAKER_IN_SYSTEM_CALL, /* so it is the waker */
	WAKER_KERNEL_THREAD, /* it is the waker too, but may act for a device */
	WAKER_IN_DOUBT, /* in an interrupt, a softirq or an exception */
	WAKER_IDLE /* so an interrupt is the waker */
};

#define WAKEUP_KERNEL_FRAMES 64

/*
 * The head's thread becomes runnable while `waker` is the current task. Followed by `kernel_frames`
 * addresses. If the wait was long, the CPU's next message is the stack of that task.
 */
struct wakeup_message {
	struct message head;
	struct task_ids waker;
	char waker_comm[COMM_BYTES];
	__u32 parent_pid; /* of a waker that is no target, if its stack follows */
	bool runs_parents_code; /* likewise: it has not called exec since its fork */
	bool is_early; /* the woken thread is still on its CPU */
	__u8 context; /* enum waker_context */
	__u8 kernel_frames;
};

/* OCCUPANT and THROTTLE, as `struct record_span` in recording.h describes them. */
struct span_message {
	struct message head;
	__u64 begin_ns;
	char comm[COMM_BYTES]; /* an occupant's */
};

#define FILE_NAME_BYTES 256

/* Where the names of a path end. */
enum path_end {
	PATH_CUT, /* it has more than were read */
	PATH_AT_ROOT,
	PATH_IN_NO_FOLDER /* its one name is all that the file has, as for a pipe or an eventfd */
};

/* What a wait's system call is about. */
struct file_description {
	__u64 inode;
	__u16 mode; /* as in stat(2) */
	__u16 name_bytes;
	__u16 path_end; /* enum path_end */
	__u16 family, protocol, local_port; /* these and the next two are a socket's */
	__u16 peer_port, reserved; /* in network order */
	__u8 local[16], peer[16];
	/* A path's names, innermost first and each with a NUL; or a Unix socket's sun_path. */
	char names[2 * FILE_NAME_BYTES];
};

#define SAMPLE_KERNEL_FRAMES 127
#define SAMPLE_FRAME_RECORDS 255
#define SAMPLE_STACK_BYTES 32768
#define SAMPLE_PAGE_BYTES 4096
#define SAMPLE_OUTER_PAGES 4
#define SAMPLE_WANTED_PAGES 8

/*
 * A page of a stack that the copy from the stack pointer does not reach: it lies beyond a large
 * frame, or on a stack that the thread has switched away from.
 */
struct far_page {
	__u64 address;
	__u8 bytes[SAMPLE_PAGE_BYTES];
};

/* The far pages that the loader has found a thread's stacks to need, latest first; then zeros. */
struct wanted_pages {
	__u64 addresses[SAMPLE_WANTED_PAGES];
};

/*
 * The stack of the fiber that a thread runs, or works for on a stack of its own. A fiber is a
 * thread of the program's that its runtime schedules, such as a goroutine. All 0 if there is none.
 */
struct fiber_stack {
	__u64 low, high; /* its bounds */
	__u64 sp, ip; /* where the thread left it; they mean nothing while it is on it */
	__u64 link; /* the link register there, if the architecture has one */
};

static inline bool fiber_stack_holds(const struct fiber_stack *fiber, __u64 address)
{
	return address >= fiber->low && address < fiber->high;
}

/*
 * Followed by `kernel_frames` addresses, then `frame_records` pairs of a caller's frame pointer and
 * a return address, and then `stack_bytes` of the user's stack from its stack pointer up. After
 * those, from the next multiple of 8 bytes, come `far_pages` of struct far_page. The message ends
 * with `interpreter_bytes`, which only the runtime of its process understands.
 */
struct sample_message {
	struct message head;
	__u64 registers[SAMPLE_REGISTERS]; /* the user's, in DWARF's order */
	__u64 probed_ip; /* inside a probe: the IP, in the original if it is in a copy; else 0 */
	struct fiber_stack fiber;
	__u16 kernel_frames;
	__u16 frame_records;
	__u16 stack_bytes;
	__u8 cause; /* enum sample_cause */
	bool has_user_stack, is_32_bit, has_file;
	__u8 activity, state; /* these and the next two are as in struct record_sample */
	__u32 period_ns;
	__u16 system_call;
	__u16 far_pages;
	__u16 interpreter_bytes;
	__u8 reserved[2];
	struct file_description file;
};

/*
 * TRIGGER, which captured values may follow (see calls.h). A slow call lasted until the head's
 * time.
 */
struct trigger_message {
	struct message head;
	__u64 address; /* of the trigger function */
	__u64 begin_ns; /* 0 unless a call was slow */
	__u64 gone_ns, probe_ns; /* as in `struct record_trigger` */
	__u64 return_address;
	__u64 fiber, slot; /* where that was stored, as in `struct call_key` */
	__u32 signal; /* 0 unless a signal fired the trigger */
	__u8 ended; /* enum call_end */
	bool has_returned; /* the hit is at a return site, so its stack begins in the caller */
	bool was_on_stack; /* BPF's last look found the thread inside the call */
	bool is_update; /* the call has been reported before, as running or unwound */
	bool is_outermost; /* as in `struct probed_call` */
	__u8 trigger; /* its index, unless a signal fired */
	__u8 reserved[2];
	__u32 begin_cpu; /* only with `begin_ns` */
};

/* RETURN_SITE */
struct site_message {
	struct message head;
	__u64 return_address;
};

/* All that iptbpf_hits carries: a hit, for the thread that freezes the PT buffers. */
struct freeze_request {
	__u64 begin_ns; /* of the slow call, or else the time of the hit */
	__u32 begin_cpu; /* on which the slow call began, or else that of the hit */
	__u32 cpu, tid, reserved;
};

_Static_assert(sizeof(struct message) == 24, "hidden padding");
_Static_assert(sizeof(struct task_message) == 72, "hidden padding");
_Static_assert(sizeof(struct switch_message) == 40, "hidden padding");
_Static_assert(sizeof(struct wakeup_message) == 56, "hidden padding");
_Static_assert(sizeof(struct span_message) == 48, "hidden padding");
_Static_assert(sizeof(struct sample_message) == 664 + 8 * SAMPLE_REGISTERS, "hidden padding");
_Static_assert(sizeof(struct trigger_message) == 96, "hidden padding");
