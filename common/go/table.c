// SPDX-License-Identifier: BSD-2-Clause
/*
 * Reads the table as runtime/symtab.go describes it. Names in comments are of Go's own types.
 *
 * The table has a section of its own only with some linkers, and does not hold all of its base
 * addresses. So it is found through the runtime's moduledata, which points to all of it.
 */
#include "common/go/table.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/memory.h"

#define BUILD_INFO_FLAGS 15
#define BUILD_INFO_HAS_TEXTS 2 /* since Go 1.18 */
#define BUILD_INFO_TEXTS 32

/* Offsets in pcHeader. */
#define HEADER_CODE_UNIT 6
#define HEADER_POINTER_SIZE 7
#define HEADER_FUNCTION_COUNT 8
#define HEADER_NAMES 32
#define MAX_HEADER_BYTES 256

/* Words of moduledata. A slice takes three. */
enum {
	MODULE_HEADER = 0,
	MODULE_NAMES = 1,
	MODULE_UNIT_FILES = 4,
	MODULE_FILES = 7,
	MODULE_VALUES = 10,
	MODULE_FUNCTIONS = 13,
	MODULE_LOWEST_PC = 20,
	MODULE_TEXT = 22,
	MODULE_FUNCTION_DATA_AFTER_TYPES = 3
};

/* Offsets of the 32-bit fields in _func. Its last bytes are the flags, padding and a count. */
enum {
	FUNCTION_NAME = 4,
	FUNCTION_FRAME_SIZES = 16,
	FUNCTION_FILES = 20,
	FUNCTION_LINES = 24,
	FUNCTION_TABLE_COUNT = 28,
	FUNCTION_UNIT = 32
};

#define FLAG_TOP_FRAME 1
#define FLAG_WRITES_SP 2
#define INLINE_INDEX_TABLE 2 /* PCDATA_InlTreeIndex */
#define INLINE_TREE_DATA 3 /* FUNCDATA_InlTree */
#define INDEX_ENTRY_BYTES 8 /* functab: the offsets of the code and of the _func */

/* What differs between the formats. */
struct go_format {
	uint32_t magic;
	size_t module_types; /* the word of moduledata.types */
	size_t function_bytes;
	size_t call_bytes, call_name, call_site; /* of inlinedCall */
};

static const struct go_format formats[] = {
	{ 0xfffffff0, 35, 40, 20, 12, 16 }, /* Go 1.18 and 1.19 */
	{ 0xfffffff1, 37, 44, 16, 4, 8 },
};

static uint32_t field_at(struct go_bytes bytes, uint64_t offset)
{
	return (uint32_t)go_bytes_number(bytes, offset, sizeof(uint32_t));
}

static void read_version(struct go_table *table, struct go_bytes build_info)
{
	struct go_bytes text = go_bytes_from(build_info, BUILD_INFO_TEXTS);
	uint32_t length;

	if (!(go_bytes_number(build_info, BUILD_INFO_FLAGS, 1) & BUILD_INFO_HAS_TEXTS) ||
	    !go_bytes_take_varint(&text, &length) || length > text.size)
		return;
	memcpy(table->version, text.at, MIN(length, sizeof(table->version) - 1));
	table->version[strspn(table->version, "abcdefghijklmnopqrstuvwxyz0123456789.-")] = '\0';
	if (!strncmp(table->version, "go1.", strlen("go1.")))
		table->release = strtol(table->version + strlen("go1."), NULL, 10);
	table->is_known = table->release >= GO_FIRST_RELEASE && table->release <= GO_LAST_RELEASE;
}

static uint64_t module_word(struct go_bytes module, size_t word)
{
	return go_bytes_number(module, word * GO_WORD, GO_WORD);
}

static struct go_bytes module_slice(const struct go_table *table, struct go_bytes module,
				    size_t word, size_t item_bytes)
{
	return go_image_bytes(&table->image, module_word(module, word),
			      module_word(module, word + 1) * item_bytes);
}

/* Cuts the bytes after their last NUL, so that every text in them ends. */
static struct go_bytes whole_texts(struct go_bytes bytes)
{
	const uint8_t *last = bytes.size ? memrchr(bytes.at, '\0', bytes.size) : NULL;

	return (struct go_bytes){ bytes.at, last ? (size_t)(last - bytes.at) + 1 : 0 };
}

static const char *text_at(struct go_bytes texts, uint32_t offset)
{
	return offset < texts.size && texts.at[offset] ? (const char *)texts.at + offset : NULL;
}

static uint64_t entry_of(const struct go_table *table, size_t index)
{
	return table->text + field_at(table->functions, index * INDEX_ENTRY_BYTES);
}

/* The format of the table that `module` points to, if it is a moduledata. Otherwise NULL. */
static const struct go_format *format_of(const struct go_table *table, struct go_bytes module)
{
	uint64_t address = module_word(module, MODULE_HEADER);
	uint64_t names = module_word(module, MODULE_NAMES) - address;
	struct go_bytes header;

	if (!names || names > MAX_HEADER_BYTES)
		return NULL;
	header = go_image_bytes(&table->image, address, MAX_HEADER_BYTES);
	if (go_bytes_number(header, HEADER_POINTER_SIZE, 1) != GO_WORD ||
	    go_bytes_number(header, HEADER_NAMES, GO_WORD) != names)
		return NULL;
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
		if (field_at(header, 0) == formats[i].magic)
			return &formats[i];
	return NULL;
}

/* The functions must lie in order in one segment, which bounds all work by the file's size. */
static bool has_sound_index(const struct go_table *table, uint64_t count)
{
	uint64_t code_bytes = go_image_bytes(&table->image, table->text, UINT64_MAX).size;

	if (count >= table->functions.size / INDEX_ENTRY_BYTES)
		return false;
	for (size_t i = 0; i < count; i++)
		if (entry_of(table, i) > entry_of(table, i + 1))
			return false;
	return entry_of(table, count) - table->text <= code_bytes;
}

static void read_module(struct go_table *table, struct go_bytes module)
{
	uint64_t header = module_word(module, MODULE_HEADER);
	uint64_t count = go_image_word(&table->image, header + HEADER_FUNCTION_COUNT);
	size_t types = table->format->module_types;

	table->code_unit = (uint8_t)go_image_word(&table->image, header + HEADER_CODE_UNIT) ?: 1;
	table->names = whole_texts(module_slice(table, module, MODULE_NAMES, 1));
	table->unit_files = module_slice(table, module, MODULE_UNIT_FILES, sizeof(uint32_t));
	table->files = whole_texts(module_slice(table, module, MODULE_FILES, 1));
	table->values = module_slice(table, module, MODULE_VALUES, 1);
	table->functions = module_slice(table, module, MODULE_FUNCTIONS, 1);
	table->text = module_word(module, MODULE_TEXT);
	table->types = module_word(module, types);
	table->types_end = module_word(module, types + 1);
	table->function_data = module_word(module, types + MODULE_FUNCTION_DATA_AFTER_TYPES);
	if (entry_of(table, 0) == module_word(module, MODULE_LOWEST_PC) &&
	    has_sound_index(table, count))
		table->function_count = count;
}

void go_table_read(struct go_table *table, struct go_bytes build_info)
{
	read_version(table, build_info);
	/* Backwards, since the data comes after much else that relocations make writable. */
	for (size_t i = table->image.count; i--;) {
		const struct go_segment *segment = &table->image.segments[i];
		struct go_bytes module = go_bytes_from(segment->bytes, -segment->address % GO_WORD);

		for (; segment->is_writable && module.size;
		     module = go_bytes_from(module, GO_WORD)) {
			table->format = format_of(table, module);
			if (table->format)
				return read_module(table, module);
		}
	}
}

bool go_function_of_index(const struct go_table *table, size_t index, struct go_function *function)
{
	uint32_t offset = field_at(table->functions, index * INDEX_ENTRY_BYTES + sizeof(uint32_t));
	struct go_bytes record = go_bytes_from(table->functions, offset);
	uint8_t flags;

	if (index >= table->function_count || record.size < table->format->function_bytes)
		return false;
	flags = record.at[table->format->function_bytes - 3];
	*function = (struct go_function){
		.name = text_at(table->names, field_at(record, FUNCTION_NAME)),
		.begin = entry_of(table, index),
		.end = entry_of(table, index + 1),
		.is_outermost = flags & FLAG_TOP_FRAME,
		.writes_sp = flags & FLAG_WRITES_SP,
		.record = record,
	};
	return function->name && function->begin < function->end &&
	       table->text + field_at(record, 0) == function->begin;
}

bool go_function_at(const struct go_table *table, uint64_t address, struct go_function *function)
{
	size_t low = 0, high = table->function_count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (entry_of(table, middle) <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low && go_function_of_index(table, low - 1, function) && address < function->end;
}

bool go_function_named(const struct go_table *table, const char *name, struct go_function *function)
{
	for (size_t i = 0; i < table->function_count; i++)
		if (go_function_of_index(table, i, function) && !strcmp(function->name, name))
			return true;
	return false;
}

/* Goes through a table that has a value for each range of a function's code. */
struct value_cursor {
	uint8_t unit; /* of lengths */
	struct go_bytes rest;
	uint64_t end, function_end; /* `end` is that of the range which has `value` */
	uint32_t value;
	bool has_begun;
};

static struct value_cursor values_of(const struct go_table *table,
				     const struct go_function *function, uint32_t offset)
{
	return (struct value_cursor){
		.unit = table->code_unit,
		.rest = go_bytes_from(table->values, offset ?: UINT64_MAX),
		.end = function->begin,
		.function_end = function->end,
		.value = UINT32_MAX,
	};
}

/* A step is a change of the value, in zig-zag form, and the length of its range. */
static bool next_range(struct value_cursor *cursor)
{
	uint32_t change, length;

	if (!go_bytes_take_varint(&cursor->rest, &change) || (!change && cursor->has_begun) ||
	    !go_bytes_take_varint(&cursor->rest, &length) || (!length && cursor->has_begun) ||
	    (uint64_t)length * cursor->unit > cursor->function_end - cursor->end)
		return false;
	cursor->value += -(change & 1) ^ (change >> 1);
	cursor->end += (uint64_t)length * cursor->unit;
	cursor->has_begun = true;
	return true;
}

static int32_t value_at(const struct go_table *table, const struct go_function *function,
			uint32_t offset, uint64_t address)
{
	struct value_cursor cursor = values_of(table, function, offset);

	while (next_range(&cursor))
		if (address < cursor.end)
			return (int32_t)cursor.value;
	return -1;
}

struct go_bytes go_function_code(const struct go_table *table, const struct go_function *function)
{
	struct value_cursor cursor =
		values_of(table, function, field_at(function->record, FUNCTION_FRAME_SIZES));

	while (next_range(&cursor))
		continue;
	return go_image_bytes(&table->image, function->begin,
			      (cursor.has_begun ? cursor.end : function->end) - function->begin);
}

int32_t go_frame_bytes(const struct go_table *table, const struct go_function *function,
		       uint64_t address)
{
	return value_at(table, function, field_at(function->record, FUNCTION_FRAME_SIZES), address);
}

/* A function's inlined calls. After its _func come the offsets of its tables, then of its data. */
struct inline_tree {
	uint32_t indices; /* the table that gives the innermost call for each address, or 0 */
	struct go_bytes calls;
};

static struct inline_tree inline_tree_of(const struct go_table *table,
					 const struct go_function *function)
{
	struct go_bytes offsets = go_bytes_from(function->record, table->format->function_bytes);
	uint64_t table_count = field_at(function->record, FUNCTION_TABLE_COUNT);
	uint8_t data_count = function->record.at[table->format->function_bytes - 1];
	uint32_t calls = field_at(offsets, (table_count + INLINE_TREE_DATA) * sizeof(uint32_t));

	if (table_count <= INLINE_INDEX_TABLE || data_count <= INLINE_TREE_DATA ||
	    calls == UINT32_MAX)
		return (struct inline_tree){ 0 };
	return (struct inline_tree){
		field_at(offsets, INLINE_INDEX_TABLE * sizeof(uint32_t)),
		go_image_bytes(&table->image, table->function_data + calls, UINT64_MAX),
	};
}

/* The name of the function that a call inlines, or NULL. `*site` is where it was called. */
static const char *inlined_call(const struct go_table *table, const struct inline_tree *tree,
				int32_t index, uint32_t *site)
{
	const struct go_format *format = table->format;
	struct go_bytes call = go_bytes_from(tree->calls, (uint64_t)index * format->call_bytes);

	if (index < 0 || call.size < format->call_bytes)
		return NULL;
	*site = field_at(call, format->call_site);
	return text_at(table->names, field_at(call, format->call_name));
}

static struct go_place place_at(const struct go_table *table, const struct go_function *function,
				uint64_t address)
{
	struct go_bytes record = function->record;
	int32_t file = value_at(table, function, field_at(record, FUNCTION_FILES), address);
	int32_t line = value_at(table, function, field_at(record, FUNCTION_LINES), address);
	uint64_t entry = (field_at(record, FUNCTION_UNIT) + (uint64_t)file) * sizeof(uint32_t);
	struct go_place place = { .function = function->name };

	if (file >= 0 && line > 0 && entry < table->unit_files.size)
		place.file = text_at(table->files, field_at(table->unit_files, entry));
	place.line = place.file ? (uint32_t)line : 0;
	return place;
}

size_t go_places_at(const struct go_table *table, uint64_t address, struct go_place *places,
		    size_t capacity)
{
	struct go_function function;
	struct inline_tree tree;
	size_t count = 0;

	if (!table->is_known || !go_function_at(table, address, &function))
		return 0;
	tree = inline_tree_of(table, &function);
	while (count < capacity) {
		int32_t index = value_at(table, &function, tree.indices, address);
		uint32_t site;
		const char *callee = inlined_call(table, &tree, index, &site);

		places[count++] = place_at(table, &function, address);
		if (!callee)
			break;
		places[count - 1].function = callee;
		address = function.begin + site;
	}
	return count;
}

bool go_is_inlined_anywhere(const struct go_table *table, const char *name)
{
	struct go_function function;

	for (size_t i = 0; table->is_known && i < table->function_count; i++) {
		struct value_cursor cursor;
		struct inline_tree tree;

		/* A wrapper that the compiler has made for the function is no caller. */
		if (!go_function_of_index(table, i, &function) || !strcmp(function.name, name))
			continue;
		tree = inline_tree_of(table, &function);
		for (cursor = values_of(table, &function, tree.indices); next_range(&cursor);) {
			uint32_t site;

			if (!strcmp(inlined_call(table, &tree, (int32_t)cursor.value, &site) ?: "",
				    name))
				return true;
		}
	}
	return false;
}
