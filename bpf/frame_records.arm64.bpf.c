// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The two questions that arm64 can answer only by reading frame records. */
#include "bpf/unwinding.bpf.h"

#define RECORD_BYTES 16
#define MAX_SAVED_BYTES 512 /* above any kernel's struct pt_regs */
#define HANDLER_RECORDS 16 /* room for the outermost three frames of the kernel's stack */
#define MAX_CALL_RECORDS 128
#define TOP_OF_FRAME_WORDS 32

struct record_words {
	__u64 caller_frame, return_address;
};

/* The low half of an address is enough, and has no signature. */
__noinline int handler_at(__u32 address)
{
	for (int i = 0; i < MAX_ENTRY_HANDLERS; i++)
		if (address - state.entry_handlers[i].address < state.entry_handlers[i].bytes)
			return (int)state.entry_handlers[i].kind;
	return HANDLER_UNKNOWN;
}

/*
 * The kernel saves no cause of an exception with the registers. But its outermost frames lie just
 * below those, and one of them returns into the handler.
 */
__noinline int entry_handler_of(__u64 saved)
{
	__u64 outer = saved, outer_bytes = MAX_SAVED_BYTES;
	struct record_words record;

	for (int i = 1; i <= HANDLER_RECORDS; i++) {
		__u64 address = saved - (__u64)i * RECORD_BYTES;
		int kind;

		bpf_probe_read_kernel(&record, sizeof(record), (void *)address);
		if (record.caller_frame - outer >= outer_bytes)
			continue;
		kind = handler_at((__u32)record.return_address);
		if (kind)
			return kind;
		outer = address;
		outer_bytes = 1;
	}
	return HANDLER_UNKNOWN;
}

/* Whether a function without a frame record has saved the address near the top of its frame. */
__noinline int is_saved_alone(__u64 lowest, __u64 slot, __u64 return_address, __u64 caller_frame)
{
	struct record_words words;

	for (int i = 0; i < TOP_OF_FRAME_WORDS && slot >= lowest; i++, slot -= sizeof(slot)) {
		bpf_probe_read_user(&words, sizeof(words), (void *)(slot - sizeof(slot)));
		/*
		 * A whole record that the chain does not pass is left over from an earlier call. A
		 * coroutine begins with no chain, on a stack of zeros.
		 */
		if (without_signature(words.return_address) == return_address)
			return !caller_frame || words.caller_frame != caller_frame;
	}
	return false;
}

/*
 * A return address has no fixed place. While its call lasts, it is in the link register, in the
 * last frame record below the slot, or somewhere above that record. The records of another stack,
 * as while the call's coroutine is suspended, say nothing of it.
 */
__noinline int has_left_call(__u64 saved, __u64 slot, __u64 return_address)
{
	struct record_words record;
	__u64 lowest, reach = stack_reach(slot);

	bpf_probe_read_kernel(&lowest, sizeof(lowest), &((struct pt_regs *)saved)->sp);
	if (slot - lowest + reach >= 2 * reach)
		return false;
	bpf_probe_read_kernel(&record, sizeof(record),
			      &((struct pt_regs *)saved)->x[FRAME_POINTER]);
	lowest -= sizeof(__u64); /* where Go's record begins */
	for (int i = 0; i < MAX_CALL_RECORDS; i++) {
		if (without_signature(record.return_address) == return_address)
			return false;
		/* The chain of this stack would have passed the slot before its end. */
		if (i && !record.caller_frame)
			return false;
		if (record.caller_frame < lowest || record.caller_frame > slot)
			return !is_saved_alone(lowest, slot, return_address, record.caller_frame);
		lowest = record.caller_frame + RECORD_BYTES;
		if (bpf_probe_read_user(&record, sizeof(record), (void *)record.caller_frame))
			return false;
	}
	return false;
}
