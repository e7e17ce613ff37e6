/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What bpf/arch.bpf.h describes, for x86-64. Only that file includes it. */
#pragma once

#define ENTRY_SLOT_OFFSET 0
#define USER_ADDRESS_BITS 47
#define UPROBE_SLOT_BYTES 128

#define USER_PRIVILEGE 3 /* in cs */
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

#define ENTRY_PRESENT 0x1ULL
#define ENTRY_HUGE 0x80ULL
#define ENTRY_PROT_NONE 0x100ULL /* in an entry that is not present */
#define ENTRY_ADDRESS 0x00003ffffffff000ULL /* short of AMD's encryption bit */

static __always_inline void store_registers(__u64 *out, const struct pt_regs *in)
{
	out[0] = in->ax;
	out[1] = in->dx;
	out[2] = in->cx;
	out[3] = in->bx;
	out[4] = in->si;
	out[5] = in->di;
	out[6] = in->bp;
	out[7] = in->sp;
	out[8] = in->r8;
	out[9] = in->r9;
	out[10] = in->r10;
	out[11] = in->r11;
	out[12] = in->r12;
	out[13] = in->r13;
	out[14] = in->r14;
	out[15] = in->r15;
	out[16] = in->ip;
}

static __always_inline __u64 frame_pointer_of(const struct pt_regs *registers)
{
	return registers->bp;
}

static __always_inline bool is_32_bit(const struct pt_regs *registers)
{
	return (__u16)registers->cs == USER_32_BIT_CS;
}

static __always_inline bool is_user_mode(const struct pt_regs *registers)
{
	return registers->cs & USER_PRIVILEGE;
}

static __always_inline __u64 thread_pointer_of(struct task_struct *task)
{
	return PROBE_NUMBER(task, thread.fsbase);
}

static __always_inline __u64 interpreter_thread_of(struct task_struct *task)
{
	return thread_pointer_of(task);
}

static __always_inline bool is_pthread_of(__u64 self, __u64 thread)
{
	return self == thread;
}

static __always_inline __s64 system_call_of(const struct pt_regs *registers)
{
	return (__s64)registers->orig_ax;
}

static __always_inline __s64 saved_system_call(const struct pt_regs *saved)
{
	return (__s64)saved_register(&saved->orig_ax);
}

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

static __always_inline bool entered_by_page_fault(const struct pt_regs *registers,
						  const void *saved)
{
	return entered_by(PAGE_FAULT_VECTOR, registers, saved);
}

static __always_inline bool entered_by_trap(const struct pt_regs *registers, const void *saved)
{
	return entered_by(BREAKPOINT_VECTOR, registers, saved) ||
	       entered_by(DEBUG_VECTOR, registers, saved);
}

/* Until the kernel has found the uprobe, the IP lies one byte past its breakpoint. */
static __always_inline __u64 trapped_ip(__u64 ip, bool is_current_task)
{
	__u8 around[2];

	if (!is_current_task || bpf_probe_read_user(around, sizeof(around), (void *)(ip - 1)))
		return ip;
	return ip - (around[0] == BREAKPOINT_OPCODE && around[1] != BREAKPOINT_OPCODE);
}

static __always_inline bool follows_direct_call(__u64 address)
{
	__u8 opcode;

	bpf_probe_read_user(&opcode, sizeof(opcode), (void *)(address - NATIVE_CALL_BYTES));
	return opcode == 0xe8;
}

static __always_inline long read_return_address(__u64 *to, const struct pt_regs *registers,
						__u64 slot)
{
	return bpf_probe_read_user(to, sizeof(*to), (void *)slot);
}

/* Any later call from the same frame overwrites the slot. */
static __always_inline bool is_call_gone(const struct pt_regs *saved, __u64 slot,
					 __u64 return_address)
{
	__u64 stored;

	return !bpf_probe_read_user(&stored, sizeof(stored), (void *)slot) &&
	       stored != return_address;
}

static __always_inline bool maps_kernel_too(void)
{
	return true;
}

/* The upper half is the kernel's. */
static __always_inline bool is_user_address(__u64 address, __u64 table_bits)
{
	return !(address >> (table_bits - 1));
}

static __always_inline bool entry_is_present(__u64 entry, __u64 level)
{
	return entry & (ENTRY_PRESENT | ENTRY_PROT_NONE);
}

/* NUMA balancing hides idle pages by ENTRY_PROT_NONE, with the address's bits inverted. */
static __always_inline __u64 entry_address(__u64 entry)
{
	return (entry & ENTRY_PRESENT ? entry : ~entry) & ENTRY_ADDRESS;
}

static __always_inline bool entry_is_page(__u64 entry, __u64 level)
{
	return level == 1 || (level <= 3 && entry & ENTRY_HUGE);
}

static __always_inline bool is_in_direct_map(__u64 address, __u64 known)
{
	return true;
}
