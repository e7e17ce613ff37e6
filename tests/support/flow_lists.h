/* SPDX-License-Identifier: BSD-2-Clause */
/* Checks the lists that the flow's workers make against the calls that they stand for. */
#pragma once

#include "decode/flow/flow.h"

/*
 * Decodes the trace for FLOW_LISTS and for FLOW_CALLS, by time and by instructions. Fails the test
 * unless each thread makes the same calls in both. Returns how many calls came in lists.
 */
uint64_t flow_lists_check(const struct trace *trace);
