// SPDX-License-Identifier: BSD-2-Clause
/* Turns PT on and off: for a run, around a snapshot, and when space runs out. */
#include "common/clock.h"
#include "common/text.h"
#include "loader/session/internal.h"

void session_put_clock(struct session *session)
{
	struct record pair = clock_pair();

	session->clock_ns = pair.time_ns;
	output_put(session->output, &pair);
}

/* A stopped thread's own events are silent anyway, and must be on the moment that it runs again. */
bool session_pt_follows_pauses(const struct session *session)
{
	return session->state.pt == PT_IS_ON && session->source_options.system_wide;
}

static bool pt_is_paused(const struct session *session)
{
	return session->state.phase == SESSION_PAUSED && session_pt_follows_pauses(session);
}

int session_start_source(struct session *session)
{
	int error;

	session_put_clock(session);
	if (session->state.pt == PT_IS_EXHAUSTED)
		log_warning(
			"PT stays off, since this recording has no room for more; 'ctl dump' begins another");
	if (!session->source || !session_state_apply_pt(&session->state, PT_STARTS))
		return 0;
	error = session->source->ops->start(session->source);
	if (error)
		session_state_apply_pt(&session->state, PT_STOPS);
	else if (pt_is_paused(session))
		session_tell_buffers(session, suspend);
	return error;
}

static void stop_source(struct session *session, enum pt_action reason)
{
	if (session_state_apply_pt(&session->state, reason))
		session->source->ops->stop(session->source);
	session_put_clock(session);
}

static bool has_buffers(const struct session *session)
{
	return session->source && session->source->buffer_ops;
}

void session_stop_source(struct session *session)
{
	/* The buffers may have frozen for lack of room since the last look, which needs its gap. */
	if (has_buffers(session))
		session_check_space(session);
	stop_source(session, PT_STOPS);
}

uint64_t session_freeze_source(struct session *session)
{
	struct source *source = session->source;

	return has_buffers(session) ? source->buffer_ops->freeze(source, (struct hit_place){ 0 }) :
				      clock_now_ns();
}

void session_thaw_source(struct session *session)
{
	if (!session->source_options.circular || session->state.phase == SESSION_STOPPING)
		return;
	if (session->freezer)
		freezer_thaw(session->freezer, sideband_hits_taken(session->sideband));
	else
		session_tell_buffers(session, thaw);
}

/* Puts a copy of `gap` at the end of each of the `buffers`, and frees that list. */
static void put_gaps(struct session *session, buffer_states *buffers, struct record gap)
{
	gap.kind = RECORD_GAP;
	array_for_each(buffer, buffers) {
		gap.gap.id = buffer->id;
		output_put(session->output, &gap);
	}
	array_free(buffers);
}

void session_dump_source(struct session *session, uint64_t hit_ns)
{
	uint64_t frozen_ns = session_freeze_source(session);
	buffer_states buffers = { 0 };

	session_tell_buffers(session, dump);
	session_tell_buffers(session, list, &buffers);
	array_for_each(buffer, &buffers) {
		struct record gap = { .kind = RECORD_GAP,
				      .time_ns = buffer->paused_ns ?: frozen_ns,
				      .gap = { .id = buffer->id,
					       .cause = GAP_STOPPED,
					       .end_ns = hit_ns ?: frozen_ns } };

		if (gap.time_ns < gap.gap.end_ns)
			output_put(session->output, &gap);
	}
	array_free(&buffers);
	if (session->frozen.begin_ns != frozen_ns)
		session->frozen_before = session->frozen;
	session->frozen = (struct frozen_time){ frozen_ns, clock_now_ns() };
}

static bool covers(struct frozen_time frozen, uint64_t begin_ns, uint64_t end_ns)
{
	return frozen.begin_ns <= begin_ns && end_ns <= frozen.end_ns;
}

/* A hit is dumped at the latest in the freeze that follows the one during which it came. */
bool session_was_frozen(const struct session *session, uint64_t begin_ns, uint64_t end_ns)
{
	return has_buffers(session) && (covers(session->frozen, begin_ns, end_ns) ||
					covers(session->frozen_before, begin_ns, end_ns));
}

/* Stops the source, and ends each of its streams with a gap that lasts to the recording's end. */
static void end_streams(struct session *session)
{
	struct record gap = { .gap.cause = GAP_SIZE_LIMIT };
	buffer_states buffers = { 0 };

	gap.time_ns = session_freeze_source(session);
	session_tell_buffers(session, list, &buffers);
	stop_source(session, PT_RUNS_OUT_OF_ROOM);
	put_gaps(session, &buffers, gap);
}

enum stream_room session_check_room(const struct session *session)
{
	return stream_files_check_room(output_streams(session->output),
				       session->options->max_pt_bytes);
}

void session_check_space(struct session *session)
{
	if (session->state.pt != PT_IS_ON || session->source_options.circular)
		return;
	switch (session_check_room(session)) {
	case ROOM_IS_LEFT:
		break;
	case ROOM_ENDS_AT_MAX_SIZE:
		end_streams(session);
		log_warning(
			"PT has stopped at the --max-size of %s, and only samples and scheduling go on; raise it, or use --circular",
			text_size(session->options->max_pt_bytes).text);
		break;
	case ROOM_ENDS_WITH_DISK:
		end_streams(session);
		log_warning(
			"PT has stopped because the disk is nearly full, and only samples and scheduling go on; free some space, or use --circular");
		break;
	}
}
