// SPDX-License-Identifier: BSD-2-Clause
// build: -O1
/*
 * Serves one slow request for each SIGUSR1. Each is followed at once by an aftermath, which a
 * buffer must not take in if it is paused at the hit, and then by a line of output.
 */
#include <signal.h>
#include <stdio.h>

#include "tests/workloads/gate.h"

static volatile int done;

__attribute__((noinline)) void step(void)
{
	done++;
}

/* Its only caller is in this file, so its hit comes after its return. */
__attribute__((noinline)) void request(void)
{
	usleep(200000);
	for (int i = 0; i < 25; i++)
		step();
}

__attribute__((noinline)) void aftermath(void)
{
	done = 0;
}

int main(void)
{
	sigset_t signals;
	int received;

	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR1);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	gate_wait();
	while (!sigwait(&signals, &received)) {
		request();
		aftermath();
		puts("served");
		fflush(stdout);
	}
	return 1;
}
