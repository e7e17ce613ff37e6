// SPDX-License-Identifier: BSD-2-Clause
/* Tells from a file's rules whether a walk by frame pointers can pass a frame. */
#include "common/unwind/internal.h"

enum unwind_frame_kind unwind_frame_kind_at(struct unwind_table *table, uint64_t file_offset)
{
	const struct unwind_rule *rule;

	if (!table || unwind_table_keeps_frame_pointers(table))
		return UNWIND_FRAME_OTHER;
	rule = unwind_table_rule(table, file_offset);
	if (rule->kind == UNWIND_RULE_OUTERMOST || rule->kind == UNWIND_RULE_ENTRY)
		return UNWIND_FRAME_OUTERMOST;
	return rule->kind == UNWIND_RULE_OFFSETS && rule->cfa_register != UNWIND_RBP ?
		       UNWIND_FRAME_WITHOUT_POINTER :
		       UNWIND_FRAME_OTHER;
}
