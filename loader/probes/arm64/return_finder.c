// SPDX-License-Identifier: BSD-2-Clause
/*
 * Reads each of a function's words. All instructions have one size, so that also finds the cases of
 * a jump table and the handlers of exceptions, without following any branch.
 */
#include "loader/probes/return_finder.h"

#include "common/arm64/instructions.h"
#include "common/elf/names.h"
#include "loader/probes/call_finder.h"

/* The search from one entry. */
struct search {
	struct binary *binary;
	const struct function_matches *function;
	const struct symbol *symbol;
	ARRAY(struct address_range) regions; /* the symbol's code, and its cold parts */
	struct function_points *points;
};

static void add_point(struct search *search, enum probe_point point, uint64_t address)
{
	array_push(search->points, (struct function_point){ .point = point, .address = address });
}

static struct a64_instruction decode_at(const struct binary *binary, uint64_t address)
{
	const struct code_place place = binary_code_at(binary, address);

	return a64_decode(place.after < A64_BYTES ? 0 : a64_word(place.at));
}

/* The function's symbol to whose entry the direct branch at `address` leads, or NULL. */
static const struct symbol *entry_reached_from(const struct search *search, uint64_t address)
{
	const int32_t displacement = decode_at(search->binary, address).displacement;

	for (size_t i = 0; displacement && i < search->function->count; i++)
		if (search->function->items[i]->address ==
		    address + (uint64_t)(int64_t)displacement)
			return search->function->items[i];
	return NULL;
}

/* Adds a cold part that begins to be known. Any other code outside is an exit by a jump. */
static void jump_to(struct search *search, uint64_t address)
{
	const struct symbol *symbol;

	array_for_each(region, &search->regions)
		if (address >= region->begin && address < region->end)
			return;
	symbol = binary_symbol_at(search->binary, address);
	if (symbol && name_is_cold_part(symbol->name))
		array_push(
			&search->regions,
			(struct address_range){ symbol->address, symbol->address + symbol->size });
	else
		search->points->leaves_by_jump = true;
}

static void visit(struct search *search, uint64_t address)
{
	const struct a64_instruction branch = decode_at(search->binary, address);
	const struct symbol *entry = entry_reached_from(search, address);
	const uint64_t next = address + A64_BYTES;

	switch (branch.kind) {
	case A64_RETURN:
		/* The kernel refuses a probe on retaa, so its callers must see the return. */
		if (branch.authenticates)
			search->points->leaves_by_jump = true;
		else
			add_point(search, PROBE_RETURN, address);
		break;
	case A64_CONDITIONAL:
		if (entry && (!entry_reached_from(search, next) ||
			      decode_at(search->binary, next).kind == A64_CALL))
			add_point(search, PROBE_JUMP_NOT_TAKEN, next);
		__attribute__((fallthrough));
	case A64_JUMP:
		if (entry)
			add_point(search, PROBE_JUMP_TO_ENTRY, address);
		else
			jump_to(search, address + (uint64_t)(int64_t)branch.displacement);
		break;
	case A64_CALL:
		if (entry && name_is_part(entry->name) && !name_is_part(search->symbol->name))
			add_point(search, PROBE_CALL_OF_PART, address);
		break;
	case A64_INDIRECT_JUMP:
		search->points->leaves_by_jump = true;
		break;
	case A64_INDIRECT_CALL:
	case A64_PLAIN:
		break;
	}
}

static void search_from(struct search *search)
{
	const struct symbol *symbol = search->symbol;

	array_push(&search->regions,
		   (struct address_range){ symbol->address, symbol->address + symbol->size });
	for (size_t i = 0; i < search->regions.count; i++) {
		const struct address_range region = search->regions.items[i];
		const bool is_whole = region.begin % A64_BYTES == 0 && region.begin < region.end &&
				      region.end - region.begin <=
					      binary_code_at(search->binary, region.begin).after;

		search->points->leaves_by_jump |= !is_whole;
		for (uint64_t at = region.begin; is_whole && at < region.end; at += A64_BYTES)
			visit(search, at);
	}
	array_free(&search->regions);
}

struct function_points function_points_of(struct binary *binary,
					  const struct function_matches *function)
{
	struct function_points points = { 0 };

	for (size_t i = 0; i < function->count; i++)
		search_from(&(struct search){ binary, function, function->items[i],
					      .points = &points });
	for (size_t i = 0; i < function->count; i++)
		array_push(&points,
			   (struct function_point){ .point = PROBE_ENTRY,
						    .address = function->items[i]->address });
	return points;
}

bool function_points_make_safe(const struct binary *binary, uint64_t *address)
{
	const struct code_place place = binary_code_at(binary, *address);

	return place.after >= A64_BYTES && *address % A64_BYTES == 0 &&
	       a64_takes_probe(place.at, place.before);
}
