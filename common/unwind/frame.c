// SPDX-License-Identifier: BSD-2-Clause
/*
 * Reads the sampled stack, and moves the unwinder to a caller. The chain of frame records is
 * treated as more of the stack's memory, so the same rules apply within the copy and beyond it.
 */
#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "common/unwind/unwinder.h"

/* Finds the word at `address` among the frame records that are still ahead. */
static bool read_chain(const struct unwinder *unwinder, uint64_t address, uint64_t *word)
{
	const struct unwind_input *input = unwinder->input;
	uint64_t at = unwinder->record_address;

	for (size_t i = unwinder->record; i < input->chain_length; i++) {
		if (address == at || address == at + 8) {
			*word = address == at ? input->chain[i].caller_frame :
						input->chain[i].return_address;
			return true;
		}
		at = input->chain[i].caller_frame;
	}
	return false;
}

static bool read_copy(const uint8_t *bytes, size_t size, uint64_t offset, uint64_t *word)
{
	if (size < sizeof(*word) || offset > size - sizeof(*word))
		return false;
	memcpy(word, bytes + offset, sizeof(*word));
	return true;
}

bool unwinder_is_in_red_zone(const struct unwinder *unwinder, uint64_t address)
{
	return unwinder->registers.values[unwinder->set->sp] - address - 1 <
	       unwinder->input->architecture->red_zone_bytes;
}

bool unwinder_read_word(void *context, uint64_t address, uint64_t *word)
{
	const struct unwinder *unwinder = context;
	const struct unwind_input *input = unwinder->input;

	if (read_copy(input->stack, input->stack_size,
		      address - input->registers[unwinder->set->sp], word))
		return true;
	for (size_t i = 0; i < input->piece_count; i++) {
		struct unwind_piece *piece = &input->pieces[i];

		if (read_copy(piece->bytes, piece->size, address - piece->address, word)) {
			piece->was_read = true;
			return true;
		}
	}
	return read_chain(unwinder, address, word);
}

bool unwinder_read_needed_word(void *context, uint64_t address, uint64_t *word)
{
	const struct unwinder *unwinder = context;
	uint64_t *missing = unwinder->input->missing_address;

	if (unwinder_read_word(context, address, word))
		return true;
	if (missing && !*missing && !unwinder_is_in_red_zone(unwinder, address))
		*missing = address;
	return false;
}

bool unwind_locate_return(const struct unwind_input *input, uint64_t *address, uint64_t back,
			  struct unwind_table **table, uint64_t *file_offset)
{
	const uint8_t *width = input->architecture->address_widths;

	do {
		if (*width)
			*address &= (1ULL << *width++) - 1;
		if (input->locate(input->context, *address - back, table, file_offset))
			return true;
	} while (*width);
	return false;
}

/* vfork keeps its return address in a register, and so does a function that has its link. */
static bool may_lack_frame(const struct unwinder *unwinder)
{
	return unwinder->is_interrupted ||
	       unwind_register(&unwinder->registers, unwinder->set->link, &(uint64_t){ 0 });
}

int unwinder_move_to_caller(struct unwinder *unwinder, const struct unwind_registers *caller,
			    enum caller_kind kind)
{
	bool is_interrupted = kind == CALLER_INTERRUPTED;
	const struct unwind_input *input = unwinder->input;
	struct unwind_table *table = NULL;
	uint64_t ip, sp, file_offset;

	if (!unwind_register(caller, unwinder->set->ip, &ip) ||
	    !unwind_register(caller, unwinder->set->sp, &sp))
		return -EFAULT;
	/* On one stack sp must rise. */
	if (kind == CALLER_ABOVE &&
	    sp < unwinder->registers.values[unwinder->set->sp] + !may_lack_frame(unwinder))
		return -EINVAL;
	/* Look up the call itself: if it ends its function, the return address is in another. */
	if (!unwind_locate_return(input, &ip, !is_interrupted, &table, &file_offset))
		return -EINVAL;
	/* After a switch to a lower stack, only the frame record just below sp has been passed. */
	unwinder->inner_sp = MIN(unwinder->registers.values[unwinder->set->sp], sp - 16);
	unwinder->registers = *caller;
	unwinder->registers.values[unwinder->set->ip] = ip;
	if (!is_interrupted && unwinder->set->link != NO_REGISTER) /* the call has overwritten it */
		unwinder->registers.known &= ~(1ULL << unwinder->set->link);
	unwinder->has_loose_sp = false;
	unwinder->is_interrupted = is_interrupted;
	unwinder->table = table;
	unwinder->file_offset = file_offset;
	return 0;
}

int unwinder_step_by_frame_pointer(struct unwinder *unwinder, uint64_t record,
				   enum caller_kind kind)
{
	struct unwind_registers caller = { 0 };
	const bool has_link = unwinder->set->link != NO_REGISTER;
	uint64_t fp, ip;
	int error;

	/* With a link register, Go has its record begin one word below the stack pointer. */
	if ((kind == CALLER_ABOVE &&
	     record + (has_link ? 8 : 0) < unwinder->registers.values[unwinder->set->sp]) ||
	    record % 8)
		return -EINVAL;
	if (!unwinder_read_word(unwinder, record, &fp) ||
	    !unwinder_read_word(unwinder, record + 8, &ip))
		return -EFAULT;
	set_register(&caller, unwinder->set->frame_pointer, fp);
	set_register(&caller, unwinder->set->ip, ip);
	set_register(&caller, unwinder->set->sp, record + 16);
	error = unwinder_move_to_caller(unwinder, &caller, kind);
	unwinder->has_loose_sp |= !error && has_link;
	return error;
}
