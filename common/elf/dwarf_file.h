/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Gives libdw the debug sections of our choice, in place of a whole file. By itself it would
 * decompress every section, which takes long for those that are never read. Debian 12's also knows
 * neither zstd nor DWARF packages. Nothing here logs, or takes the binary's lock.
 */
#pragma once

#include <elfutils/libdw.h>

#include "common/elf/binary.h"

/* The sections that lines, inlined functions and unwind rules need. */
enum debug_section {
	DEBUG_INFO,
	DEBUG_ABBREV,
	DEBUG_STR,
	DEBUG_STR_OFFSETS,
	DEBUG_ADDR,
	DEBUG_RANGES,
	DEBUG_RNGLISTS,
	DEBUG_LINE,
	DEBUG_LINE_STR,
	DEBUG_ALTLINK,
	DEBUG_FRAME,
	DEBUG_SECTION_COUNT
};

struct section_bytes {
	const uint8_t *bytes;
	size_t size; /* 0 if the section is absent or damaged */
};

struct debug_sections {
	uint16_t machine; /* EM_*, by which libdw reads unwind rules */
	struct section_bytes of[DEBUG_SECTION_COUNT];
	bool is_split; /* they are those of a .dwo or .dwp file */
};

/* libdw's handle, and what it rests on. A zeroed one has no DWARF. */
struct dwarf_file {
	Dwarf *dwarf;
	Elf *elf;
	void *headers;
};

/*
 * The content of the file's last section of that name, decompressed. The file owns it. A section
 * that would unpack to more than any compiler writes counts as damaged.
 */
struct section_bytes dwarf_file_section(struct binary *file, const char *name);

/* The file's sections from `first` to `last`, both included. */
struct debug_sections dwarf_file_sections(struct binary *file, enum debug_section first,
					  enum debug_section last, bool is_split);

/* The result's `dwarf` is NULL if libdw refuses the sections. Their bytes must outlast it. */
struct dwarf_file dwarf_file_open(const struct debug_sections *sections);

void dwarf_file_close(struct dwarf_file *file);
