// SPDX-License-Identifier: BSD-2-Clause
/* A file is known by its inode, to which uprobes belong, for as long as its content is the same. */
#include "loader/calls/timed_files.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "common/file.h"
#include "include/call_message.h"
#include "loader/calls/options.h"
#include "loader/probes/mapping_calls.h"
#include "loader/runtimes/convention.h"

static bool key_of(int fd, struct timed_file_key *key)
{
	struct stat status;

	memset(key, 0, sizeof(*key)); /* uthash reads it byte by byte */
	if (fstat(fd, &status))
		return false;
	*key = (struct timed_file_key){ status.st_dev, status.st_ino, (uint64_t)status.st_size,
					(uint64_t)status.st_mtime };
	return true;
}

void timed_files_note(struct timed_files *files, struct binary *binary, bool is_program)
{
	files->has_mover = files->has_mover || (code_mover_in(binary) == MOVER_LIKELY &&
						(!is_program || mapping_calls_locate_code(binary)));
}

struct timed_file *timed_files_find(const struct timed_files *files, int fd)
{
	struct timed_file *file = NULL;
	struct timed_file_key key;

	if (key_of(fd, &key))
		HASH_FIND(hh, files->table, &key, sizeof(key), file);
	return file;
}

static struct timed_file *need_file(struct timed_files *files, const struct timed_code *code)
{
	struct timed_file *file = timed_files_find(files, code->fd);

	if (file)
		return file;
	file = memory_new(struct timed_file);
	key_of(code->fd, &file->key);
	file->fd = -1;
	file->mover = code_mover_in(code->binary);
	HASH_ADD(hh, files->table, key, sizeof(file->key), file);
	return file;
}

/* Programs move their code as they start, so one that runs and has not, hardly will. */
static bool may_move(const struct timed_files *files, const struct timed_code *code,
		     enum code_mover mover, uint64_t address)
{
	uint64_t bias;

	return code_mover_is_asked(code->pid, mover) ||
	       code_mover_is_writable(code->binary, address) ||
	       code_mover_has_moved(code->pid, code->fd, code->binary, address, &bias) ||
	       (mover == MOVER_LIKELY && !id_list_has(&files->settled, code->pid));
}

struct timed_file *timed_files_admit(struct timed_files *files, const struct timed_code *code,
				     uint64_t address, struct failure *failure)
{
	struct timed_file *file = need_file(files, code);
	enum code_mover mover = files->has_mover ? MOVER_LIKELY : file->mover;

	if (id_list_has(&file->pids, code->pid))
		return file;
	if (binary_is_32_bit(code->binary)) {
		failure_set(failure, -EOPNOTSUPP, "use --pt=step", "it is 32-bit code");
		return NULL;
	}
	if (code_mover_check_translator(code->pid, false, failure))
		return NULL;
	files->options.avoids_calls |= code_mover_has_shadow_stack(code->pid);
	files->uprobes.never_widens |= mover != MOVER_NONE;
	files->uprobes.never_inherits |= mover == MOVER_ON_REQUEST;
	if (may_move(files, code, mover, address)) {
		failure_set(
			failure, -EOPNOTSUPP, "attach with -p once it runs, or use --trigger",
			"the program may move its code or keeps it writable, where a uprobe can kill it");
		return NULL;
	}
	if (file->fd < 0)
		file->fd = fcntl(code->fd, F_DUPFD_CLOEXEC, 0);
	if (file->fd < 0) {
		failure_set(failure, -errno, "raise 'ulimit -n'", "%s", strerror(errno));
		return NULL;
	}
	if (code->may_spread && !file->pids.count)
		uprobes_widen_early(&files->uprobes, file->fd, WIDEN_IF_ALONE);
	return file;
}

_Static_assert(CALLS_MAX_FUNCTIONS < 1 << TIMED_INDEX_BITS &&
		       MAX_CONVENTIONS << TIMED_INDEX_BITS <= UINT16_MAX + 1,
	       "a role's id is too small");

uint16_t timed_files_role_id(struct timed_files *files, const struct binary *binary,
			     uint64_t address, size_t index)
{
	const unsigned int number = convention_number_at(binary, address);

	programs_state(files->uprobes.programs)->timed_conventions[number] =
		convention_places_of(convention_at(binary, address));
	return (uint16_t)(number << TIMED_INDEX_BITS | index);
}

int timed_files_attach(struct timed_files *files, const struct timed_file *file,
		       struct probes *probes)
{
	/* A process that joined while the file had no probes is not known to `uprobes` yet. */
	array_for_each(pid, &file->pids) {
		int error = uprobes_add(&files->uprobes, *pid, file->fd, probes);

		if (error && error != -ESRCH)
			return error;
	}
	return 0;
}

bool timed_code_open(const struct binary_cache *binaries, const struct live_process *process,
		     const struct record_mapping *mapping, struct timed_code *code)
{
	const struct cached_binary *cached = binary_cache_by_id(binaries, mapping->module_id);
	struct mapped_file mapped = { .pid = process->pid,
				      .tid = process->threads ? process->threads->tid :
								process->pid,
				      .start = mapping->start,
				      .size = mapping->size,
				      .path = mapping->path,
				      .build_id = mapping->build_id };
	struct stat status;

	if (!cached || !strcmp(mapping->path, VDSO_PATH) || fstat(cached->fd, &status))
		return false;
	/* Uprobes belong to an inode, and `cached->fd` may be another copy of the file. */
	mapped.file.inode = status.st_ino;
	*code = (struct timed_code){ .pid = process->pid,
				     .fd = mapped_file_open(&mapped, process->parent_pid),
				     .binary = cached->binary,
				     .path = mapping->path };
	return code->fd >= 0;
}

void timed_files_follow(struct timed_files *files, const struct task_table *tasks,
			const struct record *record)
{
	bool is_birth = record->kind == RECORD_FORK && record->pid == record->tid;
	bool leaves_code = (record->kind == RECORD_COMM && record->task.exec) ||
			   (record->kind == RECORD_EXIT && record->task.last);
	const struct live_process *parent =
		is_birth ? task_table_find(tasks, record->task.parent_pid) : NULL;
	bool shares_memory = parent && parent->cr3 && parent->cr3 == record->task.cr3;
	bool inherits = parent && !shares_memory && !files->uprobes.never_inherits;

	uprobes_follow(&files->uprobes, record, shares_memory);
	if (!is_birth && !leaves_code)
		return;
	id_list_remove(&files->settled, record->pid);
	if (inherits && id_list_has(&files->settled, parent->pid))
		id_list_add(&files->settled, record->pid);
	for (struct timed_file *file = files->table; file; file = file->hh.next) {
		id_list_remove(&file->pids, record->pid);
		if (inherits && id_list_has(&file->pids, parent->pid))
			id_list_add(&file->pids, record->pid);
		if (!file->pids.count && record->kind == RECORD_EXIT)
			file_close(&file->fd);
	}
}

static void free_file(struct timed_file *file)
{
	file_close(&file->fd);
	id_list_free(&file->pids);
	array_free(&file->functions);
	array_free(&file->throws);
	hash_free(file->sites, free);
	free(file);
}

void timed_files_clear(struct timed_files *files)
{
	uprobes_clear(&files->uprobes);
	hash_free(files->table, free_file);
	id_list_free(&files->settled);
}
