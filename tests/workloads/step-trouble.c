// SPDX-License-Identifier: BSD-2-Clause
/* step-trouble CASE: programs that strain the stepper, or hide something from it. */
#include <errno.h>
#include <netinet/in.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "tests/workloads/gate.h"

#define SPINNERS 16

static int leaf(int n)
{
	return n + 1;
}

/* The whole of this loop can be foretold. */
static void *spin(void *unused)
{
	__asm__ volatile("1: inc %%rax; jmp 1b" ::: "rax");
	return NULL;
}

static void spinners(void)
{
	pthread_t thread;

	for (int i = 0; i < SPINNERS; i++)
		pthread_create(&thread, NULL, spin, NULL);
	gate_wait();
}

static void late_spinners(void)
{
	gate_wait();
	spinners();
	usleep(100000);
}

static const struct {
	const char *name;
	void (*run)(void);
} cases[] = {
	{ "spinners", spinners },
	{ "late-spinners", late_spinners },
};

int main(int argc, char **argv)
{
	for (size_t i = 0; argc > 1 && i < sizeof(cases) / sizeof(*cases); i++) {
		if (!strcmp(argv[1], cases[i].name)) {
			cases[i].run();
			return leaf(-1);
		}
	}
	return 2;
}
