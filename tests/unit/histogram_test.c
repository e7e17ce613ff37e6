// SPDX-License-Identifier: BSD-2-Clause
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "common/memory.h"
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

static void add_unordered(struct histogram *histogram, uint64_t first, uint64_t end)
{
	for (uint64_t i = first; i < end; i++)
		histogram_add_many(histogram, i * 7919 % 613 * (i / 500 * 99 + 1), 1 + i % 2);
}

static void moved_values_count_as_if_added(void **state)
{
	static const uint64_t sizes[] = { 0, 1, 300, 366, 367, 2000 };

	for (size_t i = 0; i < ARRAY_SIZE(sizes) * ARRAY_SIZE(sizes); i++) {
		uint64_t middle = sizes[i / ARRAY_SIZE(sizes)];
		uint64_t end = middle + sizes[i % ARRAY_SIZE(sizes)];
		struct histogram all = { 0 }, one = { 0 }, other = { 0 };

		add_unordered(&all, 0, end);
		add_unordered(&one, 0, middle);
		add_unordered(&other, middle, end);
		histogram_move(&one, &other);
		assert_int_equal(other.count, 0);
		assert_int_equal(one.count, end + end / 2);
		assert_int_equal(one.max, all.max);
		for (uint64_t rank = 1, last = 0; rank <= all.count; rank += 7) {
			uint64_t value = histogram_at_rank(&one, rank);

			assert_int_equal(value, histogram_at_rank(&all, rank));
			assert_true(value >= last);
			last = value;
		}
		histogram_free(&all);
		histogram_free(&one);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(few_values_are_exact),
		cmocka_unit_test(many_values_are_within_a_percent_in_bounded_memory),
		cmocka_unit_test(a_cutoff_keeps_nearly_as_many_as_allowed),
		cmocka_unit_test(irrelevant_values_do_not_change_a_cutoff),
		cmocka_unit_test(moved_values_count_as_if_added),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
