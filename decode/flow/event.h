/* SPDX-License-Identifier: BSD-2-Clause */
/* The events that the flow gives to the views. A view needs to know nothing of PT. */
#pragma once

#include "decode/flow/call_list.h"
#include "decode/flow/call_sums.h"

enum event_kind {
	EVENT_ENTER, /* a frame opens */
	EVENT_LEAVE, /* the innermost frame closes */
	EVENT_INSTRUCTION,
	EVENT_PTWRITE, /* the program wrote a value into the trace */
	EVENT_GAP, /* trace is missing; the thread's frames were closed just before */
	EVENT_ERROR, /* trace could not be decoded; the frames were closed just before */
	/*
	 * The innermost frame made whole calls, in which the thread never waited. With FLOW_LISTS,
	 * it has a `list`. With FLOW_SUMS, it has `sums`, unless the last sums included its calls.
	 */
	EVENT_CALLS,
};

enum event_flags {
	EVENT_TAIL_CALL = 1 << 0, /* ENTER: by a jump */
	EVENT_SIGNAL = 1 << 1, /* ENTER: a signal handler, or an interrupt */
	EVENT_NOT_CALLED = 1 << 2, /* ENTER: the frame was open already, so this is no call */
	EVENT_INFERRED = 1 << 3, /* ENTER, with NOT_CALLED: known only from a BPF stack */
	EVENT_CUT = 1 << 4, /* LEAVE: closed by a gap, a coroutine switch or the end */
	EVENT_UNWOUND = 1 << 5, /* LEAVE: skipped by longjmp or an exception */
	EVENT_RESUMED = 1 << 6, /* LEAVE: it began before its ENTER, and `whole_ns` is known */
};

/* Where and why, for a gap or an error. It is valid only until the sink's `take` returns. */
struct gap_or_error {
	const char *reason; /* static text for the user */
	const struct stream *stream;
	uint64_t offset; /* in the stream, in bytes */
	uint64_t end_ns; /* when trace resumed, or the event's own time if that is unknown */
	bool is_overflow; /* the trace came too fast, for the CPU itself or for the buffer */
};

/*
 * A thread's events come in order, its time never runs backwards, and every ENTER gets its LEAVE.
 * Threads interleave in no promised way, but in the same way for every engine and -j.
 */
struct event {
	uint64_t time_ns;
	const struct thread *thread; /* NULL only for a gap or error that hit no known thread */
	union {
		uint64_t instructions; /* that the thread had run before this event */
		uint64_t probe_ns; /* in timed calls: what probes had cost it by then */
	};
	union {
		const struct function *function; /* ENTER, LEAVE */
		const struct space *space; /* INSTRUCTION, PTWRITE: the one that holds `address` */
		const struct gap_or_error *gap_or_error; /* GAP, ERROR */
		const struct call_sums *sums; /* CALLS: valid until the sink's `take` returns */
		const struct call_list *list; /* CALLS: likewise */
	};
	union {
		uint64_t address; /* INSTRUCTION, PTWRITE (0 if it is not known), ERROR */
		uint64_t callee_instructions; /* CALLS, with FLOW_SUMS: of all together */
	};
	union {
		uint64_t payload; /* PTWRITE: its operand */
		uint64_t callee_ns; /* CALLS, with FLOW_SUMS: of all together */
		uint64_t whole_ns; /* LEAVE, with EVENT_RESUMED: the call's duration */
		uint64_t mode; /* INSTRUCTION: the CPU's execution mode, as 16, 32 or 64 */
	};
	uint32_t depth; /* ENTER, LEAVE, and the caller of CALLS: 1 for an outermost frame */
	uint16_t cpu; /* EVENT_NO_CPU if unknown */
	uint8_t kind; /* enum event_kind */
	uint8_t flags; /* enum event_flags */
};

#define EVENT_NO_CPU UINT16_MAX

/*
 * `take` gets the events in batches, which it must not keep. It returns 0, or a negative errno that
 * ends the decoding.
 */
struct event_sink {
	int (*take)(void *context, const struct event *events, size_t count);
	void *context; /* passed to `take` */
};
