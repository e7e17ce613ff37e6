/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The views of `iptbpf report`. Each but `waits` builds a profile (profile.h) and prints it in its
 * own format. They return and log as view.h says.
 */
#pragma once

#include "decode/views/shared/cost.h"
#include "decode/views/view.h"

/* --from. REPORT_FROM_AUTO takes PT or timed calls if the trace has any, and else samples. */
enum report_source {
	REPORT_FROM_AUTO,
	REPORT_FROM_PT,
	REPORT_FROM_SAMPLES,
	REPORT_FROM_CALLS, /* of PT or of probes */
	REPORT_FROM_PROBES
};

/* --sort: by weight without or with callees, by number of calls, or by the longest call. */
enum report_order {
	REPORT_BY_SELF,
	REPORT_BY_TOTAL,
	REPORT_BY_CALLS,
	REPORT_BY_MAX
};

/* --by: what a row of the table stands for. */
enum report_grouping {
	GROUP_BY_FUNCTION,
	GROUP_BY_LINE,
	GROUP_BY_MODULE,
	GROUP_BY_THREAD,
	GROUP_BY_PROCESS
};

/* The values of --by, by enum report_grouping. Ends with NULL. */
extern const char *const report_grouping_names[];

/* The key of the rows in JSON, by enum report_grouping. */
extern const char *const report_row_keys[];

/* The values of --weight, by enum weight. Ends with NULL. */
extern const char *const report_weight_names[];

/* Zeroed, these are the defaults. */
struct report_options {
	enum report_source source;
	enum weight weight;
	enum report_order order;
	enum report_grouping grouping;
	bool slow_calls; /* only what happened inside the slow calls, in all snapshots */
	bool has_limit; /* --limit was given */
	uint64_t max_rows; /* of the table; 0 for all */
};

int view_table(const struct view *view);
int view_json(const struct view *view);
int view_waits(const struct view *view);
int view_folded(const struct view *view);
int view_svg(const struct view *view);
int view_pprof(const struct view *view);
