// SPDX-License-Identifier: BSD-2-Clause
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/file.h"

#include <cmocka.h>

static void a_mapped_file_that_is_cut_short_reads_as_zeros(void **state)
{
	int fd = memfd_create("library", MFD_CLOEXEC);
	struct file_map map;

	assert_int_equal(pwrite(fd, "x", 1, 10000), 1);
	assert_int_equal(file_map_open(fd, &map), 0);
	assert_int_equal(map.bytes[10000], 'x');
	file_survive_truncation();
	assert_int_equal(ftruncate(fd, 0), 0);
	assert_int_equal(((const volatile uint8_t *)map.bytes)[10000], 0);
	file_map_close(&map);
	close(fd);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_mapped_file_that_is_cut_short_reads_as_zeros),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
