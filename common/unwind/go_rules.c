// SPDX-License-Identifier: BSD-2-Clause
/*
 * The rules for Go's code, from the frame sizes in its table of functions. Go's .debug_frame is not
 * used: stripping removes it, and it ignores that some functions move rsp to another stack.
 *
 * Every frame ends with a frame record. Each thread also has a system stack, on which the runtime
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

/* Whether the next instruction is "mov %rbp,N(%rsp)", by which Go before 1.21 begins the record. */
static bool is_about_to_save_rbp(struct go_bytes code)
{
	return go_bytes_begin_with(code, "\x48\x89\x6c\x24", 4) ||
	       go_bytes_begin_with(code, "\x48\x89\xac\x24", 4);
}

/* Whether a prologue has yet to point rbp at the record, or an epilogue has restored it. */
static bool rbp_is_callers(struct go_bytes code)
{
	return is_about_to_save_rbp(code) ||
	       go_bytes_begin_with(code, "\x48\x89\xe5", 3) || /* mov %rsp,%rbp */
	       go_bytes_begin_with(code, "\x48\x8d\x6c\x24", 4) || /* lea N(%rsp),%rbp */
	       (go_bytes_begin_with(code, "\x48\x83\xc4", 3) && /* add $N,%rsp; ret */
		go_bytes_number(code, 4, 1) == 0xc3);
}

static void set_offsets(struct unwind_rule *rule, uint8_t base, int32_t offset, bool has_record)
{
	rule->kind = UNWIND_RULE_OFFSETS;
	rule->cfa_register = base;
	rule->cfa_offset = offset;
	for (size_t i = 0; i < UNWIND_PRESERVED; i++) {
		if (unwind_preserved[i] == UNWIND_RIP)
			rule->saved_at[i] = -8;
		if (unwind_preserved[i] == UNWIND_RBP && has_record)
			rule->saved_at[i] = -RECORD_BYTES;
	}
}

bool runtime_keeps_frame_pointers(struct binary *binary)
{
	return binary_go_table(binary);
}

bool runtime_rule(struct binary *binary, uint64_t address, struct unwind_rule *rule)
{
	const struct go_table *table = binary_go_table(binary);
	struct go_function function;
	struct go_bytes code;
	bool has_own_rbp;
	int32_t bytes;

	if (table && !table->function_count) {
		set_offsets(rule, UNWIND_RBP, RECORD_BYTES, true);
		return true;
	}
	if (!table || !go_function_at(table, address, &function))
		return false;
	bytes = go_frame_bytes(table, &function, address);
	if (bytes < 0 || bytes > INT32_MAX - 8)
		return false;
	code = go_image_bytes(&table->image, address, function.end - address);
	set_offsets(rule, UNWIND_RSP, bytes + 8, bytes && !is_about_to_save_rbp(code));
	rule->transition = transition_of(&function);
	has_own_rbp = bytes && !rbp_is_callers(code);
	if (rule->transition == UNWIND_HAS_NO_CALLER)
		rule->kind = UNWIND_RULE_OUTERMOST;
	else if (rule->transition == UNWIND_REENTERS_FIBER && !has_own_rbp)
		rule->transition = UNWIND_PLAIN;
	else if (rule->transition == UNWIND_PLAIN && function.writes_sp && has_own_rbp)
		set_offsets(rule, UNWIND_RBP, RECORD_BYTES, true);
	return true;
}
