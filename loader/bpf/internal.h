/* SPDX-License-Identifier: BSD-2-Clause */
/* What the files of this folder share. Only they see the generated skeleton. */
#pragma once

#include <bpf/libbpf.h>

#include "loader/bpf/programs.h"

/* The analyzer believes that a function of a system header frees nothing, and so finds a leak. */
// NOLINTNEXTLINE(readability-redundant-declaration)
void bpf_object__destroy_skeleton(struct bpf_object_skeleton *s);

#include "iptbpf.skel.h"

struct programs {
	struct iptbpf_bpf *skeleton;
	/* Taken from the skeleton, so that it outlasts programs_detach. */
	struct bpf_link *task_iterator;
	struct pins *pins; /* NULL without --pin */
	size_t cpu_count; /* possible CPUs, which is how many values a per-CPU map has */
	struct failure *left_out[FEATURE_COUNT]; /* why, for each wanted feature that is missing */
	struct {
		bool can_batch;
		uint64_t links; /* made so far */
		uint32_t next, taken_count; /* of the numbers in iptbpf_probes */
		bool is_taken[MAX_PROBE_SITES];
	} uprobes;
};

/* Suits the chosen uprobe programs to the kernel, and sizes their maps, before they are loaded. */
void uprobe_links_prepare(struct programs *programs);
