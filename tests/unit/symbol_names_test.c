// SPDX-License-Identifier: BSD-2-Clause
#include "common/elf/names.h"
#include "tests/support/model_checks.h"

static void names_are_demangled(void **state)
{
	static const char *const cases[][2] = {
		{ "main", "main" },
		{ "_ZNK2ns6Parser5parseEPKc", "ns::Parser::parse(char const*) const" },
		{ "_Z3maxIiET_S0_S0_", "max<int>(int, int)" },
		{ "_Z1fv.cold", "f() [clone .cold]" },
		{ "_Znwm@plt", "operator new(unsigned long)@plt" },
		{ "_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write" },
		{ "_RINvNtCs1234_7mycrate3foo3barmE", "mycrate::foo::bar::<u32>" },
		{ "_RNvNtC0_1a1b", "::a::b" },
		{ "_Zbroken", "_Zbroken" },
		{ "a\033[1m\xff", "a\\x1b[1m\\xff" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		char *name = name_demangle(cases[i][0]);

		assert_string_equal(name, cases[i][1]);
		free(name);
	}
}

static void name_that_explodes_stays_mangled(void **state)
{
	char *mangled = memory_string("_Z1f1A1BIS_S_E"), *name;

	/* Each parameter is the one before it, twice. */
	for (const char *digit = "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"; *digit; digit++) {
		name = memory_printf("%sS0_IS%c_S%c_E", mangled, *digit, *digit);
		free(mangled);
		mangled = name;
	}
	name = name_demangle(mangled);
	assert_string_equal(name, mangled);
	free(name);
	free(mangled);
}

static void typed_names_may_leave_out_the_end(void **state)
{
	assert_true(name_matches("ns::f(int) const", "ns::f(int) const"));
	assert_true(name_matches("ns::f(void (*)(int)) const &", "ns::f"));
	assert_true(name_matches("A::operator()(int)", "A::operator()"));
	assert_true(name_matches("text[abi:cxx11]<int>(int)", "text"));
	assert_true(name_matches("f.constprop.0.isra.0", "f"));
	assert_true(name_matches("f(int) [clone .isra.0]", "f(int)"));
	assert_false(name_matches("f(int) [clone .cold]", "f"));
	assert_false(name_matches("f.part.0", "f"));
	assert_true(name_is_entry_of("f(int) [clone .part.0] [clone .isra.0]", "f"));
	assert_true(name_is_entry_of("_Z1fi.constprop.0", "_Z1fi"));
	assert_false(name_is_entry_of("f.part.0.cold", "f"));
	assert_false(name_matches("f()::{lambda()#1}::operator()() const", "f"));
	assert_false(name_matches("f@plt", "f"));
	assert_false(name_matches("main.serve", "main"));
	assert_false(name_matches("fib", "fi"));
}

static void typed_names_may_leave_out_template_arguments(void **state)
{
	const char *name = "app::Codec<std::pair<int, char> >::parse<(1>2)>(std::vector<int>&)";

	assert_true(name_matches(name, "app::Codec::parse"));
	assert_true(name_matches(name, "app::Codec<>::parse"));
	assert_true(name_matches(name, "app::Codec<std::pair<int,char>>::parse"));
	assert_true(name_matches(name, "app::Codec::parse(std::vector &)"));
	assert_false(name_matches(name, "app::Codec<int>::parse"));
	assert_false(name_matches(name, "app::Codec"));
	assert_true(name_matches("A<int>::operator<(A<int>)", "A::operator<"));
	assert_false(name_matches("A<int>::operator<<(A<int>)", "A::operator<"));
	assert_true(name_matches("mycrate::bar::<fn() -> u32>", "mycrate::bar"));
	assert_false(name_matches("f(unsigned int)", "f(unsignedint)"));
}

static void cold_parts_are_known(void **state)
{
	assert_true(name_is_cold_part("f.cold") && name_is_cold_part("_Z1fv.part.0.cold.1"));
	assert_false(name_is_cold_part("cold") || name_is_cold_part("main.coldStart"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(names_are_demangled),
		cmocka_unit_test(name_that_explodes_stays_mangled),
		cmocka_unit_test(typed_names_may_leave_out_the_end),
		cmocka_unit_test(typed_names_may_leave_out_template_arguments),
		cmocka_unit_test(cold_parts_are_known),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
