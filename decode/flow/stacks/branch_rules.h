/* SPDX-License-Identifier: BSD-2-Clause */
/* What each branch does to a thread's call stack. docs/call-stacks.md lists the results. */
#pragma once

#include "decode/flow/stacks/thread_state.h"

/*
 * Applies the items up to `end`, and advances the thread's time and instructions. `instructions` is
 * its count at the start of their run, and `limit_ns` caps their times.
 */
void branch_rules_follow(struct thread_state *state, const struct flow_item *item,
			 const struct flow_item *end, uint64_t instructions, uint64_t limit_ns);

/* Applies one item, at the thread's present time. An empty stack ignores branches. */
void branch_rules_apply(struct thread_state *state, const struct flow_item *item);

/*
 * Changes the frames to explain how the thread got from `expected_address` to the start of
 * `decoded`. The stack is not empty afterwards.
 */
void branch_rules_resume(struct thread_state *state, const struct decoded_run *decoded);

/* Gives any held events, and closes all frames with EVENT_CUT. */
void branch_rules_cut_all(struct thread_state *state);
