/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What the BPF programs and the loader share about the calls of the trigger functions. */
#pragma once

#include "include/messages.h"

#define MAX_TRIGGERS 64 /* a set of them is a __u64 */
#define NO_TRIGGER 0xff

/* How many further trigger functions one call can pass through by tail calls, and have timed. */
#define MAX_TAIL_CALLS 3
#define FIRST_SPAN_LEVEL (MAX_TAIL_CALLS + 1)

/* Names a call in progress, or a span of --until, whose `slot` is its tid outside a fiber. */
struct call_key {
	__u32 pid;
	__u32 level; /* N for the slot's Nth tail call; for a span, FIRST_SPAN_LEVEL + its trigger
		      */
	__u64 fiber; /* its address, or 0; see convention.h */
	__u64 slot; /* where the return address lies; in a fiber, how far below the stack's top */
};

struct probed_call {
	__u64 begin_ns; /* 0 if the function has only called a part of itself */
	__u64 seen_ns; /* when it was last seen on its thread's stack */
	__u64 spent_ns; /* what probes had cost its thread by `begin_ns` */
	__u64 function;
	__u64 return_address;
	__u64 outer_slot; /* of the watched call of another trigger, inside which it is; or 0 */
	__u64 outer_triggers; /* the set of those of all such calls */
	__u32 tid;
	bool goes_on; /* the next entry at this slot belongs to this call, and is no new one */
	bool is_inner; /* another call is the one to fire: an outer one, or its tail-caller */
	bool is_on_stack; /* its thread was inside it at the last look */
	bool is_gone; /* it counts as unwound; it stays here in case that proves wrong */
	bool is_unsure; /* it counts so too */
	bool is_slow; /* it has been reported */
	bool is_stuck; /* at first as running */
	bool is_outermost; /* it is known to be inside no watched call of its own function */
	__u16 begin_cpu;
	__u8 trigger;
	__u8 tail_calls : 7; /* how many further levels its slot has */
	__u8 has_stepped_entry : 1; /* the probe that began it is one that may move ahead */
};

/* A hit that waits for its stack. */
struct deferred_hit {
	struct trigger_message message;
	struct call_key call;
};

/* What the loader passes to iptbpf_stuck. */
struct stuck_call {
	struct call_key key;
	__u64 begin_ns;
	__u64 exit_ns; /* when its process ended, or 0 */
	__u64 early_tid, function, trigger; /* only for a call that began before the recording */
};

static inline bool call_is_open(const struct probed_call *call)
{
	return call && call->begin_ns && !call->is_gone;
}

#define LATENCY_BUCKETS 64 /* bucket N counts the calls of 2^N to 2^(N+1) - 1 ns */

/*
 * iptbpf_durations divides each power of two into DURATION_STEPS buckets. Below 2 * DURATION_STEPS
 * ns, a bucket's number is its duration.
 */
#define DURATION_STEP_BITS 6
#define DURATION_STEPS (1U << DURATION_STEP_BITS)
#define DURATION_BUCKETS ((64 - DURATION_STEP_BITS + 1) * DURATION_STEPS)

struct duration_counts {
	__u64 buckets[DURATION_BUCKETS];
};

#define CAPTURE_MAX_ITEMS 7
#define CAPTURE_RETURN 6 /* as a `source`; 0 to 5 are the arguments */
#define CAPTURE_TEXT_BYTES 256

enum capture_type {
	CAPTURE_NUMBER, /* all 64 bits, signed */
	CAPTURE_INT, /* the low 32 bits, signed */
	CAPTURE_HEX,
	CAPTURE_STRING
};

/* The items of --capture. */
struct capture_list {
	__u8 count;
	__u8 sources[CAPTURE_MAX_ITEMS];
	__u8 types[CAPTURE_MAX_ITEMS]; /* enum capture_type */
};

/* One for each item follows a TRIGGER message that is about a call. */
struct captured {
	__u64 number;
	bool has_number, has_text;
	char text[CAPTURE_TEXT_BYTES + 6]; /* what lies past the limit shows that there was more */
};

/* BPF's counts of calls and hits. Each call or hit counts once, however often it is reported. */
struct call_counts {
	__u64 entered; /* only calls, and no spans */
	__u64 unwound; /* found to be gone without a return */
	__u64 unsure; /* of those: not slow when last seen, but slow if it lasted until found */
	__u64 slow;
	__u64 stuck; /* of those: it was reported as running, and has not returned since */
	__u64 cut_off; /* its process ended during the call, before it was slow */
	__u64 early; /* of those entered: it began before the recording, and was slow within it */
	__u64 early_returned; /* of those: it returned, and so got no hit */
	__u64 instant_hits; /* entries and signals that fired */
	__u64 returns_unmatched; /* a `ret` whose call iptbpf_calls had evicted, or never held */
};

/* What is kept for each trigger apart, besides its entry in iptbpf_durations. */
struct trigger_counts {
	__u64 entered; /* calls, spans, or hits of a USDT probe */
	__u64 slow;
	__u64 probe_ns; /* the part of the timed calls that probes took */
	__u64 function_bytes; /* set by the loader: the size of the function's smallest clone */
};

/* Names a return site that has been reported, or one that follows an indirect call. */
struct code_site {
	__u64 process; /* its start time, which unlike its pid is never reused */
	__u32 exec_count;
	__u32 kind; /* enum site_kind */
	__u64 address;
};

enum site_kind {
	SITE_RETURN, /* its value means nothing */
	SITE_INDIRECT /* the loader's, for any process; the value is when it got its probe */
};
