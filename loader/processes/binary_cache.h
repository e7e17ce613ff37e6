/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The ELF files that traced processes have mapped, each opened once and held open, so that it can
 * be copied into the recording and unwound through even after it is deleted. Files with the same
 * build id share one entry. Nothing here logs.
 */
#pragma once

#include <time.h>
#include <uthash.h>

#include "loader/processes/mapped_file.h"
#include "loader/processes/task_table.h"

/* One ELF file. The cache owns it, with its descriptor, `binary` and `unwind_table`. */
struct cached_binary {
	uint32_t id; /* the `module_id` of mapping records; never 0, and never reused */
	char image_name[80]; /* of its copy in a recording: the build id, if it has one */
	int fd; /* of the first file found with that name; a process may map another copy */
	struct binary *binary;

	/* For the cache's users to set. */
	bool is_held; /* the output knows of it, and must be told when it closes */
	bool lacks_interpreter; /* no runtime has found an interpreter in it */
	bool lacks_trigger; /* it has no trigger function that can be probed */
	bool lacks_timed; /* likewise for the functions of --calls */

	/* The cache's own. */
	struct timespec modified; /* the file's mtime when it was opened */
	bool outdated; /* the file has changed since, so the entry is found only by its id */
	struct unwind_table *unwind_table;
	bool unwind_table_read;
	bool in_use; /* the mark of binary_cache_close_unused */
	struct file_identity file; /* zero until perf has reported it */
	UT_hash_handle by_id, by_name, by_file;
};

/* Three indexes of the same entries. A zeroed cache is empty. */
struct binary_cache {
	struct cached_binary *by_id, *by_name, *by_file;
	uint32_t last_id;
	uint64_t sweeps; /* calls of binary_cache_close_unused */
	uint32_t vdso_id; /* of the vDSO that all 64-bit processes share, or 0 */
};

/*
 * The entry for the file behind `mapped`, which is added if it is new. NULL if the memory has no
 * ELF file, or if a file cannot be opened, which sets `*is_out_of_reach`. `parent_pid` is as for
 * mapped_file_open.
 */
struct cached_binary *binary_cache_find(struct binary_cache *cache,
					const struct mapped_file *mapped, uint32_t parent_pid,
					bool *is_out_of_reach);

/* NULL if there is no such entry, as for id 0. */
struct cached_binary *binary_cache_by_id(const struct binary_cache *cache, uint32_t id);

/* The file's unwinding rules, which are read at the first call. NULL if it has none to offer. */
struct unwind_table *cached_binary_unwind_table(struct cached_binary *cached);

/*
 * Frees the entries that no process in `tasks` maps, since an open file keeps its file system from
 * unmounting. With an empty table it frees the whole cache. `closing` sees each entry first.
 */
void binary_cache_close_unused(struct binary_cache *cache, const struct task_table *tasks,
			       void (*closing)(void *context, const struct cached_binary *cached),
			       void *context);
