// SPDX-License-Identifier: BSD-2-Clause
/* Reads BPF's counts. Each call that was entered is in the histogram, or counts as untimed. */
#include "loader/trigger/counts.h"

#include <sys/param.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/text.h"
#include "loader/trigger/internal.h"

#define MANY_PROBES 100 /* their removal takes seconds */
#define BAR "########################################"

static uint64_t less(uint64_t count, uint64_t taken)
{
	return count - MIN(count, taken);
}

static struct call_counts counts_of(const struct trigger *trigger)
{
	return programs_state(trigger->programs)->calls;
}

uint64_t trigger_slow_calls(const struct trigger *trigger)
{
	return less(counts_of(trigger).slow, trigger->dismissed_hits);
}

uint64_t trigger_late_children(const struct trigger *trigger)
{
	return trigger->placement.uprobes.late_children;
}

/* Fills `latencies`, and returns their sum. */
static uint64_t read_latencies(const struct trigger *trigger, uint64_t latencies[LATENCY_BUCKETS])
{
	uint64_t timed = 0;

	programs_read_latencies(trigger->programs, latencies);
	for (size_t i = 0; i < LATENCY_BUCKETS; i++)
		timed += latencies[i];
	return timed;
}

uint64_t trigger_missed_calls(const struct trigger *trigger)
{
	uint64_t latencies[LATENCY_BUCKETS], running, untimed;
	struct call_counts counts;

	/* In this order, a call that returns meanwhile is never taken for a missed one. */
	running = trigger_running_calls(trigger);
	counts = counts_of(trigger);
	untimed = less(counts.entered, read_latencies(trigger, latencies) + running +
					       counts.cut_off + counts.early_returned);
	/* A call that returns past no probe looks just as if it was unwound. */
	if (trigger->placement.exits.are_missed)
		return less(untimed, counts.stuck);
	return MIN(less(untimed, MAX(counts.unwound, counts.stuck)), counts.returns_unmatched);
}

/* The range of a bucket of struct duration_counts. */
static struct record_durations bucket_range(uint32_t bucket)
{
	uint32_t shift = bucket < 2 * DURATION_STEPS ? 0 : bucket / DURATION_STEPS - 1;
	uint64_t least_ns = (uint64_t)(bucket - shift * DURATION_STEPS) << shift;

	return (struct record_durations){ least_ns, least_ns + ((1ULL << shift) - 1), 0 };
}

void trigger_put_counts(const struct trigger *trigger, const struct record_sink *sink)
{
	struct record all = { .kind = RECORD_CALLS, .time_ns = clock_now_ns() };
	struct duration_counts durations;
	uint64_t longest_ns;

	if (!trigger_function_name(trigger))
		return;
	longest_ns = programs_read_durations(trigger->programs, &durations);
	for (uint32_t i = 0; i < DURATION_BUCKETS; i++) {
		struct record bucket = { .kind = RECORD_DURATIONS,
					 .time_ns = all.time_ns,
					 .durations = bucket_range(i) };

		if (!durations.buckets[i])
			continue;
		bucket.durations.count = durations.buckets[i];
		all.calls.timed += durations.buckets[i];
		all.calls.max_ns = MAX(longest_ns, bucket.durations.least_ns);
		record_sink_put(sink, &bucket);
	}
	all.calls.name = trigger->found_name;
	all.calls.untimed = less(counts_of(trigger).entered, all.calls.timed);
	all.calls.slower_than_ns = trigger->options->slower_than_ns;
	all.calls.slow = trigger_slow_calls(trigger);
	record_sink_put(sink, &all);
}

/* Each stretch of empty buckets is one line. */
static void log_histogram(const uint64_t latencies[LATENCY_BUCKETS])
{
	size_t first = LATENCY_BUCKETS, last = 0;
	uint64_t most = 0;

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

static void warn_of_missed_calls(const struct trigger *trigger)
{
	const struct placement *placement = &trigger->placement;
	uint64_t missed = trigger_missed_calls(trigger),
		 unsure = counts_of(trigger).unsure + trigger->unsure_calls;
	uint64_t early = counts_of(trigger).early_returned;
	uint64_t late = placement->late_files + placement->uprobes.interruptions +
			placement->breakpoints.late;

	if (missed)
		log_warning(
			"%s untimed call%s of %s may have returned unseen, and been slow; a function without a tail call, or with fewer calls open at once, is timed in full",
			text_count(missed).text, text_plural(missed), trigger->found_name);
	else if (unsure)
		log_warning("%s unwound call%s of %s ended unseen, and may have been slow; %s",
			    text_count(unsure).text, text_plural(unsure), trigger->found_name,
			    programs_state(trigger->programs)->trigger_in_go ?
				    "name the caller that recovers from the panic" :
				    "a higher -F narrows that down");
	if (early)
		log_warning(
			"%s slow call%s of %s began before the recording, and got no snapshot; attach earlier, or lower --stuck-after",
			text_count(early).text, text_plural(early), trigger->found_name);
	if (late)
		log_warning(
			"%s was without its probes %s time%s, as just after it was loaded, and calls then were missed; name its file as in NAME@PATH, or attach with -p once the program has started",
			trigger->found_name, text_count(late).text, text_plural(late));
	if (trigger->has_inlined_copies)
		log_warning(
			"%s is also inlined into callers, and those calls are not counted; name a caller, or mark it noinline",
			trigger->found_name);
}

void trigger_log_counts(const struct trigger *trigger)
{
	uint64_t latencies[LATENCY_BUCKETS], timed = read_latencies(trigger, latencies);
	uint64_t early = counts_of(trigger).early;
	uint64_t untimed = less(counts_of(trigger).entered, timed + early);
	uint64_t late_children = trigger_late_children(trigger);
	size_t probes = uprobes_count(&trigger->placement.uprobes);

	log_info("%s call%s of %s%s", text_count(timed).text, text_plural(timed),
		 trigger->found_name, timed ? ":" : ".");
	log_histogram(latencies);
	if (untimed)
		log_info("  %s more did not return while it was watched.",
			 text_count(untimed).text);
	if (early)
		log_info("  %s more began before the recording.", text_count(early).text);
	warn_of_missed_calls(trigger);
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
}
