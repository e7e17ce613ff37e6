// SPDX-License-Identifier: BSD-2-Clause
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include "loader/session/state.h"

#include <cmocka.h>

#define REFUSED (-1)

static void every_action_in_every_state(void **unused)
{
	enum {
		CONFIGURED = SESSION_CONFIGURED,
		RUNNING,
		PAUSED,
		STOPPING,
		DESTROYED,
		NO = REFUSED
	};
	/* clang-format off */
	static const int outcomes[][ACTION_DESTROY + 1] = {
		/* init, start, stop, dump, reset, status, pause, resume, destroy */
		{ CONFIGURED, NO, NO, NO, NO, NO, NO, NO, NO },
		{ NO, RUNNING, NO, CONFIGURED, STOPPING, CONFIGURED, NO, NO, NO },
		{ NO, NO, CONFIGURED, RUNNING, STOPPING, RUNNING, PAUSED, NO, NO },
		{ NO, NO, CONFIGURED, PAUSED, STOPPING, PAUSED, NO, RUNNING, NO },
		{ NO, NO, NO, NO, NO, NO, NO, NO, DESTROYED },
		{ NO, NO, NO, NO, NO, NO, NO, NO, NO },
	};
	/* clang-format on */

	for (enum session_state state = 0; state <= SESSION_DESTROYED; state++)
		for (enum session_action action = 0; action <= ACTION_DESTROY; action++) {
			int outcome = outcomes[state][action];

			assert_int_equal(session_refusal(state, action) != NULL,
					 outcome == REFUSED);
			assert_int_equal(session_after(state, action),
					 outcome == REFUSED ? (int)state : outcome);
		}
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(every_action_in_every_state) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
