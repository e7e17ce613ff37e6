/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Converts the TSC, by which PT tells the time, to the nanoseconds of the sideband. The two clocks
 * drift apart, as when NTP slews one, so the recorder reads both now and then. The conversion
 * follows straight lines from each such clock pair to the next.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/memory.h"

/* A clock pair. */
struct clock_point {
	uint64_t tsc, time_ns;
	uint64_t slope; /* nanoseconds a tick from here on, in fixed point */
	uint32_t error_ns; /* how far `time_ns` may be off */
};

#define SLOPE_SHIFT 48 /* the bits of a slope's fraction */

/* A straight part of the conversion, for those who convert many TSCs. A zeroed one holds none. */
struct clock_line {
	uint64_t first_tsc, ticks; /* the range that it holds */
	struct clock_point origin;
};

static inline bool clock_line_holds(const struct clock_line *line, uint64_t tsc)
{
	return tsc - line->first_tsc < line->ticks;
}

static inline uint64_t clock_line_ns(const struct clock_line *line, uint64_t tsc)
{
	return line->origin.time_ns +
	       (uint64_t)((unsigned __int128)(tsc - line->origin.tsc) * line->origin.slope >>
			  SLOPE_SHIFT);
}

/* A zeroed one has no points, and takes a tick for a nanosecond. Its owner frees `points`. */
struct timebase {
	ARRAY(struct clock_point) points;
	uint64_t slope_before; /* up to the first point */
};

/*
 * Drops the unreliable points and computes the slopes. Call it once, after adding all points in any
 * order. `nominal_hz` gives the slope if only one point is left; 0 stands for 1 GHz.
 */
void timebase_fit(struct timebase *timebase, uint64_t nominal_hz);

/* `tsc` may be whole, or the 56 bits of a TSC packet. Beyond the points, the line goes on. */
uint64_t timebase_to_ns(const struct timebase *timebase, uint64_t tsc);

/* A line that holds `tsc`, and gives what timebase_to_ns() does. */
struct clock_line timebase_line(const struct timebase *timebase, uint64_t tsc);
