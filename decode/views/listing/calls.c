// SPDX-License-Identifier: BSD-2-Clause
/*
 * The `calls` view: an indented tree, in the manner of ftrace's function graph. A call with callees
 * has a line "f {" and a line "} f". A call without has the one line "f", so each ENTER is held
 * back until the next event tells which it is.
 */
#include <sys/param.h>

#include "common/text.h"
#include "decode/views/listing/listing.h"
#include "decode/views/shared/phrase.h"
#include "decode/views/shared/waits.h"

#define MAX_INDENT 64 /* deeper levels are shown as a number */
#define NO_DURATION UINT64_MAX

struct call_thread {
	ARRAY(uint64_t) entered_ns; /* of each open frame, outermost first */
	ARRAY(uint64_t) probe_ns; /* likewise, of timed calls */
	struct wait_cursor waits;
	uint64_t now_ns; /* of the thread's previous event */
};

struct lister {
	struct listing listing;
	struct call_thread *threads; /* by thread index */
	struct event held_entry; /* the last ENTER; with `has_held_entry`, it is not yet printed */
	bool has_held_entry;
	bool has_timed_calls;
};

/* Writes the columns up to the indentation. `room` is for the text that will follow. */
static char *begin_line(struct lister *lister, const struct event *event, uint64_t duration_ns,
			size_t depth, size_t room)
{
	char *at = listing_begin(&lister->listing, event, room);

	at = duration_ns == NO_DURATION ? listing_spaces(at, LISTING_DURATION_BYTES) :
					  listing_duration(at, duration_ns);
	at = listing_spaces(at, 2 * MIN(depth, MAX_INDENT));
	return depth > MAX_INDENT ? at + sprintf(at, "<%zu> ", depth) : at;
}

static char *put_notes(char *at, unsigned int flags)
{
	if (flags & EVENT_INFERRED)
		at = stpcpy(at, " [inferred]");
	else if (flags & EVENT_NOT_CALLED)
		at = stpcpy(at, " [ongoing]");
	if (flags & EVENT_TAIL_CALL)
		at = stpcpy(at, " [tail call]");
	if (flags & EVENT_SIGNAL)
		at = stpcpy(at, " [handler]");
	if (flags & EVENT_UNWOUND)
		at = stpcpy(at, " [unwound]");
	if (flags & EVENT_CUT)
		at = stpcpy(at, " [cut]");
	return at;
}

static char *put_probe_time(char *at, uint64_t probe_ns)
{
	return probe_ns ? at + sprintf(at, " [probes %s]", text_duration(probe_ns).text) : at;
}

/* Prints the held ENTER, if there is one, as the opening of a call with callees. */
static void put_held_entry(struct lister *lister)
{
	const struct event *held_entry = &lister->held_entry;
	size_t length;
	char *at;

	if (!lister->has_held_entry)
		return;
	lister->has_held_entry = false;
	length = strlen(held_entry->function->name);
	at = begin_line(lister, held_entry, NO_DURATION, held_entry->depth, length);
	at = mempcpy(at, held_entry->function->name, length);
	listing_end(&lister->listing, stpcpy(put_notes(at, held_entry->flags), " {"));
}

static void put_enter(struct lister *lister, const struct event *event)
{
	put_held_entry(lister);
	lister->held_entry = *event;
	lister->has_held_entry = true;
	array_push(&lister->threads[event->thread->index].entered_ns, event->time_ns);
	if (lister->has_timed_calls)
		array_push(&lister->threads[event->thread->index].probe_ns, event->probe_ns);
}

static void put_leave(struct lister *lister, const struct event *event)
{
	struct call_thread *thread = &lister->threads[event->thread->index];
	uint64_t duration_ns =
		event->time_ns - thread->entered_ns.items[--thread->entered_ns.count];
	size_t length = strlen(event->function->name);
	bool is_leaf = lister->has_held_entry;
	char *at = begin_line(lister, is_leaf ? &lister->held_entry : event, duration_ns,
			      event->depth, length);

	if (!is_leaf)
		at = stpcpy(at, "} ");
	at = mempcpy(at, event->function->name, length);
	at = put_notes(at, event->flags | (is_leaf ? lister->held_entry.flags : 0));
	if (lister->has_timed_calls)
		at = put_probe_time(at, event->probe_ns -
						thread->probe_ns.items[--thread->probe_ns.count]);
	listing_end(&lister->listing, at);
	lister->has_held_entry = false;
}

/* Prints a line that is no call, indented under the thread's innermost frame. Frees `text`. */
static void put_remark(struct lister *lister, const struct event *event, uint64_t duration_ns,
		       char *text)
{
	size_t depth = event->thread ? lister->threads[event->thread->index].entered_ns.count : 0;

	put_held_entry(lister);
	listing_end(&lister->listing,
		    stpcpy(begin_line(lister, event, duration_ns, depth + 1, strlen(text)), text));
	free(text);
}

static char *describe_blocking(const struct trace *trace, const struct wait *wait)
{
	struct wait_words words = wait_describe(trace, wait);
	char *text = phrase_append(memory_printf("[%s", words.verb), " on ", words.channel);

	text = phrase_append(text, ", for ", words.file);
	text = phrase_append(text, ", held by ", words.holder);
	text = phrase_append(text, ", woken by ", words.waker);
	text = phrase_append(text, "; ", words.kernel_stack);
	wait_words_free(&words);
	return phrase_append(text, "", "]");
}

/* Prints the waits since the thread's previous event, but not those outside any call. */
static void put_waits(struct lister *lister, struct call_thread *thread, const struct event *event)
{
	const struct view *view = lister->listing.view;
	struct event phase = { .thread = event->thread, .cpu = EVENT_NO_CPU };
	struct wait wait;

	while (wait_cursor_next(&thread->waits, thread->now_ns, event->time_ns, &wait)) {
		if (!thread->entered_ns.count ||
		    wait.end_ns - wait.begin_ns < view->selection->min_duration_ns)
			continue;
		phase.time_ns = wait.begin_ns;
		if (wait.runnable_ns > wait.begin_ns)
			put_remark(lister, &phase, wait.runnable_ns - wait.begin_ns,
				   describe_blocking(view->trace, &wait));
		phase.time_ns = wait.runnable_ns;
		if (wait.end_ns > wait.runnable_ns)
			put_remark(lister, &phase, wait.end_ns - wait.runnable_ns,
				   memory_string("[runnable]"));
	}
}

static void put_thread_event(struct lister *lister, const struct event *event)
{
	struct call_thread *thread = &lister->threads[event->thread->index];

	if (event->thread != lister->held_entry.thread)
		put_held_entry(lister);
	if (event->time_ns > thread->waits.next_begin_ns)
		put_waits(lister, thread, event);
	thread->now_ns = event->time_ns;
	switch ((enum event_kind)event->kind) {
	case EVENT_ENTER:
		put_enter(lister, event);
		break;
	case EVENT_LEAVE:
		put_leave(lister, event);
		break;
	case EVENT_PTWRITE:
	case EVENT_GAP:
	case EVENT_ERROR:
		put_remark(lister, event, NO_DURATION, listing_describe(event));
		break;
	case EVENT_CALLS:
	case EVENT_INSTRUCTION:
		break;
	}
}

static int take(void *context, const struct event *events, size_t count)
{
	struct lister *lister = context;

	for (const struct event *event = events; event < events + count; event++) {
		if (event->thread)
			put_thread_event(lister, event);
		else /* only a gap or an error can lack a thread */
			put_remark(lister, event, NO_DURATION, listing_describe(event));
	}
	return view_output_status(lister->listing.view);
}

int view_calls(const struct view *view)
{
	const struct trace *trace = view->trace;
	struct lister lister = { .has_timed_calls = view_has_timed_calls(view) };
	int error;

	lister.threads = memory_zeroed(trace->threads.count, sizeof(*lister.threads));
	for (size_t i = 0; i < trace->threads.count; i++)
		lister.threads[i].waits = wait_cursor_of(trace, trace->threads.items[i]);
	listing_open(&lister.listing, view, " DURATION (us)  FUNCTION");
	error = view_run_flow(view, FLOW_CALLS, &(struct event_sink){ take, &lister }, NULL);
	listing_close(&lister.listing);
	for (size_t i = 0; i < trace->threads.count; i++) {
		array_free(&lister.threads[i].entered_ns);
		array_free(&lister.threads[i].probe_ns);
	}
	free(lister.threads);
	return error;
}
