/* SPDX-License-Identifier: BSD-2-Clause */
/* The states of a session, and what may happen in each. It makes no system call. */
#pragma once

#include <stdbool.h>

enum session_state {
	SESSION_UNALLOCATED,
	SESSION_CONFIGURED,
	SESSION_RUNNING,
	SESSION_PAUSED, /* running, but the target is stopped */
	SESSION_STOPPING,
	SESSION_DESTROYED,
};

enum session_action {
	ACTION_INIT,
	ACTION_START,
	ACTION_STOP,
	ACTION_DUMP,
	ACTION_RESET,
	ACTION_STATUS,
	ACTION_PAUSE, /* from here on they are not for users to ask for */
	ACTION_RESUME,
	ACTION_DESTROY,
};

/* The actions of `ctl`, in the order above, and then NULL. */
extern const char *const session_action_names[];

const char *session_state_name(enum session_state state);

/* NULL if the action is allowed, or else "CAUSE; REMEDY". */
const char *session_refusal(enum session_state state, enum session_action action);

/* A refused action changes nothing. */
enum session_state session_after(enum session_state state, enum session_action action);

static inline bool session_is_tracing(enum session_state state)
{
	return state == SESSION_RUNNING || state == SESSION_PAUSED;
}
