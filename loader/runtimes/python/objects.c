// SPDX-License-Identifier: BSD-2-Clause
/* CPython's InternalDocs/code_objects.md describes the table of lines. */
#include "loader/runtimes/python/objects.h"

#include <string.h>
#include <sys/param.h>

#define LONGEST_CHARACTER 4
#define CUT_MARK "..."
#define ESCAPED_BYTES 0xdc00 /* surrogateescape adds this to a byte that it cannot decode */

/* An entry's first byte has this bit, its form, and its number of code units less 1. */
#define ENTRY_START 0x80
#define FORM_ONE_LINE 10 /* this and the next two move on by 0, 1 and 2 lines */
#define FORM_NO_COLUMNS 13 /* this and the next begin with a signed number of lines */
#define FORM_NO_LOCATION 15
#define VARINT_BITS 6

static uint64_t object_length(struct python_copy object)
{
	uint64_t length;

	memcpy(&length, object.bytes + PYTHON_OBJECT_LENGTH, sizeof(length));
	return length;
}

static char *put_character(char *out, uint32_t character)
{
	static const uint8_t leads[] = { 0, 0xc0, 0xe0, 0xf0 };
	unsigned int rest = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);

	if (!character)
		return mempcpy(out, "\\x00", strlen("\\x00"));
	if (character - ESCAPED_BYTES >= 0x80 && character - ESCAPED_BYTES <= 0xff) {
		character -= ESCAPED_BYTES;
		rest = 0;
	}
	*out++ = (char)(leads[rest] | character >> 6 * rest);
	while (rest--)
		*out++ = (char)(0x80 | (character >> 6 * rest & 0x3f));
	return out;
}

bool python_string_text(const struct python_layout *layout, struct python_copy string, char *text,
			size_t size)
{
	const char *last = text + size - LONGEST_CHARACTER - sizeof(CUT_MARK);
	uint8_t state = string.size > PYTHON_STRING_STATE ? string.bytes[PYTHON_STRING_STATE] : 0;
	size_t at = state & PYTHON_STRING_ASCII ? layout->ascii_data : layout->compact_data;
	size_t width = PYTHON_STRING_WIDTH(state);
	uint64_t left;

	if (!(state & PYTHON_STRING_COMPACT) || (width != 1 && width != 2 && width != 4))
		return false;
	for (left = object_length(string); left && at + width <= string.size && text <= last;
	     left--, at += width) {
		uint32_t character = string.bytes[at];

		for (size_t i = 1; i < width; i++)
			character |= (uint32_t)string.bytes[at + i] << 8 * i;
		if (character - 1 < 0x7f)
			*text++ = (char)character;
		else
			text = put_character(text, character);
	}
	memcpy(text, left ? CUT_MARK : "\0\0\0", sizeof(CUT_MARK));
	return true;
}

/* Adds the signed number at `at` to `*line`. Returns false if it is cut, or too long. */
static bool add_varint(const uint8_t *at, const uint8_t *end, int64_t *line)
{
	int64_t number = 0;

	for (int shift = 0; at < end && shift <= 32; at++, shift += VARINT_BITS) {
		number |= (int64_t)(*at & ((1 << VARINT_BITS) - 1)) << shift;
		if (!(*at & 1 << VARINT_BITS)) {
			*line += number & 1 ? -(number >> 1) : number >> 1;
			return true;
		}
	}
	return false;
}

uint32_t python_line_at(struct python_copy table, int32_t first_line, int32_t instruction)
{
	const uint8_t *at, *end;
	int64_t line = first_line;
	int64_t units = 0;

	if (instruction < 0)
		return (uint32_t)MAX(first_line, 0);
	if (table.size < PYTHON_BYTES_DATA)
		return 0;
	at = table.bytes + PYTHON_BYTES_DATA;
	end = at + MIN(object_length(table), table.size - PYTHON_BYTES_DATA);
	for (; at < end; at++) {
		int form = *at >> 3 & 0xf;

		if (!(*at & ENTRY_START))
			continue;
		if (form >= FORM_ONE_LINE && form < FORM_NO_COLUMNS)
			line += form - FORM_ONE_LINE;
		else if (form >= FORM_NO_COLUMNS && form != FORM_NO_LOCATION &&
			 !add_varint(at + 1, end, &line))
			return 0;
		units += (*at & 7) + 1;
		if (units > instruction)
			return form == FORM_NO_LOCATION || line < 0 || line > INT32_MAX ?
				       0 :
				       (uint32_t)line;
	}
	return 0;
}
