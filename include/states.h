/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Enumerations that the BPF programs set and that reach a recording unchanged, so their values are
 * fixed for good. BPF code includes this header, which therefore includes no other.
 */
#pragma once

/* Why a thread left its CPU. The values are FXT's thread states. */
enum leave_state {
	LEAVE_PREEMPTED = 1,
	LEAVE_STOPPED = 2,
	LEAVE_BLOCKED = 3,
	LEAVE_DEAD = 5
};

/* Why a stack was sampled. */
enum sample_cause {
	SAMPLE_TIMER,
	SAMPLE_SWITCH_OUT, /* the stack of a wait, taken at any time from its start to its end */
	SAMPLE_TRIGGER,
	SAMPLE_WAKING, /* the thread wakes another, whose WAKEUP record has the same time */
	SAMPLE_PARKING /* of the fiber that the thread parks, whose FIBER record has the same time
			*/
};

/* What a thread was doing when its stack was taken. */
enum activity {
	ACTIVITY_UNKNOWN,
	ACTIVITY_USER, /* it ran its own code, or was preempted there */
	ACTIVITY_SYSTEM_CALL,
	ACTIVITY_PAGE_FAULT, /* of its own code; a fault inside a system call counts as the call */
	ACTIVITY_KERNEL /* an interrupt, another exception, or the work of a kernel thread */
};

/* The innermost user frame of a thread that is inside a probe. No memory has such an address. */
#define PROBE_FRAME (1ULL << 61)
#define PROBE_FRAME_NAME "[uprobes]"

#define SYSTEM_CALL_UNKNOWN 0xffff /* as for a 32-bit program, whose numbers are others */

/* A wait of at least this long gets its stack while the loader keeps up. Others are sampled. */
#define LONG_WAIT_NS 1000000

/* How a slow call ended. */
enum call_end {
	CALL_RETURNED,
	CALL_UNWOUND, /* by an exception, a longjmp, or the exit or exec of its thread */
	CALL_RUNNING /* it had not ended yet, or its process ended during it */
};
