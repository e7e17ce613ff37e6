/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Encodes FXT records into memory. Each fxt_put function appends whole records to the buffer, and
 * cannot fail. Text is written as given, but cut at a whole UTF-8 character where a record has no
 * room for it.
 */
#pragma once

#include "common/fxt/format.h"
#include "common/memory.h"
#include "include/recording.h"

/* An ARRAY of words. Its owner writes them out, sets `count` to 0, and in the end frees it. */
struct fxt_buffer {
	uint64_t *items;
	size_t count, capacity;
};

/* A slot that fxt_put_string() has filled, or with slot 0, `text` itself. NULL is "". */
struct fxt_string {
	uint16_t slot;
	const char *text;
};

/* A slot that fxt_put_thread() has filled, or with slot 0, the ids themselves. */
struct fxt_thread {
	uint8_t slot;
	uint32_t pid, tid;
};

/* A named value. A record takes at most FXT_MAX_ARGUMENTS. */
struct fxt_argument {
	enum fxt_argument_type type;
	struct fxt_string name;
	uint64_t number; /* for every type but FXT_TEXT */
	const char *text; /* FXT_TEXT */
};

/* Something that happens on a thread: an instant, or one end of a span or an arrow. */
struct fxt_event {
	enum fxt_event_kind kind;
	uint64_t time_ns;
	struct fxt_thread thread;
	struct fxt_string category, name;
	const struct fxt_argument *arguments;
	size_t argument_count;
	uint64_t flow_id; /* only for an end of an arrow */
};

/* What a file begins with: the magic record, the provider's name, and a tick of 1 ns. */
void fxt_put_header(struct fxt_buffer *buffer);

/* These fill a slot, counted from 1, for the records that follow. A slot may be filled again. */
void fxt_put_string(struct fxt_buffer *buffer, uint16_t slot, const char *text);
void fxt_put_thread(struct fxt_buffer *buffer, struct fxt_thread thread);
void fxt_put_event(struct fxt_buffer *buffer, const struct fxt_event *event);

/* An event without arguments, whose thread and strings all have slots, is this and its time. */
static inline uint64_t fxt_slotted_header(enum fxt_event_kind kind, uint64_t thread,
					  uint64_t category, uint64_t name)
{
	return FXT_EVENT | 2 << 4 | kind << 16 | thread << 24 | category << 32 | name << 48;
}

/* As fxt_put_event(), and quicker, for such an event. */
static inline void fxt_put_slotted_event(struct fxt_buffer *buffer, enum fxt_event_kind kind,
					 uint64_t time_ns, uint64_t thread, uint64_t category,
					 uint64_t name)
{
	size_t first = buffer->count;

	array_reserve(buffer, first + 2);
	buffer->items[first] = fxt_slotted_header(kind, thread, category, name);
	buffer->items[first + 1] = time_ns;
	buffer->count = first + 2;
}

/* These give a process or a thread the name that viewers show. */
void fxt_put_process_name(struct fxt_buffer *buffer, uint32_t pid, const char *name);
void fxt_put_thread_name(struct fxt_buffer *buffer, uint32_t pid, uint32_t tid, const char *name);

/* Splits the payload over as many records as it takes. */
void fxt_put_blob(struct fxt_buffer *buffer, struct fxt_string name, enum fxt_blob_type type,
		  const void *payload, size_t size);

/* A context switch or a wakeup. */
struct fxt_scheduling {
	enum fxt_scheduling_kind kind;
	uint64_t time_ns;
	uint32_t cpu;
	uint32_t tid; /* the thread that leaves the CPU, or is woken */
	uint32_t state, next_tid; /* of a switch: the enum leave_state of `tid`, and who comes in */
	const struct fxt_argument *arguments;
	size_t argument_count;
};

void fxt_put_scheduling(struct fxt_buffer *buffer, const struct fxt_scheduling *scheduling);

/* The profiler records of a RECORD_MAPPING (module, then mmap) and of a RECORD_SAMPLE. */
void fxt_put_module(struct fxt_buffer *buffer, const struct record *mapping, const char *name);
void fxt_put_backtrace(struct fxt_buffer *buffer, const struct record *sample);
