// SPDX-License-Identifier: BSD-2-Clause
/* Tells from a file's rules whether a walk by frame pointers can pass a frame. */
#include "common/unwind/internal.h"

enum unwind_frame_kind unwind_frame_kind_at(struct unwind_table *table, uint64_t file_offset)
{
	const struct register_set *set;
	const struct unwind_rule *rule;
	bool keeps_pointer;

	if (!table || unwind_table_keeps_frame_pointers(table))
		return UNWIND_FRAME_OTHER;
	rule = unwind_table_rule(table, file_offset);
	if (rule->kind == UNWIND_RULE_OUTERMOST || rule->kind == UNWIND_RULE_ENTRY)
		return UNWIND_FRAME_OUTERMOST;
	if (rule->kind != UNWIND_RULE_OFFSETS)
		return UNWIND_FRAME_OTHER;
	set = unwind_table_registers(table);
	/* With a link register, compilers count from the stack pointer even beside a record. */
	keeps_pointer = rule->cfa_register == set->frame_pointer ||
			(set->link != NO_REGISTER && unwind_saves_record(rule, set));
	return keeps_pointer ? UNWIND_FRAME_OTHER : UNWIND_FRAME_WITHOUT_POINTER;
}
