/* SPDX-License-Identifier: BSD-2-Clause */
/* Two profiles that can be compared, and the scale between them. */
#pragma once

#include "decode/input/input.h"
#include "decode/views/diff/diff.h"
#include "decode/views/report/profile.h"
#include "decode/views/slow/findings.h"

#define MAX_WEIGHTS 3

enum {
	BEFORE,
	AFTER,
	SIDE_COUNT
};

/* One of the two inputs. */
struct diff_side {
	struct view view;
	struct profile profile;
	struct findings findings; /* for the trigger function's calls */
	uint64_t length_ns; /* of the selected time that was recorded; 0 if unknown */
	uint64_t calls; /* the slow calls, or else those of --function; 0 if unknown */
	uint64_t wait_period_ns; /* the most time that one sampled wait stands for */
	double scale; /* by which its amounts are multiplied; 1 for AFTER */
};

/* The same trigger's timed calls in both inputs. */
struct latency_pair {
	const struct call_latency *sides[SIDE_COUNT];
};

struct comparison {
	struct diff_side sides[SIDE_COUNT];
	enum diff_basis basis; /* never PER_AUTO */
	enum diff_order order;
	enum weight weights[MAX_WEIGHTS]; /* the costs that both inputs can tell; at least one */
	size_t weight_count;
	bool has_calls, has_durations; /* of each function, as PT gives them */
	ARRAY(struct latency_pair) triggers;
	ARRAY(char *) notes; /* sentences on what limits the comparison */
};

/* Builds the comparison, gives it to `show`, and frees it. Logs its failure. */
int comparison_show(const struct view *view, enum profile_shape shape,
		    void (*show)(const struct view *view, struct comparison *comparison));

/* Whether both have timed calls, and of one trigger. */
bool latency_pair_matches(const struct latency_pair *pair);

/* A sentence on how the different lengths are allowed for. The caller frees it. */
char *comparison_describe_scale(const struct comparison *comparison);
