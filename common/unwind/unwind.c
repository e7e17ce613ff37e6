// SPDX-License-Identifier: BSD-2-Clause
/*
 * Steps from frame to frame. The chain of frame records is treated as more of the stack's memory,
 * so the same rules apply within the copy and beyond it.
 *
 * A step returns 0, -EFAULT if it needs a register or a word that was not sampled, or -EINVAL if
 * its result cannot be a frame. A step that fails leaves the unwinder at the current frame.
 */
#include <dwarf.h>
#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "common/unwind/internal.h"

/* The ABI lets a function use this much below rsp. The copy does not include it. */
#define RED_ZONE_BYTES 128
#define MAX_FRAME_BYTES (64 << 20)
#define NEAR_RECORD_BYTES 4096

/* The current frame. */
struct unwinder {
	const struct unwind_input *input;
	struct unwind_registers registers;
	bool is_interrupted; /* rip is the next instruction to run, not a return address */
	bool skipped_frames; /* the stack has a hole, and so cannot count as whole */

	/* The first record of the chain that is not below the current frame, and its address. */
	size_t record;
	uint64_t record_address;
	uint64_t inner_rsp; /* that of the frame before this one */
	bool dropped_fiber; /* the sample's fiber is not the one that outer frames have left */
	uint64_t fiber_sp; /* where the next switch of stacks left the fiber; 0 if unknown */

	/* Where rip lies. `table` is NULL in code without rules. */
	struct unwind_table *table;
	uint64_t file_offset;
};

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

static bool is_in_red_zone(const struct unwinder *unwinder, uint64_t address)
{
	return unwinder->registers.values[UNWIND_RSP] - address - 1 < RED_ZONE_BYTES;
}

/* Reads a word of the sampled stack: from the copy, the other pieces, or the chain. */
static bool read_word(void *context, uint64_t address, uint64_t *word)
{
	const struct unwinder *unwinder = context;
	const struct unwind_input *input = unwinder->input;

	if (read_copy(input->stack, input->stack_size, address - input->registers[UNWIND_RSP],
		      word))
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

/* As read_word(), for a word that a rule names. */
static bool read_needed_word(void *context, uint64_t address, uint64_t *word)
{
	const struct unwinder *unwinder = context;
	uint64_t *missing = unwinder->input->missing_address;

	if (read_word(context, address, word))
		return true;
	if (missing && !*missing && !is_in_red_zone(unwinder, address))
		*missing = address;
	return false;
}

/* Moves on from the records that the last step passed. One on another stack is still ahead. */
static void skip_passed_records(struct unwinder *unwinder)
{
	const struct unwind_input *input = unwinder->input;
	uint64_t rsp = unwinder->registers.values[UNWIND_RSP];

	while (unwinder->record < input->chain_length && unwinder->record_address < rsp &&
	       unwinder->record_address >= unwinder->inner_rsp)
		unwinder->record_address = input->chain[unwinder->record++].caller_frame;
}

static void set_register(struct unwind_registers *registers, unsigned int number, uint64_t value)
{
	registers->values[number] = value;
	registers->known |= 1U << number;
}

/*
 * Sets a register of `caller` to the word at `address`, or marks it as unknown. But a word just
 * below rsp leaves the register as it is: in an epilogue, the rule still names the slot from which
 * a pop has restored the register.
 */
static void load_register(struct unwinder *unwinder, struct unwind_registers *caller,
			  unsigned int number, uint64_t address)
{
	uint64_t word;

	if (read_needed_word(unwinder, address, &word))
		set_register(caller, number, word);
	else if (number == UNWIND_RIP || !is_in_red_zone(unwinder, address))
		caller->known &= ~(1U << number);
}

static int apply_offsets(struct unwinder *unwinder, const struct unwind_rule *rule,
			 struct unwind_registers *caller)
{
	uint64_t cfa;

	if (!unwind_register(&unwinder->registers, rule->cfa_register, &cfa))
		return -EFAULT;
	cfa += (uint64_t)(int64_t)rule->cfa_offset;
	for (size_t i = 0; i < UNWIND_PRESERVED; i++) {
		if (rule->saved_at[i])
			load_register(unwinder, caller, unwind_preserved[i],
				      cfa + (uint64_t)(int64_t)rule->saved_at[i]);
	}
	set_register(caller, UNWIND_RSP, cfa);
	return 0;
}

static int apply_general(struct unwinder *unwinder, Dwarf_Frame *frame,
			 struct unwind_registers *caller)
{
	struct unwind_scope scope = { &unwinder->registers, 0, read_needed_word, unwinder };
	Dwarf_Op space[3], *ops;
	uint64_t value;
	size_t count;
	int error;

	if (dwarf_frame_cfa(frame, &ops, &count))
		return -EINVAL;
	error = unwind_evaluate(&scope, ops, count, &scope.cfa);
	if (error)
		return error;
	set_register(caller, UNWIND_RSP, scope.cfa);
	for (int number = 0; number < UNWIND_REGISTERS; number++) {
		if (dwarf_frame_register(frame, number, space, &ops, &count))
			return -EINVAL;
		if (!count)
			continue;
		/* The result is the register's value itself, or else the address of that. */
		if (unwind_evaluate(&scope, ops, count, &value))
			caller->known &= ~(1U << number);
		else if (ops[count - 1].atom == DW_OP_stack_value || ops->atom == DW_OP_regx)
			set_register(caller, number, value);
		else
			load_register(unwinder, caller, number, value);
	}
	return 0;
}

/* What a step knows of the caller, besides its registers. */
enum caller_kind {
	CALLER_ABOVE, /* it made a call, on the same stack */
	CALLER_ANYWHERE, /* it made a call, and the callee may have switched stacks */
	CALLER_INTERRUPTED /* by a signal, whose handler may run on another stack */
};

/* Makes `caller` the current frame, if its rip is in code and its rsp is plausible. */
static int move_to_caller(struct unwinder *unwinder, const struct unwind_registers *caller,
			  enum caller_kind kind)
{
	bool is_interrupted = kind == CALLER_INTERRUPTED;
	const struct unwind_input *input = unwinder->input;
	struct unwind_table *table = NULL;
	uint64_t rip, rsp, file_offset;

	if (!unwind_register(caller, UNWIND_RIP, &rip) ||
	    !unwind_register(caller, UNWIND_RSP, &rsp))
		return -EFAULT;
	/*
	 * On one stack rsp must rise, but an interrupted function may have nothing on the stack:
	 * vfork keeps its return address in a register.
	 */
	if (kind == CALLER_ABOVE &&
	    rsp < unwinder->registers.values[UNWIND_RSP] + !unwinder->is_interrupted)
		return -EINVAL;
	/* Look up the call itself: if it ends its function, the return address is in another. */
	if (!input->locate(input->context, rip - !is_interrupted, &table, &file_offset))
		return -EINVAL;
	/* After a switch to a lower stack, only the frame record just below rsp has been passed. */
	unwinder->inner_rsp = MIN(unwinder->registers.values[UNWIND_RSP], rsp - 16);
	unwinder->registers = *caller;
	unwinder->is_interrupted = is_interrupted;
	unwinder->table = table;
	unwinder->file_offset = file_offset;
	return 0;
}

/* Steps through the frame record at the address `record`. Other registers become unknown. */
static int step_by_frame_pointer(struct unwinder *unwinder, uint64_t record, enum caller_kind kind)
{
	struct unwind_registers caller = { 0 };
	uint64_t rbp, rip;

	if ((kind == CALLER_ABOVE && record < unwinder->registers.values[UNWIND_RSP]) || record % 8)
		return -EINVAL;
	if (!read_word(unwinder, record, &rbp) || !read_word(unwinder, record + 8, &rip))
		return -EFAULT;
	set_register(&caller, UNWIND_RBP, rbp);
	set_register(&caller, UNWIND_RIP, rip);
	set_register(&caller, UNWIND_RSP, record + 16);
	return move_to_caller(unwinder, &caller, kind);
}

/*
 * In a file that has rules, the code without any is mostly stubs, which have pushed nothing. So if
 * such code was interrupted, and the word at rsp points just after a call, that word is taken for
 * the return address. Returns whether it stepped.
 */
static bool step_out_of_stub(struct unwinder *unwinder)
{
	const struct unwind_input *input = unwinder->input;
	struct unwind_registers caller = unwinder->registers;
	struct unwind_table *table = NULL;
	uint64_t rip, file_offset;

	if (!unwinder->is_interrupted || !unwinder->table ||
	    !read_word(unwinder, caller.values[UNWIND_RSP], &rip) ||
	    !input->locate(input->context, rip, &table, &file_offset) || !table ||
	    !unwind_table_follows_call(table, file_offset))
		return false;
	caller.values[UNWIND_RIP] = rip;
	caller.values[UNWIND_RSP] += 8;
	return !move_to_caller(unwinder, &caller, CALLER_ABOVE);
}

static const struct unwind_rule *current_rule(const struct unwinder *unwinder)
{
	static const struct unwind_rule none = { .kind = UNWIND_RULE_NONE };
	const struct unwind_rule *rule;

	if (!unwinder->table)
		return &none;
	rule = unwind_table_rule(unwinder->table, unwinder->file_offset);
	/* During a system call that ends its function, as sigreturn does, rip lies past the end. */
	if (rule->kind == UNWIND_RULE_NONE && unwinder->is_interrupted)
		rule = unwind_table_rule(unwinder->table, unwinder->file_offset - 1);
	return rule;
}

static bool is_on_fiber(const struct unwinder *unwinder)
{
	return fiber_stack_holds(&unwinder->input->fiber, unwinder->registers.values[UNWIND_RSP]);
}

static bool is_outermost(const struct unwinder *unwinder, const struct unwind_rule *rule)
{
	uint64_t rbp;

	/* A process starts with rbp at 0. */
	if (rule->kind == UNWIND_RULE_ENTRY)
		return unwind_register(&unwinder->registers, UNWIND_RBP, &rbp) && !rbp;
	if (rule->transition == UNWIND_LEAVES_FIBER)
		return !is_on_fiber(unwinder);
	if (rule->transition == UNWIND_SUSPENDS_CALLER)
		return unwinder->dropped_fiber;
	return rule->kind == UNWIND_RULE_OUTERMOST;
}

/* Whether the next record of the chain lies on another stack than the current frame. */
static bool chain_leaves_stack(const struct unwinder *unwinder)
{
	return unwinder->record < unwinder->input->chain_length &&
	       unwinder->record_address - unwinder->registers.values[UNWIND_RSP] > MAX_FRAME_BYTES;
}

static int step_without_rule(struct unwinder *unwinder)
{
	uint64_t rbp;

	if (step_out_of_stub(unwinder))
		return 0;
	if (!unwind_register(&unwinder->registers, UNWIND_RBP, &rbp))
		return -EFAULT;
	return step_by_frame_pointer(
		unwinder, rbp,
		chain_leaves_stack(unwinder) && rbp == unwinder->record_address ? CALLER_ANYWHERE :
										  CALLER_ABOVE);
}

/* The sample tells only of the latest switch, so this gives each place once. 0 if there is none. */
static uint64_t take_fiber_sp(struct unwinder *unwinder)
{
	uint64_t sp = unwinder->fiber_sp;

	unwinder->fiber_sp = 0;
	return !unwinder->dropped_fiber && fiber_stack_holds(&unwinder->input->fiber, sp) ? sp : 0;
}

static int step_to_suspended_caller(struct unwinder *unwinder)
{
	struct unwind_registers caller = { 0 };
	uint64_t sp = take_fiber_sp(unwinder);

	if (!sp)
		return -EFAULT;
	set_register(&caller, UNWIND_RSP, sp);
	set_register(&caller, UNWIND_RIP, unwinder->input->fiber.ip);
	return move_to_caller(unwinder, &caller, CALLER_ANYWHERE);
}

/* The function was on this stack already if the next frame record is near, and not the fiber's. */
static int step_over_switch(struct unwinder *unwinder, const struct unwind_rule *rule)
{
	const struct fiber_stack *fiber = &unwinder->input->fiber;
	struct unwind_registers caller = unwinder->registers;
	bool has_record = rule->cfa_offset > 8;
	uint64_t rbp = 0, rip;
	bool has_stayed = unwind_register(&caller, UNWIND_RBP, &rbp) &&
			  !fiber_stack_holds(fiber, rbp) &&
			  rbp - caller.values[UNWIND_RSP] < NEAR_RECORD_BYTES;
	uint64_t sp = has_stayed ? 0 : take_fiber_sp(unwinder);

	if (sp) {
		if (!read_word(unwinder, sp + (uint64_t)rule->cfa_offset - 8, &rip))
			return -EFAULT;
		caller.known = 0;
		set_register(&caller, UNWIND_RIP, rip);
		set_register(&caller, UNWIND_RSP, sp + (uint64_t)rule->cfa_offset);
		return move_to_caller(unwinder, &caller, CALLER_ANYWHERE);
	}
	/* A fiber's stack can move while C holds a pointer into it. */
	if (!has_stayed && fiber->high && !fiber_stack_holds(fiber, rbp))
		return -EFAULT;
	/* Without a record of its own, the next is its caller's, who is then missing. */
	unwinder->skipped_frames |= !has_record;
	return step_by_frame_pointer(unwinder, rbp, CALLER_ANYWHERE);
}

static int step_over_reentry(struct unwinder *unwinder, const struct unwind_rule *rule)
{
	uint64_t rbp;

	if (is_on_fiber(unwinder))
		unwinder->fiber_sp =
			unwinder->registers.values[UNWIND_RSP] + (uint64_t)rule->cfa_offset;
	if (!unwind_register(&unwinder->registers, UNWIND_RBP, &rbp) ||
	    !read_needed_word(unwinder, rbp, &(uint64_t){ 0 }))
		return -EFAULT;
	return step_by_frame_pointer(unwinder, rbp, CALLER_ANYWHERE);
}

/* Steps by the rule. If the rule needs what was not sampled, the next frame record stands in. */
static int step_to_caller(struct unwinder *unwinder, const struct unwind_rule *rule)
{
	struct unwind_registers caller = unwinder->registers;
	enum caller_kind kind = CALLER_ANYWHERE;
	bool is_signal = false;
	int error = 0;

	switch ((enum unwind_rule_kind)rule->kind) {
	case UNWIND_RULE_NONE:
	case UNWIND_RULE_ENTRY:
	case UNWIND_RULE_OUTERMOST:
		return step_without_rule(unwinder);
	case UNWIND_RULE_OFFSETS:
		if (rule->transition == UNWIND_SUSPENDS_FIBER && !is_on_fiber(unwinder))
			return step_over_switch(unwinder, rule);
		if (rule->transition == UNWIND_SUSPENDS_CALLER &&
		    !(unwinder->is_interrupted && is_on_fiber(unwinder)))
			return step_to_suspended_caller(unwinder);
		if (rule->transition == UNWIND_REENTERS_FIBER)
			return step_over_reentry(unwinder, rule);
		unwinder->dropped_fiber |= rule->transition == UNWIND_DROPS_FIBER;
		is_signal = rule->transition == UNWIND_INTERRUPTS;
		error = apply_offsets(unwinder, rule, &caller);
		/* Code that switches stacks finds its way back by another register. */
		if (rule->cfa_register == UNWIND_RSP)
			kind = CALLER_ABOVE;
		break;
	case UNWIND_RULE_GENERAL:
		dwarf_frame_info(rule->general, NULL, NULL, &is_signal);
		error = apply_general(unwinder, rule->general, &caller);
	}
	if (!error)
		error = move_to_caller(unwinder, &caller, is_signal ? CALLER_INTERRUPTED : kind);
	if (error != -EFAULT || unwinder->record == unwinder->input->chain_length ||
	    chain_leaves_stack(unwinder) ||
	    step_by_frame_pointer(unwinder, unwinder->record_address, CALLER_ABOVE))
		return error;
	/* The record may belong to a frame further out, and the frames up to that one are lost. */
	unwinder->skipped_frames = true;
	return 0;
}

size_t unwind_stack(const struct unwind_input *input, uint64_t *frames, size_t capacity,
		    enum stack_end *end)
{
	struct unwinder unwinder = {
		.input = input,
		.registers.known = (1U << UNWIND_REGISTERS) - 1,
		.is_interrupted = true,
		.inner_rsp = input->registers[UNWIND_RSP],
		.record_address = input->registers[UNWIND_RBP],
	};
	size_t count = 0;

	memcpy(unwinder.registers.values, input->registers, sizeof(unwinder.registers.values));
	unwinder.fiber_sp = is_on_fiber(&unwinder) ? 0 : input->fiber.sp;
	if (!input->locate(input->context, input->registers[UNWIND_RIP], &unwinder.table,
			   &unwinder.file_offset))
		unwinder.table = NULL;

	while (count < capacity) {
		const struct unwind_rule *rule = current_rule(&unwinder);
		int error;

		if (input->stack_pointers)
			input->stack_pointers[count] = unwinder.registers.values[UNWIND_RSP];
		frames[count++] = unwinder.registers.values[UNWIND_RIP];
		skip_passed_records(&unwinder);
		if (is_outermost(&unwinder, rule)) {
			*end = unwinder.skipped_frames ? STACK_UNREADABLE : STACK_WHOLE;
			return count;
		}
		error = step_to_caller(&unwinder, rule);
		if (error) {
			*end = error == -EFAULT ? STACK_UNREADABLE : STACK_NO_RULE;
			return count;
		}
	}
	*end = STACK_DEPTH_LIMIT;
	return count;
}
