// SPDX-License-Identifier: BSD-2-Clause
// build trigger-reach: -O2
// build trigger-reach.so: -O2 -shared -fPIC -DPLUGIN
/*
 * Calls functions where a probe is hard to place in time, or could be placed twice.
 *
 * - `plugin LIBRARY` loads it, and calls `reached` 100 times, then in each of 20 children.
 * - `vfork` calls getpgrp() 10 times in a child of vfork, once that is probed.
 * - `indirect` calls `passing` and then a slow function, from one instruction.
 * - `crowd N` has N processes call `passing` once each.
 * - `serve` does so with one, and then with 20 that it forks after the gate.
 */
#include <dlfcn.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "tests/workloads/gate.h"

#define KEPT __attribute__((noipa))

static volatile int sink;

#ifdef PLUGIN
KEPT void reached(void)
{
	sink++;
}
#else
KEPT void passed_to(void)
{
	sink++;
}

KEPT void passing(void)
{
	passed_to();
}

/* The recorder was stopped until now, so that the return site gets its probe during this call. */
KEPT void dawdle(void)
{
	kill(getppid(), SIGCONT);
	usleep(1000000);
}

KEPT void call_through(void (*function)(void), int times)
{
	for (int i = 0; i < times; i++)
		function();
	sink++;
}

static void call_plugin(const char *path)
{
	void (*reached)(void) = (void (*)(void))dlsym(dlopen(path, RTLD_NOW), "reached");

	call_through(reached, 100);
	for (int i = 0; i < 20; i++)
		if (!fork()) {
			call_through(reached, 100);
			_exit(0);
		}
}

static void call_after_vfork(void)
{
	// NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
	if (!vfork()) {
		usleep(500000);
		for (int i = 0; i < 10; i++)
			sink += getpgrp();
		_exit(0);
	}
	// NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
}

/* The children wait for the end of a pipe. */
static void call_in_crowd(int count)
{
	int ends[2];
	char byte;

	if (pipe(ends))
		exit(1);
	for (int i = 0; i < count; i++)
		if (!fork()) {
			close(ends[1]);
			call_through(passing, read(ends[0], &byte, 1) == 0);
			_exit(0);
		}
	gate_wait();
	close(ends[1]);
}

int main(int argc, char **argv)
{
	if (argc > 2 && !strcmp(argv[1], "plugin"))
		call_plugin(argv[2]);
	if (argc > 1 && !strcmp(argv[1], "vfork"))
		call_after_vfork();
	if (argc > 1 && !strcmp(argv[1], "indirect")) {
		kill(getppid(), SIGSTOP);
		call_through(passing, 1);
		call_through(dawdle, 1);
	}
	if (argc > 2 && !strcmp(argv[1], "crowd"))
		call_in_crowd(atoi(argv[2]));
	if (argc > 1 && !strcmp(argv[1], "serve")) {
		call_in_crowd(1);
		call_in_crowd(20);
	}
	while (wait(NULL) > 0)
		continue;
	return 0;
}
#endif
