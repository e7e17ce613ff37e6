/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The distribution of many durations, in bounded memory. The first HISTOGRAM_EXACT_VALUES are kept
 * as they are. Beyond that, values are counted in buckets, as in HdrHistogram: each octave (a power
 * of two to the next) has 64 buckets of equal width, which gives a value to within 1%.
 */
#pragma once

#include <stdint.h>

#define HISTOGRAM_EXACT_VALUES 1000
#define HISTOGRAM_PRECISION_BITS 6

/* A zeroed histogram is empty. */
struct histogram {
	uint64_t count, max; /* both are exact */
	uint64_t *values; /* all `count` of them; NULL once there are buckets */
	uint64_t *buckets; /* how many values each bucket has; NULL before */
	/* The range of histogram_bucket() that `buckets` covers. */
	uint32_t first_bucket, bucket_count;
};

/* Only for histogram_add_many(): stores a value for which no bucket exists. */
void histogram_add_slowly(struct histogram *histogram, uint64_t value, uint64_t times);

/* Adds all values of `from`, and leaves that empty. */
void histogram_move(struct histogram *histogram, struct histogram *from);

/* Leaves the histogram empty. */
void histogram_free(struct histogram *histogram);

/* The `rank`th smallest value, counted from 1; 0 if there is none. It may reorder `values`. */
uint64_t histogram_at_rank(struct histogram *histogram, uint64_t rank);

/* By the nearest-rank method; 0 for an empty histogram. */
uint64_t histogram_percentile(struct histogram *histogram, unsigned int percent);

/*
 * Returns a number of two significant digits such that at most `most` values are as large. Returns
 * 0 if the histogram holds no more than `most` values.
 */
uint64_t histogram_cutoff(struct histogram *histogram, uint64_t most);

/*
 * Returns a number such that smaller values can no longer change histogram_cutoff() for `most`,
 * whatever else is added. It is never above that cutoff.
 */
uint64_t histogram_least_relevant(struct histogram *histogram, uint64_t most);

/* A bucket's number is like a floating-point number: the octave, then the value's top bits. */
static inline uint32_t histogram_bucket(uint64_t value)
{
	unsigned int shift = 63 - HISTOGRAM_PRECISION_BITS -
			     (unsigned int)__builtin_clzll(value | 1u << HISTOGRAM_PRECISION_BITS);

	return (shift << HISTOGRAM_PRECISION_BITS) + (uint32_t)(value >> shift);
}

/* `times` is not 0. */
static inline void histogram_add_many(struct histogram *histogram, uint64_t value, uint64_t times)
{
	uint32_t position = histogram_bucket(value) - histogram->first_bucket;

	if (position < histogram->bucket_count)
		histogram->buckets[position] += times;
	else
		histogram_add_slowly(histogram, value, times);
	histogram->count += times;
	histogram->max = value > histogram->max ? value : histogram->max;
}

static inline void histogram_add(struct histogram *histogram, uint64_t value)
{
	histogram_add_many(histogram, value, 1);
}
