/* SPDX-License-Identifier: BSD-2-Clause */
/* Decodes one work unit: scans each segment, and hands its runs to a struct run_decoder. */
#pragma once

#include "decode/flow/runs/decoded_run.h"

/* A decoder holds one worker's working memory and caches. Only one thread may use it. */
struct unit_decoder *unit_decoder_new(const struct flow_config *config);
void unit_decoder_free(struct unit_decoder *decoder);

/*
 * Replaces the unit's results. Taken together, a stream's results do not depend on how it was
 * split. The durations of the old ones go to the options' sink, here and below.
 */
void unit_decoder_run(struct unit_decoder *decoder, struct work_unit *unit);
/* Frees the unit's arrays and log, but not the unit. */
void unit_decoder_free_results(const struct unit_decoder *decoder, struct work_unit *unit);
