/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An ELF file: its layout, functions and source lines.
 *
 * An "address" here is the file's own, as the linker assigned it, before any load bias. An "offset"
 * counts from the file's first byte. The file is untrusted, so damage makes a look-up find nothing.
 * Symbols and debug data are read at first use. Every look-up is safe from any thread and logs
 * nothing, and the pointers that it gives are valid until binary_close().
 */
#pragma once

#include <gelf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/arch/architecture.h"
#include "include/recording.h"

struct binary;

/* A function, or a PLT stub: the few instructions through which a library is called. */
struct symbol {
	uint64_t address, size;
	const char *name; /* as in the file, less any version; a PLT stub is "NAME@plt" */
	bool is_plt;
	bool is_ifunc; /* it is the resolver that picks an implementation at load time */
};

/* A loadable segment (PT_LOAD). */
struct segment {
	uint64_t address, offset;
	uint64_t size; /* of the part that is in the file */
	bool executable;
};

struct address_range {
	uint64_t begin, end; /* `end` is the first address outside */
};

struct source_line {
	const char *file; /* NULL if the line is unknown */
	uint32_t line;
	const char *folder; /* from which `file` counts, if it is relative and that is known */
};

/* A call that the compiler has replaced by the function's code. */
struct inlined_call {
	const char *name; /* of the called function; mangled if DWARF has that */
	struct source_line call_site;
};

/* Where to look for a separate debug file, besides the system's folders. Any may be NULL. */
struct debug_search {
	const char *original_path; /* where the file was when it ran */
	const char *symfs; /* the folder of --symfs, which is searched first */
	const char *copy_path; /* where the file is now; see binary_visit_debug_files() */
};

/*
 * Opens an ELF file of a known architecture. `fd` stays the caller's and may be closed at once;
 * `search` is copied, and may be NULL. Returns 0, or -ENOEXEC with `*opened` NULL if it is any
 * other file. Logs nothing.
 */
int binary_open(int fd, const struct debug_search *search, struct binary **opened);

/* The same, but only for this build's architecture. A probe would damage another's code. */
int binary_open_native(int fd, const struct debug_search *search, struct binary **opened);

/* The same for any little-endian machine. Of foreign code, ask only for names and lines. */
int binary_open_any_machine(int fd, const struct debug_search *search, struct binary **opened);

/* Accepts NULL. */
void binary_close(struct binary *binary);

/* The id's `size` is 0 if the file has none. */
const struct build_id *binary_build_id(const struct binary *binary);

/* NULL only after binary_open_any_machine(). */
const struct architecture *binary_architecture(const struct binary *binary);

/* The code at `address`. Its `at` is NULL if the file has none there. */
struct code_place binary_code_at(const struct binary *binary, uint64_t address);

/* Whether the file holds i386 code. */
bool binary_is_32_bit(const struct binary *binary);

/* Whether the file has the build information that Go's linker adds. */
bool binary_is_go(const struct binary *binary);

bool binary_has_section(const struct binary *binary, const char *name);

/*
 * These convert through the loadable segments, and return false if none holds the place. An offset
 * may also be that of a mapping, which is its segment's offset rounded down to a page.
 */
bool binary_offset_to_address(const struct binary *binary, uint64_t offset, uint64_t *address);
bool binary_address_to_offset(const struct binary *binary, uint64_t address, uint64_t *offset);

/* The bytes from `address` to the end of its segment. Outside any: NULL, and `*available` 0. */
const uint8_t *binary_bytes_at(const struct binary *binary, uint64_t address, size_t *available);

/* Whether a 64-bit call ends just before `address`; see instruction_ends_with_call(). */
bool binary_call_ends_at(const struct binary *binary, uint64_t address);

/* The loadable segments, in the file's order. */
const struct segment *binary_segments(const struct binary *binary, size_t *count);

/* The segment with the lowest address, or zeros if there is none. */
struct segment binary_lowest_segment(const struct binary *binary);

/* One symbol for each function, sorted by address and disjoint. */
const struct symbol *binary_symbols(struct binary *binary, size_t *count);

/* The address of the GOT slot through which the file imports the function `name`, or 0. */
uint64_t binary_got_slot(struct binary *binary, const char *name);

/* The symbol whose range holds `address`, or NULL. */
const struct symbol *binary_symbol_at(struct binary *binary, uint64_t address);

/*
 * For an address that has no symbol: gives the bounds of the function around it, as .eh_frame has
 * them, cut so that they overlap no symbol. Returns false if .eh_frame has none.
 */
bool binary_nameless_range(struct binary *binary, uint64_t address, struct address_range *range);

/*
 * Whether a range of .eh_frame starts at `begin` with a stack frame already set up. Such code is
 * never called: it is a rarely run part that the compiler has split off a function.
 */
bool binary_is_cold_part(struct binary *binary, uint64_t begin);

/*
 * Finds the landing pad of the call before `return_address`: the catch block or clean-up code at
 * which the caller resumes when the callee throws. Returns false if there is none.
 */
bool binary_landing_pad(struct binary *binary, uint64_t return_address, uint64_t *pad);

/*
 * Finds functions by any of their names: mangled, demangled, or demangled without the parameter
 * list. Every symbol through which a call can enter counts: "f", "f.isra.0" and "f.part.0", but
 * not "f.cold". Stores up to `capacity` of them, and returns how many there are.
 */
size_t binary_find_functions(struct binary *binary, const char *name, const struct symbol **found,
			     size_t capacity);

/* Shows `visit` each name of each function, in the order of their addresses. */
typedef void function_name_visitor(void *context, const char *name, const struct symbol *function);
void binary_visit_names(struct binary *binary, function_name_visitor *visit, void *context);

/* Finds the source line in DWARF. Returns false if there is none. */
bool binary_line_at(struct binary *binary, uint64_t address, struct source_line *line);

/*
 * Stores the calls that are inlined at `address`, innermost first, and returns how many it stored.
 * The line of binary_line_at() is in the first one's function.
 */
size_t binary_inlined_at(struct binary *binary, uint64_t address, struct inlined_call *calls,
			 size_t capacity);

/*
 * Whether DWARF shows `function` inlined into some caller. Of large debug data, only the first
 * 16 MB and the function's own compilation unit are read.
 */
bool binary_has_inlined_copy(struct binary *binary, const struct symbol *function);

/*
 * Finds all other files from which the binary's names and DWARF come, and shows each to `visit`.
 * A later search finds such a file at `copy_path` with `ending` appended.
 */
typedef void debug_file_visitor(void *context, const char *ending, const uint8_t *bytes,
				size_t size);
void binary_visit_debug_files(struct binary *binary, debug_file_visitor *visit, void *context);

/*
 * libelf's handle. This and the next function take no lock, so they are only for a binary that no
 * other thread uses.
 */
Elf *binary_elf(const struct binary *binary);

/* Fills `header`, and returns the section's name; "" if either cannot be read. */
const char *binary_section_name(const struct binary *binary, Elf_Scn *section, GElf_Shdr *header);
