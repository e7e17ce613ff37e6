/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A wait is a span in which a thread was off the CPU: first blocked, then runnable. These functions
 * fit waits between a thread's events, and put them into words.
 */
#pragma once

#include "decode/views/shared/selection.h"

/* Walks one thread's waits as its time advances. */
struct wait_cursor {
	const struct wait *next, *end; /* the waits that are left */
	/* When `next` begins, or TIME_NEVER. Until that time, callers need not ask the cursor. */
	uint64_t next_begin_ns;
	uint64_t returned_until_ns; /* how far wait_cursor_next() has returned a divided wait */
};

/*
 * A cursor at the thread's first wait. For a stepped trace it is empty, because the stepper causes
 * nearly all the waits there.
 */
struct wait_cursor wait_cursor_of(const struct trace *trace, const struct thread *thread);

/*
 * Adds the thread's runnable and blocked time between `from_ns` and `to_ns` to the two sums.
 * Successive calls must not go back in time.
 */
void wait_cursor_measure(struct wait_cursor *cursor, uint64_t from_ns, uint64_t to_ns,
			 uint64_t *runnable_ns, uint64_t *blocked_ns);

/*
 * Stores the next wait between two events of the thread, cut to fit between their times. Returns
 * false if there is no more.
 *
 * The clocks of PT and of the scheduler disagree a little, so the event at `to_ns` may seem to lie
 * inside a wait. Near the wait's start, the whole wait is left for a later call; near its end, the
 * rest is dropped. An event deep inside divides the wait in two.
 */
bool wait_cursor_next(struct wait_cursor *cursor, uint64_t from_ns, uint64_t to_ns,
		      struct wait *wait);

/* Cuts the wait to a span. Returns false if no time is left of it. */
bool wait_clip(struct wait *wait, uint64_t from_ns, uint64_t to_ns);

/* For how much of the selected time no wait is known, because switches were lost. */
uint64_t waits_lost_ns(const struct trace *trace, const struct selection *selection);

/* What the views say about a wait's blocked part. All but `verb` are NULL if unknown. */
struct wait_words {
	const char *verb; /* "blocked", or "stopped" by a signal or a debugger */
	const char *channel; /* the kernel function that it waited in, such as futex_wait; or its
				lock */
	char *entry; /* how it entered the kernel: its system call's name, or "a page fault" */
	const char *file; /* the file or socket that it waited for */
	char *waker; /* "NAME (tid N)", or a device, such as "a timer" */
	char *holder; /* "NAME (tid N)" of the thread that held its lock */
	char *kernel_stack, *user_stack; /* "a < b < c", innermost first */
};

/* The caller frees the result with wait_words_free(). */
struct wait_words wait_describe(const struct trace *trace, const struct wait *wait);
void wait_words_free(struct wait_words *words);

/* Only the `waker` of those words. The caller frees it. */
char *wait_describe_waker(const struct wait *wait);

/* The kernel's or the user's frames of any stack, as in wait_words. The caller frees the result. */
char *wait_stack_text(const struct trace *trace, const struct sample *stack, bool kernel);
