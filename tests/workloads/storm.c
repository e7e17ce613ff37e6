// SPDX-License-Identifier: BSD-2-Clause
/*
 * storm processes|threads N
 *
 * Makes N short processes, one after another, or N threads that are all alive at once. Each is
 * named "even" or "odd", and then runs only even_work() or only odd_work().
 */
#include <err.h>
#include <pthread.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "tests/workloads/gate.h"

static pthread_barrier_t all_alive;
static long rounds = 20000;

static void even_work(void)
{
	for (volatile long i = 0; i < rounds; i++)
		continue;
}

static void odd_work(void)
{
	for (volatile long i = 0; i < rounds; i++)
		continue;
}

static void work(long index)
{
	prctl(PR_SET_NAME, index % 2 ? "odd" : "even");
	(index % 2 ? odd_work : even_work)();
}

static void *run_thread(void *index)
{
	pthread_barrier_wait(&all_alive);
	work((long)index);
	return NULL;
}

static void make_threads(long count)
{
	pthread_t *threads = calloc(count, sizeof(*threads));

	rounds *= 20;
	pthread_barrier_init(&all_alive, NULL, count);
	for (long i = 0; i < count; i++)
		if (pthread_create(&threads[i], NULL, run_thread, (void *)i))
			errx(1, "cannot create thread %ld", i);
	for (long i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
}

static void make_processes(long count)
{
	for (long i = 0; i < count; i++) {
		pid_t child = fork();

		if (!child) {
			work(i);
			_exit(0);
		}
		if (child < 0 || waitpid(child, NULL, 0) < 0)
			err(1, "process %ld", i);
	}
}

int main(int argc, char **argv)
{
	if (argc != 3)
		errx(2, "usage: storm processes|threads N");
	gate_wait();
	(strcmp(argv[1], "threads") ? make_processes : make_threads)(atol(argv[2]));
	return 0;
}
