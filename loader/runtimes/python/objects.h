/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads copies of CPython's objects. A copy may be cut short, and may hold any bytes at all. */
#pragma once

#include "loader/runtimes/python/layouts.h"

struct python_copy {
	const uint8_t *bytes;
	size_t size;
};

/*
 * Writes a str as UTF-8, which ends with "..." if it is cut. A file name's undecodable bytes become
 * themselves again, and a NUL becomes "\x00". Returns false if the copy is of no compact str.
 * `size` is at least 16.
 */
bool python_string_text(const struct python_layout *layout, struct python_copy string, char *text,
			size_t size);

/*
 * The line of the code unit `instruction`, by a code object's co_linetable. It is 0 if the
 * instruction has none, or if the copy ends too early. Before the code, it is `first_line`.
 */
uint32_t python_line_at(struct python_copy table, int32_t first_line, int32_t instruction);
