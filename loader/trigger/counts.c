// SPDX-License-Identifier: BSD-2-Clause
/* Reads BPF's counts. Each call that was entered is in the histogram, or counts as untimed. */
#include "loader/trigger/counts.h"

#include <errno.h>
#include <sys/param.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/text.h"
#include "loader/trigger/internal.h"

#define MANY_PROBES 100 /* their removal takes seconds */
#define MAX_HISTOGRAMS 3 /* with more triggers, each has only its count */
#define MAX_LISTED 3 /* names, in the name for all triggers */
#define BAR "########################################"

_Static_assert(MAX_TRIGGERS == RECORD_MAX_TRIGGERS, "a recording holds each trigger");

/* The calls of one trigger, or of all. */
struct call_tally {
	struct record_calls calls;
	struct duration_counts durations;
};

static uint64_t less(uint64_t count, uint64_t taken)
{
	return count - MIN(count, taken);
}

static struct call_counts counts_of(const struct trigger *trigger)
{
	return programs_state(trigger->programs)->calls;
}

static struct trigger_counts own_counts(const struct trigger *trigger,
					const struct named_trigger *named)
{
	return programs_state(trigger->programs)->triggers[named - trigger->catalog.triggers.items];
}

/* A file that was probed on a guess may never have been loaded. */
static bool is_real(const struct trigger *trigger, const struct named_trigger *named)
{
	return named->is_probed && (named->spec->is_loaded || own_counts(trigger, named).entered);
}

static size_t count_real(const struct trigger *trigger)
{
	size_t count = 0;

	array_for_each(named, &trigger->catalog.triggers)
		count += is_real(trigger, named);
	return count;
}

uint64_t trigger_slow_calls(const struct trigger *trigger)
{
	uint64_t slow = counts_of(trigger).slow;

	array_for_each(named, &trigger->catalog.triggers)
		slow = less(slow, named->dismissed_hits);
	return slow;
}

uint64_t trigger_late_children(const struct trigger *trigger)
{
	return trigger->placement.uprobes.late_children;
}

/* The range of a bucket of struct duration_counts. */
static struct record_durations bucket_range(uint32_t bucket)
{
	uint32_t shift = bucket < 2 * DURATION_STEPS ? 0 : bucket / DURATION_STEPS - 1;
	uint64_t least_ns = (uint64_t)(bucket - shift * DURATION_STEPS) << shift;

	return (struct record_durations){ least_ns, .most_ns = least_ns + ((1ULL << shift) - 1) };
}

/* Fills in all but the name. */
static void read_tally(const struct trigger *trigger, const struct named_trigger *named,
		       struct call_tally *tally)
{
	uint32_t index = (uint32_t)(named - trigger->catalog.triggers.items);
	struct record_calls *calls = &tally->calls;

	*calls = (struct record_calls){
		.kind = named->kind,
		.until = named->spec->until,
		.max_ns = programs_read_durations(trigger->programs, index, &tally->durations),
		.slower_than_ns = trigger->options->slower_than_ns,
		.probe_ns = own_counts(trigger, named).probe_ns,
	};
	for (uint32_t i = 0; i < DURATION_BUCKETS; i++) {
		calls->timed += tally->durations.buckets[i];
		if (tally->durations.buckets[i])
			calls->max_ns = MAX(calls->max_ns, bucket_range(i).least_ns);
	}
	calls->untimed = less(own_counts(trigger, named).entered, calls->timed);
	calls->slow = less(own_counts(trigger, named).slow, named->dismissed_hits);
}

uint64_t trigger_missed_calls(const struct trigger *trigger)
{
	/* In this order, a call that returns meanwhile is never taken for a missed one. */
	uint64_t running = trigger_running_calls(trigger), untimed;
	struct call_counts counts = counts_of(trigger);
	struct call_tally tally;

	untimed = less(counts.entered, running + counts.cut_off + counts.early_returned +
					       trigger->overhead.cut_calls);
	array_for_each(named, &trigger->catalog.triggers) {
		read_tally(trigger, named, &tally);
		if (named->kind == TRIGGER_ON_CALLS)
			untimed = less(untimed, tally.calls.timed);
	}
	/* A call that returns past no probe looks just as if it was unwound. */
	if (trigger->placement.exits.are_missed)
		return less(untimed, counts.stuck);
	return MIN(less(untimed, MAX(counts.unwound, counts.stuck)), counts.returns_unmatched);
}

/* "a", "a, b" or "a, b, c and 4 more". The caller frees it. */
static char *name_all(const struct trigger *trigger)
{
	char *list = memory_string(""), *longer;
	size_t count = 0;

	array_for_each(named, &trigger->catalog.triggers) {
		if (!is_real(trigger, named) || count++ >= MAX_LISTED)
			continue;
		longer = memory_printf("%s%s%s", list, *list ? ", " : "", named->name);
		free(list);
		list = longer;
	}
	if (count <= MAX_LISTED)
		return list;
	longer = memory_printf("%s and %zu more", list, count - MAX_LISTED);
	free(list);
	return longer;
}

void trigger_take_cost_report(struct trigger *trigger, const struct message *report)
{
	char *name = name_all(trigger);

	overhead_take_report(&trigger->overhead, report, name);
	free(name);
}

static void put_tally(const struct call_tally *tally, const struct record_sink *sink)
{
	struct record record = { .kind = RECORD_DURATIONS, .time_ns = clock_now_ns() };

	for (uint32_t i = 0; i < DURATION_BUCKETS; i++) {
		if (!tally->durations.buckets[i])
			continue;
		record.durations = bucket_range(i);
		record.durations.count = tally->durations.buckets[i];
		record.durations.trigger = tally->calls.trigger;
		record_sink_put(sink, &record);
	}
	record.kind = RECORD_CALLS;
	record.calls = tally->calls;
	record_sink_put(sink, &record);
}

static void add_tally(struct call_tally *all, const struct call_tally *one)
{
	for (uint32_t i = 0; i < DURATION_BUCKETS; i++)
		all->durations.buckets[i] += one->durations.buckets[i];
	all->calls.timed += one->calls.timed;
	all->calls.untimed += one->calls.untimed;
	all->calls.slow += one->calls.slow;
	all->calls.probe_ns += one->calls.probe_ns;
	all->calls.max_ns = MAX(all->calls.max_ns, one->calls.max_ns);
	all->calls.slower_than_ns = one->calls.slower_than_ns;
}

/* What only the record for all triggers tells. */
static void add_session_costs(const struct trigger *trigger, const struct record *hit,
			      struct record_calls *calls)
{
	struct untimed untimed = overhead_untimed(&trigger->overhead);

	calls->unprobed_ns = untimed.ns;
	calls->unprobed_calls = untimed.calls;
	calls->hit_probe_ns = hit ? hit->trigger.probe_ns : 0;
}

void trigger_put_counts(const struct trigger *trigger, const struct record *hit,
			const struct record_sink *sink)
{
	bool has_several = count_real(trigger) > 1;
	struct call_tally all = { 0 }, one;
	uint64_t number = 0;
	char *name;

	array_for_each(named, &trigger->catalog.triggers) {
		if (!is_real(trigger, named))
			continue;
		read_tally(trigger, named, &one);
		one.calls.name = name = catalog_label(&trigger->catalog, named);
		one.calls.trigger = has_several ? ++number : 0;
		if (!has_several)
			add_session_costs(trigger, hit, &one.calls);
		put_tally(&one, sink);
		add_tally(&all, &one);
		free(name);
	}
	all.calls.name = name = name_all(trigger);
	add_session_costs(trigger, hit, &all.calls);
	if (has_several)
		put_tally(&all, sink);
	free(name);
}

/* Each stretch of empty buckets is one line. */
static void log_histogram(const struct duration_counts *durations)
{
	uint64_t latencies[LATENCY_BUCKETS] = { 0 }, most = 0;
	size_t first = LATENCY_BUCKETS, last = 0;

	for (uint32_t i = 0; i < DURATION_BUCKETS; i++)
		latencies[LATENCY_BUCKETS - 1 - __builtin_clzll(bucket_range(i).least_ns | 1)] +=
			durations->buckets[i];
	for (size_t i = 0; i < LATENCY_BUCKETS; i++)
		if (latencies[i]) {
			first = MIN(first, i);
			last = i;
			most = MAX(most, latencies[i]);
		}
	for (size_t i = first; most && i <= last; i++) {
		int length = (int)howmany(latencies[i] * strlen(BAR), most);

		if (length)
			log_info("  %7s - %-7s %9s  %.*s", text_duration(1ULL << i).text,
				 text_duration(2ULL << i).text, text_count(latencies[i]).text,
				 length, BAR);
		else if (latencies[i - 1])
			log_info("%13s", "...");
	}
}

static void warn_of_missed_calls(const struct trigger *trigger, const char *name)
{
	const struct placement *placement = &trigger->placement;
	uint64_t missed = trigger_missed_calls(trigger),
		 unsure = counts_of(trigger).unsure + trigger->unsure_calls;
	uint64_t early = counts_of(trigger).early_returned;
	uint64_t late = placement->late_files + placement->uprobes.interruptions +
			placement->breakpoints.late;

	if (missed)
		log_warning(
			"%s untimed call%s of %s may have returned unseen, and been slow; a new caller is probed late if the function is hot or has a tail call, so name its caller, or one with fewer calls open at once",
			text_count(missed).text, text_plural(missed), name);
	else if (unsure)
		log_warning("%s unwound call%s of %s ended unseen, and may have been slow; %s",
			    text_count(unsure).text, text_plural(unsure), name,
			    placement->convention->unwinding_remedy ?:
				    "a higher -F narrows that down");
	if (early)
		log_warning(
			"%s slow call%s of %s began before the recording, and got no snapshot; attach earlier, or lower --stuck-after",
			text_count(early).text, text_plural(early), name);
	if (late)
		log_warning(
			"%s was without its probes %s time%s, as just after it was loaded, and calls then were missed; name its file as in NAME@PATH, or attach with -p once the program has started",
			name, text_count(late).text, text_plural(late));
	array_for_each(named, &trigger->catalog.triggers)
		if (named->has_inlined_copies)
			log_warning(
				"%s is also inlined into callers, and those calls are not counted; name a caller, or mark it noinline",
				named->name);
}

/* `early` of its calls are known to have begun before the recording. */
static void log_tally(const struct trigger *trigger, const struct named_trigger *named,
		      uint64_t early)
{
	char *name = catalog_label(&trigger->catalog, named);
	struct call_tally tally;
	uint64_t timed, untimed;
	bool has_histogram;

	read_tally(trigger, named, &tally);
	timed = tally.calls.timed;
	untimed = less(tally.calls.untimed, early);
	has_histogram = timed && count_real(trigger) <= MAX_HISTOGRAMS;
	if (named->kind == TRIGGER_ON_HITS)
		log_info("%s hit%s of %s.", text_count(untimed).text, text_plural(untimed), name);
	else if (named->kind == TRIGGER_ON_SPANS)
		log_info("%s span%s from %s to %s%s", text_count(timed).text, text_plural(timed),
			 name, tally.calls.until, has_histogram ? ":" : ".");
	else
		log_info("%s call%s of %s%s", text_count(timed).text, text_plural(timed), name,
			 has_histogram ? ":" : ".");
	if (has_histogram)
		log_histogram(&tally.durations);
	if (has_histogram && tally.calls.probe_ns)
		log_info("  Probes took %s of each.",
			 text_duration(tally.calls.probe_ns / timed).text);
	if (untimed && named->kind != TRIGGER_ON_HITS)
		log_info("  %s more did not %s while it was watched.", text_count(untimed).text,
			 named->kind == TRIGGER_ON_SPANS ? "end" : "return");
	if (early)
		log_info("  %s more began before the recording.", text_count(early).text);
	free(name);
}

static int check_specs(const struct trigger *trigger)
{
	const struct catalog *catalog = &trigger->catalog;
	int error = 0;

	array_for_each(spec, &catalog->specs) {
		const struct function_spec *typed = &spec->typed;
		bool is_seen = spec->is_loaded;

		array_for_each(named, &catalog->triggers)
			is_seen |= spec->is_found && own_counts(trigger, named).entered &&
				   (named->spec == spec ||
				    named - catalog->triggers.items == spec->trigger);
		if (!is_seen)
			error = log_failure(
				-ENOENT,
				"nothing that the target loaded has a %s '%s'; check the name with 'iptbpf list', or install the debug symbols",
				typed->kind == SPEC_USDT ? "USDT probe" : "function",
				trigger->options->specs[spec - catalog->specs.items].text);
	}
	return error;
}

int trigger_log_counts(const struct trigger *trigger)
{
	uint64_t late_children = trigger_late_children(trigger);
	size_t probes = uprobes_count(&trigger->placement.uprobes);
	char *name = name_all(trigger);

	/* BPF does not count early calls by their trigger. */
	array_for_each(named, &trigger->catalog.triggers)
		if (is_real(trigger, named))
			log_tally(trigger, named,
				  count_real(trigger) == 1 ? counts_of(trigger).early : 0);
	if (*name)
		warn_of_missed_calls(trigger, name);
	overhead_log(&trigger->overhead, name);
	free(name);
	if (trigger->trapped_processes && trigger->placement.uprobes.entries)
		log_warning(
			"%s process%s died of SIGTRAP, perhaps by running a copy of the probed code; attach with -p once such a program has started",
			text_count(trigger->trapped_processes).text,
			trigger->trapped_processes == 1 ? "" : "es");
	if (late_children)
		log_info(
			"%s forked process%s ran for a moment before being probed; any calls then were missed.",
			text_count(late_children).text, late_children == 1 ? "" : "es");
	if (probes >= MANY_PROBES)
		log_info("The exit waits for the kernel to remove %s probes, which takes a while.",
			 text_count(probes).text);
	return check_specs(trigger);
}
