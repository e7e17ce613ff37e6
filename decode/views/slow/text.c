// SPDX-License-Identifier: BSD-2-Clause
/* Chooses what there is to say: of a session, of a slow call, or of another trigger. */
#include <sys/param.h>

#include "common/text.h"
#include "decode/views/slow/causes/search.h"
#include "decode/views/slow/explanation.h"
#include "decode/views/slow/slow.h"
#include "decode/views/slow/snapshots.h"

#define LOOK_BACK_NS 100000 /* how much PT is searched for the stack of a trigger without one */

static struct call_path stack_before(const struct view *view, struct findings *findings,
				     const struct thread *thread, uint64_t time_ns)
{
	struct cause *before = search_causes(view, &findings->functions, thread,
					     time_ns - MIN(time_ns, LOOK_BACK_NS), time_ns);
	struct call_path stack = { 0 };

	array_for_each(cause, &before->causes)
		if (!stack.count)
			stack = call_path_copy(&(*cause)->stack, (*cause)->stack.count);
	cause_free(before);
	return stack;
}

/* An entry or a signal has no duration, but a place. */
static void print_instant(const struct view *view, struct findings *findings,
			  const struct record *mark, const struct thread *thread)
{
	struct page page = page_of(view, findings);
	struct party party = { .pid = thread->process->pid,
			       .tid = thread->tid,
			       .name = thread->name };
	struct slow_call call = { 0 };
	char *name = text_printable_copy(mark->trigger.name), *captured;

	call.stack = findings_trigger_stack(findings, view->trace, thread, mark->time_ns);
	if (!call.stack.count)
		call.stack = stack_before(view, findings, thread, mark->time_ns);
	if (mark->trigger.cause == TRIGGER_ENTRY)
		explanation_headline(&page, "", name, "was called", &party, &call.stack);
	else
		explanation_headline(&page, name, NULL, "arrived", &party, &call.stack);
	findings_take_captured(findings, &mark->trigger, &call);
	captured = explanation_captured(&call, true);
	if (captured)
		fprintf(view->out, "  %s\n", captured);
	array_free(&call.captured);
	array_free(&call.stack);
	free(captured);
	free(name);
}

static void print_other_trigger(const struct view *view, struct findings *findings,
				const struct record *mark)
{
	const struct thread *thread = trace_thread_at(view->trace, mark->tid, mark->time_ns);
	uint32_t cause = mark->trigger.cause;

	if (thread && (cause == TRIGGER_ENTRY || cause == TRIGGER_SIGNAL))
		print_instant(view, findings, mark, thread);
	else
		fprintf(view->out, "snapshot taken %s%s into the recording\n",
			cause == TRIGGER_BY_HAND ? "by hand, " : "",
			text_duration(mark->time_ns - MIN(mark->time_ns, view->trace->begin_ns))
				.text);
}

bool slow_print(const struct view *view, uint64_t max_rows)
{
	const struct record *mark = snapshot_find_mark(view->trace);
	struct findings findings;
	struct page page = page_of(view, &findings);
	bool said = true;

	findings_gather(view, &findings);
	if (findings.is_session && (findings.calls.count || findings.all.totals.name))
		session_text_print(&page, max_rows);
	else if (findings.calls.count)
		explanation_print(&page, "", findings.calls.items[0]);
	else if (mark)
		print_other_trigger(view, &findings, mark);
	else
		said = false;
	findings_free(&findings);
	return said;
}
