// SPDX-License-Identifier: BSD-2-Clause
/*
 * Decodes only the instructions that control can reach from the function's entry. Reading straight
 * through could take data, or the middle of an instruction, for a `ret`, and a probe there would
 * damage the program.
 */
#include "loader/probes/return_finder.h"

#include "common/elf/names.h"
#include "common/x86/branch.h"
#include "loader/probes/amd64/straight_code.h"
#include "loader/probes/call_finder.h"
#include "loader/runtimes/convention.h"

struct decoded {
	ZydisDecodedInstruction instruction;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

/* `decoded` is valid only if the result's `size` is not 0. */
static struct instruction decode_at(const struct binary *binary, uint64_t address,
				    struct decoded *decoded)
{
	size_t available;
	const uint8_t *bytes = binary_bytes_at(binary, address, &available);

	return instruction_decode_full(bytes, available, 64, &decoded->instruction,
				       decoded->operands);
}

/* The code of one symbol, or of a cold part of it. */
struct region {
	struct address_range range;
	bool *seen; /* by offset: the address has been queued */
	bool *instructions; /* as call_finder_instructions gives them */
};

/* The search from one entry. */
struct search {
	struct binary *binary;
	const struct function_matches *function;
	const struct symbol *symbol;
	ARRAY(struct region) regions;
	struct code_addresses pending; /* the addresses that are still to be visited */
	struct code_addresses tables; /* data that the code refers to, which may be jump tables */
	bool jumps_indirectly;
	struct function_points *points;
	struct function_point *entry;
};

static struct region *add_region(struct search *search, struct address_range range)
{
	size_t available, size = range.end - range.begin;

	if (!binary_bytes_at(search->binary, range.begin, &available) || size > available)
		return NULL;
	array_push(&search->regions,
		   (struct region){ range, memory_zeroed(size, sizeof(bool)),
				    call_finder_instructions(search->binary, range) });
	return &search->regions.items[search->regions.count - 1];
}

static struct region *known_region(const struct search *search, uint64_t address)
{
	array_for_each(region, &search->regions)
		if (address >= region->range.begin && address < region->range.end)
			return region;
	return NULL;
}

/* The region that holds `address`, which may be a new cold part. NULL in another function. */
static struct region *region_at(struct search *search, uint64_t address)
{
	const struct symbol *symbol = binary_symbol_at(search->binary, address);
	struct region *known = known_region(search, address);
	struct address_range range;

	if (known || !call_finder_function_at(search->binary, address, &range))
		return known;
	if (symbol ? name_is_cold_part(symbol->name) :
		     binary_is_cold_part(search->binary, range.begin))
		return add_region(search, range);
	return NULL;
}

/* Queues an address that control can reach. One outside the function is an exit by a jump. */
static void reach(struct search *search, uint64_t address)
{
	struct region *region = region_at(search, address);

	if (!region) {
		search->points->leaves_by_jump = true;
	} else if (!region->seen[address - region->range.begin]) {
		region->seen[address - region->range.begin] = true;
		array_push(&search->pending, address);
	}
}

/* The same for an address that is reached from elsewhere than the instruction before it. */
static void jump_to(struct search *search, uint64_t address)
{
	if (address > search->symbol->address && address < search->entry->first_join)
		search->entry->first_join = address;
	reach(search, address);
}

static void add_point(struct search *search, enum probe_point point, uint64_t address)
{
	array_push(search->points, (struct function_point){ .point = point, .address = address });
}

/* Where a probe for `address` lands. */
static uint64_t probed_at(const struct binary *binary, uint64_t address)
{
	function_points_make_safe(binary, &address);
	return address;
}

/*
 * The function's symbol whose entry probe is the next thing reached from `address`, or NULL. That
 * probe may lie a few instructions into the symbol, and so inside a loop.
 */
static const struct symbol *entry_at(const struct search *search, uint64_t address)
{
	for (size_t i = 0; i < search->function->count; i++) {
		const struct symbol *symbol = search->function->items[i];

		if (address >= symbol->address &&
		    address <= probed_at(search->binary, symbol->address))
			return symbol;
	}
	return NULL;
}

/* Whether a probe for `address` lands on a direct jump to one of the function's entries. */
static bool jumps_to_entry(const struct search *search, uint64_t address)
{
	struct decoded decoded;
	struct instruction jump;

	address = probed_at(search->binary, address);
	jump = decode_at(search->binary, address, &decoded);
	return (jump.kind == INSTRUCTION_JUMP || jump.kind == INSTRUCTION_CONDITIONAL) &&
	       entry_at(search, address + jump.size + (uint64_t)(int64_t)jump.displacement);
}

static void visit_call(struct search *search, uint64_t address, uint64_t next,
		       const struct symbol *callee)
{
	uint64_t pad;

	if (callee && name_is_part(callee->name) && !name_is_part(search->symbol->name))
		add_point(search, PROBE_CALL_OF_PART, address);
	if (binary_landing_pad(search->binary, next, &pad))
		jump_to(search, pad);
	/* The last instruction can be a call that never returns. */
	if (next < known_region(search, address)->range.end)
		reach(search, next);
}

/* Code gets at a jump table by `lea TABLE(%rip)`, or at a fixed address by `TABLE(,INDEX,8)`. */
static void note_tables(struct search *search, const struct decoded *decoded, uint64_t next)
{
	for (size_t i = 0; i < decoded->instruction.operand_count_visible; i++) {
		const ZydisDecodedOperand *operand = &decoded->operands[i];

		if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY)
			continue;
		if (operand->mem.base == ZYDIS_REGISTER_RIP &&
		    decoded->instruction.mnemonic == ZYDIS_MNEMONIC_LEA)
			array_push(&search->tables, next + (uint64_t)operand->mem.disp.value);
		else if (operand->mem.base == ZYDIS_REGISTER_NONE && operand->mem.scale == 8)
			array_push(&search->tables, (uint64_t)operand->mem.disp.value);
	}
}

/* Notes the instruction at `address` if it needs a probe, and queues its successors. */
static void visit(struct search *search, uint64_t address)
{
	struct decoded decoded;
	struct instruction instruction = decode_at(search->binary, address, &decoded);
	uint64_t next = address + instruction.size;
	uint64_t target = next + (uint64_t)(int64_t)instruction.displacement;

	if (instruction.size)
		note_tables(search, &decoded, next);
	switch (instruction.kind) {
	case INSTRUCTION_RETURN:
		add_point(search, PROBE_RETURN, address);
		break;
	case INSTRUCTION_CONDITIONAL:
		if (entry_at(search, target) && !jumps_to_entry(search, next))
			add_point(search, PROBE_JUMP_NOT_TAKEN, next);
		reach(search, next);
		__attribute__((fallthrough));
	case INSTRUCTION_JUMP:
		if (entry_at(search, target))
			add_point(search, PROBE_JUMP_TO_ENTRY, address);
		else
			jump_to(search, target);
		break;
	case INSTRUCTION_CALL:
		visit_call(search, address, next, entry_at(search, target));
		break;
	case INSTRUCTION_INDIRECT_CALL:
		visit_call(search, address, next, NULL);
		break;
	case INSTRUCTION_PLAIN:
	case INSTRUCTION_FAR_CALL:
	case INSTRUCTION_LOAD_CR3:
		/* A transaction that aborts resumes at the target of its xbegin. */
		if (decoded.instruction.mnemonic == ZYDIS_MNEMONIC_XBEGIN)
			jump_to(search, target);
		if (decoded.instruction.mnemonic != ZYDIS_MNEMONIC_UD2 &&
		    decoded.instruction.mnemonic != ZYDIS_MNEMONIC_HLT)
			reach(search, next);
		break;
	case INSTRUCTION_INDIRECT_JUMP:
		search->jumps_indirectly = true;
		__attribute__((fallthrough));
	case INSTRUCTION_FAR_JUMP:
	case INSTRUCTION_FAR_RETURN:
	case INSTRUCTION_UNKNOWN:
		search->points->leaves_by_jump = true;
	}
}

/*
 * Reads `table` as addresses of 8 bytes, or as distances of 4 from its start. Neither its length
 * nor that it is a table is known, so it ends at the first item that is no instruction of the
 * function. A table in the midst of code is left alone, since it hides where instructions begin.
 */
static void follow_table(struct search *search, uint64_t table, size_t item_bytes)
{
	size_t available;
	const uint8_t *bytes = binary_bytes_at(search->binary, table, &available);

	if (known_region(search, table))
		return;
	for (size_t at = 0; at + item_bytes <= available; at += item_bytes) {
		const struct region *region;
		uint64_t target = 0;

		memcpy(&target, bytes + at, item_bytes);
		if (item_bytes == sizeof(int32_t))
			target = table + (uint64_t)(int64_t)(int32_t)target;
		region = known_region(search, target);
		if (region && region->instructions &&
		    region->instructions[target - region->range.begin]) {
			jump_to(search, target);
			continue;
		}
		/* A case may lie in a cold part that no branch has led to, or just past the end. */
		if (region || !call_finder_function_at(search->binary, target - 1,
						       &(struct address_range){ 0 }))
			return;
	}
}

/* A function that recovers from a panic goes on at a call of `name`, to which no branch leads. */
static void reach_recoveries(struct search *search, const struct region *region, const char *name)
{
	for (uint64_t at = region->range.begin; region->instructions && at < region->range.end;
	     at++) {
		const struct symbol *callee = NULL;
		struct instruction call = { 0 };
		struct decoded decoded;

		if (region->instructions[at - region->range.begin])
			call = decode_at(search->binary, at, &decoded);
		if (call.size && call.kind == INSTRUCTION_CALL)
			callee = binary_symbol_at(search->binary,
						  at + call.size +
							  (uint64_t)(int64_t)call.displacement);
		if (callee && !strcmp(callee->name, name))
			reach(search, at);
	}
}

static void search_from(struct search *search)
{
	const char *recovery_callee = convention_of_file(search->binary)->recovery_callee;
	const struct symbol *symbol = search->symbol;

	add_region(search,
		   (struct address_range){ symbol->address, symbol->address + symbol->size });
	reach(search, symbol->address);
	if (search->regions.count && recovery_callee)
		reach_recoveries(search, search->regions.items, recovery_callee);
	while (search->pending.count || (search->jumps_indirectly && search->tables.count))
		if (search->pending.count) {
			visit(search, search->pending.items[--search->pending.count]);
		} else {
			uint64_t table = search->tables.items[--search->tables.count];

			follow_table(search, table, sizeof(int32_t));
			follow_table(search, table, sizeof(uint64_t));
		}
	array_for_each(region, &search->regions) {
		free(region->seen);
		free(region->instructions);
	}
	array_free(&search->regions);
	array_free(&search->pending);
	array_free(&search->tables);
}

struct function_points function_points_of(struct binary *binary,
					  const struct function_matches *function)
{
	struct function_points points = { 0 };
	struct function_point entries[FUNCTION_LOOKUP_MAX];

	for (size_t i = 0; i < function->count; i++) {
		const struct symbol *symbol = function->items[i];
		struct search search = { .binary = binary,
					 .function = function,
					 .symbol = symbol,
					 .points = &points,
					 .entry = &entries[i] };

		entries[i] = (struct function_point){ PROBE_ENTRY, symbol->address,
						      symbol->address + symbol->size, false };
		search_from(&search);
		entries[i].may_join_anywhere = search.jumps_indirectly;
	}
	array_append(&points, entries, function->count);
	return points;
}

bool function_points_make_safe(const struct binary *binary, uint64_t *address)
{
	struct decoded decoded;

	for (; decode_at(binary, *address, &decoded).size; *address += decoded.instruction.length)
		if (!straight_code_is_misread(&decoded.instruction))
			return true;
	return false;
}
