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

/* `record_at` is from the CFA. The return address lies in its second word even without it. */
static void set_offsets(struct unwind_rule *rule, const struct register_set *set, uint8_t base,
			int32_t offset, int32_t record_at, bool has_record)
{
	rule->kind = UNWIND_RULE_OFFSETS;
	rule->cfa_register = base;
	rule->cfa_offset = offset;
	for (size_t i = 0; i < set->preserved_count; i++) {
		if (set->preserved[i] == unwind_return_column(set))
			rule->saved_at[i] = (int16_t)(record_at + 8);
		if (set->preserved[i] == set->frame_pointer && has_record)
			rule->saved_at[i] = (int16_t)record_at;
	}
}

/* The record ends the frame, whose `bytes` lie below the return address. */
static bool set_x86_64_frame(struct unwind_rule *rule, const struct register_set *set,
			     int32_t bytes, struct go_bytes code)
{
	set_offsets(rule, set, set->sp, bytes + 8, -RECORD_BYTES,
		    bytes && !is_about_to_save_rbp(code));
	return bytes && !rbp_is_callers(code);
}

/* The return address is the frame's lowest word, so the record begins just below the frame. */
static bool set_arm64_frame(struct unwind_rule *rule, const struct register_set *set, int32_t bytes,
			    struct go_bytes code)
{
	const uint64_t next = go_bytes_number(code, 0, 4);
	const bool is_unsaved = next == 0xf81f83fd; /* stur x29, [sp, #-8] */

	set_offsets(rule, set, set->sp, bytes, -bytes - 8, bytes && !is_unsaved);
	return bytes && !is_unsaved && next != 0xd10023fd && /* sub x29, sp, #8 */
	       go_bytes_number(code, 4, 4) != 0xd65f03c0; /* ret */
}

/* Each sets the rule by the stack pointer, and returns whether the frame pointer is the frame's. */
static const struct frame_form {
	const struct architecture *architecture;
	int32_t most_bytes;
	bool (*set_frame)(struct unwind_rule *rule, const struct register_set *set, int32_t bytes,
			  struct go_bytes code);
} frame_forms[] = {
	{ &architecture_x86_64, INT32_MAX - 8, set_x86_64_frame },
	{ &architecture_arm64, INT16_MAX - 8, set_arm64_frame },
};

static const struct frame_form *form_of(const struct binary *binary)
{
	for (size_t i = 0; i < ARRAY_SIZE(frame_forms); i++)
		if (frame_forms[i].architecture == binary_architecture(binary))
			return &frame_forms[i];
	return NULL;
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
	const struct register_set *set = &binary_architecture(binary)->registers;
	const struct frame_form *form = form_of(binary);
	struct go_function function;
	struct go_bytes code;
	bool has_own_fp;
	int32_t bytes;

	if (table && !table->function_count && set->link == NO_REGISTER) {
		set_offsets(rule, set, set->frame_pointer, RECORD_BYTES, -RECORD_BYTES, true);
		return true;
	}
	if (!table || !form || !go_function_at(table, address, &function))
		return false;
	bytes = go_frame_bytes(table, &function, address);
	if (bytes < 0 || bytes > form->most_bytes)
		return false;
	code = go_image_bytes(&table->image, address, function.end - address);
	rule->transition = transition_of(&function);
	has_own_fp = form->set_frame(rule, set, bytes, code);
	if (rule->transition == UNWIND_HAS_NO_CALLER)
		rule->kind = UNWIND_RULE_OUTERMOST;
	else if (rule->transition == UNWIND_REENTERS_FIBER && !has_own_fp)
		rule->transition = UNWIND_PLAIN;
	else if (rule->transition == UNWIND_PLAIN && function.writes_sp && has_own_fp)
		count_from_record(rule, set);
	return true;
}
