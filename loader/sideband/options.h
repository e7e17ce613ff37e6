/* SPDX-License-Identifier: BSD-2-Clause */
/* What the sideband records. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/parse.h"

enum stack_method {
	STACKS_AUTO,
	STACKS_FRAME_POINTER,
	STACKS_DWARF
};

struct trigger_options {
	const char *function; /* NAME or NAME@LIBRARY */
	uint64_t slower_than_ns; /* 0: fire on entry */
	uint64_t signals; /* bit N - 1 stands for signal N */
	uint64_t snapshots;
};

struct sideband_options {
	bool system_wide;
	const struct id_list *sampled_cpus; /* empty: all */
	const char *sampled_cgroup;
	uint32_t sample_hz, depth;
	enum stack_method stacks;
	bool kernel_frames;
	bool stepped; /* scheduling would only show the stepper, and BPF may be missing */
	uint64_t ring_bytes; /* 0: the default */
	const char *pin_path;
	struct trigger_options trigger;
};

static inline bool trigger_is_set(const struct trigger_options *trigger)
{
	return trigger->function || trigger->signals;
}
