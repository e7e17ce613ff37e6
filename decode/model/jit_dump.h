/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The parser of jit-PID.dump, in which a JIT compiler logs each function that it makes, with the
 * time, name, code and source lines. Linux has the specification, in
 * tools/perf/Documentation/jitdump-specification.txt. The file is untrusted, and may change while
 * it is read. Nothing here logs.
 */
#pragma once

#include "common/file.h"
#include "common/memory.h"
#include "decode/model/trace.h"

#define JIT_DUMP_MAX_CHANGES (1u << 20) /* loads and moves */
#define JIT_DUMP_MAX_TEXT_BYTES 4096 /* of a name or a path; the rest is cut */

/* Where a text lies in the file. It has no NUL. */
struct jit_text {
	uint64_t offset;
	uint32_t size;
	bool lacks_beginning;
};

/* From `offset` bytes into a function on, its code is of this line. */
struct jit_line {
	uint64_t offset;
	uint32_t line, order;
	struct jit_text file;
};

/* A function that was loaded. */
struct jit_function {
	uint64_t offset, size; /* of its code in the file */
	uint64_t address; /* at which it was loaded */
	struct jit_text name;
	const char *symbol; /* is left to the dump's owner */
	uint64_t debug_offset; /* of its record of lines, until that is read; or 0 */
	ARRAY(struct jit_line) lines; /* by offset */
};

/* A load or a move: `size` bytes at `address` hold other code from `timestamp` on. */
struct jit_change {
	uint64_t timestamp, address, size;
	uint64_t offset; /* of a load's code in the file; 0 for a move */
	uint64_t old_address; /* of a move */
};

struct jit_dump {
	struct file_map file; /* borrowed */
	bool has_tsc; /* timestamps are of the TSC, and not of CLOCK_MONOTONIC */
	bool is_of_v8; /* whose records of lines depart from the specification */
	ARRAY(struct jit_function) functions; /* by offset */
	ARRAY(struct jit_change) changes; /* in the file's order */
	/* Why the file was not read to its end, and how far it was; NULL if it was. */
	const char *problem;
	uint64_t problem_offset;
	uint64_t bad_line_tables; /* how many jit_dump_line_at() has met */
};

/*
 * Never fails. A file that ends within its header or a record is still being written, which is no
 * problem. jit_dump_free() accepts NULL.
 */
struct jit_dump *jit_dump_parse(const struct file_map *file);
void jit_dump_free(struct jit_dump *dump);

/* The function whose code is at `offset` in the file, or NULL. */
const struct jit_function *jit_dump_function_at(const struct jit_dump *dump, uint64_t offset);

/*
 * The line of the code at `offset` in the file, or NULL. The first call for a function reads its
 * lines, so only one thread may call this at a time.
 */
const struct jit_line *jit_dump_line_at(struct jit_dump *dump, uint64_t offset);

/* A copy of the text, with "..." for a lost beginning. The caller frees it. */
char *jit_dump_text(const struct jit_dump *dump, struct jit_text text);
