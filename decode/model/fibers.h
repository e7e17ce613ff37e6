/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The fibers of a trace: threads of a program that its runtime schedules on the kernel's, such as
 * goroutines. They are a part of the trace, and all that trace.h says holds here too.
 */
#pragma once

#include "decode/model/trace.h"

enum fiber_state {
	FIBER_STATE_UNKNOWN,
	FIBER_STATE_RUNNING, /* it has a thread, which may be blocked in a system call for it */
	FIBER_STATE_PARKED,
	FIBER_STATE_RUNNABLE /* it waits for a thread */
};

/* A time in which a fiber was in one state. */
struct fiber_span {
	uint64_t begin_ns, end_ns;
	uint8_t state; /* enum fiber_state */
	/* The one that it has; or has left, if parked; or gets next, if runnable. May be NULL. */
	const struct thread *thread;

	/* The rest is only for a parked one. What is not known is 0. */
	uint8_t source; /* enum fiber_source */
	const char *reason; /* in the runtime's words, printable */
	const struct sample *stack;
	const struct fiber *waker;
	const struct thread *waker_thread;
};

/* A time in which a runtime let none of a process's fibers run. */
struct fiber_pause {
	uint64_t begin_ns, end_ns;
	bool is_for_collector;
};

/* What the fibers of one process have in common. */
struct fiber_group {
	const struct process *process;
	const char *kind; /* what its programmers call a fiber, printable */
	uint64_t followed_ns; /* nothing is known of earlier times; TIME_NEVER if nothing at all */
	ARRAY(struct fiber_pause) pauses; /* by time, disjoint */
};

struct fiber {
	uint32_t index;
	const struct fiber_group *group;
	uint64_t id; /* as in struct record_fiber */
	uint64_t number; /* as the runtime prints it; 0 if unknown */
	uint64_t function; /* the address of its first function; 0 if unknown */
	uint64_t begin_ns; /* 0 if its birth was not seen */
	const struct fiber *creator; /* NULL if there is none, or it is unknown */
	const struct thread *creator_thread;
	ARRAY(struct fiber_span) spans; /* by time, disjoint; the time between them is unknown */
};

/* A running span, as its thread sees it. */
struct fiber_run {
	uint64_t begin_ns, end_ns;
	const struct fiber *fiber;
};

struct fiber_runs {
	struct fiber_run *items; /* by time, disjoint */
	size_t count, capacity;
};

/* Says that the trigger of that thread and time was about a fiber's call. */
struct fiber_hit {
	uint64_t time_ns;
	const struct thread *thread;
	const struct fiber *fiber;
};

struct trace_fibers {
	ARRAY(struct fiber *) all;
	ARRAY(struct fiber_group *) groups; /* by the index of the process; may hold NULL */
	ARRAY(struct fiber_runs) runs; /* by the index of the thread; may be shorter than those */
	ARRAY(struct fiber_hit) hits;
};

/* Accepts NULL. */
void fibers_free(struct trace_fibers *fibers);

/* The fiber whose call a TRIGGER record is about, or NULL if the call was a thread's. */
const struct fiber *fibers_of_trigger(const struct trace *trace, const struct record *trigger);

/* Never NULL. */
const struct fiber_runs *fibers_runs_of(const struct trace *trace, const struct thread *thread);

/* The fiber that had the thread at that time, or NULL. */
const struct fiber *fibers_running_at(const struct trace *trace, const struct thread *thread,
				      uint64_t time_ns);
