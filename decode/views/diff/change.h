/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * How one measure differs between the inputs, and whether sampling alone could explain that. Two
 * runs of a program also differ by more than sampling, which nothing here can know.
 */
#pragma once

#include "decode/views/diff/comparison.h"

struct diff_change {
	double before, after; /* an amount's `before` is scaled; a percentile's is not */
	bool is_known; /* false if either input lacks the value */
	bool is_noise;
};

/* `costs` are those of one function or call path, by side, as the profiles have them. */
struct diff_change change_of_cost(const struct comparison *comparison, enum weight weight,
				  const struct cost costs[SIDE_COUNT]);

/* The same for exact counts, by side. */
struct diff_change change_of_count(const struct comparison *comparison,
				   const uint64_t counts[SIDE_COUNT]);

/* `durations` are by side, and either may be NULL. */
struct diff_change change_of_percentile(struct histogram *const durations[SIDE_COUNT],
					unsigned int per_mille);

/* The same for a trigger's calls. The pair must match. */
struct diff_change change_of_latency(const struct latency_pair *pair, unsigned int per_mille);

/* For a colour: 0 for noise, 1 for what is new or gone, and enough to see for a small change. */
double change_strength(struct diff_change change);

/* A value of a change: "1.20 ms" or "1,200". */
struct short_text change_value_text(double value, bool is_time);

/* "+1.20 ms" or "-300", and "~+1.20 ms" for noise. */
struct short_text change_text(struct diff_change change, bool is_time);

/* "+35%", "new" or "gone"; "" if both values are 0. */
struct short_text change_percent_text(struct diff_change change);
