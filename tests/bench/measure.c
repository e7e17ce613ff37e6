// SPDX-License-Identifier: BSD-2-Clause
/*
 * measure COMMAND...
 *
 * Runs the command with its output discarded, and prints its elapsed seconds, its CPU seconds and
 * its peak resident memory in KiB.
 */
#include <err.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"

static double seconds(struct timeval time)
{
	return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

int main(int argc, char **argv)
{
	uint64_t begin_ns = clock_now_ns();
	struct rusage usage;
	int status;

	if (argc < 2)
		errx(2, "usage: measure COMMAND...");

	pid_t pid = fork();

	if (!pid) {
		if (freopen("/dev/null", "w", stdout))
			execvp(argv[1], argv + 1);
		err(127, "%s", argv[1]);
	}
	if (wait4(pid, &status, 0, &usage) != pid || status)
		errx(1, "%s failed", argv[1]);
	printf("%.4f %.4f %ld\n", (double)(clock_now_ns() - begin_ns) / NS_PER_S,
	       seconds(usage.ru_utime) + seconds(usage.ru_stime), usage.ru_maxrss);
	return 0;
}
