// SPDX-License-Identifier: BSD-2-Clause
// build: -O2 -fno-optimize-sibling-calls
// build frames-bare: -O2 -fno-optimize-sibling-calls -fomit-frame-pointer
// build frames-signed: -O2 -fno-optimize-sibling-calls -mbranch-protection=pac-ret+leaf+bti
// frames ROUNDS: computes so much in each kind of frame that arm64 has of its own.
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define FRAME __attribute__((noipa))
#define STACK_BYTES (256 << 10)

static char other_stack[STACK_BYTES] __attribute__((aligned(16)));
static volatile sig_atomic_t was_signalled;
static long rounds;

/* Its caller is only in the link register. */
FRAME static void leaf(void)
{
	for (volatile int i = 0; i < 100000; i++)
		continue;
}

FRAME static void work(void)
{
	for (long round = 0; round < rounds; round++)
		leaf();
}

FRAME static void on_signal(int number)
{
	work();
	usleep(20000);
	was_signalled = 1;
}

/* The signal's frame is all that knows this one's link register. */
FRAME static void interrupted_leaf(void)
{
	while (!was_signalled)
		continue;
}

FRAME static void signalled(void)
{
	sigaltstack(&(stack_t){ .ss_sp = other_stack, .ss_size = STACK_BYTES }, NULL);
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_signal, .sa_flags = SA_ONSTACK },
		  NULL);
	ualarm(50000, 0);
	interrupted_leaf();
}

/* The vDSO has no unwind rules, and neither has the PLT on the way to it. */
FRAME static void in_vdso(void)
{
	struct timespec now;

	for (long round = 0; round < rounds; round++)
		for (int i = 0; i < 1000; i++)
			clock_gettime(CLOCK_MONOTONIC, &now);
}

FRAME static void in_coroutine(void)
{
	work();
}

FRAME static void coroutine(void)
{
	ucontext_t caller, callee;

	getcontext(&callee);
	callee.uc_stack = (stack_t){ .ss_sp = other_stack, .ss_size = STACK_BYTES };
	callee.uc_link = &caller;
	makecontext(&callee, in_coroutine, 0);
	swapcontext(&caller, &callee);
}

/* The frame is larger than a copy of the stack. */
FRAME static void *in_thread(void *unused)
{
	char buffer[1 << 20];

	__asm__ volatile("" : : "r"(buffer) : "memory");
	work();
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	rounds = atol(argv[1]);
	work();
	signalled();
	in_vdso();
	coroutine();
	pthread_create(&thread, NULL, in_thread, NULL);
	return pthread_join(thread, NULL);
}
