// SPDX-License-Identifier: BSD-2-Clause
/* The fields are in the order of Linux's jitdump-specification.txt. */
#include "tests/support/jit_writer.h"

#include <elf.h>

#define append_words(dump, ...) \
	bytes_append(dump, (uint64_t[]){ __VA_ARGS__ }, sizeof((uint64_t[]){ __VA_ARGS__ }))

void jit_write_header(byte_list *dump, uint32_t padding, uint64_t flags)
{
	append_words(dump, perf_pair(0x4a695444, 1), perf_pair(40, EM_X86_64), padding, 0, flags);
}

void jit_write_load(byte_list *dump, uint64_t time, uint64_t address, uint64_t size,
		    const char *name)
{
	append_words(dump, perf_pair(0, (uint32_t)(56 + strlen(name) + 1 + size)), time, 0, address,
		     address, size, 0);
	bytes_append(dump, name, strlen(name) + 1);
	while (size--)
		bytes_append(dump, name, 1);
}

void jit_write_move(byte_list *dump, uint64_t time, uint64_t from, uint64_t to, uint64_t size)
{
	append_words(dump, perf_pair(1, 64), time, 0, to, from, to, size, 0);
}

void jit_write_lines(byte_list *dump, uint64_t address, uint64_t first, uint64_t second,
		     const char *file, size_t size)
{
	append_words(dump, perf_pair(2, (uint32_t)(64 + 2 * size)), 0, address, 2, first, 1);
	bytes_append(dump, file, size);
	append_words(dump, second, 2);
	bytes_append(dump, file, size);
}
