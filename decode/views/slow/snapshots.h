/* SPDX-License-Identifier: BSD-2-Clause */
/* Takes a view through the snapshots of its input, which is a session's folder or one snapshot. */
#pragma once

#include "decode/views/shared/span_set.h"
#include "decode/views/view.h"

struct snapshot {
	const struct view *view; /* of its trace, with the user's selection */
	const struct record *mark; /* its trigger record */
	uint32_t number; /* 0 if its folder has another name */
};

/* The trace's last trigger record, or NULL. */
const struct record *snapshot_find_mark(const struct trace *trace);

/* Whether the mark is of a slow call that fits the trace, and if so its thread. Else NULL. */
const struct thread *snapshot_slow_thread(const struct trace *trace, const struct record *mark);

/* Whether the input is the folder of a session that kept only its newest data, as triggers do. */
bool snapshots_are_session(const struct view *view);

/*
 * Calls `visit` for each snapshot, the last first, with one open at a time. One that cannot be used
 * is named in a warning, only once for each request, and left out. Returns 0, or the first error of
 * `visit`.
 */
int snapshots_visit(const struct view *view, int (*visit)(void *context, const struct snapshot *),
		    void *context);

/* A time in which a slow call had a thread. */
struct call_stay {
	const struct thread *thread;
	struct span span;
};

/* An ARRAY. */
struct call_stays {
	struct call_stay *items;
	size_t count, capacity;
};

/* Those of the mark's call, latest first. A thread's call has one. The caller frees the array. */
struct call_stays snapshot_call_stays(const struct trace *trace, const struct record *mark);
