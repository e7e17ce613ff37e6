// SPDX-License-Identifier: BSD-2-Clause
/* Puts into words what bpf/files.bpf.h has read from the kernel. */
#include "loader/sideband/file_names.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "common/memory.h"

void file_names_choose_calls(struct probe_settings *settings)
{
	/* clang-format off */
	static const uint16_t with_descriptor[] = {
		SYS_read, SYS_readv, SYS_pread64, SYS_preadv, SYS_preadv2, SYS_readahead,
		SYS_write, SYS_writev, SYS_pwrite64, SYS_pwritev, SYS_pwritev2,
		SYS_recvfrom, SYS_recvmsg, SYS_recvmmsg, SYS_sendto, SYS_sendmsg, SYS_sendmmsg,
		SYS_accept, SYS_accept4, SYS_connect, SYS_getdents64,
		SYS_fsync, SYS_fdatasync, SYS_sync_file_range, SYS_syncfs, SYS_fadvise64,
		SYS_fallocate, SYS_ftruncate, SYS_flock, SYS_fcntl, SYS_ioctl, SYS_fstat, SYS_lseek
	};
	/* clang-format on */
	__u8 *arguments = settings->file_arguments;

	for (size_t i = 0; i < ARRAY_SIZE(with_descriptor); i++)
		arguments[with_descriptor[i]] = FILE_ARGUMENT_DESCRIPTOR;
	arguments[SYS_epoll_pwait] = arguments[SYS_epoll_pwait2] = FILE_ARGUMENT_EPOLL;
	arguments[SYS_ppoll] = FILE_ARGUMENT_POLL;
	/* Architectures that came after those calls have none of the older ones. */
#ifdef SYS_poll
	arguments[SYS_getdents] = FILE_ARGUMENT_DESCRIPTOR;
	arguments[SYS_epoll_wait] = FILE_ARGUMENT_EPOLL;
	arguments[SYS_poll] = FILE_ARGUMENT_POLL;
#endif
}

/* The names come innermost first. */
static void name_path(const struct file_description *file, char *text)
{
	const char *end = file->names + file->name_bytes;

	text = stpcpy(text, file->path_end == PATH_CUT ? "..." : file->name_bytes ? "" : "/");
	while (end > file->names) {
		const char *before = memrchr(file->names, '\0', (size_t)(end - 1 - file->names));

		end = before ? before + 1 : file->names;
		text = stpcpy(stpcpy(text, "/"), end);
	}
}

/* By its peer, or by its own address if it has none, as when it listens. */
static void name_internet_socket(const struct file_description *file, char *text)
{
	const char *protocol = file->protocol == IPPROTO_TCP ? "tcp" :
			       file->protocol == IPPROTO_UDP ? "udp" :
							       "ip";
	bool is_v6 = file->family == AF_INET6;
	char address[INET6_ADDRSTRLEN];

	inet_ntop(file->family, file->peer_port ? file->peer : file->local, address,
		  sizeof(address));
	snprintf(text, RECORD_MAX_FILE_BYTES, "%s %s%s%s%s:%u", protocol,
		 file->peer_port ? "" : "on ", is_v6 ? "[" : "", address, is_v6 ? "]" : "",
		 file->peer_port ? ntohs(file->peer_port) : file->local_port);
}

/* An abstract name begins with a NUL, for which ss(8) prints "@" too. */
static void name_unix_socket(const struct file_description *file, char *text)
{
	int is_abstract = !file->names[0];

	snprintf(text, RECORD_MAX_FILE_BYTES, "unix %s%.*s", is_abstract ? "@" : "",
		 file->name_bytes - is_abstract, file->names + is_abstract);
}

const char *file_name_of(const struct file_description *file, char text[RECORD_MAX_FILE_BYTES])
{
	bool is_socket = S_ISSOCK(file->mode);

	_Static_assert(sizeof(file->names) + sizeof("...") <= RECORD_MAX_FILE_BYTES, "no room");
	if (is_socket && (file->family == AF_INET || file->family == AF_INET6))
		name_internet_socket(file, text);
	else if (is_socket && file->name_bytes)
		name_unix_socket(file, text);
	else if (is_socket || (S_ISFIFO(file->mode) && file->path_end == PATH_IN_NO_FOLDER))
		snprintf(text, RECORD_MAX_FILE_BYTES, "%s:[%llu]", is_socket ? "socket" : "pipe",
			 file->inode);
	else if (file->path_end == PATH_IN_NO_FOLDER)
		snprintf(text, RECORD_MAX_FILE_BYTES, "%s", file->names);
	else
		name_path(file, text);
	return text;
}
