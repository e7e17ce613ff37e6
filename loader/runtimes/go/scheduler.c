// SPDX-License-Identifier: BSD-2-Clause
/*
 * The probes lie on calls, and not in the function that is called. The kernel emulates a call, in
 * every release's code. And the calls for system calls and growing stacks are left out, which are
 * frequent and change no goroutine's thread.
 */
#include "loader/runtimes/go/scheduler.h"

#include <fnmatch.h>

#include "common/elf/runtime_table.h"
#include "loader/probes/call_finder.h"
#include "loader/probes/plan.h"

#define MAX_CALLS 256

#define CHANGE "runtime.casgstatus"
#define STOP "runtime.stopTheWorldWithSema"

/* The first row that matches a call counts. */
static const struct site_row {
	const char *callee, *callers; /* the second is a pattern */
	enum go_site site;
	bool is_needed; /* every release has it */
} site_rows[] = {
	{ CHANGE, "runtime.ready", GO_SITE_READY, true },
	{ CHANGE, "runtime.injectglist", GO_SITE_POLL, true },
	{ CHANGE, "runtime.find[rR]unnable", GO_SITE_POLL, true },
	{ CHANGE, "runtime.execute", GO_SITE_OTHER, true },
	{ CHANGE, "runtime.park_m", GO_SITE_OTHER, true },
	{ CHANGE, "runtime.goschedImpl", GO_SITE_OTHER, true },
	{ CHANGE, "runtime.goyield_m", GO_SITE_OTHER, true },
	{ CHANGE, "runtime.newproc1", GO_SITE_OTHER, true },
	{ CHANGE, "runtime.exitsyscall[0N]*", GO_SITE_OTHER, true },
	{ CHANGE, "runtime.*.findRunnableGCWorker", GO_SITE_OTHER, true },
	{ CHANGE, "runtime.goexit0", GO_SITE_OTHER, false },
	{ CHANGE, "runtime.gdestroy", GO_SITE_OTHER, false },
	{ "runtime.casGToPreemptScan", "runtime.preemptPark", GO_SITE_OTHER, true },
	/* The collector may call it by a pointer. Any other pause is announced by this call first.
	 */
	{ STOP, "runtime.stopTheWorld*", GO_SITE_OTHER_PAUSE, false },
};

/* Plans the calls of one callee, whose rows begin at `first`. Returns the row after those. */
static size_t plan_callee(struct binary *binary, size_t first, bool *is_found,
			  struct probes *probes)
{
	const struct go_table *table = binary_go_table(binary);
	struct code_addresses returns = { 0 };
	struct go_function function;
	size_t end = first;

	while (end < ARRAY_SIZE(site_rows) &&
	       !strcmp(site_rows[end].callee, site_rows[first].callee))
		end++;
	if (go_function_named(table, site_rows[first].callee, &function))
		call_finder_add_sites(binary, function.begin, MAX_CALLS, &returns);
	array_for_each(address, &returns) {
		size_t row = go_function_at(table, *address - 1, &function) ? first : end;
		struct probe probe;

		while (row < end && fnmatch(site_rows[row].callers, function.name, 0))
			row++;
		if (row == end ||
		    !plan_mark(binary, *address - NATIVE_CALL_BYTES, site_rows[row].site, &probe))
			continue;
		array_push(probes, probe);
		is_found[row] = true;
	}
	array_free(&returns);
	return end;
}

static bool plan_entry(struct binary *binary, const char *name, enum go_site site,
		       struct probes *probes)
{
	struct go_function function;
	struct probe probe;

	if (!go_function_named(binary_go_table(binary), name, &function) ||
	    !plan_mark(binary, function.begin, site, &probe))
		return false;
	array_push(probes, probe);
	return true;
}

bool go_scheduler_plan(struct binary *binary, struct probes *probes)
{
	bool is_found[ARRAY_SIZE(site_rows)] = { 0 };

	for (size_t row = 0; row < ARRAY_SIZE(site_rows);)
		row = plan_callee(binary, row, is_found, probes);
	for (size_t row = 0; row < ARRAY_SIZE(site_rows); row++)
		if (site_rows[row].is_needed && !is_found[row])
			return false;
	return plan_entry(binary, STOP, GO_SITE_COLLECTOR_PAUSE, probes) &&
	       plan_entry(binary, "runtime.startTheWorldWithSema", GO_SITE_END_OF_PAUSE, probes);
}

/* A timer's function runs on no goroutine. It ends a sleep, sends on a channel, or is a deadline.
 */
static enum fiber_source source_of(const struct goroutine_message *message, const char *reason)
{
	bool awaits_io = !strcmp(reason, "IO wait");

	if (message->site == GO_SITE_POLL && awaits_io)
		return FIBER_BY_POLLER;
	if (message->current_g)
		return FIBER_BY_FIBER;
	if (message->site == GO_SITE_READY &&
	    (awaits_io || !strcmp(reason, "sleep") || !strcmp(reason, "select") ||
	     !strcmp(reason, "chan receive")))
		return FIBER_BY_TIMER;
	return FIBER_BY_RUNTIME;
}

/* Before Go 1.22, a new goroutine still has the number of the last one that used its g. */
static void describe_runnable(const struct goroutine_message *message, const char *reason,
			      struct record_fiber *record)
{
	if (message->old_status == GO_DEAD) {
		record->event = FIBER_IS_BORN;
		record->other = message->current_g;
		record->number = 0;
	} else if (message->old_status == GO_WAITING) {
		record->event = FIBER_IS_READY;
		record->other = message->current_g;
		record->source = source_of(message, reason);
		record->words = reason;
	} else {
		record->event = FIBER_YIELDS;
	}
}

bool go_scheduler_describe(const struct goroutine_message *message, const char *reason,
			   struct record_fiber *record)
{
	*record = (struct record_fiber){ .id = message->g, .number = message->number };
	if (message->site >= GO_SITE_COLLECTOR_PAUSE) {
		record->event = message->site == GO_SITE_END_OF_PAUSE ? FIBER_RESUMES_ALL :
									FIBER_PAUSES_ALL;
		record->source = message->site == GO_SITE_COLLECTOR_PAUSE ? FIBER_BY_COLLECTOR :
									    FIBER_BY_NOTHING;
		return true;
	}
	switch ((enum go_status)message->new_status) {
	case GO_RUNNABLE:
		describe_runnable(message, reason, record);
		return true;
	case GO_RUNNING:
		record->event = FIBER_RUNS;
		record->function = message->function;
		return true;
	case GO_WAITING:
		record->event = FIBER_PARKS;
		record->function = message->function;
		record->words = reason;
		record->due_ns = strcmp(reason, "sleep") ? 0 : message->sleep_end_ns;
		return true;
	case GO_PREEMPTED:
		record->event = FIBER_PARKS;
		record->words = "preempted";
		return true;
	case GO_DEAD:
		record->event = FIBER_ENDS;
		return message->old_status == GO_RUNNING;
	}
	return false;
}

struct record_sample go_scheduler_stack(const struct goroutine_message *message,
					uint64_t frames[GOROUTINE_CALLERS + 1])
{
	struct record_sample stack = { .cause = SAMPLE_PARKING,
				       .frame_count = message->caller_count + 1U,
				       .frames = frames,
				       .activity = ACTIVITY_USER };

	/* A stack begins with an instruction, and not with a return address. */
	frames[0] = message->ip - 1;
	for (size_t i = 0; i < message->caller_count; i++)
		frames[i + 1] = message->ip + (uint64_t)(int64_t)message->callers[i];
	if (!message->is_whole)
		stack.end = message->caller_count == GOROUTINE_CALLERS ? STACK_DEPTH_LIMIT :
									 STACK_UNREADABLE;
	return stack;
}
