/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the JSON views share. Jansson refuses a string that is not valid UTF-8, so give it only
 * names that have been through text_printable(), as those of functions have.
 */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "decode/views/view.h"

/* Adds a count to the object. Jansson's integers are signed, so it is capped at INT64_MAX. */
static inline void view_json_set(json_t *object, const char *key, uint64_t count)
{
	json_object_set_new(object, key,
			    json_integer(count > INT64_MAX ? INT64_MAX : (json_int_t)count));
}

/* Adds a sum of the event's periods, or null if its samples have none. */
static inline void view_json_set_period(json_t *object, const char *key,
					const struct sampled_event *event, uint64_t period)
{
	if (event->unit == PERIOD_SAMPLES)
		json_object_set_new(object, key, json_null());
	else
		view_json_set(object, key, period);
}

static inline void view_json_set_estimate(json_t *object, const struct call_estimate *estimate)
{
	view_json_set(object, "estimated_unprobed_calls", estimate->count);
	json_object_set_new(object, "estimate_is_low", json_boolean(estimate->is_low));
}

/* Adds to the object whether the trace was stepped, prints it, and frees it. */
static inline void view_json_print(const struct view *view, json_t *object)
{
	json_object_set_new(object, "stepped", json_boolean(view_is_stepped(view)));
	if (view_is_stepped(view))
		json_object_set_new(object, "note", json_string(STEPPED_NOTICE));
	json_dumpf(object, view->out, JSON_INDENT(2) | JSON_REAL_PRECISION(4));
	fputc('\n', view->out);
	json_decref(object);
}
