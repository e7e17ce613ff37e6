// SPDX-License-Identifier: BSD-2-Clause
/* Estimates the noise of sampled amounts, and of percentiles. */
#include "decode/views/diff/change.h"

#include <math.h>
#include <sys/param.h>

/* Hundreds of functions are compared at once, and at two deviations several would stand out. */
#define NOISE_DEVIATIONS 3
/* Two ranges of this many deviations each touch at about NOISE_DEVIATIONS of the difference. */
#define RANGE_DEVIATIONS 2.1

/* floor() would bring libm into the program, and so into the recorder's memory. */
static double round_down(double value)
{
	return value < 0x1p63 ? (double)(uint64_t)value : value;
}

/* What one of the side's samples adds to a scaled amount. 0 where nothing is sampled. */
static double sample_weight(const struct diff_side *side, enum weight weight)
{
	const struct profile *profile = &side->profile;

	if (profile->from_calls || (profile->lacks_running && profile->event->common_period == 1))
		return 0;
	if (!profile->samples)
		return side->scale * (double)profile->sample_period_ns;
	return side->scale * (double)cost_weight(&profile->all, weight) / (double)profile->samples;
}

/*
 * Counts of samples are Poisson variables. Without a real change both have one rate, which their
 * sum estimates, so the difference has the variance (n1 + n2) * w1 * w2.
 */
static double sampling_variance(const struct comparison *comparison, enum weight weight,
				const struct cost costs[SIDE_COUNT])
{
	const struct diff_side *before = &comparison->sides[BEFORE];

	return before->scale * (double)cost_weight(&costs[BEFORE], weight) *
		       sample_weight(&comparison->sides[AFTER], weight) +
	       (double)cost_weight(&costs[AFTER], weight) * sample_weight(before, weight);
}

/*
 * Waits are timed exactly, but only a sample of the short ones says where they were. A profile has
 * only the sum of that time, so all of it is taken to be this function's: an upper bound.
 */
static double wait_variance(const struct diff_side *side, enum weight weight,
			    const struct cost *cost)
{
	double estimated_ns = (double)cost_weight(&side->profile.waits.estimated, weight);

	return side->scale * side->scale * (double)side->wait_period_ns *
	       MIN((double)cost_weight(cost, weight), estimated_ns);
}

static double variance_of(const struct comparison *comparison, enum weight weight,
			  const struct cost costs[SIDE_COUNT])
{
	double variance = 0;

	if (weight == WEIGHT_EVENTS)
		return sampling_variance(comparison, weight, costs);
	if (weight == WEIGHT_RUNNING || weight == WEIGHT_ELAPSED)
		variance = sampling_variance(comparison, WEIGHT_RUNNING, costs);
	if (weight != WEIGHT_RUNNING && weight_is_time(weight))
		for (size_t which = 0; which < SIDE_COUNT; which++)
			variance += wait_variance(&comparison->sides[which], weight, &costs[which]);
	return variance;
}

struct diff_change change_of_count(const struct comparison *comparison,
				   const uint64_t counts[SIDE_COUNT])
{
	return (struct diff_change){
		.before =
			round_down(comparison->sides[BEFORE].scale * (double)counts[BEFORE] + 0.5),
		.after = (double)counts[AFTER],
		.is_known = true,
	};
}

struct diff_change change_of_cost(const struct comparison *comparison, enum weight weight,
				  const struct cost costs[SIDE_COUNT])
{
	const uint64_t amounts[] = { cost_weight(&costs[BEFORE], weight),
				     cost_weight(&costs[AFTER], weight) };
	struct diff_change change = change_of_count(comparison, amounts);
	double noise = NOISE_DEVIATIONS * sqrt(variance_of(comparison, weight, costs));

	change.is_noise = noise > 0 && fabs(change.after - change.before) <= noise;
	return change;
}

/* The durations of one side's calls. */
struct distribution {
	uint64_t count;
	uint64_t (*at_rank)(void *values, uint64_t rank);
	void *values;
};

struct percentile_range {
	double value, least, most;
};

/*
 * The calls are a sample of those that the program could make, and how many of them lie below its
 * true percentile is binomial. Where that passes the last call, nothing bounds the percentile.
 */
static struct percentile_range range_of(struct distribution calls, unsigned int per_mille)
{
	double count = (double)calls.count, share = per_mille / 1000.0;
	double rank = round_down((count * per_mille + 999) / 1000);
	double spread = 1 + round_down(RANGE_DEVIATIONS * sqrt(count * share * (1 - share)));
	struct percentile_range range = { (double)calls.at_rank(calls.values, (uint64_t)rank), 0,
					  INFINITY };

	if (rank - spread >= 1)
		range.least = (double)calls.at_rank(calls.values, (uint64_t)(rank - spread));
	if (rank + spread <= count)
		range.most = (double)calls.at_rank(calls.values, (uint64_t)(rank + spread));
	return range;
}

static struct diff_change compare_distributions(struct distribution before,
						struct distribution after, unsigned int per_mille)
{
	struct percentile_range old = range_of(before, per_mille), new = range_of(after, per_mille);

	return (struct diff_change){ old.value, new.value, .is_known = true,
				     .is_noise = old.least <= new.most &&new.least <= old.most };
}

static uint64_t duration_at_rank(void *histogram, uint64_t rank)
{
	return histogram_at_rank(histogram, rank);
}

struct diff_change change_of_percentile(struct histogram *const durations[SIDE_COUNT],
					unsigned int per_mille)
{
	struct distribution calls[SIDE_COUNT];

	for (size_t which = 0; which < SIDE_COUNT; which++) {
		if (!durations[which] || !durations[which]->count)
			return (struct diff_change){ 0 };
		calls[which] = (struct distribution){ durations[which]->count, duration_at_rank,
						      durations[which] };
	}
	return compare_distributions(calls[BEFORE], calls[AFTER], per_mille);
}

static uint64_t trigger_at_rank(void *latency, uint64_t rank)
{
	return latency_at_rank(latency, rank);
}

struct diff_change change_of_latency(const struct latency_pair *pair, unsigned int per_mille)
{
	struct distribution calls[SIDE_COUNT];

	for (size_t which = 0; which < SIDE_COUNT; which++) {
		const struct call_latency *latency = pair->sides[which];

		calls[which] = (struct distribution){ latency->totals.timed, trigger_at_rank,
						      (void *)latency };
	}
	return compare_distributions(calls[BEFORE], calls[AFTER], per_mille);
}

double change_strength(struct diff_change change)
{
	if (change.is_noise || change.before == change.after)
		return 0;
	return sqrt(fabs(change.after - change.before) / MAX(change.before, change.after));
}

struct short_text change_value_text(double value, bool is_time)
{
	uint64_t whole = value < 0x1p64 ? (uint64_t)value : UINT64_MAX;

	return is_time ? text_duration(whole) : text_count(whole);
}

struct short_text change_text(struct diff_change change, bool is_time)
{
	double difference = change.after - change.before;
	struct short_text text = { "0" };

	if (difference != 0)
		snprintf(text.text, sizeof(text.text), "%s%c%.28s", change.is_noise ? "~" : "",
			 difference < 0 ? '-' : '+',
			 change_value_text(fabs(difference), is_time).text);
	return text;
}

struct short_text change_percent_text(struct diff_change change)
{
	struct short_text text = { "" };

	if (change.before > 0 && change.after > 0)
		snprintf(text.text, sizeof(text.text), "%+.0f%%",
			 100 * (change.after / change.before - 1));
	else if (change.before > 0 || change.after > 0)
		snprintf(text.text, sizeof(text.text), "%s", change.after > 0 ? "new" : "gone");
	return text;
}
