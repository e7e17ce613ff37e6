// SPDX-License-Identifier: BSD-2-Clause
/*
 * The row of each thread: its calls, with the waits, gaps and errors between them. There may be
 * millions of calls, so their records refer to the thread and the name by a slot in FXT's tables,
 * which makes each record two words.
 */
#include <sys/param.h>

#include "decode/views/shared/sampled_stack.h"
#include "decode/views/shared/waits.h"
#include "decode/views/timeline/timeline.h"

#define THREAD_SLOTS 255 /* FXT's thread table has slots 1 to 255 */
#define FIRST_NAME_SLOT CATEGORY_END /* the categories have the string slots below */

struct thread_row {
	struct wait_cursor waits;
	uint64_t now_ns; /* the row is drawn up to this time */
	uint64_t gap_end_ns; /* of the gap that is open, or 0 */
	uint32_t depth; /* how many frames are open */
	/*
	 * The category of each open frame, by depth. Perfetto pairs an FXT_END with its FXT_BEGIN
	 * by name and category, and only the ENTER tells the category.
	 */
	uint8_t categories[TIMELINE_MAX_DEPTH];
	ARRAY(uint64_t) probe_ns; /* of timed calls: each open frame's, at its ENTER */
};

struct thread_painter {
	struct timeline *timeline;
	struct thread_row *rows; /* by thread index */
	const struct thread *slot_threads[THREAD_SLOTS]; /* the thread in each thread slot */
	struct function_map name_slots; /* each function's slot, or 0 */
	/* The function whose name is in each string slot. */
	const struct function *slot_functions[FXT_MAX_STRING_SLOT + 1];
	uint32_t names_written;
	bool has_timed_calls;
	/* For put_calls_singly(). */
	const struct function **functions; /* by index; NULL until it is needed */
	ARRAY(struct event) unlisted;
};

/* Returns the thread's slot. Threads share slots, so it is defined anew if another had it. */
static uint64_t thread_slot(struct thread_painter *painter, const struct thread *thread)
{
	uint32_t position = thread->index % THREAD_SLOTS;

	if (painter->slot_threads[position] != thread) {
		struct fxt_thread ids = timeline_ids(thread);

		ids.slot = (uint8_t)(position + 1);
		fxt_put_thread(&painter->timeline->buffer, ids);
		painter->slot_threads[position] = thread;
	}
	return position + 1;
}

/* Writes the function's name to a slot. Slots are given out in turn, and then reused. */
static uint32_t put_name(struct thread_painter *painter, const struct function *function)
{
	uint32_t slot = FIRST_NAME_SLOT +
			painter->names_written++ % (FXT_MAX_STRING_SLOT + 1 - FIRST_NAME_SLOT);

	/* The slot's last function goes first, since the two may share their entry. */
	if (painter->slot_functions[slot])
		*function_map_at(&painter->name_slots, painter->slot_functions[slot]) = 0;
	*function_map_at(&painter->name_slots, function) = slot;
	painter->slot_functions[slot] = function;
	fxt_put_string(&painter->timeline->buffer, (uint16_t)slot, function->name);
	return slot;
}

/* Returns the slot of the function's name. */
static uint64_t name_slot(struct thread_painter *painter, const struct function *function)
{
	uint32_t slot = function_map_get(&painter->name_slots, function->index);

	/* All synthetic functions share one entry. */
	return painter->slot_functions[slot] == function ? slot : put_name(painter, function);
}

/* The end of a timed call tells how much of it was the probes' own time. */
static void put_timed_end(struct thread_painter *painter, struct thread_row *row,
			  const struct event *event, struct fxt_event end)
{
	struct fxt_argument probes =
		timeline_number("probe_ns", FXT_UINT64,
				event->probe_ns - row->probe_ns.items[--row->probe_ns.count]);

	end.kind = FXT_END;
	end.time_ns = event->time_ns;
	end.arguments = &probes;
	end.argument_count = 1;
	fxt_put_event(&painter->timeline->buffer, &end);
}

/* Draws the beginning or the end of a call. */
static void put_frame(struct thread_painter *painter, struct thread_row *row,
		      const struct event *event)
{
	bool enter = event->kind == EVENT_ENTER;

	row->depth = event->depth - !enter;
	if (event->depth > TIMELINE_MAX_DEPTH) {
		painter->timeline->too_deep_calls += enter;
		return;
	}

	uint8_t entered = event->flags & EVENT_INFERRED	  ? CATEGORY_INFERRED :
			  event->flags & EVENT_NOT_CALLED ? CATEGORY_ONGOING :
							    CATEGORY_CALL;
	uint8_t opened = row->categories[event->depth - 1], category = enter ? entered : opened;
	uint8_t thread = (uint8_t)thread_slot(painter, event->thread);
	uint16_t name = (uint16_t)name_slot(painter, event->function);

	row->categories[event->depth - 1] = category;
	painter->timeline->calls += enter & (category == CATEGORY_CALL);
	if (painter->has_timed_calls && !enter) {
		put_timed_end(painter, row, event,
			      (struct fxt_event){ .thread.slot = thread,
						  .category.slot = category,
						  .name.slot = name });
		return;
	}
	if (painter->has_timed_calls)
		array_push(&row->probe_ns, event->probe_ns);
	fxt_put_slotted_event(&painter->timeline->buffer, enter ? FXT_BEGIN : FXT_END,
			      event->time_ns, thread, category, name);
}

/*
 * Whether to draw a wait that lies outside every drawn call. There, only the wait's own stack can
 * tell whether it belongs to --function.
 */
static bool is_wait_selected(const struct view *view, const struct wait *wait)
{
	const struct selection *selection = view->selection;
	struct sampled_stack stack;

	if (!selection_has_cpu(selection, wait->cpu))
		return false;
	return !selection->function ||
	       (wait->stack &&
		sampled_stack_resolve(view->trace, selection, wait->stack, 0, &stack));
}

/* Draws the thread's waits from the row's `now_ns` up to `until_ns`. */
static void put_waits(struct thread_painter *painter, const struct thread *thread,
		      uint64_t until_ns)
{
	struct timeline *timeline = painter->timeline;
	struct thread_row *row = &painter->rows[thread->index];
	struct wait wait;

	while (wait_cursor_next(&row->waits, row->now_ns, until_ns, &wait))
		if (wait.end_ns - wait.begin_ns >= timeline->min_wait_ns &&
		    (row->depth || is_wait_selected(timeline->view, &wait)))
			timeline_put_wait(timeline, thread, &wait);
	row->now_ns = until_ns;
}

/* Draws what lies between a thread's previous event and `until_ns`: a gap's end, and waits. */
static void advance(struct thread_painter *painter, const struct thread *thread, uint64_t until_ns)
{
	struct thread_row *row = &painter->rows[thread->index];

	if (row->gap_end_ns) {
		struct fxt_event end = { .kind = FXT_END,
					 .time_ns = MIN(row->gap_end_ns, until_ns),
					 .thread = timeline_ids(thread) };

		put_waits(painter, thread, end.time_ns);
		fxt_put_event(&painter->timeline->buffer, &end);
		row->gap_end_ns = 0;
	}
	put_waits(painter, thread, until_ns);
}

/* Brings the thread's row up to the time of its next event, and returns it. */
static inline struct thread_row *reach(struct thread_painter *painter, const struct thread *thread,
				       uint64_t time_ns)
{
	struct thread_row *row = &painter->rows[thread->index];

	if (row->gap_end_ns || time_ns > row->waits.next_begin_ns)
		advance(painter, thread, time_ns);
	row->now_ns = time_ns;
	return row;
}

/*
 * On a thread's row, a gap that lasts is only begun here. advance() ends it, no later than the
 * thread's next event, so that it overlaps no call.
 */
static void put_gap_or_error(struct thread_painter *painter, const struct event *event)
{
	struct timeline *timeline = painter->timeline;
	const struct gap_or_error *gap_or_error = event->gap_or_error;
	bool error = event->kind == EVENT_ERROR;
	char *name = memory_printf("%s: %s", error ? "decode error" : "gap", gap_or_error->reason);
	const struct fxt_argument arguments[] = {
		timeline_number("offset", FXT_UINT64, gap_or_error->offset),
		timeline_number("address", FXT_POINTER, event->address),
	};
	struct fxt_event span = { .time_ns = event->time_ns,
				  .category.slot = error ? CATEGORY_ERROR : CATEGORY_GAP,
				  .name.text = name,
				  .arguments = arguments,
				  .argument_count = error ? 2 : 1 };
	uint64_t end_ns = MIN(gap_or_error->end_ns, timeline->view->trace->end_ns);

	if (event->thread) {
		bool lasts = end_ns > event->time_ns && end_ns != TIME_NEVER;

		span.kind = lasts ? FXT_BEGIN : FXT_INSTANT;
		span.thread = timeline_ids(event->thread);
		fxt_put_event(&timeline->buffer, &span);
		painter->rows[event->thread->index].gap_end_ns = lasts ? end_ns : 0;
	} else if (gap_or_error->stream) {
		timeline_put_span(timeline, timeline_stream_row(timeline, gap_or_error->stream),
				  span, end_ns);
	}
	free(name);
}

static void put_ptwrite(struct timeline *timeline, const struct event *event)
{
	const struct fxt_argument arguments[] = {
		timeline_number("payload", FXT_UINT64, event->payload),
		timeline_number("address", FXT_POINTER, event->address),
	};

	if (++timeline->ptwrites > TIMELINE_MAX_PTWRITES)
		return;
	fxt_put_event(&timeline->buffer,
		      &(struct fxt_event){ .kind = FXT_INSTANT,
					   .time_ns = event->time_ns,
					   .thread = timeline_ids(event->thread),
					   .category.slot = CATEGORY_PTWRITE,
					   .name.slot = CATEGORY_PTWRITE,
					   .arguments = arguments,
					   .argument_count = event->address ? 2 : 1 });
}

/* The ENTER or LEAVE of a call in the list of `calls`. */
static struct event event_of(const struct thread_painter *painter, const struct event *calls,
			     const struct listed_call *call, enum event_kind kind)
{
	const struct call_list *list = calls->list;

	return (struct event){
		.time_ns = list->base_ns + call->begin_ns + (kind == EVENT_LEAVE ? call->ns : 0),
		.thread = calls->thread,
		.function = painter->functions[call->function_index],
		.depth = calls->depth + call->depth - list->base_depth + 1,
		.kind = kind,
	};
}

/* Draws an EVENT_CALLS as the events that it stands for. */
static void put_calls_singly(struct thread_painter *painter, const struct event *calls)
{
	const struct call_list *list = calls->list;
	struct call_order order = { 0 };

	if (!painter->functions)
		painter->functions = trace_list_functions(painter->timeline->view->trace);
	painter->unlisted.count = 2 * (size_t)list->count;
	array_reserve(&painter->unlisted, painter->unlisted.count);
	for (const struct listed_call *call = list->calls; call < list->calls + list->count;
	     call++) {
		struct event_places places =
			call_order_next(&order, call->depth - list->base_depth);

		painter->unlisted.items[places.enter] = event_of(painter, calls, call, EVENT_ENTER);
		painter->unlisted.items[places.leave] = event_of(painter, calls, call, EVENT_LEAVE);
	}
	array_for_each(event, &painter->unlisted)
		put_frame(painter, reach(painter, event->thread, event->time_ns), event);
}

/*
 * Writes the records of a list straight to their places. Returns false, and adds none, if a call is
 * too deep, or its name has no slot yet.
 */
static bool put_calls_at_once(struct thread_painter *painter, const struct event *calls)
{
	const struct call_list list = *calls->list;
	const struct function_map slots = painter->name_slots;
	struct fxt_buffer *buffer = &painter->timeline->buffer;
	uint64_t thread = thread_slot(painter, calls->thread);
	uint32_t max_depth = TIMELINE_MAX_DEPTH - MIN(calls->depth, TIMELINE_MAX_DEPTH);
	struct call_order order = { 0 };

	array_reserve(buffer, buffer->count + 4 * (size_t)list.count);

	uint64_t(*records)[2] = (void *)(buffer->items + buffer->count);

	for (uint32_t i = 0; i < list.count; i++) {
		struct listed_call call = list.calls[i];
		uint32_t depth = call.depth - list.base_depth;
		uint32_t name = function_map_get(&slots, call.function_index);
		uint64_t begin_ns = list.base_ns + call.begin_ns, end_ns = begin_ns + call.ns;

		if (depth >= max_depth || !name)
			return false;

		struct event_places places = call_order_next(&order, depth);

		records[places.enter][0] =
			fxt_slotted_header(FXT_BEGIN, thread, CATEGORY_CALL, name);
		records[places.enter][1] = begin_ns;
		records[places.leave][0] = fxt_slotted_header(FXT_END, thread, CATEGORY_CALL, name);
		records[places.leave][1] = end_ns;
	}
	buffer->count += 4 * (size_t)list.count;
	painter->timeline->calls += list.count;
	return true;
}

/* Draws an EVENT_CALLS, whose list is not empty. */
static void put_calls(struct thread_painter *painter, const struct event *calls)
{
	const struct call_list *list = calls->list;
	const struct listed_call *first = list->calls, *last = first + list->count - 1;
	uint64_t end_ns = list->base_ns + last->begin_ns + last->ns;

	while (first->depth != list->base_depth)
		first++;

	struct thread_row *row = reach(painter, calls->thread, list->base_ns + first->begin_ns);

	if (end_ns <= row->waits.next_begin_ns && put_calls_at_once(painter, calls))
		row->now_ns = end_ns;
	else
		put_calls_singly(painter, calls);
}

static int take(void *context, const struct event *events, size_t count)
{
	struct thread_painter *painter = context;

	for (const struct event *event = events; event < events + count; event++) {
		/* Only a gap or an error can lack a thread. */
		if (!event->thread) {
			put_gap_or_error(painter, event);
			continue;
		}

		struct thread_row *row = event->kind == EVENT_CALLS ?
						 NULL :
						 reach(painter, event->thread, event->time_ns);

		switch ((enum event_kind)event->kind) {
		case EVENT_ENTER:
		case EVENT_LEAVE:
			put_frame(painter, row, event);
			break;
		case EVENT_PTWRITE:
			put_ptwrite(painter->timeline, event);
			break;
		case EVENT_GAP:
		case EVENT_ERROR:
			put_gap_or_error(painter, event);
			break;
		case EVENT_CALLS:
			put_calls(painter, event);
			break;
		case EVENT_INSTRUCTION:
			break;
		}
	}
	return timeline_flush_if_full(painter->timeline);
}

int timeline_put_threads(struct timeline *timeline)
{
	const struct view *view = timeline->view;
	struct thread_painter *painter = memory_new(struct thread_painter);
	int error;

	painter->timeline = timeline;
	painter->has_timed_calls = view_has_timed_calls(view);
	painter->rows = memory_zeroed(view->trace->threads.count, sizeof(*painter->rows));
	array_for_each(thread, &view->trace->threads) {
		painter->rows[(*thread)->index].waits = wait_cursor_of(view->trace, *thread);
		painter->rows[(*thread)->index].now_ns = view->selection->from_ns;
	}
	error = timeline_run_calls(view, &(struct event_sink){ take, painter });
	array_for_each(thread, &view->trace->threads)
		if (!error && selection_has_thread(view->selection, *thread))
			advance(painter, *thread, view->selection->to_ns);
	for (size_t i = 0; i < view->trace->threads.count; i++)
		array_free(&painter->rows[i].probe_ns);
	free(painter->functions);
	array_free(&painter->unlisted);
	array_free(&painter->name_slots);
	free(painter->rows);
	free(painter);
	return error;
}
