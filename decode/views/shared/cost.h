/* SPDX-License-Identifier: BSD-2-Clause */
/* The time and instructions that a function or a call path used. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/*
 * The part of a cost that ranks a table, or that the width of a flame graph's frame stands for.
 * report_weight_names[] in report/profile.c has the same order.
 */
enum weight {
	WEIGHT_AUTO,
	WEIGHT_RUNNING,
	WEIGHT_RUNNABLE,
	WEIGHT_BLOCKED,
	WEIGHT_ELAPSED,
	WEIGHT_INSTRUCTIONS,
	WEIGHT_EVENTS /* of a perf.data's event that is no clock */
};

/*
 * Elapsed time is running, runnable (waiting for a CPU) or blocked. Running time is not stored: it
 * is what the other two leave.
 */
struct cost {
	uint64_t elapsed_ns;
	union {
		uint64_t instructions; /* from PT */
		uint64_t probe_ns; /* from timed calls: how much of the running time probes took */
		uint64_t events; /* from samples */
	};
	uint64_t runnable_ns, blocked_ns;
};

static inline void cost_add(struct cost *sum, const struct cost *more)
{
	sum->elapsed_ns += more->elapsed_ns;
	sum->runnable_ns += more->runnable_ns;
	sum->blocked_ns += more->blocked_ns;
	sum->instructions += more->instructions;
}

static inline struct cost cost_minus(const struct cost *whole, const struct cost *part)
{
	return (struct cost){ .elapsed_ns = whole->elapsed_ns - part->elapsed_ns,
			      .instructions = whole->instructions - part->instructions,
			      .runnable_ns = whole->runnable_ns - part->runnable_ns,
			      .blocked_ns = whole->blocked_ns - part->blocked_ns };
}

static inline bool weight_is_time(enum weight weight)
{
	return weight != WEIGHT_INSTRUCTIONS && weight != WEIGHT_EVENTS;
}

/* In nanoseconds, instructions or events. WEIGHT_AUTO counts as running time. */
static inline uint64_t cost_weight(const struct cost *cost, enum weight weight)
{
	switch (weight) {
	case WEIGHT_RUNNABLE:
		return cost->runnable_ns;
	case WEIGHT_BLOCKED:
		return cost->blocked_ns;
	case WEIGHT_ELAPSED:
		return cost->elapsed_ns;
	case WEIGHT_INSTRUCTIONS:
		return cost->instructions;
	case WEIGHT_EVENTS:
		return cost->events;
	case WEIGHT_AUTO:
	case WEIGHT_RUNNING:
		break;
	}
	return cost->elapsed_ns - cost->runnable_ns - cost->blocked_ns;
}
