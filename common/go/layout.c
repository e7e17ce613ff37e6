// SPDX-License-Identifier: BSD-2-Clause
/* Finds the fields of the runtime's structs by their names. */
#include "common/go/layout.h"

#include <string.h>

#include "common/memory.h"

/* The words of abi.StructField. */
enum {
	FIELD_NAME,
	FIELD_TYPE,
	FIELD_OFFSET,
	FIELD_WORDS
};

#define FIELD_BYTES (FIELD_WORDS * GO_WORD)
#define MAX_FIELDS 128
#define MAX_CANDIDATES 16
#define MAX_NAME_BYTES 32
#define MAX_REASON_BYTES 64
#define STRING_BYTES (2 * GO_WORD) /* a pointer and a length */

/* A field to look for. */
struct wanted_field {
	const char *name;
	uint16_t *offset;
	bool is_optional;
};

/* As the program stores the name of a private field: flags of 0, the length, and the letters. */
static size_t encode_name(const char *name, uint8_t encoded[MAX_NAME_BYTES])
{
	size_t length = strlen(name);

	encoded[0] = 0;
	encoded[1] = (uint8_t)length;
	// NOLINTNEXTLINE(bugprone-not-null-terminated-result): it is no C string
	memcpy(encoded + 2, name, length);
	return length + 2;
}

static uint64_t field_word(const struct go_table *table, uint64_t field, size_t word)
{
	return go_image_word(&table->image, field + word * GO_WORD);
}

/* Go 1.18 has a flag in the lowest bit. */
static uint64_t offset_of(const struct go_table *table, uint64_t field)
{
	return field_word(table, field, FIELD_OFFSET) >> (table->release == 18);
}

static bool has_name(const struct go_table *table, uint64_t field, const char *name)
{
	uint8_t encoded[MAX_NAME_BYTES];
	size_t size = encode_name(name, encoded);

	return go_bytes_begin_with(
		go_image_bytes(&table->image, field_word(table, field, FIELD_NAME), size), encoded,
		size);
}

/* Whether the struct that has `field` has all that is wanted. Its fields' offsets rise from 0. */
static bool read_struct(const struct go_table *table, uint64_t field,
			const struct wanted_field *wanted, size_t count)
{
	uint64_t offset = 0;

	for (size_t i = 0; i < MAX_FIELDS && offset_of(table, field); i++)
		field -= FIELD_BYTES;
	for (size_t i = 0; i < count; i++)
		*wanted[i].offset = 0;
	for (size_t n = 0; n < MAX_FIELDS && offset_of(table, field) >= offset; n++) {
		offset = offset_of(table, field);
		for (size_t i = 0; i < count && offset <= UINT16_MAX; i++)
			if (has_name(table, field, wanted[i].name))
				*wanted[i].offset = (uint16_t)offset;
		field += FIELD_BYTES;
	}
	for (size_t i = 0; i < count; i++)
		if (!*wanted[i].offset && !wanted[i].is_optional)
			return false;
	return true;
}

/* The address of those bytes among the descriptions of types, from `from` on; or 0. */
static uint64_t search_types(const struct go_table *table, uint64_t from, const void *bytes,
			     size_t size)
{
	struct go_bytes types = go_image_bytes(&table->image, from, table->types_end - from);
	const uint8_t *found = types.size ? memmem(types.at, types.size, bytes, size) : NULL;

	return found ? from + (uint64_t)(found - types.at) : 0;
}

/* The first wanted field should have a rare name, since the struct is found through that. */
static bool find_struct(const struct go_table *table, const struct wanted_field *wanted,
			size_t count)
{
	uint8_t encoded[MAX_NAME_BYTES];
	uint64_t name =
		search_types(table, table->types, encoded, encode_name(wanted->name, encoded));
	uint64_t field = table->types - 1;

	for (size_t i = 0; name && i < MAX_CANDIDATES; i++) {
		field = search_types(table, field + 1, &name, sizeof(name));
		if (!field || read_struct(table, field, wanted, count))
			return field;
	}
	return false;
}

/*
 * From the first load through fs in systemstack: "mov %fs:OFFSET,REG", or "mov $OFFSET,REG" and
 * "mov %fs:(REG),REG". A library has neither, since only the dynamic linker knows its offset.
 */
static int32_t find_current_g(const struct go_table *table)
{
	static const uint8_t load[] = { 0x64, 0x48, 0x8b }, absolute[] = { 0x04, 0x25 };
	static const uint8_t constant[] = { 0x48, 0xc7, 0xc1 };
	const size_t constant_bytes = sizeof(constant) + sizeof(int32_t);
	struct go_function function;
	struct go_bytes code;
	const uint8_t *found;
	size_t at;

	if (!go_function_named(table, "runtime.systemstack", &function))
		return 0;
	code = go_function_code(table, &function);
	found = code.size ? memmem(code.at, code.size, load, sizeof(load)) : NULL;
	if (!found)
		return 0;
	at = (size_t)(found - code.at);
	if (go_bytes_begin_with(go_bytes_from(code, at + sizeof(load)), absolute, sizeof(absolute)))
		at += sizeof(load) + sizeof(absolute);
	else if (go_bytes_begin_with(go_bytes_from(code, at - constant_bytes), constant,
				     sizeof(constant)))
		at -= sizeof(int32_t);
	else
		return 0;
	return (int32_t)go_bytes_number(code, at, sizeof(int32_t));
}

const char *go_layout_read(const struct go_table *table, struct go_layout *layout)
{
	uint16_t status, after_sched, timer;
	const struct wanted_field of_g[] = {
		{ "atomicstatus", &status, false },
		{ "m", &layout->g_m, false },
		{ "sched", &layout->g_sched, false },
		{ "syscallsp", &after_sched, false },
		{ "goid", &layout->g_goid, false },
		{ "startpc", &layout->g_startpc, false },
		{ "waitreason", &layout->g_waitreason, false },
		{ "timer", &timer, false },
		{ "sleepWhen", &layout->sleep_end, true }, /* since Go 1.23 */
	};
	const struct wanted_field of_m[] = { { "vdsoSP", &layout->m_vdso_sp, false },
					     { "curg", &layout->m_curg, false } };
	const struct wanted_field of_timer[] = { { "nextwhen", &layout->sleep_end, false } };

	*layout = (struct go_layout){ 0 };
	if (!table->is_known)
		return "its version is unknown";
	if (!table->function_count)
		return "its table of functions cannot be read";
	if (!find_struct(table, of_g, ARRAY_SIZE(of_g)) ||
	    !find_struct(table, of_m, ARRAY_SIZE(of_m)))
		return "it does not describe its runtime's structs";
	layout->g_sched_bp = after_sched - GO_WORD;
	if (!layout->sleep_end && find_struct(table, of_timer, ARRAY_SIZE(of_timer)))
		layout->g_timer = timer;
	layout->current_g = find_current_g(table);
	/* Only x86-64, with its instructions of any length, has no register for it in all code. */
	return layout->current_g || table->code_unit > 1 ? NULL : "it is a library";
}

static bool is_string(const struct go_table *table, struct go_bytes string, const char *text)
{
	size_t length = strlen(text);

	return go_bytes_number(string, GO_WORD, GO_WORD) == length &&
	       go_bytes_begin_with(
		       go_image_bytes(&table->image, go_bytes_number(string, 0, GO_WORD), length),
		       text, length);
}

/* An array of strings, of which the second and the third have never changed. */
uint64_t go_wait_reasons_find(const struct go_table *table)
{
	for (size_t i = table->image.count; i--;) {
		const struct go_segment *segment = &table->image.segments[i];

		for (uint64_t at = -segment->address % GO_WORD; at < segment->bytes.size;
		     at += GO_WORD) {
			struct go_bytes strings = go_bytes_from(segment->bytes, at);

			if (is_string(table, strings, "GC assist marking") &&
			    is_string(table, go_bytes_from(strings, STRING_BYTES), "IO wait"))
				return segment->address + at - STRING_BYTES;
		}
	}
	return 0;
}

struct go_bytes go_wait_reason(const struct go_table *table, uint64_t reasons, uint8_t value)
{
	uint64_t string = reasons + value * STRING_BYTES;
	uint64_t length = go_image_word(&table->image, string + GO_WORD);

	if (!reasons || length > MAX_REASON_BYTES)
		return (struct go_bytes){ 0 };
	return go_image_bytes(&table->image, go_image_word(&table->image, string), length);
}
