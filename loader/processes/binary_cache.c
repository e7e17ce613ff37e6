// SPDX-License-Identifier: BSD-2-Clause
/*
 * A mapping is looked up by its file's identity first, which spares opening the file again at each
 * exec. Failing that, the file is opened and looked up by its image name, which finds other copies
 * of the same build.
 */
#include "loader/processes/binary_cache.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "common/elf/binary.h"
#include "common/elf/build_id.h"
#include "common/unwind/unwind.h"

struct cached_binary *binary_cache_by_id(const struct binary_cache *cache, uint32_t id)
{
	struct cached_binary *cached;

	HASH_FIND(by_id, cache->by_id, &id, sizeof(id), cached);
	return cached;
}

static void close_cached(struct cached_binary *cached)
{
	unwind_table_close(cached->unwind_table);
	binary_close(cached->binary);
	close(cached->fd);
	free(cached);
}

/* Hides an entry from new mappings. The mappings that have its id still find it. */
static void mark_outdated(struct binary_cache *cache, struct cached_binary *cached)
{
	if (cached->outdated)
		return;
	cached->outdated = true;
	HASH_DELETE(by_name, cache->by_name, cached);
	if (cached->file.device)
		HASH_DELETE(by_file, cache->by_file, cached);
}

/*
 * Whether `cached` is not NULL, and its file has not been written since it was opened; if it has,
 * the entry is marked as outdated. `cp` overwrites a file in place, and the descriptor then leads
 * to another program.
 */
static bool is_current(struct binary_cache *cache, struct cached_binary *cached)
{
	struct stat status;

	if (cached &&
	    (fstat(cached->fd, &status) || status.st_mtim.tv_sec != cached->modified.tv_sec ||
	     status.st_mtim.tv_nsec != cached->modified.tv_nsec))
		mark_outdated(cache, cached);
	return cached && !cached->outdated;
}

/*
 * Enters `cached` in `by_file` under `file`, if that is the very file which `cached` holds open.
 * Another copy could be deleted, and its inode reused for a different file.
 */
static void index_by_file(struct binary_cache *cache, struct cached_binary *cached,
			  const struct file_identity *file)
{
	struct stat status;

	if (!cached || cached->file.device || !file->device || fstat(cached->fd, &status) ||
	    status.st_ino != file->inode ||
	    file->device != ((uint64_t)minor(status.st_dev) << 32 | major(status.st_dev)))
		return;
	cached->file = *file;
	HASH_ADD(by_file, cache->by_file, file, sizeof(cached->file), cached);
}

/* Without a build id, the device, inode and mtime tell one file from another. */
static void name_image(struct cached_binary *cached, const struct stat *status)
{
	const struct build_id *id = binary_build_id(cached->binary);

	if (id->size)
		snprintf(cached->image_name, sizeof(cached->image_name), "%s",
			 build_id_text(id).text);
	else
		snprintf(cached->image_name, sizeof(cached->image_name), "file-%jx-%jx-%jx-%lx",
			 (uintmax_t)status->st_dev, (uintmax_t)status->st_ino,
			 (uintmax_t)status->st_mtim.tv_sec, status->st_mtim.tv_nsec);
}

/*
 * Takes over `fd`, which may be a negative errno. Returns the new entry, or the one that has the
 * same image name already, or NULL if the file is not ELF.
 */
static struct cached_binary *add_file(struct binary_cache *cache, int fd)
{
	struct cached_binary *cached, *known;
	struct stat status;

	if (fd < 0)
		return NULL;
	cached = memory_new(struct cached_binary);
	cached->fd = fd;
	if (fstat(fd, &status) ||
	    binary_open_native(fd, &(struct debug_search){ 0 }, &cached->binary)) {
		close_cached(cached);
		return NULL;
	}
	name_image(cached, &status);
	HASH_FIND(by_name, cache->by_name, cached->image_name, strlen(cached->image_name), known);
	if (is_current(cache, known)) {
		close_cached(cached);
		return known;
	}
	cached->id = ++cache->last_id;
	cached->modified = status.st_mtim;
	HASH_ADD(by_id, cache->by_id, id, sizeof(cached->id), cached);
	HASH_ADD(by_name, cache->by_name, image_name, strlen(cached->image_name), cached);
	return cached;
}

/* A vDSO above 4 GiB belongs to a 64-bit process. The 32-bit one is another image. */
static struct cached_binary *find_vdso(struct binary_cache *cache, const struct mapped_file *mapped)
{
	bool is_64_bit = mapped->start > UINT32_MAX;
	struct cached_binary *cached = is_64_bit ? binary_cache_by_id(cache, cache->vdso_id) : NULL;

	if (!cached)
		cached = add_file(cache, mapped_file_open_vdso(mapped));
	if (cached && is_64_bit)
		cache->vdso_id = cached->id;
	return cached;
}

/* Whether the path is one that the kernel gives to memory, in which JIT compilers put code. */
static bool is_shared_memory(const char *path)
{
	return !strncmp(path, "/memfd:", 7) || !strncmp(path, "/dev/zero", 9) ||
	       !strncmp(path, "/SYSV", 5) || !strncmp(path, "/anon_hugepage", 14);
}

struct cached_binary *binary_cache_find(struct binary_cache *cache,
					const struct mapped_file *mapped, uint32_t parent_pid,
					bool *is_out_of_reach)
{
	struct cached_binary *cached;

	if (!strcmp(mapped->path, VDSO_PATH))
		return find_vdso(cache, mapped);
	if (mapped->path[0] != '/' || !strcmp(mapped->path, ANONYMOUS_PATH))
		return NULL;
	HASH_FIND(by_file, cache->by_file, &mapped->file, sizeof(mapped->file), cached);
	if (!is_current(cache, cached)) {
		int fd = mapped_file_open(mapped, parent_pid);

		*is_out_of_reach = fd < 0 && !is_shared_memory(mapped->path);
		cached = add_file(cache, fd);
	}
	index_by_file(cache, cached, &mapped->file);
	return cached;
}

struct unwind_table *cached_binary_unwind_table(struct cached_binary *cached)
{
	if (!cached->unwind_table_read)
		cached->unwind_table = unwind_table_open(cached->fd);
	cached->unwind_table_read = true;
	return cached->unwind_table;
}

void binary_cache_close_unused(struct binary_cache *cache, const struct task_table *tasks,
			       void (*closing)(void *context, const struct cached_binary *cached),
			       void *context)
{
	struct cached_binary *cached, *next;

	cache->sweeps++;
	for (const struct live_process *process = tasks->processes; process;
	     process = process->hh.next) {
		if (process->mappings->visit == cache->sweeps)
			continue;
		process->mappings->visit = cache->sweeps;
		live_mappings_for_each(mapping, process->mappings) {
			cached = binary_cache_by_id(cache, mapping->record.module_id);
			if (cached)
				cached->in_use = true;
		}
	}
	HASH_ITER(by_id, cache->by_id, cached, next) {
		if (cached->in_use) {
			cached->in_use = false;
			continue;
		}
		mark_outdated(cache, cached);
		HASH_DELETE(by_id, cache->by_id, cached);
		closing(context, cached);
		close_cached(cached);
	}
}
