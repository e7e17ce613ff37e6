// SPDX-License-Identifier: BSD-2-Clause
/*
 * Watches the TSC, twenty frames deep, and prints how many seconds a second of its own running
 * took. Unlike the time of a fixed task, that does not change with the CPU's speed.
 */
#include <stdint.h>
#include <stdio.h>
#include <x86intrin.h>

#define DEPTH 20
#define WATCHED_TICKS 500000000
#define LEAST_INTERRUPTION_TICKS 1000

static volatile uint64_t stolen_ticks;

static void watch(void)
{
	uint64_t begin = __rdtsc();

	for (uint64_t last = begin, now; last - begin < WATCHED_TICKS + stolen_ticks; last = now) {
		now = __rdtsc();
		if (now - last >= LEAST_INTERRUPTION_TICKS)
			stolen_ticks += now - last;
	}
}

__attribute__((noinline)) static void descend(int depth)
{
	if (depth)
		descend(depth - 1);
	else
		watch();
	stolen_ticks = stolen_ticks + 0; /* so that the call above is no tail call */
}

int main(void)
{
	descend(DEPTH);
	printf("%.6f\n", 1 + (double)stolen_ticks / WATCHED_TICKS);
	return 0;
}
