/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A thread that copies files into a folder and removes them again, in the order of the calls, so
 * that a large file does not keep the session from draining its buffers. Call these functions from
 * one thread only. Nothing here logs.
 */
#pragma once

#include <sys/stat.h>

#include "loader/host/user.h"

struct copier;

/* `dir_fd` and `owner` must outlive the copier. */
int copier_create(int dir_fd, const struct user *owner, struct copier **result);

/* Completes what is queued. Takes NULL. */
void copier_destroy(struct copier *copier);

/*
 * Queues a copy of `fd` under `name`. `fd` stays the caller's, and may be closed at once. Unless
 * `unchanged` is NULL, the copy fails if the file has been written since that status was taken.
 * After a failure the folder has no file of that name. Waits for the copy if descriptors run short.
 */
void copier_copy(struct copier *copier, const char *name, int fd, const struct stat *unchanged);

/*
 * The same for a file that is only appended to. If the folder's copy is its beginning, that gets
 * the rest in place, and so do its hard links.
 */
void copier_extend(struct copier *copier, const char *name, int fd);
void copier_remove(struct copier *copier, const char *name);

/* Returns once all is done, with the latest failure of any copy so far, or 0. */
int copier_wait(struct copier *copier);
