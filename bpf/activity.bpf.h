/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Tells why a task entered the kernel, from the user registers that the entry saved. Hooks on
 * system calls and page faults would tell too, but every process on the machine would pay for them.
 */
#pragma once

#include "bpf/shared.bpf.h"

#define USER_32_BIT_CS 0x23
#define BREAKPOINT_OPCODE 0xcc
#define DEBUG_VECTOR 1
#define BREAKPOINT_VECTOR 3
#define PAGE_FAULT_VECTOR 14
#define IDT_ADDRESS 0xfffffe0000000000ULL /* of a read-only alias, which KASLR does not move */
#define ENTRY_STUB_BYTES 0x30
#define TRAP_STUB_BYTES 0x50 /* those of the first two also serve traps in the kernel */
#define FRED_HARDWARE_EXCEPTION 3
#define FRED_SOFTWARE_EXCEPTION 6

/* An entry of the CPU's interrupt descriptor table. */
struct idt_gate {
	__u16 address_low, segment, flags, address_middle;
	__u64 address_high;
};

/*
 * With FRED, the CPU saves an event's type and vector above ss. Otherwise the IDT names the stub
 * that an exception enters, and the stub's call of the handler left its return address just below
 * the saved registers. `registers` is a copy of those at `saved`.
 */
static __always_inline bool entered_by(__u32 vector, const struct pt_regs *registers,
				       const void *saved)
{
	const __u32 type =
		vector == BREAKPOINT_VECTOR ? FRED_SOFTWARE_EXCEPTION : FRED_HARDWARE_EXCEPTION;
	struct idt_gate gate;
	__u64 caller, stub;

	if (registers->ss >> 32)
		return (registers->ss >> 48 & 0xf) == type && (__u8)(registers->ss >> 32) == vector;
	if (bpf_probe_read_kernel(&caller, sizeof(caller), (const __u64 *)saved - 1) ||
	    bpf_probe_read_kernel(&gate, sizeof(gate), (struct idt_gate *)IDT_ADDRESS + vector))
		return false;
	stub = gate.address_high << 32 | (__u64)gate.address_middle << 16 | gate.address_low;
	return caller - stub < (vector == PAGE_FAULT_VECTOR ? ENTRY_STUB_BYTES : TRAP_STUB_BYTES);
}

/*
 * For a task that an interrupt or exception took into the kernel, while there are probes: whether
 * that was the trap of one, or the step after it. Call it after find_activity().
 */
static __always_inline bool is_in_probe(const struct sample_message *message,
					const struct pt_regs *registers, const void *saved)
{
	return state.costs.emulated_ns && message->activity == ACTIVITY_KERNEL &&
	       (entered_by(BREAKPOINT_VECTOR, registers, saved) ||
		entered_by(DEBUG_VECTOR, registers, saved));
}

/* Until the kernel has found the uprobe, the IP lies one byte past its breakpoint. */
static __always_inline __u64 trapped_ip(__u64 ip, bool is_current_task)
{
	__u8 around[2];

	if (!is_current_task || bpf_probe_read_user(around, sizeof(around), (void *)(ip - 1)))
		return ip;
	return ip - (around[0] == BREAKPOINT_OPCODE && around[1] != BREAKPOINT_OPCODE);
}

/*
 * For a task that is in the kernel. An interrupt or exception leaves -1 as the system call's
 * number, and one that is no page fault counts as `interrupted`.
 */
static __always_inline void find_activity(struct sample_message *message,
					  const struct pt_regs *registers, const void *saved,
					  enum activity interrupted)
{
	bool has_number =
		registers->orig_ax < SYSTEM_CALL_UNKNOWN && (__u16)registers->cs != USER_32_BIT_CS;

	if (registers->orig_ax == -1ULL) {
		message->activity = entered_by(PAGE_FAULT_VECTOR, registers, saved) ?
					    ACTIVITY_PAGE_FAULT :
					    interrupted;
	} else {
		message->activity = ACTIVITY_SYSTEM_CALL;
		message->system_call = has_number ? registers->orig_ax : SYSTEM_CALL_UNKNOWN;
	}
}
