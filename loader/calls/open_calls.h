/* SPDX-License-Identifier: BSD-2-Clause */
/* The open calls on one stack, and the rules by which they end. call_stacks.h says why. */
#pragma once

#include <uthash.h>

#include "common/memory.h"
#include "loader/calls/call_stacks.h"

/* A moment of one thread. */
struct call_moment {
	uint64_t time_ns;
	uint64_t spent_ns; /* as in struct call_message */
	uint32_t cpu;
};

struct stacked_call {
	uint64_t slot, return_address, function;
	uint64_t called_ns; /* 0 if it was called in the parent process */
	struct call_moment begin; /* of its stay on the present thread */
	struct call_moment seen; /* the latest at which it was known to be open */
	uint16_t id;
	uint8_t begun; /* enum timed_begin */
	struct call_exits exits;
	bool goes_on; /* it is jumping to its own entry */
	bool is_missing; /* the latest whole stack of its thread lacks it */
};

struct open_calls {
	ARRAY(struct stacked_call) calls; /* outermost first */
	uint32_t pid, tid; /* the tid is 0 while no thread is known to be on this stack */
	uint64_t fiber;
	uint64_t part_slot; /* of the latest STEP_CALL_OF_PART, until its entry */
	bool has_thrown; /* there was a STEP_THROW, and no entry or return since */
	bool is_own; /* it is a thread's own stack */

	uint64_t key; /* in its process's table, unless it `is_own` */
	uint64_t losses; /* its process's, when it was last used */
	UT_hash_handle hh;
};

static inline struct call_moment call_moment_of(const struct call_message *message)
{
	return (struct call_moment){ message->head.time_ns, message->spent_ns, message->head.cpu };
}

/* Applies a message of the thread that is on this stack. */
void open_calls_take(struct open_calls *stack, struct call_stacks *all,
		     const struct call_message *message, struct call_exits exits);

/* Notes which calls a SAMPLE record of the stack's thread shows. */
void open_calls_look(struct open_calls *stack, const struct record *sample);

/*
 * Gives `sink` each call as cut, and changes nothing. A call ends at `until_ns` unless something
 * suggests that it is over. Otherwise, or with an `until_ns` of 0, it ends when it was last seen.
 */
void open_calls_put(const struct open_calls *stack, uint64_t until_ns,
		    const struct call_sink *sink);

/* Has the calls go on in thread `tid`, from `moment` on. */
void open_calls_resume(struct open_calls *stack, uint32_t tid, struct call_moment moment);

/* Cuts and removes the calls of one function. */
void open_calls_drop(struct open_calls *stack, uint16_t id, const struct call_sink *sink);
