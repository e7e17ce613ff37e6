/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Ties the owners' programs to instructions: many at once by uprobe_multi, or else each by a perf
 * event. Also writes what each instruction means. Nothing here logs.
 */
#pragma once

#include "loader/bpf/programs.h"

#define EVERY_THREAD (-1)

/* A place in a file, and its entry in iptbpf_probes. */
struct uprobe_target {
	uint64_t file_offset, semaphore_offset;
	uint32_t number;
};

/* One of the two is set. */
struct uprobe_link {
	int batch_fd;
	struct bpf_link *event;
};

/* Whether any owner's program is. */
bool uprobe_links_are_loaded(const struct programs *programs);

/* Whether the kernel has uprobe_multi, and applies such a link to all threads of its process. */
bool uprobe_links_can_batch(const struct programs *programs);

/* Whether BPF can tell a link from an older one for the same process and instruction. */
bool uprobe_links_can_overlap(const struct programs *programs);

/* Gives the target a free number. Returns 0, or -E2BIG once MAX_PROBE_SITES are taken. */
int uprobe_links_number(struct programs *programs, enum probe_owner owner, uint64_t inode,
			struct uprobe_target *target);

void uprobe_links_free_number(struct programs *programs, enum probe_owner owner, uint64_t inode,
			      const struct uprobe_target *target);

void uprobe_links_describe(struct programs *programs, uint32_t number,
			   const struct probe_site *site);

/*
 * Attaches all `targets`, in their order, or none. `pid` is EVERY_THREAD, or a process whose first
 * thread lives. Returns 0 or a negative errno.
 */
int uprobe_links_attach_batch(struct programs *programs, enum probe_owner owner, int pid,
			      int file_fd, const struct uprobe_target *targets, size_t count,
			      struct uprobe_link *link);

/* Attaches one, for the process of thread `tid` and while that lives, or for EVERY_THREAD. */
int uprobe_links_attach_one(struct programs *programs, enum probe_owner owner, int tid, int file_fd,
			    const struct uprobe_target *target, struct uprobe_link *link);

/* Waits for RCU grace periods, which take tens of milliseconds. Any thread may call it. */
void uprobe_links_detach(struct uprobe_link link);
