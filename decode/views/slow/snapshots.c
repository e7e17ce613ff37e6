// SPDX-License-Identifier: BSD-2-Clause
/* Opens a session's snapshots in turn, so that memory does not grow with their number. */
#include "decode/views/slow/snapshots.h"

#include <sys/param.h>

#include "common/log.h"
#include "decode/archive/packed.h"
#include "decode/input/input.h"
#include "decode/model/fibers.h"

const struct record *snapshot_find_mark(const struct trace *trace)
{
	const struct record *last = NULL;

	array_for_each(mark, &trace->marks)
		if (mark->kind == RECORD_TRIGGER)
			last = mark;
	return last;
}

const struct thread *snapshot_slow_thread(const struct trace *trace, const struct record *mark)
{
	if (mark->trigger.cause != TRIGGER_SLOW_CALL || mark->trigger.begin_ns > mark->time_ns)
		return NULL;
	return trace_thread_at(trace, mark->tid, mark->time_ns);
}

struct call_stays snapshot_call_stays(const struct trace *trace, const struct record *mark)
{
	const struct thread *thread = snapshot_slow_thread(trace, mark);
	const struct fiber *fiber = fibers_of_trigger(trace, mark);
	const struct span call = { mark->trigger.begin_ns, mark->time_ns };
	struct call_stays stays = { 0 };

	if (thread && !fiber)
		array_push(&stays, (struct call_stay){ thread, call });
	for (size_t i = thread && fiber ? fiber->spans.count : 0; i--;) {
		const struct fiber_span *span = &fiber->spans.items[i];
		struct span part = { MAX(span->begin_ns, call.begin_ns),
				     MIN(span->end_ns, call.end_ns) };

		if (span->state == FIBER_STATE_RUNNING && part.begin_ns < part.end_ns)
			array_push(&stays, (struct call_stay){ span->thread, part });
	}
	return stays;
}

bool snapshots_are_session(const struct view *view)
{
	const struct record_start *start = &view->trace->start;

	return view->snapshots && view->snapshots->count && (start->circular || !start->version);
}

static int visit_alone(const struct view *view, int (*visit)(void *, const struct snapshot *),
		       void *context)
{
	struct snapshot snapshot = { .view = view, .mark = snapshot_find_mark(view->trace) };
	char *path = view->input ? packed_real_path(view->input->path) : NULL;

	if (path)
		snapshot.number = input_snapshot_number(strrchr(path, '/') + 1);
	free(path);
	return snapshot.mark ? visit(context, &snapshot) : 0;
}

static int visit_listed(const struct view *session, struct listed_snapshot *listed,
			int (*visit)(void *, const struct snapshot *), void *context)
{
	char *path = memory_printf("%s/" RECORDING_SNAPSHOT, session->input->path, listed->number);
	struct input_options input = { .path = path,
				       .native = session->input->native,
				       .symfs = session->input->symfs,
				       .knows_left_out = session->trace->start.version };
	struct selection selection = *session->selection;
	struct function_map match_cache = { 0 };
	struct view view = *session;
	struct snapshot snapshot = { .view = &view, .number = listed->number };
	struct trace *trace;
	int error = 0;

	if (!input_open(&input, &trace))
		snapshot.mark = snapshot_find_mark(trace);
	selection.match_cache = &match_cache;
	view.trace = trace;
	view.input = &input;
	view.input_name = path;
	view.selection = &selection;
	view.snapshots = NULL;
	listed->is_unusable = !snapshot.mark;
	if (snapshot.mark)
		error = visit(context, &snapshot);
	else
		log_warning("leaving out %s, which is damaged or not yet whole", path);
	array_free(&match_cache);
	trace_close(trace);
	free(path);
	return error;
}

int snapshots_visit(const struct view *view, int (*visit)(void *context, const struct snapshot *),
		    void *context)
{
	int error = 0;

	if (!snapshots_are_session(view))
		return visit_alone(view, visit, context);
	for (size_t i = view->snapshots->count; i-- && !error;) {
		log_status("reading snapshot %zu of %zu", view->snapshots->count - i,
			   view->snapshots->count);
		if (!view->snapshots->items[i].is_unusable)
			error = visit_listed(view, &view->snapshots->items[i], visit, context);
	}
	log_status_clear();
	return error;
}
