// SPDX-License-Identifier: BSD-2-Clause
/* The table of conventions, and C's. */
#include "loader/runtimes/convention.h"

#include "common/memory.h"
#include "include/arch.h"

extern const struct convention_finder go_convention_finder;

static const struct convention_finder *const finders[] = {
	&go_convention_finder,
};

_Static_assert(ARRAY_SIZE(finders) < MAX_CONVENTIONS, "BPF has no room for a convention");

const struct convention convention_of_c = {
	.name = "C",
	.registers =
		&(const struct convention_registers){ .arguments = { NATIVE_ARGUMENT_REGISTERS },
						      .results = { REGISTER_RESULT } },
};

const struct convention *convention_of_file(const struct binary *binary)
{
	const struct convention *found = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(finders) && !found; i++)
		found = finders[i]->of_file(binary);
	return found ?: &convention_of_c;
}

unsigned int convention_number_at(const struct binary *binary, uint64_t address)
{
	for (unsigned int i = 0; i < ARRAY_SIZE(finders); i++)
		if (finders[i]->at(binary, address))
			return i + 1;
	return 0;
}

const struct convention *convention_at(const struct binary *binary, uint64_t address)
{
	unsigned int number = convention_number_at(binary, address);

	return number ? finders[number - 1]->at(binary, address) : &convention_of_c;
}

struct convention_places convention_places_of(const struct convention *convention)
{
	const struct convention_registers *registers = convention->registers;
	struct convention_places places = { .has_string_lengths = convention->has_string_lengths };

	for (size_t i = 0; i < CONVENTION_ARGUMENTS; i++)
		places.arguments[i] = native_register_offset(registers->arguments[i]);
	for (size_t i = 0; i < CONVENTION_RESULTS; i++)
		places.results[i] = native_register_offset(registers->results[i]);
	if (convention->fibers) {
		places.has_fibers = true;
		places.fiber = native_register_offset(registers->fiber);
		places.stack_top = convention->fibers->stack_top_offset;
	}
	return places;
}
