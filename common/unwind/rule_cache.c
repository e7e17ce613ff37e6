// SPDX-License-Identifier: BSD-2-Clause
/*
 * Gets unwind rules from libdw, and caches them in a form that is quick to apply.
 *
 * libdw runs a function's CFI (call frame information) program anew at every look-up, while samples
 * meet the same return addresses again and again. So each file has a four-way set-associative
 * cache, keyed by file offset. It starts small, and doubles as misses add up.
 */
#include <dwarf.h>
#include <string.h>

#include "common/elf/dwarf_file.h"
#include "common/memory.h"
#include "common/unwind/internal.h"

#define FIRST_CACHE_BITS 6
#define LAST_CACHE_BITS 14 /* 640 KiB */
#define CACHE_WAYS 4
#define ENTRY_CODE_BYTES 96 /* the dynamic linker's entry code has no rules, and is this short */

struct unwind_table {
	struct binary *binary; /* the table's own, since it is read without its lock */
	uint64_t entry; /* the address of the entry point, or 0 */
	bool has_runtime_rules;
	Dwarf_CFI *eh_frame; /* may be NULL */

	/* .debug_frame is read only once an address has no rule in .eh_frame. */
	bool debug_frame_unread;
	struct dwarf_file dwarf_file;
	Dwarf_CFI *debug_frame;

	struct unwind_rule *cache; /* an empty slot has kind 0 */
	unsigned int cache_bits; /* the cache has 2^cache_bits slots */
	size_t misses;
};

struct unwind_table *unwind_table_open(int fd)
{
	struct unwind_table *table = memory_new(struct unwind_table);
	GElf_Ehdr header;

	if (binary_open(fd, NULL, &table->binary) || binary_is_32_bit(table->binary) ||
	    !gelf_getehdr(binary_elf(table->binary), &header))
		goto no_rules;
	table->entry = header.e_entry;
	table->has_runtime_rules = runtime_keeps_frame_pointers(table->binary);
	table->debug_frame_unread = binary_has_section(table->binary, ".debug_frame") ||
				    binary_has_section(table->binary, ".zdebug_frame");
	table->eh_frame = dwarf_getcfi_elf(binary_elf(table->binary));
	/* Without any, it can still hold the code to which a signal's handler returns. */
	if (!table->eh_frame && !table->debug_frame_unread && !table->has_runtime_rules &&
	    !binary_architecture(table->binary)->signal_registers_offset)
		goto no_rules;
	table->cache_bits = FIRST_CACHE_BITS;
	table->cache = memory_zeroed((size_t)1 << table->cache_bits, sizeof(*table->cache));
	return table;

no_rules:
	unwind_table_close(table);
	return NULL;
}

static void free_rule(struct unwind_rule *rule)
{
	if (rule->kind == UNWIND_RULE_GENERAL)
		free(rule->general);
}

void unwind_table_close(struct unwind_table *table)
{
	if (!table)
		return;
	for (size_t i = 0; table->cache && i < (size_t)1 << table->cache_bits; i++)
		free_rule(&table->cache[i]);
	free(table->cache);
	if (table->eh_frame)
		dwarf_cfi_end(table->eh_frame);
	dwarf_file_close(&table->dwarf_file);
	binary_close(table->binary);
	free(table);
}

static void read_debug_frame(struct unwind_table *table)
{
	struct debug_sections sections =
		dwarf_file_sections(table->binary, DEBUG_FRAME, DEBUG_FRAME, false);

	table->debug_frame_unread = false;
	table->dwarf_file = dwarf_file_open(&sections);
	table->debug_frame = dwarf_getcfi(table->dwarf_file.dwarf);
}

/* Returns libdw's rules for `address`, which the caller frees, or NULL. */
static Dwarf_Frame *find_frame(struct unwind_table *table, uint64_t address)
{
	Dwarf_Frame *frame;

	if (!dwarf_cfi_addrframe(table->eh_frame, address, &frame))
		return frame;
	if (table->has_runtime_rules)
		return NULL;
	if (table->debug_frame_unread)
		read_debug_frame(table);
	return dwarf_cfi_addrframe(table->debug_frame, address, &frame) ? NULL : frame;
}

/* Whether the register's rule fits unwind_rule.saved_at: unchanged, or saved near the CFA. */
static bool flatten_register(Dwarf_Frame *frame, int number, int16_t *saved_at)
{
	Dwarf_Op space[3], *ops;
	size_t count;

	if (dwarf_frame_register(frame, number, space, &ops, &count))
		return false;
	/* "Undefined" counts as unchanged, since that is libdw's default for rbx. */
	*saved_at = 0;
	if (!count)
		return true;
	if (count != 2 || ops[0].atom != DW_OP_call_frame_cfa || ops[1].atom != DW_OP_plus_uconst)
		return false;
	*saved_at = (int16_t)ops[1].number;
	return *saved_at && *saved_at == (int64_t)ops[1].number;
}

/* Whether the caller's sp is the CFA. That is false in longjmp and others that switch stacks. */
static bool sp_is_cfa(Dwarf_Frame *frame, int sp)
{
	Dwarf_Op space[3], *ops;
	size_t count;

	return !dwarf_frame_register(frame, sp, space, &ops, &count) &&
	       (!count || (count == 2 && ops[0].atom == DW_OP_call_frame_cfa &&
			   ops[1].atom == DW_OP_stack_value));
}

/* Returns the kind of rule that `frame` is. For UNWIND_RULE_OFFSETS it also fills `rule`. */
static enum unwind_rule_kind flatten(Dwarf_Frame *frame, const struct register_set *set,
				     struct unwind_rule *rule)
{
	Dwarf_Op space[3], *ops;
	bool is_signal;
	const int column = dwarf_frame_info(frame, NULL, NULL, &is_signal);
	const bool has_link = set->link != NO_REGISTER;
	size_t count;

	/* Assembly code may move the return address from the link register to another. */
	if ((has_link ? column < 0 || column >= set->count : column != set->ip) ||
	    dwarf_frame_register(frame, column, space, &ops, &count))
		return UNWIND_RULE_NONE;
	/* With no operations, libdw sets `ops` for "undefined", and not for "same value". */
	if (!count && ops && column == unwind_return_column(set))
		return UNWIND_RULE_OUTERMOST;
	if (!count && !has_link)
		return UNWIND_RULE_NONE;
	if (dwarf_frame_cfa(frame, &ops, &count) || !count)
		return UNWIND_RULE_NONE;
	if (is_signal || count != 1 || ops->atom != DW_OP_bregx || ops->number >= set->count ||
	    (int32_t)ops->number2 != (int64_t)ops->number2 || !sp_is_cfa(frame, set->sp) ||
	    column != unwind_return_column(set))
		return UNWIND_RULE_GENERAL;
	rule->cfa_register = (uint8_t)ops->number;
	rule->cfa_offset = (int32_t)ops->number2;
	for (size_t i = 0; i < set->preserved_count; i++) {
		if (!flatten_register(frame, set->preserved[i], &rule->saved_at[i]))
			return UNWIND_RULE_GENERAL;
	}
	return UNWIND_RULE_OFFSETS;
}

static enum code_pattern pattern_at(const struct unwind_table *table, uint64_t address)
{
	const struct code_place place = binary_code_at(table->binary, address);

	return place.at ? binary_architecture(table->binary)->pattern_at(place) : PATTERN_NONE;
}

static struct unwind_rule read_rule(struct unwind_table *table, uint64_t file_offset)
{
	struct unwind_rule rule = { .file_offset = file_offset, .kind = UNWIND_RULE_NONE };
	enum code_pattern pattern;
	Dwarf_Frame *frame;
	uint64_t address;

	if (!binary_offset_to_address(table->binary, file_offset, &address))
		return rule;
	pattern = pattern_at(table, address);
	if (pattern == PATTERN_COROUTINE_START || pattern == PATTERN_SIGNAL_RETURN) {
		rule.kind = pattern == PATTERN_SIGNAL_RETURN ? UNWIND_RULE_SIGNAL :
							       UNWIND_RULE_OUTERMOST;
		return rule;
	}
	/* The C in such a program has an .eh_frame. */
	frame = find_frame(table, address);
	if (!frame && table->has_runtime_rules && runtime_rule(table->binary, address, &rule))
		return rule;
	if (frame)
		rule.kind = flatten(frame, unwind_table_registers(table), &rule);
	else if (pattern == PATTERN_STUB)
		rule.kind = UNWIND_RULE_STUB;
	else if (table->entry && address - table->entry < ENTRY_CODE_BYTES)
		rule.kind = UNWIND_RULE_ENTRY;
	if (rule.kind == UNWIND_RULE_GENERAL)
		rule.general = frame;
	else
		free(frame);
	return rule;
}

/* The slot that holds the offset's rule, or else an empty one, or else one to evict. */
static struct unwind_rule *find_slot(const struct unwind_table *table, uint64_t file_offset)
{
	/* Fibonacci hashing. The ways of a set differ in the lowest bits of the index. */
	size_t home = (file_offset * 0x9e3779b97f4a7c15) >> (64 - table->cache_bits);

	for (size_t way = 0; way < CACHE_WAYS; way++) {
		struct unwind_rule *slot = &table->cache[home ^ way];

		if (!slot->kind || slot->file_offset == file_offset)
			return slot;
	}
	return &table->cache[home ^ (table->misses % CACHE_WAYS)];
}

static const struct unwind_rule *store_rule(struct unwind_table *table, struct unwind_rule rule)
{
	struct unwind_rule *slot = find_slot(table, rule.file_offset);

	free_rule(slot);
	*slot = rule;
	return slot;
}

static void grow_cache(struct unwind_table *table)
{
	size_t old_size = (size_t)1 << table->cache_bits++;
	struct unwind_rule *old = table->cache;

	table->cache = memory_zeroed(2 * old_size, sizeof(*old));
	for (size_t i = 0; i < old_size; i++) {
		if (old[i].kind)
			store_rule(table, old[i]);
	}
	free(old);
}

const struct unwind_rule *unwind_table_rule(struct unwind_table *table, uint64_t file_offset)
{
	const struct unwind_rule *slot = find_slot(table, file_offset);

	if (slot->kind && slot->file_offset == file_offset)
		return slot;
	/* Grow once there have been half as many misses as there are slots. */
	if (++table->misses >> (table->cache_bits - 1) && table->cache_bits < LAST_CACHE_BITS)
		grow_cache(table);
	return store_rule(table, read_rule(table, file_offset));
}

const struct register_set *unwind_table_registers(const struct unwind_table *table)
{
	return &binary_architecture(table->binary)->registers;
}

bool unwind_table_follows_call(const struct unwind_table *table, uint64_t file_offset)
{
	uint64_t address;

	return binary_offset_to_address(table->binary, file_offset, &address) &&
	       binary_call_ends_at(table->binary, address);
}

bool unwind_table_keeps_frame_pointers(const struct unwind_table *table)
{
	return table->has_runtime_rules;
}
