/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Turns a sample of a thread's registers and stack into return addresses.
 *
 * BPF copies the top of the user stack, and also follows the frame pointers, which can reach
 * further. The unwinder steps from each frame to its caller by the binary's rules (its runtime's,
 * .eh_frame or .debug_frame) where there are any, and else by the frame pointer.
 */
#pragma once

#include "common/arch/architecture.h"
#include "include/messages.h"
#include "include/recording.h"

/* One file's unwind rules. Unwinding fills its cache, so only one thread may use it at a time. */
struct unwind_table;

/*
 * `fd` stays the caller's, and may be closed at once. Returns NULL if the file has no rules: it is
 * no 64-bit ELF of a known architecture, or has none of the three. Logs nothing.
 */
struct unwind_table *unwind_table_open(int fd);

/* Accepts NULL. */
void unwind_table_close(struct unwind_table *table);

/* What the rules say about a frame, for judging a chain that others made of frame pointers. */
enum unwind_frame_kind {
	UNWIND_FRAME_OTHER, /* it keeps a frame pointer, or no rule says otherwise */
	UNWIND_FRAME_WITHOUT_POINTER,
	UNWIND_FRAME_OUTERMOST
};

/* Accepts a NULL table. */
enum unwind_frame_kind unwind_frame_kind_at(struct unwind_table *table, uint64_t file_offset);

/* The two words that a frame pointer points to. */
struct frame_record {
	uint64_t caller_frame, return_address;
};

/* A copy of some other part of the thread's stacks. */
struct unwind_piece {
	uint64_t address;
	const uint8_t *bytes;
	size_t size;
	bool was_read; /* set by the unwinder */
};

/* One sample. All of it is borrowed. */
struct unwind_input {
	const struct architecture *architecture;
	const uint64_t *registers; /* all of its register_set */
	const uint8_t *stack; /* the copy, from sp upwards */
	size_t stack_size;
	struct unwind_piece *pieces;
	size_t piece_count;
	struct fiber_stack fiber;
	/* Unless NULL, this gets the address of the first word that was needed and not sampled. */
	uint64_t *missing_address;
	uint64_t *stack_pointers; /* unless NULL, this gets each frame's sp */

	/*
	 * What BPF found by following fp. The first record lay at fp, and each further one at the
	 * `caller_frame` of the one before. In code without frame pointers these are any words that
	 * fp happened to lead to.
	 */
	const struct frame_record *chain;
	size_t chain_length;

	/*
	 * Returns false if `address` is not in executable memory. Otherwise gives the table of the
	 * file that is mapped there, or NULL, and the address's offset in that file.
	 */
	bool (*locate)(void *context, uint64_t address, struct unwind_table **table,
		       uint64_t *file_offset);
	void *context;
};

/*
 * Stores the IP and then the return addresses, innermost first, at most `capacity` in all. Returns
 * their number, and sets `*end` to the reason why there are no more.
 */
size_t unwind_stack(const struct unwind_input *input, uint64_t *frames, size_t capacity,
		    enum stack_end *end);
