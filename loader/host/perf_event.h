/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * perf events, and the ring buffers in which the kernel writes their records. A function that can
 * fail returns a negative errno, and logs nothing.
 */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/*
 * perf_event_open(2) without a group; `attr->size` need not be set. Returns a descriptor that
 * closes at exec.
 */
int perf_open(const struct perf_event_attr *attr, int pid, int cpu, unsigned long flags);

/* The same, in the group of the event `leader_fd`. */
int perf_open_sibling(const struct perf_event_attr *attr, int pid, int cpu, int leader_fd,
		      unsigned long flags);

/*
 * An event's mapping: one page of header, then the data. A zeroed ring is unmapped, and may be
 * drained and unmapped like any other. The mapping keeps its event alive even if the descriptor is
 * closed.
 */
struct perf_ring {
	struct perf_event_mmap_page *header;
	size_t data_bytes;
	bool was_full; /* at the last drain, so the kernel may have dropped records */
};

/*
 * Maps the ring of event `fd`. `data_bytes` is a power of two, and a page or more. -EPERM means
 * that the limit on locked memory is reached. On failure the ring is zeroed.
 */
int perf_ring_map(struct perf_ring *ring, int fd, size_t data_bytes);
void perf_ring_unmap(struct perf_ring *ring);

/* The record is whole, aligned to 8 bytes, and valid only during the call. */
typedef void perf_record_handler(void *context, const struct perf_event_header *record);

/*
 * Passes the records that the ring holds now to `handler`, oldest first, and then gives their room
 * back to the kernel. Returns their number.
 */
size_t perf_ring_drain(struct perf_ring *ring, perf_record_handler *handler, void *context);

/*
 * The kernel writes a LOST record only ahead of the next record that fits, which may never come.
 * This causes one in each ring of `cpu` that reports renames (`comm`), by running there for a
 * moment. It fails if this process may not use that CPU.
 */
int perf_cause_record_on(int cpu);
