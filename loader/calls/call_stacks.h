/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Pairs the entries and exits that the probes of --calls report, and so gives finished calls.
 *
 * No probe marks an exception or a longjmp, and no return address is changed. A call has ended
 * without a return once its thread is seen above the call's slot, or the slot is overwritten. Its
 * record then ends when it was last seen: at a probe inside it, or in a sampled stack.
 *
 * Open calls belong to a stack: a thread's own, a coroutine's or a fiber's. When a thread turns
 * up on another stack, the calls of the one that it left are cut, and later resumed.
 */
#pragma once

#include "include/call_message.h"
#include "include/recording.h"

/* A TIMED_CALL record, with what it takes to choose among them. */
struct finished_call {
	struct record_timed_call body;
	uint64_t end_ns;
	uint64_t fiber; /* or 0 */
	uint64_t spent_ns; /* what probes had cost the thread at `body.begin_ns` */
	uint32_t pid, tid, cpu;
};

struct call_sink {
	void (*take)(void *context, const struct finished_call *call);
	void *context;
};

/* What is known, at a call's entry, of the ways in which it can end. */
struct call_exits {
	bool may_jump; /* to another function, which then returns in its place */
	bool are_probed; /* however it returns, that will be seen */
};

/* To start, zero it and set `sink`. */
struct call_stacks {
	struct call_sink sink;
	struct timed_process *processes; /* by pid */
	uint64_t count; /* of the calls that have begun */
	uint64_t missed_exits; /* calls that returned where there was no probe yet */
};

/* `exits` matters only for an entry. */
void call_stacks_take(struct call_stacks *stacks, const struct call_message *message,
		      struct call_exits exits);

/* Takes any record: looks for open calls in a sample, and follows forks, execs and exits. */
void call_stacks_follow(struct call_stacks *stacks, const struct record *record);

/* Cuts the open calls of a function that has lost its probes. */
void call_stacks_drop(struct call_stacks *stacks, uint16_t id);

/* Gives `sink` each open call as if it were cut at `time_ns`, and changes nothing. */
void call_stacks_peek(const struct call_stacks *stacks, uint64_t time_ns,
		      const struct call_sink *sink);

/* Cuts each open call at `time_ns`, and resumes it there, for a recording that begins then. */
void call_stacks_split(struct call_stacks *stacks, uint64_t time_ns);

/* Cuts each open call at `time_ns`, and frees all. The stacks can be used again. */
void call_stacks_clear(struct call_stacks *stacks, uint64_t time_ns);
