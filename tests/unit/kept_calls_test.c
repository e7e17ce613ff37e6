// SPDX-License-Identifier: BSD-2-Clause
/* The calls that a timeline keeps must be those that a second pass with --min-duration gives. */
#include <setjmp.h>
#include <stdarg.h>

#include "decode/views/filter/stages.h"
#include "decode/views/timeline/kept_calls.h"

#include <cmocka.h>

#define THREADS 3
#define FUNCTIONS 50
#define MAX_DEPTH 12

struct made_calls {
	struct trace trace;
	struct thread threads[THREADS], *pointers[THREADS];
	struct function functions[FUNCTIONS];
	struct event now[THREADS]; /* with the depth of each */
	uint64_t random;
};

/* A thread's events must be the same and in the same order, however threads interleave. */
struct digests {
	uint64_t of_thread[THREADS], count;
};

static int digest(void *context, const struct event *events, size_t count)
{
	struct digests *digests = context;

	for (const struct event *event = events; event < events + count; event++) {
		uint64_t *sum = &digests->of_thread[event->thread->index];
		const uint64_t facts[] = { event->time_ns, event->kind, event->flags,
					   event->kind == EVENT_PTWRITE ? event->payload :
									  event->depth,
					   event->function ? event->function->index : 0 };

		for (size_t i = 0; i < ARRAY_SIZE(facts); i++)
			*sum = (*sum ^ facts[i]) * 0x100000001b3;
	}
	digests->count += count;
	return 0;
}

static struct made_calls *made_calls_new(void)
{
	struct made_calls *made = memory_new(struct made_calls);

	for (uint32_t i = 0; i < THREADS; i++) {
		made->threads[i].index = i;
		made->now[i].thread = made->pointers[i] = &made->threads[i];
	}
	for (uint32_t i = 0; i < FUNCTIONS; i++)
		made->functions[i].index = i;
	made->trace.threads.items = made->pointers;
	made->trace.threads.count = THREADS;
	return made;
}

/* Times pass 2^32 many times over. With `only_leaves`, the thread must have a frame. */
static struct event next_event(struct made_calls *made, uint32_t thread, bool only_leaves)
{
	struct event *now = &made->now[thread];

	made->random = made->random * 6364136223846793005 + 1442695040888963407;
	now->time_ns += made->random >> 50;

	struct event event = *now;
	uint32_t roll = (uint16_t)(made->random >> 30);

	if (!only_leaves && roll < 50) {
		event.kind = EVENT_PTWRITE;
		event.payload = made->random;
		return event;
	}
	event.kind = only_leaves || now->depth > roll % MAX_DEPTH ? EVENT_LEAVE : EVENT_ENTER;
	event.depth = event.kind == EVENT_ENTER ? ++now->depth : now->depth--;
	event.function = &made->functions[event.depth * (thread + 1)];
	event.flags = roll % 5 ? 0 : EVENT_NOT_CALLED;
	return event;
}

/* Returns whether `count` events fit, under a cutoff that rises to `min_ns`. */
static bool check(size_t count, uint64_t min_ns)
{
	struct made_calls *made = made_calls_new();
	struct kept_calls *kept = kept_calls_new(&made->trace);
	struct digests expected = { 0 }, played = { 0 };
	struct event_sink filter = { digest, &expected };
	struct duration_stage *stage = duration_stage_new(&made->trace, min_ns ?: 1, &filter);
	bool fits = true;

	for (size_t i = 0; fits && i < count + (size_t)THREADS * MAX_DEPTH; i++) {
		uint32_t thread = (i < count ? i / 37 : i) % THREADS;

		if (i >= count && !made->now[thread].depth)
			continue;

		struct event event = next_event(made, thread, i >= count);

		filter.take(filter.context, &event, 1);
		fits = kept_calls_add(kept, &event, 1, i < count / 2 ? 0 : min_ns / 2);
	}
	if (fits) {
		assert_int_equal(
			kept_calls_play(kept, min_ns, &(struct event_sink){ digest, &played }), 0);
		assert_memory_equal(&played, &expected, sizeof(played));
		assert_in_range(played.count, count / 100, count * 9 / 10);
	}
	duration_stage_free(stage);
	kept_calls_free(kept);
	free(made);
	return fits;
}

static void short_calls_are_dropped_under_a_rising_cutoff(void **state)
{
	assert_true(check(100000, 20000));
}

static void a_full_store_is_sifted_and_goes_on(void **state)
{
	assert_true(check(11000000, 60000));
}

static void too_many_long_calls_are_refused(void **state)
{
	assert_false(check(7000000, 0));
}

/* A list of calls that last from 0 to 999 ns. Its time is its number. */
static struct event list_event(const struct made_calls *made, struct call_list *list,
			       uint32_t number)
{
	static struct listed_call calls[1000];

	for (uint32_t i = 0; i < ARRAY_SIZE(calls); i++)
		calls[i] = (struct listed_call){ number % FUNCTIONS, .ns = i, .depth = 3 };
	*list = (struct call_list){ calls, number, ARRAY_SIZE(calls), ARRAY_SIZE(calls), 3 };
	return (struct event){ .thread = &made->threads[number % THREADS],
			       .list = list,
			       .kind = EVENT_CALLS };
}

static int check_lists(void *context, const struct event *events, size_t count)
{
	uint32_t *number = context;

	for (const struct event *event = events; event < events + count; event++, ++*number) {
		const struct call_list *list = event->list;

		assert_int_equal(event->thread->index, *number % THREADS);
		assert_int_equal(list->base_ns, *number);
		assert_int_equal(list->base_depth, 3);
		assert_int_equal(list->count, 10);
		assert_int_equal(list->calls[0].ns, 990);
		assert_int_equal(list->calls[9].function_index, *number % FUNCTIONS);
	}
	return 0;
}

static void lists_are_sifted_too(void **state)
{
	struct made_calls *made = made_calls_new();
	struct kept_calls *kept = kept_calls_new(&made->trace);
	uint32_t played = 0, count = 4000;
	struct call_list list;

	/* Without the cutoff, the last quarter would not fit. */
	for (uint32_t i = 0; i < count; i++) {
		struct event event = list_event(made, &list, i);

		assert_true(kept_calls_add(kept, &event, 1, i < 3100 ? 0 : 500));
	}
	assert_int_equal(kept_calls_play(kept, 990, &(struct event_sink){ check_lists, &played }),
			 0);
	assert_int_equal(played, count);
	kept_calls_free(kept);
	free(made);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(short_calls_are_dropped_under_a_rising_cutoff),
		cmocka_unit_test(a_full_store_is_sifted_and_goes_on),
		cmocka_unit_test(too_many_long_calls_are_refused),
		cmocka_unit_test(lists_are_sifted_too),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
