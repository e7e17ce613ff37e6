/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The base of the CPU source and the thread source. It configures the PMU, and keeps a table of
 * buffers that it turns on and off, drains and dumps. The two sources differ only in which buffers
 * and perf events they open, and in how they follow threads.
 *
 * Three threads meet here: the session's, the source's own drainer, and whichever calls `freeze`.
 * `lock` guards the table, the buffers in it, `phase` and `frozen_ns`; all else is constant or the
 * session's. Only the session's thread changes the table, `phase`, and a buffer's `event_fds` and
 * `retired`, so it may read those without the lock.
 *
 * The lock is held only to drain buffers, to turn them on or off, and to link or unlink them.
 * Opening, mapping, closing, dumping and logging all happen outside it.
 */
#pragma once

#include "loader/host/locked_memory.h"
#include "loader/host/threads.h"
#include "loader/pt/buffer.h"
#include "loader/pt/config.h"
#include "loader/pt/filter.h"
#include "loader/pt/kernel/kernel.h"

/* Warnings name this many of the threads that get no buffer; the rest are only counted. */
#define MAX_THREADS_NAMED 32

enum hardware_phase {
	HARDWARE_NEW, /* it has never been started */
	HARDWARE_STOPPED,
	HARDWARE_TRACING,
	HARDWARE_SUSPENDED, /* started, but with its buffers off while the targets are stopped */
};

/* The first member of both sources' structs. */
struct hardware_source {
	struct source source; /* its poll_fd is an eventfd, which the drainer writes */
	const struct source_options *options;
	const struct source_host *host;
	/* Opens, disabled, whatever is to be traced and is not yet. Logs its failure. */
	int (*open_missing)(struct hardware_source *hardware);

	struct pmu pmu;
	struct config_items items; /* --config as it was typed */
	struct trace_config config; /* what follows from that on this PMU */
	struct filters filters;
	struct locked_memory lockable;
	struct kernel_trace *kernel; /* NULL unless ring 0 is traced */

	/* The traced processes, and the threads that are traced alone. All of them still exist. */
	struct id_list pids, lone_tids;
	struct buffer *buffers; /* by CPU or tid */
	ARRAY(struct buffer *) retired; /* those of them that are, oldest first; there are few */
	uint64_t buffer_bytes; /* the size of all their rings */

	struct poll_thread drainer; /* its set has the live buffers, by their number */
	pthread_mutex_t lock;
	enum hardware_phase phase;
	uint64_t frozen_ns; /* since when the buffers are held still, or 0 */
	struct record start_clock; /* a clock pair from the latest start */
	uint64_t threads_refused; /* that got no buffer since the latest start */
};

/* Where an event counts, as perf_event_open takes it, and what is known of that place. */
struct event_scope {
	int pid, cpu;
	bool cgroup; /* `pid` is a cgroup's descriptor */
	bool inherit;
	bool idle; /* it only holds a ring, and is never enabled */
	bool may_be_traced; /* the thread could have inherited an event already */
};

static inline struct hardware_source *hardware_of(const struct source *source)
{
	return container_of(source, struct hardware_source, source);
}

/* Declares `item` as each buffer in turn, oldest first. It must not be removed meanwhile. */
#define hardware_for_each_buffer(item, hardware) \
	for (struct buffer * (item) = (hardware)->buffers; item; (item) = (item)->hh.next)

static inline bool hardware_is_started(const struct hardware_source *hardware)
{
	return hardware->phase == HARDWARE_TRACING || hardware->phase == HARDWARE_SUSPENDED;
}

/* Whether the buffers are to be on. The caller holds the lock. */
static inline bool hardware_is_tracing(const struct hardware_source *hardware)
{
	return hardware->phase == HARDWARE_TRACING && !hardware->frozen_ns;
}

/* Whether the kernel is to enable the events itself, at the moment of the command's exec. */
static inline bool hardware_awaits_exec(const struct hardware_source *hardware)
{
	return hardware->phase == HARDWARE_NEW && hardware->options->command_path &&
	       !hardware->options->system_wide;
}

/* hardware.c */

/*
 * Completes a source whose operations, `options`, `host` and `open_missing` are set, and opens its
 * buffers. It sets `*result`, or else logs its failure and destroys the source.
 */
int hardware_create(struct hardware_source *hardware, struct source **result);

/* Notes a new process in `pids`, and says whether the thread is to be traced. */
bool hardware_note_birth(struct hardware_source *hardware, struct thread_id id);

/* Adds `lone_tids`, and the threads that `pids` have now. */
void hardware_list_threads(const struct hardware_source *hardware, struct id_list *tids);

/* Operations of source.h, which a source uses as they are or calls from its own. */
int hardware_start(struct source *source);
void hardware_stop(struct source *source);
void hardware_drain(struct source *source);
void hardware_destroy(struct source *source);
void hardware_suspend(struct source *source);
void hardware_resume(struct source *source, enum gap_cause cause, uint64_t since_ns);
uint64_t hardware_freeze(struct source *source, struct hit_place first);
void hardware_thaw(struct source *source);
void hardware_dump(struct source *source);
void hardware_list_buffers(struct source *source, buffer_states *buffers);
void hardware_thread_gone(struct source *source, struct thread_id id, bool last);
void hardware_cpu_changed(struct source *source, uint32_t cpu, bool online);

/* hardware_buffers.c */

/*
 * Returns the descriptor of a disabled event for a ring of `buffer_bytes`. Logs its failure, but
 * not that of a thread or CPU that is gone (-ESRCH, -ENODEV), nor -EBUSY with `may_be_traced`.
 */
int hardware_open_event(struct hardware_source *hardware, struct event_scope scope,
			uint64_t buffer_bytes);

/*
 * Maps a ring, one of `count` like it, on `fd`, which it takes over. The stream must have no buffer
 * but a retired one. Logs its failure.
 */
int hardware_add_buffer(struct hardware_source *hardware, struct stream_id id, int fd,
			uint64_t buffer_bytes, size_t count);

/* Gives a buffer an event that writes to its ring, and turns that on if the buffer is. */
void hardware_add_event(struct hardware_source *hardware, struct buffer *buffer, int fd);

/*
 * The same for a buffer whose ring is on the only event that it will have, opened for `scope`. Such
 * a buffer can use the AUX pause.
 */
void hardware_add_sole_event(struct hardware_source *hardware, struct buffer *buffer,
			     struct event_scope scope);

/* The buffer of that CPU or tid; NULL if there is none, or if it is retired. */
struct buffer *hardware_find_buffer(const struct hardware_source *hardware, uint32_t number);

/* Ends a stream. A streaming buffer is written and freed; a circular one is kept for dumps. */
void hardware_retire_buffer(struct hardware_source *hardware, struct buffer *buffer);

/* These free buffers without writing what they hold. */
void hardware_remove_buffer(struct hardware_source *hardware, struct buffer *buffer);
void hardware_remove_buffers(struct hardware_source *hardware);

/*
 * For a buffer that was opened after the start: turns it on, unless the source is suspended or
 * frozen, and marks the time since `since_ns` as a gap.
 */
void hardware_enable_late(struct hardware_source *hardware, struct buffer *buffer,
			  enum gap_cause cause, uint64_t since_ns);

/* The same without a gap, for a thread that the user has chosen to trace from now on. */
void hardware_enable_chosen(struct hardware_source *hardware, struct buffer *buffer);

/* drainer.c */

/* The function of `drainer`. Its argument is the hardware_source. */
void *hardware_run_drainer(void *context);

/* The caller of these two holds the lock. */
void hardware_drain_buffers(struct hardware_source *hardware);
void hardware_disable_buffers(struct hardware_source *hardware);
