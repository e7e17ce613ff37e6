/* SPDX-License-Identifier: BSD-2-Clause */
/* Go's scheduler: where to probe it, and what the probes' messages mean. Nothing here logs. */
#pragma once

#include "common/go/layout.h"
#include "include/recording.h"
#include "loader/probes/probe.h"

struct binary;

/* Adds the probes to `probes`. Returns false if the program lacks a place that is needed. */
bool go_scheduler_plan(struct binary *binary, struct probes *probes);

/*
 * Fills in the body of a message's record, which borrows `reason`: the words for its `wait_reason`.
 * Returns false if the message tells nothing of interest.
 */
bool go_scheduler_describe(const struct goroutine_message *message, const char *reason,
			   struct record_fiber *record);

/* The stack at which a goroutine has parked. The result borrows `frames`. */
struct record_sample go_scheduler_stack(const struct goroutine_message *message,
					uint64_t frames[GOROUTINE_CALLERS + 1]);
