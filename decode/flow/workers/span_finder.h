/* SPDX-License-Identifier: BSD-2-Clause */
/* For FLOW_SUMS and FLOW_LISTS: finds the spans of a decoded unit. See runs/call_span.h. */
#pragma once

#include "decode/flow/runs/decoded_run.h"

/* One worker's working memory. `config` must outlive it. */
struct span_finder *span_finder_new(const struct flow_config *config);
void span_finder_free(struct span_finder *finder);

/* Replaces the unit's `spans`. */
void span_finder_run(struct span_finder *finder, struct work_unit *unit);

/*
 * For a unit that the merge is done with: gives the options' sink the durations of the spans that
 * were applied, and forgets the spans.
 */
void span_finder_give_durations(const struct span_finder *finder, struct work_unit *unit);
