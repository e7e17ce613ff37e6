// SPDX-License-Identifier: BSD-2-Clause
/*
 * Turns the calls that probes timed into the events that PT would give. A call lies inside those
 * that have begun and not ended. One that outlasts its caller, as in a damaged file, is cut there.
 */
#include <sys/param.h>

#include "decode/views/filter/stages.h"

#define CACHED_FUNCTIONS 1021

struct timed_frame {
	const struct timed_call *call;
	const struct function *function;
	uint64_t end_ns;
	uint64_t probe_ns; /* the thread's, at the ENTER */
};

struct call_player {
	const struct trace *trace;
	struct flow_totals *totals;
	struct event_batch batch;
	struct cached_function {
		const struct space *space;
		uint64_t address;
		const struct function *function;
	} functions[CACHED_FUNCTIONS];

	const struct thread *thread;
	ARRAY(struct timed_frame) frames;
	uint64_t probe_ns; /* the thread's running total */
};

static const struct function *function_of(struct call_player *player, const struct timed_call *call)
{
	const struct space *space = trace_space_at(player->trace, player->thread->process,
						   MAX(call->end_ns, player->trace->begin_ns));
	struct cached_function *cached = &player->functions[call->address % CACHED_FUNCTIONS];

	if (cached->space != space || cached->address != call->address)
		*cached = (struct cached_function){
			space, call->address, trace_function_at(player->trace, space, call->address)
		};
	return cached->function;
}

static struct timed_frame *innermost(const struct call_player *player)
{
	return player->frames.count ? &player->frames.items[player->frames.count - 1] : NULL;
}

static struct event *put(struct call_player *player, enum event_kind kind, uint64_t time_ns,
			 uint16_t cpu)
{
	return event_batch_add(&player->batch,
			       &(struct event){ .time_ns = time_ns,
						.thread = player->thread,
						.probe_ns = player->probe_ns,
						.function = innermost(player)->function,
						.depth = (uint32_t)player->frames.count,
						.cpu = cpu,
						.kind = kind });
}

static void enter(struct call_player *player, const struct timed_call *call)
{
	const struct timed_frame *caller = innermost(player);
	uint64_t end_ns = MIN(call->end_ns, caller ? caller->end_ns : TIME_NEVER);
	struct event *event;

	array_push(&player->frames, (struct timed_frame){ call, function_of(player, call), end_ns,
							  player->probe_ns });
	event = put(player, EVENT_ENTER, call->begin_ns, call->begin_cpu);
	if (call->begun == TIMED_RESUMED)
		event->flags = EVENT_NOT_CALLED;
	else if (call->begun == TIMED_TAIL_CALLED)
		event->flags = EVENT_TAIL_CALL;
	player->totals->calls += !event->flags;
}

static void leave(struct call_player *player)
{
	const struct timed_frame *frame = innermost(player);
	const struct timed_call *call = frame->call;
	struct event *event;

	player->probe_ns = MAX(player->probe_ns, frame->probe_ns + call->probe_ns);
	event = put(player, EVENT_LEAVE, frame->end_ns, call->end_cpu);
	player->frames.count--;
	/* An unwound call was only last seen at its end, so it too has no duration to count. */
	if (call->ended != TIMED_RETURNED || frame->end_ns < call->end_ns) {
		event->flags = EVENT_CUT | (call->ended == TIMED_UNWOUND ? EVENT_UNWOUND : 0);
		return;
	}
	player->totals->returns += call->begun != TIMED_TAIL_CALLED;
	if (call->begun == TIMED_RESUMED && call->called_ns && call->called_ns <= call->end_ns) {
		event->flags = EVENT_RESUMED;
		event->whole_ns = call->end_ns - call->called_ns;
	}
}

/* A call of no length at the very end of another was made by it, and never seen again. */
static bool has_ended_before(const struct timed_frame *frame, const struct timed_call *call)
{
	return frame->end_ns < call->begin_ns ||
	       (frame->end_ns == call->begin_ns &&
		(call->end_ns > call->begin_ns || call->order > frame->call->order));
}

static void play_thread(struct call_player *player, const struct thread *thread)
{
	player->thread = thread;
	player->probe_ns = 0;
	array_for_each(call, &thread->calls) {
		while (player->frames.count && has_ended_before(innermost(player), call))
			leave(player);
		enter(player, call);
	}
	while (player->frames.count)
		leave(player);
}

int timed_calls_run(const struct trace *trace, const struct event_sink *sink,
		    struct flow_totals *totals)
{
	struct call_player *player = memory_new(struct call_player);
	int error;

	player->trace = trace;
	player->totals = totals;
	player->batch.next = *sink;
	array_for_each(thread, &trace->threads)
		if (!player->batch.error)
			play_thread(player, *thread);
	error = event_batch_flush(&player->batch);
	array_free(&player->frames);
	free(player);
	return error;
}
