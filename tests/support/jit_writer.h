/* SPDX-License-Identifier: BSD-2-Clause */
/* Writes small jitdumps. Each function appends to `dump`. */
#pragma once

#include "tests/support/perf_writer.h"

void jit_write_header(byte_list *dump, uint32_t padding, uint64_t flags);

/* Each byte of the code is the first letter of its name. */
void jit_write_load(byte_list *dump, uint64_t time, uint64_t address, uint64_t size,
		    const char *name);
void jit_write_move(byte_list *dump, uint64_t time, uint64_t from, uint64_t to, uint64_t size);

/* Lines 1 and 2 begin at `first` and `second`. `file` has `size` bytes, and ends with a NUL. */
void jit_write_lines(byte_list *dump, uint64_t address, uint64_t first, uint64_t second,
		     const char *file, size_t size);
