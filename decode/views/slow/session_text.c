// SPDX-License-Identifier: BSD-2-Clause
/*
 * The report of a whole trigger session: how long all calls took, the slow ones by cause, and what
 * sets those apart.
 */
#include <sys/param.h>

#include "common/call_estimate.h"
#include "common/text.h"
#include "decode/views/shared/phrase.h"
#include "decode/views/shared/short_name.h"
#include "decode/views/slow/explanation.h"

#define OCTAVES 64
#define MAX_HISTOGRAM_ROWS 10 /* of one octave each; more would push the causes off the screen */
#define MAX_HISTOGRAMS 3 /* with more triggers, each has only its percentiles */
#define BAR "########################################"
#define HISTOGRAM_LEAD_COLUMNS 34
#define PLACE_COLUMNS 64 /* of a victim's wait, in a list of calls */

static int octave_of(uint64_t ns)
{
	return OCTAVES - 1 - __builtin_clzll(ns | 1);
}

/* How many octaves one row of the histogram takes. */
static int octaves_per_row(const struct call_latency *latency)
{
	uint64_t used = 0;

	array_for_each(bucket, &latency->durations)
		used |= (uint64_t) !!bucket->count << octave_of(bucket->least_ns);
	return __builtin_popcountll(used) > MAX_HISTOGRAM_ROWS ? 2 : 1;
}

static void print_histogram(const struct page *page, const struct call_latency *latency)
{
	uint64_t counts[OCTAVES] = { 0 }, most = 0;
	size_t width = MIN(strlen(BAR), page_room(page, HISTOGRAM_LEAD_COLUMNS));
	int step = octaves_per_row(latency), previous = -1;

	array_for_each(bucket, &latency->durations) {
		uint64_t *count = &counts[octave_of(bucket->least_ns) / step];

		*count += bucket->count;
		most = MAX(most, *count);
	}
	for (int i = 0; (i + 1) * step < OCTAVES; i++) {
		if (!counts[i])
			continue;
		if (previous >= 0 && previous + 1 < i)
			fprintf(page->out, "%13s\n", "...");
		fprintf(page->out, "  %7s - %-7s %11s  %.*s\n",
			text_duration(1ULL << i * step).text,
			text_duration(1ULL << (i + 1) * step).text, text_count(counts[i]).text,
			(int)((double)counts[i] / (double)most * (double)(width - 1)) + 1, BAR);
		previous = i;
	}
}

static void print_latency(const struct page *page, const struct call_latency *latency)
{
	const struct record_calls *totals = &latency->totals;
	char *name = short_name_fit(totals->name, page->columns / 2);
	uint64_t count = totals->timed + totals->untimed;
	bool has_durations = totals->kind != TRIGGER_ON_HITS;
	char *text =
		totals->until ?
			memory_printf("%s span%s from %s to %s", text_count(count).text,
				      text_plural(count), name, totals->until) :
			memory_printf("%s %s%s of %s", text_count(count).text,
				      has_durations ? "call" : "hit", text_plural(count), name);
	char *probes = totals->probe_ns && totals->timed ?
			       memory_printf("; probes took %s of each",
					     text_duration(totals->probe_ns / totals->timed).text) :
			       NULL;
	char *tail = NULL;

	if (totals->slower_than_ns)
		tail = memory_printf("%s slower than %s", text_count(totals->slow).text,
				     text_duration(totals->slower_than_ns).text);
	if (totals->untimed && has_durations) {
		tail = phrase_append(tail, ", ", text_count(totals->untimed).text);
		tail = phrase_append(tail, " ",
				     totals->until ? "not seen to end" : "not seen to return");
	}
	page_print(page, "", text, tail);
	if (totals->timed)
		fprintf(page->out, "  p50 %s, p99 %s, p99.9 %s, max %s%s\n",
			text_duration(latency_percentile(latency, 500)).text,
			text_duration(latency_percentile(latency, 990)).text,
			text_duration(latency_percentile(latency, 999)).text,
			text_duration(totals->max_ns).text, probes ?: "");
	if (totals->unprobed_ns)
		fprintf(page->out,
			"  %s without probes, to stay within --overhead, had an estimated %s calls%s\n",
			text_duration(totals->unprobed_ns).text,
			text_count(totals->unprobed_calls.count).text,
			call_estimate_caveat(&totals->unprobed_calls));
	if (page->findings->triggers.count <= MAX_HISTOGRAMS)
		print_histogram(page, latency);
	free(probes);
	free(name);
	free(text);
	free(tail);
}

static char *append_file(char *text, const char *file)
{
	return file ? phrase_append(phrase_append(text, ", ", "on "), "", file) : text;
}

static void print_cause_heading(const struct page *page, const struct cause_group *group)
{
	const struct slow_call *witness = group->incidents->witness;
	const struct root *root = &witness->root;
	const struct cause *cause = &root->cause;
	char *name = group->thread_name ? memory_string(group->thread_name) :
					  party_describe_several(&root->thread);
	char *lead = memory_printf("Cause %u: ", witness->group), *text, *tail, *activity, *party;

	/* The thread that it waited for did something that was not recorded. */
	if (cause->by.name) {
		activity = findings_describe(
			page->findings, witness, cause->kind, &root->stack,
			(struct path_room){
				page_room(page, strlen(lead) + PAGE_STEP + strlen("in ")),
				PATH_MAX_FRAMES });
		text = memory_printf("%s %s%s",
				     cause->kind == CAUSE_RUNNABLE ? explanation_party_verb(cause) :
								     "a wait for",
				     cause->by.name, group->thread_name ? "" : " and others");
		tail = activity ? memory_printf("in %s", activity) : NULL;
		party = NULL;
	} else {
		activity = explanation_activity(page, witness, cause, &root->stack,
						page_room(page, strlen(lead) + strlen(name) + 1));
		text = memory_printf("%s%s %s", name,
				     cause->kind == CAUSE_UNKNOWN  ? "," :
				     cause->kind != CAUSE_RUNNABLE ? "" :
				     group->thread_name		   ? " was" :
								     " were",
				     activity);
		tail = NULL;
		party = explanation_party(cause);
	}
	tail = phrase_append(append_file(tail, group->file), ", ", party);
	page_print(page, lead, text, tail);
	free(lead);
	free(text);
	free(tail);
	free(name);
	free(activity);
	free(party);
}

static bool is_victim(const struct slow_call *call)
{
	return party_compare(&call->root.thread, &call->thread);
}

static char *name_thread(const struct party *thread)
{
	return thread->name ? party_describe(thread) : party_describe_several(thread);
}

/* What a victim's row says: who held it up if no line above does, and else where it waited. */
static char *describe_victim(const struct page *page, const struct slow_call *call, bool is_alone,
			     size_t columns)
{
	const struct cause *cause = call->time->causes.items[0];
	char *name, *text;

	/* The explanation below tells the same of one victim, so captured values get the room
	 * first. */
	if (call->captured.count && columns < 2 * PLACE_COLUMNS)
		return NULL;
	if (!is_alone)
		return explanation_activity(page, call, cause, &cause->stack,
					    MIN(columns, PLACE_COLUMNS));
	name = name_thread(&call->root.thread);
	text = memory_printf("held up by %s", name);
	free(name);
	return text;
}

static void print_call_row(const struct page *page, const struct cause_group *group,
			   const struct slow_call *call, bool is_alone)
{
	char snapshot[32], *lead, *text = NULL, *captured = explanation_captured(call, false);

	snprintf(snapshot, sizeof(snapshot), RECORDING_SNAPSHOT, call->snapshot);
	lead = memory_printf("  %7s  %-12s tid %-7u ", text_duration(call->time->ns).text, snapshot,
			     call->thread.tid);
	if (call->ended != CALL_RETURNED)
		text = memory_string(call->ended == CALL_RUNNING ? "still running" : "unwound");
	if (!group->file && (is_alone || !is_victim(call)))
		text = append_file(text, call->root.cause.file);
	if (is_victim(call)) {
		char *victim = describe_victim(page, call, is_alone, page_room(page, strlen(lead)));

		text = phrase_append(text, ", ", victim);
		free(victim);
	}
	text = phrase_append(text, "  ", captured);
	if (!text)
		*(strchr(strstr(lead, "tid ") + strlen("tid "), ' ')) = '\0';
	page_print(page, lead, text ?: "", NULL);
	free(lead);
	free(text);
	free(captured);
}

/* Returns how many calls it has listed, which are at most `most`. */
static size_t print_incident(const struct page *page, const struct cause_group *group,
			     const struct incident *incident, size_t most)
{
	struct page inner = *page;
	size_t victims = 0;

	for (size_t i = 0; i < incident->count; i++)
		victims += is_victim(incident->calls[i]);
	if (victims && incident->count > 1) {
		char *name = name_thread(&incident->witness->root.thread);

		fprintf(page->out, "  %s held up %s call%s%s:\n", name, text_count(victims).text,
			text_plural(victims), victims < incident->count ? " besides its own" : "");
		inner.indent += PAGE_STEP;
		free(name);
	}
	for (size_t i = 0; i < MIN(incident->count, most); i++)
		print_call_row(&inner, group, incident->calls[i], incident->count == 1);
	return MIN(incident->count, most);
}

/* A victim's explanation shows the whole chain, and so tells more than that of the root's call. */
static const struct slow_call *choose_example(const struct incident *incident)
{
	for (size_t i = 0; i < incident->count; i++)
		if (is_victim(incident->calls[i]))
			return incident->calls[i];
	return incident->calls[0];
}

static void print_group(const struct page *page, const struct cause_group *group, size_t max_rows)
{
	const struct slow_call *example = choose_example(group->incidents);
	char *lead = memory_printf(RECORDING_SNAPSHOT ": ", example->snapshot);
	struct page inner = *page;
	size_t listed = 0;

	fputc('\n', page->out);
	print_cause_heading(page, group);
	if (group->call_count > 1) {
		fprintf(page->out,
			"  %s calls in %s incident%s took %s, %.0f%% of it for this cause\n",
			text_count(group->call_count).text, text_count(group->count).text,
			text_plural(group->count), text_duration(group->ns).text,
			100.0 * (double)group->root_ns / (double)group->ns);
		for (size_t i = 0; i < group->count && listed < max_rows; i++)
			listed += print_incident(page, group, &group->incidents[i],
						 max_rows - listed);
		if (listed < group->call_count)
			fprintf(page->out, "  ... and %s more; --limit=0 lists all\n",
				text_count(group->call_count - listed).text);
	}
	inner.indent += PAGE_STEP;
	explanation_print(&inner, lead, example);
	free(lead);
}

static bool is_span(const struct findings *findings, const char *name)
{
	array_for_each(latency, &findings->triggers)
		if (latency->totals.until && !strcmp(latency->totals.name, name))
			return true;
	return findings->all.totals.until;
}

static void print_differences(const struct page *page)
{
	static const char *const kind_words[CAUSE_KIND_COUNT] = {
		[CAUSE_COMPUTED] = "computing",
		[CAUSE_SYSTEM_CALL] = "running in system calls",
		[CAUSE_PAGE_FAULTS] = "running in page faults",
		[CAUSE_BLOCKED] = "blocked",
		[CAUSE_RUNNABLE] = "runnable",
	};
	const struct findings *findings = page->findings;
	const char *stacks = "samples and waits";
	const char *compared = findings->calls.items[0]->function;

	fputc('\n', page->out);
	if (is_span(findings, compared)) {
		fputs("No stack shows a span, so slow ones are not compared with the others.\n",
		      page->out);
		return;
	}
	if (findings->triggers.count)
		page_print(page, "Only one trigger's calls are compared: ", compared, NULL);
	if (!findings->is_compared) {
		fprintf(page->out, "Other calls have too few %s to compare with: %s.\n", stacks,
			text_count(findings->other_stacks).text);
		return;
	}
	fprintf(page->out, "%s slow calls apart from the others (%s %s)%s\n",
		findings->differences.count ? "What sets" : "Nothing sets",
		text_count(findings->other_stacks).text, stacks,
		findings->differences.count ? ":\n  SLOW  OTHERS  OF THE TIME" : ".");
	array_for_each(difference, &findings->differences) {
		char *lead = memory_printf("  %3.0f%%  %5.1f%%  %s", 100 * difference->slow_share,
					   100 * difference->other_share,
					   difference->function ? "in " : "");
		char *name = short_name_fit(difference->function ?: kind_words[difference->kind],
					    page_room(page, strlen(lead)));

		page_print(page, lead, name, NULL);
		free(lead);
		free(name);
	}
}

void session_text_print(const struct page *page, uint64_t max_rows)
{
	const struct findings *findings = page->findings;
	size_t count = findings->ordered.count, most = max_rows ?: SIZE_MAX;

	array_for_each(latency, &findings->triggers)
		print_latency(page, latency);
	if (!findings->all.totals.name)
		fputs("This session did not record the durations of all calls.\n", page->out);
	else if (!findings->triggers.count)
		print_latency(page, &findings->all);
	if (findings->other_snapshots)
		fprintf(page->out, "%s snapshot%s of no slow call; name one to see it.\n",
			text_count(findings->other_snapshots).text,
			findings->other_snapshots == 1 ? " is" : "s are");
	if (!count)
		return;
	fprintf(page->out, "\n%s slow call%s a snapshot, with %s cause%s.\n",
		text_count(count).text, count == 1 ? " has" : "s have",
		text_count(findings->groups.count).text, text_plural(findings->groups.count));
	for (size_t i = 0; i < MIN(findings->groups.count, most); i++)
		print_group(page, &findings->groups.items[i], most);
	if (findings->groups.count > most)
		fprintf(page->out, "\n... and %s more; --limit=0 lists all\n",
			text_count(findings->groups.count - most).text);
	print_differences(page);
}
