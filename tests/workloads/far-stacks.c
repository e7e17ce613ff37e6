// SPDX-License-Identifier: BSD-2-Clause
// build: -O1 -fomit-frame-pointer -pthread
// build far-stacks-fp: -O1 -fno-omit-frame-pointer -pthread
// far-stacks MODE: computes in `work` for 300 ms and then sleeps there, with its callers further
// from the stack pointer than a copy of the stack reaches, or on another stack, or in moved code.
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#include "tests/workloads/gate.h"

#define FRAME __attribute__((noipa))
#define KEEP(array) asm volatile("" : : "r"(array) : "memory")
#define STACK_BYTES (256 << 10)

static char other_stack[STACK_BYTES] __attribute__((aligned(16)));

FRAME void work(void)
{
	for (clock_t end = clock() + CLOCKS_PER_SEC * 3 / 10; clock() < end;)
		for (volatile int i = 0; i < 1000000; i++)
			continue;
	usleep(20000);
}

FRAME void large(void)
{
	char buffer[1 << 20];

	KEEP(buffer);
	work();
}

FRAME void two_large(void)
{
	char buffer[100000];

	KEEP(buffer);
	large();
}

FRAME void *in_thread(void *unused)
{
	large();
	return unused;
}

FRAME void thread(void)
{
	pthread_t id;

	pthread_create(&id, NULL, in_thread, NULL);
	pthread_join(id, NULL);
}

FRAME void on_signal(int number)
{
	work();
}

FRAME void signalled(void)
{
	sigaltstack(&(stack_t){ .ss_sp = other_stack, .ss_size = STACK_BYTES }, NULL);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = on_signal, .sa_flags = SA_ONSTACK },
		  NULL);
	raise(SIGUSR1);
}

/* Calls the function on another stack, as Rust's stacker does. */
void call_on_stack(void (*function)(void), char *top);
asm(".globl call_on_stack; .type call_on_stack, @function; call_on_stack: .cfi_startproc\n"
    "push %rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16\n"
    "mov %rsp, %rbp; .cfi_def_cfa_register rbp\n"
    "mov %rsi, %rsp; call *%rdi; leave; .cfi_def_cfa rsp, 8\n"
    "ret; .cfi_endproc; .size call_on_stack, . - call_on_stack");

FRAME void on_other_stack(void)
{
	work();
}

FRAME void *in_switching_thread(void *top)
{
	call_on_stack(on_other_stack, top);
	return NULL;
}

/* The other stack is a part of the main thread's, and so lies above that of the thread. */
FRAME void switched(void)
{
	char stack[STACK_BYTES] __attribute__((aligned(16)));
	pthread_t id;

	pthread_create(&id, NULL, in_switching_thread, stack + STACK_BYTES);
	pthread_join(id, NULL);
}

FRAME void in_coroutine(void)
{
	work();
}

FRAME void coroutine(void)
{
	ucontext_t caller, callee;

	getcontext(&callee);
	callee.uc_stack = (stack_t){ .ss_sp = other_stack, .ss_size = STACK_BYTES };
	callee.uc_link = &caller;
	makecontext(&callee, in_coroutine, 0);
	swapcontext(&caller, &callee);
}

/* A page of its own, so that it can be replaced. */
asm(".section own_page, \"ax\"; .balign 4096; .globl in_copy; .type in_copy, @function\n"
    "in_copy: .cfi_startproc; push %rax; .cfi_def_cfa_offset 16; call work; pop %rax\n"
    ".cfi_def_cfa_offset 8; ret; .cfi_endproc; .size in_copy, . - in_copy; .balign 4096; .text");
void in_copy(void);

/* As loaders of huge pages do. It then waits for release_target, if it was started so. */
FRAME void moved(void)
{
	static char code[4096];

	memcpy(code, in_copy, sizeof(code));
	mmap(in_copy, sizeof(code), PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
	mprotect(memcpy(in_copy, code, sizeof(code)), sizeof(code), PROT_READ | PROT_EXEC);
	gate_wait();
	in_copy();
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} modes[] = { { "large", large },	{ "two_large", two_large },
		      { "thread", thread },	{ "signalled", signalled },
		      { "switched", switched }, { "coroutine", coroutine },
		      { "moved", moved } };

	for (size_t i = 0; i < sizeof(modes) / sizeof(*modes); i++)
		if (argc > 1 && !strcmp(argv[1], modes[i].name))
			modes[i].run();
	return 0;
}
