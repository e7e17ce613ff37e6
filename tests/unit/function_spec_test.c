// SPDX-License-Identifier: BSD-2-Clause
#include <errno.h>
#include <sys/user.h>

#include "loader/processes/function_search.h"
#include "loader/processes/usdt_operands.h"
#include "tests/support/model_checks.h"

#define PLACE(name) offsetof(struct user_regs_struct, name)

static bool spec_matches(const char *text, enum spec_kind kind, const char *name)
{
	struct function_spec spec;
	struct failure failure;
	bool matches;

	assert_int_equal(function_spec_parse(text, &spec, &failure), 0);
	assert_int_equal(spec.kind, kind);
	matches = function_search_matches(&spec, name);
	function_spec_free(&spec);
	return matches;
}

static void stars_of_a_name_are_no_wildcards(void **state)
{
	assert_true(spec_matches("f(char const*)", SPEC_NAME, "_Z1fPKc"));
	assert_true(spec_matches("A::operator*", SPEC_NAME, "_ZN1AmlEi"));
	assert_true(spec_matches("A::operator[]", SPEC_NAME, "_ZN1AixEi"));
	assert_true(spec_matches("main.F[go.shape.int]", SPEC_NAME, "main.F[go.shape.int]"));
	assert_true(spec_matches("main.(*Server).Run", SPEC_NAME, "main.(*Server).Run"));
	assert_true(spec_matches("main.(*Server).*", SPEC_GLOB, "main.(*Server).Run"));
	assert_false(spec_matches("main.(*Server).*", SPEC_GLOB, "main.(*WebServer).Run"));
}

static void globs_find_clones_but_no_cold_parts(void **state)
{
	assert_true(spec_matches("*ead", SPEC_GLOB, "read.isra.0"));
	assert_false(spec_matches("r*", SPEC_GLOB, "read.cold"));
	assert_true(spec_matches("max<*>", SPEC_GLOB, "_Z3maxIiET_S0_S0_"));
	assert_true(spec_matches("_Z3max*", SPEC_GLOB, "_Z3maxIiET_S0_S0_"));
}

static void a_module_may_have_plus_signs(void **state)
{
	struct function_spec spec;
	struct failure failure;

	assert_int_equal(function_spec_parse(" libstdc++.so.6+0xA0b ", &spec, &failure), 0);
	assert_string_equal(spec.library, "libstdc++.so.6");
	assert_int_equal(spec.address, 0xa0b);
	function_spec_free(&spec);
}

static void broken_specs_are_refused(void **state)
{
	static const char *const texts[] = {
		"",	 " ",	   "f@",    "@",       "+0x10",
		"m+0xg", "0x1000", "usdt:", "usdt:p:", "uprobe:/bin/sh:f"
	};
	struct function_spec spec;
	struct failure failure;

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		assert_int_equal(function_spec_parse(texts[i], &spec, &failure), -EINVAL);
}

static void lists_keep_the_commas_of_a_name(void **state)
{
	assert_int_equal(function_spec_length("A<B, C>::f(int, int),g"), 20);
	assert_int_equal(function_spec_length("A::operator<<,g"), 13);
}

static int parse_operand(const char *arguments, size_t index, struct usdt_operand *operand)
{
	struct failure failure;

	return usdt_operand_parse(NULL, &(struct usdt_site){ .arguments = arguments }, index,
				  operand, &failure);
}

static void assert_operand(const char *arguments, size_t index, struct usdt_operand expected)
{
	struct usdt_operand operand;

	assert_int_equal(parse_operand(arguments, index, &operand), 0);
	assert_memory_equal(&operand, &expected, sizeof(operand));
}

static void rare_operands_are_read(void **state)
{
	assert_operand(
		"1@%ch", 0,
		(struct usdt_operand){
			.base = PLACE(rcx), .base_scale = 1, .bytes = 1, .skipped_bits = 8 });
	assert_operand("%r10", 0,
		       (struct usdt_operand){ .base = PLACE(r10), .base_scale = 1, .bytes = 8 });
	assert_operand("8@(%rax, %rbx) -2@0x10(,%r9,8)", 1,
		       (struct usdt_operand){ .constant = 16,
					      .index = PLACE(r9),
					      .index_scale = 8,
					      .bytes = 2,
					      .is_signed = true,
					      .is_in_memory = true });
}

static void other_operands_are_refused(void **state)
{
	static const char *const texts[] = {
		"",	   "8@",	   "3@%rax",	"16@%rax", "8@%xmm0",
		"8f@%rax", "8@%fs:(%rax)", "8@8(%rip)", "8@(%rax", "8@(%rax,%rbx,3)"
	};
	struct usdt_operand operand;

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		assert_int_equal(parse_operand(texts[i], 0, &operand), -EINVAL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(stars_of_a_name_are_no_wildcards),
		cmocka_unit_test(globs_find_clones_but_no_cold_parts),
		cmocka_unit_test(a_module_may_have_plus_signs),
		cmocka_unit_test(broken_specs_are_refused),
		cmocka_unit_test(lists_keep_the_commas_of_a_name),
		cmocka_unit_test(rare_operands_are_read),
		cmocka_unit_test(other_operands_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
