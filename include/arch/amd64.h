/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What include/arch.h describes, for x86-64. */
#pragma once

#define NATIVE_ARCHITECTURE (&architecture_amd64)
#define NATIVE_NAME "x86-64"
#define NATIVE_MACHINE "x86_64"
#define NATIVE_TRIPLET "x86_64-linux-gnu"
#define NATIVE_EMULATED_CODE "push %rbx; pop %rbx; ret"
#define NATIVE_STEPPED_CODE "ret"
#define NATIVE_CALL_BYTES 5
#define NATIVE_TRAP_BYTES 1
#define NATIVE_HAS_BREAKPOINTS 1
#define NATIVE_MUTEX_BYTES 40
#define NATIVE_EXIT_CALL 60
#define NATIVE_FUTEX_CALL 202

/* clang-format off */
#define NATIVE_KERNEL_ENTRIES \
	{ "common_interrupt", SIGN_INTERRUPT }, \
	{ "asm_common_interrupt", SIGN_INTERRUPT }, \
	{ "sysvec_", SIGN_INTERRUPT }, \
	{ "asm_sysvec_", SIGN_INTERRUPT }, \
	{ "fred_sysvec_", SIGN_INTERRUPT }, \
	{ "exc_xen_", SIGN_INTERRUPT }, \
	{ "asm_exc_xen_", SIGN_INTERRUPT }, \
	{ "exc_", SIGN_TASK }, \
	{ "asm_exc_", SIGN_TASK }, \
	{ "do_syscall_64", SIGN_TASK }
/* clang-format on */

#define SAMPLE_REGISTERS 17
#define REGISTER_SP 7
#define REGISTER_IP 16
#define REGISTER_FIRST_ARGUMENT 5
#define REGISTER_SECOND_ARGUMENT 4
#define REGISTER_RESULT 0
#define NATIVE_ARGUMENT_REGISTERS 5, 4, 1, 2, 8, 9

#define DIRECT_MAP_STEP (1ULL << 30)
#define LEAST_PAGE_TABLE_LEVELS 4
#define MOST_PAGE_TABLE_LEVELS 5

#ifdef __bpf__
struct pt_regs {
	unsigned long long r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di;
	unsigned long long orig_ax, ip, cs, flags, sp, ss;
};
#else
static inline unsigned short native_register_offset(unsigned int number)
{
	static const unsigned char words[SAMPLE_REGISTERS] = { 10, 12, 11, 5, 13, 14, 4, 19, 9,
							       8,  7,  6,  3, 2,  1,  0, 16 };

	return (unsigned short)(8 * words[number]);
}

static inline unsigned long long native_signature_bits(void)
{
	return 0;
}

static inline unsigned long long native_counter(void)
{
	__builtin_ia32_lfence();
	return __builtin_ia32_rdtsc();
}
#endif
