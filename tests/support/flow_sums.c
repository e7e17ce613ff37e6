// SPDX-License-Identifier: BSD-2-Clause
#include "tests/support/flow_sums.h"

#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/param.h>

#include <cmocka.h>

struct checked_row {
	struct call_cost self, total;
	uint64_t calls, max_depth, first_seen, open_frames;
};

/* A digest of one function's durations, on all threads. */
struct checked_durations {
	uint64_t count, sum_of_squares;
};

struct checked_frame {
	struct call_cost at_entry, in_callees;
	uint64_t path; /* a hash of its function and its callers' */
};

struct checked_thread {
	ARRAY(struct checked_row) rows; /* by function index */
	ARRAY(struct checked_frame) frames;
	uint64_t functions_seen;
	struct call_cost by_path; /* a digest: the own cost of each call, times its path */
};

struct checked_flow {
	struct checked_thread *threads;
	ARRAY(struct checked_durations) durations; /* by function index; under `durations_lock` */
	struct flow_totals totals;
	uint64_t summed_calls;
};

static pthread_mutex_t durations_lock = PTHREAD_MUTEX_INITIALIZER;

static void take_durations(void *context, const struct call_duration *durations, size_t count)
{
	struct checked_flow *flow = context;

	pthread_mutex_lock(&durations_lock);
	for (const struct call_duration *added = durations; added < durations + count; added++) {
		while (flow->durations.count <= added->function_index)
			array_push(&flow->durations, (struct checked_durations){ 0 });

		struct checked_durations *digest = &flow->durations.items[added->function_index];

		digest->count += added->calls;
		digest->sum_of_squares += added->calls * added->ns * added->ns;
	}
	pthread_mutex_unlock(&durations_lock);
}

static struct checked_row *row_of(struct checked_thread *thread, const struct function *function)
{
	while (thread->rows.count <= function->index)
		array_push(&thread->rows, (struct checked_row){ 0 });

	struct checked_row *row = &thread->rows.items[function->index];

	if (!row->first_seen)
		row->first_seen = ++thread->functions_seen;
	return row;
}

static void add(struct call_cost *sum, uint64_t ns, uint64_t instructions)
{
	sum->ns += ns;
	sum->instructions += instructions;
}

static uint64_t top_path(const struct checked_thread *thread)
{
	return thread->frames.count ? thread->frames.items[thread->frames.count - 1].path : 1;
}

static uint64_t path_to(uint64_t caller, const struct function *function)
{
	return (caller ^ function->index) * 0x9e3779b97f4a7c15 + 1;
}

static void add_paths(struct checked_thread *thread, const struct call_sums *sums)
{
	uint64_t *paths = memory_zeroed(sums->path_count + 1, sizeof(*paths));

	paths[0] = top_path(thread);
	for (size_t i = 0; i < sums->path_count; i++) {
		const struct path_sum *sum = &sums->paths[i];
		uint64_t path = paths[i + 1] = path_to(paths[sum->caller], sum->function);

		assert_true(sum->caller <= i);
		add(&thread->by_path, sum->self.ns * path, sum->self.instructions * path);
	}
	free(paths);
}

static void add_to_caller(struct checked_thread *thread, uint64_t ns, uint64_t instructions)
{
	if (thread->frames.count)
		add(&thread->frames.items[thread->frames.count - 1].in_callees, ns, instructions);
}

static void leave(struct checked_flow *flow, struct checked_thread *thread,
		  const struct event *event)
{
	struct checked_frame frame = thread->frames.items[--thread->frames.count];
	struct checked_row *row = row_of(thread, event->function);
	uint64_t ns = event->time_ns - frame.at_entry.ns;
	uint64_t instructions = event->instructions - frame.at_entry.instructions;

	add_to_caller(thread, ns, instructions);
	add(&row->self, ns - frame.in_callees.ns, instructions - frame.in_callees.instructions);
	add(&thread->by_path, (ns - frame.in_callees.ns) * frame.path,
	    (instructions - frame.in_callees.instructions) * frame.path);
	if (!--row->open_frames)
		add(&row->total, ns, instructions);
	row->calls++;
	row->max_depth = MAX(row->max_depth, event->depth);
	take_durations(flow, &(struct call_duration){ ns, event->function->index, 1 }, 1);
}

static uint64_t add_sums(struct checked_thread *thread, const struct call_sums *sums)
{
	uint64_t calls = 0;

	for (size_t i = 0; i < sums->function_count; i++) {
		const struct function_sum *sum = &sums->functions[i];
		struct checked_row *row = row_of(thread, sum->function);

		add(&row->self, sum->self.ns, sum->self.instructions);
		if (!row->open_frames)
			add(&row->total, sum->total.ns, sum->total.instructions);
		row->calls += sum->calls;
		row->max_depth = MAX(row->max_depth, thread->frames.count + sum->max_depth);
		calls += sum->calls;
	}
	add_paths(thread, sums);
	return calls;
}

static void assert_no_wait(const struct event *calls)
{
	array_for_each(wait, &calls->thread->waits)
		assert_true(MAX(wait->begin_ns, calls->time_ns) >=
			    MIN(wait->end_ns, calls->time_ns + calls->callee_ns));
}

static int take(void *context, const struct event *events, size_t count)
{
	struct checked_flow *flow = context;

	for (const struct event *event = events; event < events + count; event++) {
		if (!event->thread)
			continue;

		struct checked_thread *thread = &flow->threads[event->thread->index];

		if (event->kind == EVENT_ENTER) {
			uint64_t path = path_to(top_path(thread), event->function);

			row_of(thread, event->function)->open_frames++;
			array_push(&thread->frames,
				   (struct checked_frame){
					   .at_entry = { event->time_ns, event->instructions },
					   .path = path });
			assert_int_equal(event->depth, thread->frames.count);
		} else if (event->kind == EVENT_LEAVE) {
			leave(flow, thread, event);
		} else if (event->kind == EVENT_CALLS) {
			assert_no_wait(event);
			add_to_caller(thread, event->callee_ns, event->callee_instructions);
			flow->summed_calls += event->sums ? add_sums(thread, event->sums) : 0;
		}
	}
	return 0;
}

static struct checked_flow run(const struct trace *trace, struct flow_options options,
			       enum flow_detail detail)
{
	struct checked_flow flow = { .threads = memory_zeroed(trace->threads.count,
							      sizeof(*flow.threads)) };

	options.detail = detail;
	options.quiet = options.sums_paths = true;
	options.durations = (struct duration_sink){ take_durations, &flow };
	assert_int_equal(
		flow_run(trace, &options, &(struct event_sink){ take, &flow }, &flow.totals), 0);
	return flow;
}

uint64_t flow_sums_check(const struct trace *trace, struct flow_options options)
{
	struct checked_flow calls = run(trace, options, FLOW_CALLS);
	struct checked_flow sums = run(trace, options, FLOW_SUMS);

	assert_memory_equal(&calls.totals, &sums.totals, sizeof(calls.totals));
	for (size_t i = 0; i < trace->threads.count; i++) {
		struct checked_thread *one = &calls.threads[i], *other = &sums.threads[i];

		assert_memory_equal(&one->by_path, &other->by_path, sizeof(one->by_path));
		assert_int_equal(one->rows.count, other->rows.count);
		if (one->rows.count)
			assert_memory_equal(one->rows.items, other->rows.items,
					    one->rows.count * sizeof(struct checked_row));
		array_free(&one->rows);
		array_free(&one->frames);
		array_free(&other->rows);
		array_free(&other->frames);
	}
	assert_int_equal(calls.durations.count, sums.durations.count);
	if (calls.durations.count)
		assert_memory_equal(calls.durations.items, sums.durations.items,
				    calls.durations.count * sizeof(struct checked_durations));
	array_free(&calls.durations);
	array_free(&sums.durations);
	free(calls.threads);
	free(sums.threads);
	return sums.summed_calls;
}
