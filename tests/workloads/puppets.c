// SPDX-License-Identifier: BSD-2-Clause
// build puppets.so: -shared -fPIC
/*
 * Threads that do as they are told. Each line of input gets one of output, once it is done:
 *
 *   spawn COUNT    adds threads; answers with the last one's tid
 *   fib N [TID]    that thread, or the one that takes the orders, runs fib(N)
 *   all N          every added thread runs fib(N)
 *   end TID        that thread exits
 *   pin CPU        the thread that takes the orders moves there
 *   fork           a child takes the orders from now on; answers with its pid
 *   leave          a new thread does, and this one exits
 *   mark           calls marker(), which calls getppid()
 *   load           loads puppets.so, and calls its plugin_work(), which runs fib(10)
 */
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_PUPPETS 1000
#define STACK_BYTES 65536
#define TOLD_TO_EXIT (-1)

struct puppet {
	pthread_t thread;
	sem_t told;
	int tid, n;
};

static struct puppet puppets[MAX_PUPPETS];
static int count;
static sem_t done;
static char plugin_path[4096];

static int fib(int n)
{
	return n < 2 ? n : fib(n - 1) + fib(n - 2);
}

static void marker(void)
{
	getppid();
}

int plugin_work(void);

int plugin_work(void)
{
	return fib(10);
}

static void await(sem_t *semaphore)
{
	while (sem_wait(semaphore))
		continue;
}

static void *obey(void *argument)
{
	struct puppet *puppet = argument;

	puppet->tid = gettid();
	for (;;) {
		sem_post(&done);
		await(&puppet->told);
		if (puppet->n == TOLD_TO_EXIT)
			return NULL;
		fib(puppet->n);
	}
}

static int spawn(int more)
{
	pthread_attr_t small;

	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, STACK_BYTES);
	for (; more && count < MAX_PUPPETS; more--, count++) {
		sem_init(&puppets[count].told, 0, 0);
		pthread_create(&puppets[count].thread, &small, obey, &puppets[count]);
		await(&done);
	}
	return puppets[count - 1].tid;
}

/* A tid of 0 means all. */
static void tell(int tid, int n)
{
	for (struct puppet *puppet = puppets; puppet < puppets + count; puppet++) {
		if (puppet->n == TOLD_TO_EXIT || (tid && puppet->tid != tid))
			continue;
		puppet->n = n;
		sem_post(&puppet->told);
		if (n == TOLD_TO_EXIT)
			pthread_join(puppet->thread, NULL);
		else
			await(&done);
	}
}

static int pin(int cpu)
{
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(cpu, &one);
	return sched_setaffinity(0, sizeof(one), &one);
}

static int hand_to_child(void)
{
	if (fork()) {
		wait(NULL);
		exit(0);
	}
	count = 0;
	return getpid();
}

static int load(void)
{
	int (*work)(void) = dlsym(dlopen(plugin_path, RTLD_NOW), "plugin_work");

	return work();
}

static void *take_orders(void *inherited)
{
	char line[64], word[16];
	pthread_t heir;

	if (inherited)
		dprintf(STDOUT_FILENO, "%d\n", gettid());
	while (fgets(line, sizeof(line), stdin)) {
		int number = 0, tid = 0, answer = 0;

		sscanf(line, "%15s %d %d", word, &number, &tid);
		if (!strcmp(word, "spawn"))
			answer = spawn(number);
		else if (!strcmp(word, "fib") && !tid)
			answer = fib(number);
		else if (!strcmp(word, "fib") || !strcmp(word, "all"))
			tell(tid, number);
		else if (!strcmp(word, "end"))
			tell(number, TOLD_TO_EXIT);
		else if (!strcmp(word, "pin"))
			answer = pin(number);
		else if (!strcmp(word, "fork"))
			answer = hand_to_child();
		else if (!strcmp(word, "mark"))
			marker();
		else if (!strcmp(word, "load"))
			answer = load();
		else if (!strcmp(word, "leave") &&
			 !pthread_create(&heir, NULL, take_orders, puppets))
			pthread_exit(NULL);
		dprintf(STDOUT_FILENO, "%d\n", answer);
	}
	exit(0);
}

int main(int argc, char **argv)
{
	snprintf(plugin_path, sizeof(plugin_path), "%s.so", argv[0]);
	sem_init(&done, 0, 0);
	take_orders(NULL);
}
