/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Only a hit can count a call, so the calls without probes are estimated: from the CPU time that
 * the targets used then, and their calls for each nanosecond of their own while they had probes.
 */
#pragma once

#include <stdbool.h>
#include <sys/param.h>

/* What happened during some time with probes. */
struct call_rate {
	double calls;
	double cpu_ns; /* of the targets, with the probes */
	double cost_ns; /* of the probes, as BPF counts it */
};

/* A hit's cost is not known more closely than this part of it, so neither is the time between. */
#define LEAST_OWN_PART 0.25

static inline double call_rate_own_ns(const struct call_rate *rate)
{
	return MAX(rate->cpu_ns - rate->cost_ns, MAX(LEAST_OWN_PART * rate->cost_ns, 1));
}

/* The calls in so much CPU time without probes. */
static inline double call_rate_estimate(const struct call_rate *rate, double cpu_ns)
{
	return rate->calls * cpu_ns / call_rate_own_ns(rate);
}

/* Whether probes took a third of the time. Their hidden cost passes for the targets' own work. */
static inline bool call_rate_is_low(const struct call_rate *rate)
{
	return 2 * rate->cost_ns > call_rate_own_ns(rate);
}

static inline void call_rate_fade(struct call_rate *rate, double kept)
{
	*rate = (struct call_rate){ rate->calls * kept, rate->cpu_ns * kept, rate->cost_ns * kept };
}

static inline void call_rate_add(struct call_rate *rate, const struct call_rate *more)
{
	rate->calls += more->calls;
	rate->cpu_ns += more->cpu_ns;
	rate->cost_ns += more->cost_ns;
}
