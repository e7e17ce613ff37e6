// SPDX-License-Identifier: BSD-2-Clause
// build counts-static: -static
/*
 * counts [MODE [N]]: programs whose call counts are known. N is 15 unless given.
 *
 * fib(n) is called 2 F(n + 1) - 1 times: 177 for 10, 465 for 12, 1973 for 15, 21891 for 20.
 */
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "tests/workloads/gate.h"

static volatile int handled;
static sigjmp_buf after_fault;
static char **arguments;

static int fib(int n)
{
	return n < 2 ? n : fib(n - 1) + fib(n - 2);
}

static int deep(int n)
{
	return n ? deep(n - 1) + 1 : 0;
}

static void in_handler(void)
{
	__atomic_add_fetch(&handled, 1, __ATOMIC_RELAXED);
}

static void on_signal(int number)
{
	in_handler();
	if (number == SIGSEGV)
		siglongjmp(after_fault, 1);
}

static void *worker(void *n)
{
	fib(*(int *)n);
	return NULL;
}

static void run_fib(int n)
{
	printf("fib(%d)=%d\n", n, fib(n));
}

/* fib(n) on each of 4 threads. */
static void run_threads(int n)
{
	pthread_t threads[4];

	for (int i = 0; i < 4; i++)
		pthread_create(&threads[i], NULL, worker, &n);
	for (int i = 0; i < 4; i++)
		pthread_join(threads[i], NULL);
}

/* fib(n) 3 times: in the parent, in the child, and in the program that the child executes. */
static void run_fork(int n)
{
	pid_t child = fork();

	fib(n);
	if (!child) {
		execl(arguments[0], arguments[0], "fib", arguments[2], NULL);
		_exit(1);
	}
	wait(NULL);
}

/* fib(n) under a timer, after 10 raised signals and a fault. Prints in_handler's count. */
static void run_signals(int n)
{
	const struct itimerval on = { { 0, 10000 }, { 0, 10000 } }, off = { 0 };
	int *volatile nowhere = NULL;

	signal(SIGUSR1, on_signal);
	signal(SIGALRM, on_signal);
	signal(SIGSEGV, on_signal);
	for (int i = 0; i < 10; i++)
		raise(SIGUSR1);
	if (!sigsetjmp(after_fault, 1))
		*nowhere = 0;
	setitimer(ITIMER_REAL, &on, NULL);
	fib(n);
	setitimer(ITIMER_REAL, &off, NULL);
	printf("handled=%d\n", handled);
}

/* fib(10) 20 times, each on the next CPU, then 201 nested calls of deep. */
static void run_migrate(int n)
{
	cpu_set_t allowed, one;
	int cpu = 0;

	sched_getaffinity(0, sizeof(allowed), &allowed);
	for (int i = 0; i < 20; i++) {
		do
			cpu = (cpu + 1) % CPU_SETSIZE;
		while (!CPU_ISSET(cpu, &allowed));
		CPU_ZERO(&one);
		CPU_SET(cpu, &one);
		sched_setaffinity(0, sizeof(one), &one);
		fib(10);
		usleep(1000);
	}
	deep(200);
}

static void run_all(int n)
{
	run_fib(n);
	run_threads(n);
	run_fork(n);
	run_signals(n);
	run_migrate(n);
}

/* 50 times: stops itself, and once continued runs fib(n). */
static void run_stops(int n)
{
	for (int i = 0; i < 50; i++) {
		raise(SIGSTOP);
		fib(n);
	}
}

/* fib(n) over and over, until it is killed. */
static void run_forever(int n)
{
	for (;;)
		fib(n);
}

static const struct {
	const char *name;
	void (*run)(int n);
} modes[] = {
	{ "fib", run_fib },	    { "threads", run_threads }, { "fork", run_fork },
	{ "signals", run_signals }, { "migrate", run_migrate }, { "all", run_all },
	{ "stops", run_stops },	    { "forever", run_forever },
};

int main(int argc, char **argv)
{
	arguments = argv;
	gate_wait();
	for (size_t i = 0; i < sizeof(modes) / sizeof(*modes); i++) {
		if (!strcmp(argc > 1 ? argv[1] : "fib", modes[i].name)) {
			modes[i].run(argc > 2 ? atoi(argv[2]) : 15);
			return 0;
		}
	}
	fprintf(stderr, "counts: there is no mode '%s'\n", argv[1]);
	return 2;
}
