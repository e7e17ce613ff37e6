// SPDX-License-Identifier: BSD-2-Clause
/*
 * Lists a running process's files from its mappings, and a command's by following the DT_NEEDED
 * entries of its dynamic section. Nothing is executed to find them, as ldd would.
 */
#include "loader/processes/code_files.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/file.h"
#include "loader/processes/mapped_file.h"

static struct code_file *find_inode(const struct code_files *files, const struct stat *status)
{
	array_for_each(file, files)
		if (file->inode == status->st_ino && file->device == status->st_dev)
			return file;
	return NULL;
}

/* Takes over `fd`, which may be a negative errno. Returns the file's entry, new or old, or NULL. */
static struct code_file *add_file(struct code_files *files, int fd, const char *path)
{
	struct debug_search search = { .original_path = path };
	struct code_file *known = NULL;
	struct binary *binary;
	struct stat status;

	if (fd < 0 || fstat(fd, &status) || (known = find_inode(files, &status)) ||
	    binary_open_native(fd, &search, &binary)) {
		file_close(&fd);
		return known;
	}
	array_push(files, (struct code_file){ .path = memory_string(path),
					      .fd = fd,
					      .binary = binary,
					      .device = status.st_dev,
					      .inode = status.st_ino });
	return &files->items[files->count - 1];
}

/* Links are resolved, so that the path is the one that the kernel will report for the mapping. */
static struct code_file *add_path(struct code_files *files, const char *path)
{
	char real[PATH_MAX];

	if (!realpath(path, real))
		return NULL;
	return add_file(files, file_open_regular(AT_FDCWD, real, FILE_ANYWHERE), real);
}

static void add_mapping(void *files, const struct mapped_file *mapped)
{
	struct code_file *file;
	uint64_t address;
	char *path;

	if (!mapped->file.inode)
		return;
	path = mapped_file_original_path(mapped->path);
	file = add_file(files, mapped_file_open(mapped, 0), path);
	if (file && !file->mapped &&
	    binary_offset_to_address(file->binary, mapped->file_offset, &address)) {
		file->mapped = true;
		file->bias = mapped->start - address;
	}
	free(path);
}

void code_files_add_process(struct code_files *files, uint32_t pid)
{
	mapped_file_scan(pid, pid, 0, add_mapping, files);
}

/*
 * Adds the first file called `name` in `folders`, which are separated by colons and may be NULL.
 * $ORIGIN at the start of a folder stands for `origin`.
 */
static struct code_file *search_folders(struct code_files *files, const char *folders,
					const char *origin, const char *name)
{
	char *copy = memory_string(folders ? folders : ""), *rest = copy, *folder;
	struct code_file *found = NULL;

	while (!found && (folder = strsep(&rest, ":"))) {
		size_t skip = !strncmp(folder, "$ORIGIN", 7)   ? 7 :
			      !strncmp(folder, "${ORIGIN}", 9) ? 9 :
								 0;
		char *path = memory_printf("%s%s/%s", skip ? origin : "", folder + skip, name);

		if (*folder)
			found = add_path(files, path);
		free(path);
	}
	free(copy);
	return found;
}

static struct code_file *search_library(struct code_files *files, const char *name,
					const char *run_path, const char *origin)
{
	if (strchr(name, '/'))
		return add_path(files, name);
	return search_folders(files, getenv("LD_LIBRARY_PATH"), origin, name) ?:
		       search_folders(files, run_path, origin, name)	      ?:
		       search_folders(files, SYSTEM_FOLDERS, origin, name);
}

/* Adds the libraries that `elf` names as needed. `origin` is the folder of its file. */
static void add_needed(struct code_files *files, Elf *elf, const char *origin)
{
	const char *run_path = NULL, *name;
	Elf_Scn *section = NULL;
	GElf_Shdr header;
	Elf_Data *data;
	GElf_Dyn entry;

	while ((section = elf_nextscn(elf, section)))
		if (gelf_getshdr(section, &header) && header.sh_type == SHT_DYNAMIC)
			break;
	data = section ? elf_getdata(section, NULL) : NULL;
	for (int i = 0; data && gelf_getdyn(data, i, &entry); i++)
		if (entry.d_tag == DT_RUNPATH || entry.d_tag == DT_RPATH)
			run_path = elf_strptr(elf, header.sh_link, entry.d_un.d_val);
	for (int i = 0; data && gelf_getdyn(data, i, &entry); i++)
		if (entry.d_tag == DT_NEEDED &&
		    (name = elf_strptr(elf, header.sh_link, entry.d_un.d_val)))
			search_library(files, name, run_path, origin);
}

void code_files_add_command(struct code_files *files, const char *path)
{
	size_t next = files->count;

	/* The list serves as the queue of a breadth-first search, the linker's own order. */
	for (add_path(files, path); next < files->count; next++) {
		char *copy = memory_string(files->items[next].path);

		add_needed(files, binary_elf(files->items[next].binary), dirname(copy));
		free(copy);
	}
}

bool code_file_is_named(const char *path, const char *name)
{
	const char *slash = strrchr(path, '/'), *base = slash ? slash + 1 : path;
	size_t length = strlen(name);

	return !strcmp(path, name) ||
	       (!strncmp(base, name, length) && (!base[length] || base[length] == '.'));
}

const struct code_file *code_files_find(struct code_files *files, const char *name)
{
	array_for_each(file, files)
		if (code_file_is_named(file->path, name))
			return file;
	return search_library(files, name, NULL, ".") ?: add_path(files, name);
}

const struct code_file *code_files_add_named(struct code_files *files, const char *name)
{
	if (strchr(name, '/') || !access(name, F_OK))
		return add_path(files, name);
	return search_folders(files, getenv("PATH"), ".", name) ?:
		       search_library(files, name, NULL, ".");
}

void code_files_free(struct code_files *files)
{
	array_for_each(file, files) {
		binary_close(file->binary);
		close(file->fd);
		free(file->path);
	}
	array_free(files);
}
