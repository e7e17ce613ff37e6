// SPDX-License-Identifier: BSD-2-Clause
/*
 * Goes through the run's remaining tips and marks in the order of their packets.
 *
 * If a TIP was deferred, the last bits before it belong to the code at its target. Only the code
 * that was skipped could tell how many, so each number is tried against the code that follows.
 * Each compressed return to a skipped call needs a trial too, so trials must be cheap.
 */
#include "decode/flow/engine/resync.h"

#include <sys/param.h>

#include "decode/flow/engine/run_end.h"

/* How many instructions must fit the trace for a trial to pass. */
#define TRIAL_STEPS 256

static bool has_code(const struct walk *walk, uint64_t address)
{
	const struct mapping *mapping = code_mapping(&walk->view, address);

	return address && mapping && mapping->image->bytes;
}

/* Takes bits and tips from `address` on, and adds no items. False if they contradict the code. */
static bool follow_trial(struct walk *walk, uint64_t address)
{
	for (int i = 0; i < TRIAL_STEPS && !run_end_is_at(walk, address); i++) {
		/* While packets are left, the run cannot end at a plain instruction. */
		struct straight_code code =
			walk_is_exhausted(walk) ?
				(struct straight_code){ .last = walk_instruction(walk, address) } :
				*walk_straight_code(walk, address);
		struct walked_branch branch =
			walked_branch_of(code.last, address + code.plain_bytes);

		i += code.plain_count;
		if (i >= TRIAL_STEPS || run_end_is_branch(walk, &branch))
			break;

		enum flow_reason reason =
			walk_take_branch(walk, branch.kind, branch.next, branch.direct, &address);

		/* Missing code, or a return to a skipped call, contradicts nothing. */
		if (reason)
			return reason != REASON_MISMATCH;
	}
	return true;
}

/* Whether the code at `address` fits the trace with `bit` as its first. The walk does not move. */
static bool fits(struct walk *walk, uint64_t address, uint32_t bit)
{
	struct segment_cursor cursor = walk->cursor;
	bool defers_tips = walk->defers_tips;

	walk->cursor.bit = bit;

	bool does_fit = follow_trial(walk, address);

	walk->cursor = cursor;
	walk->defers_tips = defers_tips;
	walk->returns.count = 0;
	return does_fit;
}

/*
 * Sets `bit` to the first of the code at the target of `tip`, which the cursor has just passed.
 * Returns false if several fit. A CPU that was not seen to defer is presumed not to.
 */
static bool find_first_bit(struct walk *walk, const struct tip *tip, uint32_t *bit)
{
	uint32_t earliest = tip->bit - MIN(tip->deferrable_bits, tip->bit - walk->cursor.bit);
	unsigned int fitting = 0;

	*bit = tip->bit;
	if (earliest == tip->bit)
		return true;
	if (!walk->defers_tips && fits(walk, tip->address, tip->bit)) {
		walk->presumed_order = true;
		return true;
	}
	for (uint32_t tried = earliest; tried <= tip->bit && fitting < 2; tried++) {
		if (fits(walk, tip->address, tried)) {
			*bit = tried;
			fitting++;
		}
	}
	walk->defers_tips |= *bit != tip->bit || fitting > 1;
	return fitting < 2;
}

uint32_t resync_find(struct walk *walk, uint32_t after)
{
	struct segment_cursor *cursor = &walk->cursor;
	const struct segment_cursor *last = &walk->run->last;

	for (;;) {
		/* The cursor stays at the mark that is chosen, so that a PTWRITE gets its value. */
		for (; cursor->mark < last->mark; cursor->mark++) {
			const struct mark *mark = &walk->segment->marks.items[cursor->mark];

			if (mark->tip > cursor->tip)
				break;
			if (mark->end_offset > after && mark->tip == cursor->tip &&
			    mark->bit >= cursor->bit && has_code(walk, mark->address)) {
				walk->address = mark->address;
				cursor->bit = mark->bit;
				return mark->end_offset;
			}
		}
		if (cursor->tip == last->tip)
			return 0;

		const struct tip *tip = &walk->segment->tips.items[cursor->tip++];
		uint32_t bit;

		if (has_code(walk, tip->address) && find_first_bit(walk, tip, &bit)) {
			walk->address = tip->address;
			cursor->bit = bit;
			return tip->end_offset;
		}
	}
}
