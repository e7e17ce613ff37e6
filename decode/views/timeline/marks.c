// SPDX-License-Identifier: BSD-2-Clause
/*
 * Draws what happened to the recording and its processes: triggers, pauses, lost records, forks,
 * execs and exits. The model keeps those records in `trace->marks`.
 */
#include <sys/wait.h>

#include "common/record/codec.h"
#include "common/text.h"
#include "decode/views/timeline/timeline.h"

/* The rows of one process. */
struct process_marks {
	struct timeline_row pauses, triggers;
	const struct record *pause; /* the pause that has not ended yet, or NULL */
};

struct mark_painter {
	struct timeline *timeline;
	struct process_marks *processes; /* by process index */
	struct timeline_row losses, stops;
	const struct process *process; /* of the mark that is being drawn; NULL if unknown */
};

/* Draws a span under the printable form of `name`, and frees `name`. */
static void put_named_span(struct timeline *timeline, struct timeline_row *row,
			   enum category category, char *name, uint64_t begin_ns, uint64_t end_ns)
{
	char *printable = text_printable_copy(name);

	timeline_put_span(timeline, row,
			  (struct fxt_event){ .time_ns = begin_ns,
					      .category.slot = (uint16_t)category,
					      .name.text = printable },
			  end_ns);
	free(printable);
	free(name);
}

/* Draws the mark as an instant on its thread's row, named after its kind. */
static void put_instant(struct timeline *timeline, const struct record *mark,
			struct fxt_argument detail)
{
	/* A snapshot also holds the forks of its threads from before it begins. */
	if (mark->time_ns < timeline->view->trace->begin_ns ||
	    !selection_has_time(timeline->view->selection, mark->time_ns) ||
	    !selection_has_ids(timeline->view->selection, mark->pid, mark->tid))
		return;
	fxt_put_event(&timeline->buffer,
		      &(struct fxt_event){ .kind = FXT_INSTANT,
					   .time_ns = mark->time_ns,
					   .thread = { .pid = mark->pid, .tid = mark->tid },
					   .category.slot = CATEGORY_MARK,
					   .name.text = record_kind_name(mark->kind),
					   .arguments = &detail,
					   .argument_count = 1 });
	timeline_flush_if_full(timeline);
}

static void put_fork(struct mark_painter *painter, const struct record *mark)
{
	put_instant(painter->timeline, mark,
		    timeline_number("parent_tid", FXT_UINT32, mark->task.parent_tid));
}

static void put_exec(struct mark_painter *painter, const struct record *mark)
{
	char name[128];

	put_instant(painter->timeline, mark,
		    timeline_text("comm", text_printable(mark->task.comm, name, sizeof(name))));
}

static void put_exit(struct mark_painter *painter, const struct record *mark)
{
	int status = (int)mark->task.status;

	put_instant(painter->timeline, mark,
		    WIFSIGNALED(status) ?
			    timeline_number("signal", FXT_UINT32, WTERMSIG(status)) :
			    timeline_number("status", FXT_UINT32, WEXITSTATUS(status)));
}

static void put_pause(struct mark_painter *painter, const struct record *mark)
{
	if (!painter->processes[painter->process->index].pause)
		painter->processes[painter->process->index].pause = mark;
}

static char *name_trigger(const struct record_trigger *trigger)
{
	static const char *const ends[] = { [CALL_RETURNED] = "",
					    [CALL_UNWOUND] = ", unwound",
					    [CALL_RUNNING] = ", still running" };

	switch ((enum trigger_cause)trigger->cause) {
	case TRIGGER_ENTRY:
		return memory_printf("entered: %s", trigger->name);
	case TRIGGER_SLOW_CALL:
		return memory_printf("slow call%s: %s", ends[trigger->ended], trigger->name);
	case TRIGGER_SIGNAL:
		return memory_printf("signal: %s", trigger->name);
	case TRIGGER_BY_HAND:
		return memory_string("snapshot by hand");
	}
	return memory_string("snapshot of unknown cause");
}

/* The span's name, followed by the captured values. The caller frees it. */
static char *label_trigger(const struct record_trigger *trigger)
{
	char *name = name_trigger(trigger), *values = record_describe_captured(trigger);
	char *label = memory_printf("%s%s", name, values);

	free(name);
	free(values);
	return label;
}

/* Draws a span on the row "trigger", and an instant on the thread that caused the snapshot. */
static void put_trigger(struct mark_painter *painter, const struct record *mark)
{
	const struct record_trigger *trigger = &mark->trigger;
	const struct process *process = painter->process;
	struct timeline_row own_row = { 0 };
	struct timeline_row *row =
		process ? &painter->processes[process->index].triggers : &own_row;
	bool lasted = trigger->cause == TRIGGER_SLOW_CALL;

	timeline_open_row(painter->timeline, row, process, "trigger");
	put_named_span(painter->timeline, row, CATEGORY_TRIGGER, label_trigger(trigger),
		       lasted ? trigger->begin_ns : mark->time_ns, mark->time_ns);
	if (process)
		put_instant(painter->timeline, mark,
			    timeline_number("address", FXT_POINTER, trigger->address));
}

/* Draws the process's open pause, if it has one. */
static void end_pause(struct mark_painter *painter, const struct process *process, uint64_t end_ns)
{
	struct process_marks *marks = &painter->processes[process->index];

	if (!marks->pause)
		return;
	timeline_open_row(painter->timeline, &marks->pauses, process, "pauses");
	put_named_span(painter->timeline, &marks->pauses, CATEGORY_PAUSE,
		       memory_string("paused: target stopped"), marks->pause->time_ns, end_ns);
	marks->pause = NULL;
}

static void put_resume(struct mark_painter *painter, const struct record *mark)
{
	end_pause(painter, painter->process, mark->time_ns);
}

static void put_loss(struct mark_painter *painter, const struct record *mark)
{
	const struct record_loss *loss = &mark->loss;

	timeline_open_row(painter->timeline, &painter->losses, NULL, "lost records");
	put_named_span(painter->timeline, &painter->losses, CATEGORY_LOSS,
		       memory_printf("lost: %s %s record%s", text_count(loss->count).text,
				     loss->what, text_plural(loss->count)),
		       loss->since_ns ?: mark->time_ns, mark->time_ns);
}

static void put_restart(struct mark_painter *painter, const struct record *mark)
{
	if (mark->span.begin_ns <= painter->timeline->view->trace->begin_ns)
		return;
	timeline_open_row(painter->timeline, &painter->stops, NULL, "not recorded");
	put_named_span(painter->timeline, &painter->stops, CATEGORY_GAP,
		       memory_string("not recorded: stopped by request"), mark->span.begin_ns,
		       mark->time_ns);
}

/* How each kind of record is drawn. A kind without an entry is no mark, and is not drawn. */
static const struct mark_style {
	void (*put)(struct mark_painter *painter, const struct record *mark);
	bool needs_process; /* the mark is left out if its process is unknown */
} mark_styles[] = {
	[RECORD_LOSS] = { put_loss, false },
	[RECORD_FORK] = { put_fork, true },
	[RECORD_EXEC] = { put_exec, true },
	[RECORD_EXIT] = { put_exit, true },
	[RECORD_PAUSE] = { put_pause, true },
	[RECORD_RESUME] = { put_resume, true },
	[RECORD_TRIGGER] = { put_trigger, false },
	[RECORD_RESTART] = { put_restart, false },
	[RECORD_UNTIMED_FUNCTION] = { 0 },
	[RECORD_INTERPRETED_FRAME] = { 0 },
	[RECORD_FIBER] = { 0 },
};
_Static_assert(ARRAY_SIZE(mark_styles) == RECORD_KIND_COUNT,
	       "a new kind of record needs an entry, if only an empty one");

static void put_mark(struct mark_painter *painter, const struct record *mark)
{
	const struct view *view = painter->timeline->view;
	const struct id_list *pids = &view->selection->pids;
	const struct mark_style *style = &mark_styles[mark->kind];
	const struct thread *thread =
		trace_thread_at(view->trace, mark->tid ? mark->tid : mark->pid, mark->time_ns);

	/* Lost records may have been of any process, so --pid does not hide them. */
	if (mark->kind != RECORD_LOSS && mark->pid && pids->count && !id_list_has(pids, mark->pid))
		return;
	painter->process = thread ? thread->process : NULL;
	if (style->put && (thread || !style->needs_process))
		style->put(painter, mark);
}

/* Draws the time before the oldest PT that a circular buffer still held. */
static void put_overwritten(struct timeline *timeline, const struct stream *stream)
{
	uint64_t begin_ns = timeline->view->trace->begin_ns;

	if (stream->circular.wrapped && begin_ns && stream->circular.begin_ns > begin_ns &&
	    selection_has_stream(timeline->view->selection, stream))
		put_named_span(timeline, timeline_stream_row(timeline, stream), CATEGORY_GAP,
			       memory_string("untraced: overwritten in the circular buffer"),
			       begin_ns, stream->circular.begin_ns);
}

void timeline_put_marks(struct timeline *timeline)
{
	const struct trace *trace = timeline->view->trace;
	struct mark_painter painter = {
		.timeline = timeline,
		.processes = memory_zeroed(trace->processes.count, sizeof(struct process_marks)),
	};

	if (view_is_stepped(timeline->view)) {
		struct timeline_row notice = { 0 };

		timeline_open_row(timeline, &notice, NULL, "times are not real");
		put_named_span(timeline, &notice, CATEGORY_MARK, memory_string(STEPPED_NOTICE),
			       trace->begin_ns, trace->end_ns);
	}
	array_for_each(stream, &trace->streams)
		put_overwritten(timeline, stream);
	array_for_each(mark, &trace->marks)
		put_mark(&painter, mark);
	array_for_each(process, &trace->processes)
		end_pause(&painter, *process, (*process)->end_ns);
	free(painter.processes);
}
