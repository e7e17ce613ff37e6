/* SPDX-License-Identifier: BSD-2-Clause */
/* Collects the events that a filter or another source gives, because sinks take them in batches. */
#pragma once

#include "decode/flow/event.h"

struct event_batch {
	struct event_sink next;
	int error; /* sticky: the first error of `next`, after which events are dropped */
	size_t count;
	struct event events[256];
};

/* Gives the collected events to `next`. Returns the batch's `error`. */
static inline int event_batch_flush(struct event_batch *batch)
{
	if (batch->count && !batch->error)
		batch->error = batch->next.take(batch->next.context, batch->events, batch->count);
	batch->count = 0;
	return batch->error;
}

/* Adds an event for the caller to fill in, before the batch is next used. */
static inline struct event *event_batch_next(struct event_batch *batch)
{
	if (batch->count == ARRAY_SIZE(batch->events))
		event_batch_flush(batch);
	return &batch->events[batch->count++];
}

/* Adds a copy of the event. Returns the copy, which may be changed until the batch is next used. */
static inline struct event *event_batch_add(struct event_batch *batch, const struct event *event)
{
	struct event *copy = event_batch_next(batch);

	*copy = *event;
	return copy;
}
