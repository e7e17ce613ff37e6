// SPDX-License-Identifier: BSD-2-Clause
/* Begins and ends runs, and keeps count of their time. */
#include "common/clock.h"
#include "loader/session/internal.h"

/* PT is on only while the sideband is, since trace without sideband belongs to no known thread. */
int session_start(struct session *session)
{
	int error;

	session->run_begin_ns = clock_now_ns();
	sideband_start(session->sideband, session->run_begin_ns);
	error = session_start_source(session);
	if (error) {
		sideband_stop(session->sideband);
		return error;
	}
	session_state_apply(&session->state, ACTION_START);
	session->pauses.needs_look = true;
	session_follow_stops(session);
	return 0;
}

uint64_t session_traced_ns(const struct session *session)
{
	return session->traced_ns +
	       (session_is_tracing(session->state) ? clock_now_ns() - session->run_begin_ns : 0);
}

void session_end_run(struct session *session)
{
	sideband_stop(session->sideband);
	session->traced_ns = session_traced_ns(session);
	session_state_apply(&session->state, ACTION_STOP);
}

void session_end(struct session *session, bool failed)
{
	/* A target that resumed and exited since the last look ran untraced, and needs its gap. */
	session_follow_stops(session);
	session->ledger.failed |= failed;
	session->traced_ns = session_traced_ns(session);
	session_state_apply(&session->state, ACTION_RESET);
}
