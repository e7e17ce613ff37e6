/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What the other programs call of an interpreter's module. */
#pragma once

#include "bpf/shared.bpf.h"

/* Call the functions below only if this holds, so that other programs pay for none of them. */
static __always_inline bool has_interpreters(void)
{
	return has_feature(FEATURE_INTERPRETERS) && state.has_interpreters;
}

/*
 * Appends the task's interpreted frames to the message in that scratch space, from offset `start`
 * of its data, and sets `interpreter_bytes`. `reach` is an enum reach.
 */
extern int add_interpreted_frames(__u32 scratch_index, __u32 reach, __u64 start,
				  __u64 thread_pointer);

/* A new process runs its parent's interpreter, and may do so before the loader hears of it. */
extern int inherit_interpreter(__u32 parent_pid, __u32 pid);
