// SPDX-License-Identifier: BSD-2-Clause
/* Derives the BPF programs' settings from what the user asked for. */
#include "loader/sideband/options.h"

#include <unistd.h>

#include "common/pages.h"
#include "loader/sideband/file_names.h"

#define LEAST_RING_BYTES (8ULL << 20)
#define MOST_RING_BYTES (256ULL << 20)
#define RING_BYTES_PER_CPU (2ULL << 20)

#define WAIT_FEATURES                                                         \
	(FEATURE_BIT(FEATURE_WAIT_STACKS) | FEATURE_BIT(FEATURE_LONG_WAITS) | \
	 FEATURE_BIT(FEATURE_OPEN_WAITS) | FEATURE_BIT(FEATURE_WAIT_FILES))

/* The kernel takes only a power of two, of at least a page. */
static uint64_t ring_bytes(const struct sideband_options *options)
{
	uint64_t wanted = options->ring_bytes, bytes = page_bytes();

	if (!wanted) {
		wanted = (uint64_t)sysconf(_SC_NPROCESSORS_ONLN) * RING_BYTES_PER_CPU;
		wanted = wanted < MOST_RING_BYTES ? wanted : MOST_RING_BYTES;
		bytes = LEAST_RING_BYTES;
	}
	while (bytes < wanted)
		bytes *= 2;
	return bytes;
}

static uint32_t bit_if(bool condition, enum feature feature)
{
	return condition ? FEATURE_BIT(feature) : 0;
}

static uint32_t wanted_features(const struct sideband_options *options)
{
	bool has_trigger = trigger_is_set(&options->trigger), schedules = !options->stepped;

	return FEATURE_BIT(FEATURE_CR3S) | FEATURE_BIT(FEATURE_INTERPRETERS) |
	       bit_if(schedules, FEATURE_SWITCHES) | bit_if(schedules, FEATURE_CATCH_UP) |
	       bit_if(schedules, FEATURE_WAKEUPS) | bit_if(schedules, FEATURE_CGROUP_FREEZER) |
	       bit_if(options->command_lines, FEATURE_COMMAND_LINES) |
	       bit_if(options->sample_hz, FEATURE_SAMPLES) |
	       bit_if(options->trigger.function, FEATURE_CALL_TRIGGER) |
	       bit_if(options->trigger.slower_than_ns, FEATURE_UNWOUND_CALLS) |
	       bit_if(options->trigger.slower_than_ns, FEATURE_STUCK_CALLS) |
	       bit_if(calls_choice_of(&options->calls), FEATURE_TIMED_CALLS) |
	       bit_if(options->trigger.slower_than_ns && schedules && options->wait_stacks,
		      FEATURE_FIBERS) |
	       bit_if(options->trigger.signals, FEATURE_SIGNAL_TRIGGER) |
	       (schedules && options->wait_stacks ? WAIT_FEATURES : 0) |
	       bit_if(schedules && options->wait_stacks, FEATURE_WAKEUP_SOURCES) |
	       bit_if(schedules && options->wait_stacks, FEATURE_WAKER_STACKS) |
	       bit_if(schedules, FEATURE_RUN_QUEUES) | bit_if(schedules, FEATURE_THROTTLES) |
	       bit_if(has_trigger, FEATURE_TRIGGER_STACKS) |
	       bit_if(options->stacks != STACKS_FRAME_POINTER, FEATURE_STACK_COPIES);
}

struct programs_options sideband_programs_options(const struct sideband_options *options)
{
	struct programs_options wanted = {
		.settings = {
			.ring_bytes = ring_bytes(options),
			.slower_than_ns = options->trigger.slower_than_ns,
			.has_several_triggers = options->trigger.has_several,
			.has_marks = options->trigger.has_spans || options->trigger.has_usdt,
			.capture = options->trigger.capture,
			.trigger_signals = options->trigger.signals,
			.depth = options->depth,
			.system_wide = options->system_wide,
			.kernel_frames = options->kernel_frames,
			.pausing_pid = options->pauses_pt ? (uint32_t)getpid() : 0,
			.features = wanted_features(options),
		},
		.required = options->required_features | FEATURE_BIT(FEATURE_CALL_TRIGGER) |
			    FEATURE_BIT(FEATURE_SIGNAL_TRIGGER) | FEATURE_BIT(FEATURE_TIMED_CALLS),
	};

	file_names_choose_calls(&wanted.settings);
	return wanted;
}
