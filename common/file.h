/* SPDX-License-Identifier: BSD-2-Clause */
/* File access that is safe with hostile paths. Each returns a negative errno, and logs nothing. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum file_scope {
	FILE_ANYWHERE, /* as openat(2) */
	FILE_BENEATH, /* no link is followed, and the path cannot leave the folder */
	FILE_IN_ROOT, /* the folder acts as "/", as for a process whose root it is */
};

/*
 * Opens a regular file for reading and returns its descriptor. A FIFO or device is never
 * opened, and gives -ENODEV; a folder gives -EISDIR.
 */
int file_open_regular(int dir_fd, const char *path, enum file_scope scope);

/* A whole file, read-only. At least a page of zeros follows it, so a small over-read is safe. */
struct file_map {
	const uint8_t *bytes;
	size_t size;
};

int file_map_open(int fd, struct file_map *map);
void file_map_close(struct file_map *map);

/* From now on a mapped file that is cut short reads as zeros, where it would raise SIGBUS. */
void file_survive_truncation(void);

int file_write_all(int fd, const void *data, size_t size);

/* Reads the start of a small file, as of sysfs, without its last newline. Returns the length. */
int file_read_text(int dir_fd, const char *path, char *text, size_t size);

/* Closes `*fd` unless it is negative, and sets it to -1. */
void file_close(int *fd);
