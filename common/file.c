// SPDX-License-Identifier: BSD-2-Clause
/*
 * Opening, mapping and writing files. The recorder runs as root and the decoder reads foreign
 * recordings, so a path may have been made to lead to a device, a FIFO or somebody's secret.
 */
#include "common/file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/memory.h"
#include "common/pages.h"

static file_listener *open_listener;
static void *open_listener_context;

void file_listen(file_listener *listener, void *context)
{
	open_listener = listener;
	open_listener_context = context;
}

static int open_scoped(int dir_fd, const char *path, enum file_scope scope, int flags)
{
	struct open_how how = {
		.flags = (unsigned int)(flags | O_CLOEXEC),
		.resolve = scope == FILE_BENEATH ? RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS :
						   RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS,
	};
	int fd;

	if (scope == FILE_ANYWHERE) {
		fd = openat(dir_fd, path, flags | O_CLOEXEC);
		return fd < 0 ? -errno : fd;
	}
	fd = (int)syscall(SYS_openat2, dir_fd, path, &how, sizeof(how));
	/* Valgrind and old sandboxes lack openat2. One plain name is as safe without it. */
	if (fd < 0 && errno == ENOSYS && scope == FILE_BENEATH && !strchr(path, '/'))
		fd = openat(dir_fd, path, flags | O_CLOEXEC | O_NOFOLLOW);
	return fd < 0 ? -errno : fd;
}

static int check_regular(int fd)
{
	struct stat status;

	if (fstat(fd, &status))
		return -errno;
	return S_ISREG(status.st_mode) ? 0 : S_ISDIR(status.st_mode) ? -EISDIR : -ENODEV;
}

int file_open_regular(int dir_fd, const char *path, enum file_scope scope)
{
	/*
	 * Merely opening a device can have effects. An O_PATH descriptor reaches no driver, and
	 * reopening it through /proc gets the very inode that was checked.
	 */
	int handle = open_scoped(dir_fd, path, scope, O_PATH);
	char link[32];
	int fd;

	if (handle < 0)
		return handle;
	fd = check_regular(handle);
	if (!fd) {
		snprintf(link, sizeof(link), "/proc/self/fd/%d", handle);
		fd = open_scoped(AT_FDCWD, link, FILE_ANYWHERE, O_RDONLY | O_NONBLOCK);
		if (fd == -ENOENT) /* /proc is not mounted */
			fd = open_scoped(dir_fd, path, scope, O_RDONLY | O_NONBLOCK | O_NOCTTY);
	}
	close(handle);
	if (fd >= 0 && open_listener)
		open_listener(open_listener_context, fd);
	return fd;
}

int file_map_open(int fd, struct file_map *map)
{
	struct stat status;
	size_t size;
	void *area;

	*map = (struct file_map){ 0 };
	if (fstat(fd, &status))
		return -errno;
	size = (size_t)status.st_size;
	/* Reserve zeros for the file and one more page, then map the file over their start. */
	area = mmap(NULL, size + page_bytes(), PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (area == MAP_FAILED)
		return -errno;
	if (size && mmap(area, size, PROT_READ, MAP_PRIVATE | MAP_FIXED, fd, 0) == MAP_FAILED) {
		int error = -errno;

		munmap(area, size + page_bytes());
		return error;
	}
	*map = (struct file_map){ area, size };
	return 0;
}

void file_map_close(struct file_map *map)
{
	if (map->bytes)
		munmap((void *)map->bytes, map->size + page_bytes());
	*map = (struct file_map){ 0 };
}

/*
 * The SIGBUS handler. It puts zeros over the page that lies beyond its file's end, and the faulting
 * instruction runs again. Any other SIGBUS ends the program as usual.
 */
static void map_zeros(int number, siginfo_t *fault, void *context)
{
	char *page = (char *)fault->si_addr - (uintptr_t)fault->si_addr % page_bytes();

	if (fault->si_code == BUS_ADRERR &&
	    mmap(page, page_bytes(), PROT_READ | PROT_WRITE,
		 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED)
		return;
	signal(number, SIG_DFL);
	raise(number);
}

void file_survive_truncation(void)
{
	sigaction(SIGBUS, &(struct sigaction){ .sa_sigaction = map_zeros, .sa_flags = SA_SIGINFO },
		  NULL);
}

int file_write_all(int fd, const void *data, size_t size)
{
	const char *at = data;

	while (size) {
		ssize_t written = write(fd, at, size);

		if (written < 0 && errno == EINTR)
			continue;
		if (written < 0)
			return -errno;
		at += written;
		size -= (size_t)written;
	}
	return 0;
}

int file_read_text(int dir_fd, const char *path, char *text, size_t size)
{
	int fd = open_scoped(dir_fd, path, FILE_ANYWHERE, O_RDONLY);
	int length;

	text[0] = '\0';
	if (fd < 0)
		return fd;
	length = (int)read(fd, text, size - 1);
	if (length < 0)
		length = -errno;
	close(fd);
	if (length > 0 && text[length - 1] == '\n')
		length--;
	if (length >= 0)
		text[length] = '\0';
	return length;
}

void file_close(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}
