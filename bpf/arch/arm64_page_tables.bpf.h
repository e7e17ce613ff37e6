/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The page tables of arm64.bpf.h. They need only `settings`, so that a unit test can run them. */
#pragma once

#define USER_ADDRESS_BITS 48

#define ENTRY_VALID 0x1ULL
#define ENTRY_TABLE_OR_PAGE 0x2ULL /* and not a block; swapped pages lack it too */
#define ENTRY_ADDRESS 0x0000fffffffff000ULL

/* NUMA balancing hides an idle page by clearing only ENTRY_VALID. */
static __always_inline bool entry_is_present(__u64 entry, __u64 level)
{
	return entry & (level == 1 ? ENTRY_TABLE_OR_PAGE : ENTRY_VALID);
}

static __always_inline __u64 entry_address(__u64 entry)
{
	return entry & ENTRY_ADDRESS & -(1ULL << settings.page_bits);
}

static __always_inline bool maps_kernel_too(void)
{
	return false;
}

/*
 * With pages of 16 or 64 KiB, the root table can be shorter than a page, and that of another
 * process follows it.
 */
static __always_inline bool is_user_address(__u64 address, __u64 table_bits)
{
	return !(address >> (table_bits < USER_ADDRESS_BITS ? table_bits : USER_ADDRESS_BITS));
}

static __always_inline bool entry_is_page(__u64 entry, __u64 level)
{
	return level == 1 || !(entry & ENTRY_TABLE_OR_PAGE);
}

/*
 * The map is the lower half of the kernel's addresses. The upper half has the registers of devices,
 * where a stray read can halt the machine. So the two addresses must agree down to the highest 0.
 */
static __always_inline bool is_in_direct_map(__u64 address, __u64 known)
{
	__u64 difference = address ^ known;

	return difference < ~known && difference < (difference ^ ~known);
}
