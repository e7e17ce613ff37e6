// SPDX-License-Identifier: BSD-2-Clause
#include "loader/sideband/uprobes.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>
#include <uthash.h>

#include "common/memory.h"

struct uprobe {
	dev_t device;
	ino_t inode;
	int file_fd;
	uint64_t file_offset;
	enum probe_point point;
	struct bpf_link *link;
};

struct probed_process {
	uint32_t pid;
	ARRAY(struct uprobe) probes;
	UT_hash_handle hh;
};

struct uprobes {
	struct probes *probes;
	struct probed_process *processes;
};

struct uprobes *uprobes_new(struct probes *probes)
{
	struct uprobes *uprobes = memory_new(struct uprobes);

	uprobes->probes = probes;
	return uprobes;
}

static void *release(void *context)
{
	struct probed_process *process = context;

	array_for_each(probe, &process->probes) {
		bpf_link__destroy(probe->link);
		close(probe->file_fd);
	}
	array_free(&process->probes);
	free(process);
	return NULL;
}

void uprobes_free(struct uprobes *uprobes)
{
	if (!uprobes)
		return;
	hash_free(uprobes->processes, release);
	free(uprobes);
}

static struct probed_process *find(const struct uprobes *uprobes, uint32_t pid)
{
	struct probed_process *process;

	HASH_FIND_INT(uprobes->processes, &pid, process);
	return process;
}

int uprobes_add(struct uprobes *uprobes, uint32_t pid, enum probe_point point, int file_fd,
		uint64_t file_offset)
{
	struct probed_process *process = find(uprobes, pid);
	struct bpf_link *link;
	struct stat file;

	if (fstat(file_fd, &file))
		return -errno;
	if (process)
		array_for_each(probe, &process->probes)
			if (probe->device == file.st_dev && probe->inode == file.st_ino &&
			    probe->file_offset == file_offset && probe->point == point)
				return 0;
	link = probes_attach_uprobe(uprobes->probes, point, pid, file_fd, file_offset);
	if (!link)
		return -errno;
	if (!process) {
		process = memory_new(struct probed_process);
		process->pid = pid;
		HASH_ADD_INT(uprobes->processes, pid, process);
	}
	array_push(&process->probes,
		   (struct uprobe){ file.st_dev, file.st_ino, fcntl(file_fd, F_DUPFD_CLOEXEC, 0),
				    file_offset, point, link });
	return 0;
}

/* perf's own inheritance would make the child's fork fail, as it rereads the path from there. */
void uprobes_inherit(struct uprobes *uprobes, uint32_t parent_pid, uint32_t pid)
{
	const struct probed_process *parent = find(uprobes, parent_pid);

	uprobes_process_gone(uprobes, pid);
	if (parent)
		array_for_each(probe, &parent->probes)
			if (uprobes_add(uprobes, pid, probe->point, probe->file_fd,
					probe->file_offset) == -ESRCH)
				return;
}

/* On a thread, because removing a uprobe waits for RCU, and the rings cannot. */
void uprobes_process_gone(struct uprobes *uprobes, uint32_t pid)
{
	struct probed_process *process = find(uprobes, pid);
	pthread_t thread;

	if (!process)
		return;
	HASH_DEL(uprobes->processes, process);
	if (pthread_create(&thread, NULL, release, process))
		release(process);
	else
		pthread_detach(thread);
}
