// SPDX-License-Identifier: BSD-2-Clause
/*
 * A wait on its thread's row: a slice for the blocked time and one for the runnable time. An arrow
 * in Perfetto leads from one slice to another, so the waker's row gets a slice of no length at the
 * wakeup, from which an arrow leads to the runnable slice.
 */
#include "decode/views/shared/waits.h"

#include "common/text.h"
#include "decode/model/runnable.h"
#include "decode/views/shared/phrase.h"
#include "decode/views/timeline/timeline.h"

#define MAX_HOLDERS 4
/*
 * Thousands of runnable threads each wait through thousands of turns. Holders are named until so
 * many have been examined, which keeps the cost of a timeline in proportion to its size.
 */
#define MAX_TURNS 4000000

/* The texts that Perfetto shows as a slice's details. It owns them. */
struct details {
	struct fxt_argument items[7];
	size_t count;
};

/* Takes over `text`, and leaves it out if it is NULL. */
static void add_detail(struct details *details, const char *name, char *text)
{
	if (text)
		details->items[details->count++] = timeline_text(name, text);
}

/* Draws a slice, and frees its details. */
static void put_slice(struct timeline *timeline, const struct thread *thread,
		      struct fxt_event event, uint64_t end_ns, struct details *details)
{
	struct timeline_row row = { .ids = timeline_ids(thread) };

	event.arguments = details->items;
	event.argument_count = details->count;
	timeline_put_span(timeline, &row, event, end_ns);
	while (details->count)
		free((char *)details->items[--details->count].text);
}

static char *describe_share(const struct runnable_share *share)
{
	static const char *const holders[] = { [HOLDER_THROTTLE] = "the cgroup's throttle",
					       [HOLDER_IDLE] = "an idle CPU",
					       [HOLDER_UNKNOWN] = "unknown" };

	if (share->thread)
		return memory_printf("%s (tid %u) %s", share->thread->name, share->thread->tid,
				     text_duration(share->ns).text);
	return memory_printf("%s %s", holders[share->holder], text_duration(share->ns).text);
}

/* Such as "hog (tid 7) 3.00 ms, unknown 12 us", for the caller to free; NULL if none is known. */
static char *describe_holders(struct timeline *timeline, const struct thread *thread,
			      const struct wait *wait)
{
	runnable_shares shares = { 0 };
	char *text = NULL;

	if (timeline->turns_examined < MAX_TURNS)
		timeline->turns_examined +=
			runnable_divide(timeline->view->trace, thread, wait, &shares);
	else
		timeline->waits_without_holders++;
	if (shares.count == 1 && shares.items->holder == HOLDER_UNKNOWN)
		shares.count = 0;
	for (size_t i = 0; i < shares.count && i <= MAX_HOLDERS; i++) {
		char *share = i < MAX_HOLDERS ? describe_share(&shares.items[i]) : NULL;

		text = phrase_append(text, ", ", share ?: "...");
		free(share);
	}
	array_free(&shares);
	return text;
}

/* Records of the same time keep the file's order, so the runnable slice must follow this. */
static void put_waking(struct timeline *timeline, const struct thread *thread,
		       const struct wait *wait, struct fxt_event arrow)
{
	const struct trace *trace = timeline->view->trace;
	const struct sample *stack = wait->waker_stack;
	char *kernel_stack = stack ? wait_stack_text(trace, stack, true) : NULL;
	char *user_stack = stack ? wait_stack_text(trace, stack, false) : NULL;
	char *name = memory_printf("wakes %s (tid %u)", thread->name, thread->tid);
	struct details details = { 0 };
	struct fxt_event slice = { .kind = FXT_BEGIN,
				   .time_ns = wait->runnable_ns,
				   .thread = timeline_ids(wait->waker),
				   .category.slot = CATEGORY_WAKEUP,
				   .name.text = name,
				   .arguments = details.items };

	add_detail(&details, "kernel_stack", kernel_stack);
	add_detail(&details, "user_stack", user_stack);
	slice.argument_count = details.count;
	fxt_put_event(&timeline->buffer, &slice);
	arrow.kind = FXT_FLOW_BEGIN;
	arrow.thread = slice.thread;
	fxt_put_event(&timeline->buffer, &arrow);
	slice.kind = FXT_END;
	slice.argument_count = 0;
	fxt_put_event(&timeline->buffer, &slice);
	free(kernel_stack);
	free(user_stack);
	free(name);
}

static void put_runnable(struct timeline *timeline, const struct thread *thread,
			 const struct wait *wait, struct details *details)
{
	/* Without blocked time, the wakeup may lie before the part of the wait that is drawn. */
	bool has_arrow = wait->waker && wait->runnable_ns > wait->begin_ns &&
			 selection_has_thread(timeline->view->selection, wait->waker);
	const struct fxt_event arrow = { .kind = FXT_FLOW_END,
					 .time_ns = wait->runnable_ns,
					 .thread = timeline_ids(thread),
					 .category.slot = CATEGORY_WAKEUP,
					 .name.slot = CATEGORY_WAKEUP,
					 .flow_id = timeline->arrows += has_arrow };

	if (has_arrow)
		put_waking(timeline, thread, wait, arrow);
	add_detail(details, "waited_for", describe_holders(timeline, thread, wait));
	put_slice(timeline, thread,
		  (struct fxt_event){ .time_ns = wait->runnable_ns,
				      .category.slot = CATEGORY_WAIT,
				      .name.text = "runnable" },
		  wait->end_ns, details);
	if (has_arrow)
		fxt_put_event(&timeline->buffer, &arrow);
}

/* The first of the two slices has the details of the whole wait. */
void timeline_put_wait(struct timeline *timeline, const struct thread *thread,
		       const struct wait *wait)
{
	struct wait_words words = wait_describe(timeline->view->trace, wait);
	char *name = phrase_append(memory_string(words.verb), " on ", words.channel);
	const char *const keys[] = { "woken_by", "held_by",	 "entered_by",
				     "file",	 "kernel_stack", "user_stack" };
	const char *const texts[] = { words.waker, words.holder,       words.entry,
				      words.file,  words.kernel_stack, words.user_stack };
	struct details details = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		add_detail(&details, keys[i], texts[i] ? memory_string(texts[i]) : NULL);
	if (wait->runnable_ns > wait->begin_ns)
		put_slice(timeline, thread,
			  (struct fxt_event){ .time_ns = wait->begin_ns,
					      .category.slot = CATEGORY_WAIT,
					      .name.text = name },
			  wait->runnable_ns, &details);
	if (wait->end_ns > wait->runnable_ns)
		put_runnable(timeline, thread, wait, &details);
	wait_words_free(&words);
	free(name);
}
