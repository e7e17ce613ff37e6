/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What bpf/arch.bpf.h describes, for arm64. Only that file includes it. */
#pragma once

#include "bpf/arch/arm64_page_tables.bpf.h"

#define ENTRY_SLOT_OFFSET (-8)
#define UPROBE_SLOT_BYTES 8 /* one instruction, and the place just after it */

#define FRAME_POINTER 29
#define LINK_REGISTER 30
#define MAX_PTHREAD_BYTES 4096
#define PSTATE_LEVEL 0xf
#define PSTATE_32_BIT 0x10

static __always_inline void store_registers(__u64 *out, const struct pt_regs *in)
{
	/* They are in DWARF's order already. */
	bpf_probe_read_kernel(out, SAMPLE_REGISTERS * sizeof(*out), in);
}

static __always_inline bool is_32_bit(const struct pt_regs *registers)
{
	return registers->pstate & PSTATE_32_BIT;
}

/* 32-bit code has no one form of frame record. */
static __always_inline __u64 frame_pointer_of(const struct pt_regs *registers)
{
	return is_32_bit(registers) ? 0 : registers->x[FRAME_POINTER];
}

static __always_inline bool is_user_mode(const struct pt_regs *registers)
{
	return !(registers->pstate & PSTATE_LEVEL);
}

/* As of the task's last switch, or its birth. */
static __always_inline __u64 thread_pointer_of(struct task_struct *task)
{
	return PROBE_NUMBER(task, thread.uw.tp_value);
}

/*
 * 0 for the only thread since an exec, which may not have been switched since it set its pointer.
 * A forked child's is right from its birth, and tells it from the threads that its parent had.
 */
static __always_inline __u64 interpreter_thread_of(struct task_struct *task)
{
	if (PROBE_NUMBER(task, flags) & PF_FORKNOEXEC ||
	    PROBE_NUMBER(PROBE_POINTER(task, signal), live.counter) > 1)
		return thread_pointer_of(task);
	return 0;
}

/* The C libraries' struct ends at the thread pointer, and has no published size. */
static __always_inline bool is_pthread_of(__u64 self, __u64 thread)
{
	return !thread || thread - self < MAX_PTHREAD_BYTES;
}

static __always_inline __s64 system_call_of(const struct pt_regs *registers)
{
	return registers->syscallno;
}

static __always_inline __s64 saved_system_call(const struct pt_regs *saved)
{
	__s32 number;

	bpf_probe_read_kernel(&number, sizeof(number), &saved->syscallno);
	return number;
}

/* frame_records.arm64.bpf.c has these two. */
extern int entry_handler_of(__u64 saved);
extern int has_left_call(__u64 saved, __u64 slot, __u64 return_address);

/* The verifier lets a pointer pass for a number only once it has been read from memory. */
static __always_inline __u64 number_of(const void *pointer)
{
	__u64 number;

	bpf_probe_read_kernel(&number, sizeof(number), &pointer);
	return number;
}

static __always_inline bool entered_by_page_fault(const struct pt_regs *registers,
						  const void *saved)
{
	return entry_handler_of(number_of(saved)) == HANDLER_OF_FAULT;
}

static __always_inline bool entered_by_trap(const struct pt_regs *registers, const void *saved)
{
	return entry_handler_of(number_of(saved)) == HANDLER_OF_TRAP;
}

static __always_inline __u64 trapped_ip(__u64 ip, bool is_current_task)
{
	return ip;
}

/* A return address may have a signature in the bits that user addresses do not use. */
static __always_inline __u64 without_signature(__u64 address)
{
	return address & ~settings.signature_bits;
}

static __always_inline bool follows_direct_call(__u64 address)
{
	__u32 opcode;

	bpf_probe_read_user(&opcode, sizeof(opcode), (void *)(address - NATIVE_CALL_BYTES));
	return opcode >> 26 == 0x25; /* bl */
}

static __always_inline long read_return_address(__u64 *to, const struct pt_regs *registers,
						__u64 slot)
{
	*to = without_signature(registers->x[LINK_REGISTER]);
	return 0;
}

static __always_inline bool is_call_gone(const struct pt_regs *saved, __u64 slot,
					 __u64 return_address)
{
	return has_left_call(number_of(saved), slot, return_address);
}
