/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The table of functions that a language's runtime keeps in a program for its own use, and that so
 * survives stripping. Only Go has one. This joins common/go to the look-ups of binary.h.
 */
#pragma once

#include "common/elf/binary.h"

struct go_table;

/* NULL unless Go's linker made the file. The binary owns it. Safe from any thread. */
const struct go_table *binary_go_table(struct binary *binary);

/* Whether Go's compiler or assembler made the code at `address`, and not a C compiler, for cgo. */
bool binary_is_go_at(const struct binary *binary, uint64_t address);

/* Whether a runtime is linked into the file that does without the C library. */
static inline bool binary_has_runtime(const struct binary *binary)
{
	return binary_is_go(binary);
}

/* What tells the functions of a standard library that is linked into the file; or NULL. */
bool (*runtime_table_standard_names(const struct binary *binary))(const char *name);

/* The rest is for this folder. The callers hold the binary's lock. */

/* Adds an alias for each function. */
void runtime_table_read_names(struct binary *binary);

/* As binary_line_at(). */
bool runtime_table_line_at(struct binary *binary, uint64_t address, struct source_line *line);

/* As binary_inlined_at(). Returns false if the table does not know the address. */
bool runtime_table_inlined_at(struct binary *binary, uint64_t address, struct inlined_call *calls,
			      size_t capacity, size_t *count);

/* As binary_has_inlined_copy(). Returns false if the table does not know the function. */
bool runtime_table_find_copy(struct binary *binary, const struct symbol *function, bool *found);
