/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Scripts a flow of control by the names of functions. Every function has the same code: a menu
 * of instructions, between which the machine chooses by indirect jumps.
 */
#pragma once

#include "tests/support/flow_rig.h"

/* Offsets of the menu's items. Each but the returns is followed by the jump to the next. */
enum toy_item {
	TOY_ENTRY = 0, /* a push */
	TOY_CHOOSE = 1,
	TOY_CALL = 3,
	TOY_OTHER_CALL = 7,
	TOY_SYSCALL = 11,
	TOY_PTWRITE = 15,
	TOY_CALL_NEXT = 21, /* a direct call of the function that was named next */
	TOY_LOAD_CR3 = 28,
	TOY_RETURN = 33,
	TOY_FAR_RETURN = 34,
	TOY_FUNCTION_BYTES = 64,
};

#define TOY_CALL_BYTES 2

struct toy {
	struct flow_rig rig;
	struct tracing_cpu cpus[2], *cpu;
	uint64_t address; /* of the next instruction */
	ARRAY(const char *) names;
	ARRAY(uint64_t) returns;
	char *text;
};

/* Unless the source is SOURCE_CPU, the first CPU's packets become the stream of thread RIG_PID. */
struct toy *toy_new(struct record_start start, struct record_pt_config config);
void toy_free(struct toy *toy);

/* A name that begins with "k_" is in the kernel. */
uint64_t toy_address(struct toy *toy, const char *name, unsigned int offset);

void toy_wait(struct toy *toy, uint64_t ns);
void toy_enable(struct toy *toy, uint64_t address);

/* Runs up to an item of the present function, and returns its address. */
uint64_t toy_choose(struct toy *toy, enum toy_item item);

void toy_call(struct toy *toy, const char *name);
void toy_call_from(struct toy *toy, enum toy_item site, const char *name);
void toy_return(struct toy *toy);
void toy_return_to(struct toy *toy, uint64_t address);
void toy_jump(struct toy *toy, uint64_t address);
void toy_leaf(struct toy *toy, const char *name);

/* Each leaves tracing off, and returns where the thread would go on. */
uint64_t toy_syscall(struct toy *toy);
uint64_t toy_interrupt(struct toy *toy);

/*
 * Decodes, and spells out a thread's calls as in "main?{ f{ } ~". After a name, ? means not
 * called, * inferred, > a tail call and ! a signal; ~ closes a cut frame, and ^ an unwound one.
 */
const char *toy_calls(struct toy *toy, uint32_t tid);
