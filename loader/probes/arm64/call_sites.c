// SPDX-License-Identifier: BSD-2-Clause
/* The searches of call_finder.h and code_steps.h. Every aligned word of code is an instruction. */
#include "common/arm64/instructions.h"
#include "loader/probes/call_finder.h"
#include "loader/probes/code_steps.h"

#define ZERO_REGISTER 31
#define MOST_STEPS_TO_CALL 8 /* from the load of a slot's page */

typedef bool site_test(struct code_place place, const void *context, uint64_t *site);

static void add_sites(const struct binary *binary, site_test *test, const void *context,
		      size_t most, struct code_addresses *sites)
{
	size_t count;
	const struct segment *segments = binary_segments(binary, &count);
	uint64_t site;

	for (size_t i = 0; i < count; i++) {
		struct code_place place = binary_code_at(binary, segments[i].address);

		for (; segments[i].executable && place.after >= A64_BYTES && sites->count < most;
		     place.at += A64_BYTES, place.after -= A64_BYTES, place.address += A64_BYTES)
			if (test(place, context, &site))
				array_push(sites, site);
	}
}

static uint64_t target_of(struct code_place place, struct a64_instruction branch)
{
	return place.address + (uint64_t)(int64_t)branch.displacement;
}

/* Constants share the code's segment, so a site that gets a probe must lie in a function. */
static void add_call_sites(struct binary *binary, site_test *test, const void *context, size_t most,
			   struct code_addresses *sites)
{
	struct code_addresses matches = { 0 };
	struct address_range function;

	add_sites(binary, test, context, SIZE_MAX, &matches);
	array_for_each(site, &matches)
		if (sites->count < most &&
		    call_finder_function_at(binary, *site - A64_BYTES, &function))
			array_push(sites, *site);
	array_free(&matches);
}

static bool calls(struct code_place place, const void *callee, uint64_t *site)
{
	const struct a64_instruction branch = a64_decode(a64_word(place.at));

	*site = place.address + A64_BYTES;
	return branch.kind == A64_CALL && target_of(place, branch) == *(const uint64_t *)callee;
}

void call_finder_add_sites(struct binary *binary, uint64_t callee, size_t most,
			   struct code_addresses *sites)
{
	add_call_sites(binary, calls, &callee, most, sites);
}

/*
 * If `place` loads the page of a slot, and the next branch goes through what is then loaded from
 * that, as with -fno-plt: returns the slot, and sets `*end` to the address after the branch.
 */
static uint64_t slot_called_from(struct code_place place, uint64_t *end, bool *is_call)
{
	const uint32_t page = a64_word(place.at);
	uint32_t loaded = ZERO_REGISTER;
	uint64_t slot = 0;

	if (!a64_is_adrp(page))
		return 0;
	for (size_t at = A64_BYTES;
	     at <= (size_t)MOST_STEPS_TO_CALL * A64_BYTES && at + A64_BYTES <= place.after;
	     at += A64_BYTES) {
		const uint32_t word = a64_word(place.at + at), base = word >> 5 & 31;
		const enum a64_kind kind = a64_decode(word).kind;

		if (kind) {
			*end = place.address + at + A64_BYTES;
			*is_call = kind == A64_INDIRECT_CALL;
			return (*is_call || kind == A64_INDIRECT_JUMP) && base == loaded ? slot : 0;
		}
		if (!slot && a64_is_load(word) && base == (page & 31)) {
			slot = a64_page_of(page, place.address) + a64_load_offset(word);
			loaded = word & 31;
		}
	}
	return 0;
}

static bool calls_by_slot(struct code_place place, const void *slot, uint64_t *site)
{
	bool is_call = false;

	return slot_called_from(place, site, &is_call) == *(const uint64_t *)slot && is_call;
}

void call_finder_add_slot_sites(struct binary *binary, uint64_t slot, size_t most,
				struct code_addresses *sites)
{
	add_call_sites(binary, calls_by_slot, &slot, most, sites);
}

static bool refers(struct code_place place, const void *context, uint64_t *site)
{
	const struct a64_instruction branch = a64_decode(a64_word(place.at));
	const struct code_addresses *targets = context;
	uint64_t target;

	*site = place.address + A64_BYTES;
	target = branch.kind == A64_CALL || branch.kind == A64_JUMP ?
			 target_of(place, branch) :
			 slot_called_from(place, site, &(bool){ false });
	for (size_t i = 0; target && i < targets->count; i++)
		if (targets->items[i] == target)
			return true;
	return false;
}

void call_finder_add_references(const struct binary *binary, const struct code_addresses *targets,
				size_t most, struct code_addresses *sites)
{
	if (targets->count)
		add_sites(binary, refers, targets, most, sites);
}

/* The slot through which the branch at `address` goes, or 0. */
static uint64_t slot_of_branch(const struct binary *binary, uint64_t address)
{
	for (uint64_t back = 2; back <= MOST_STEPS_TO_CALL; back++) {
		const struct code_place place = binary_code_at(binary, address - back * A64_BYTES);
		uint64_t end = 0;
		uint64_t slot = place.after < A64_BYTES ?
					0 :
					slot_called_from(place, &end, &(bool){ false });

		if (slot && end == address + A64_BYTES)
			return slot;
	}
	return 0;
}

/* movz, movk and a move between registers. The flags of mmap need no other form of constant. */
static void note_argument(uint32_t word, uint64_t *arguments)
{
	const uint32_t to = word & 31, shift = (word >> 21 & 3) * 16;
	const uint64_t part = (uint64_t)(word >> 5 & 0xffff) << shift;

	if (to >= STEP_ARGUMENTS)
		return;
	if ((word & 0x7f800000) == 0x52800000)
		arguments[to] = part;
	else if ((word & 0x7f800000) == 0x72800000 && arguments[to] != UNKNOWN_ARGUMENT)
		arguments[to] = (arguments[to] & ~(0xffffULL << shift)) | part;
	else if ((word & 0x7fe0ffe0) == 0x2a0003e0)
		arguments[to] = (word >> 16 & 31) == ZERO_REGISTER ? 0 : UNKNOWN_ARGUMENT;
}

struct code_step code_step_at(const struct binary *binary, uint64_t address,
			      uint64_t arguments[STEP_ARGUMENTS])
{
	const struct code_place place = binary_code_at(binary, address);
	struct code_step step = { 0 };
	struct a64_instruction branch;
	uint32_t word, sum;

	if (place.after < A64_BYTES)
		return step;
	word = a64_word(place.at);
	sum = place.after < 2UL * A64_BYTES ? 0 : a64_word(place.at + A64_BYTES);
	branch = a64_decode(word);
	step.next = address + A64_BYTES;
	note_argument(word, arguments);
	if (branch.kind == A64_CALL || branch.kind == A64_JUMP)
		step.target = target_of(place, branch);
	else if (branch.kind == A64_INDIRECT_CALL || branch.kind == A64_INDIRECT_JUMP)
		step.target = slot_of_branch(binary, address);
	/* adrp and add. Constants share the code's segment, so a string passes for code too. */
	step.has_constant = a64_is_adrp(word);
	step.constant = a64_page_of(word, address) +
			((sum & 0xffc00000) == 0x91000000 ? sum >> 10 & 0xfff : 0);
	return step;
}
