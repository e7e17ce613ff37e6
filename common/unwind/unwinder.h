/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The state of one unwinding, and the steps that its files share.
 *
 * A step returns 0, -EFAULT if it needs a register or a word that was not sampled, or -EINVAL if
 * its result cannot be a frame. A step that fails leaves the unwinder at the current frame.
 */
#pragma once

#include "common/unwind/internal.h"

/* The current frame. */
struct unwinder {
	const struct unwind_input *input;
	const struct register_set *set; /* of its architecture */
	struct unwind_registers registers;
	bool has_loose_sp; /* the true one may be higher; see unwind.c */
	bool is_interrupted; /* ip is the next instruction to run, not a return address */
	bool skipped_frames; /* the stack has a hole, and so cannot count as whole */

	/* The first record of the chain that is not below the current frame, and its address. */
	size_t record;
	uint64_t record_address;
	uint64_t inner_sp; /* that of the frame before this one */
	bool dropped_fiber; /* the sample's fiber is not the one that outer frames have left */
	uint64_t fiber_sp; /* where the next switch of stacks left the fiber; 0 if unknown */

	/* Where ip lies. `table` is NULL in code without rules. */
	struct unwind_table *table;
	uint64_t file_offset;
};

/* What a step knows of the caller, besides its registers. */
enum caller_kind {
	CALLER_ABOVE, /* it made a call, on the same stack */
	CALLER_ANYWHERE, /* it made a call, and the callee may have switched stacks */
	CALLER_INTERRUPTED /* by a signal, whose handler may run on another stack */
};

static inline void set_register(struct unwind_registers *registers, unsigned int number,
				uint64_t value)
{
	registers->values[number] = value;
	registers->known |= 1ULL << number;
}

/* frame.c */

/* The copy of the stack does not include the red zone. */
bool unwinder_is_in_red_zone(const struct unwinder *unwinder, uint64_t address);

/* Reads a word of the sampled stack: from the copy, the other pieces, or the chain. */
bool unwinder_read_word(void *context, uint64_t address, uint64_t *word);

/* As unwinder_read_word(), for a word that a rule names. */
bool unwinder_read_needed_word(void *context, uint64_t address, uint64_t *word);

/*
 * As `locate`, for the byte `back` before `*address`. It also takes any signature off that address.
 * A perf.data does not say how wide addresses are, so each width is tried.
 */
bool unwind_locate_return(const struct unwind_input *input, uint64_t *address, uint64_t back,
			  struct unwind_table **table, uint64_t *file_offset);

/* Makes `caller` the current frame, if its ip is in code and its sp is plausible. */
int unwinder_move_to_caller(struct unwinder *unwinder, const struct unwind_registers *caller,
			    enum caller_kind kind);

/* Steps through the frame record at the address `record`. Other registers become unknown. */
int unwinder_step_by_frame_pointer(struct unwinder *unwinder, uint64_t record,
				   enum caller_kind kind);

/* fibers.c */

bool unwinder_is_on_fiber(const struct unwinder *unwinder);

int unwinder_step_to_suspended_caller(struct unwinder *unwinder);

/* The function was on this stack already if the next frame record is near, and not the fiber's. */
int unwinder_step_over_switch(struct unwinder *unwinder, const struct unwind_rule *rule);

int unwinder_step_over_reentry(struct unwinder *unwinder, const struct unwind_rule *rule);
