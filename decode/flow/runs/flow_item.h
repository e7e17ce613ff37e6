/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A flow item is what an engine notes while it follows a run: a branch that may change the call
 * stack, a PTWRITE or, with FLOW_INSTRUCTIONS, an instruction. Branches within a function give
 * none.
 */
#pragma once

#include "decode/flow/code/code.h"

/* The branches come first. */
enum flow_item_kind {
	ITEM_NONE, /* only as the result of flow_item_kind_of() */
	ITEM_CALL,
	ITEM_RETURN,
	ITEM_JUMP, /* direct, to another function */
	ITEM_INDIRECT_JUMP, /* to another function */
	ITEM_FAR_CALL, /* such as a system call, into traced code */
	ITEM_FAR_RETURN, /* such as sysret or iret */
	ITEM_REENTRY, /* the thread is back from outside the address filter, at `target` */
	ITEM_INSTRUCTION,
	ITEM_PTWRITE,
};

/* There is one for every call and return, so unions keep it to 32 bytes. */
struct flow_item {
	union {
		uint64_t time_ns; /* of the last timing packet before the item's own packet */
		uint64_t position; /* in the segment; only until fast_loop_run() sets the time */
	};
	union {
		uint64_t return_address; /* CALL, FAR_CALL */
		uint64_t target; /* other branches; 0 if the trace does not name it */
		uint64_t address; /* INSTRUCTION, PTWRITE */
	};
	union {
		const struct function *function; /* branches: the function at the target */
		uint64_t payload; /* PTWRITE: its operand */
	};
	uint32_t instructions; /* in the decoded run, before the target or the instruction */
	uint8_t kind; /* enum flow_item_kind */
	bool to_entry, to_plain_entry; /* of the target, as in struct code_location */
	bool leaves_trace; /* the branch ends the run, and its target is not traced */
};

/* Whether the item ends a call if its target is that call's return address. */
static inline bool flow_item_may_return(const struct flow_item *item)
{
	return (item->kind == ITEM_RETURN) | (item->kind == ITEM_REENTRY);
}

/* Instructions, and the near calls and returns among them. */
struct flow_counts {
	uint64_t instructions, calls, returns;
};

static inline void flow_counts_add(struct flow_counts *sum, const struct flow_counts *more)
{
	sum->instructions += more->instructions;
	sum->calls += more->calls;
	sum->returns += more->returns;
}

static inline void flow_counts_add_branch(struct flow_counts *counts, enum instruction_kind kind)
{
	counts->calls += kind == INSTRUCTION_CALL || kind == INSTRUCTION_INDIRECT_CALL;
	counts->returns += kind == INSTRUCTION_RETURN;
}

/* The item of a branch to `target` whose instruction ends at `next`, without time or count. */
static inline struct flow_item flow_item_to(enum flow_item_kind kind, struct code_location target,
					    uint64_t next)
{
	struct flow_item item = {
		.target = target.address,
		.function = target.function,
		.kind = kind,
		.to_entry = target.is_entry,
		.to_plain_entry = target.is_plain_entry,
	};

	if (kind == ITEM_CALL || kind == ITEM_FAR_CALL)
		item.return_address = next;
	return item;
}

/*
 * The kind of item that an instruction gives, which ends at `next` and leads to `target` (0 if that
 * is unknown). For a jump, the caller must still check that it leaves its function.
 */
enum flow_item_kind flow_item_kind_of(enum instruction_kind kind, uint64_t next, uint64_t target);
