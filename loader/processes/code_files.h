/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The programs and libraries of a target, opened in order to look up names that the user typed
 * before the recording starts. Nothing here fails or logs: a file that cannot be read, or is not
 * ELF, is left out.
 */
#pragma once

#include "common/elf/binary.h"
#include "common/memory.h"
#include "include/arch.h"

#define SYSTEM_FOLDERS                                                                         \
	"/usr/local/lib:/usr/local/lib64:/lib/" NATIVE_TRIPLET ":/usr/lib/" NATIVE_TRIPLET ":" \
	"/lib64:/usr/lib64:/lib:/usr/lib"

/* One ELF file. The list owns its path, descriptor and binary. */
struct code_file {
	char *path; /* as the target sees it, without " (deleted)" */
	int fd;
	struct binary *binary;
	bool mapped; /* a running process has it mapped */
	uint64_t bias; /* if mapped: the address in the first such process minus the file's own */
	uint64_t device, inode; /* as fstat gives them */
};

/*
 * Each inode appears once, and a program normally precedes its libraries. A zeroed list is empty.
 */
struct code_files {
	struct code_file *items;
	size_t count, capacity;
};

/* Adds the very files that a process has mapped as code. `pid` may be any of its threads. */
void code_files_add_process(struct code_files *files, uint32_t pid);

/*
 * Adds a program that is yet to run, and the libraries that it will probably load at its start.
 * They are looked for in LD_LIBRARY_PATH, in the run path of the file that needs them, and in the
 * usual system folders. Unlike the dynamic linker, the search does not read /etc/ld.so.cache, and
 * so misses a library in a folder that only ld.so.conf names.
 */
void code_files_add_command(struct code_files *files, const char *path);

/*
 * Whether `name` is `path`, or its last part, or that part up to any dot: "libc" and "libc.so" both
 * name /lib/libc.so.6.
 */
bool code_file_is_named(const char *path, const char *name);

/*
 * The first file that code_file_is_named accepts. If the list has none, the library is searched for
 * as above and then in the current folder, and added, which invalidates earlier pointers into the
 * list. NULL if it is not found.
 */
const struct code_file *code_files_find(struct code_files *files, const char *name);

/* Adds one file alone: the one at that path, or else a program on the PATH, or else a library. */
const struct code_file *code_files_add_named(struct code_files *files, const char *name);

void code_files_free(struct code_files *files);
