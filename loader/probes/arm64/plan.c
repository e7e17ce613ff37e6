// SPDX-License-Identifier: BSD-2-Clause
/*
 * On arm64 the kernel emulates every branch, `ret` among them, and steps a function's usual first
 * instruction (arch/arm64/kernel/probes/decode-insn.c). So each probe stays at its own point, and
 * callers get probes only for a function that can leave by a jump. At each of those points the
 * stack pointer is as it was before the call, and the return address is in the link register.
 */
#include "loader/probes/plan.h"

#include "common/arm64/instructions.h"
#include "loader/probes/call_finder.h"
#include "loader/probes/return_finder.h"

#define SLOT_OFFSET (-8)

static bool make_probe(const struct binary *binary, enum probe_point point, uint64_t address,
		       struct probe_role role, struct probe *probe)
{
	uint32_t word;

	if (!function_points_make_safe(binary, &address))
		return false;
	word = a64_word(binary_code_at(binary, address).at);
	*probe = (struct probe){ .point = point, .role = role };
	probe->role.slot_offset = SLOT_OFFSET;
	probe->is_stepped = !a64_decode(word).kind && (word & 0x1f000000) != 0x10000000; /* adr */
	return binary_address_to_offset(binary, address, &probe->file_offset);
}

bool plan_mark(const struct binary *binary, uint64_t address, uint16_t id, struct probe *probe)
{
	return make_probe(binary, PROBE_MARK, address, (struct probe_role){ .id = id }, probe);
}

enum site_fitness plan_return_site(struct binary *binary, uint64_t address,
				   const struct plan_options *options, struct probe *probe)
{
	/* Other paths may lead here too, but only a return leaves the link register at it. */
	const struct probe_role role = { .is_shared = true, .checks_slot = true };

	if (!binary_call_ends_at(binary, address) ||
	    !make_probe(binary, PROBE_RETURN_SITE, address, role, probe))
		return SITE_IS_UNSAFE;
	probe->follows_pointer_call =
		a64_decode(a64_word(binary_code_at(binary, address - A64_BYTES).at)).kind !=
		A64_CALL;
	return SITE_IS_FIT;
}

static void plan_inside(struct binary *binary, struct function_plan *plan)
{
	struct function_points points = function_points_of(binary, plan->function);

	plan->leaves_by_jump = points.leaves_by_jump;
	plan->lacks_return_site = true; /* so that the `rets` stay */
	array_for_each(point, &points) {
		const struct probe_role role = {
			.id = plan->id,
			.distance = point->point == PROBE_CALL_OF_PART ? A64_BYTES : 0,
		};
		struct probe probe;

		if (!make_probe(binary, point->point, point->address, role, &probe))
			plan->lacks_entry = true;
		else if (point->point == PROBE_RETURN)
			array_push(&plan->rets, probe);
		else
			array_push(&plan->entries, probe);
	}
	array_free(&points);
}

/* The entry of a function that can leave by a jump. */
struct sought_entry {
	uint64_t address;
	struct function_plan *plan;
};

static int compare_entries(const void *a, const void *b)
{
	return COMPARE(((const struct sought_entry *)a)->address,
		       ((const struct sought_entry *)b)->address);
}

static void plan_callers(struct binary *binary, const struct segment *segment,
			 const struct sought_entry *entries, size_t count,
			 const struct plan_options *options)
{
	const struct code_place code = binary_code_at(binary, segment->address);

	for (size_t at = 0; at + A64_BYTES <= code.after; at += A64_BYTES) {
		const struct a64_instruction call = a64_decode(a64_word(code.at + at));
		const uint64_t address = code.address + at;
		const struct sought_entry *entry;
		struct probe probe;

		if (call.kind != A64_CALL)
			continue;
		entry = bsearch(
			&(struct sought_entry){ .address = address +
							   (uint64_t)(int64_t)call.displacement },
			entries, count, sizeof(*entries), compare_entries);
		/* A constant can look like a call, so it must lie in a function. */
		if (!entry ||
		    !call_finder_function_at(binary, address, &(struct address_range){ 0 }))
			continue;
		if (entry->plan->return_sites.count < options->most_callers &&
		    plan_return_site(binary, address + A64_BYTES, options, &probe) == SITE_IS_FIT)
			array_push(&entry->plan->return_sites, probe);
	}
}

void plan_functions(struct binary *binary, struct function_plan *plans, size_t count,
		    const struct plan_options *options)
{
	ARRAY(struct sought_entry) entries = { 0 };
	size_t segment_count;
	const struct segment *segments = binary_segments(binary, &segment_count);

	for (struct function_plan *plan = plans; plan < plans + count; plan++) {
		plan_inside(binary, plan);
		for (size_t i = 0; plan->leaves_by_jump && i < plan->function->count; i++)
			array_push(&entries, (struct sought_entry){
						     plan->function->items[i]->address, plan });
	}
	array_sort(&entries, compare_entries);
	for (size_t i = 0; entries.count && i < segment_count; i++)
		if (segments[i].executable)
			plan_callers(binary, &segments[i], entries.items, entries.count, options);
	array_free(&entries);
}
