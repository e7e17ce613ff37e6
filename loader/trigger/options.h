/* SPDX-License-Identifier: BSD-2-Clause */
/* What makes the recorder take a snapshot, as the command line gives it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/failure.h"
#include "include/calls.h"

/* --keep, in the order of its choices. */
enum keep_policy {
	KEEP_FIRST, /* the recording ends with the last of `snapshots` */
	KEEP_SLOWEST /* it goes on, and a slower call displaces the shortest */
};

#define MAX_TRIGGER_SPECS (2 * MAX_TRIGGERS)

/* The value of a --trigger or an --until, which function_spec_parse() accepts. */
struct trigger_text {
	const char *text;
	bool is_until, is_usdt;
};

struct trigger_options {
	struct trigger_text specs[MAX_TRIGGER_SPECS]; /* in the order typed */
	size_t spec_count;
	const char *function; /* the text of the first --trigger; NULL if there is none */
	bool has_several; /* there is more than one --trigger, or a glob */
	bool has_spans, has_usdt;
	uint64_t slower_than_ns; /* only a call that takes longer fires; with 0, each entry does */
	uint64_t stuck_after_ns; /* a call that still runs then fires too; 0 for none */
	uint64_t stuck_grace_ns; /* how long the last snapshots wait for such calls to end */
	struct capture_list capture;
	uint64_t signals; /* bit N - 1 stands for signal N */
	uint64_t snapshots; /* how many hits are kept */
	enum keep_policy keep;
	double overhead; /* a fraction: what probes may cost; 0 if not given, 1 for no limit */
};

/* Adds a spec, whose text must outlast the options. Returns 0 or -EINVAL. */
int trigger_options_add(struct trigger_options *options, const char *text, bool is_until,
			struct failure *failure);

/* The message for specs that do not go with the other options, or NULL. */
const char *trigger_options_conflict(const struct trigger_options *options);

/* Whether a function or a signal can fire. */
static inline bool trigger_is_set(const struct trigger_options *trigger)
{
	return trigger->function || trigger->signals;
}
