/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * One stream of PT, of a CPU or a thread: its ring, the perf events that write to the ring, and its
 * gaps, the times for which trace is missing. Data and records go to the source's host.
 *
 * A buffer has no lock of its own; see hardware.h.
 */
#pragma once

#include <uthash.h>

#include "loader/pt/aux_pause.h"
#include "loader/pt/buffer_times.h"
#include "loader/source/source.h"

/* A gap in a circular buffer. Its offset in a file is known only when the buffer is dumped. */
struct held_gap {
	enum gap_cause cause;
	uint64_t begin_ns, end_ns;
	uint64_t head, tsc; /* the ring's head and the TSC, at a moment inside the gap */
};

/* Its creator allocates it, maps `ring` and opens the events. The buffer then owns all of them. */
struct buffer {
	struct stream_id id;
	const struct source_host *host;
	struct aux_ring ring;
	int ring_fd; /* the event that is mapped, which need not be one of `event_fds` */
	ARRAY(int) event_fds; /* the events that trace into the ring */
	bool enabled;
	bool retired; /* its thread or CPU is gone, and only its data is left */

	/* Streaming. */
	uint64_t tail; /* the position up to which the data has been taken */
	uint64_t last_record_ns; /* when the kernel last reported data, or tracing was enabled */
	uint64_t last_progress_ns; /* of the last write, flush or enabling */
	bool was_half_full; /* more than half, at the last drain */

	/* Circular. */
	ARRAY(struct held_gap) gaps; /* oldest first */
	uint64_t disabled_ns, disabled_head, disabled_tsc; /* at the last buffer_disable() */
	struct aux_pause *pause; /* NULL unless a hit pauses the buffer's one event */

	/* What a drain has found out, for the session's thread to act on without the lock. */
	_Atomic bool has_hung_up, has_met_vmx;
	bool warned_of_vmx;

	UT_hash_handle hh; /* for its source's table */
};

/* Closes the buffer's events, unmaps its ring and frees it. Takes NULL. */
void buffer_destroy(struct buffer *buffer);

/*
 * Turn tracing on and off; a retired buffer stays off. Once a buffer is disabled, its ring's head
 * covers all that the hardware has written. A paused buffer counts as disabled since its pause.
 * Once enabled, it waits for BPF to resume it, and its latest gap lasts until then.
 */
void buffer_enable(struct buffer *buffer);
void buffer_disable(struct buffer *buffer);

/* Takes the place of buffer_enable() if the kernel enables the events itself, at an exec. */
void buffer_note_enabled(struct buffer *buffer);

/*
 * Enables the buffer, and marks the time from `since_ns` until now as a gap. Does nothing if the
 * buffer is enabled or retired.
 */
void buffer_resume(struct buffer *buffer, enum gap_cause cause, uint64_t since_ns);

/*
 * Marks a gap. In a streaming buffer it lies after the data that has been drained. In a circular
 * one it lies where the buffer was last disabled, or at the start if it never was.
 */
void buffer_mark_gap(struct buffer *buffer, enum gap_cause cause, uint64_t begin_ns,
		     uint64_t end_ns);

/*
 * Writes what is new in a streaming buffer. After an overrun, marks the gap and goes on tracing. In
 * a buffer of either kind, also marks the gaps that VMX caused. It logs nothing.
 */
void buffer_drain(struct buffer *buffer);

/* Warns of the gaps that VMX has caused, if there are any, and only once. */
void buffer_warn_of_vmx(struct buffer *buffer);

/*
 * Makes a streaming buffer publish its data for the next drain, if it has not done so for a while.
 * Otherwise a CPU or thread that traces little could keep its data unpublished for long.
 */
void buffer_flush_if_quiet(struct buffer *buffer, uint64_t now_ns);

/* Writes a disabled circular buffer, oldest byte first, with its gaps and a RECORD_STREAM. */
void buffer_dump(const struct buffer *buffer, const struct buffer_clock *clock);

/* The buffer's size, and how much of it holds data that is undrained or could be dumped. */
struct buffer_state buffer_state(const struct buffer *buffer);

/* Puts a RECORD_GAP at the present end of a stream, which need not have a buffer. */
void buffer_put_stream_gap(const struct source_host *host, struct stream_id id,
			   enum gap_cause cause, uint64_t begin_ns, uint64_t end_ns);
