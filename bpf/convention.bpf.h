/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Reads the registers of the thread that has hit a probe, by its code's calling convention. */
#pragma once

#include "bpf/arch.bpf.h"
#include "include/convention.h"

static __always_inline __u64 register_at(__u16 offset)
{
	__u64 value;

	bpf_probe_read_kernel(&value, sizeof(value), (char *)current_user_registers() + offset);
	return value;
}

/* Returns the running fiber and the top of its stack; or 0, if the thread's own stack serves. */
static __always_inline __u64 find_running_fiber(const struct convention_places *convention,
						__u64 *stack_top)
{
	__u64 fiber;

	if (!convention->has_fibers)
		return 0;
	fiber = register_at(convention->fiber);
	if (bpf_probe_read_user(stack_top, sizeof(*stack_top),
				(char *)fiber + convention->stack_top))
		return 0;
	return fiber;
}
