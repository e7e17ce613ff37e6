// SPDX-License-Identifier: BSD-2-Clause
/*
 * What follows from the recording options together. Whatever needs no look at the machine is
 * checked here, so that wrong usage has status 2 and starts nothing.
 */
#include <sys/param.h>

#include "common/arguments.h"
#include "common/clock.h"
#include "loader/commands/recording_options.h"
#include "loader/trigger/capture.h"

#define LEAST_STUCK_AFTER_NS NS_PER_S /* by default; else so many times --slower-than: */
#define STUCK_AFTER_FACTOR 10
#define STUCK_GRACE_NS (4 * NS_PER_S)

static const char *find_trigger_conflict(const struct recording_arguments *arguments)
{
	const struct trigger_options *trigger = &arguments->session.sideband.trigger;
	bool times_calls = trigger->slower_than_ns || trigger->stuck_after_ns;

	if (trigger->slower_than_ns && !trigger->function)
		return "--slower-than needs a function to time; add --trigger NAME";
	if (trigger->stuck_after_ns && !trigger->function)
		return "--stuck-after needs a function to time; add --trigger NAME";
	if (trigger->capture.count && !trigger->function)
		return "--capture takes the values of a function's call; add --trigger NAME";
	if (capture_count_results(&trigger->capture) && !times_calls)
		return "--capture cannot give the result of a call that fires as it is entered; add --slower-than TIME";
	if (trigger->overhead && !trigger->function &&
	    !calls_choice_of(&arguments->session.sideband.calls))
		return "--overhead limits what probes cost; add --trigger NAME or --calls LIST";
	if (arguments->has_snapshots && !trigger_is_set(trigger))
		return "--snapshots counts trigger hits; add --trigger or --trigger-signal";
	if (arguments->has_keep && !trigger_is_set(trigger))
		return "--keep chooses among trigger hits; add --trigger NAME";
	if (trigger->keep == KEEP_SLOWEST && !times_calls)
		return "--keep=slowest compares slow calls; add --trigger NAME and --slower-than TIME";
	return trigger_options_conflict(trigger);
}

static const char *find_calls_conflict(const struct session_options *session, bool has_target)
{
	if (!calls_choice_of(&session->sideband.calls))
		return NULL;
	if (session->pt == PT_ON)
		return "--calls is for recording without PT, which has every call already; leave out --calls or --pt";
	if (session->source.system_wide && !has_target)
		return "--calls needs a process to probe; add -p PID or -- COMMAND";
	if (session->sideband.calls.is_auto && !session->sideband.sample_hz)
		return "--calls auto chooses from samples; leave out -F 0, or name the functions";
	return NULL;
}

/* The message for the first options that do not go together, or NULL. */
static const char *find_conflict(const struct recording_arguments *arguments)
{
	const struct session_options *session = &arguments->session;
	const struct source_options *source = &session->source;
	const struct trigger_options *trigger = &session->sideband.trigger;
	bool has_target = source->pids.count || source->tids.count || session->command;

	if (session->command && (source->pids.count || source->tids.count))
		return "a command and -p or -t do not go together; give one or the other";
	if (session->with_children && !source->pids.count && !session->command)
		return "--with-children takes the descendants of a process; add -p PID";
	if (trigger->function && source->system_wide && !has_target)
		return "--trigger needs a process to probe; add -p PID or -- COMMAND";
	if (trigger_is_set(trigger) && session->pt == PT_STEP)
		return "triggers do not work with --pt=step, whose times are not real; use --function";
	if (source->function_calls && (!source->function || session->pt != PT_STEP))
		return "--count limits the calls that are stepped; add --pt=step and --function NAME";
	if (arguments->has_chunks && source->buffer_bytes)
		return "--buffer-size and the chunk options say the same thing; give one or the other";
	if (source->system_wide && source->kind == SOURCE_THREAD)
		return "--mode=thread follows threads, not CPUs; use it with 'record'";
	if (!source->system_wide && (source->cpus.count || source->cgroup))
		return "-C and --cgroup select from the whole machine; leave out -p and -t, or use 'system-wide'";
	return find_calls_conflict(session, has_target) ?: find_trigger_conflict(arguments);
}

/*
 * Without --stuck-after, the user has asked for slow calls, whose snapshots tell more once they
 * have ended. So the session then waits a little for that.
 */
static void complete_times(struct trigger_options *trigger)
{
	if (trigger->stuck_after_ns) {
		trigger->slower_than_ns = trigger->slower_than_ns ?: trigger->stuck_after_ns;
	} else if (trigger->slower_than_ns) {
		trigger->stuck_after_ns =
			MAX(MIN(trigger->slower_than_ns, UINT64_MAX / STUCK_AFTER_FACTOR) *
				    STUCK_AFTER_FACTOR,
			    LEAST_STUCK_AFTER_NS);
		trigger->stuck_grace_ns = STUCK_GRACE_NS;
	}
}

error_t recording_arguments_complete(struct recording_arguments *arguments)
{
	struct session_options *session = &arguments->session;
	const char *conflict = find_conflict(arguments);

	if (conflict)
		return argument_error("%s", conflict);
	if (arguments->has_chunks)
		session->source.buffer_bytes =
			arguments->chunk_count * (PAGE_BYTES << arguments->chunk_order);
	if (session->source.tids.count && !session->source.pids.count && !arguments->has_mode)
		session->source.kind = SOURCE_THREAD;
	complete_times(&session->sideband.trigger);
	session->source.circular |= trigger_is_set(&session->sideband.trigger);
	if (calls_choice_of(&session->sideband.calls) && session->pt != PT_STEP)
		session->pt = PT_OFF;
	session->sideband.stepped = session->pt == PT_STEP;
	session->sideband.sampled_cpus = &session->source.cpus;
	session->sideband.sampled_cgroup = session->source.cgroup;
	return 0;
}
