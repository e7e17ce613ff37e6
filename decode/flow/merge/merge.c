// SPDX-License-Identifier: BSD-2-Clause
/*
 * The merge, and flow_run(). A thread moves from CPU to CPU, so its runs are spread over several
 * streams, but its call stack needs them in order. The merge reads all CPUs' streams side by side,
 * always takes the earliest decoded run, and gives it to its thread's state. A per-thread stream is
 * in order already, and is read by itself. All of this runs on the caller's thread.
 */
#include "decode/flow/flow.h"

#include <sys/param.h>

#include "decode/flow/merge/diagnostics.h"
#include "decode/flow/stacks/outer_frames.h"
#include "decode/flow/stream_heap.h"
#include "decode/flow/workers/pool.h"

#define CACHE_LINE_BYTES 64

/* The merge's place in one stream. */
struct stream_reader {
	const struct stream *stream;
	struct unit_cursor at; /* its `unit` is NULL before the first and after the last */
	size_t logged_bytes; /* how many of the unit's are taken */
	const struct slice *slice; /* of the last decoded run */
};

struct flow {
	struct flow_config config;
	char apart[2 * CACHE_LINE_BYTES]; /* the workers read `config`, while the rest is written */
	struct pool *pool;
	struct diagnostics *diagnostics;
	struct flow_totals *totals;

	/* By thread index, made when first needed. The last is for runs without a thread. */
	struct thread_state **states;
	size_t state_count;
	struct event_buffer output;
};

static struct thread_state *thread_state_of(struct flow *flow, const struct thread *thread)
{
	struct thread_state **state = &flow->states[thread ? thread->index : flow->state_count - 1];

	if (!*state) {
		*state = memory_new(struct thread_state);
		(*state)->trace = flow->config.trace;
		(*state)->options = &flow->config.options;
		(*state)->has_uprobes = flow->config.has_uprobes;
		(*state)->stack.output = &flow->output;
		(*state)->stack.now.thread = thread;
	}
	return *state;
}

/* Passes on the unit's debug log, up to byte `end`. */
static void log_up_to(struct flow *flow, struct stream_reader *reader, size_t end)
{
	if (end <= reader->logged_bytes)
		return;
	diagnostics_add_log(flow->diagnostics, reader->stream,
			    reader->at.unit->log + reader->logged_bytes, end - reader->logged_bytes,
			    !reader->logged_bytes);
	reader->logged_bytes = end;
}

/* Fetches units until the reader has a decoded run to take, or the stream ends. */
static void fill_reader(struct flow *flow, struct stream_reader *reader)
{
	while (!reader->at.unit || reader->at.next_run == reader->at.unit->decoded_runs.count) {
		if (reader->at.unit) {
			log_up_to(flow, reader, reader->at.unit->log_size);
			flow->totals->refused_bytes += reader->at.unit->refused_bytes;
			diagnostics_add_progress(flow->diagnostics,
						 reader->at.unit->end - reader->at.unit->begin);
		}
		reader->at.unit = pool_next(flow->pool, reader->stream->index);
		reader->at.next_run = reader->at.next_span = reader->logged_bytes = 0;
		if (!reader->at.unit)
			return;
	}
}

static bool is_overflow(const struct decoded_run *decoded)
{
	return decoded->reason == REASON_OVERFLOW ||
	       (decoded->reason == REASON_RECORDED_GAP && decoded->gap_cause == GAP_OVERRUN);
}

/* Closes the thread's frames, and gives the event. */
static void take_gap_or_error(struct flow *flow, struct thread_state *state,
			      const struct stream *stream, const struct decoded_run *decoded)
{
	struct gap_or_error gap_or_error = { diagnostics_reason_text(decoded), stream,
					     decoded->offset, decoded->attribution.end_ns,
					     is_overflow(decoded) };
	bool is_error = decoded->kind == DECODED_ERROR;

	if (decoded->is_repeat && !state->has_trace)
		return;
	thread_state_cut(state);
	state->has_trace = false;
	/* A thread's time never runs backwards. The state without a thread serves all streams. */
	if (!state->stack.now.thread || state->stack.now.time_ns < decoded->attribution.begin_ns)
		state->stack.now.time_ns = decoded->attribution.begin_ns;
	if (gap_or_error.end_ns == TIME_NEVER || gap_or_error.end_ns < state->stack.now.time_ns)
		gap_or_error.end_ns = state->stack.now.time_ns;

	struct event *event =
		call_stack_add_event(&state->stack, is_error ? EVENT_ERROR : EVENT_GAP, 0);

	event->gap_or_error = &gap_or_error;
	event->address = decoded->start.address;
	flow->totals->errors += is_error;
	flow->totals->gaps += decoded->is_loss && !decoded->is_repeat;
	if (is_error)
		diagnostics_add_error(flow->diagnostics, event, decoded);
	/* The event points to this function's `gap_or_error`, so the sink must get it now. */
	event_buffer_flush(&flow->output);
}

static void take_lone_ptwrite(struct thread_state *state, const struct decoded_run *decoded)
{
	state->stack.now.time_ns = MAX(state->stack.now.time_ns, decoded->attribution.begin_ns);

	struct event *event = call_stack_add_event(&state->stack, EVENT_PTWRITE, 0);

	event->space = code_space(&decoded->attribution.view, decoded->start.address);
	event->address = decoded->start.address;
	event->payload = decoded->payload;
}

static void give_to_thread(struct flow *flow, struct stream_reader *reader,
			   const struct decoded_run *decoded)
{
	const struct stream *stream = reader->stream;
	struct thread_state *state = thread_state_of(flow, decoded->attribution.thread);
	struct flow_counts counts = { 0 };
	uint16_t *cpu = &state->stack.now.cpu;

	reader->slice = decoded->attribution.slice;
	if (stream->id.per_thread)
		*cpu = attribution_find_cpu(&decoded->attribution);
	else
		*cpu = (uint16_t)stream->id.number;
	switch (decoded->kind) {
	case DECODED_RUN:
		if (decoded->attribution.thread)
			thread_state_follow(state, &reader->at, decoded, &counts);
		else
			counts = decoded->counts;
		break;
	case DECODED_PROBED:
		state->ran_probed = true;
		state->probed_target = decoded->end_address;
		break;
	case DECODED_PTWRITE:
		if (decoded->attribution.thread && state->options->detail != FLOW_COUNTS)
			take_lone_ptwrite(state, decoded);
		break;
	case DECODED_GAP:
	case DECODED_ERROR:
		take_gap_or_error(flow, state, stream, decoded);
		break;
	}
	flow->totals->instructions += counts.instructions;
	flow->totals->calls += counts.calls;
	flow->totals->returns += counts.returns;
}

/*
 * A short run lies between two timing packets, and so does a switch between two threads of one
 * process. The run belongs to the thread that had stopped where it begins, or to the later thread
 * if that has run already. If both threads fit, or neither, both get a gap.
 */
static void resolve_ambiguous_thread(struct flow *flow, struct stream_reader *reader,
				     const struct decoded_run *ambiguous)
{
	const struct slice *other_candidate = ambiguous->attribution.other_candidate;
	struct decoded_run decoded = *ambiguous;
	bool has_switched = reader->slice == other_candidate;
	const struct thread_state *first = thread_state_of(flow, decoded.attribution.thread);
	const struct thread_state *other = thread_state_of(flow, other_candidate->thread);
	bool fits_first = !has_switched && first->expected_address == decoded.start.address;
	bool fits_other = has_switched || other->expected_address == decoded.start.address;

	if (fits_first == fits_other &&
	    (decoded.kind == DECODED_RUN || decoded.kind == DECODED_PTWRITE)) {
		decoded = (struct decoded_run){ DECODED_GAP, decoded.attribution, decoded.offset,
						.reason = REASON_UNKNOWN_THREAD, .is_loss = true };
		give_to_thread(flow, reader, &decoded);
		decoded.is_repeat = true;
		decoded.attribution.thread = other_candidate->thread;
	} else if (fits_other) {
		attribution_set_slice(&decoded.attribution, other_candidate);
	}
	give_to_thread(flow, reader, &decoded);
}

static void take_decoded_run(struct flow *flow, struct stream_reader *reader)
{
	const struct decoded_run *decoded =
		&reader->at.unit->decoded_runs.items[reader->at.next_run++];

	log_up_to(flow, reader, decoded->log_end);
	if (decoded->attribution.other_candidate && !decoded->is_repeat)
		resolve_ambiguous_thread(flow, reader, decoded);
	else
		give_to_thread(flow, reader, decoded);
	if (flow->output.held > MAX_HELD_EVENTS)
		for (size_t i = 0; i < flow->state_count; i++)
			if (flow->states[i])
				outer_frames_commit(flow->states[i]);
	fill_reader(flow, reader);
}

static uint64_t next_time_ns(const struct stream_reader *reader)
{
	return reader->at.unit->decoded_runs.items[reader->at.next_run].attribution.begin_ns;
}

/*
 * A run's time is clamped to its slice, so taking runs by time keeps each thread's in order,
 * whichever CPUs they are from.
 */
static void merge(struct flow *flow, struct stream_reader *readers, size_t count)
{
	struct stream_heap waiting = { 0 }; /* indexes of the readers that have a run to take */

	for (uint32_t i = 0; i < count; i++) {
		fill_reader(flow, &readers[i]);
		if (readers[i].at.unit)
			stream_heap_push(&waiting,
					 (struct timed_stream){ next_time_ns(&readers[i]), i });
	}
	while (waiting.count && !flow->output.error) {
		uint32_t index = stream_heap_pop(&waiting);
		struct stream_reader *first = &readers[index];
		uint64_t others_ns = waiting.count ? waiting.items[0].time : TIME_NEVER;

		do
			take_decoded_run(flow, first);
		while (first->at.unit && next_time_ns(first) < others_ns && !flow->output.error);
		if (first->at.unit)
			stream_heap_push(&waiting,
					 (struct timed_stream){ next_time_ns(first), index });
	}
	array_free(&waiting);
}

static void read_streams(struct flow *flow)
{
	const struct trace *trace = flow->config.trace;
	ARRAY(struct stream_reader) cpus = { 0 };

	array_for_each(stream, &trace->streams)
		if (!stream->id.per_thread)
			array_push(&cpus, (struct stream_reader){ .stream = stream });
	if (cpus.count)
		merge(flow, cpus.items, cpus.count);
	array_free(&cpus);
	array_for_each(stream, &trace->streams)
		if (stream->id.per_thread && !flow->output.error)
			merge(flow, &(struct stream_reader){ .stream = stream }, 1);
}

static void finish_threads(struct flow *flow)
{
	for (size_t i = 0; i < flow->state_count; i++) {
		if (flow->states[i])
			thread_state_finish(flow->states[i]);
		free(flow->states[i]);
	}
	event_buffer_flush(&flow->output);
	free(flow->states);
}

int flow_run(const struct trace *trace, const struct flow_options *options,
	     const struct event_sink *sink, struct flow_totals *totals)
{
	struct flow flow = { .totals = totals, .output.sink = sink };

	*totals = (struct flow_totals){ 0 };
	if (!trace->streams.count)
		return 0;
	array_for_each(stream, &trace->streams)
		totals->bytes += stream->size;
	if (options->engine == FLOW_ENGINE_LIBIPT)
		totals->libipt_bytes = totals->bytes;
	flow_config_init(&flow.config, trace, options);
	flow.diagnostics = diagnostics_new(&flow.config, totals);
	flow.pool = pool_new(&flow.config);
	flow.state_count = trace->threads.count + 1;
	flow.states = memory_zeroed(flow.state_count, sizeof(void *));

	read_streams(&flow);
	finish_threads(&flow);

	pool_free(flow.pool);
	diagnostics_finish(flow.diagnostics);
	array_free(&flow.output.spare);
	flow_config_free(&flow.config);
	return flow.output.error;
}
