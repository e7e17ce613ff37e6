// SPDX-License-Identifier: BSD-2-Clause
/*
 * Searches the code for the bytes of a call, which is quick, and decodes only the functions in
 * which they occur. That tells a call from the middle of another instruction.
 */
#include "loader/probes/call_finder.h"

#include "common/x86/branch.h"

#define CALL_OPCODE 0xe8
#define CALL_BYTES 5
#define SLOT_CALL_OPCODE "\xff\x15" /* call *SLOT(%rip) */
#define SLOT_CALL_BYTES 6

bool *call_finder_instructions(const struct binary *binary, struct address_range range)
{
	size_t available, size = range.end - range.begin;
	const uint8_t *bytes = binary_bytes_at(binary, range.begin, &available);
	bool *begins;

	if (!size || size > available)
		return NULL;
	begins = memory_zeroed(size, sizeof(*begins));
	for (size_t at = 0, length; at < size; at += length) {
		begins[at] = true;
		length = instruction_decode(bytes + at, size - at, 64).size;
		if (!length) {
			free(begins);
			return NULL;
		}
	}
	return begins;
}

static bool is_instruction(struct binary *binary, uint64_t address)
{
	struct address_range range;
	bool *begins = call_finder_function_at(binary, address, &range) ?
			       call_finder_instructions(binary, range) :
			       NULL;
	bool found = begins && begins[address - range.begin];

	free(begins);
	return found;
}

void call_finder_add_sites(struct binary *binary, uint64_t callee, size_t most,
			   struct code_addresses *sites)
{
	size_t count, size;
	const struct segment *segments = binary_segments(binary, &count);

	for (size_t i = 0; i < count; i++) {
		const uint8_t *bytes = binary_bytes_at(binary, segments[i].address, &size), *at;

		if (!segments[i].executable || size < CALL_BYTES)
			continue;
		for (size_t offset = 0;
		     sites->count < most &&
		     (at = memchr(bytes + offset, CALL_OPCODE, size - CALL_BYTES + 1 - offset));
		     offset = (size_t)(at - bytes) + 1) {
			uint64_t site = segments[i].address + (uint64_t)(at - bytes) + CALL_BYTES;
			int32_t displacement;

			memcpy(&displacement, at + 1, sizeof(displacement));
			if (site + (uint64_t)(int64_t)displacement == callee &&
			    is_instruction(binary, site - CALL_BYTES))
				array_push(sites, site);
		}
	}
}

static bool is_among(uint64_t address, const struct code_addresses *addresses)
{
	array_for_each(each, addresses)
		if (*each == address)
			return true;
	return false;
}

void call_finder_add_references(const struct binary *binary, const struct code_addresses *targets,
				size_t most, struct code_addresses *sites)
{
	bool has_low_bits[UINT16_MAX + 1] = { 0 }; /* which rules nearly every place out at once */
	size_t count, size;
	const struct segment *segments = binary_segments(binary, &count);

	array_for_each(target, targets)
		has_low_bits[(uint16_t)*target] = true;
	for (size_t i = 0; i < count && targets->count; i++) {
		const uint8_t *bytes = binary_bytes_at(binary, segments[i].address, &size);
		const uint64_t start = segments[i].address;
		int32_t displacement;

		if (!segments[i].executable)
			continue;
		for (size_t end = sizeof(displacement); end <= size; end++) {
			uint64_t target;

			memcpy(&displacement, bytes + end - sizeof(displacement),
			       sizeof(displacement));
			target = start + end + (uint64_t)(int64_t)displacement;
			if (has_low_bits[(uint16_t)target] && sites->count < most &&
			    is_among(target, targets))
				array_push(sites, start + end);
		}
	}
}

void call_finder_add_slot_sites(struct binary *binary, uint64_t slot, size_t most,
				struct code_addresses *sites)
{
	struct code_addresses references = { 0 };
	size_t available;

	call_finder_add_references(binary, &(struct code_addresses){ &slot, 1, 1 }, SIZE_MAX,
				   &references);
	array_for_each(site, &references) {
		const uint8_t *call = binary_bytes_at(binary, *site - SLOT_CALL_BYTES, &available);

		if (sites->count < most && available >= SLOT_CALL_BYTES &&
		    !memcmp(call, SLOT_CALL_OPCODE, strlen(SLOT_CALL_OPCODE)) &&
		    is_instruction(binary, *site - SLOT_CALL_BYTES))
			array_push(sites, *site);
	}
	array_free(&references);
}
