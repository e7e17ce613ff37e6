// SPDX-License-Identifier: BSD-2-Clause
// build: -O1 -fomit-frame-pointer -fno-inline -fno-optimize-sibling-calls
/*
 * server SLOW_MS [REQUESTS]: three of its requests take SLOW_MS. One computes, one waits for a
 * lock that another thread holds, and one sleeps.
 */
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <time.h>

#include "tests/workloads/gate.h"

static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t flush_wanted, flush_begun;
static long slow_ms;
static volatile unsigned int digest;

long now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void checksum(int rounds)
{
	while (rounds--)
		digest = digest * 31 + 7;
}

void compress_body(void)
{
	for (long end = now_ms() + slow_ms; now_ms() <= end;)
		for (int i = 0; i < 4000; i++)
			digest = digest * 33 + 1;
}

void cache_lookup(void)
{
	pthread_mutex_lock(&cache_lock);
	checksum(10);
	pthread_mutex_unlock(&cache_lock);
}

void retry_backend(void)
{
	usleep((useconds_t)slow_ms * 1000);
}

void *flush_cache(void *unused)
{
	pthread_setname_np(pthread_self(), "flusher");
	sem_wait(&flush_wanted);
	pthread_mutex_lock(&cache_lock);
	sem_post(&flush_begun);
	usleep((useconds_t)slow_ms * 1000);
	pthread_mutex_unlock(&cache_lock);
	return NULL;
}

void handle_request(long number, long requests)
{
	checksum(50);
	cache_lookup();
	if (number == requests / 4)
		compress_body();
	if (number == requests * 3 / 4)
		retry_backend();
}

void serve(long requests)
{
	for (long number = 0; number < requests; number++) {
		if (number == requests / 2) {
			sem_post(&flush_wanted);
			sem_wait(&flush_begun);
		}
		handle_request(number, requests);
		/* After a slow request, long enough for its snapshot to be over. */
		usleep(number % (requests / 4) ? 200 : (useconds_t)slow_ms * 500);
	}
}

int main(int argc, char **argv)
{
	long requests = argc > 2 ? strtol(argv[2], NULL, 10) : 1000;
	pthread_t flusher;

	slow_ms = argc > 1 ? strtol(argv[1], NULL, 10) : 5;
	sem_init(&flush_wanted, 0, 0);
	sem_init(&flush_begun, 0, 0);
	pthread_create(&flusher, NULL, flush_cache, NULL);
	gate_wait();
	serve(requests);
	pthread_join(flusher, NULL);
	printf("served %ld requests\n", requests);
	return 0;
}
