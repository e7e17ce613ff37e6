// SPDX-License-Identifier: BSD-2-Clause
#include "loader/session/state.h"

#include <stddef.h>

const char *const session_action_names[] = { "init",  "start",	"stop", "dump",
					     "reset", "status", NULL };

const char *session_state_name(enum session_state state)
{
	static const char *const names[] = { "unallocated", "configured", "running",
					     "paused",	    "stopping",	  "destroyed" };

	return names[state];
}

const char *session_refusal(enum session_state state, enum session_action action)
{
	if (state == SESSION_UNALLOCATED)
		return action == ACTION_INIT ? NULL :
					       "there is no session; begin one with 'ctl init'";
	if (state == SESSION_STOPPING || state == SESSION_DESTROYED)
		return state == SESSION_STOPPING && action == ACTION_DESTROY ?
			       NULL :
			       "the session is ending; begin another with 'ctl init'";
	switch (action) {
	case ACTION_INIT:
		return "the session exists already; end it with 'ctl reset', or choose another --name";
	case ACTION_START:
		return session_is_tracing(state) ?
			       "tracing is on already; 'ctl stop' turns it off" :
			       NULL;
	case ACTION_STOP:
		return session_is_tracing(state) ? NULL :
						   "tracing is not on; 'ctl start' turns it on";
	case ACTION_PAUSE:
		return state == SESSION_RUNNING ? NULL : "only a running session can pause";
	case ACTION_RESUME:
		return state == SESSION_PAUSED ? NULL : "only a paused session can resume";
	case ACTION_DESTROY:
		return "a session must stop before it is destroyed";
	default:
		return NULL;
	}
}

enum session_state session_after(enum session_state state, enum session_action action)
{
	static const enum session_state outcomes[] = {
		[ACTION_INIT] = SESSION_CONFIGURED,   [ACTION_START] = SESSION_RUNNING,
		[ACTION_STOP] = SESSION_CONFIGURED,   [ACTION_RESET] = SESSION_STOPPING,
		[ACTION_PAUSE] = SESSION_PAUSED,      [ACTION_RESUME] = SESSION_RUNNING,
		[ACTION_DESTROY] = SESSION_DESTROYED,
	};

	if (action == ACTION_DUMP || action == ACTION_STATUS || session_refusal(state, action))
		return state;
	return outcomes[action];
}
