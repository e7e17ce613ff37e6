/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Which calls are too short for the timeline is known only after the last. So that the trace is
 * decoded just once, its events wait here in a compact form, less the calls that are already known
 * to be too short. The memory is bounded: if the rest does not fit, nothing is kept.
 */
#pragma once

#include "decode/flow/event.h"

/* Borrows `trace`. */
struct kept_calls *kept_calls_new(const struct trace *trace);
/* Accepts NULL. */
void kept_calls_free(struct kept_calls *kept);

/*
 * Keeps events of FLOW_LISTS, but no calls under `min_ns`, which must never fall. Returns false if
 * they do not fit, and `kept` is then of no further use.
 */
bool kept_calls_add(struct kept_calls *kept, const struct event *events, size_t count,
		    uint64_t min_ns);

/*
 * Gives `sink` the events, less the calls under `min_ns`. Those of calls lack their CPU and
 * instructions. An EVENT_CALLS lacks its time too, but its list is never empty. Returns 0, or the
 * sink's error.
 */
int kept_calls_play(struct kept_calls *kept, uint64_t min_ns, const struct event_sink *sink);
