/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The kernel's AUX pause, which stops a buffer at the very instruction of a hit, however late the
 * freezer wakes. Only the overflow of a sibling in a PT event's group can pause that event, or
 * resume it. So the event gets two siblings on the tracepoint of bpf_trace_printk, each filtered
 * for one text, and BPF prints those texts in the traced thread. A fast call pays nothing for it.
 *
 * The kernel never throttles a tracepoint's event whose period is 1. Both siblings stay enabled:
 * PERF_EVENT_IOC_REFRESH arms such an event only once on Linux 6.17 and many later releases.
 */
#pragma once

#include "loader/host/perf_event.h"

struct aux_pause {
	int pause_fd, resume_fd; /* -1 if closed */
	uint64_t pause_id; /* marks the samples of `pause_fd` */
	struct perf_ring samples; /* of both siblings; `pause_fd` is readable after a resume */

	uint64_t paused_ns; /* since when the event is paused, or 0 */
	bool is_resuming; /* BPF has been asked to resume it */
};

/* Whether the kernel and its PT driver have it, and tracefs is mounted. Logs nothing. */
bool aux_pause_exists(void);

/*
 * Gives the PT event `leader_fd` its siblings, with the other arguments that it was opened with.
 * Returns NULL if that fails, and logs nothing: the freezer still stops the buffer.
 */
struct aux_pause *aux_pause_open(int leader_fd, int pid, int cpu, unsigned long flags);

/* Takes NULL. */
void aux_pause_close(struct aux_pause *pause);

/* Updates `paused_ns` from the siblings' samples. Returns the time of a resume among them, or 0. */
uint64_t aux_pause_read(struct aux_pause *pause);
