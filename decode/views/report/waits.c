// SPDX-License-Identifier: BSD-2-Clause
/*
 * The `waits` report: a paragraph for each stack at which threads blocked, longest first. It names
 * the threads, what they waited for, and who woke them. For a hang, it is the list of stacks.
 */
#include <errno.h>
#include <sys/param.h>

#include "common/log.h"
#include "common/text.h"
#include "decode/views/report/report.h"
#include "decode/views/report/wait_shares.h"
#include "decode/views/shared/call_tree.h"
#include "decode/views/shared/phrase.h"
#include "decode/views/shared/waits.h"

#define MAX_PARTS 3 /* of a paragraph's threads, files and wakers, unless --limit=0 */

/* A wait that has a stack, and the blocked time that it stands for. */
struct blocking {
	const struct wait *wait;
	uint64_t ns;
	uint32_t node; /* of its stack, with the kernel's frames */
};

/* Blockings that are alike in some respect, and so lie together after a sort. */
struct part {
	struct blocking *first;
	size_t count;
	uint64_t ns;
	const struct wait *longest;
};

typedef ARRAY(struct part) part_list;
typedef int blocking_order(const void *left, const void *right);

struct gatherer {
	const struct view *view;
	struct call_tree *stacks;
	ARRAY(struct blocking) blockings;
};

static void gather(void *context, const struct wait *wait, const struct cost *cost)
{
	struct gatherer *gatherer = context;
	const struct view *view = gatherer->view;
	struct sampled_stack stack;

	if (cost->blocked_ns &&
	    sampled_stack_resolve(view->trace, view->selection, wait->stack, 0, &stack))
		array_push(&gatherer->blockings,
			   (struct blocking){ wait, cost->blocked_ns,
					      call_tree_stack(gatherer->stacks, 0, &stack, NULL) });
}

static const struct wait *wait_at(const void *blocking)
{
	return ((const struct blocking *)blocking)->wait;
}

static int by_stack(const void *left, const void *right)
{
	return COMPARE(((const struct blocking *)left)->node, ((const struct blocking *)right)->node) ?:
		       COMPARE(wait_at(left)->stack->system_call,
			       wait_at(right)->stack->system_call);
}

static int by_thread(const void *left, const void *right)
{
	return COMPARE(wait_at(left)->stack->thread->index, wait_at(right)->stack->thread->index);
}

static int by_file(const void *left, const void *right)
{
	return strcmp(wait_at(left)->stack->file ?: "", wait_at(right)->stack->file ?: "");
}

static int by_holder(const void *left, const void *right)
{
	const struct thread *a = wait_at(left)->holder, *b = wait_at(right)->holder;

	return COMPARE(a ? a->index + 1 : 0, b ? b->index + 1 : 0);
}

/* A number that tells apart all the ways in which a wait ends. */
static uint64_t ending_of(const struct wait *wait)
{
	if (wait->device)
		return (uint64_t)wait->device << 32;
	return wait->waker ? wait->waker->index + 2 : wait->is_open && !wait->woken;
}

static int by_ending(const void *left, const void *right)
{
	return COMPARE(ending_of(wait_at(left)), ending_of(wait_at(right)));
}

static uint64_t blocked_ns(const struct wait *wait)
{
	return wait->runnable_ns - wait->begin_ns;
}

static int compare_parts(const void *left, const void *right)
{
	const struct part *a = left, *b = right;

	return COMPARE(b->ns, a->ns) ?: COMPARE(a->first, b->first);
}

/* Sorts the whole, and returns its parts, longest first. The caller frees the list. */
static part_list divide(const struct part *whole, blocking_order *order)
{
	part_list parts = { 0 };
	struct part *part = NULL;

	if (whole->count)
		qsort(whole->first, whole->count, sizeof(*whole->first), order);
	for (size_t i = 0; i < whole->count; i++) {
		struct blocking *blocking = &whole->first[i];

		if (!part || order(part->first, blocking)) {
			array_push(&parts, (struct part){ blocking, .longest = blocking->wait });
			part = &parts.items[parts.count - 1];
		}
		part->count++;
		part->ns += blocking->ns;
		if (blocked_ns(blocking->wait) > blocked_ns(part->longest))
			part->longest = blocking->wait;
	}
	array_sort(&parts, compare_parts);
	return parts;
}

static char *name_thread(const struct trace *trace, const struct wait *wait)
{
	const struct thread *thread = wait->stack->thread;

	return memory_printf("%s (tid %u)", thread->name, thread->tid);
}

static char *name_file(const struct trace *trace, const struct wait *wait)
{
	return memory_string(wait->stack->file ?: "none that is known");
}

static char *name_holder(const struct trace *trace, const struct wait *wait)
{
	const struct thread *holder = wait->holder;

	return holder ? memory_printf("%s (tid %u)", holder->name, holder->tid) :
			memory_string("unknown");
}

static char *name_ending(const struct trace *trace, const struct wait *wait)
{
	const struct sample *stack = wait->device ? NULL : wait->waker_stack;
	char *waker = wait_describe_waker(wait), *place;

	if (!waker)
		return memory_string(ending_of(wait) ? "nothing yet" : "unknown");
	place = stack ? wait_stack_text(trace, stack, false) ?:
							       wait_stack_text(trace, stack, true) :
			NULL;
	waker = phrase_append(waker, ", as in ", place);
	free(place);
	return waker;
}

/* A respect in which a paragraph divides its time. `name` names a part by its longest wait. */
static const struct respect {
	const char *label;
	blocking_order *order;
	char *(*name)(const struct trace *trace, const struct wait *wait);
} respects[] = {
	{ "thread", by_thread, name_thread },
	{ "file", by_file, name_file },
	{ "held by", by_holder, name_holder },
	{ "woken by", by_ending, name_ending },
};

static void print_respect(const struct view *view, const struct part *whole,
			  const struct respect *respect)
{
	part_list parts = divide(whole, respect->order);
	bool wants_all = view->report->has_limit && !view->report->max_rows;
	size_t shown = wants_all ? parts.count : MIN(parts.count, MAX_PARTS);
	uint64_t rest_ns = whole->ns;

	/* Most system calls are about no file, and no lock with a known holder. */
	if ((respect->order == by_file && parts.count == 1 && !whole->longest->stack->file) ||
	    (respect->order == by_holder && !whole->longest->stack->lock))
		shown = parts.count = 0;
	for (size_t i = 0; i < shown; i++) {
		char *name = respect->name(view->trace, parts.items[i].longest);

		fprintf(view->out, "  %-8s %8s  %s\n", i ? "" : respect->label,
			text_duration(parts.items[i].ns).text, name);
		rest_ns -= parts.items[i].ns;
		free(name);
	}
	if (shown < parts.count)
		fprintf(view->out, "  %-8s %8s  %s more\n", "", text_duration(rest_ns).text,
			text_count(parts.count - shown).text);
	array_free(&parts);
}

static void print_paragraph(const struct view *view, const struct part *part)
{
	const struct sample *sample = part->longest->stack;
	struct wait_words words = wait_describe(view->trace, part->longest);
	char *title = memory_printf("%s %s", text_duration(part->ns).text, words.verb);
	/* A kernel thread has only the kernel's frames to show. */
	size_t skipped =
		sample->kernel_frame_count < sample->frame_count ? sample->kernel_frame_count : 0;
	struct sampled_stack stack;

	title = phrase_append(title, " in ", words.entry);
	title = phrase_append(title, ", on ", words.channel);
	fprintf(view->out, "\n%s; the longest wait is %s\n", title,
		text_duration(blocked_ns(part->longest)).text);
	for (size_t i = 0; i < ARRAY_SIZE(respects); i++)
		print_respect(view, part, &respects[i]);
	sampled_stack_resolve(view->trace, view->selection, sample, skipped, &stack);
	while (stack.count--) {
		const struct function *function = stack.functions[stack.count];
		char *label = function_label(function);

		fprintf(view->out, "    %s%s\n", label, function->is_inlined ? " (inlined)" : "");
		free(label);
	}
	if (stack.ends_early)
		fprintf(view->out, "    %s\n", sampled_stack_missing_callers.name);
	wait_words_free(&words);
	free(title);
}

static void print_paragraphs(const struct view *view, const struct part *all)
{
	part_list parts = divide(all, by_stack);
	size_t shown;

	while (parts.count && parts.items[parts.count - 1].ns < view->selection->min_duration_ns)
		parts.count--;
	shown = MIN(parts.count, view->report->max_rows ?: parts.count);
	for (size_t i = 0; i < shown; i++)
		print_paragraph(view, &parts.items[i]);
	if (shown < parts.count)
		fprintf(view->out, "\n... and %s more; --limit=0 lists all\n",
			text_count(parts.count - shown).text);
	array_free(&parts);
}

int view_waits(const struct view *view)
{
	const struct report_options *options = view->report;
	struct gatherer gatherer = { .view = view };
	struct wait_totals totals = { 0 };
	char *remark;

	if (options->slow_calls || options->grouping != GROUP_BY_FUNCTION ||
	    options->order != REPORT_BY_SELF ||
	    (options->weight != WEIGHT_AUTO && options->weight != WEIGHT_BLOCKED))
		return log_failure(
			-EINVAL,
			"--format=waits lists one recording's blocked time by stack; leave out --slow-calls, --by, --sort and --weight, or use --format=table");
	view_warn_if_lacks_switches(view);
	gatherer.stacks = call_tree_new();
	array_for_each(thread, &view->trace->threads)
		wait_shares_visit(view->trace, view->selection, *thread, &totals, gather,
				  &gatherer);
	remark = wait_shares_describe(&totals, WEIGHT_BLOCKED,
				      waits_lost_ns(view->trace, view->selection));
	fprintf(view->out, "%s\n", remark ?: "No blocked time was recorded.");
	print_paragraphs(view, &(struct part){ .first = gatherer.blockings.items,
					       .count = gatherer.blockings.count });
	free(remark);
	array_free(&gatherer.blockings);
	call_tree_free(gatherer.stacks);
	return 0;
}
