// SPDX-License-Identifier: BSD-2-Clause
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "decode/views/shared/histogram.h"

static void few_values_are_exact(void **state)
{
	struct histogram histogram = { 0 };

	assert_int_equal(histogram_percentile(&histogram, 50), 0);
	for (uint64_t i = HISTOGRAM_EXACT_VALUES; i; i--)
		histogram_add(&histogram, i * 1000003);
	assert_int_equal(histogram_percentile(&histogram, 50), 500 * 1000003);
	assert_int_equal(histogram_percentile(&histogram, 99), 990 * 1000003);
	assert_int_equal(histogram.max, 1000 * 1000003);
	histogram_free(&histogram);
}

static void many_values_are_within_a_percent_in_bounded_memory(void **state)
{
	const uint64_t count = 200000;
	struct histogram histogram = { 0 };

	/* Each of 1 to `count` once, cubed, in an order that widens the range both ways. */
	for (uint64_t i = 0; i < count; i++) {
		uint64_t root = count / 2 + (i % 2 ? (i + 1) / 2 : -(i / 2));

		histogram_add(&histogram, root * root * root);
	}
	for (uint64_t rank = 1; rank <= count; rank += rank / 7 + 1) {
		uint64_t exact = rank * rank * rank;

		assert_in_range(histogram_at_rank(&histogram, rank), exact - exact / 100,
				exact + exact / 100);
	}
	histogram_add(&histogram, 0);
	histogram_add(&histogram, UINT64_MAX);
	assert_int_equal(histogram_at_rank(&histogram, 1), 0);
	assert_in_range(histogram.bucket_count, 1, 64 << HISTOGRAM_PRECISION_BITS);
	histogram_free(&histogram);
}

static void a_cutoff_keeps_nearly_as_many_as_allowed(void **state)
{
	const uint64_t count = 50000;
	struct histogram histogram = { 0 };

	for (uint64_t i = 1; i <= count; i++)
		histogram_add(&histogram, i);
	assert_int_equal(histogram_cutoff(&histogram, count), 0);
	for (uint64_t most = 1; most < count; most += 97) {
		uint64_t lowest = count - most + 1;

		assert_in_range(histogram_cutoff(&histogram, most), lowest, lowest + lowest / 8);
	}
	histogram_free(&histogram);
}

static void irrelevant_values_do_not_change_a_cutoff(void **state)
{
	struct histogram all = { 0 }, some = { 0 };
	uint64_t least = 0, random = 1;

	for (int i = 0; i < 20000; i++) {
		random = random * 6364136223846793005 + 1442695040888963407;

		uint64_t value = random >> 50;

		histogram_add(&all, value);
		if (value >= least)
			histogram_add(&some, value);
		if (i % 100)
			continue;
		least = histogram_least_relevant(&some, 300);
		assert_int_equal(histogram_cutoff(&some, 300), histogram_cutoff(&all, 300));
		assert_true(least <= histogram_cutoff(&all, 300));
	}
	assert_true(some.count < all.count / 5);
	histogram_free(&all);
	histogram_free(&some);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(few_values_are_exact),
		cmocka_unit_test(many_values_are_within_a_percent_in_bounded_memory),
		cmocka_unit_test(a_cutoff_keeps_nearly_as_many_as_allowed),
		cmocka_unit_test(irrelevant_values_do_not_change_a_cutoff),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
