// SPDX-License-Identifier: BSD-2-Clause
/*
 * The filter for --pid, --tid, --cpu-id, --time and --function. It follows each selected thread's
 * whole stack, even while the thread is outside the selected time or CPUs. When the thread comes
 * inside, the filter makes up an ENTER for each open frame; when it goes outside, a LEAVE.
 */
#include <sys/param.h>

#include "decode/views/filter/stages.h"

#define NONE_SHOWN SIZE_MAX

struct scope_thread {
	bool selected; /* by --pid and --tid */
	bool inside; /* the thread is within the selected time, and on a selected CPU */
	ARRAY(struct event) frames; /* the ENTER of each, shown or not */
	/*
	 * The index in `frames` of the outermost frame to pass on. It is 0 without --function.
	 * Otherwise it is the outermost frame of that function, or NONE_SHOWN while the thread is
	 * not in that function.
	 */
	size_t first_shown;
	uint64_t now_ns; /* how far the thread has been followed */
	uint16_t cpu; /* where it was then */
	size_t next_wait; /* no earlier one of its waits ends after `now_ns` */
};

struct scope_stage {
	const struct selection *selection;
	ARRAY(struct scope_thread) threads; /* by thread index */
	struct event_batch batch;
};

/*
 * Opens the frames of a thread that comes into the selection in the middle of its calls. `at` gives
 * the time, thread and CPU of the events.
 */
static void open_frames(struct scope_stage *stage, struct scope_thread *thread,
			const struct event *at)
{
	thread->inside = true;
	for (size_t i = thread->first_shown; i < thread->frames.count; i++) {
		struct event *enter = event_batch_add(&stage->batch, at);

		enter->kind = EVENT_ENTER;
		enter->function = thread->frames.items[i].function;
		enter->flags = EVENT_NOT_CALLED | (thread->frames.items[i].flags & EVENT_INFERRED);
		enter->depth = (uint32_t)(i - thread->first_shown + 1);
	}
}

/* The reverse of open_frames(): cuts the shown frames, innermost first. */
static void close_frames(struct scope_stage *stage, struct scope_thread *thread,
			 const struct event *at)
{
	thread->inside = false;
	for (size_t i = thread->frames.count; i > thread->first_shown; i--) {
		struct event *leave = event_batch_add(&stage->batch, at);

		leave->kind = EVENT_LEAVE;
		leave->function = thread->frames.items[i - 1].function;
		leave->flags = EVENT_CUT;
		leave->depth = (uint32_t)(i - thread->first_shown);
	}
}

/*
 * Takes the thread through a span before `event`, all of which belongs to `cpu`. Opens its frames
 * where the span enters the selection, and closes them where it leaves.
 */
static void cross_span(struct scope_stage *stage, struct scope_thread *thread,
		       const struct event *event, uint16_t cpu, uint64_t until_ns)
{
	uint64_t begin_ns = thread->now_ns, end_ns = MAX(until_ns, begin_ns);
	bool selected = selection_has_cpu(stage->selection, cpu) &&
			selection_clip(stage->selection, &begin_ns, &end_ns);
	struct event at = *event;

	at.cpu = selected ? cpu : thread->cpu;
	if (selected && !thread->inside) {
		at.time_ns = begin_ns;
		open_frames(stage, thread, &at);
	}
	if (thread->inside && (!selected || end_ns < until_ns)) {
		at.time_ns = selected ? end_ns : thread->now_ns;
		close_frames(stage, thread, &at);
	}
	thread->now_ns = MAX(until_ns, thread->now_ns);
	thread->cpu = cpu;
}

/*
 * Takes the thread from CPU to CPU, up to `event`. It may have moved many times since its previous
 * event, but only as a wait ended. A wait belongs to the CPU that it left, so that every moment
 * belongs to one CPU. The clocks of PT and of the scheduler disagree a little, so until the first
 * wait ends, the previous event's word counts.
 */
static void cross_cpus(struct scope_stage *stage, struct scope_thread *thread,
		       const struct event *event)
{
	const struct wait *waits = event->thread->waits.items;
	size_t count = event->thread->waits.count, first, next;

	while (thread->next_wait < count && waits[thread->next_wait].end_ns <= thread->now_ns)
		thread->next_wait++;
	first = thread->next_wait;
	for (next = first; next < count && waits[next].begin_ns < event->time_ns; next++)
		cross_span(stage, thread, event, next == first ? thread->cpu : waits[next].cpu,
			   MIN(waits[next].end_ns, event->time_ns));
	if (next == first)
		cross_span(stage, thread, event, thread->cpu, event->time_ns);
}

/* A gap or error is kept if any of its span is selected, even outside --function. */
static void pass_gap_or_error(struct scope_stage *stage, const struct event *event)
{
	const struct stream *stream = event->gap_or_error->stream;
	uint64_t begin_ns = event->time_ns, end_ns = MAX(event->gap_or_error->end_ns, begin_ns);

	if (event->cpu != EVENT_NO_CPU && !selection_has_cpu(stage->selection, event->cpu))
		return;
	if ((!stream || selection_has_stream(stage->selection, stream)) &&
	    selection_clip(stage->selection, &begin_ns, &end_ns))
		event_batch_add(&stage->batch, event)->time_ns = begin_ns;
}

/* Passes the event on if it is selected, with its depth counted from the first shown frame. */
static void pass(struct scope_stage *stage, const struct scope_thread *thread,
		 const struct event *event)
{
	if (thread->inside && thread->first_shown != NONE_SHOWN)
		event_batch_add(&stage->batch, event)->depth =
			(uint32_t)(thread->frames.count - thread->first_shown);
}

/* Applies the event to the thread's stack, and passes it on if it is selected. */
static void filter_event(struct scope_stage *stage, struct scope_thread *thread,
			 const struct event *event)
{
	switch ((enum event_kind)event->kind) {
	case EVENT_ENTER:
		if (thread->first_shown == NONE_SHOWN &&
		    selection_is_function(stage->selection, event->function))
			thread->first_shown = thread->frames.count;
		array_push(&thread->frames, *event);
		pass(stage, thread, event);
		break;
	case EVENT_LEAVE:
		pass(stage, thread, event);
		if (--thread->frames.count == thread->first_shown && stage->selection->function)
			thread->first_shown = NONE_SHOWN;
		break;
	case EVENT_GAP:
	case EVENT_ERROR:
		pass_gap_or_error(stage, event);
		break;
	case EVENT_CALLS:
	case EVENT_INSTRUCTION:
	case EVENT_PTWRITE:
		pass(stage, thread, event);
	}
}

static int take(void *context, const struct event *events, size_t count)
{
	struct scope_stage *stage = context;
	const struct selection *selection = stage->selection;

	for (const struct event *event = events; event < events + count; event++) {
		struct scope_thread *thread;

		if (!event->thread) {
			pass_gap_or_error(stage, event);
			continue;
		}
		thread = &stage->threads.items[event->thread->index];
		if (!thread->selected)
			continue;
		if (selection->cpus.count)
			cross_cpus(stage, thread, event);
		cross_span(stage, thread, event, event->cpu, event->time_ns);
		filter_event(stage, thread, event);
	}
	return event_batch_flush(&stage->batch);
}

struct scope_stage *scope_stage_new(const struct trace *trace, const struct selection *selection,
				    struct event_sink *sink)
{
	struct scope_stage *stage = memory_new(struct scope_stage);

	stage->selection = selection;
	array_for_each(thread, &trace->threads)
		array_push(&stage->threads,
			   (struct scope_thread){
				   .selected = selection_has_thread(selection, *thread),
				   .first_shown = selection->function ? NONE_SHOWN : 0 });
	stage->batch.next = *sink;
	*sink = (struct event_sink){ take, stage };
	return stage;
}

void scope_stage_free(struct scope_stage *stage)
{
	if (!stage)
		return;
	array_for_each(thread, &stage->threads)
		array_free(&thread->frames);
	array_free(&stage->threads);
	free(stage);
}
