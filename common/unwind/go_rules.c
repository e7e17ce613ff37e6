// SPDX-License-Identifier: BSD-2-Clause
/*
 * The rules for Go's code, from the frame sizes in its table of functions. Go's .debug_frame is not
 * used: stripping removes it, and it ignores that some functions move sp to another stack.
 *
 * Every frame has a frame record. Each thread also has a system stack, on which the runtime
 * does its own work and calls C and the vDSO.
 */
#include <string.h>

#include "common/elf/runtime_table.h"
#include "common/go/table.h"
#include "common/memory.h"
#include "common/unwind/internal.h"

#define RECORD_BYTES 16

static const struct transition_row {
	const char *name;
	enum unwind_transition transition;
} transition_rows[] = {
	{ "runtime.systemstack", UNWIND_SUSPENDS_FIBER },
	{ "runtime.asmcgocall", UNWIND_SUSPENDS_FIBER },
	{ "runtime.morestack", UNWIND_SUSPENDS_CALLER },
	{ "runtime.mcall", UNWIND_LEAVES_FIBER },
	{ "runtime.cgocallback", UNWIND_REENTERS_FIBER },
	{ "gogo", UNWIND_HAS_NO_CALLER },
	{ "runtime.goschedImpl", UNWIND_DROPS_FIBER },
	{ "runtime.preemptPark", UNWIND_DROPS_FIBER },
	{ "runtime.asyncPreempt", UNWIND_INTERRUPTS },
	{ "runtime.sigpanic", UNWIND_INTERRUPTS },
};

/* Where ABIs differ, a function has a wrapper of the same name, which is an ordinary one. */
static enum unwind_transition transition_of(const struct go_function *function)
{
	for (size_t i = 0; i < ARRAY_SIZE(transition_rows); i++) {
		const struct transition_row *row = &transition_rows[i];

		if (!strcmp(function->name, row->name) &&
		    (function->writes_sp || row->transition >= UNWIND_DROPS_FIBER))
			return row->transition;
	}
	return function->is_outermost ? UNWIND_HAS_NO_CALLER : UNWIND_PLAIN;
}

static void set_offsets(struct unwind_rule *rule, const struct register_set *set, uint8_t base,
			struct go_frame frame)
{
	rule->kind = UNWIND_RULE_OFFSETS;
	rule->cfa_register = base;
	rule->cfa_offset = frame.cfa_offset;
	for (size_t i = 0; i < set->preserved_count; i++) {
		if (set->preserved[i] == unwind_return_column(set))
			rule->saved_at[i] = (int16_t)(frame.record_at + 8);
		if (set->preserved[i] == set->frame_pointer && frame.has_record)
			rule->saved_at[i] = (int16_t)frame.record_at;
	}
}

static void count_from_record(struct unwind_rule *rule, const struct register_set *set)
{
	rule->cfa_register = set->frame_pointer;
	rule->cfa_offset = -unwind_saved_at(rule, set, set->frame_pointer);
}

bool runtime_keeps_frame_pointers(struct binary *binary)
{
	return binary_go_table(binary);
}

bool runtime_rule(struct binary *binary, uint64_t address, struct unwind_rule *rule)
{
	const struct go_table *table = binary_go_table(binary);
	const struct architecture *architecture = binary_architecture(binary);
	const struct register_set *set = &architecture->registers;
	struct go_function function;
	struct go_bytes code;
	struct go_frame frame;
	int32_t bytes;

	if (table && !table->function_count && set->link == NO_REGISTER) {
		set_offsets(rule, set, set->frame_pointer,
			    (struct go_frame){ RECORD_BYTES, -RECORD_BYTES, .has_record = true });
		return true;
	}
	if (!table || !architecture || !go_function_at(table, address, &function))
		return false;
	bytes = go_frame_bytes(table, &function, address);
	if (bytes < 0 || bytes > architecture->most_go_frame_bytes)
		return false;
	code = go_image_bytes(&table->image, address, function.end - address);
	rule->transition = transition_of(&function);
	frame = architecture->go_frame_at((struct code_place){ code.at, 0, code.size, address },
					  bytes);
	set_offsets(rule, set, set->sp, frame);
	if (rule->transition == UNWIND_HAS_NO_CALLER)
		rule->kind = UNWIND_RULE_OUTERMOST;
	else if (rule->transition == UNWIND_REENTERS_FIBER && !frame.has_own_fp)
		rule->transition = UNWIND_PLAIN;
	else if (rule->transition == UNWIND_PLAIN && function.writes_sp && frame.has_own_fp)
		count_from_record(rule, set);
	return true;
}
