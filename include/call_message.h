/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What the BPF program of --calls tells the loader, which pairs the entries and the exits. */
#pragma once

#include "include/messages.h"

/* The id of a probe's role has the function's index, and above it the number of its convention. */
#define TIMED_INDEX_BITS 14
#define TIMED_INDEX(id) ((id) & ((1U << TIMED_INDEX_BITS) - 1))

enum call_step {
	STEP_ENTRY,
	STEP_RET, /* a `ret` is about to run */
	STEP_RETURN_SITE, /* the thread is where a call returns to */
	STEP_JUMP_TO_ENTRY, /* the next entry at this slot is no new call */
	STEP_JUMP_NOT_TAKEN, /* it is one after all */
	STEP_CALL_OF_PART, /* the next entry at this slot is that of "f.part.0", called by "f" */
	STEP_THROW /* an exception or a longjmp is about to end some calls */
};

/*
 * A call is known by its `slot`, the place of its return address; a callee's is lower. A fiber's
 * stack moves, so there a slot counts from its top.
 */
struct call_message {
	struct message head;
	__u64 slot;
	__u64 return_address; /* at a return site, 0 if the thread came another way */
	__u64 function; /* its address, at an entry */
	__u64 fiber; /* its address, or 0 */
	__u64 gone_slot; /* the highest of an earlier entry that has been overwritten, or 0 */
	__u64 spent_ns; /* what probes had cost the thread before this hit */
	__u32 cost_ns; /* of this hit, and of those just lost; 0 for the further steps of a hit */
	__u16 id; /* the function's index */
	__u8 step; /* enum call_step */
	bool follows_loss : 1; /* the thread's previous message was dropped */
	bool is_on_own_stack : 1; /* and not on a coroutine's, or one for signals */
	bool is_shared_site : 1; /* other functions return there too */
	__u8 reserved : 5;
};

_Static_assert(sizeof(struct call_message) == 80, "hidden padding");
