// SPDX-License-Identifier: BSD-2-Clause
/* A new copy is made under a temporary name and renamed, so that it is either whole or absent. */
#include "loader/output/copier.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/sendfile.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "common/file.h"
#include "common/memory.h"
#include "loader/host/descriptors.h"

#define PARTIAL_NAME ".partial"
#define SPARE_DESCRIPTORS 8
#define COMPARED_BYTES 4096

/* A copy or a removal that waits for the thread, which frees `name` and closes `fd`. */
struct copier_job {
	char *name;
	bool removes, extends;
	int fd; /* a duplicate, or a negative errno */
	bool may_change;
	struct timespec modified; /* the mtime that the file must keep, unless it may change */
};

struct copier {
	const struct user *owner;
	int dir_fd;
	pthread_t thread;
	int error; /* the thread's own while the queue is not empty */

	/* `lock` guards what follows; `changed` tells both threads of a change to it. */
	pthread_mutex_t lock;
	pthread_cond_t changed;
	ARRAY(struct copier_job) queue; /* emptied when its last job is complete */
	bool started, closing;
};

static int copy_range(int from, int to, off_t offset, off_t end)
{
	if (lseek(to, offset, SEEK_SET) < 0)
		return -errno;
	while (offset < end) {
		size_t left = (size_t)(end - offset);
		ssize_t copied = copy_file_range(from, &offset, to, NULL, left, 0);

		if (copied <= 0) /* copy_file_range() does not cross all file systems */
			copied = sendfile(to, from, &offset, left);
		if (copied <= 0)
			return copied ? -errno : 0;
	}
	return 0;
}

/*
 * Copies a file from `begin` on, with its holes, and no further than its present size, should it
 * grow meanwhile. Refuses to take over half of the free space, which the trace needs more.
 */
static int copy_contents(int from, int to, off_t begin)
{
	struct stat status;
	struct statvfs disk;
	int error = 0;

	if (fstat(from, &status))
		return -errno;
	if (!fstatvfs(to, &disk) && disk.f_blocks &&
	    (uint64_t)status.st_blocks * S_BLKSIZE >
		    (uint64_t)begin + disk.f_bavail * disk.f_frsize / 2)
		return -ENOSPC;
	for (off_t data = begin, hole; !error && data >= 0 && data < status.st_size;
	     data = lseek(from, hole, SEEK_DATA)) {
		hole = lseek(from, data, SEEK_HOLE);
		if (hole < 0 || hole > status.st_size)
			hole = status.st_size;
		error = copy_range(from, to, data, hole);
	}
	/* It never shrinks, since a decoder may have it mapped. */
	return error ?: ftruncate(to, MAX(status.st_size, begin)) ? -errno : 0;
}

static bool have_same_bytes(int a, int b, off_t offset, off_t count)
{
	char of_a[COMPARED_BYTES], of_b[COMPARED_BYTES];

	return pread(a, of_a, (size_t)count, offset) == count &&
	       pread(b, of_b, (size_t)count, offset) == count && !memcmp(of_a, of_b, (size_t)count);
}

/*
 * Returns whether the earlier copy has got the rest. Its two ends show if the file was begun anew,
 * as after an exec. The folder's owner can put anything there, so only their own file is written.
 */
static bool extend(const struct copier *copier, const struct copier_job *job)
{
	int fd = openat(copier->dir_fd, job->name, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	struct stat copy, folder;
	bool is_done = false;

	if (fd >= 0 && !fstat(fd, &copy) && !fstat(copier->dir_fd, &folder) &&
	    S_ISREG(copy.st_mode) && copy.st_uid == folder.st_uid) {
		off_t count = MIN(copy.st_size, COMPARED_BYTES);

		is_done = count && have_same_bytes(job->fd, fd, 0, count) &&
			  have_same_bytes(job->fd, fd, copy.st_size - count, count) &&
			  !copy_contents(job->fd, fd, copy.st_size);
	}
	file_close(&fd);
	return is_done;
}

/* `cp` overwrites a file in place, and a copy made meanwhile is of another program. */
static bool has_changed(const struct copier_job *job)
{
	struct stat status;

	return !job->may_change &&
	       (fstat(job->fd, &status) || status.st_mtim.tv_sec != job->modified.tv_sec ||
		status.st_mtim.tv_nsec != job->modified.tv_nsec);
}

static int save(const struct copier *copier, const struct copier_job *job)
{
	int fd, error;

	if (job->fd < 0)
		return job->fd;
	if (job->extends && extend(copier, job))
		return 0;
	unlinkat(copier->dir_fd, PARTIAL_NAME, 0);
	fd = user_create_file(copier->owner, copier->dir_fd, PARTIAL_NAME);
	if (fd < 0)
		return fd;
	error = copy_contents(job->fd, fd, 0);
	if (close(fd) && !error)
		error = -errno;
	if (!error && has_changed(job))
		error = -ESTALE;
	if (!error && renameat(copier->dir_fd, PARTIAL_NAME, copier->dir_fd, job->name))
		error = -errno;
	if (error)
		unlinkat(copier->dir_fd, PARTIAL_NAME, 0);
	return error;
}

static void run_job(struct copier *copier, struct copier_job job)
{
	int error = job.removes ? 0 : save(copier, &job);

	if (error)
		copier->error = error;
	if (error || job.removes)
		unlinkat(copier->dir_fd, job.name, 0);
	file_close(&job.fd);
	free(job.name);
}

static void *run_jobs(void *context)
{
	struct copier *copier = context;

	pthread_mutex_lock(&copier->lock);
	copier->started = true;
	pthread_cond_broadcast(&copier->changed);
	while (copier->queue.count || !copier->closing) {
		if (!copier->queue.count)
			pthread_cond_wait(&copier->changed, &copier->lock);
		/* The queue can grow, and move, while it is unlocked. */
		for (size_t i = 0; i < copier->queue.count; i++) {
			struct copier_job job = copier->queue.items[i];

			pthread_mutex_unlock(&copier->lock);
			run_job(copier, job);
			pthread_mutex_lock(&copier->lock);
		}
		copier->queue.count = 0;
		pthread_cond_broadcast(&copier->changed);
	}
	pthread_mutex_unlock(&copier->lock);
	return NULL;
}

int copier_create(int dir_fd, const struct user *owner, struct copier **result)
{
	struct copier *copier = memory_new(struct copier);
	int error;

	copier->owner = owner;
	copier->dir_fd = dir_fd;
	pthread_mutex_init(&copier->lock, NULL);
	pthread_cond_init(&copier->changed, NULL);
	error = pthread_create(&copier->thread, NULL, run_jobs, copier);
	if (error) {
		free(copier);
		return -error;
	}
	/* The stepper is forked next, and would inherit any lock that the thread's start-up holds.
	 */
	pthread_mutex_lock(&copier->lock);
	while (!copier->started)
		pthread_cond_wait(&copier->changed, &copier->lock);
	pthread_mutex_unlock(&copier->lock);
	*result = copier;
	return 0;
}

void copier_destroy(struct copier *copier)
{
	if (!copier)
		return;
	pthread_mutex_lock(&copier->lock);
	copier->closing = true;
	pthread_cond_broadcast(&copier->changed);
	pthread_mutex_unlock(&copier->lock);
	pthread_join(copier->thread, NULL);
	array_free(&copier->queue);
	free(copier);
}

static void queue_job(struct copier *copier, struct copier_job job)
{
	pthread_mutex_lock(&copier->lock);
	array_push(&copier->queue, job);
	pthread_cond_broadcast(&copier->changed);
	pthread_mutex_unlock(&copier->lock);
}

static void queue_copy(struct copier *copier, struct copier_job job, const char *name, int fd)
{
	struct failure failure;

	job.name = memory_string(name);
	job.fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	if (job.fd < 0)
		job.fd = -errno;
	queue_job(copier, job);
	/* Queued copies must not hold the last descriptors, which the trace's own files need. */
	if (descriptors_require(SPARE_DESCRIPTORS, &failure))
		copier_wait(copier);
}

void copier_copy(struct copier *copier, const char *name, int fd, const struct stat *unchanged)
{
	struct copier_job job = { .may_change = !unchanged };

	if (unchanged)
		job.modified = unchanged->st_mtim;
	queue_copy(copier, job, name, fd);
}

void copier_extend(struct copier *copier, const char *name, int fd)
{
	queue_copy(copier, (struct copier_job){ .extends = true, .may_change = true }, name, fd);
}

void copier_remove(struct copier *copier, const char *name)
{
	queue_job(copier,
		  (struct copier_job){ .name = memory_string(name), .removes = true, .fd = -1 });
}

int copier_wait(struct copier *copier)
{
	pthread_mutex_lock(&copier->lock);
	while (copier->queue.count)
		pthread_cond_wait(&copier->changed, &copier->lock);
	pthread_mutex_unlock(&copier->lock);
	return copier->error;
}
