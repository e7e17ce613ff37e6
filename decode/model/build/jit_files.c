// SPDX-License-Identifier: BSD-2-Clause
/* Finds each process's JIT compiler, and the perf map and the jitdump in which it names its code.
 */
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/jit/compilers.h"
#include "common/log.h"
#include "common/sudo.h"
#include "common/text.h"
#include "decode/model/build/internal.h"
#include "decode/model/jit_map.h"

bool jit_files_note_mapping(struct process_entry *process, const struct record *record)
{
	uint32_t pid = jit_dump_pid(record->mapping.path);

	process->jit_compiler = jit_compiler_of_file(record->mapping.path) ?: process->jit_compiler;
	/* A child that was there before the recording still has its parent's dump mapped. */
	if (pid && (pid == process->process.pid || pid != process->process.parent_pid)) {
		process->jit_dump_path = record->mapping.path;
		process->jit_dump_generation =
			process->spaces.items[process->spaces.count - 1].generation;
	}
	return pid;
}

/* Anybody can guess a pid, and so choose the names in another user's report. Warns of a refusal. */
static bool is_trusted(const struct map_folder *folder, int fd, const char *name)
{
	uid_t user = geteuid() ?: sudo_id("SUDO_UID", 0);
	struct stat status;

	if (!folder->is_shared)
		return true;
	if (fstat(fd, &status))
		return false;
	if (!status.st_uid || status.st_uid == user || status.st_uid == folder->input_owner)
		return true;
	log_warning(
		"leaving out the names in %s, since it belongs to another user (uid %u); if you trust it, copy it to a folder, and give that with --symfs",
		name, status.st_uid);
	return false;
}

/* Takes over `fd`, which may be negative. Returns an image that stands for the file, or NULL. */
static struct image_entry *map_file(struct trace_builder *builder, const struct map_folder *folder,
				    int fd, const char *name)
{
	struct image_entry *entry = NULL;
	struct file_map file;

	if (fd >= 0 && is_trusted(folder, fd, name) && !file_map_open(fd, &file)) {
		entry = trace_add_image(builder->trace, name);
		entry->map = file;
		entry->image.file = &entry->map;
		entry->image.copy_name = trace_intern_text(builder->trace, name);
	}
	file_close(&fd);
	return entry;
}

static struct image_entry *find_file(struct trace_builder *builder, const char *name)
{
	struct image_entry *entry = NULL;

	array_for_each(folder, &builder->map_folders)
		if (!entry)
			entry = map_file(builder, folder,
					 file_open_regular(folder->fd, name, FILE_BENEATH), name);
	return entry;
}

static void read_map(struct trace_builder *builder, struct process_entry *process)
{
	struct image_entry *entry;
	struct jit_map *map;
	char name[32];

	snprintf(name, sizeof(name), RECORDING_PERF_MAP, process->process.pid);
	entry = find_file(builder, name);
	if (!entry)
		return;
	map = process->jit_map = jit_map_parse((const char *)entry->map.bytes, entry->map.size);
	map->image = &entry->image;
	if (process->jit_compiler)
		entry->image.advice = process->jit_compiler->frame_pointers;
	/* Only `pack` reads the file again. */
	madvise((void *)entry->map.bytes, entry->map.size, MADV_DONTNEED);
	if (map->bad_lines)
		log_warning(
			"%s: left out %zu line%s, first line %zu; each must be START SIZE NAME, with the numbers in hex",
			name, map->bad_lines, text_plural(map->bad_lines), map->first_bad_line);
}

/* perf keeps no copy of a dump, so it is also sought where the process had it, as a binary is. */
static struct image_entry *find_dump_as_mapped(struct trace_builder *builder, const char *path,
					       const char *name)
{
	const struct record_mapping mapping = { .path = path, .image = "" };
	struct image_entry *entry = NULL;
	char *local_path = NULL;

	array_for_each(folder, &builder->map_folders)
		if (folder->is_shared && builder->find_image)
			entry = map_file(
				builder, folder,
				builder->find_image(builder->context, &mapping, &local_path), name);
	free(local_path);
	return entry;
}

static void read_dump(struct trace_builder *builder, struct process_entry *process)
{
	struct image_entry *entry;
	char name[32];

	snprintf(name, sizeof(name), RECORDING_JIT_DUMP, process->process.pid);
	entry = find_file(builder, name) ?:
					   find_dump_as_mapped(builder, process->jit_dump_path, name);
	if (entry)
		jit_code_add(builder, process, entry);
	else if (!process->jit_map)
		log_warning(
			"found no copy of %s, so the JIT code of process %u has no names; put it into a folder, and give that with --symfs",
			process->jit_dump_path, process->process.pid);
}

/* The first process that was seen to have a compiler. */
struct compiler_user {
	const struct jit_compiler *compiler;
	struct image *image;
};

typedef ARRAY(struct compiler_user) compiler_users;

/* The processes of one compiler share an image, whose advice has a pid if there is only one. */
static void add_nameless_image(struct trace *trace, compiler_users *users,
			       struct process_entry *process)
{
	struct image *image = NULL;
	char *advice;

	array_for_each(user, users)
		if (user->compiler == process->jit_compiler)
			image = user->image;
	advice = jit_compiler_advice(process->jit_compiler, image ? 0 : process->process.pid);
	if (!image) {
		image = &trace_add_image(trace, process->jit_compiler->name)->image;
		array_push(users, (struct compiler_user){ process->jit_compiler, image });
	}
	image->advice = trace_intern_text(trace, advice);
	process->nameless_image = image;
	free(advice);
}

static int compare_replacements(const void *left, const void *right)
{
	const struct jit_replacement *a = left, *b = right;

	return COMPARE(a->time_ns, b->time_ns);
}

void jit_files_finish(struct trace_builder *builder)
{
	compiler_users users = { 0 };

	/* A parent comes before its children. */
	array_for_each(each, &builder->trace->processes) {
		struct process_entry *process = process_entry_of(*each);

		if (process->forked_from)
			jit_code_inherit(builder->trace, process);
		if (process->forked_from && !process->jit_compiler &&
		    !process->spaces.items[process->spaces.count - 1].generation)
			process->jit_compiler = process->forked_from->jit_compiler;
		if (process->jit_compiler)
			add_nameless_image(builder->trace, &users, process);
		/* The files are named after the pid, so they are those of its last process. */
		if (tasks_find_process(builder, process->process.pid) != process)
			continue;
		read_map(builder, process);
		if (process->jit_dump_path)
			read_dump(builder, process);
	}
	array_sort(&builder->trace->jit_replacements, compare_replacements);
	array_free(&users);
}
