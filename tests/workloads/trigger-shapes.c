// SPDX-License-Identifier: BSD-2-Clause
// build: -O2 -fomit-frame-pointer
// trigger-shapes FUNCTION [slow]: calls a function 110 times. Each has a shape that compilers
// produce, spelt out here so that no version of one can decide otherwise. With `slow`, the first
// call takes 400 ms, during which the parent is stopped, so that a recorder can add no probe.
// `trigger-shapes rerun` stops the parent, and has a second thread exec `trigger-shapes cloned`.
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

#define KEPT __attribute__((noinline, noipa))
#define NAMED(name) __asm__(name) KEPT

static volatile int sink;
static bool is_slow;

KEPT static void body(void)
{
	if (is_slow) {
		kill(getppid(), SIGSTOP);
		usleep(400000);
	}
	sink = 1;
}

#define DEFINE(function, name)           \
	void function(void) NAMED(name); \
	void function(void)              \
	{                                \
		body();                  \
		sink = __LINE__;         \
	}

DEFINE(cloned, "cloned")
DEFINE(cloned_constprop, "cloned.constprop.0")
DEFINE(cloned_isra, "cloned.constprop.1.isra.0")
DEFINE(cloned_lto, "cloned.lto_priv.0")
DEFINE(cloned_llvm, "cloned.llvm.1234")
DEFINE(jumping_part, "jumping.part.0")
DEFINE(calling_part, "calling.part.0")
DEFINE(lone_part, "lone.part.0")

KEPT void jumping(int i)
{
	if (i % 2)
		jumping_part();
}

KEPT void calling(int i)
{
	if (i % 2)
		calling_part();
	sink = 2;
}

#ifdef __aarch64__
#define LOOPING "subs w0, w0, #1; b.gt looping; ret"
#define SUMMING "1: subs w0, w0, #1; b.gt 1b; ret"
#define CHILLY "str x30, [sp, #-16]!; b chilly.cold"
#define COLD "blr x0; ldr x30, [sp], #16; ret"
#else
#define LOOPING "dec %edi; jg looping; ret"
#define SUMMING "vxorpd %xmm0, %xmm0, %xmm0; 1: dec %edi; jg 1b; ret"
#define CHILLY "push %rbx; jmp chilly.cold"
#define COLD "call *%rdi; pop %rbx; ret"
#endif

/*
 * `looping` branches back to its first instruction, and `summing` to the first that can be probed.
 * `chilly` returns from its cold part.
 */
void looping(int rounds);
void summing(int rounds);
void chilly(void (*callee)(void));
__asm__(".pushsection .text\n"
	".type looping, @function\n"
	"looping: " LOOPING "\n"
	".size looping, . - looping\n"
	".type summing, @function\n"
	"summing: " SUMMING "\n"
	".size summing, . - summing\n"
	".type chilly, @function\n"
	"chilly: " CHILLY "\n"
	".size chilly, . - chilly\n"
	".type chilly.cold, @function\n"
	"chilly.cold: " COLD "\n"
	".size chilly.cold, . - chilly.cold\n"
	".popsection");

KEPT int switching(int i)
{
	body();
	switch (i % 7) {
	case 0:
		return sink + 1;
	case 1:
		return sink * 3;
	case 2:
		return sink ^ 9;
	case 3:
		return sink / 3;
	case 4:
		return sink - 7;
	case 5:
		return sink << 2;
	default:
		return 0;
	}
}

KEPT void forwarding(void)
{
	sink = 3;
	body();
}

KEPT void hidden(void)
{
	sink = 4;
	body();
}

static inline __attribute__((always_inline)) void inlined(void)
{
	sink = 5;
}

/* A call through one of these has no call site that could be found beforehand. */
static void (*volatile clones[])(void) = { cloned, cloned_constprop, cloned_isra, cloned_lto,
					   cloned_llvm };
static void (*volatile to_chilly)(void (*)(void)) = chilly;
static int (*volatile to_switching)(int) = switching;
static void (*volatile to_hidden)(void) = hidden, (*volatile to_inlined)(void) = inlined;

KEPT static void call(const char *name, int i)
{
	if (!strcmp(name, "cloned"))
		clones[i % 5]();
	else if (!strcmp(name, "jumping"))
		i < 100 ? jumping(i) : jumping_part();
	else if (!strcmp(name, "calling"))
		i < 100 ? calling(i) : calling_part();
	else if (!strcmp(name, "lone"))
		lone_part();
	else if (!strcmp(name, "looping"))
		looping(3);
	else if (!strcmp(name, "summing"))
		summing(3);
	else if (!strcmp(name, "chilly"))
		to_chilly(body);
	else if (!strcmp(name, "switching"))
		to_switching(i);
	else if (!strcmp(name, "forwarding"))
		forwarding();
	else if (!strcmp(name, "hidden"))
		to_hidden();
	else if (!strcmp(name, "inlined"))
		i < 100 ? to_inlined() : inlined();
	sink = i;
}

static void *rerun(void *program)
{
	kill(getppid(), SIGSTOP);
	execl(program, program, "cloned", NULL);
	_exit(1);
}

int main(int argc, char **argv)
{
	pthread_t thread;

	if (argc > 1 && !strcmp(argv[1], "rerun") && !pthread_create(&thread, NULL, rerun, argv[0]))
		pthread_join(thread, NULL);
	for (int i = 0; argc > 1 && i < 110; i++) {
		is_slow = argc > 2 && !i;
		call(argv[1], i);
	}
	if (argc > 2)
		kill(getppid(), SIGCONT);
	return 0;
}
