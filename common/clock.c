// SPDX-License-Identifier: BSD-2-Clause
/* Reads CLOCK_MONOTONIC without a time namespace's shift, and pairs it with the TSC. */
#include "common/clock.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "common/file.h"
#include "include/arch.h"

#define PAIR_ATTEMPTS 8

static uint64_t namespace_offset_ns;

/*
 * A time namespace shifts clock_gettime(), but not the timestamps of BPF and perf. The first line
 * of the file is "monotonic SECONDS NANOSECONDS". A kernel without time namespaces has no such
 * file.
 */
static void read_namespace_offset(void)
{
	char text[256], *at;

	if (file_read_text(AT_FDCWD, "/proc/self/timens_offsets", text, sizeof(text)) <= 0)
		return;
	at = strchr(text, ' ');
	if (!at)
		return;
	namespace_offset_ns = (uint64_t)strtoll(at, &at, 10) * NS_PER_S;
	namespace_offset_ns += strtoull(at, NULL, 10);
}

static uint64_t kernel_ns(const struct timespec *time)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, read_namespace_offset);
	return (uint64_t)time->tv_sec * NS_PER_S + (uint64_t)time->tv_nsec - namespace_offset_ns;
}

uint64_t clock_now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return kernel_ns(&now);
}

struct record clock_pair(void)
{
	struct record pair = { .kind = RECORD_CLOCK };
	uint64_t narrowest = UINT64_MAX;

	/*
	 * The clock is read between two TSC readings, and paired with their middle. An interrupt
	 * can fall between them, so the narrowest of several attempts is kept.
	 */
	for (int attempt = 0; attempt < PAIR_ATTEMPTS; attempt++) {
		struct timespec now;
		uint64_t before = native_counter(), width;

		clock_gettime(CLOCK_MONOTONIC, &now);
		width = native_counter() - before;
		if (width < narrowest) {
			narrowest = width;
			pair.time_ns = kernel_ns(&now);
			pair.clock.tsc = before + width / 2;
		}
	}
	/* No TSC runs below 1 GHz, so its ticks taken as nanoseconds are an upper bound. */
	pair.clock.error_ns = narrowest / 2 < UINT32_MAX ? (uint32_t)(narrowest / 2) : UINT32_MAX;
	return pair;
}
