// SPDX-License-Identifier: BSD-2-Clause
#include "tests/support/flow_lists.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

struct ended_call {
	uint64_t function_index, depth, begin, length;
};

struct thread_calls {
	ARRAY(uint64_t) entered; /* when each open frame began */
	ARRAY(struct ended_call) ended; /* in that order, without the short ones */
	uint64_t all_calls;
};

struct collected_calls {
	struct flow_options options;
	struct thread_calls *threads;
	struct flow_totals totals;
	uint64_t listed_calls;
};

static void add_list(struct thread_calls *thread, const struct event *event)
{
	const struct call_list *list = event->list;

	assert_int_equal(event->depth, thread->entered.count);
	thread->all_calls += list->all_calls;
	for (const struct listed_call *call = list->calls; call < list->calls + list->count; call++)
		array_push(&thread->ended,
			   (struct ended_call){ call->function_index,
						event->depth + call->depth - list->base_depth + 1,
						list->base_ns + call->begin_ns, call->ns });
}

static void take_event(struct collected_calls *collected, const struct event *event)
{
	struct thread_calls *thread = &collected->threads[event->thread->index];
	uint64_t now = collected->options.lists_instructions ? event->instructions : event->time_ns;

	if (event->kind == EVENT_ENTER) {
		array_push(&thread->entered, now);
	} else if (event->kind == EVENT_LEAVE) {
		uint64_t begin = thread->entered.items[--thread->entered.count];

		thread->all_calls++;
		if (now - begin >= *collected->options.min_listed_ns)
			array_push(&thread->ended,
				   (struct ended_call){ event->function->index, event->depth, begin,
							now - begin });
	} else if (event->kind == EVENT_CALLS) {
		add_list(thread, event);
		collected->listed_calls += event->list->all_calls;
	}
}

static int take(void *context, const struct event *events, size_t count)
{
	for (const struct event *event = events; event < events + count; event++)
		if (event->thread)
			take_event(context, event);
	return 0;
}

static struct collected_calls collect(const struct trace *trace, struct flow_options options,
				      enum flow_detail detail)
{
	struct collected_calls collected = {
		options, .threads = memory_zeroed(trace->threads.count, sizeof(struct thread_calls))
	};

	options.detail = detail;
	assert_int_equal(flow_run(trace, &options, &(struct event_sink){ take, &collected },
				  &collected.totals),
			 0);
	return collected;
}

static uint64_t compare(const struct trace *trace, bool by_instructions, uint64_t min_length)
{
	_Atomic uint64_t min_listed_ns = min_length;
	struct flow_options options = { .jobs = 2,
					.quiet = true,
					.lists_instructions = by_instructions,
					.min_listed_ns = &min_listed_ns };
	struct collected_calls calls = collect(trace, options, FLOW_CALLS);
	struct collected_calls lists = collect(trace, options, FLOW_LISTS);

	assert_memory_equal(&calls.totals, &lists.totals, sizeof(calls.totals));
	for (size_t i = 0; i < trace->threads.count; i++) {
		struct thread_calls *one = &calls.threads[i], *other = &lists.threads[i];

		assert_int_equal(one->all_calls, other->all_calls);
		assert_int_equal(one->ended.count, other->ended.count);
		if (one->ended.count)
			assert_memory_equal(one->ended.items, other->ended.items,
					    one->ended.count * sizeof(struct ended_call));
		array_free(&one->entered);
		array_free(&one->ended);
		array_free(&other->entered);
		array_free(&other->ended);
	}
	free(calls.threads);
	free(lists.threads);
	return lists.listed_calls;
}

uint64_t flow_lists_check(const struct trace *trace)
{
	compare(trace, true, 10);
	return compare(trace, false, 0);
}
