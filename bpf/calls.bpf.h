/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The open calls of the trigger functions, and how a hit is sent.
 *
 * A return probe replaces the return address on the stack, which breaks C++ exceptions and
 * other unwinders. So the loader probes the function's `ret` instructions instead, and a call is
 * known by the stack slot of its return address. That suits recursion, threads and coroutines.
 */
#pragma once

#include "bpf/ring.bpf.h"

struct value_key {
	struct call_key call;
	__u64 item;
};

/* Abandoned calls are never removed, so these maps evict their oldest entries. */
__weak MAP(iptbpf_calls, LRU_HASH, struct call_key, struct probed_call, SIZED_BY_LOADER);
__weak MAP(iptbpf_values, LRU_HASH, struct value_key, struct captured, SIZED_BY_LOADER);

static __always_inline struct trigger_counts *counts_of(__u32 trigger)
{
	return &state.triggers[trigger % MAX_TRIGGERS];
}

static __always_inline bool is_span(const struct call_key *key)
{
	return settings.has_marks && key->level >= FIRST_SPAN_LEVEL;
}

/* Gives the values that were captured at the call's entry. Any other is left empty. */
static __always_inline void copy_captured(struct captured *values, const struct call_key *call)
{
#pragma unroll
	for (int item = 0; item < CAPTURE_MAX_ITEMS; item++) {
		const struct value_key key = { *call, item };
		const struct captured *stored;

		if (item >= settings.capture.count)
			return;
		stored = bpf_map_lookup_elem(&iptbpf_values, &key);
		/* A read that fails, as one of NULL does, fills its destination with zeros. */
		bpf_probe_read_kernel(&values[item], sizeof(*values), stored);
	}
}

/* Has the loader freeze the PT buffers. Exactly one send_hit() must follow. */
static __always_inline void announce_hit(struct trigger_message *hit)
{
	__sync_fetch_and_add(&state.hits_sent, 1);
	ask_for_freeze(hit);
}

/* Sends a hit, with the captured values of `call`, which is NULL for a signal. */
static __always_inline void send_hit(const struct trigger_message *hit, const struct call_key *call)
{
	const __u32 size =
		sizeof(*hit) + (call ? settings.capture.count * sizeof(struct captured) : 0);
	struct trigger_message *message;

	message = bpf_ringbuf_reserve(&iptbpf_ring, size, 0);
	count_message(MESSAGE_TRIGGER, !message);
	if (!message)
		return;
	*message = *hit;
	message->head.size = size;
	if (call)
		copy_captured((struct captured *)(message + 1), call);
	bpf_ringbuf_submit(message, BPF_RB_FORCE_WAKEUP);
}

/*
 * Counts a slow call, which lasted until the time of `hit`, and completes that message. Returns
 * whether to send it. A call that was reported before is always sent, to correct its snapshot.
 */
static __always_inline bool count_slow_call(struct trigger_message *hit, const struct call_key *key,
					    struct probed_call *call)
{
	/*
	 * Of a recursion only the outermost watched call fires. A direct one returns into the
	 * function itself; the loader recognises an indirect one by its stack.
	 */
	if (!state.running ||
	    (!call->is_outermost &&
	     call->return_address - call->function < counts_of(call->trigger)->function_bytes))
		return false;
	hit->address = call->function;
	hit->trigger = call->trigger;
	hit->begin_ns = call->begin_ns;
	hit->begin_cpu = call->begin_cpu;
	hit->return_address = call->return_address;
	hit->fiber = key->fiber;
	hit->slot = key->slot;
	hit->was_on_stack = call->is_on_stack;
	hit->is_outermost = call->is_outermost;
	hit->is_update = call->is_slow;
	if (call->is_slow)
		return true;
	call->is_slow = true;
	__sync_fetch_and_add(&state.calls.slow, 1);
	__sync_fetch_and_add(&counts_of(call->trigger)->slow, 1);
	call->is_stuck = hit->ended == CALL_RUNNING;
	if (call->is_stuck)
		__sync_fetch_and_add(&state.calls.stuck, 1);
	return hit->head.time_ns - call->begin_ns > state.least_kept_ns;
}

/* Reports a slow call that has not returned, and lasted at least until `until_ns`. */
static __always_inline void report_unreturned(const struct call_key *key, struct probed_call *call,
					      enum call_end ended, __u64 until_ns)
{
	struct trigger_message hit = {
		.head = message_head(MESSAGE_TRIGGER, 0, (struct task_ids){ key->pid, call->tid }),
		.ended = ended,
	};

	hit.gone_ns = ended == CALL_UNWOUND ? hit.head.time_ns : 0;
	hit.head.time_ns = until_ns;
	if (!count_slow_call(&hit, key, call))
		return;
	announce_hit(&hit);
	send_hit(&hit, key);
}
