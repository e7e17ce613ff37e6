/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Reads page tables, through the direct map, where the kernel maps all physical memory. Include
 * bpf/arch.bpf.h first; a unit test puts tables of other sizes behind this.
 */
#pragma once

#define PAGE_BITS ((__u64)settings.page_bits)
#define INDEX_BITS (PAGE_BITS - 3) /* a table fills a page */

/*
 * The physical address of `address`, by the page tables whose root is at `top`, if the direct map
 * begins at `base`. Returns 0 if the walk fails, as it will for a wrong `base`.
 */
static __always_inline __u64 translate(__u64 address, __u64 top, __u64 base, __u64 levels)
{
	__u64 table = top;

	for (__u64 level = MOST_PAGE_TABLE_LEVELS; level; level--) {
		__u64 shift = PAGE_BITS + INDEX_BITS * (level - 1), within, entry, physical;

		if (shift >= 64 || level > levels)
			continue;
		within = (1ULL << shift) - 1;
		if (bpf_probe_read_kernel(&entry, sizeof(entry),
					  (__u64 *)table +
						  (address >> shift & ((1 << INDEX_BITS) - 1))))
			return 0;
		if (!entry_is_present(entry, level))
			return 0;
		physical = entry_address(entry);
		if (entry_is_page(entry, level)) {
			physical = (physical & ~within) | (address & within);
			return is_in_direct_map(base + physical, top) ? physical : 0;
		}
		table = base + physical;
		if (!is_in_direct_map(table, top))
			return 0;
	}
	return 0;
}
