/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Times the calls of the trigger function, and fires on a slow one or on entry. */
#pragma once

#include "bpf/aux_pause.bpf.h"
#include "bpf/capture.bpf.h"
#include "bpf/probes.bpf.h"
#include "bpf/stack.bpf.h"
#include "bpf/unwinding.bpf.h"

#define GO_STACK_TOP_OFFSET 8 /* of stack.hi, in the runtime's g */

MAP(iptbpf_sites, LRU_HASH, struct code_site, __u64, SIZED_BY_LOADER);
MAP(iptbpf_latency, ARRAY, __u32, __u64, LATENCY_BUCKETS);
MAP(iptbpf_durations, ARRAY, __u32, struct duration_counts, 1);
MAP(iptbpf_longest, PERCPU_ARRAY, __u32, __u64, 1);

/* A thread's arrival at the start or the end of a call, by whatever kind of probe. */
struct call_event {
	const struct probe_hit *hit;
	const struct probe_role *role;
	__u64 function, return_address; /* only at the start */
};

/* Go moves stacks, and moves goroutines between threads. It keeps the current g in r14. */
static __always_inline struct call_key call_at(struct pt_regs *registers, __u32 pid, __u64 slot)
{
	struct call_key key = { .pid = pid, .slot = slot };
	__u64 top;

	if (state.trigger_in_go &&
	    !bpf_probe_read_user(&top, sizeof(top), (char *)registers->r14 + GO_STACK_TOP_OFFSET)) {
		key.goroutine = registers->r14;
		key.slot = top - slot;
	}
	return key;
}

/* Straight into the ring, because the timer may interrupt this and use the scratch space. */
static __always_inline void send_trigger_stack(void *context, struct task_ids ids)
{
	struct sample_space *space = bpf_ringbuf_reserve(&iptbpf_ring, sizeof(*space), 0);

	if (!space) {
		count_message(MESSAGE_SAMPLE, true);
	} else if (capture_stack(context, space, ids, SAMPLE_TRIGGER, false)) {
		bpf_ringbuf_submit(space, BPF_RB_NO_WAKEUP);
		count_message(MESSAGE_SAMPLE, false);
	} else {
		bpf_ringbuf_discard(space, BPF_RB_NO_WAKEUP);
	}
}

/* `own_stack` says that the current task is the one that the hit is about. */
static __always_inline void fire(void *context, struct trigger_message *hit,
				 const struct call_key *call, bool own_stack)
{
	/* A pause before the function's `ret` would cut the end of the call off its trace. */
	if (own_stack && (!hit->begin_ns || hit->has_returned))
		pause_pt(hit->head.ids.tid);
	announce_hit(hit);
	if (has_feature(FEATURE_TRIGGER_STACKS) && own_stack &&
	    ring_fill_bytes() < settings.ring_bytes / 2)
		send_trigger_stack(context, hit->head.ids);
	send_hit(hit, call);
}

/* Counts an entry or a signal, and returns whether to send it. A burst gets only one snapshot. */
static __always_inline bool count_instant_hit(void)
{
	bool was_armed = state.trigger_armed;

	__sync_fetch_and_add(&state.calls.instant_hits, 1);
	if (was_armed)
		state.trigger_armed = false;
	return was_armed;
}

static __always_inline struct code_site site_at(__u64 address, enum site_kind kind)
{
	struct task_struct *task = current_task();
	struct task_struct *leader = PROBE_POINTER(task, group_leader);
	struct code_site site = { .kind = kind, .address = address };

	site.process = PROBE_NUMBER(leader, start_time);
	if (has_feature(FEATURE_CATCH_UP)) /* which is left out if the kernel lacks the field */
		site.exec_count = PROBE_NUMBER(task, self_exec_id);
	return site;
}

/*
 * Reports each new return address. The loader knows a call on a stack by it, and places a probe
 * there if the function's own `ret`s do not serve; see loader/trigger/exits.h.
 */
static __always_inline void learn_return_site(struct task_ids ids, __u64 address)
{
	struct code_site site = site_at(address, SITE_RETURN);
	struct trigger_message message = { .return_address = address };
	const __u64 unused = 0;

	if (bpf_map_lookup_elem(&iptbpf_sites, &site) ||
	    bpf_map_update_elem(&iptbpf_sites, &site, &unused, BPF_NOEXIST))
		return;
	message.head = message_head(MESSAGE_RETURN_SITE, sizeof(message), ids);
	send_message(MESSAGE_RETURN_SITE, &message, sizeof(message), SEND_AT_ONCE);
}

/* Makes the new call its thread's outermost, unless the thread is inside another. */
static __always_inline void watch_call(const struct call_key *key, struct probed_call *call)
{
	struct call_key previous;

	/* A goroutine's stack moves, and it runs on any thread. */
	if (state.trigger_in_go) {
		state.has_unwatched_calls = true;
		return;
	}
	call->is_inner = look_at_call(call->tid);
	if (call->is_inner)
		return;
	if (outermost_call(call->tid, &previous))
		state.has_unwatched_calls = true;
	call->is_on_stack = call->is_outermost = true;
	bpf_map_update_elem(&iptbpf_outermost, &call->tid, key, BPF_ANY);
}

static __always_inline int begin_call(struct pt_regs *registers, const struct call_event *event)
{
	struct task_ids ids = event->hit->ids;
	struct call_key key = call_at(registers, ids.pid, slot_of(registers, event->role));
	struct probed_call *earlier, call = { .function = event->function,
					      .return_address = event->return_address,
					      .tid = ids.tid };

	if (!state.running)
		return 0;
	resume_pt_if_wanted(ids.tid);
	earlier = bpf_map_lookup_elem(&iptbpf_calls, &key);
	if (earlier && earlier->goes_on) {
		earlier->goes_on = false;
		return 0;
	}
	if (call_is_open(earlier))
		note_call_unwound(&key, earlier);
	__sync_fetch_and_add(&state.calls.entered, 1);
	learn_return_site(ids, call.return_address);
	if (has_feature(FEATURE_UNWOUND_CALLS))
		watch_call(&key, &call);
	capture_values(&key, false);
	if (!settings.slower_than_ns && count_instant_hit())
		fire(registers,
		     &(struct trigger_message){ .head = message_head(MESSAGE_TRIGGER, 0, ids),
						.address = call.function },
		     &key, true);
	call.begin_cpu = bpf_get_smp_processor_id();
	call.begin_ns = call.seen_ns = bpf_ktime_get_ns();
	call.spent_ns = event->hit->spent_ns + call.begin_ns - event->hit->time_ns;
	bpf_map_update_elem(&iptbpf_calls, &key, &call, BPF_ANY);
	return 0;
}

/* Around a jump to an entry: a loop, the way from "f" to "f.part.0", or Go's after a stack grew. */
static __always_inline void set_goes_on(struct pt_regs *registers, const struct call_event *event,
					bool goes_on)
{
	struct call_key key =
		call_at(registers, event->hit->ids.pid, slot_of(registers, event->role));
	struct probed_call *call = bpf_map_lookup_elem(&iptbpf_calls, &key);

	if (call)
		call->goes_on = goes_on && state.running;
}

/* On the instruction by which "f" calls "f.part.0". */
static __always_inline void expect_part(struct pt_regs *registers, const struct call_event *event)
{
	struct call_key key =
		call_at(registers, event->hit->ids.pid, slot_of(registers, event->role));
	struct probed_call call = { .goes_on = true };

	if (state.running)
		bpf_map_update_elem(&iptbpf_calls, &key, &call, BPF_ANY);
}

/* floor(log2(value)), without branches, which would give the verifier 64 paths to follow. */
static __always_inline __u32 highest_bit(__u64 value)
{
	__u32 bit = 0;

	for (__u32 step = 32; step; step /= 2) {
		__u64 negated = -(value >> step);
		__u32 shift;

		barrier_var(negated);
		shift = (__u32)(negated >> 63) * step;
		value >>= shift;
		bit += shift;
	}
	return bit;
}

static __always_inline void count_duration(__u64 duration_ns)
{
	const __u32 zero = 0, bit = highest_bit(duration_ns);
	const __u32 shift = bit > DURATION_STEP_BITS ? bit - DURATION_STEP_BITS : 0;
	struct duration_counts *fine = bpf_map_lookup_elem(&iptbpf_durations, &zero);
	__u64 *coarse = bpf_map_lookup_elem(&iptbpf_latency, &bit);
	__u64 *longest_ns = bpf_map_lookup_elem(&iptbpf_longest, &zero);
	__u64 bucket = (__u64)shift * DURATION_STEPS + (duration_ns >> shift);

	barrier_var(bucket);
	if (!fine || !coarse || !longest_ns || bucket >= DURATION_BUCKETS)
		return;
	if (duration_ns > *longest_ns)
		*longest_ns = duration_ns;
	__sync_fetch_and_add(coarse, 1);
	__sync_fetch_and_add(&fine->buckets[bucket], 1);
}

/*
 * An indirect call site leads to other functions too. If it had no probe yet when this call began,
 * the call may have returned unseen, and what returns now may be another.
 */
static __always_inline bool is_older_than_site(const struct probed_call *call)
{
	const struct code_site site = { .kind = SITE_INDIRECT, .address = call->return_address };
	const __u64 *probed_ns = bpf_map_lookup_elem(&iptbpf_sites, &site);

	return probed_ns && call->begin_ns < *probed_ns;
}

/* A `ret` has no call. A thread that is younger than the recording may have been forked in one. */
static __always_inline void count_unmatched_return(const struct message *head)
{
	__sync_fetch_and_add(&state.calls.returns_unmatched, 1);
	if (has_feature(FEATURE_UNWOUND_CALLS) &&
	    PROBE_NUMBER(current_task(), start_time) < state.attached_ns &&
	    is_first_sight(head->ids.tid) && count_early_call(head->time_ns))
		__sync_fetch_and_add(&state.calls.early_returned, 1);
}

/* Whether the call that is open in the event's slot is the one that returns. */
static __always_inline bool is_returning(struct pt_regs *registers, const struct call_event *event,
					 const struct probed_call *call, bool has_returned)
{
	__u64 return_address;

	if (has_returned)
		return has_returned_here(registers, event->role, call->return_address);
	/* After an exception or longjmp, other calls have used the slot of the abandoned one. */
	return !bpf_probe_read_user(&return_address, sizeof(return_address),
				    (void *)registers->sp) &&
	       call->return_address == return_address;
}

/* Times a call: at a `ret`, before that runs, or at a return site, where it `has_returned`. */
static __always_inline int end_call(struct pt_regs *registers, const struct call_event *event,
				    bool has_returned)
{
	struct trigger_message hit = {
		.head = message_head_at(MESSAGE_TRIGGER, 0, event->hit->ids,
					bpf_get_smp_processor_id(), event->hit->time_ns),
		.has_returned = has_returned,
	};
	struct call_key key = call_at(registers, hit.head.ids.pid, slot_of(registers, event->role));
	struct probed_call call, *stored = bpf_map_lookup_elem(&iptbpf_calls, &key);
	__u64 duration_ns;

	if (!stored && event->role->is_shared)
		__sync_fetch_and_add(&state.costs.idle_hits, 1);
	else if (!stored && state.running && (!has_returned || state.trigger_lacks_rets))
		count_unmatched_return(&hit.head);
	if (!stored || !stored->begin_ns || !is_returning(registers, event, stored, has_returned))
		return 0;
	call = *stored;
	bpf_map_delete_elem(&iptbpf_calls, &key);
	if (hit.has_returned && is_older_than_site(&call))
		return 0;
	/* A call can seem gone and yet return, as where a runtime copies coroutines' stacks away.
	 */
	if (call.is_gone)
		__sync_fetch_and_add(&state.calls.unwound, -1);
	if (call.is_unsure)
		__sync_fetch_and_add(&state.calls.unsure, -1);
	if (call.is_stuck)
		__sync_fetch_and_add(&state.calls.stuck, -1);
	duration_ns = hit.head.time_ns - call.begin_ns;
	count_duration(duration_ns);
	if (!settings.slower_than_ns || (duration_ns <= settings.slower_than_ns && !call.is_slow))
		return 0;
	if (count_slow_call(&hit, &key, &call)) {
		capture_values(&key, true);
		fire(registers, &hit, &key, true);
	}
	return 0;
}
