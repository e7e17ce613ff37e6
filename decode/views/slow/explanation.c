// SPDX-License-Identifier: BSD-2-Clause
/* Explains one slow call in a few lines: its largest causes, each with what lies under it. */
#include "decode/views/slow/explanation.h"

#include <sys/param.h>

#include "common/text.h"
#include "decode/views/shared/phrase.h"
#include "decode/views/shared/short_name.h"
#include "decode/views/slow/causes/cause_rows.h"

#define MAX_ROWS 5 /* in the call's own list, besides "elsewhere" */
#define MAX_FOLLOWED_ROWS 3 /* of those; further down, only the largest is followed */
#define MAX_INNER_ROWS 3
#define WAKER_FRAMES 3 /* of an untraced waker's stack */
#define MAX_ALSO_BLOCKED 4
#define MIN_LISTED_PERCENT 2 /* of the call, for a line of its own */
#define MIN_FOLLOWED_PERCENT 10 /* of the call, for the lines under a wait */
#define LEAD_COLUMNS 16 /* of a row's time and share */

static bool is_stopped(const struct cause *cause)
{
	return cause->note && !strcmp(cause->note, CAUSE_STOPPED);
}

static bool is_held(const struct cause *cause)
{
	return cause->note && !strcmp(cause->note, CAUSE_LOCK_HELD);
}

/* The words before a cause's stack. Without a stack, all from the last comma or "in" is left out.
 */
static char *verb_of(const struct cause *cause, bool has_stack)
{
	switch (cause->kind) {
	case CAUSE_COMPUTED:
		return memory_string(has_stack ? "computed, in " : "computed");
	case CAUSE_SYSTEM_CALL:
		return memory_printf("ran in %s%s%s", cause->system_call ? "system call " : "",
				     cause->system_call ?: "system calls",
				     has_stack ? ", from " : "");
	case CAUSE_PAGE_FAULTS:
		return memory_string(has_stack ? "ran in page faults, from " :
						 "ran in page faults");
	case CAUSE_BLOCKED:
		return memory_printf("%s%s", is_stopped(cause) ? "stopped" : "blocked",
				     has_stack ? " in " : "");
	case CAUSE_RUNNABLE:
		return memory_string("runnable");
	case CAUSE_UNKNOWN:
	case CAUSE_KIND_COUNT:
		break;
	}
	return memory_printf("unknown: %s", cause->note ?: "not recorded");
}

char *explanation_activity(const struct page *page, const struct slow_call *call,
			   const struct cause *cause, const struct call_path *stack, size_t columns)
{
	char *verb = verb_of(cause, stack->count);
	struct path_room room = { columns - MIN(columns, strlen(verb)), PATH_MAX_FRAMES };
	char *place = findings_describe(page->findings, call, cause->kind, stack, room);
	char *text = phrase_append(verb, "", place);

	free(place);
	return text;
}

static const char *device_words(const char *device)
{
	static const char *const words[][2] = {
		{ "timer", "woken by a timer" },
		{ "disk", "woken by the disk" },
		{ "network", "woken by the network" },
		{ CAUSE_BY_THROTTLE, "throttled by its cgroup's CPU quota" },
		{ CAUSE_BY_IDLE_CPU, "waiting for an idle CPU to wake" },
		{ CAUSE_BY_POLLER, "woken as its descriptor was found ready" },
		{ CAUSE_BY_RUNTIME, "woken by the runtime" },
		{ CAUSE_BY_SCHEDULER, "waiting for a thread" },
		{ CAUSE_BY_COLLECTOR, "in a pause for the garbage collector" },
		{ CAUSE_BY_PAUSE, "while the runtime had stopped the world" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		if (!strcmp(device, words[i][0]))
			return words[i][1];
	return "woken by an interrupt";
}

const char *explanation_party_verb(const struct cause *cause)
{
	if (cause->kind == CAUSE_RUNNABLE)
		return cause->by.fiber.kind ? "the thread held by" : "the CPU held by";
	return is_held(cause) ? "held by" : "woken by";
}

char *explanation_party(const struct cause *cause)
{
	char *who, *text;

	if (cause->by.device)
		return memory_string(device_words(cause->by.device));
	if (!cause->by.name && !cause->merged_count)
		return cause->kind == CAUSE_RUNNABLE ? memory_string("waiting for a CPU") : NULL;
	who = cause->by.name ? party_describe(&cause->by) : party_describe_several(&cause->by);
	if (cause->hand_overs)
		text = memory_printf("woken through %u other%s by %s", cause->hand_overs,
				     text_plural(cause->hand_overs), who);
	else
		text = memory_printf("%s %s", explanation_party_verb(cause), who);
	free(who);
	return text;
}

/* Whether the kernel function only repeats the stack, as do_epoll_wait and ep_poll do. */
static bool is_channel_plain(const struct cause *cause, const char *activity)
{
	const char *last = strrchr(activity, ' ') ?: activity;

	if (!strcmp(cause->channel, "ep_poll"))
		return strstr(last, "epoll");
	return !strncmp(cause->channel, "do_", 3) && !strcmp(cause->channel + 3, last + 1);
}

/* What a wait was for: its file, or else its kernel function. Each fact is said only once. */
static char *describe_object(const struct cause *cause, const char *activity)
{
	const char *object = cause->file, *call = cause->system_call;
	char *text = cause->note && !is_stopped(cause) && !is_held(cause) ?
			     memory_string(cause->note) :
			     NULL;

	if (!object && cause->channel) {
		object = is_channel_plain(cause, activity) ? NULL : cause->channel;
		call = NULL;
	}
	if (!cause->stack.count && !cause->note && !cause->reason)
		text = memory_string("with no stack");
	if (cause->reason)
		text = phrase_append(phrase_append(text, ", ", "parked for "), "", cause->reason);
	if (object) {
		text = phrase_append(text, ", ", "on ");
		text = phrase_append(text, "", object);
	}
	if (call && !strstr(activity, call)) {
		text = phrase_append(text, ", ", "by system call ");
		text = phrase_append(text, "", call);
	}
	return text;
}

static bool is_listed(const struct slow_call *call, uint64_t ns, unsigned int percent)
{
	return ns && (double)ns * 100 >= (double)call->time->ns * percent;
}

static char *describe_line(const struct cause *cause)
{
	char *line = cause->line ? function_line_text(cause->line) : NULL;
	char *text =
		line ? memory_printf("%sat %s", cause_is_wait(cause) ? "" : "mostly ", line) : NULL;

	free(line);
	return text;
}

static char *describe_tail(const struct page *page, const struct slow_call *call,
			   const struct cause *cause, const char *activity, bool is_followed)
{
	char *object = cause->kind == CAUSE_BLOCKED ? describe_object(cause, activity) : NULL;
	char *party = explanation_party(cause), *place = NULL;
	char *text = phrase_append(describe_line(cause), ", ", object);

	free(object);
	if (cause->kind == CAUSE_BLOCKED && cause->count > cause->timeouts + 1) {
		text = phrase_append(text, ", ", text_count(cause->count - cause->timeouts).text);
		text = phrase_append(text, " ", "times");
	}
	if (cause->kind == CAUSE_BLOCKED && !party && call->ended == CALL_RUNNING &&
	    cause->end_ns == call->time->end_ns)
		party = memory_string("not yet woken");
	if (!cause->causes.count && cause->by.name)
		place = path_describe(
			&cause->waker_stack, NULL, NULL,
			(struct path_room){ page_room(page, LEAD_COLUMNS + 4 * PAGE_STEP),
					    WAKER_FRAMES });
	text = phrase_append(text, ", ", party);
	text = phrase_append(text, ", from ", place);
	text = phrase_append(text, ", ", is_followed ? "which meanwhile:" : NULL);
	free(party);
	free(place);
	return text;
}

static void print_row(const struct page *page, const struct slow_call *call, uint64_t ns,
		      size_t depth, const char *text, const char *tail)
{
	char *lead = memory_printf("  %7s %3.0f%%  %*s", text_duration(ns).text,
				   100.0 * (double)ns / (double)call->time->ns,
				   (int)(depth * PAGE_STEP), "");

	page_print(page, lead, text, tail);
	free(lead);
}

/* Whether any of the rows is known, and large enough to be shown. */
static bool has_news(const struct slow_call *call, const struct cause_rows *rows)
{
	array_for_each(row, rows)
		if (row->kind != CAUSE_UNKNOWN && is_listed(call, row->ns, MIN_LISTED_PERCENT))
			return true;
	return false;
}

/* Prints the largest rows, and the rest as "elsewhere". Unknown time always shows. */
static void print_causes(const struct page *page, const struct slow_call *call,
			 const struct cause_rows *rows, size_t depth)
{
	size_t room = page_room(page, LEAD_COLUMNS + depth * PAGE_STEP), shown = 0, followed = 0;
	uint64_t rest_ns = 0;

	array_for_each(cause, rows) {
		struct cause_rows inner;
		char *activity, *tail;
		bool is_followed;

		if (!is_listed(call, cause->ns, MIN_LISTED_PERCENT) ||
		    (shown >= (depth ? MAX_INNER_ROWS : MAX_ROWS) &&
		     cause->kind != CAUSE_UNKNOWN)) {
			rest_ns += cause->ns;
			continue;
		}
		inner = cause_rows_of(cause, call->time->ns);
		is_followed = followed < (depth ? 1 : MAX_FOLLOWED_ROWS) &&
			      is_listed(call, cause->ns, MIN_FOLLOWED_PERCENT) &&
			      has_news(call, &inner);
		activity = explanation_activity(page, call, cause, &cause->stack, room);
		tail = describe_tail(page, call, cause, activity, is_followed);
		print_row(page, call, cause->ns, depth, activity, tail);
		if (is_followed)
			print_causes(page, call, &inner, depth + 1);
		cause_rows_free(&inner);
		free(activity);
		free(tail);
		followed += is_followed;
		shown++;
	}
	if (is_listed(call, rest_ns, MIN_LISTED_PERCENT))
		print_row(page, call, rest_ns, depth, "elsewhere", NULL);
}

static void print_also_blocked(const struct page *page, const struct slow_call *call)
{
	size_t count = call->also_blocked ? call->also_blocked->causes.count : 0;

	for (size_t i = 0; i < MIN(count, MAX_ALSO_BLOCKED); i++) {
		const struct cause *cause = call->also_blocked->causes.items[i];
		char *text = memory_printf("also %s (tid %u)", cause->by.name, cause->by.tid);
		char *activity = explanation_activity(page, call, cause, &cause->stack,
						      page_room(page, 2 * PAGE_STEP));

		if (cause->merged_count > 1) {
			text = phrase_append(text, " and ",
					     text_count(cause->merged_count - 1).text);
			text = phrase_append(text, " ", "more");
		}
		text = phrase_append(text, ", for ", text_duration(cause->ns).text);
		page_print(page, "  ", text, activity);
		free(activity);
		free(text);
	}
	if (count > MAX_ALSO_BLOCKED)
		fprintf(page->out, "%*s  and threads in %zu more places\n", (int)page->indent, "",
			count - MAX_ALSO_BLOCKED);
}

char *explanation_captured(const struct slow_call *call, bool with_items)
{
	char *text = NULL;

	array_for_each(value, &call->captured) {
		char *shown = value->is_string ?
				      text_quoted_copy(value->text) :
				      text_printable_copy(*value->text ? value->text : "none");

		text = phrase_append(text, ", ", with_items ? value->item : shown);
		text = phrase_append(text, " = ", with_items ? shown : NULL);
		free(shown);
	}
	return text;
}

void explanation_headline(const struct page *page, const char *lead, const char *name,
			  const char *verb, const struct party *thread,
			  const struct call_path *stack)
{
	/* The callers name a fiber's first function. */
	const struct party bare = { .tid = thread->tid,
				    .name = thread->name,
				    .fiber = { .kind = thread->fiber.kind,
					       .number = thread->fiber.number } };
	char *who = party_describe(&bare), *rest = memory_printf(" %s on %s", verb, who);
	char *fitted = short_name_fit(name ?: "", page_room(page, strlen(lead) + strlen(rest)));
	char *text = memory_printf("%s%s%s", lead, fitted, rest);
	char *callers =
		path_describe_callers(stack, name, page_room(page, PAGE_STEP + strlen("under ")));
	char *tail = callers ? memory_printf("%s %s", name ? "under" : "in", callers) : NULL;

	page_print(page, "", text, tail);
	free(who);
	free(rest);
	free(fitted);
	free(text);
	free(callers);
	free(tail);
}

void explanation_print(const struct page *page, const char *lead, const struct slow_call *call)
{
	struct cause_rows rows = cause_rows_of(call->time, call->time->ns);
	char *captured = explanation_captured(call, true);
	char *verb = memory_printf("%s %s%s",
				   call->ended == CALL_RUNNING ? "was still running after" :
				   call->ended == CALL_UNWOUND ? "was unwound after" :
								 "took",
				   call->may_be_longer ? "at least " : "",
				   text_duration(call->time->ns).text);

	explanation_headline(page, lead, call->function, verb, &call->thread, &call->stack);
	/* The values are what the user asked for, so they are never cut. */
	if (captured)
		fprintf(page->out, "%*s  %s\n", (int)page->indent, "", captured);
	print_causes(page, call, &rows, 0);
	if (call->probe_ns)
		fprintf(page->out, "%*s  Probes took %s of it.\n", (int)page->indent, "",
			text_duration(call->probe_ns).text);
	print_also_blocked(page, call);
	cause_rows_free(&rows);
	free(captured);
	free(verb);
}
