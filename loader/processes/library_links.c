// SPDX-License-Identifier: BSD-2-Clause
/*
 * The kernel reports a mapping by the path of its file, while people know the link: Debian's
 * redis-server leads to redis-check-rdb. Links are followed inside the target's own root.
 */
#include <dirent.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <unistd.h>

#include "common/file.h"
#include "loader/host/proc.h"
#include "loader/processes/function_spec.h"

struct link_search {
	struct function_spec *spec;
	int root_fd;
	ARRAY(char *) folders; /* those that have been searched */
};

static bool read_link(const char *link, char target[PATH_MAX])
{
	ssize_t length = readlink(link, target, PATH_MAX - 1);

	target[length > 0 ? length : 0] = '\0';
	return length > 0;
}

static void follow(struct link_search *search, const char *folder, const char *name)
{
	char *path = memory_printf("%s/%s", folder, name), link[40], target[PATH_MAX];
	int fd = file_open_regular(search->root_fd, path, FILE_IN_ROOT);

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	if (fd >= 0 && read_link(link, target) && !function_spec_searches(search->spec, target))
		array_push(&search->spec->link_targets, memory_string(target));
	file_close(&fd);
	free(path);
}

/* "libfoo" and "libfoo.so" also stand for the link libfoo.so.1. */
static void follow_versions(struct link_search *search, const char *folder)
{
	char *path = memory_printf("/proc/self/fd/%d/%s", search->root_fd, folder);
	DIR *entries = opendir(path);

	for (const struct dirent *entry; entries && (entry = readdir(entries));)
		if (strstr(entry->d_name, ".so") &&
		    code_file_is_named(entry->d_name, search->spec->library))
			follow(search, folder, entry->d_name);
	if (entries)
		closedir(entries);
	free(path);
}

static void search_folder(struct link_search *search, const char *folder)
{
	array_for_each(known, &search->folders)
		if (!strcmp(*known, folder))
			return;
	array_push(&search->folders, memory_string(folder));
	follow(search, folder, search->spec->library);
	if (!strncmp(search->spec->library, "lib", 3))
		follow_versions(search, folder);
}

/* `folders` are separated by colons, and may be NULL. */
static void search_folders(struct link_search *search, const char *folders)
{
	char *copy = memory_string(folders ?: ""), *rest;

	for (char *folder = strtok_r(copy, ":", &rest); folder; folder = strtok_r(NULL, ":", &rest))
		search_folder(search, folder);
	free(copy);
}

static void search_everywhere(struct link_search *search, const struct code_files *files)
{
	array_for_each(file, files) {
		char *copy = memory_string(file->path);

		search_folder(search, dirname(copy));
		free(copy);
	}
	search_folders(search, getenv("PATH"));
	search_folders(search, getenv("LD_LIBRARY_PATH"));
	search_folders(search, SYSTEM_FOLDERS);
}

void function_spec_resolve_links(struct function_spec *spec, uint32_t pid,
				 const struct code_files *files)
{
	struct link_search search = { .spec = spec };
	char link[40], folder[PATH_MAX];

	if (!spec->library)
		return;
	/* A file that has the very name wins over a link somewhere else. */
	array_for_each(file, files)
		if (function_spec_searches(spec, file->path))
			return;
	search.root_fd = proc_open(pid, "root", O_PATH | O_DIRECTORY);
	if (search.root_fd < 0)
		return;
	snprintf(link, sizeof(link), "/proc/%u/cwd", pid);
	if (*spec->library == '/') {
		follow(&search, "", spec->library);
	} else {
		if (read_link(link, folder))
			search_folder(&search, folder);
		if (getcwd(folder, sizeof(folder)))
			search_folder(&search, folder);
		if (!strchr(spec->library, '/'))
			search_everywhere(&search, files);
	}
	array_for_each(known, &search.folders)
		free(*known);
	array_free(&search.folders);
	close(search.root_fd);
}
