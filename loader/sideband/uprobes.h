/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The uprobes of each traced process. Each is tied to one process, so that no other program that
 * maps the same file is slowed down.
 */
#pragma once

#include "loader/sideband/probes.h"

struct uprobes;

struct uprobes *uprobes_new(struct probes *probes);
void uprobes_free(struct uprobes *uprobes);

/* Does nothing if that one is there. `file_fd` stays the caller's. Returns a negative errno. */
int uprobes_add(struct uprobes *uprobes, uint32_t pid, enum probe_point point, int file_fd,
		uint64_t file_offset);

void uprobes_inherit(struct uprobes *uprobes, uint32_t parent_pid, uint32_t pid);
void uprobes_process_gone(struct uprobes *uprobes, uint32_t pid);
