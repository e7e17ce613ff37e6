// SPDX-License-Identifier: BSD-2-Clause
// build: -O2
/*
 * ping-pong ROUNDS [PER_SECOND]: two threads on one CPU pass a byte back and forth through pipes,
 * which makes two context switches a round. Prints the seconds that it took.
 */
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <time.h>

#include "tests/workloads/gate.h"

#define VOLLEY_ROUNDS 5000

static int there[2], back[2];

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void *answer(void *unused)
{
	char byte;

	while (read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1)
		continue;
	return NULL;
}

__attribute__((noinline)) void volley(void)
{
	char byte = 0;

	for (int i = 0; i < VOLLEY_ROUNDS; i++)
		if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1)
			exit(1);
}

int main(int argc, char **argv)
{
	long rounds = argc > 1 ? strtol(argv[1], NULL, 10) : VOLLEY_ROUNDS;
	double per_second = argc > 2 ? strtod(argv[2], NULL) : 0, begin;
	pthread_t partner;
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	if (sched_setaffinity(0, sizeof(one), &one) || pipe(there) || pipe(back) ||
	    pthread_create(&partner, NULL, answer, NULL))
		return 1;
	gate_wait();
	begin = now();
	for (long done = 0; done < rounds; done += VOLLEY_ROUNDS) {
		while (per_second > 0 && now() - begin < (double)done / per_second)
			usleep(1000);
		volley();
	}
	printf("%.4f\n", now() - begin);
	return 0;
}
