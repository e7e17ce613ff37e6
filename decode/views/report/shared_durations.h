/* SPDX-License-Identifier: BSD-2-Clause */
/* A histogram of durations for each function, to which all of the flow's workers add. */
#pragma once

#include "decode/flow/call_sums.h"
#include "decode/views/shared/histogram.h"

struct shared_durations *shared_durations_new(void);
void shared_durations_free(struct shared_durations *shared);

/* The `take` of a struct duration_sink, whose `context` is the struct shared_durations. */
void shared_durations_take(void *context, const struct call_duration *durations, size_t count);

/* Moves the function's durations into `histogram`. No thread may be adding any. */
void shared_durations_move(struct shared_durations *shared, const struct function *function,
			   struct histogram *histogram);
