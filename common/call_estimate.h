/* SPDX-License-Identifier: BSD-2-Clause */
/* The words in which the recorder and the reports qualify an estimate of calls. */
#pragma once

#include "include/recording.h"

/* What follows "an estimated N calls". */
static inline const char *call_estimate_caveat(const struct call_estimate *estimate)
{
	return estimate->is_low ? ", and perhaps far more" : "";
}
