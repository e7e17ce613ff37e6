// SPDX-License-Identifier: BSD-2-Clause
/* The slow paths of a histogram: growing it, changing from values to buckets, and queries. */
#include "decode/views/shared/histogram.h"

#include <string.h>
#include <sys/param.h>

#include "common/memory.h"

#define OCTAVE (1u << HISTOGRAM_PRECISION_BITS) /* buckets in one octave */

/*
 * Buckets exist only for the octaves from the least value to the greatest, so this may grow them.
 */
static void count_in_bucket(struct histogram *histogram, uint32_t bucket)
{
	uint32_t first = bucket / OCTAVE * OCTAVE, end = first + OCTAVE;
	uint32_t old_first = histogram->bucket_count ? histogram->first_bucket : first;

	first = MIN(first, old_first);
	end = MAX(end, old_first + histogram->bucket_count);
	if (!histogram->buckets || end - first != histogram->bucket_count) {
		uint64_t *buckets = memory_zeroed(end - first, sizeof(*buckets));

		if (histogram->buckets)
			memcpy(buckets + (old_first - first), histogram->buckets,
			       histogram->bucket_count * sizeof(*buckets));
		free(histogram->buckets);
		histogram->buckets = buckets;
		histogram->first_bucket = first;
		histogram->bucket_count = end - first;
	}
	histogram->buckets[bucket - first]++;
}

void histogram_add_slowly(struct histogram *histogram, uint64_t value)
{
	uint64_t count = histogram->count;

	if (count < HISTOGRAM_EXACT_VALUES) {
		/* The array grows whenever `count` is 0 or a power of two. */
		if (!(count & (count - 1)))
			histogram->values =
				memory_resize(histogram->values, count * 2 + 1, sizeof(value));
		histogram->values[count] = value;
		return;
	}
	for (uint64_t i = 0; histogram->values && i < count; i++)
		count_in_bucket(histogram, histogram_bucket(histogram->values[i]));
	free(histogram->values);
	histogram->values = NULL;
	count_in_bucket(histogram, histogram_bucket(value));
}

void histogram_free(struct histogram *histogram)
{
	free(histogram->values);
	free(histogram->buckets);
	*histogram = (struct histogram){ 0 };
}

static int compare_values(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static uint64_t bucket_middle(uint32_t bucket)
{
	unsigned int shift = bucket < OCTAVE ? 0 : bucket / OCTAVE - 1;

	return ((uint64_t)(bucket - shift * OCTAVE) << shift) + (1ULL << shift) / 2;
}

uint64_t histogram_at_rank(struct histogram *histogram, uint64_t rank)
{
	uint32_t position = 0;

	if (!rank || rank > histogram->count)
		return 0;
	if (!histogram->bucket_count) {
		qsort(histogram->values, histogram->count, sizeof(uint64_t), compare_values);
		return histogram->values[rank - 1];
	}
	for (; rank > histogram->buckets[position]; position++)
		rank -= histogram->buckets[position];
	return MIN(bucket_middle(histogram->first_bucket + position), histogram->max);
}

uint64_t histogram_percentile(struct histogram *histogram, unsigned int percent)
{
	return histogram_at_rank(histogram, (histogram->count * percent + 99) / 100);
}

uint64_t histogram_cutoff(struct histogram *histogram, uint64_t most)
{
	uint64_t too_short, unit = 1;

	if (histogram->count <= most)
		return 0;
	too_short = histogram_at_rank(histogram, histogram->count - most);
	if (histogram->bucket_count)
		too_short += too_short / OCTAVE; /* to the end of its bucket */
	while (too_short / unit >= 100)
		unit *= 10;
	return (too_short / unit + 1) * unit;
}

uint64_t histogram_least_relevant(struct histogram *histogram, uint64_t most)
{
	/* Until there are buckets, each value brings the change to them closer. */
	if (!histogram->bucket_count || histogram->count <= most)
		return 0;
	return histogram_at_rank(histogram, histogram->count - most) + 1;
}
