/* SPDX-License-Identifier: BSD-2-Clause */
/* What the sideband records. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/parse.h"
#include "loader/bpf/programs.h"
#include "loader/calls/options.h"
#include "loader/trigger/options.h"

/* --stacks, in the order of its choices. */
enum stack_method {
	STACKS_AUTO,
	STACKS_FRAME_POINTER,
	STACKS_DWARF
};

struct sideband_options {
	bool system_wide;
	const struct id_list *sampled_cpus; /* empty: all */
	const char *sampled_cgroup; /* NULL: all */
	uint32_t sample_hz; /* 0: no timer samples */
	uint32_t depth; /* the most user frames of a stack */
	enum stack_method stacks;
	bool kernel_frames; /* in timer samples too; the stacks of waits always have them */
	bool wait_stacks; /* take the stacks of waits */
	bool command_lines;
	bool pauses_pt; /* a hit uses the kernel's AUX pause */
	bool stepped; /* scheduling would only show the stepper, and BPF may be missing */
	uint32_t required_features; /* besides the triggers, which are never left out */
	uint64_t ring_bytes; /* 0: the default */
	const char *pin_path; /* NULL: the maps are not pinned */
	struct trigger_options trigger;
	struct calls_options calls;
};

/* What to load for such a recording. */
struct programs_options sideband_programs_options(const struct sideband_options *options);
