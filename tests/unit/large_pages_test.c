// SPDX-License-Identifier: BSD-2-Clause
/* What depends on arm64's size of page, above all the 64 KiB that no guest of ours has. */
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#include "common/elf/binary.h"
#include "common/file.h"
#include "common/memory.h"
#include "loader/sideband/options.h"
#include "tests/support/scratch_folder.h"

#define LARGEST_PAGE 65536
#define RAM_ADDRESS 0x40000000ULL
#define DIRECT_MAP_BASE (0xffff000000000000ULL - RAM_ADDRESS)
#define ROOT_TABLE (DIRECT_MAP_BASE + RAM_ADDRESS)
#define DATA_ADDRESS 0x8000000000ULL /* physical, and aligned for any block */
#define ATTRIBUTES 0x0060000000000f40ULL /* of a page of data */

static struct {
	uint32_t page_bits;
} settings;

/* A page for each level's table. */
static uint64_t ram[5UL * LARGEST_PAGE / sizeof(uint64_t)];

static long bpf_probe_read_kernel(void *to, size_t size, const void *address)
{
	assert_in_range((uintptr_t)address - ROOT_TABLE, 0, sizeof(ram) - size);
	memcpy(to, (char *)ram + ((uintptr_t)address - ROOT_TABLE), size);
	return 0;
}

#include "bpf/arch/arm64_page_tables.bpf.h"
#include "bpf/page_tables.bpf.h"

/* It takes the place of the C library's. */
int getpagesize(void)
{
	return LARGEST_PAGE;
}

/* `shifts` is the lowest bit of each level's index, from the root down. */
static const struct geometry {
	uint32_t address_bits, levels, shifts[4];
} geometries[] = {
	{ 39, 3, { 30, 21, 12 } },     { 48, 4, { 39, 30, 21, 12 } }, { 47, 3, { 36, 25, 14 } },
	{ 48, 4, { 47, 36, 25, 14 } }, { 42, 2, { 29, 16 } },	      { 48, 3, { 42, 29, 16 } },
};

/* Makes tables that lead from `address` to DATA_ADDRESS, and returns the last of their entries. */
static uint64_t *map(const struct geometry *geometry, uint64_t address, uint32_t depth)
{
	const uint64_t page = 1ULL << geometry->shifts[geometry->levels - 1];
	uint32_t above = geometry->address_bits;
	uint64_t *entry = NULL;

	memset(ram, 0, sizeof(ram));
	settings.page_bits = geometry->shifts[geometry->levels - 1];
	for (uint32_t i = 0; i < depth; above = geometry->shifts[i++]) {
		entry = &ram[i * page / 8 + (address % (1ULL << above) >> geometry->shifts[i])];
		*entry = (RAM_ADDRESS + (i + 1) * page) | 3;
	}
	if (entry)
		*entry = DATA_ADDRESS | ATTRIBUTES | (depth == geometry->levels ? 3 : 1);
	return entry;
}

static uint64_t walk(const struct geometry *geometry, uint64_t address)
{
	return is_user_address(address, PAGE_BITS + INDEX_BITS * geometry->levels) ?
		       translate(address, ROOT_TABLE, DIRECT_MAP_BASE, geometry->levels) :
		       0;
}

static void pages_and_blocks_are_found_in_tables_of_each_size(void **state)
{
	for (size_t i = 0; i < ARRAY_SIZE(geometries); i++) {
		const struct geometry *geometry = &geometries[i];
		const uint64_t address = 0xfedcba98f654 % (1ULL << geometry->address_bits);

		for (uint32_t depth = geometry->levels - 1; depth <= geometry->levels; depth++) {
			const uint64_t bytes = 1ULL << geometry->shifts[depth - 1];

			map(geometry, address, depth);
			assert_int_equal(walk(geometry, address), DATA_ADDRESS + address % bytes);
			assert_int_equal(walk(geometry, address ^ bytes), 0);
		}
	}
}

static void an_address_never_indexes_past_a_short_root_table(void **state)
{
	for (size_t i = 0; i < ARRAY_SIZE(geometries); i++) {
		const struct geometry *geometry = &geometries[i];
		const uint32_t bits = geometry->address_bits;

		map(geometry, 0, geometry->levels);
		ram[1U << (bits - geometry->shifts[0])] |= ram[0];
		assert_int_equal(walk(geometry, 1ULL << bits), 0);
	}
}

static void a_ring_has_at_least_one_page(void **state)
{
	struct sideband_options options = { .ring_bytes = 4096 };

	assert_int_equal(sideband_programs_options(&options).settings.ring_bytes, LARGEST_PAGE);
	options.ring_bytes = LARGEST_PAGE + 4096;
	assert_int_equal(sideband_programs_options(&options).settings.ring_bytes, 2 * LARGEST_PAGE);
}

/* lld puts the code far into the file's first 64 KiB, after the constants. */
static void a_mapping_of_code_can_begin_with_other_segments(void **state)
{
	const char *command =
		"echo 'const char table[20000] = { 1 }; int data = 1; void code(void) {}' |"
		" clang --target=aarch64-linux-gnu -fuse-ld=lld -shared -nostdlib -o a -xc -";
	const struct symbol *code;
	struct binary *binary;
	uint64_t offset, address;
	int fd;

	scratch_folder_enter();
	assert_int_equal(system(command), 0); // NOLINT(cert-env33-c)
	fd = file_open_regular(AT_FDCWD, "a", FILE_ANYWHERE);
	assert_int_equal(binary_open(fd, &(struct debug_search){ "a", NULL, NULL }, &binary), 0);
	file_close(&fd);
	assert_int_equal(binary_find_functions(binary, "code", &code, 1), 1);
	assert_true(binary_address_to_offset(binary, code->address, &offset));
	assert_in_range(offset, 20000, LARGEST_PAGE - 1);
	for (uint64_t page = 4096; page <= LARGEST_PAGE; page *= 4) {
		assert_true(binary_offset_to_address(binary, offset & -page, &address));
		assert_int_equal(address, code->address & -page);
	}
	binary_close(binary);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(pages_and_blocks_are_found_in_tables_of_each_size),
		cmocka_unit_test(an_address_never_indexes_past_a_short_root_table),
		cmocka_unit_test(a_ring_has_at_least_one_page),
		cmocka_unit_test(a_mapping_of_code_can_begin_with_other_segments),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
