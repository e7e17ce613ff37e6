/* SPDX-License-Identifier: BSD-2-Clause */
/* The items of --capture, and their values as text. Nothing here logs. */
#pragma once

#include "common/failure.h"
#include "include/calls.h"
#include "loader/probes/plan.h"

/* Room for an item's name, "=", its text with escapes, and the dots that mark a cut. */
#define CAPTURE_FORMATTED_BYTES (3 * CAPTURE_TEXT_BYTES + 24)

/* Adds the items of `text`, such as "arg1:string,return". Returns 0 or -EINVAL. */
int capture_parse(const char *text, struct capture_list *list, struct failure *failure);

/* How many items are the function's result. */
size_t capture_count_results(const struct capture_list *list);

/* Writes "ITEM=VALUE", as struct record_trigger has it. Without a value, it ends at the "=". */
void capture_format(const struct capture_list *list, size_t item, const struct captured *value,
		    char out[CAPTURE_FORMATTED_BYTES]);

/* What must be unchanged at the probes that capture these values. */
struct plan_options capture_plan_options(const struct capture_list *list);
