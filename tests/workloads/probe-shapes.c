// SPDX-License-Identifier: BSD-2-Clause
// build: -O2 -fcf-protection=none
// build probe-shapes-ibt: -O2 -fcf-protection=full
/*
 * probe-shapes NAME COUNT [PAUSE_US]: calls the function NAME so many times, and prints the
 * nanoseconds of CPU time that each call took in the second half. The functions in assembly each
 * allow a probe to move, or forbid it, for one reason.
 */
#include <setjmp.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "tests/workloads/gate.h"

#define KEPT __attribute__((noipa))
#define FUNCTION(name, code)                                                               \
	int name(int, const int *);                                                        \
	__asm__(".pushsection .text; .p2align 4; .type " #name ", @function; " #name ":\n" \
		".cfi_startproc\n" code "\n.cfi_endproc; .size " #name ", . - " #name "\n" \
		".popsection")
#define PUSH "push %rbx; .cfi_adjust_cfa_offset 8\n"
#define POP "pop %rbx; .cfi_adjust_cfa_offset -8\n"

FUNCTION(marked, "endbr64\n" PUSH POP "ret");
FUNCTION(framed, "sub $24, %rsp; .cfi_adjust_cfa_offset 24; test %edi, %edi; js 1f; nop\n"
		 "1: add $24, %rsp; .cfi_adjust_cfa_offset -24; ret");
FUNCTION(looping, "xor %eax, %eax; 1: inc %eax; cmp $3, %eax; jl 1b; ret");
FUNCTION(reading, "mov (%rsi), %eax; test %eax, %eax; js 1f; inc %eax; 1: ret");
FUNCTION(clobbering, "mov %edi, %eax; xor %edi, %edi\n" PUSH POP "ret");
FUNCTION(shared, "mov %edi, %eax; .Lshared:\n" PUSH POP "ret");
FUNCTION(sharing, "xor %eax, %eax; jmp .Lshared");
FUNCTION(jumped_to, "lea 1(%rdi), %eax; ret");
FUNCTION(jumping, "jmp jumped_to");
FUNCTION(falling, "inc %edi");
FUNCTION(fallen_into, "lea 2(%rdi), %eax; ret");
FUNCTION(leaf, "lea 3(%rdi), %eax; ret");
FUNCTION(twin, "lea 4(%rdi), %eax; ret");
/* One instruction is the end of a call and the start of the next. */
FUNCTION(twice, PUSH "call twin; call twin\n" POP "ret");
FUNCTION(rare, PUSH POP "ret");
/* The loop begins at the return address. */
FUNCTION(before_loop, PUSH "mov $500, %ebx; call rare; 1: dec %ebx; jnz 1b\n" POP "ret");
FUNCTION(seldom, PUSH POP "ret");
/* The return address is reached 256 times for each call. */
FUNCTION(mostly_not, PUSH "test %dil, %dil; jnz 1f; call seldom; 1: nop\n" POP "ret");
/* Kernels take this exchange for a nop, and some instructions with a VEX prefix for jumps. */
FUNCTION(swapping, "xchg %rax, %r8; ret");
FUNCTION(masking, "blsmsk %edi, %edi\n" PUSH POP "ret");
FUNCTION(converting, "vmovd %xmm0, %edi\n" PUSH POP "ret");
FUNCTION(draining, "1: shr %edi; jnz 1b; ret");
/* The string of the argument, and that of the result, lose their start at once. */
FUNCTION(erasing, "movb $0, word(%rip); nop; movb $'w', word(%rip); lea word(%rip), %rax; ret");
FUNCTION(erase, PUSH "lea word(%rip), %rdi; call erasing; movb $0, (%rax); nop\n" POP "ret");
/* Its first emulated instruction, and that after its call, are USDT probes. */
#define NOTE(name)                                                             \
	".pushsection .note.stapsdt, \"\", @note; .balign 4\n"                 \
	".long 8, 3f - 2f, 3; .asciz \"stapsdt\"; 2: .quad 1b, 0, semaphore\n" \
	".asciz \"shapes\", \"" name "\", \"\"; 3: .balign 4; .popsection\n"
FUNCTION(announced, "1: nop; ret\n" NOTE("first"));
FUNCTION(announcing, PUSH "call announced; 1: nop\n" POP "ret\n" NOTE("after"));
/* The note points into an instruction. */
FUNCTION(rewritten, ".byte 0xb8; 1: .long 0; ret\n" NOTE("stale"));

char word[] = "word";
unsigned short semaphore __attribute__((section(".probes")));
static volatile int sink;
static jmp_buf resumption;

KEPT static void helper(int value)
{
	sink += value;
}

#define ORDINARY(name)                                      \
	KEPT static int name(int value, const int *pointer) \
	{                                                   \
		helper(value);                              \
		return value + *pointer;                    \
	}

ORDINARY(ordinary)
ORDINARY(pointed_to)

KEPT static int escaping(int value, const int *pointer)
{
	if (value % 2)
		longjmp(resumption, 1);
	return *pointer;
}

KEPT static void call_escaping(int value, const int *pointer)
{
	if (!setjmp(resumption))
		escaping(value, pointer);
	sink++;
}

KEPT __attribute__((used)) static int abandoned(int value, const int *pointer)
{
	longjmp(resumption, 1);
}

/* Its frame is so large that nothing else overwrites the slot of its call. */
FUNCTION(perhaps_abandon,
	 "sub $8200, %rsp; .cfi_adjust_cfa_offset 8200; test $1, %dil; jnz 1f\n"
	 "call abandoned; 1: nop; add $8200, %rsp; .cfi_adjust_cfa_offset -8200; ret");

KEPT static void call_abandoned(int value, const int *pointer)
{
	if (!setjmp(resumption))
		perhaps_abandon(value, pointer);
	sink++;
}

KEPT static void call_through(int (*function)(int, const int *), int value, const int *pointer)
{
	if (function(value, pointer) < 0)
		sink++;
}

#define CALLER(name, statements)                                    \
	KEPT static void call_##name(int value, const int *pointer) \
	{                                                           \
		statements;                                         \
	}
#define CALL(function)                      \
	if (function(value, pointer) == -1) \
	helper(value)

CALLER(ordinary, CALL(ordinary))
CALLER(pointed_to, call_through(pointed_to, value, pointer))
CALLER(marked, CALL(marked))
CALLER(framed, CALL(framed))
CALLER(looping, call_through(looping, value, pointer))
CALLER(reading, call_through(reading, value, pointer))
CALLER(clobbering, call_through(clobbering, value, pointer))
CALLER(shared, CALL(shared); CALL(sharing))
CALLER(jumped_to, CALL(jumped_to); CALL(jumping))
CALLER(fallen_into, CALL(fallen_into); CALL(falling))
CALLER(leaf, CALL(leaf))
CALLER(twin, CALL(twice))
CALLER(rare, CALL(before_loop))
CALLER(seldom, CALL(mostly_not))
CALLER(masking, call_through(masking, value, pointer))
CALLER(draining, CALL(draining))
CALLER(erasing, CALL(erase))
CALLER(announced, CALL(announcing))

KEPT static int napping(int value, const int *pointer)
{
	if (!pointer)
		sleep(1);
	return value + sink;
}

/* Its 40,000th call is slow, and comes from a caller that has made none before. */
KEPT static void call_napping(int value, const int *pointer)
{
	static int (*volatile function)(int, const int *) = napping;

	if (value == 39999)
		sink = function(value, NULL) * 2;
	else
		call_through(function, value, pointer);
}

/* It computes for several times as long as its probes take. */
KEPT static int working(int value, const int *pointer)
{
	unsigned int hash = (unsigned int)value;

	for (int i = 0; i < 10000; i++)
		hash = hash * hash + 1;
	return (int)(hash >> 1);
}

CALLER(working, CALL(working))

#define ROW(name)                  \
	{                          \
#name, call_##name \
	}

static const struct {
	const char *name;
	void (*call)(int, const int *);
} callers[] = { ROW(ordinary),	ROW(pointed_to), ROW(marked),	ROW(framed),	  ROW(looping),
		ROW(reading),	ROW(clobbering), ROW(shared),	ROW(jumped_to),	  ROW(leaf),
		ROW(twin),	ROW(rare),	 ROW(seldom),	ROW(fallen_into), ROW(escaping),
		ROW(abandoned), ROW(masking),	 ROW(draining), ROW(erasing),	  ROW(announced),
		ROW(napping),	ROW(working) };

static double cpu_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static void repeat(void (*call)(int, const int *), int count, int pause_us)
{
	const int one = 1;
	double half_ns = 0;

	for (int i = 0; i < count; i++) {
		if (i == count / 2)
			half_ns = cpu_ns();
		call(i, &one);
		if (pause_us)
			usleep((useconds_t)pause_us);
	}
	printf("%.1f\n", (cpu_ns() - half_ns) * 2 / count);
}

int main(int argc, char **argv)
{
	gate_wait();
	for (size_t i = 0; argc > 2 && i < sizeof(callers) / sizeof(*callers); i++)
		if (!strcmp(argv[1], callers[i].name)) {
			repeat(callers[i].call, atoi(argv[2]), argc > 3 ? atoi(argv[3]) : 0);
			return 0;
		}
	return 2;
}
