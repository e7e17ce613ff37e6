// SPDX-License-Identifier: BSD-2-Clause
/*
 * Completes recordings: a snapshot for each trigger hit or on request, and the final one. A
 * circular session freezes its PT buffers, and writes them with the history of its sideband. A
 * streaming one ends its files and begins new ones.
 */
#include <errno.h>
#include <sys/param.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/record/codec.h"
#include "common/text.h"
#include "loader/session/internal.h"
#include "loader/trigger/counts.h"
#include "loader/trigger/trigger.h"

/*
 * How much sideband a snapshot has before its hit: for a slow call as much as the call took, but at
 * least the first of these; for an entry or a signal the second.
 */
#define LEAST_LEAD_NS (100 * NS_PER_MS)
#define INSTANT_LEAD_NS NS_PER_S

/* Where the snapshot's sideband begins, unless its PT reaches back further. `hit` may be NULL. */
static uint64_t wanted_since_ns(const struct session *session, const struct record *hit)
{
	uint64_t begin_ns, lead_ns = INSTANT_LEAD_NS;

	if (!hit || hit->trigger.cause == TRIGGER_BY_HAND)
		return session->run_begin_ns;
	begin_ns = hit->trigger.begin_ns ? hit->trigger.begin_ns : hit->time_ns;
	if (hit->trigger.begin_ns)
		lead_ns = MAX(hit->time_ns - begin_ns, LEAST_LEAD_NS);
	return MAX(begin_ns, session->run_begin_ns + lead_ns) - lead_ns;
}

/* The power of two that would hold `wanted_ns`, given that `bytes` held `covered_ns`. */
static uint64_t size_to_cover(uint64_t bytes, uint64_t covered_ns, uint64_t wanted_ns)
{
	double needed = (double)bytes * (double)wanted_ns / (double)(covered_ns ? covered_ns : 1);
	uint64_t size = 1;

	while ((double)size <= needed && size < 1ULL << 40)
		size *= 2;
	return size;
}

/* Warns if the slow call's beginning was overwritten, and names a size that would have kept it. */
static void warn_if_short(const struct session *session, const struct record *hit,
			  unsigned int number)
{
	uint64_t begin_ns = hit->trigger.begin_ns,
		 oldest_kept_ns = output_oldest_kept_ns(session->output);
	bool was_frozen = session_was_frozen(session, begin_ns, hit->time_ns);

	if (was_frozen)
		log_warning(
			RECORDING_SNAPSHOT
			" has no PT of the call, which ran while the buffers were frozen for an earlier snapshot; a higher --slower-than makes that rarer",
			number);
	array_for_each(record, &session->snapshots.streams) {
		const struct record_stream *stream = &record->stream;

		if (stream->id.number != (stream->id.per_thread ? hit->tid : hit->cpu) ||
		    was_frozen || !stream->wrapped || stream->begin_ns <= begin_ns)
			continue;
		log_warning(
			RECORDING_SNAPSHOT
			" lacks the first %s of the call, which the PT buffer no longer held; use --buffer-size=%s",
			number, text_duration(stream->begin_ns - begin_ns).text,
			text_option_size(size_to_cover(stream->buffer_bytes,
						       stream->end_ns - stream->begin_ns,
						       stream->end_ns - begin_ns))
				.text);
	}
	if (oldest_kept_ns > begin_ns)
		log_warning(
			RECORDING_SNAPSHOT
			" lacks the first %s of the call, which the history no longer held; use --history-size=%s",
			number, text_duration(oldest_kept_ns - begin_ns).text,
			text_option_size(size_to_cover(session->options->output.history_bytes,
						       hit->trigger.frozen_ns - oldest_kept_ns,
						       hit->trigger.frozen_ns - begin_ns))
				.text);
}

/* Says how much time each dumped buffer covers. A trigger's user gets the explanation instead. */
static void report_spans(const struct session *session)
{
	enum log_level level = trigger_is_set(&session->options->sideband.trigger) ?
				       LOG_LEVEL_DEBUG :
				       LOG_LEVEL_INFO;

	array_for_each(record, &session->snapshots.streams) {
		const struct record_stream *stream = &record->stream;

		log_message(level, "  %s %u: %s of PT, covering %s%s",
			    stream->id.per_thread ? "thread" : "CPU", stream->id.number,
			    text_size(stream->bytes).text,
			    text_duration(stream->end_ns - stream->begin_ns).text,
			    stream->wrapped ? " (wrapped)" : "");
	}
}

static void put_in_output(void *output, const struct record *record)
{
	output_put(output, record);
}

/* `hit` is NULL for the final recording. With `then_thaw`, PT goes on as soon as it is written. */
static int write_recording(struct session *session, const struct record *hit, bool then_thaw)
{
	struct record end = { .kind = RECORD_END };
	int error = output_begin_dump(session->output, !hit);

	session->snapshots.streams.count = 0;
	if (!error && session->source_options.circular)
		session_dump_source(session, hit ? hit->time_ns : 0);
	if (then_thaw)
		session_thaw_source(session);
	if (error)
		return error;
	if (hit && session->source_options.circular)
		output_put(session->output, hit);
	if (session->processes.trigger)
		trigger_put_counts(session->processes.trigger, hit,
				   &(struct record_sink){ put_in_output, session->output });
	calls_close_recording(session->processes.calls, hit, wanted_since_ns(session, hit));
	session_put_clock(session);
	process_tracker_tidy(&session->processes);
	runtimes_close_recording(session->processes.runtimes);
	end.end = sideband_close_recording(session->sideband);
	end.time_ns = clock_now_ns();
	output_put(session->output, &end);
	return output_end_dump(session->output, wanted_since_ns(session, hit));
}

static void announce(const struct session *session, const struct record *hit, unsigned int number)
{
	static const char *const verbs[] = { [CALL_RETURNED] = "took",
					     [CALL_UNWOUND] = "was unwound after at least",
					     [CALL_RUNNING] = "was still running after" };
	const struct record_trigger *trigger = &hit->trigger;
	char *values = record_describe_captured(trigger);
	char *path = memory_printf("%s/" RECORDING_SNAPSHOT, session->options->output.path, number);

	switch (trigger->cause) {
	case TRIGGER_SLOW_CALL: /* its timeline job prints all this, and an explanation */
		log_message(session->options->decode ? LOG_LEVEL_DEBUG : LOG_LEVEL_INFO,
			    "%s: %s %s %s%s", path, trigger->name, verbs[trigger->ended],
			    text_duration(hit->time_ns - trigger->begin_ns).text, values);
		break;
	case TRIGGER_ENTRY:
		log_info("%s: %s was called%s", path, trigger->name, values);
		break;
	case TRIGGER_SIGNAL:
		log_info("%s: thread %u got %s", path, hit->tid, trigger->name);
		break;
	case TRIGGER_BY_HAND:
		log_info("%s: taken on request", path);
		break;
	}
	free(values);
	free(path);
	report_spans(session);
	if (trigger->cause == TRIGGER_SLOW_CALL)
		warn_if_short(session, hit, number);
}

/* With a `replaced` other than 0, the new snapshot takes the place and number of that one. */
static int write_snapshot(struct session *session, const struct record *hit, unsigned int replaced,
			  bool then_thaw)
{
	int error = write_recording(session, hit, then_thaw);
	unsigned int number = replaced ?: output_totals(session->output)->snapshots;

	if (!error && replaced) {
		timeline_jobs_cancel(&session->timeline_jobs, replaced);
		error = output_replace_snapshot(session->output, replaced);
	}
	if (error)
		return error;
	announce(session, hit, number);
	if (session->options->decode && hit->trigger.cause != TRIGGER_BY_HAND)
		timeline_jobs_add(&session->timeline_jobs, number);
	return 0;
}

/* Whether no new hit can get a snapshot, and no call that has one is worth waiting for. */
static bool has_all_snapshots(const struct session *session)
{
	const struct trigger_options *options = &session->options->sideband.trigger;
	const struct kept_hits *kept = &session->snapshots.kept;
	uint64_t running_ns;

	if (options->keep != KEEP_FIRST || kept->count < options->snapshots ||
	    session->options->resident)
		return false;
	running_ns = kept_hits_running_ns(kept);
	return !running_ns || clock_now_ns() - running_ns >= options->stuck_grace_ns;
}

/* Tells BPF which hits can still get a snapshot. It only counts the others. */
static void rearm(const struct session *session)
{
	const struct trigger_options *options = &session->options->sideband.trigger;
	volatile struct probe_state *state = programs_state(session->programs);
	bool has_room = session->snapshots.kept.count < options->snapshots;

	if (!has_room)
		state->least_kept_ns = options->keep == KEEP_SLOWEST ?
					       kept_hits_shortest_ns(&session->snapshots.kept) :
					       UINT64_MAX;
	state->trigger_armed = state->least_kept_ns != UINT64_MAX;
}

/* Writes a snapshot for each pending hit, all from the same frozen buffers, and rearms BPF. */
static void write_hits(struct session *session, uint64_t frozen_ns)
{
	struct snapshots *snapshots = &session->snapshots;

	array_for_each(hit, &snapshots->hits) {
		bool is_last = hit + 1 == snapshots->hits.items + snapshots->hits.count;
		struct kept_hit *kept =
			session->ledger.failed ?
				NULL :
				kept_hits_add(&snapshots->kept, &session->options->sideband.trigger,
					      &hit->record);

		hit->record.trigger.frozen_ns = MAX(frozen_ns, hit->record.time_ns);
		if (kept) {
			session->ledger.failed =
				write_snapshot(session, &hit->record, kept->snapshot, is_last) != 0;
			kept->snapshot =
				kept->snapshot ?: output_totals(session->output)->snapshots;
		}
		free(hit->name);
		for (size_t i = 0; i < RECORD_MAX_CAPTURED; i++)
			free(hit->captured[i]);
	}
	snapshots->hits.count = 0;
	if (session->ledger.failed || has_all_snapshots(session))
		session_end(session, false);
	rearm(session);
}

/* Whether the trigger has fired since the last call. BPF counts a hit before it sends it. */
static bool trigger_has_fired(struct session *session)
{
	uint64_t seen = session->snapshots.hits_seen;

	if (session->programs)
		session->snapshots.hits_seen = programs_state(session->programs)->hits_sent;
	return session->snapshots.hits_seen != seen;
}

/* Returns when the buffers stood still. Draining afterwards gives them all of their sideband. */
static uint64_t freeze_and_drain(struct session *session)
{
	uint64_t frozen_ns = session_freeze_source(session);

	sideband_list_waits(session->sideband);
	return frozen_ns;
}

void session_collect(struct session *session)
{
	/* A circular buffer loses more of the call each moment, so a known hit freezes it first. */
	bool has_fired = trigger_has_fired(session);
	uint64_t frozen_ns = 0;

	if (!has_fired)
		sideband_drain(session->sideband);
	if (has_fired || session->snapshots.hits.count)
		frozen_ns = freeze_and_drain(session);
	if (session->snapshots.hits.count) {
		sideband_report_losses(session->sideband);
		write_hits(session, frozen_ns);
	}
	session_thaw_source(session);
	session_retire_threads(session);
}

/* Has BPF send a hit for each call that is older than `age_ns`. Returns whether there was one. */
static bool report_open_calls(struct session *session, uint64_t age_ns, bool is_last)
{
	struct trigger *trigger = session->processes.trigger;

	if (!trigger || !age_ns || !trigger_has_stuck_call(trigger, age_ns, is_last))
		return false;
	/* Their threads' stacks tell whether the calls are really still there. */
	sideband_list_waits(session->sideband);
	trigger_report_stuck_calls(trigger, age_ns, is_last);
	return true;
}

void session_check_stuck_calls(struct session *session)
{
	const struct trigger *trigger = session->processes.trigger;

	if (!trigger || !session_is_tracing(session->state))
		return;
	if (trigger_may_have_stuck_call(trigger) &&
	    report_open_calls(session, session->options->sideband.trigger.stuck_after_ns, false))
		session_collect(session);
	if (has_all_snapshots(session))
		session_end(session, false);
}

void session_stop(struct session *session)
{
	report_open_calls(session, session->options->sideband.trigger.slower_than_ns, true);
	/* A target that resumed and exited since the last look ran untraced, and needs its gap. */
	session_follow_stops(session);
	session_stop_source(session);
	session_collect(session);
	session_end_run(session);
}

/* The source is started anew, since the next recording cannot be decoded until it has a PSB. */
static int dump_streaming(struct session *session, const struct record *request)
{
	int error;

	if (session->source && session->source->starts_once && session_is_tracing(session->state))
		return log_failure(
			-EOPNOTSUPP,
			"a stepped recording cannot be dumped while it runs; end it, or use 'ctl stop dump'");
	session_stop_source(session);
	sideband_list_waits(session->sideband);
	sideband_report_losses(session->sideband);
	error = write_snapshot(session, request, 0, false);
	if (!error)
		session_state_apply_pt(&session->state, PT_GETS_ROOM);
	if (!session_is_tracing(session->state))
		return error;
	sideband_list_tasks(session->sideband);
	if (!session_start_source(session))
		return error;
	session_end(session, true);
	return -EIO;
}

int session_dump(struct session *session)
{
	struct record request = { .kind = RECORD_TRIGGER, .trigger.cause = TRIGGER_BY_HAND };

	if (!session->source_options.circular)
		return dump_streaming(session, &request);
	request.time_ns = request.trigger.frozen_ns = freeze_and_drain(session);
	sideband_report_losses(session->sideband);
	/* The drain may have brought hits, which need the buffers as they are. */
	return write_snapshot(session, &request, 0, !session->snapshots.hits.count);
}

int session_finish_recording(struct session *session)
{
	int error;

	session_stop_source(session);
	report_open_calls(session, session->options->sideband.trigger.slower_than_ns, true);
	sideband_end(session->sideband);
	if (session->snapshots.hits.count)
		write_hits(session, session_freeze_source(session));
	error = write_recording(session, NULL, false);
	report_spans(session);
	return error;
}
