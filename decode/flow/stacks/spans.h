/* SPDX-License-Identifier: BSD-2-Clause */
/* Takes a span of runs/call_span.h in place of its flow items. */
#pragma once

#include "decode/flow/stacks/thread_state.h"

/*
 * Gives the events of `span`, one of `all`, opens its frames, and marks it as applied.
 * `instructions` is the thread's count at the start of its first run. Returns false, and does
 * nothing, if its items must be followed.
 */
bool spans_apply(struct thread_state *state, const struct call_spans *all, struct call_span *span,
		 uint64_t instructions);
