/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What include/arch.h describes, for arm64. */
#pragma once

#define NATIVE_ARCHITECTURE (&architecture_arm64)
#define NATIVE_NAME "arm64"
#define NATIVE_MACHINE "aarch64"
#define NATIVE_TRIPLET "aarch64-linux-gnu"
#define NATIVE_EMULATED_CODE "ret"
#define NATIVE_STEPPED_CODE "mov x0, x0; ret"
#define NATIVE_CALL_BYTES 4
#define NATIVE_TRAP_BYTES 0
/* Kernels before 6.6 may never step over one that has a BPF program, which hangs the thread. */
#define NATIVE_HAS_BREAKPOINTS 0
#define NATIVE_MUTEX_BYTES 48
#define NATIVE_EXIT_CALL 93
#define NATIVE_FUTEX_CALL 98

/* clang-format off */
#define NATIVE_KERNEL_ENTRIES \
	{ "do_interrupt_handler", SIGN_INTERRUPT }, \
	{ "gic_handle_irq", SIGN_INTERRUPT }, \
	{ "el0_interrupt", SIGN_TASK }, /* outside the handler, it does the task's own work */ \
	{ "el1_interrupt", SIGN_INTERRUPT }, \
	{ "el0_da", SIGN_FAULT }, \
	{ "el0_ia", SIGN_FAULT }, \
	{ "el0_dbg", SIGN_TRAP }, \
	{ "el0_brk64", SIGN_TRAP }, \
	{ "el0_softstp", SIGN_TRAP }, \
	{ "el0_breakpt", SIGN_TRAP }, \
	{ "el0t_64_sync", SIGN_TASK }, \
	{ "el0t_32_sync", SIGN_TASK }, \
	{ "do_notify_resume", SIGN_TASK }
/* clang-format on */

#define SAMPLE_REGISTERS 33
#define REGISTER_SP 31
#define REGISTER_IP 32
#define REGISTER_FIRST_ARGUMENT 0
#define REGISTER_SECOND_ARGUMENT 1
#define REGISTER_RESULT 0
#define NATIVE_ARGUMENT_REGISTERS 0, 1, 2, 3, 4, 5

#define DIRECT_MAP_STEP (1ULL << 29)
#define LEAST_PAGE_TABLE_LEVELS 2
#define MOST_PAGE_TABLE_LEVELS 5

#ifdef __bpf__
/* The kernel's goes on after these. */
struct pt_regs {
	unsigned long long x[31], sp, ip, pstate, orig_x0;
	int syscallno, unused;
};
#else
static inline unsigned short native_register_offset(unsigned int number)
{
	return (unsigned short)(8 * number);
}

static inline unsigned long long native_signature_bits(void)
{
	const unsigned long long user_address = (1ULL << 55) - 1;
	register unsigned long long link __asm__("x30") = user_address;

	/* xpaclri, which a CPU without pointer authentication passes over */
	__asm__("hint #7" : "+r"(link));
	return user_address & ~link;
}

static inline unsigned long long native_counter(void)
{
	unsigned long long ticks;

	__asm__ volatile("isb; mrs %0, cntvct_el0" : "=r"(ticks) : : "memory");
	return ticks;
}
#endif
