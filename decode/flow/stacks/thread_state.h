/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The stack stage: from one thread's decoded runs to its events.
 *
 * Calls and returns alone do not keep a stack true. The trace begins in the middle of one, and tail
 * calls, signals, longjmp, exceptions and coroutines all change frames in other ways. So each frame
 * keeps its return address, each thread keeps the address at which it should go on, and wherever
 * the flow departs from those, a rule decides what happened:
 *
 *   thread_state   what happened between two runs: an exec, a uprobe, a cut
 *   branch_rules   what each flow item, and each return from the kernel, does to the frames
 *   spans          what the calls that a worker has matched do to the frames
 *   thunks         which branch a retpoline or a return thunk stands for
 *   frame_search   which open frame an address or a function belongs to
 *   longjmp        which frame a longjmp comes back to
 *   outer_frames   the callers that were open before the trace began
 *   coroutines     the stacks that a thread has switched away from
 *   call_stack     the frames themselves, and the events that they give
 *
 * Each of these uses only those below it. All run on the thread of flow_run().
 */
#pragma once

#include "decode/flow/stacks/call_stack.h"

/* The frames of a coroutine that is not running. */
struct parked_stack {
	uint64_t resume_address; /* where its call of swapcontext returns to */
	struct frame *frames; /* owned; outermost first */
	size_t count;
	bool is_candidate; /* it may be the one that runs now */
};

/* The call of a thunk, by the frame at `depth`. */
struct thunk_call {
	size_t depth;
	uint64_t return_address;
};

/* One traced thread. Zero it, and set the first three fields, and the stack's output and thread. */
struct thread_state {
	const struct trace *trace;
	const struct flow_options *options;
	bool has_uprobes; /* as in struct flow_config */
	struct call_stack stack;
	struct code_view view; /* of the present run */
	uint8_t mode; /* of the present run */

	bool has_trace; /* code of the thread was decoded since its last gap or error */
	uint32_t generation; /* of its address space; an exec changes it */
	uint64_t expected_address; /* where it should go on; 0 if unknown, or in untraced code */
	bool interrupted; /* it stopped before that instruction, as it does at a uprobe */
	uint64_t interrupted_address; /* where its user code was last interrupted, or 0 */
	bool ran_probed; /* the kernel has since run that instruction, out of line */
	uint64_t probed_target; /* where that instruction branched to, or 0 */
	/* After a signal handler's return, where the coming sigreturn leads; else 0. */
	uint64_t after_sigreturn;
	/* How many frames its failed searches of a deep stack have passed. */
	uint64_t missed_frames;

	/* One for each frame with FRAME_CALLS_THUNK, outermost first. */
	ARRAY(struct thunk_call) thunk_calls;
	bool awaits_thunk_target; /* it is in a thunk, and has no frame until it comes out */

	ARRAY(struct parked_stack) parked; /* oldest first */
	size_t candidate_count; /* how many of `parked` are candidates */
	size_t returns_since_switch; /* returns into unknown callers since it switched stacks */

	ARRAY(struct frame) guessed; /* unconfirmed callers from a BPF stack, innermost first */
	uint64_t guessed_return; /* where that stack says the outermost known frame returns to */
	bool guess_may_skip; /* that stack may lack the outermost known frame's own caller */
};

/* The place up to which a unit has been taken. */
struct unit_cursor {
	const struct work_unit *unit;
	size_t next_run, next_span;
};

/*
 * Gives the events of `decoded`, a DECODED_RUN that `cursor` has just passed. A span takes
 * the cursor further. Adds to `counts` all that has run, which includes an instruction that
 * the kernel ran for the thread at a uprobe.
 */
void thread_state_follow(struct thread_state *state, struct unit_cursor *cursor,
			 const struct decoded_run *decoded, struct flow_counts *counts);

/* Closes all frames with EVENT_CUT, and forgets where the thread was. */
void thread_state_cut(struct thread_state *state);

/* Gives the thread's last events, and frees what `state` holds, but not `state` itself. */
void thread_state_finish(struct thread_state *state);
