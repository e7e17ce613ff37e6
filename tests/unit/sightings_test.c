// SPDX-License-Identifier: BSD-2-Clause
/* Which stacks show that a thread has left a call. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "loader/trigger/sightings.h"

#define PID 100
#define SITE 0x401234
#define START 0x400100
#define IN_KERNEL 0xffff800008001000

/* Shows a whole stack of two frames. Returns when the thread was last seen outside the call. */
static uint64_t show(struct sightings *sightings, uint64_t time_ns, uint64_t inner, uint64_t outer)
{
	uint64_t frames[] = { inner, outer };
	struct record record = {
		.kind = RECORD_SAMPLE, .time_ns = time_ns, .pid = PID, .tid = PID
	};

	record.sample.frames = frames;
	record.sample.frame_count = 2;
	record.sample.end = STACK_WHOLE;
	sightings_follow(sightings, &record);
	return sightings_of(sightings, PID, PID, SITE)->outside_ns;
}

static void only_a_user_stack_shows_that_a_call_is_over(void **state)
{
	struct sightings sightings = { 0 };

	sightings_add_site(&sightings, PID, SITE);
	assert_int_equal(show(&sightings, 1, SITE, START), 0);
	assert_int_equal(show(&sightings, 2, IN_KERNEL, IN_KERNEL), 0);
	assert_int_equal(show(&sightings, 3, IN_KERNEL, START), 3);
	sightings_clear(&sightings);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_a_user_stack_shows_that_a_call_is_over),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
