/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * All that the programs know of an architecture. Its header in bpf/arch/ defines what follows, and
 * its `struct pt_regs` has `sp` and `ip`. `saved` is as user_registers_of() gives it, and
 * `registers` is a copy of that, or a program's context.
 *
 * Registers:
 *   store_registers(out, registers)        in DWARF's order
 *   frame_pointer_of(registers), is_32_bit(registers), is_user_mode(registers)
 *   thread_pointer_of(task)                which the C libraries put just above a thread's stack
 *   is_pthread_of(self, interpreter_thread_of(task))  whether `self` is its pthread_self()
 *
 * Entries into the kernel:
 *   system_call_of(registers), saved_system_call(saved)   NO_SYSTEM_CALL after any other entry
 *   entered_by_page_fault(registers, saved), entered_by_trap(registers, saved)
 *   trapped_ip(ip, is_current_task)        of the breakpoint, after the trap of a probe
 *
 * Calls, whose `slot` is the word below the stack pointer as that was before the call:
 *   read_return_address(to, registers, slot)  at a function's entry, its return, or just after that
 *   is_call_gone(saved, slot, return_address) from anywhere; false if that cannot be told
 *   follows_direct_call(address)
 *   ENTRY_SLOT_OFFSET                         from the stack pointer at an entry or a return
 *   UPROBE_SLOT_BYTES                         of the kernel's copy of a probed instruction
 *
 * Page tables:
 *   USER_ADDRESS_BITS                      unless a program asks for higher addresses
 *   entry_is_present(entry, level)         in memory; the last level is 1
 *   entry_address(entry)                   the physical address in it
 *   entry_is_page(entry, level)            and not a further table
 *   maps_kernel_too()                      whether a process's tables do
 *   is_user_address(address, table_bits)   if full tables would translate so many bits
 *   is_in_direct_map(address, known)       whether it is safe to read, given an address in the map
 */
#pragma once

#include "bpf/shared.bpf.h"

#define NO_SYSTEM_CALL (-1LL)

/* Whether a call pushes its return address. If not, is_call_gone() has to search for that. */
#define HAS_RETURN_SLOT (ENTRY_SLOT_OFFSET == 0)

/* arch.mk names it. */
#include NATIVE_BPF_HEADER

/*
 * The kernel runs a probed instruction in a slot of the page [uprobes]. If `ip` is in the task's
 * slot, this returns the same place in the original; else 0, as always without CONFIG_UPROBES.
 */
static __always_inline __u64 task_probed_ip(struct task_struct *task, __u64 ip)
{
	struct uprobe_task *probed;
	__u64 offset;

	if (!bpf_core_field_exists(task->utask))
		return 0;
	probed = PROBE_POINTER(task, utask);
	if (!probed)
		return 0;
	offset = ip - PROBE_NUMBER(probed, xol_vaddr);
	return offset < UPROBE_SLOT_BYTES ? PROBE_NUMBER(probed, vaddr) + offset : 0;
}
