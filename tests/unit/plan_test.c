// SPDX-License-Identifier: BSD-2-Clause
/* Where the probes of tests/workloads/probe-shapes.c go, and where they must not. */
#include <fcntl.h>

#include "common/file.h"
#include "loader/probes/plan.h"
#include "tests/support/model_checks.h"

static struct binary *binary;
static struct function_matches function;
static struct function_plan plan;

static int open_workload(void **state)
{
	char *path = memory_printf("%s/probe-shapes", getenv("WORKLOADS"));
	int fd = file_open_regular(AT_FDCWD, path, FILE_ANYWHERE);
	int error = binary_open(fd, NULL, &binary);

	file_close(&fd);
	free(path);
	return error;
}

static int close_workload(void **state)
{
	plan_free(&plan);
	binary_close(binary);
	return 0;
}

/* Plans the function, and returns its first entry's probe. */
static const struct probe *plan_with(const char *name, struct plan_options options)
{
	function = function_lookup(binary, name);
	assert_int_equal(function.count, 1);
	plan_free(&plan);
	plan = (struct function_plan){ .function = &function, .id = 7 };
	options.most_callers = options.most_callers ?: 16;
	plan_functions(binary, &plan, 1, &options);
	assert_true(plan.entries.count);
	assert_int_equal(plan.entries.items[0].role.id, 7);
	return plan.entries.items;
}

static const struct probe *plan_of(const char *name)
{
	return plan_with(name, (struct plan_options){ 0 });
}

static void assert_moved(const struct probe *entry, int distance, int slot_offset)
{
	assert_int_equal(entry->point, PROBE_ENTRY);
	assert_false(entry->is_stepped);
	assert_int_equal(entry->role.distance, distance);
	assert_int_equal(entry->role.slot_offset, slot_offset);
}

static void assert_stays(const struct probe *entry)
{
	assert_int_equal(entry->point, PROBE_ENTRY);
	assert_true(entry->is_stepped);
	assert_int_equal(entry->role.distance, 0);
}

static void an_entry_moves_to_the_next_emulated_instruction(void **state)
{
	assert_moved(plan_of("marked"), 4, 0);
	assert_moved(plan_of("framed"), 6, 24);
}

static void it_passes_no_place_that_is_reached_otherwise(void **state)
{
	assert_stays(plan_of("looping"));
	assert_stays(plan_of("shared"));
}

static void it_passes_arguments_and_pointers_only_if_allowed(void **state)
{
	assert_moved(plan_of("clobbering"), 4, 0);
	assert_stays(plan_with("clobbering", (struct plan_options){ .keeps_arguments = true }));
	assert_stays(plan_of("reading"));
	assert_moved(plan_with("reading", (struct plan_options){ .passes_pointers = true }), 4, 0);
}

static void it_passes_no_store_where_a_string_is_captured(void **state)
{
	struct plan_options options = { .keeps_arguments = true,
					.keeps_result = true,
					.enters_inside = true };

	assert_moved(plan_with("erasing", options), 7, 0);
	assert_int_equal(plan.return_sites.items[0].role.distance, 3);
	options.keeps_strings = true;
	assert_stays(plan_with("erasing", options));
	assert_int_equal(plan.return_sites.items[0].role.distance, 0);
}

static void what_kernels_misread_gets_no_probe_and_changes_no_argument(void **state)
{
	const struct plan_options options = { .keeps_arguments = true };

	assert_int_equal(plan_of("swapping")->role.distance, 2);
	assert_moved(plan_of("masking"), 5, 0);
	assert_stays(plan_with("masking", options));
	plan_free(&plan);
	function = function_lookup(binary, "converting");
	plan = (struct function_plan){ .function = &function };
	plan_functions(binary, &plan, 1, &options);
	assert_true(plan.lacks_entry);
}

static void calls_stand_for_an_entry_that_nothing_else_reaches(void **state)
{
	assert_int_equal(plan_of("leaf")->point, PROBE_CALL);
	assert_int_equal(plan_of("twin")->point, PROBE_CALL);
	assert_int_equal(plan.entries.count, 2);
	assert_int_equal(plan.return_sites.items[0].file_offset, plan.entries.items[1].file_offset);
	assert_stays(plan_with("twin", (struct plan_options){ .most_callers = 1 }));
	assert_stays(plan_with("twin", (struct plan_options){ .enters_inside = true }));
	assert_stays(plan_with("twin", (struct plan_options){ .avoids_calls = true }));
	assert_stays(plan_of("jumped_to"));
	assert_stays(plan_of("fallen_into"));
}

static void callers_are_all_known_unless_the_address_is_taken(void **state)
{
	plan_of("ordinary");
	assert_true(plan.has_all_callers);
	assert_int_equal(plan.return_sites.count, 1);
	assert_false(plan.return_sites.items[0].is_stepped);
	plan_of("pointed_to");
	assert_false(plan.has_all_callers);
	plan_of("main");
	assert_false(plan.has_all_callers);
}

static void a_return_site_stays_out_of_a_loop_and_away_from_setjmp(void **state)
{
	plan_of("rare");
	assert_true(plan.lacks_return_site);
	plan_of("seldom");
	assert_true(plan.return_sites.items[0].role.is_shared);
	plan_of("escaping");
	array_for_each(site, &plan.return_sites)
		assert_false(site->role.is_shared);
}

static void no_probe_is_planned_where_no_call_ends(void **state)
{
	const uint64_t twice = function_lookup(binary, "twice").items[0]->address;
	const struct plan_options options = { 0 };
	struct probe probe;

	for (uint64_t at = 0; at <= 12; at++)
		assert_int_equal(plan_return_site(binary, twice + at, &options, &probe),
				 at == 6 || at == 11 ? SITE_IS_FIT : SITE_IS_UNSAFE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_entry_moves_to_the_next_emulated_instruction),
		cmocka_unit_test(it_passes_no_place_that_is_reached_otherwise),
		cmocka_unit_test(it_passes_arguments_and_pointers_only_if_allowed),
		cmocka_unit_test(it_passes_no_store_where_a_string_is_captured),
		cmocka_unit_test(what_kernels_misread_gets_no_probe_and_changes_no_argument),
		cmocka_unit_test(calls_stand_for_an_entry_that_nothing_else_reaches),
		cmocka_unit_test(callers_are_all_known_unless_the_address_is_taken),
		cmocka_unit_test(a_return_site_stays_out_of_a_loop_and_away_from_setjmp),
		cmocka_unit_test(no_probe_is_planned_where_no_call_ends),
	};

	return cmocka_run_group_tests(tests, open_workload, close_workload);
}
