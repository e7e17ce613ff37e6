/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Tells why a task entered the kernel, from the user registers that the entry saved. Hooks on
 * system calls and page faults would tell too, but every process on the machine would pay for them.
 */
#pragma once

#include "bpf/arch.bpf.h"

/*
 * For a task that is in the kernel. An interrupt or exception leaves -1 as the system call's
 * number, and one that is no page fault counts as `interrupted`.
 */
static __always_inline void find_activity(struct sample_message *message,
					  const struct pt_regs *registers, const void *saved,
					  enum activity interrupted)
{
	const __s64 number = system_call_of(registers);
	bool has_number = (__u64)number < SYSTEM_CALL_UNKNOWN && !is_32_bit(registers);

	if (number == NO_SYSTEM_CALL) {
		message->activity =
			entered_by_page_fault(registers, saved) ? ACTIVITY_PAGE_FAULT : interrupted;
	} else {
		message->activity = ACTIVITY_SYSTEM_CALL;
		message->system_call = has_number ? number : SYSTEM_CALL_UNKNOWN;
	}
}

/*
 * For a task that an interrupt or exception took into the kernel, while there are probes: whether
 * that was the trap of one, or the step after it. Call it after find_activity().
 */
static __always_inline bool is_in_probe(const struct sample_message *message,
					const struct pt_regs *registers, const void *saved)
{
	return state.costs.emulated_ns && message->activity == ACTIVITY_KERNEL &&
	       entered_by_trap(registers, saved);
}
