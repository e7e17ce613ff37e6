/* SPDX-License-Identifier: BSD-2-Clause */
/* For FLOW_SUMS: finds the summed spans of a decoded unit. See runs/summed_span.h. */
#pragma once

#include "decode/flow/runs/decoded_run.h"

/* One worker's working memory. `config` must outlive it. */
struct summer *summer_new(const struct flow_config *config);
void summer_free(struct summer *summer);

/* Replaces the unit's `sums`. */
void summer_run(struct summer *summer, struct work_unit *unit);
