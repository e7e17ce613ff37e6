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
static void count_in_bucket(struct histogram *histogram, uint32_t bucket, uint64_t times)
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
	histogram->buckets[bucket - first] += times;
}

/* The room of `values`, which doubles as it fills. */
static uint64_t room_for(uint64_t count)
{
	return count ? 2ULL << (63 - __builtin_clzll(count)) : 0;
}

void histogram_add_slowly(struct histogram *histogram, uint64_t value, uint64_t times)
{
	uint64_t count = histogram->count;

	if (count + times <= HISTOGRAM_EXACT_VALUES) {
		if (!histogram->values || room_for(count + times) > room_for(count))
			histogram->values = memory_resize(histogram->values,
							  room_for(count + times), sizeof(value));
		while (times--)
			histogram->values[count++] = value;
		return;
	}
	for (uint64_t i = 0; histogram->values && i < count; i++)
		count_in_bucket(histogram, histogram_bucket(histogram->values[i]), 1);
	free(histogram->values);
	histogram->values = NULL;
	count_in_bucket(histogram, histogram_bucket(value), times);
}

void histogram_move(struct histogram *histogram, struct histogram *from)
{
	/* The fuller one is kept. If either has buckets, that one has. */
	if (from->count > histogram->count) {
		struct histogram fuller = *from;

		*from = *histogram;
		*histogram = fuller;
	}
	if (from->bucket_count) {
		for (uint32_t i = 0; i < from->bucket_count; i++)
			count_in_bucket(histogram, from->first_bucket + i, from->buckets[i]);
		histogram->count += from->count;
		histogram->max = MAX(histogram->max, from->max);
	} else {
		for (uint64_t i = 0; i < from->count; i++)
			histogram_add(histogram, from->values[i]);
	}
	histogram_free(from);
}

void histogram_free(struct histogram *histogram)
{
	free(histogram->values);
	free(histogram->buckets);
	*histogram = (struct histogram){ 0 };
}

/* Quickselect: returns the value that sorting would put at `index`, in a fraction of that time. */
static uint64_t select_value(uint64_t *values, int count, int index)
{
	for (int first = 0, last = count - 1; first < last;) {
		uint64_t pivot = values[index];
		int low = first, high = last;

		while (low <= high) {
			while (values[low] < pivot)
				low++;
			while (values[high] > pivot)
				high--;
			if (low > high)
				break;

			uint64_t value = values[low];

			values[low++] = values[high];
			values[high--] = value;
		}
		if (high < index)
			first = low;
		if (low > index)
			last = high;
	}
	return values[index];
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
	if (!histogram->bucket_count)
		return select_value(histogram->values, (int)histogram->count, (int)rank - 1);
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
