// SPDX-License-Identifier: BSD-2-Clause
/* Fits a rising, piecewise linear function through clock pairs, of which some may be far off. */
#include "decode/model/timebase.h"

#include <stdbool.h>
#include <sys/param.h>

#include "common/bisect.h"
#include "common/clock.h"

#define LINE_MAX_TICKS (1ULL << 32)
#define ALWAYS_PRECISE_NS 100 /* an error this small never counts against a point */
#define EDGE_BASELINE_NS NS_PER_S /* the span that gives the slopes beyond the ends */
#define SATURATED_MAX (UINT64_MAX - 1) /* just below TIME_NEVER */

typedef unsigned __int128 wide_t;

static uint64_t saturated(wide_t value)
{
	return value < SATURATED_MAX ? (uint64_t)value : SATURATED_MAX;
}

static uint64_t slope_of(uint64_t ns, uint64_t ticks)
{
	return saturated(((wide_t)ns << SLOPE_SHIFT) / ticks) ?: 1;
}

static uint64_t slope_between(const struct clock_point *a, const struct clock_point *b)
{
	return slope_of(b->time_ns - a->time_ns, b->tsc - a->tsc);
}

static int compare_times(const void *left, const void *right)
{
	const struct clock_point *a = left, *b = right;

	return COMPARE(a->time_ns, b->time_ns) ?: COMPARE(a->tsc, b->tsc);
}

static int compare_errors(const void *left, const void *right)
{
	const struct clock_point *a = left, *b = right;

	return COMPARE(a->error_ns, b->error_ns);
}

/*
 * Sorts the points by time, and keeps those with which both clocks advance. A spike, a single TSC
 * that is too high, is dropped itself, since keeping it would drop all the good points after it.
 */
static void keep_rising(struct timebase *timebase)
{
	struct clock_point *points = timebase->points.items;
	size_t kept = 0, count = timebase->points.count;

	array_sort(&timebase->points, compare_times);
	for (size_t i = 0; i < count; i++) {
		bool spike = kept && i + 1 < count && points[i].tsc > points[i + 1].tsc &&
			     points[i + 1].tsc > points[kept - 1].tsc;

		if (!kept || (!spike && points[i].tsc > points[kept - 1].tsc &&
			      points[i].time_ns > points[kept - 1].time_ns))
			points[kept++] = points[i];
	}
	timebase->points.count = kept;
}

/*
 * Gives each point the slope to the next. Beyond the ends, the slope is taken over EDGE_BASELINE_NS
 * or more where there is that much, so that the points' errors weigh little.
 */
static void compute_slopes(struct timebase *timebase, uint64_t nominal_slope)
{
	struct clock_point *first, *last, *far;

	keep_rising(timebase);
	if (!timebase->points.count)
		return;
	first = timebase->points.items;
	last = first + timebase->points.count - 1;
	if (first == last) {
		timebase->slope_before = first->slope = nominal_slope;
		return;
	}
	for (struct clock_point *point = first; point < last; point++)
		point->slope = slope_between(point, point + 1);
	for (far = first + 1; far < last && far->time_ns - first->time_ns < EDGE_BASELINE_NS;)
		far++;
	timebase->slope_before = slope_between(first, far);
	for (far = last - 1; far > first && last->time_ns - far->time_ns < EDGE_BASELINE_NS;)
		far--;
	last->slope = slope_between(far, last);
}

/*
 * The points are sorted by error. Counts those within about twice the error of the lower quartile,
 * and at least two if there are two.
 */
static size_t count_precise(const struct timebase *timebase)
{
	const struct clock_point *points = timebase->points.items;
	size_t count = timebase->points.count, precise = 0;
	uint64_t limit = 2ULL * points[count / 4].error_ns + ALWAYS_PRECISE_NS;

	while (precise < count && (precise < 2 || points[precise].error_ns <= limit))
		precise++;
	return precise;
}

void timebase_fit(struct timebase *timebase, uint64_t nominal_hz)
{
	uint64_t nominal_slope = slope_of(NS_PER_S, nominal_hz ? nominal_hz : NS_PER_S);
	struct timebase precise = { 0 };
	size_t precise_count, kept;

	if (!timebase->points.count)
		return;
	array_sort(&timebase->points, compare_errors);
	kept = precise_count = count_precise(timebase);
	array_append(&precise.points, timebase->points.items, precise_count);
	compute_slopes(&precise, nominal_slope);

	/*
	 * An imprecise point was interrupted between its readings of the two clocks. Keep it only
	 * if the line through the precise points misses it by more than its own error.
	 */
	for (size_t i = precise_count; i < timebase->points.count; i++) {
		struct clock_point point = timebase->points.items[i];
		uint64_t expected = timebase_to_ns(&precise, point.tsc);
		uint64_t distance = MAX(expected, point.time_ns) - MIN(expected, point.time_ns);

		if (distance > (uint64_t)point.error_ns + ALWAYS_PRECISE_NS)
			timebase->points.items[kept++] = point;
	}
	timebase->points.count = kept;
	compute_slopes(timebase, nominal_slope);
	array_free(&precise.points);
}

uint64_t timebase_to_ns(const struct timebase *timebase, uint64_t tsc)
{
	const struct clock_point *first = timebase->points.items, *point;
	uint64_t before;

	if (!timebase->points.count)
		return tsc;
	tsc = clock_whole_tsc(tsc, first->tsc);
	point = bisect_last(&timebase->points, tsc, tsc);
	if (point)
		return saturated(point->time_ns +
				 ((wide_t)(tsc - point->tsc) * point->slope >> SLOPE_SHIFT));
	before = saturated((wide_t)(first->tsc - tsc) * timebase->slope_before >> SLOPE_SHIFT);
	return before < first->time_ns ? first->time_ns - before : 0;
}

struct clock_line timebase_line(const struct timebase *timebase, uint64_t tsc)
{
	const struct clock_point *points = timebase->points.items;
	size_t count = timebase->points.count;

	if (!count)
		return (struct clock_line){ 1, UINT64_MAX, { .slope = 1ULL << SLOPE_SHIFT } };

	uint64_t whole = clock_whole_tsc(tsc, points->tsc);
	size_t next = bisect_count(&timebase->points, tsc, whole);

	if (next) {
		struct clock_line line = { tsc, LINE_MAX_TICKS, points[next - 1] };

		if (next < count)
			line.ticks = MIN(line.ticks, points[next].tsc - whole);
		line.origin.tsc -= whole - tsc;

		/* A line ends early where a TSC packet's 56 bits wrap, or the time saturates. */
		uint64_t last = tsc + line.ticks - 1;

		if (clock_line_ns(&line, last) == timebase_to_ns(timebase, last))
			return line;
	}
	return (struct clock_line){ tsc, 1, { .time_ns = timebase_to_ns(timebase, tsc) } };
}
