/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The architecture that this build runs on, and so records. Its header in include/arch/ defines:
 *
 *   NATIVE_ARCHITECTURE   its row of common/arch/architecture.h
 *   NATIVE_NAME           its name in messages
 *   NATIVE_MACHINE        its name by uname(1)
 *   NATIVE_TRIPLET        Debian's name for the folder of its libraries
 *   NATIVE_EMULATED_CODE  a function whose first instruction the kernel emulates at a uprobe
 *   NATIVE_STEPPED_CODE   one whose first it steps
 *   NATIVE_CALL_BYTES     the length of a direct call
 *   NATIVE_TRAP_BYTES     how far a breakpoint's trap moves the IP
 *   NATIVE_HAS_BREAKPOINTS  whether hardware breakpoints can run BPF on every supported kernel
 *   NATIVE_MUTEX_BYTES    the size of glibc's pthread_mutex_t
 *   NATIVE_..._CALL       the numbers of the system calls that BPF knows
 *   NATIVE_KERNEL_ENTRIES its rows of loader/sideband/wakeup_sources.c, the ways into the kernel
 *   SAMPLE_REGISTERS      how many a sample has, and REGISTER_... where some are among them
 *   NATIVE_ARGUMENT_REGISTERS  the numbers there of C's first six arguments
 *   DIRECT_MAP_STEP       the alignment of the kernel's map of physical memory
 *   ..._PAGE_TABLE_LEVELS how many its kernels can have
 *   struct pt_regs        for BPF; it is ABI, and so needs no relocation
 *   native_register_offset(number)  where that has a sample's register
 *   native_signature_bits()  those of a return address that the CPU may set
 *   native_counter()      the CPU's counter of time, read after all earlier instructions
 */
#pragma once

/* arch.mk names it. */
#include NATIVE_HEADER
