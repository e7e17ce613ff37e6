// SPDX-License-Identifier: BSD-2-Clause
/*
 * Takes every four bytes of the file both as an address and as a displacement. The first finds
 * pointers, relocations and exported symbols; the second calls, jumps and `lea`.
 */
#include "loader/probes/amd64/reference_finder.h"

#include <sys/param.h>

#include "common/x86/branch.h"
#include "common/x86/thunk.h"

#define FILTER_SIZE (1U << 18)
#define SHORT_JUMP_REACH 130
#define MAX_PADDING_BYTES 64

struct reference_search {
	struct binary *binary;
	bool is_fixed; /* the file is linked for one address */
	ARRAY(struct entry_references *) entries; /* by the low half of the address */
	bool filter[FILTER_SIZE]; /* by the low bits, which rules nearly every value out at once */
	struct address_range function; /* the one that was decoded last */
	bool *instructions; /* of that, as call_finder_instructions gives them */
};

static int compare_entries(const void *a, const void *b)
{
	return COMPARE((uint32_t)(*(struct entry_references *const *)a)->address,
		       (uint32_t)(*(struct entry_references *const *)b)->address);
}

static int compare_with_entry(const void *key, const void *item)
{
	const struct entry_references *entry = *(struct entry_references *const *)item;
	const uint32_t address = *(const uint32_t *)key;

	return address < (uint32_t)entry->address ? -1 : address > (uint32_t)entry->last;
}

static struct entry_references *entry_at(const struct reference_search *search, uint32_t address)
{
	struct entry_references **found =
		bsearch(&address, search->entries.items, search->entries.count,
			sizeof(struct entry_references *), compare_with_entry);

	return found ? *found : NULL;
}

enum certainty {
	IS_NOT,
	MAY_BE,
	IS
};

static enum certainty is_instruction(struct reference_search *search, uint64_t address)
{
	if (address < search->function.begin || address >= search->function.end) {
		if (!call_finder_function_at(search->binary, address, &search->function)) {
			search->function.end = 0;
			return MAY_BE;
		}
		free(search->instructions);
		search->instructions = call_finder_instructions(search->binary, search->function);
	}
	if (!search->instructions)
		return MAY_BE;
	return search->instructions[address - search->function.begin] ? IS : IS_NOT;
}

static void note(struct entry_references *entry, uint32_t target)
{
	entry->has_others |= target == (uint32_t)entry->address;
	entry->is_entered_midway |= target != (uint32_t)entry->address;
}

/* `field` points to four bytes at `address`, which lead to `target` if they are a displacement. */
static void note_displacement(struct reference_search *search, const uint8_t *field,
			      uint64_t address, uint32_t target)
{
	struct entry_references *entry = entry_at(search, target);
	bool is_call = field[-1] == DIRECT_CALL_OPCODE;
	bool is_jump = field[-1] == 0xe9 || (field[-2] == 0x0f && (field[-1] & 0xf0) == 0x80);
	bool is_operand = (field[-1] & 0xc7) == 0x05; /* a ModRM byte that means rip */

	if (!entry || !(is_call || is_jump || is_operand))
		return;
	if (is_call && target == (uint32_t)entry->address &&
	    is_instruction(search, address - 1) == IS)
		array_push(&entry->calls, address + sizeof(int32_t));
	else
		note(entry, target);
}

/*
 * The same if the four bytes are an address. Where the file can be loaded anywhere, each pointer
 * has a relocation or a symbol with the address as an aligned word. Elsewhere it may be any
 * operand.
 */
static void note_pointer(struct reference_search *search, const uint8_t *field, size_t available,
			 uint64_t address, uint32_t target)
{
	struct entry_references *entry = entry_at(search, target);
	uint64_t word = 0;

	if (address % sizeof(word) == 0 && available >= sizeof(word))
		memcpy(&word, field, sizeof(word));
	if (entry && ((word >= entry->address && word <= entry->last) ||
		      (search->is_fixed && target == (uint32_t)entry->address)))
		note(entry, target);
}

static void search_segment(struct reference_search *search, const struct segment *segment)
{
	size_t size;
	const uint8_t *bytes = binary_bytes_at(search->binary, segment->address, &size);

	for (size_t at = 0; at + sizeof(uint32_t) <= size; at++) {
		uint32_t value, target;

		memcpy(&value, bytes + at, sizeof(value));
		target = (uint32_t)(segment->address + at + sizeof(value)) + value;
		if (search->filter[value % FILTER_SIZE])
			note_pointer(search, bytes + at, size - at, segment->address + at, value);
		if (search->filter[target % FILTER_SIZE] && segment->executable && at >= 2)
			note_displacement(search, bytes + at, segment->address + at, target);
	}
}

static void search_short_jumps(struct reference_search *search, struct entry_references *entry)
{
	for (uint64_t at = entry->address - MIN(entry->address, SHORT_JUMP_REACH);
	     at < entry->last + SHORT_JUMP_REACH; at++) {
		size_t available;
		const uint8_t *bytes = binary_bytes_at(search->binary, at, &available);
		uint64_t target = available < 2 ? 0 : at + 2 + (uint64_t)(int8_t)bytes[1];

		if (available >= 2 && target >= entry->address && target <= entry->last &&
		    (bytes[0] == 0xeb || (bytes[0] & 0xf0) == 0x70 || (bytes[0] & 0xfc) == 0xe0) &&
		    (at < entry->own.begin || at >= entry->own.end) &&
		    is_instruction(search, at) != IS_NOT)
			note(entry, (uint32_t)target);
	}
}

/* Whether the function before it may run on into it, as some do that are written in assembly. */
static bool is_fallen_into(struct reference_search *search, uint64_t address)
{
	for (uint64_t at = address - 1; at && address - at <= MAX_PADDING_BYTES; at--) {
		size_t available;
		const uint8_t *bytes = binary_bytes_at(search->binary, at, &available);
		struct instruction last;

		if (is_instruction(search, at) != IS)
			continue;
		last = instruction_decode(bytes, available, 64);
		if (!last.is_nop)
			return last.kind == INSTRUCTION_CONDITIONAL ||
			       last.kind == INSTRUCTION_FAR_CALL ||
			       (last.kind == INSTRUCTION_PLAIN && bytes[0] != 0xf4 /* hlt */ &&
				(bytes[0] != 0x0f || bytes[1] != 0x0b) /* ud2 */);
	}
	return false;
}

void reference_finder_search(struct binary *binary, struct entry_references *entries, size_t count)
{
	struct reference_search *search = memory_new(struct reference_search);
	size_t segment_count;
	const struct segment *segments = binary_segments(binary, &segment_count);

	search->binary = binary;
	search->is_fixed = binary_lowest_segment(binary).address;
	for (struct entry_references *entry = entries; entry < entries + count; entry++) {
		array_push(&search->entries, entry);
		for (uint64_t address = entry->address; address <= entry->last; address++)
			search->filter[address % FILTER_SIZE] = true;
		search_short_jumps(search, entry);
		entry->has_others |= is_fallen_into(search, entry->address);
	}
	array_sort(&search->entries, compare_entries);
	for (size_t i = 0; i < segment_count && count; i++)
		search_segment(search, &segments[i]);
	array_free(&search->entries);
	free(search->instructions);
	free(search);
}
