/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The inside of a binary. The files of this folder are in layers, and each uses only earlier ones:
 *
 *   layout.c                          opening; sections and segments
 *   debug_file.c, eh_frame.c, plt.c   each reads one source of facts
 *   runtime_table.c                   likewise, for the table that a language's runtime keeps
 *   dwarf_file.c, split_dwarf.c       from files to libdw's handles
 *   symbol_table.c, debug_info.c      the table of functions; lines and inlined functions
 *   binary.c                          look-ups of functions; closing
 */
#pragma once

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>

#include "common/elf/binary.h"
#include "common/memory.h"

/* What is appended to a binary's `copy_path`, to name the debug files beside it. */
#define ENDING_OF_DEBUG_FILE ".debug"
#define ENDING_OF_DWZ_FILE ".dwz"
#define ENDING_OF_PACKAGE ".dwp"
#define ENDING_OF_DWO_FILE ".%016" PRIx64 ".dwo" /* with the unit's id */

/* One name of a function, which may have several. Its `symbol.size` is 0 if the file gives none. */
struct alias {
	struct symbol symbol;
	uint64_t section_end; /* the address that the function cannot reach beyond */
	bool is_label; /* it has no type, as in much assembly code */
	bool is_local, is_weak;
};

/* A function or a part of one, as an FDE of .eh_frame describes it. */
struct frame_range {
	uint64_t begin, end;
	uint64_t lsda; /* the address of its table of landing pads, or 0 */
	bool begins_in_frame; /* the stack holds more than a return address at `begin` */
};

struct binary {
	Elf *elf;
	const uint8_t *bytes; /* the whole file, which `elf` owns */
	size_t size;
	uint16_t machine; /* EM_* */
	const struct architecture *architecture; /* NULL if the machine is not known */
	bool is_32_bit;
	struct build_id build_id;
	ARRAY(struct segment) segments;
	char *original_path, *symfs, *copy_path; /* copied from struct debug_search */

	/* Guards the fields below, and libelf and libdw, whose reads fill their caches. */
	pthread_mutex_t lock;

	atomic_bool has_symbols; /* once it is set, the four arrays are final and need no lock */
	ARRAY(struct alias) aliases; /* by address, and at one address the best name first */
	ARRAY(struct symbol) symbols; /* the alias chosen for each function, with its size */
	ARRAY(struct frame_range) frame_ranges; /* by address */
	ARRAY(char *) strings; /* the names that are not in the file as they stand */

	ARRAY(void *) buffers; /* what was decompressed from the file */
	struct binary *embedded_file; /* from .gnu_debugdata, if the names came from there */

	bool searched_runtime_table;
	const struct go_table *runtime_table; /* one of `buffers`, or NULL */

	bool searched_debug_file;
	struct binary *debug_file; /* NULL if none was found */
	struct debug_info *debug_info; /* NULL before the first look-up in DWARF */
};

/* As binary_open(), for a file in memory. `bytes` must outlast it. Returns NULL on failure. */
struct binary *layout_open_memory(void *bytes, size_t size);

/*
 * Undoes binary_open(). That is all that a debug file needs, since what is read from it is kept in
 * the binary that it belongs to. Accepts NULL.
 */
void layout_close(struct binary *binary);

/* Returns the landing pad for the call whose last byte is at `call` in `function`, or 0. */
uint64_t eh_frame_landing_pad(const struct binary *binary, const struct frame_range *function,
			      uint64_t call);

/* Accepts NULL. */
void debug_info_free(struct debug_info *info);

/* The callers of all that follows hold the binary's lock. */

/* Finds a section by its name and fills `header`, or returns NULL. */
Elf_Scn *binary_section(const struct binary *binary, const char *name, GElf_Shdr *header);

/* Takes over `text`, which is then freed with the binary, and returns it. */
const char *binary_keep_string(struct binary *binary, char *text);

/* Fills `aliases`, `symbols` and `frame_ranges`. */
void symbol_table_read(struct binary *binary);

/* Fills `frame_ranges`. */
void eh_frame_read_ranges(struct binary *binary);

/*
 * Adds an alias for each PLT stub. The aliases of functions must be there already, and sorted: the
 * stub of a local ifunc takes its resolver's name.
 */
void plt_read(struct binary *binary);

/* As binary_got_slot(). */
uint64_t plt_find_slot(const struct binary *binary, const char *name);

/* The separate debug file, which the binary owns, or NULL. Only the first call searches. */
struct binary *debug_file_of(struct binary *binary);

/*
 * Unpacks the small symbol file in .gnu_debugdata, which Fedora and RHEL leave in stripped
 * binaries. The binary owns it. Returns NULL if there is none.
 */
struct binary *debug_file_unpack_embedded(struct binary *binary);

/*
 * These open the binary's DWARF package, and the .dwo file that a unit names. The caller checks the
 * unit's id, and closes the result with layout_close(). `*place` is 0 at first, and each call goes
 * on with the next places. They return NULL if there is no such file.
 */
struct binary *debug_file_open_package(const struct binary *binary);
struct binary *debug_file_open_dwo(const struct binary *binary, const char *folder,
				   const char *name, uint64_t id, size_t *place);

/*
 * Opens the file to which dwz has moved the DWARF that several debug files have in common. `path`
 * and `id` come from .gnu_debugaltlink. The caller closes `*shared` with layout_close(). Returns 0,
 * -ENOENT, or -ENODEV if none was found and one candidate was a FIFO or a device. Logs nothing.
 */
int debug_file_open_dwz(const struct binary *binary, const char *path, const struct build_id *id,
			struct binary **shared);
