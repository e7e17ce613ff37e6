/* SPDX-License-Identifier: BSD-2-Clause */
/* Checks the sums that the flow's workers make against the calls that they stand for. */
#pragma once

#include "decode/flow/flow.h"

/*
 * Decodes the trace with `options`, for FLOW_SUMS and for FLOW_CALLS. Fails the test unless each
 * function and call path costs each thread the same in both. Returns how many calls came in sums.
 */
uint64_t flow_sums_check(const struct trace *trace, struct flow_options options);
