// SPDX-License-Identifier: BSD-2-Clause
/* Copies of CPython's objects, whole, cut and damaged; and the table of interpreted frames. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include "common/memory.h"
#include "loader/runtimes/frame_table.h"
#include "loader/runtimes/python/objects.h"

#include <cmocka.h>

/* An object on the heap, with no byte to spare, so that the sanitizers see any read beyond it. */
static struct python_copy make_object(uint64_t length, uint8_t state, size_t header,
				      const void *data, size_t size)
{
	uint8_t *bytes = memory_zeroed(1, header + size);

	memcpy(bytes + PYTHON_OBJECT_LENGTH, &length, sizeof(length));
	if (state)
		bytes[PYTHON_STRING_STATE] = state;
	memcpy(bytes + header, data, size);
	return (struct python_copy){ bytes, header + size };
}

static void a_cut_table_gives_the_right_line_or_none(void **state)
{
	/* co_linetable and the lines of co_positions(), by Python 3.11. */
	static const uint8_t table[] = { 0x80, 0x0,  0xd8, 0xa,	 0xb,  0xf0, 0x0,  0x48, 0x1,
					 0x2,  0xf,  0xf0, 0x0,	 0x48, 0x1,  0x2,  0xf,	 0x80,
					 0x51, 0xdd, 0x7,  0x8,	 0x88, 0x11, 0x81, 0x74, 0x84,
					 0x74, 0x80, 0x74, 0x80, 0x74, 0xf8, 0xf0, 0x4e, 0x2,
					 0x0,  0x3,  0xf,  0x88, 0x24, 0x88, 0x24, 0xf8, 0xf8,
					 0xf8, 0xd8, 0x8,  0x9,	 0x80, 0x18 };
	static const uint32_t lines[] = { 2, 3, 3, 3, 3, 4, 4, 4,  4,  4,  4, 4, 4, 4,	4,
					  4, 4, 4, 4, 4, 4, 0, 75, 75, 75, 0, 0, 0, 76, 76 };

	for (size_t size = 0; size <= sizeof(table); size++) {
		struct python_copy copy =
			make_object(sizeof(table), 0, PYTHON_BYTES_DATA, table, size);

		for (size_t unit = 0; unit < ARRAY_SIZE(lines); unit++) {
			uint32_t line = python_line_at(copy, 2, (int32_t)unit);

			if (line || size == sizeof(table))
				assert_int_equal(line, lines[unit]);
		}
		assert_int_equal(python_line_at(copy, 2, -1), 2);
		assert_int_equal(python_line_at(copy, 2, ARRAY_SIZE(lines)), 0);
		free((void *)copy.bytes);
	}
}

static void assert_text(struct python_copy copy, size_t room, const char *expected)
{
	char *text = memory_zeroed(1, room);

	assert_int_equal(python_string_text(&python_version_of(12)->layout, copy, text, room),
			 !!expected);
	assert_string_equal(text, expected ?: "");
	free(text);
	free((void *)copy.bytes);
}

static void strings_of_each_width_become_utf8(void **state)
{
	const uint8_t compact = PYTHON_STRING_COMPACT, ascii = compact | PYTHON_STRING_ASCII | 4;

	assert_text(make_object(3, ascii, 40, "a\0b", 3), 64, "a\\x00b");
	assert_text(make_object(2, compact | 4, 56, "a\xe9", 2), 64, "aé");
	assert_text(make_object(2, compact | 8, 56, u"世\xdcff", 4), 64, "世\xff");
	assert_text(make_object(1, compact | 16, 56, U"😀", 4), 64, "😀");
	assert_text(make_object(UINT64_MAX, ascii, 40, "abc", 3), 64, "abc...");
	assert_text(make_object(5, compact | 16, 56, U"😀😀😀😀😀", 20), 16, "😀😀😀...");
	assert_text(make_object(1, compact | 12, 56, "abc", 3), 64, NULL);
	assert_text(make_object(3, 4, 56, "abc", 3), 64, NULL);
	assert_text(make_object(3, 0, PYTHON_STRING_STATE, "", 0), 64, NULL);
}

static void count_record(void *count, const struct record *record)
{
	++*(size_t *)count;
}

static uint32_t id_of(struct frame_table *table, uint32_t line, uint64_t time_ns)
{
	return frame_table_id(
		table, &(struct record_interpreted_frame){ .name = "f", .file = "g", .line = line },
		time_ns);
}

static void endless_code_neither_fills_the_table_nor_reuses_an_id(void **state)
{
	size_t count = 0;
	struct frame_table table = { .records = { count_record, &count } };
	uint32_t busy = id_of(&table, 0, 0), last = busy;

	for (uint32_t line = 1; line <= 100000; line++) {
		assert_int_equal(id_of(&table, line, line), ++last);
		assert_int_equal(id_of(&table, 0, line), busy);
	}
	assert_int_equal(count, 100001);
	count = 0;
	frame_table_close_recording(&table);
	assert_in_range(count, 32768, 65536);

	/* The next recording needs a record of its own, even if it is never closed. */
	count = 0;
	assert_int_equal(id_of(&table, 0, 100001), busy);
	assert_int_equal(count, 1);
	frame_table_free(&table);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_cut_table_gives_the_right_line_or_none),
		cmocka_unit_test(strings_of_each_width_become_utf8),
		cmocka_unit_test(endless_code_neither_fills_the_table_nor_reuses_an_id),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
