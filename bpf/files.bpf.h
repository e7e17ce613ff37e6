/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Describes the file or socket that a waiting task's system call is about, for the loader to put
 * into words. Nothing here takes a lock or a reference, so every read is one that may fail.
 */
#pragma once

#include "bpf/stack.bpf.h"

#define S_IFMT 0170000
#define S_IFSOCK 0140000
#define AF_UNIX 1
#define AF_INET 2
#define AF_INET6 10
#define UNIX_PATH_BYTES 108
#define MAX_PATH_STEPS 24 /* folders and mounts */

static __always_inline struct file *file_of_descriptor(struct task_struct *task, __u32 descriptor)
{
	struct fdtable *table = PROBE_POINTER(task, files, fdt);
	struct file *file = NULL;

	if (descriptor < PROBE_NUMBER(table, max_fds))
		bpf_probe_read_kernel(&file, sizeof(void *), PROBE_POINTER(table, fd) + descriptor);
	return file;
}

/*
 * A task sleeps in epoll_wait only while the list of ready files is empty, so the first on that
 * list is the one that woke it. NULL after a timeout or a signal, and while the task still sleeps.
 */
static __always_inline struct file *first_ready_file(struct file *epoll_file)
{
	struct eventpoll *epoll = PROBE_POINTER(epoll_file, private_data);
	struct list_head *first = PROBE_POINTER(epoll, rdllist.next);
	struct epitem *item =
		(void *)((char *)first - bpf_core_field_offset(struct epitem, rdllink));

	/* The descriptor may be of another file by now, and an item knows its owner. */
	if (!epoll || first == &epoll->rdllist || PROBE_POINTER(item, ep) != epoll)
		return NULL;
	return PROBE_POINTER(item, ffd.file);
}

/* The names from the file's own up to the root of its mount namespace, each with its NUL. */
static __always_inline void describe_path(struct file_description *out, struct file *file)
{
	struct dentry *entry = PROBE_POINTER(file, f_path.dentry);
	char *inner = (char *)PROBE_POINTER(file, f_path.mnt);
	struct mount *mount = (void *)(inner - bpf_core_field_offset(struct mount, mnt));

	for (int step = 0; step < MAX_PATH_STEPS; step++) {
		__u64 used = reload_bounded(&out->name_bytes, FILE_NAME_BYTES + 1);
		struct dentry *parent = PROBE_POINTER(entry, d_parent);
		long length;

		if (entry == PROBE_POINTER(mount, mnt.mnt_root)) {
			struct mount *outer = PROBE_POINTER(mount, mnt_parent);

			if (outer == mount) {
				out->path_end = PATH_AT_ROOT;
				return;
			}
			entry = PROBE_POINTER(mount, mnt_mountpoint);
			mount = outer;
			continue;
		}
		if (used > FILE_NAME_BYTES)
			return;
		length = bpf_probe_read_kernel_str(out->names + used, FILE_NAME_BYTES,
						   PROBE_POINTER(entry, d_name.name));
		if (length <= 0)
			return;
		out->name_bytes = used + length;
		if (parent == entry) {
			out->path_end = step ? PATH_CUT : PATH_IN_NO_FOLDER;
			return;
		}
		entry = parent;
	}
}

/* An accepted socket has the name of the one that listens, and a client's peer has it. */
static __always_inline void describe_unix_socket(struct file_description *out,
						 struct unix_sock *socket)
{
	struct unix_sock *peer = (void *)PROBE_POINTER(socket, peer);
	struct unix_address *address = PROBE_POINTER(peer, addr) ?: PROBE_POINTER(socket, addr);
	__u64 bytes = PROBE_NUMBER(address, len) - sizeof(out->family);

	barrier_var(bytes);
	if (bytes <= UNIX_PATH_BYTES &&
	    !bpf_probe_read_kernel(out->names, bytes, (char *)&address->name + sizeof(out->family)))
		out->name_bytes = bytes;
}

static __always_inline void describe_socket(struct file_description *out, struct socket *socket)
{
	struct sock *sock = PROBE_POINTER(socket, sk);
	struct sock_common *common = &sock->__sk_common;

	out->family = PROBE_NUMBER(common, skc_family);
	out->protocol = PROBE_NUMBER(sock, sk_protocol);
	out->local_port = PROBE_NUMBER(common, skc_num);
	bpf_core_read(&out->peer_port, sizeof(out->peer_port), &common->skc_dport);
	if (out->family == AF_INET) {
		bpf_core_read(out->local, sizeof(__be32), &common->skc_rcv_saddr);
		bpf_core_read(out->peer, sizeof(__be32), &common->skc_daddr);
	} else if (out->family == AF_INET6 && bpf_core_field_exists(common->skc_v6_daddr)) {
		bpf_core_read(out->local, sizeof(out->local), &common->skc_v6_rcv_saddr);
		bpf_core_read(out->peer, sizeof(out->peer), &common->skc_v6_daddr);
	} else if (out->family == AF_UNIX) {
		describe_unix_socket(out, (void *)sock);
	}
}

/* The file of the system call that `space` shows the task to be in, or NULL. */
static __always_inline struct file *awaited_file(struct sample_space *space,
						 struct task_struct *task)
{
	struct sample_message *message = &space->message;
	__u64 number = reload_bounded(&message->system_call, SYSTEM_CALL_LIMIT - 1);
	enum file_argument argument = settings.file_arguments[number];
	__u32 descriptor = message->registers[REGISTER_FIRST_ARGUMENT];
	struct file *file;

	if (message->activity != ACTIVITY_SYSTEM_CALL || !message->has_user_stack ||
	    argument == FILE_ARGUMENT_NONE)
		return NULL;
	/* Of several descriptors, only poll itself will find out which is ready. */
	if (argument == FILE_ARGUMENT_POLL &&
	    (message->registers[REGISTER_SECOND_ARGUMENT] != 1 ||
	     read_user(space, BY_PAGE_TABLES, &descriptor, sizeof(descriptor),
		       message->registers[REGISTER_FIRST_ARGUMENT])))
		return NULL;
	file = file_of_descriptor(task, descriptor);
	return argument == FILE_ARGUMENT_EPOLL ? first_ready_file(file) : file;
}

/* Call it once the task's stack has been captured. */
static __always_inline void describe_awaited_file(struct sample_space *space,
						  struct task_struct *task)
{
	struct file_description *out = &space->message.file;
	struct file *file = awaited_file(space, task);
	struct inode *inode;

	if (!file)
		return;
	inode = PROBE_POINTER(file, f_inode);
	space->message.has_file = true;
	out->inode = PROBE_NUMBER(inode, i_ino);
	out->mode = PROBE_NUMBER(inode, i_mode);
	out->name_bytes = 0;
	out->path_end = PATH_CUT;
	if ((out->mode & S_IFMT) == S_IFSOCK)
		describe_socket(out, PROBE_POINTER(file, private_data));
	else
		describe_path(out, file);
}
