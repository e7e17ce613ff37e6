// SPDX-License-Identifier: BSD-2-Clause
/* spin CALLS [ROUNDS]: computes, twenty frames deep, and prints the seconds that it took. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define DEPTH 20
#define DEFAULT_ROUNDS 1000000

static volatile unsigned long sink;

void leaf(long rounds);

__attribute__((noinline)) void leaf(long rounds)
{
	unsigned long value = sink;

	while (rounds--)
		value = value * 6364136223846793005UL + 1;
	sink = value;
}

__attribute__((noinline)) static void descend(int depth, long calls, long rounds)
{
	if (depth)
		descend(depth - 1, calls, rounds);
	while (!depth && calls--)
		leaf(rounds);
	sink = sink + 1;
}

int main(int argc, char **argv)
{
	struct timespec begin, end;

	clock_gettime(CLOCK_MONOTONIC, &begin);
	descend(DEPTH, argc > 1 ? strtol(argv[1], NULL, 10) : 1,
		argc > 2 ? strtol(argv[2], NULL, 10) : DEFAULT_ROUNDS);
	clock_gettime(CLOCK_MONOTONIC, &end);
	printf("%.6f\n",
	       (double)(end.tv_sec - begin.tv_sec) + (double)(end.tv_nsec - begin.tv_nsec) / 1e9);
	return 0;
}
