/* SPDX-License-Identifier: BSD-2-Clause */
/* --calls, as the command line gives it. */
#pragma once

#include "include/recording.h"
#include "loader/processes/function_spec.h"

#define CALLS_MAX_FUNCTIONS 4096
#define CALLS_DEFAULT_OVERHEAD 0.05

struct calls_options {
	ARRAY(struct function_spec) specs;
	bool is_auto;
};

/* Adds the items of one --calls. Returns 0 or -EINVAL. */
int calls_options_parse(const char *list, struct calls_options *options, struct failure *failure);
void calls_options_free(struct calls_options *options);

static inline enum calls_choice calls_choice_of(const struct calls_options *options)
{
	if (options->is_auto)
		return CALLS_AUTO;
	return options->specs.count ? CALLS_LISTED : CALLS_NONE;
}
