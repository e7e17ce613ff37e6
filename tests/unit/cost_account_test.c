// SPDX-License-Identifier: BSD-2-Clause
/* Runs the account against a simulated target, whose true cost and calls are known. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "common/clock.h"
#include "include/probes.h"
#include "loader/probes/cost_account.h"
#include "loader/probes/hit_cost.h"

#define STEP_NS NS_PER_MS
#define TICK_STEPS 100
#define SHARE 0.05

struct target {
	double cpus; /* how many it keeps busy */
	double work_ns, cost_ns; /* of each call; the second as BPF counts it */
	double cold_factor; /* the true cost over that */
	int delay_steps; /* from an overdraft until the probes are gone */
};

struct outcome {
	double own_ns, cost_ns, probed_calls, unprobed_calls;
	struct call_estimate estimate;
};

static struct outcome run(struct target target, int seconds)
{
	struct cost_interval interval = { .is_probed = true };
	struct outcome outcome = { 0 };
	struct cost_account account;
	int overdrawn_steps = 0;

	cost_account_init(&account, SHARE);
	for (int step = 1; step <= seconds * 1000; step++) {
		const bool is_probed = interval.is_probed;
		const double cost_ns = is_probed ? target.cost_ns : 0;
		const double calls =
			target.cpus * STEP_NS / (target.work_ns + target.cold_factor * cost_ns);

		outcome.own_ns += calls * target.work_ns;
		outcome.cost_ns += calls * cost_ns * target.cold_factor;
		*(is_probed ? &outcome.probed_calls : &outcome.unprobed_calls) += calls;
		interval.length_ns += STEP_NS;
		interval.cpu_ns += (uint64_t)(target.cpus * STEP_NS);
		interval.cost_ns += (uint64_t)(calls * cost_ns);
		interval.calls += is_probed ? (uint64_t)calls : 0;
		if (step % TICK_STEPS && interval.cost_ns <= cost_account_room_ns(&account))
			continue;
		cost_account_add(&account, &interval);
		interval = (struct cost_interval){ .is_probed = is_probed };
		if (!is_probed) {
			interval.is_probed = cost_account_has_saved(&account);
		} else if (cost_account_is_overdrawn(&account) &&
			   overdrawn_steps++ >= target.delay_steps) {
			cost_account_end_burst(&account);
			interval.is_probed = false;
			overdrawn_steps = 0;
		}
	}
	outcome.estimate = cost_account_estimate(&account);
	return outcome;
}

static void hits_stay_within_the_share_but_for_one_burst(void **state)
{
	static const struct target targets[] = {
		{ 1, 700, 3200, HIT_COLD_FACTOR, 0 },  { 1, 700, 3200, 1.2, 0 },
		{ 1, 700, 3200, HIT_COLD_FACTOR, 50 }, { 0.2, 700, 3200, HIT_COLD_FACTOR, 3 },
		{ 32, 2, 30000, HIT_COLD_FACTOR, 3 },  { 4, 50000, 3200, HIT_COLD_FACTOR, 3 },
	};

	for (size_t i = 0; i < sizeof(targets) / sizeof(*targets); i++) {
		const struct outcome outcome = run(targets[i], 60);
		const double burst_ns =
			SHARE * NS_PER_S + targets[i].cpus * STEP_NS * (targets[i].delay_steps + 1);

		assert_in_range(outcome.cost_ns, SHARE * outcome.own_ns / 4,
				SHARE * outcome.own_ns + burst_ns);
	}
}

static void probes_within_the_share_stay(void **state)
{
	assert_int_equal(
		run((struct target){ 8, 100000, 3200, HIT_COLD_FACTOR, 0 }, 10).unprobed_calls, 0);
	/* It nearly always sleeps, and they take most of the rest. */
	assert_int_equal(run((struct target){ 0.004, 700, 3200, 1, 0 }, 10).unprobed_calls, 0);
}

static void an_estimate_is_close_or_says_that_it_is_low(void **state)
{
	const struct outcome mild = run((struct target){ 4, 20000, 3200, 1.3, 2 }, 20);
	const struct outcome hot = run((struct target){ 1, 700, 3200, 1.3, 2 }, 20);

	assert_in_range(mild.estimate.count, 0.9 * mild.unprobed_calls, mild.unprobed_calls);
	assert_false(mild.estimate.is_low);
	assert_in_range(hot.estimate.count, hot.unprobed_calls / 3, hot.unprobed_calls);
	assert_true(hot.estimate.is_low);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(hits_stay_within_the_share_but_for_one_burst),
		cmocka_unit_test(probes_within_the_share_stay),
		cmocka_unit_test(an_estimate_is_close_or_says_that_it_is_low),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
