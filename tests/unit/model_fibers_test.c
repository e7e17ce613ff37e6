// SPDX-License-Identifier: BSD-2-Clause
/* What is known of a fiber's time, from records that may be missing. */
#include <stdio.h>

#include "decode/model/fibers.h"
#include "tests/support/model_checks.h"

#define BEGIN START_AT(10, .start.has_scheduling = true)
#define FIBER(what, time, thread, which, ...)                                                 \
	RECORD_OF(FIBER, time, 100, thread, .fiber.event = FIBER_##what, .fiber.id = (which), \
		  __VA_ARGS__)
#define HIT(time, thread, which, seen, followed) \
	FIBER(HITS, time, thread, which, .fiber.seen_ns = (seen), .fiber.followed_ns = (followed))

/* The spans of the trace's Nth fiber, such as "10-20:running@101". */
static const char *spell(const struct trace *trace, size_t index)
{
	static const char *const states[] = { "", "running", "parked", "runnable" };
	static char text[256];
	int length = 0;

	text[1] = '\0';
	array_for_each(span, &trace->fibers->all.items[index]->spans)
		length += snprintf(text + length, sizeof(text) - length, " %lu-%lu:%s@%u",
				   span->begin_ns, span->end_ns, states[span->state],
				   span->thread ? span->thread->tid : 0);
	return text + 1;
}

static void fiber_moves_between_threads(void **state)
{
	const struct trace *trace = MODEL_OF(
		BEGIN, FIBER(PARKS, 20, 101, 1, .fiber.words = "select"), FIBER(RUNS, 22, 101, 2, ),
		FIBER(IS_READY, 30, 101, 1, .fiber.source = FIBER_BY_FIBER, .fiber.other = 2),
		FIBER(RUNS, 35, 102, 1, ), FIBER(ENDS, 40, 102, 1, ), END_AT(50));
	const struct fiber_span *park = &trace->fibers->all.items[0]->spans.items[1];

	assert_string_equal(
		spell(trace, 0),
		"10-20:running@101 20-30:parked@101 30-35:runnable@102 35-40:running@102");
	assert_string_equal(spell(trace, 1), "10-22:runnable@101 22-50:running@101");
	assert_string_equal(park->reason, "select");
	assert_ptr_equal(park->waker, fibers_running_at(trace, park->waker_thread, 30));
	assert_null(fibers_running_at(trace, park->waker_thread, 21));
}

static void sleep_ends_when_it_is_due(void **state)
{
	const struct trace *trace =
		MODEL_OF(BEGIN, FIBER(PARKS, 10, 101, 1, .fiber.due_ns = 20),
			 FIBER(IS_READY, 30, 101, 1, .fiber.source = FIBER_BY_TIMER),
			 FIBER(RUNS, 31, 101, 1, ), END_AT(31));

	assert_string_equal(spell(trace, 0), "10-20:parked@101 20-31:runnable@101");
}

static void records_that_disagree_leave_their_time_unknown(void **state)
{
	const struct trace *trace =
		MODEL_OF(BEGIN, FIBER(RUNS, 10, 101, 1, ), FIBER(PARKS, 20, 102, 1, ),
			 FIBER(RUNS, 30, 101, 1, ), FIBER(RUNS, 40, 101, 2, ), END_AT(50));

	assert_string_equal(spell(trace, 0), "");
}

static void loss_takes_the_spans_that_it_touches(void **state)
{
	const struct trace *trace =
		MODEL_OF(BEGIN, FIBER(PARKS, 20, 101, 1, ), FIBER(IS_READY, 40, 101, 1, ),
			 RECORD_OF(LOSS, 35, 0, 0, .loss = { "fiber", 3, 25 }), END_AT(50));

	assert_string_equal(spell(trace, 0), "10-20:running@101 40-50:runnable@0");
}

static void birth_makes_another_fiber_of_an_id(void **state)
{
	const struct trace *trace =
		MODEL_OF(BEGIN, FIBER(ENDS, 20, 101, 1, ), FIBER(RUNS, 20, 101, 2, ),
			 FIBER(IS_BORN, 30, 101, 1, .fiber.other = 2), END_AT(50));

	assert_string_equal(spell(trace, 0), "10-20:running@101");
	assert_string_equal(spell(trace, 2), "30-50:runnable@0");
	assert_ptr_equal(trace->fibers->all.items[2]->creator, trace->fibers->all.items[1]);
}

static void silence_means_running_only_while_it_was_followed(void **state)
{
	assert_string_equal(spell(MODEL_OF(BEGIN, HIT(50, 101, 1, 50, 30), END_AT(50)), 0),
			    "30-50:running@101");
	assert_string_equal(spell(MODEL_OF(BEGIN, HIT(50, 101, 1, 50, 0), END_AT(50)), 0), "");
	/* A stuck call may have parked before the history begins. */
	assert_string_equal(spell(MODEL_OF(BEGIN, HIT(50, 101, 1, 5, 1), END_AT(50)), 0), "");
}

static void pause_has_the_cause_of_its_first_record(void **state)
{
	const struct trace *trace =
		MODEL_OF(BEGIN, FIBER(RESUMES_ALL, 15, 101, 0, ), FIBER(PAUSES_ALL, 20, 101, 0, ),
			 FIBER(PAUSES_ALL, 21, 101, 0, .fiber.source = FIBER_BY_COLLECTOR),
			 FIBER(RESUMES_ALL, 30, 101, 0, ), HIT(50, 101, 1, 50, 1), END_AT(50));
	const struct fiber_group *group = trace->fibers->all.items[0]->group;

	assert_int_equal(group->pauses.count, 1);
	assert_int_equal(group->pauses.items[0].begin_ns, 20);
	assert_int_equal(group->pauses.items[0].end_ns, 30);
	assert_false(group->pauses.items[0].is_for_collector);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(fiber_moves_between_threads),
		cmocka_unit_test(sleep_ends_when_it_is_due),
		cmocka_unit_test(records_that_disagree_leave_their_time_unknown),
		cmocka_unit_test(loss_takes_the_spans_that_it_touches),
		cmocka_unit_test(birth_makes_another_fiber_of_an_id),
		cmocka_unit_test(silence_means_running_only_while_it_was_followed),
		cmocka_unit_test(pause_has_the_cause_of_its_first_record),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
