/* SPDX-License-Identifier: BSD-2-Clause */
/* The counts and durations of the triggers' calls, as records and as the closing lines. */
#pragma once

#include "include/recording.h"

struct trigger;

/* Puts the CALLS and DURATIONS records. Does nothing until something is probed. `hit` is the
 * TRIGGER record of the snapshot that they go into, or NULL. */
void trigger_put_counts(const struct trigger *trigger, const struct record *hit,
			const struct record_sink *sink);

/*
 * Logs the histograms, and a warning for each way in which a call may have been missed. Returns
 * -ENOENT if a spec has never matched, and logs that too.
 */
int trigger_log_counts(const struct trigger *trigger);

/* How many calls were slow, with a snapshot or without. Of a recursion, only the outermost is. */
uint64_t trigger_slow_calls(const struct trigger *trigger);

/* How many children ran for a moment without their probes, and so may have had calls missed. */
uint64_t trigger_late_children(const struct trigger *trigger);

/*
 * How many calls were counted, and may have returned unseen, so that a slow one would not have
 * fired. A call that is known to have been unwound, or to be still running, is not among them.
 */
uint64_t trigger_missed_calls(const struct trigger *trigger);
