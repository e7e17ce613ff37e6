// SPDX-License-Identifier: BSD-2-Clause
/* Long C++ and Rust names, shortened. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include "common/memory.h"
#include "decode/views/shared/short_name.h"

#include <cmocka.h>

static void assert_and_free(char *text, const char *expected)
{
	assert_string_equal(text, expected);
	free(text);
}

static void each_level_leaves_out_more(void **state)
{
	static const char *const names[][4] = {
		{ "int app::Codec<std::vector<int> >::parse<char>(char*) const",
		  "app::Codec<std::vector<int> >::parse", "app::Codec<>::parse", "Codec<>::parse" },
		{ "example.com/app/store/v2.(*DB).Get", "example.com/app/store/v2.(*DB).Get",
		  "example.com/app/store/v2.(*DB).Get", "store/v2.(*DB).Get" },
		{ "a::(anonymous namespace)::B<int>::run(int) [clone .cold]",
		  "a::(anonymous namespace)::B<int>::run", "a::B<>::run", "B<>::run" },
		{ "n::Set<int>::operator<(n::Set<int> const&)", "n::Set<int>::operator<",
		  "n::Set<>::operator<", "Set<>::operator<" },
		{ "n::f(int, char)::{lambda(int)#1}::operator()(int) const",
		  "n::f(int, char)::{lambda(int)#1}::operator()", "n::f()::{lambda}::operator()",
		  "{lambda}::operator()" },
		{ "<alloc::vec::Vec<T,A> as core::ops::drop::Drop>::drop",
		  "<alloc::vec::Vec<T,A> as core::ops::drop::Drop>::drop",
		  "alloc::vec::Vec<>::drop", "Vec<>::drop" },
		{ "m::Call<fn(u8) -> u8>::run::{{closure}}",
		  "m::Call<fn(u8) -> u8>::run::{{closure}}", "m::Call<>::run::{{closure}}",
		  "run::{{closure}}" },
		{ "operator new(unsigned long)", "operator new", "operator new", "operator new" },
		{ "main.(*Server).run", "main.(*Server).run", "main.(*Server).run",
		  "main.(*Server).run" },
		{ "<module>", "<module>", "<module>", "<module>" },
		{ "f.<locals>.g", "f.<locals>.g", "f.<locals>.g", "f.<locals>.g" },
		{ "f.<locals>.<lambda>", "f.<locals>.<lambda>", "f.<locals>.<lambda>",
		  "f.<locals>.<lambda>" },
		{ "libc.so.6+0x1234", "libc.so.6+0x1234", "libc.so.6+0x1234", "libc.so.6+0x1234" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		for (enum brevity level = BREVITY_BARE; level <= BREVITY_NO_NAMESPACE; level++)
			assert_and_free(short_name_of(names[i][0], level), names[i][1 + level]);
}

static void the_longest_form_that_fits_is_chosen(void **state)
{
	const char *name = "app::Codec<int>::parse(char*)";

	assert_and_free(short_name_fit(name, 29), name);
	assert_and_free(short_name_fit(name, 28), "app::Codec<int>::parse");
	assert_and_free(short_name_fit(name, 21), "app::Codec<>::parse");
	assert_and_free(short_name_fit(name, 18), "Codec<>::parse");
	assert_and_free(short_name_fit(name, 10), "Codec<>...");
	assert_and_free(short_name_fit("größergrößer", 8), "größe...");
}

/* Names come from untrusted files. Every short text over these pieces must stay in bounds. */
static void unbalanced_names_never_grow(void **state)
{
	static const char *const pieces[] = { "<", ">",	 "(",	 ")",	    "::",
					      " ", "->", " as ", "{lambda", "operator" };
	const size_t count = ARRAY_SIZE(pieces);

	for (size_t number = 0; number < count * count * count * count; number++) {
		char *name = memory_printf("%s%s%s%s", pieces[number % count],
					   pieces[number / count % count],
					   pieces[number / count / count % count],
					   pieces[number / count / count / count]);
		char *text = short_name_of(name, BREVITY_NO_NAMESPACE);

		assert_in_range(strlen(text), 0, strlen(name));
		free(text);
		free(name);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_level_leaves_out_more),
		cmocka_unit_test(the_longest_form_that_fits_is_chosen),
		cmocka_unit_test(unbalanced_names_never_grow),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
