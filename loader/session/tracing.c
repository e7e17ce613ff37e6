// SPDX-License-Identifier: BSD-2-Clause
/* Turning tracing on and off: on request, when the target stops, and when space runs out. */
#include "common/clock.h"
#include "common/log.h"
#include "common/text.h"
#include "loader/session/internal.h"

void session_put_clock(struct session *session)
{
	struct record pair = clock_pair();

	session->clock_ns = pair.time_ns;
	output_put(session->output, &pair);
}

int session_start_source(struct session *session)
{
	int error;

	session_put_clock(session);
	if (session->pt_exhausted)
		log_warning(
			"PT stays off, since this recording has no room for more; 'ctl dump' begins another");
	if (!session->source || session->pt_exhausted)
		return 0;
	error = session->source->ops->start(session->source);
	session->source_on = !error;
	if (session->source_on && session->state == SESSION_PAUSED)
		source_notify(session, pause);
	return error;
}

void session_stop_source(struct session *session)
{
	if (session->source_on)
		session->source->ops->stop(session->source);
	session->source_on = false;
	session_put_clock(session);
}

/* PT is on only while the sideband is, since trace without it belongs to no known thread. */
int session_start(struct session *session)
{
	int error;

	session->run_begin_ns = clock_now_ns();
	sideband_start(session->sideband);
	error = session_start_source(session);
	if (error) {
		sideband_stop(session->sideband);
		return error;
	}
	session->state = session_after(session->state, ACTION_START);
	session->stops_changed = true;
	session_follow_stops(session);
	return 0;
}

void session_stop(struct session *session)
{
	session_stop_source(session);
	session_collect(session);
	sideband_stop(session->sideband);
	session->traced_ns += clock_now_ns() - session->run_begin_ns;
	session->state = session_after(session->state, ACTION_STOP);
}

static void resume(struct session *session, uint64_t since_ns)
{
	if (session->source_on)
		source_notify(session, resume, since_ns);
	session->state = session_after(session->state, ACTION_RESUME);
}

/* Acts on how things stand, not on each change: a debugger makes thousands of them a second. */
void session_follow_stops(struct session *session)
{
	uint64_t looked_ns;
	bool stopped;

	if (!session->stops_changed || !session_is_tracing(session->state))
		return;
	session->stops_changed = false;
	if (session->state == SESSION_PAUSED && session->resumed_ns)
		resume(session, session->resumed_ns);
	looked_ns = clock_now_ns();
	stopped = sideband_all_stopped(session->sideband, &session->targets.pids);
	if (session->state == SESSION_PAUSED && !stopped) {
		/* The record that says when it resumed is on its way, or was dropped. */
		sideband_drain(session->sideband);
		resume(session, session->resumed_ns ? session->resumed_ns : session->paused_ns);
	} else if (session->state == SESSION_RUNNING && stopped) {
		if (session->source_on)
			source_notify(session, pause);
		session->state = session_after(session->state, ACTION_PAUSE);
		session->paused_ns = looked_ns;
		session->resumed_ns = 0;
	}
}

static void end_streams(struct session *session)
{
	struct record gap = { .kind = RECORD_GAP, .gap.cause = GAP_SIZE_LIMIT };
	struct source_state state = { 0 };

	session->source->ops->state(session->source, &state);
	session_stop_source(session);
	session->pt_exhausted = true;
	gap.time_ns = clock_now_ns();
	array_for_each(buffer, &state.buffers) {
		gap.gap.id = buffer->id;
		output_put(session->output, &gap);
	}
	array_free(&state.buffers);
}

void session_check_space(struct session *session)
{
	uint64_t bytes = output_recording_pt_bytes(session->output);

	if (!session->source_on || session->options->source.circular)
		return;
	if (bytes >= session->options->max_pt_bytes) {
		end_streams(session);
		log_warning(
			"PT has stopped at the --max-size of %s, and only samples and scheduling go on; raise it, or use --circular",
			text_size(session->options->max_pt_bytes).text);
	} else if (output_disk_nearly_full(session->output)) {
		end_streams(session);
		log_warning(
			"PT has stopped because the disk is nearly full, and only samples and scheduling go on; free some space, or use --circular");
	}
}
