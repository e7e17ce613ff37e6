// SPDX-License-Identifier: BSD-2-Clause
/*
 * A probe moves ahead, along straight code, to the next emulated instruction. A `ret` is stepped,
 * so the probe for a return lies in the caller.
 *
 * A probe may move ahead only as far as nothing else leads: an entry's would count calls that are
 * none. A return site's may go further, since a hit means nothing without an open call in its slot.
 */
#include "loader/probes/plan.h"

#include "common/x86/branch.h"
#include "common/x86/thunk.h"
#include "loader/probes/amd64/reference_finder.h"
#include "loader/probes/amd64/straight_code.h"
#include "loader/probes/return_finder.h"
#include "loader/processes/usdt_notes.h"
#include "loader/runtimes/convention.h"

#define SLOT_BYTES 8

/* What the code of a calling function does around one return address. */
struct caller_facts {
	struct address_range range;
	bool is_known; /* its bounds are known, and it is valid code */
	bool is_direct; /* the call that ends at the address */
	bool calls_setjmp; /* so control can come back past a call, and leave its slot as it was */
	uint64_t first_join, first_loop; /* at or after the address, or else the function's end */
};

static bool make_probe(const struct binary *binary, enum probe_point point, uint64_t address,
		       struct probe_role role, struct probe *probe)
{
	size_t available;
	const uint8_t *bytes = binary_bytes_at(binary, address, &available);
	/* The kernel refuses a second probe of an instruction unless both name one semaphore. */
	uint64_t semaphore = instruction_decode(bytes, available, 64).is_nop ?
				     usdt_semaphore_at(binary, address) :
				     0;

	*probe = (struct probe){ .point = point,
				 .role = role,
				 .is_stepped = !straight_code_is_emulated(binary, address) };
	if (semaphore)
		binary_address_to_offset(binary, semaphore, &probe->semaphore_offset);
	return binary_address_to_offset(binary, address, &probe->file_offset);
}

/* At `address` itself, but for instructions that must never get a probe. */
static bool make_probe_in_place(const struct binary *binary, enum probe_point point,
				uint64_t address, struct probe_role role, struct probe *probe)
{
	uint64_t safe = address;

	if (!function_points_make_safe(binary, &safe) || safe - address > UINT8_MAX)
		return false;
	role.distance += (uint8_t)(safe - address);
	return make_probe(binary, point, safe, role, probe);
}

bool plan_mark(const struct binary *binary, uint64_t address, uint16_t id, struct probe *probe)
{
	return make_probe_in_place(binary, PROBE_MARK, address, (struct probe_role){ .id = id },
				   probe);
}

static void note_branch(struct binary *binary, struct caller_facts *facts, uint64_t address,
			uint64_t next, const struct instruction *branch)
{
	uint64_t target = next + (uint64_t)(int64_t)branch->displacement;
	const struct symbol *callee;

	if (branch->kind == INSTRUCTION_CALL) {
		callee = binary_symbol_at(binary, target);
		facts->calls_setjmp |= callee && (strstr(callee->name, "setjmp") ||
						  strstr(callee->name, "getcontext"));
	} else if (target >= address &&
		   (branch->kind == INSTRUCTION_JUMP || branch->kind == INSTRUCTION_CONDITIONAL)) {
		if (target < facts->first_join)
			facts->first_join = target;
		/* A jump back is mostly from a rare path that the compiler has moved to the end. */
		if (branch->kind == INSTRUCTION_CONDITIONAL && target < next &&
		    target < facts->first_loop)
			facts->first_loop = target;
	}
}

static struct caller_facts study_caller(struct binary *binary, uint64_t address)
{
	struct caller_facts facts = { 0 };
	bool ends_call = false;
	size_t available;
	const uint8_t *bytes;

	if (!call_finder_function_at(binary, address - 1, &facts.range))
		return facts;
	facts.first_join = facts.first_loop = facts.range.end;
	bytes = binary_bytes_at(binary, facts.range.begin, &available);
	for (size_t at = 0; facts.range.begin + at < facts.range.end;) {
		struct instruction instruction = instruction_decode(bytes + at, available - at, 64);

		if (!instruction.size)
			return facts;
		at += instruction.size;
		note_branch(binary, &facts, address, facts.range.begin + at, &instruction);
		if (facts.range.begin + at != address)
			continue;
		facts.is_direct = instruction.kind == INSTRUCTION_CALL;
		ends_call = facts.is_direct || instruction.kind == INSTRUCTION_INDIRECT_CALL;
	}
	facts.is_known = true;
	if (!ends_call) /* so that no instruction qualifies */
		facts.range.end = 0;
	return facts;
}

/* The registers of the values in one of the convention's lists. */
static uint16_t value_registers(const struct convention *convention, const uint8_t *numbers,
				size_t count)
{
	uint16_t set = 0;

	for (size_t i = 0; i < count - !convention->has_string_lengths; i++)
		set |= straight_code_register_bit(numbers[i]);
	return set;
}

static void keep_fiber(struct way_rules *rules, const struct convention *convention)
{
	if (convention->fibers)
		rules->fiber_register = straight_code_register_bit(convention->registers->fiber);
	rules->kept_registers |= rules->fiber_register;
}

enum site_fitness plan_return_site(struct binary *binary, uint64_t address,
				   const struct plan_options *options, struct probe *probe)
{
	const struct caller_facts caller = study_caller(binary, address);
	const struct convention *convention = convention_at(binary, address - 1);
	struct way_rules rules = { .end = caller.is_known ? caller.range.end : UINT64_MAX,
				   .keeps_strings = options->keeps_result && options->keeps_strings,
				   .passes_pointers = true,
				   .follows_call = true,
				   .avoids_calls = options->avoids_calls };
	struct straight_way way;
	struct probe_role role;
	struct probe_spot spot;
	bool is_cheap, is_joined;

	/* A probe in the middle of an instruction would crash the target. */
	if (!binary_call_ends_at(binary, address))
		return SITE_IS_UNSAFE;
	if (options->keeps_result)
		rules.kept_registers = value_registers(convention, convention->registers->results,
						       CONVENTION_RESULTS);
	keep_fiber(&rules, convention);
	way = straight_code_follow(binary, address, &rules);
	is_cheap = caller.is_known && way.emulated.address &&
		   way.emulated.address <
			   (caller.calls_setjmp ? caller.first_join : caller.first_loop);
	spot = is_cheap ? way.emulated : way.nearest;
	is_joined = !caller.is_known || spot.address >= caller.first_join;
	role = (struct probe_role){ .slot_offset = (int16_t)(spot.stack_growth - SLOT_BYTES),
				    .distance = (uint8_t)(spot.address - address),
				    .is_shared = is_joined || !caller.is_direct,
				    .checks_slot = is_joined || !convention->writes_below_stack };
	if (!spot.address || !make_probe(binary, PROBE_RETURN_SITE, spot.address, role, probe))
		return SITE_IS_UNSAFE;
	probe->follows_pointer_call = !caller.is_direct;
	return is_cheap || !is_joined ? SITE_IS_FIT : SITE_IS_POOR;
}

static uint16_t kept_arguments(const struct convention *convention,
			       const struct plan_options *options)
{
	if (!options->keeps_arguments)
		return 0;
	return value_registers(convention, convention->registers->arguments, CONVENTION_ARGUMENTS);
}

/* The emulated instruction that the function's own code allows to stand for the entry, if any. */
static struct probe_spot cheap_entry(const struct binary *binary,
				     const struct function_point *entry,
				     const struct plan_options *options)
{
	const struct convention *convention = convention_at(binary, entry->address);
	struct way_rules rules = { .end = entry->first_join,
				   .keeps_strings =
					   options->keeps_arguments && options->keeps_strings,
				   .passes_pointers = options->passes_pointers,
				   .avoids_calls = options->avoids_calls };
	struct probe_spot spot;

	rules.kept_registers = kept_arguments(convention, options);
	keep_fiber(&rules, convention);
	spot = straight_code_follow(binary, entry->address, &rules).emulated;
	/* No compiler makes a loop of a function's first push, nor a second label at its start. */
	if (entry->may_join_anywhere && !spot.is_push && !spot.stack_growth &&
	    !straight_code_is_landing_mark(binary, entry->address, spot.address))
		spot.address = 0;
	return spot;
}

/* One entry of a function, between the two steps of its planning. */
struct planned_entry {
	struct function_plan *plan;
	struct probe_spot spot;
};

struct planning {
	struct binary *binary;
	const struct plan_options *options;
	ARRAY(struct planned_entry) entries;
	ARRAY(struct entry_references) references; /* of each of those */
};

/* Plans all but the entries, which wait for the search of the whole file. */
static void plan_inside(struct planning *planning, struct function_plan *plan)
{
	struct function_points points = function_points_of(planning->binary, plan->function);

	plan->leaves_by_jump = points.leaves_by_jump;
	plan->has_all_callers = !convention_of_file(planning->binary)->has_hidden_callers;
	array_for_each(point, &points) {
		struct probe_role role = { .id = plan->id };
		struct entry_references references = { .address = point->address };
		struct probe_spot spot;
		struct probe probe;

		if (point->point == PROBE_ENTRY) {
			spot = cheap_entry(planning->binary, point, planning->options);
			references.last = spot.address ?: point->address;
			call_finder_function_at(planning->binary, point->address, &references.own);
			array_push(&planning->entries, (struct planned_entry){ plan, spot });
			array_push(&planning->references, references);
			continue;
		}
		if (point->point == PROBE_CALL_OF_PART)
			role = (struct probe_role){ plan->id, -SLOT_BYTES,
						    .distance = DIRECT_CALL_BYTES };
		if (!make_probe_in_place(planning->binary, point->point, point->address, role,
					 &probe))
			plan->lacks_entry = true;
		else if (point->point == PROBE_RETURN)
			array_push(&plan->rets, probe);
		else
			array_push(&plan->entries, probe);
	}
	array_free(&points);
}

static void plan_calls(const struct planning *planning, struct function_plan *plan,
		       const struct entry_references *references)
{
	const struct probe_role role = { plan->id, -SLOT_BYTES, .distance = DIRECT_CALL_BYTES };
	struct probe probe;

	array_for_each(end, &references->calls) {
		make_probe(planning->binary, PROBE_CALL, *end - DIRECT_CALL_BYTES, role, &probe);
		probe.callee_distance = (int32_t)(references->address - *end);
		array_push(&plan->entries, probe);
	}
}

static void plan_return_sites(const struct planning *planning, struct function_plan *plan,
			      const struct code_addresses *calls)
{
	struct probe probe;

	array_for_each(end, calls) {
		enum site_fitness fitness =
			plan_return_site(planning->binary, *end, planning->options, &probe);

		if (fitness == SITE_IS_FIT || (fitness == SITE_IS_POOR && plan->leaves_by_jump &&
					       planning->options->takes_poor_sites))
			array_push(&plan->return_sites, probe);
		plan->lacks_return_site |= fitness != SITE_IS_FIT;
	}
}

static bool make_stepped_entry(const struct planning *planning, uint64_t address,
			       struct probe_role role, struct probe *probe)
{
	const struct binary *binary = planning->binary;
	uint64_t safe = address;

	if (!function_points_make_safe(binary, &safe) || safe - address > UINT8_MAX ||
	    !straight_code_keep_registers(
		    binary, address, &safe,
		    kept_arguments(convention_at(binary, address), planning->options)))
		return false;
	role.distance = (uint8_t)(safe - address);
	return make_probe(binary, PROBE_ENTRY, safe, role, probe);
}

static void plan_entry(const struct planning *planning, const struct planned_entry *entry,
		       const struct entry_references *references)
{
	const struct plan_options *options = planning->options;
	const struct probe_spot *spot = &entry->spot;
	struct function_plan *plan = entry->plan;
	struct probe_role role = { .id = plan->id };
	struct probe probe;
	bool are_few = plan->return_sites.count + references->calls.count <= options->most_callers;

	plan->has_all_callers &= are_few && references->calls.count && !references->has_others &&
				 !references->is_entered_midway;
	if (are_few)
		plan_return_sites(planning, plan, &references->calls);
	if (spot->address && !references->is_entered_midway) {
		role.slot_offset = (int16_t)spot->stack_growth;
		role.distance = (uint8_t)(spot->address - references->address);
		make_probe(planning->binary, PROBE_ENTRY, spot->address, role, &probe);
		array_push(&plan->entries, probe);
	} else if (plan->has_all_callers && plan->function->count == 1 && !plan->entries.count &&
		   !options->enters_inside && !options->avoids_calls) {
		plan_calls(planning, plan, references);
	} else if (make_stepped_entry(planning, references->address, role, &probe)) {
		array_push(&plan->entries, probe);
	} else {
		plan->lacks_entry = true;
	}
}

void plan_functions(struct binary *binary, struct function_plan *plans, size_t count,
		    const struct plan_options *options)
{
	struct planning planning = { .binary = binary, .options = options };

	for (size_t i = 0; i < count; i++)
		plan_inside(&planning, &plans[i]);
	reference_finder_search(binary, planning.references.items, planning.references.count);
	for (size_t i = 0; i < planning.entries.count; i++) {
		plan_entry(&planning, &planning.entries.items[i], &planning.references.items[i]);
		array_free(&planning.references.items[i].calls);
	}
	array_free(&planning.entries);
	array_free(&planning.references);
}
