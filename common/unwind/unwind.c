// SPDX-License-Identifier: BSD-2-Clause
/* Steps from frame to frame by the binary's rules, and guesses where code has none. */
#include <dwarf.h>
#include <errno.h>
#include <string.h>

#include "common/unwind/unwinder.h"

#define MAX_FRAME_BYTES (64 << 20)

/* Moves on from the records that the last step passed. One on another stack is still ahead. */
static void skip_passed_records(struct unwinder *unwinder)
{
	const struct unwind_input *input = unwinder->input;
	uint64_t sp = unwinder->registers.values[unwinder->set->sp];

	while (unwinder->record < input->chain_length && unwinder->record_address < sp &&
	       unwinder->record_address >= unwinder->inner_sp)
		unwinder->record_address = input->chain[unwinder->record++].caller_frame;
}

/*
 * Sets a register of `caller` to the word at `address`, or marks it as unknown. But a word just
 * below sp leaves the register as it is: in an epilogue, the rule still names the slot from which
 * a pop has restored the register.
 */
static void load_register(struct unwinder *unwinder, struct unwind_registers *caller,
			  unsigned int number, uint64_t address)
{
	uint64_t word;

	if (unwinder_read_needed_word(unwinder, address, &word))
		set_register(caller, number, word);
	else if (number == unwinder->set->ip || !unwinder_is_in_red_zone(unwinder, address))
		caller->known &= ~(1ULL << number);
}

/* With a link register, the rules give that, and the caller goes on at its value. */
static void return_by_column(const struct unwinder *unwinder, struct unwind_registers *caller,
			     int column)
{
	const uint8_t ip = unwinder->set->ip;
	uint64_t address;

	if (unwind_register(caller, (uint64_t)column, &address))
		set_register(caller, ip, address);
	else
		caller->known &= ~(1ULL << ip);
}

/*
 * With a link register, a frame record can lie anywhere in its frame, so a step through one leaves
 * the caller's stack pointer open. The caller's own record then tells where its frame lies.
 */
static bool loose_cfa(const struct unwinder *unwinder, const struct unwind_rule *rule,
		      uint64_t *cfa)
{
	const struct register_set *set = unwinder->set;

	if (!unwind_saves_record(rule, set) ||
	    !unwind_register(&unwinder->registers, set->frame_pointer, cfa))
		return false;
	*cfa -= (uint64_t)(int64_t)unwind_saved_at(rule, set, set->frame_pointer);
	return true;
}

static int apply_offsets(struct unwinder *unwinder, const struct unwind_rule *rule,
			 struct unwind_registers *caller)
{
	uint64_t cfa;

	if (unwinder->has_loose_sp && rule->cfa_register == unwinder->set->sp) {
		if (!loose_cfa(unwinder, rule, &cfa))
			return -EFAULT;
	} else if (unwind_register(&unwinder->registers, rule->cfa_register, &cfa)) {
		cfa += (uint64_t)(int64_t)rule->cfa_offset;
	} else {
		return -EFAULT;
	}
	for (size_t i = 0; i < unwinder->set->preserved_count; i++) {
		if (rule->saved_at[i])
			load_register(unwinder, caller, unwinder->set->preserved[i],
				      cfa + (uint64_t)(int64_t)rule->saved_at[i]);
	}
	set_register(caller, unwinder->set->sp, cfa);
	return_by_column(unwinder, caller, unwind_return_column(unwinder->set));
	return 0;
}

/* The kernel has stored all registers of the interrupted code, in DWARF's order. */
static int apply_signal_frame(struct unwinder *unwinder, struct unwind_registers *caller)
{
	uint64_t stored = caller->values[unwinder->set->sp] +
			  unwinder->input->architecture->signal_registers_offset;

	if (unwinder->has_loose_sp)
		return -EFAULT;
	for (unsigned int number = 0; number < unwinder->set->count; number++)
		load_register(unwinder, caller, number, stored + 8ULL * number);
	return 0;
}

static int apply_general(struct unwinder *unwinder, Dwarf_Frame *frame,
			 struct unwind_registers *caller)
{
	struct unwind_scope scope = { &unwinder->registers, 0, unwinder_read_needed_word,
				      unwinder };
	Dwarf_Op space[3], *ops;
	uint64_t value;
	size_t count;
	int error;

	if (dwarf_frame_cfa(frame, &ops, &count))
		return -EINVAL;
	error = unwinder->has_loose_sp ? -EFAULT : unwind_evaluate(&scope, ops, count, &scope.cfa);
	if (error)
		return error;
	set_register(caller, unwinder->set->sp, scope.cfa);
	for (int number = 0; number < unwinder->set->count; number++) {
		if (dwarf_frame_register(frame, number, space, &ops, &count))
			return -EINVAL;
		if (!count)
			continue;
		/* The result is the register's value itself, or else the address of that. */
		if (unwind_evaluate(&scope, ops, count, &value))
			caller->known &= ~(1ULL << number);
		else if (ops[count - 1].atom == DW_OP_stack_value || ops->atom == DW_OP_regx)
			set_register(caller, number, value);
		else
			load_register(unwinder, caller, number, value);
	}
	return_by_column(unwinder, caller, dwarf_frame_info(frame, NULL, NULL, NULL));
	return 0;
}

/*
 * In a file that has rules, the code without any is mostly stubs, which have pushed nothing. So if
 * such code was interrupted, and the word at sp points just after a call, that word is taken for
 * the return address. Returns whether it stepped.
 */
static bool step_out_of_stub(struct unwinder *unwinder)
{
	const struct unwind_input *input = unwinder->input;
	struct unwind_registers caller = unwinder->registers;
	struct unwind_table *table = NULL;
	uint64_t ip, file_offset;

	if (!unwinder->is_interrupted || !unwinder->table ||
	    !unwinder_read_word(unwinder, caller.values[unwinder->set->sp], &ip) ||
	    !input->locate(input->context, ip, &table, &file_offset) || !table ||
	    !unwind_table_follows_call(table, file_offset))
		return false;
	caller.values[unwinder->set->ip] = ip;
	caller.values[unwinder->set->sp] += 8;
	return !unwinder_move_to_caller(unwinder, &caller, CALLER_ABOVE);
}

/*
 * Interrupted code without a rule may have its caller in the link register alone. It has if that
 * points after a call in code with rules, and the next frame record does not hold it too. Only a
 * stub is known to have left the stack pointer alone. Returns whether it stepped.
 */
static bool step_by_link(struct unwinder *unwinder, bool is_stub)
{
	const struct register_set *set = unwinder->set;
	struct unwind_registers caller = unwinder->registers;
	struct unwind_table *table = NULL;
	uint64_t link, saved, frame, file_offset;

	if (!unwind_register(&caller, set->link, &link))
		return false;
	if (!is_stub && unwind_register(&caller, set->frame_pointer, &frame) &&
	    unwinder_read_word(unwinder, frame + 8, &saved) && (uint32_t)saved == (uint32_t)link)
		return false;
	if (!is_stub && (!unwind_locate_return(unwinder->input, &link, 0, &table, &file_offset) ||
			 !table || !unwind_table_follows_call(table, file_offset) ||
			 unwind_table_rule(table, file_offset - 1)->kind == UNWIND_RULE_NONE))
		return false;
	set_register(&caller, set->ip, link);
	if (unwinder_move_to_caller(unwinder, &caller, CALLER_ABOVE))
		return false;
	unwinder->has_loose_sp = !is_stub;
	return true;
}

static const struct unwind_rule *current_rule(const struct unwinder *unwinder)
{
	static const struct unwind_rule none = { .kind = UNWIND_RULE_NONE };
	const struct unwind_rule *rule;

	if (!unwinder->table)
		return &none;
	rule = unwind_table_rule(unwinder->table, unwinder->file_offset);
	/* During a system call that ends its function, as sigreturn does, ip lies past the end. */
	if (rule->kind == UNWIND_RULE_NONE && unwinder->is_interrupted)
		rule = unwind_table_rule(unwinder->table, unwinder->file_offset - 1);
	return rule;
}

static bool is_outermost(const struct unwinder *unwinder, const struct unwind_rule *rule)
{
	uint64_t fp;

	/* A process starts with fp at 0. */
	if (rule->kind == UNWIND_RULE_ENTRY)
		return unwind_register(&unwinder->registers, unwinder->set->frame_pointer, &fp) &&
		       !fp;
	if (rule->transition == UNWIND_LEAVES_FIBER)
		return !unwinder_is_on_fiber(unwinder);
	if (rule->transition == UNWIND_SUSPENDS_CALLER)
		return unwinder->dropped_fiber;
	return rule->kind == UNWIND_RULE_OUTERMOST;
}

/* Whether the next record of the chain lies on another stack than the current frame. */
static bool chain_leaves_stack(const struct unwinder *unwinder)
{
	return unwinder->record < unwinder->input->chain_length &&
	       unwinder->record_address - unwinder->registers.values[unwinder->set->sp] >
		       MAX_FRAME_BYTES;
}

static int step_without_rule(struct unwinder *unwinder, bool is_stub)
{
	uint64_t fp;

	if (unwinder->set->link == NO_REGISTER ? step_out_of_stub(unwinder) :
						 step_by_link(unwinder, is_stub))
		return 0;
	if (!unwind_register(&unwinder->registers, unwinder->set->frame_pointer, &fp))
		return -EFAULT;
	return unwinder_step_by_frame_pointer(
		unwinder, fp,
		chain_leaves_stack(unwinder) && fp == unwinder->record_address ? CALLER_ANYWHERE :
										 CALLER_ABOVE);
}

/* To fake a call, a runtime's signal handler first pushes the link register, in 16 bytes. */
static void pop_link(struct unwinder *unwinder, struct unwind_registers *caller)
{
	load_register(unwinder, caller, unwinder->set->link, caller->values[unwinder->set->sp]);
	caller->values[unwinder->set->sp] += 16;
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
	case UNWIND_RULE_STUB:
		return step_without_rule(unwinder, rule->kind == UNWIND_RULE_STUB);
	case UNWIND_RULE_SIGNAL:
		is_signal = true;
		error = apply_signal_frame(unwinder, &caller);
		break;
	case UNWIND_RULE_OFFSETS:
		if (rule->transition == UNWIND_SUSPENDS_FIBER && !unwinder_is_on_fiber(unwinder))
			return unwinder_step_over_switch(unwinder, rule);
		if (rule->transition == UNWIND_SUSPENDS_CALLER &&
		    !(unwinder->is_interrupted && unwinder_is_on_fiber(unwinder)))
			return unwinder_step_to_suspended_caller(unwinder);
		if (rule->transition == UNWIND_REENTERS_FIBER)
			return unwinder_step_over_reentry(unwinder, rule);
		unwinder->dropped_fiber |= rule->transition == UNWIND_DROPS_FIBER;
		is_signal = rule->transition == UNWIND_INTERRUPTS;
		error = apply_offsets(unwinder, rule, &caller);
		if (is_signal && unwinder->set->link != NO_REGISTER)
			pop_link(unwinder, &caller);
		/* Code that switches stacks finds its way back by another register. */
		if (rule->cfa_register == unwinder->set->sp)
			kind = CALLER_ABOVE;
		break;
	case UNWIND_RULE_GENERAL:
		dwarf_frame_info(rule->general, NULL, NULL, &is_signal);
		error = apply_general(unwinder, rule->general, &caller);
	}
	if (!error)
		error = unwinder_move_to_caller(unwinder, &caller,
						is_signal ? CALLER_INTERRUPTED : kind);
	if (error != -EFAULT || unwinder->record == unwinder->input->chain_length ||
	    chain_leaves_stack(unwinder) ||
	    unwinder_step_by_frame_pointer(unwinder, unwinder->record_address, CALLER_ABOVE))
		return error;
	/* The record may belong to a frame further out, and the frames up to that one are lost. */
	unwinder->skipped_frames = true;
	return 0;
}

size_t unwind_stack(const struct unwind_input *input, uint64_t *frames, size_t capacity,
		    enum stack_end *end)
{
	const struct register_set *set = &input->architecture->registers;
	struct unwinder unwinder = {
		.input = input,
		.set = set,
		.registers.known = (1ULL << set->count) - 1,
		.is_interrupted = true,
		.inner_sp = input->registers[set->sp],
		.record_address = input->registers[set->frame_pointer],
	};
	size_t count = 0;

	memcpy(unwinder.registers.values, input->registers, set->count * sizeof(*input->registers));
	unwinder.fiber_sp = unwinder_is_on_fiber(&unwinder) ? 0 : input->fiber.sp;
	if (!input->locate(input->context, input->registers[set->ip], &unwinder.table,
			   &unwinder.file_offset))
		unwinder.table = NULL;

	while (count < capacity) {
		const struct unwind_rule *rule = current_rule(&unwinder);
		int error;

		if (input->stack_pointers)
			input->stack_pointers[count] = unwinder.registers.values[set->sp];
		frames[count++] = unwinder.registers.values[set->ip];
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
