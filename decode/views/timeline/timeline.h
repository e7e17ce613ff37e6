/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The timeline is an FXT file for Perfetto, in which each thread is a row and each call a slice.
 * That is Perfetto's word for a bar on a row; the model's `struct slice` is a thread's time on a
 * CPU.
 *
 * view_timeline() in timeline.c has the parts drawn one after another: processes.c, scheduling.c,
 * samples.c, marks.c and threads.c, for which size_limit.c chooses what to leave out. Each
 * appends records to one buffer, which spooler.c writes out. Perfetto sorts by time, so the parts
 * need not be merged. This header is private to those files.
 */
#pragma once

#include "decode/views/timeline/spooler.h"
#include "decode/views/view.h"

/* Perfetto drops slices that nest deeper than 254. Waits and marks need the last few levels. */
#define TIMELINE_MAX_DEPTH 250
#define TIMELINE_MAX_PTWRITES 500000

/* An event's category. The value is also the slot of its name in FXT's string table. */
enum category {
	CATEGORY_CALL = 1,
	CATEGORY_ONGOING, /* a frame whose call was not seen */
	CATEGORY_INFERRED, /* likewise, and known only from a sampled stack */
	CATEGORY_WAIT,
	CATEGORY_GAP,
	CATEGORY_ERROR,
	CATEGORY_LOSS,
	CATEGORY_PAUSE,
	CATEGORY_MARK, /* a fork, exec or exit, or another single fact */
	CATEGORY_TRIGGER,
	CATEGORY_PTWRITE,
	CATEGORY_WAKEUP, /* a thread ends the wait of another; also the arrow between them */
	CATEGORY_END
};

/*
 * A row for spans that belong to no thread, such as pauses. FXT has rows only for threads, so the
 * row gets a synthetic tid.
 */
struct timeline_row {
	struct fxt_thread ids; /* zero until timeline_open_row() */
	uint64_t end_ns; /* of its last span */
};

/* A timeline that is being written. */
struct timeline {
	const struct view *view;
	struct spooler *spooler;
	struct fxt_buffer buffer; /* records that are not yet written out */
	uint64_t min_wait_ns; /* shorter waits are left out */
	uint32_t row_count; /* of synthetic rows so far */
	struct timeline_row *stream_rows; /* by stream index */
	uint64_t arrows; /* so far; each needs a number of its own */
	uint64_t turns_examined; /* to name the holders of runnable times */
	uint64_t waits_without_holders; /* since that sum reached its limit */
	uint64_t calls, too_deep_calls, ptwrites, samples; /* counted for the closing messages */
};

/* Flushes a large buffer, and then returns -EIO if the output has failed. Otherwise returns 0. */
int timeline_flush_if_full(struct timeline *timeline);

/*
 * Gives the row its ids and its name, unless it has them. The row appears under `process`, or under
 * a synthetic process "iptbpf" for NULL.
 */
void timeline_open_row(struct timeline *timeline, struct timeline_row *row,
		       const struct process *process, const char *name);

/* The open row for those gaps and errors of a stream that belong to no known thread. */
struct timeline_row *timeline_stream_row(struct timeline *timeline, const struct stream *stream);

/*
 * Draws `event` on an open row, from its time to `end_ns`. The span is cut to the trace and to the
 * selected time, and begins no earlier than the row's previous span ends.
 */
void timeline_put_span(struct timeline *timeline, struct timeline_row *row, struct fxt_event event,
		       uint64_t end_ns);

/* Decodes the PT, and draws calls, waits, gaps and errors. Returns 0, or -EIO if output fails. */
int timeline_put_threads(struct timeline *timeline);

/* For threads.c: draws a wait on its thread's row, and an arrow from its waker's row. */
void timeline_put_wait(struct timeline *timeline, const struct thread *thread,
		       const struct wait *wait);

/* The other parts. They leave a failed write to be found when the output is closed. */
void timeline_put_processes(struct timeline *timeline);
void timeline_put_scheduling(struct timeline *timeline);
void timeline_put_samples(struct timeline *timeline);
void timeline_put_marks(struct timeline *timeline);

/*
 * Gives `sink` the view's events, less the calls that are too short for the size limit. Logs that
 * cutoff, if it is not the user's. Returns 0, or the sink's error.
 */
int timeline_run_calls(const struct view *view, const struct event_sink *sink);

/* The duration below which waits are left out, which is logged likewise. 0 keeps all. */
uint64_t timeline_choose_min_wait(const struct view *view);

static inline struct fxt_thread timeline_ids(const struct thread *thread)
{
	return (struct fxt_thread){ .pid = thread->process->pid, .tid = thread->tid };
}

/* Arguments of an event, which Perfetto shows in its details. */
static inline struct fxt_argument timeline_text(const char *name, const char *text)
{
	return (struct fxt_argument){ .type = FXT_TEXT, .name.text = name, .text = text };
}

static inline struct fxt_argument timeline_number(const char *name, enum fxt_argument_type type,
						  uint64_t number)
{
	return (struct fxt_argument){ .type = type, .name.text = name, .number = number };
}
