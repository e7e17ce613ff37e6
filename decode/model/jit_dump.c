// SPDX-License-Identifier: BSD-2-Clause
/* Each fixed part is copied out of the file before it is checked, so a later change does no harm.
 */
#include "decode/model/jit_dump.h"

#include <sys/param.h>

#include "common/bisect.h"

#define MAGIC 0x4a695444
#define LATEST_VERSION 2 /* the specification says 1, but some compilers write its own version */
#define FLAG_ARCH_TIMESTAMP 1

/*
 * V8 is known by what it puts into the header's padding. It adds the size of an ELF header to the
 * address of each line, to suit the files that an early `perf inject` made.
 */
#define V8_PADDING 0xdeadbeef
#define V8_LINE_BIAS 64
#define V8_SPOILED_BYTES 16 /* see take_v8_file() */

enum {
	JIT_CODE_LOAD,
	JIT_CODE_MOVE,
	JIT_CODE_DEBUG_INFO
};

struct dump_header {
	uint32_t magic, version, total_size, elf_machine, padding, pid;
	uint64_t timestamp, flags;
};

struct dump_prefix {
	uint32_t id, total_size;
	uint64_t timestamp;
};

/* The name and the code follow. */
struct dump_load {
	uint32_t pid, tid;
	uint64_t vma, code_address, code_size, code_index;
};

struct dump_move {
	uint32_t pid, tid;
	uint64_t vma, old_code_address, new_code_address, code_size, code_index;
};

/* The entries follow, each with the name of its file. */
struct dump_debug_info {
	uint64_t code_address, entry_count;
};

struct dump_debug_entry {
	uint64_t code_address;
	uint32_t line, discriminator;
};

/* The part of the file that is yet to be read, of the whole or of one record. */
struct dump_part {
	const uint8_t *file;
	uint64_t at, end;
};

static bool take(struct dump_part *part, void *out, size_t size)
{
	if (part->end - part->at < size)
		return false;
	memcpy(out, part->file + part->at, size);
	part->at += size;
	return true;
}

static bool take_text(struct dump_part *part, struct jit_text *text)
{
	const uint8_t *first = part->file + part->at;
	const uint8_t *nul = memchr(first, '\0', part->end - part->at);

	if (!nul)
		return false;
	*text = (struct jit_text){ .offset = part->at,
				   .size = (uint32_t)MIN(nul - first, JIT_DUMP_MAX_TEXT_BYTES) };
	part->at += (uint64_t)(nul - first) + 1;
	return true;
}

/* Takes a record, if it is whole. With too small a size, it gets an empty body. */
static bool take_record(struct dump_part *rest, struct dump_prefix *prefix, struct dump_part *body)
{
	uint64_t size;

	if (!take(rest, prefix, sizeof(*prefix)))
		return false;
	size = MAX(prefix->total_size, sizeof(*prefix)) - sizeof(*prefix);
	if (size > rest->end - rest->at)
		return false;
	*body = (struct dump_part){ rest->file, rest->at, rest->at + size };
	rest->at += size;
	return true;
}

static bool is_user_range(uint64_t address, uint64_t size)
{
	return !address_is_kernel(address | size | (address + size));
}

/* As perf does, this takes the code from the end of the record, since the name may be padded. */
static bool add_load(struct jit_dump *dump, struct dump_part body, uint64_t timestamp,
		     uint64_t debug_offset)
{
	struct jit_function function = { .debug_offset = debug_offset };
	struct dump_load load;

	if (!take(&body, &load, sizeof(load)) || !take_text(&body, &function.name) ||
	    load.code_size > body.end - body.at ||
	    !is_user_range(load.code_address, load.code_size))
		return false;
	if (!load.code_size)
		return true;
	function.offset = body.end - load.code_size;
	function.size = load.code_size;
	function.address = load.code_address;
	array_push(&dump->functions, function);
	array_push(&dump->changes, (struct jit_change){ timestamp, function.address, function.size,
							.offset = function.offset });
	return true;
}

static bool add_move(struct jit_dump *dump, struct dump_part body, uint64_t timestamp)
{
	struct dump_move move;

	if (!take(&body, &move, sizeof(move)) ||
	    !is_user_range(move.old_code_address, move.code_size) ||
	    !is_user_range(move.new_code_address, move.code_size))
		return false;
	if (move.code_size)
		array_push(&dump->changes,
			   (struct jit_change){ timestamp, move.new_code_address, move.code_size,
						.old_address = move.old_code_address });
	return true;
}

/* Returns the problem, or NULL. Records of other kinds are skipped, as the format intends. */
static const char *read_records(struct jit_dump *dump, struct dump_part rest)
{
	uint64_t debug_offset = 0;
	struct dump_prefix prefix;
	struct dump_part body;

	for (; take_record(&rest, &prefix, &body); dump->problem_offset = rest.at) {
		bool is_sound = prefix.total_size >= sizeof(prefix);

		if (prefix.id <= JIT_CODE_MOVE && dump->changes.count == JIT_DUMP_MAX_CHANGES)
			return "it has over 1,048,576 loads and moves";
		if (prefix.id == JIT_CODE_LOAD) {
			is_sound = add_load(dump, body, prefix.timestamp, debug_offset);
			debug_offset = 0;
		} else if (prefix.id == JIT_CODE_MOVE) {
			is_sound = add_move(dump, body, prefix.timestamp);
		} else if (prefix.id == JIT_CODE_DEBUG_INFO) {
			debug_offset = dump->problem_offset;
		}
		if (!is_sound)
			return "a record is damaged";
	}
	return NULL;
}

struct jit_dump *jit_dump_parse(const struct file_map *file)
{
	struct jit_dump *dump = memory_new(struct jit_dump);
	struct dump_part rest = { file->bytes, 0, file->size };
	struct dump_header header;

	dump->file = *file;
	if (!take(&rest, &header, sizeof(header)))
		return dump;
	if (header.magic != MAGIC || header.total_size < sizeof(header)) {
		dump->problem = "it is no little-endian jitdump";
	} else if (header.version > LATEST_VERSION ||
		   header.flags & ~(uint64_t)FLAG_ARCH_TIMESTAMP) {
		dump->problem = "it is of an unknown version";
	} else {
		dump->has_tsc = header.flags & FLAG_ARCH_TIMESTAMP;
		dump->is_of_v8 = header.padding == V8_PADDING;
		dump->problem_offset = rest.at = MIN(header.total_size, rest.end);
		dump->problem = read_records(dump, rest);
	}
	return dump;
}

void jit_dump_free(struct jit_dump *dump)
{
	if (!dump)
		return;
	array_for_each(function, &dump->functions)
		array_free(&function->lines);
	array_free(&dump->functions);
	array_free(&dump->changes);
	free(dump);
}

const struct jit_function *jit_dump_function_at(const struct jit_dump *dump, uint64_t offset)
{
	const struct jit_function *function = bisect_last(&dump->functions, offset, offset);

	return function && offset - function->offset < function->size ? function : NULL;
}

static int compare_lines(const void *left, const void *right)
{
	const struct jit_line *a = left, *b = right;

	return COMPARE(a->offset, b->offset) ?: COMPARE(a->order, b->order);
}

static bool begins_v8_entry(struct dump_part part, const struct jit_function *function)
{
	uint64_t address;

	return !part.file[part.at - 1] && take(&part, &address, sizeof(address)) &&
	       address - V8_LINE_BIAS - function->address <= function->size;
}

/*
 * V8 (as of Node 20 to 24) frees a script's path before it writes it, so the path may begin with
 * the allocator's pointers, NULs included. It thus ends only where the next entry begins, or the
 * record's padding, and only its end can be shown.
 */
static bool take_v8_file(struct dump_part *body, const struct jit_function *function, bool is_last,
			 struct jit_text *text)
{
	uint64_t first = body->at, end = body->end;

	if (first == body->end)
		return false;
	if (is_last) {
		body->at = end;
		while (end > first && !body->file[end - 1])
			end--;
	} else {
		do
			end = body->at++;
		while (body->at < body->end && !begins_v8_entry(*body, function));
	}
	text->lacks_beginning = memchr(body->file + first, '\0', end - first);
	text->offset = text->lacks_beginning ? MIN(first + V8_SPOILED_BYTES, end) : first;
	text->size = (uint32_t)MIN(end - text->offset, JIT_DUMP_MAX_TEXT_BYTES);
	return true;
}

/* Returns whether the record is sound. */
static bool read_lines(const struct jit_dump *dump, struct jit_function *function)
{
	struct dump_part rest = { dump->file.bytes, function->debug_offset, dump->file.size }, body;
	struct jit_line line = { 0 };
	struct dump_debug_info info;
	struct dump_prefix prefix;

	if (!take_record(&rest, &prefix, &body) || !take(&body, &info, sizeof(info)))
		return false;
	if (info.code_address != function->address)
		return true;
	for (; line.order < info.entry_count; line.order++) {
		struct dump_debug_entry entry;
		struct jit_text file;

		if (!take(&body, &entry, sizeof(entry)) ||
		    !(dump->is_of_v8 ? take_v8_file(&body, function,
						    line.order + 1 == info.entry_count, &file) :
				       take_text(&body, &file)))
			return false;
		line.offset = entry.code_address - (dump->is_of_v8 ? V8_LINE_BIAS : 0) -
			      function->address;
		line.line = entry.line;
		if (line.offset > function->size)
			return false;
		/* This name stands for that of the entry before. */
		if (file.size != 1 || body.file[file.offset] != 0xff)
			line.file = file;
		array_push(&function->lines, line);
	}
	array_sort(&function->lines, compare_lines);
	return true;
}

const struct jit_line *jit_dump_line_at(struct jit_dump *dump, uint64_t offset)
{
	struct jit_function *function = (struct jit_function *)jit_dump_function_at(dump, offset);
	const struct jit_line *line;

	if (!function)
		return NULL;
	if (function->debug_offset && !read_lines(dump, function)) {
		array_free(&function->lines);
		dump->bad_line_tables++;
	}
	function->debug_offset = 0;
	line = bisect_last(&function->lines, offset, offset - function->offset);
	return line && line->line && line->file.offset ? line : NULL;
}

char *jit_dump_text(const struct jit_dump *dump, struct jit_text text)
{
	return memory_printf("%s%.*s", text.lacks_beginning ? "..." : "", (int)text.size,
			     (const char *)dump->file.bytes + text.offset);
}
