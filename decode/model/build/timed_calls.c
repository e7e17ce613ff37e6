// SPDX-License-Identifier: BSD-2-Clause
/* Builds each thread's list of the calls that the probes of --calls timed. */
#include "decode/model/build/internal.h"

uint32_t timed_calls_keep(struct trace_builder *builder, const struct record *record)
{
	const struct record_timed_call *body = &record->timed_call;
	uint32_t index = (uint32_t)builder->timed_calls.count;

	array_push(&builder->timed_calls,
		   (struct timed_call){ .begin_ns = MIN(body->begin_ns, record->time_ns),
					.end_ns = record->time_ns,
					.address = body->address,
					.probe_ns = body->probe_ns,
					.called_ns = body->called_ns,
					.order = index,
					.begin_cpu = (uint16_t)body->begin_cpu,
					.end_cpu = (uint16_t)record->cpu,
					.begun = (uint8_t)body->begun,
					.ended = (uint8_t)body->ended });
	return index;
}

void timed_calls_add_untimed(struct trace *trace, const struct record *record)
{
	struct record_untimed_function function = record->untimed_function;

	function.name = trace_intern_printable(trace, function.name ?: "");
	function.reason = trace_intern_printable(trace, function.reason ?: "");
	array_push(&trace->untimed_functions, function);
}

void timed_calls_place(struct trace_builder *builder, uint32_t call_index, struct thread *thread)
{
	struct timed_call call = builder->timed_calls.items[call_index];
	struct trace *trace = builder->trace;

	if (trace->start.circular && call.end_ns < trace->begin_ns)
		return;
	/*
	 * Nothing is known of the thread's waits before the trace. But a streamed call, which came
	 * in while the previous recording was being closed, is in no other, and must count here.
	 */
	if (trace->start.circular && call.begin_ns < trace->begin_ns) {
		if (call.begun != TIMED_RESUMED)
			call.called_ns = call.begin_ns;
		call.begun = TIMED_RESUMED;
		call.begin_ns = trace->begin_ns;
	}
	call.probe_ns = MIN(call.probe_ns, call.end_ns - call.begin_ns);
	array_push(&thread->calls, call);
	trace->timed_calls++;
}

static int compare_calls(const void *left, const void *right)
{
	const struct timed_call *a = left, *b = right;

	if (a->begin_ns != b->begin_ns)
		return COMPARE(a->begin_ns, b->begin_ns);
	/* One probe can resume a call, end it and begin the next, which is then not its caller. */
	if ((a->begun == TIMED_RESUMED) != (b->begun == TIMED_RESUMED))
		return a->begun == TIMED_RESUMED ? -1 : 1;
	return COMPARE(b->end_ns, a->end_ns) ?: COMPARE(b->order, a->order);
}

void timed_calls_finish(struct trace *trace)
{
	array_for_each(thread, &trace->threads)
		array_sort(&(*thread)->calls, compare_calls);
}
