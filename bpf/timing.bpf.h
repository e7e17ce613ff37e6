/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Times the calls of the trigger functions, and fires on a slow one or on entry. */
#pragma once

#include "bpf/aux_pause.bpf.h"
#include "bpf/capture.bpf.h"
#include "bpf/probes.bpf.h"
#include "bpf/stack.bpf.h"
#include "bpf/unwinding.bpf.h"

MAP(iptbpf_sites, LRU_HASH, struct code_site, __u64, SIZED_BY_LOADER);
MAP(iptbpf_latency, ARRAY, __u32, __u64, LATENCY_BUCKETS);
MAP(iptbpf_durations, ARRAY, __u32, struct duration_counts, SIZED_BY_LOADER);
MAP(iptbpf_longest, PERCPU_ARRAY, __u32, __u64, SIZED_BY_LOADER);

#define MAX_DEFERRED_HITS 256

/* By tid, from fire() until send_deferred_hit() at the end of the same program. */
MAP(iptbpf_deferred, HASH, __u32, struct deferred_hit, MAX_DEFERRED_HITS);

struct deferred_hit no_hit;

/* A thread's arrival at the start or the end of a call, by whatever kind of probe. */
struct call_event {
	const struct probe_hit *hit;
	const struct probe_role *role;
	__u64 function, return_address; /* only at the start */
};

static __always_inline struct call_key call_at(__u32 pid, __u64 slot)
{
	struct call_key key = { .pid = pid };

	key.fiber = find_running_fiber(&state.trigger_convention, &key.slot);
	key.slot = key.fiber ? key.slot - slot : slot;
	return key;
}

/*
 * `own_stack` says that the current task is the one that the hit is about. Timing a call and taking
 * a stack together need more than BPF's 512 bytes of stack, so a hit that gets one is only stored.
 */
static __always_inline void fire(struct trigger_message *hit, const struct call_key *call,
				 bool own_stack)
{
	const __u32 *tid = &hit->head.ids.tid;
	struct deferred_hit *deferred = NULL;

	/* A pause before the function's `ret` would cut the end of the call off its trace. */
	if (own_stack && (!hit->begin_ns || hit->has_returned))
		pause_pt(*tid);
	announce_hit(hit);
	if (has_feature(FEATURE_TRIGGER_STACKS) && own_stack &&
	    ring_fill_bytes() < settings.ring_bytes / 2) {
		if (!call)
			send_trigger_stack(NULL, hit->head.ids);
		else if (!bpf_map_update_elem(&iptbpf_deferred, tid, &no_hit, BPF_NOEXIST))
			deferred = bpf_map_lookup_elem(&iptbpf_deferred, tid);
	}
	if (!deferred) {
		send_hit(hit, call);
		return;
	}
	deferred->message = *hit;
	deferred->call = *call;
	__sync_fetch_and_add(&state.hits_deferred, 1);
}

/* Sends the stack and then the hit that fire() has stored for this thread, if any. */
static __noinline int send_deferred_hit(const struct probe_hit *probe)
{
	const struct deferred_hit *deferred =
		bpf_map_lookup_elem(&iptbpf_deferred, &probe->ids.tid);

	if (!has_feature(FEATURE_TRIGGER_STACKS) || !deferred)
		return 0;
	send_trigger_stack(NULL, probe->ids);
	send_hit(&deferred->message, &deferred->call);
	bpf_map_delete_elem(&iptbpf_deferred, &probe->ids.tid);
	__sync_fetch_and_add(&state.hits_deferred, -1);
	return 0;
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
	struct task_struct *task = typed_current_task();
	struct task_struct *leader = TYPED_POINTER(task, group_leader);
	struct code_site site = { .kind = kind, .address = address };

	site.process = TYPED_NUMBER(leader, start_time);
	if (has_feature(FEATURE_CATCH_UP)) /* which is left out if the kernel lacks the field */
		site.exec_count = TYPED_NUMBER(task, self_exec_id);
	return site;
}

/*
 * Reports each new return address. The loader knows a call on a stack by it, and places a probe
 * there if the function's own `ret`s do not serve; see loader/probes/exits.h.
 */
static __always_inline void learn_return_site(struct task_ids ids, __u64 address)
{
	struct code_site site = site_at(address, SITE_RETURN);
	struct site_message message = { .return_address = address };
	const __u64 unused = 0;

	if (bpf_map_lookup_elem(&iptbpf_sites, &site) ||
	    bpf_map_update_elem(&iptbpf_sites, &site, &unused, BPF_NOEXIST))
		return;
	message.head = message_head(MESSAGE_RETURN_SITE, sizeof(message), ids);
	send_message(MESSAGE_RETURN_SITE, &message, sizeof(message), SEND_AT_ONCE);
}

/* Makes the new call the one that is watched, unless the thread is inside one of that function. */
static __always_inline void watch_call(const struct call_key *key, struct probed_call *call)
{
	const struct probed_call *outer;
	struct call_key outer_key, *watched;
	bool is_inside;

	/* A fiber's stack moves, and it runs on any thread. */
	if (state.trigger_convention.has_fibers) {
		state.has_unwatched_calls = true;
		return;
	}
	/* If the first look finds a call unwound, the second is at the call around that. */
	is_inside =
		look_at_call_with(call->tid, HAS_RETURN_SLOT) ||
		(settings.has_several_triggers && look_at_call_with(call->tid, HAS_RETURN_SLOT));
	outer = outermost_call(call->tid, &outer_key);
	if (outer && is_inside) {
		call->outer_triggers = outer->outer_triggers | 1ULL << outer->trigger;
		call->is_inner = call->outer_triggers >> call->trigger & 1;
		if (call->is_inner)
			return;
		call->outer_slot = outer_key.slot;
	}
	if (outer)
		state.has_unwatched_calls = true;
	call->is_on_stack = call->is_outermost = true;
	/* In place, since replacing an entry of an LRU map takes two locks. */
	watched = bpf_map_lookup_elem(&iptbpf_outermost, &call->tid);
	if (watched)
		*watched = *key;
	else
		bpf_map_update_elem(&iptbpf_outermost, &call->tid, key, BPF_ANY);
}

/* When the return site of the call got its probe, if it follows an indirect call; else NULL. */
static __always_inline const __u64 *indirect_site_of(const struct probed_call *call)
{
	const struct code_site site = { .kind = SITE_INDIRECT, .address = call->return_address };

	return bpf_map_lookup_elem(&iptbpf_sites, &site);
}

/*
 * Whether `earlier`, which is open in the slot of the new `call`, has jumped to that. Behind an
 * indirect call without a probe, it may as well have returned unseen.
 */
static __always_inline bool is_tail_call(const struct probed_call *earlier,
					 const struct probed_call *call)
{
	const __u64 *probed_ns;

	if (!settings.has_several_triggers || earlier->trigger == call->trigger ||
	    earlier->return_address != call->return_address ||
	    !(state.tail_callers >> earlier->trigger & 1))
		return false;
	probed_ns = indirect_site_of(earlier);
	return probed_ns ? *probed_ns <= earlier->begin_ns :
			   follows_direct_call(call->return_address);
}

/* Counts a call, a span or a USDT probe's hit. Without --slower-than, that fires the trigger. */
static __always_inline void note_entry(struct pt_regs *registers, const struct call_event *event,
				       const struct call_key *key, __u8 trigger,
				       const struct trigger_mark *mark)
{
	__sync_fetch_and_add(&counts_of(trigger)->entered, 1);
	capture_values(key, false, mark);
	if (!settings.slower_than_ns && count_instant_hit())
		fire(&(struct trigger_message){ .head = message_head(MESSAGE_TRIGGER, 0,
								     event->hit->ids),
						.address = event->function,
						.trigger = trigger },
		     key, true);
}

static __always_inline void start_timing(const struct probe_hit *hit, const struct call_key *key,
					 struct probed_call *call)
{
	call->begin_cpu = bpf_get_smp_processor_id();
	call->begin_ns = call->seen_ns = bpf_ktime_get_ns();
	call->spent_ns = hit->spent_ns + call->begin_ns - hit->time_ns;
	bpf_map_update_elem(&iptbpf_calls, key, call, BPF_ANY);
}

/*
 * Whether the entry's probe has moved ahead while the thread was held up just behind the old one,
 * so that it now reaches the new probe in the same call.
 */
static __always_inline bool is_entered_again(const struct probed_call *earlier,
					     const struct probed_call *call)
{
	return earlier->has_stepped_entry && !call->has_stepped_entry &&
	       earlier->function == call->function &&
	       earlier->return_address == call->return_address;
}

static __always_inline int begin_call(struct pt_regs *registers, const struct call_event *event)
{
	struct task_ids ids = event->hit->ids;
	struct call_key key = call_at(ids.pid, slot_of(registers, event->role));
	struct probed_call *earlier, call = { .function = event->function,
					      .return_address = event->return_address,
					      .trigger = event->role->id,
					      .tid = ids.tid };

	if (!state.running)
		return 0;
	resume_pt_if_wanted(ids.tid);
	earlier = bpf_map_lookup_elem(&iptbpf_calls, &key);
	if (earlier && earlier->goes_on) {
		earlier->goes_on = false;
		return 0;
	}
	call.has_stepped_entry = event->hit->site && event->hit->site->is_stepped;
	if (call_is_open(earlier) && is_entered_again(earlier, &call)) {
		/* The clock starts anew, since a call that was abandoned there looks the same. */
		earlier->has_stepped_entry = false;
		earlier->begin_ns = earlier->seen_ns = event->hit->time_ns;
		earlier->spent_ns = event->hit->spent_ns;
		return 0;
	}
	if (call_is_open(earlier) && is_tail_call(earlier, &call)) {
		earlier->tail_calls += earlier->tail_calls < MAX_TAIL_CALLS;
		key.level = earlier->tail_calls;
		call.is_inner = true;
	} else if (call_is_open(earlier)) {
		note_call_unwound(&key, earlier);
	}
	__sync_fetch_and_add(&state.calls.entered, 1);
	learn_return_site(ids, call.return_address);
	if (has_feature(FEATURE_UNWOUND_CALLS) && !call.is_inner)
		watch_call(&key, &call);
	note_entry(registers, event, &key, call.trigger, NULL);
	start_timing(event->hit, &key, &call);
	return 0;
}

/* Around a jump to an entry: a loop, the way from "f" to "f.part.0", or back after a stack grew. */
static __always_inline void set_goes_on(struct pt_regs *registers, const struct call_event *event,
					bool goes_on)
{
	struct call_key key = call_at(event->hit->ids.pid, slot_of(registers, event->role));
	struct probed_call *call = bpf_map_lookup_elem(&iptbpf_calls, &key);

	if (call)
		call->goes_on = goes_on && state.running;
}

/* On the instruction by which "f" calls "f.part.0". */
static __always_inline void expect_part(struct pt_regs *registers, const struct call_event *event)
{
	struct call_key key = call_at(event->hit->ids.pid, slot_of(registers, event->role));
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

static __always_inline void count_duration(__u32 trigger, __u64 duration_ns)
{
	const __u32 bit = highest_bit(duration_ns);
	const __u32 shift = bit > DURATION_STEP_BITS ? bit - DURATION_STEP_BITS : 0;
	struct duration_counts *fine = bpf_map_lookup_elem(&iptbpf_durations, &trigger);
	__u64 *coarse = bpf_map_lookup_elem(&iptbpf_latency, &bit);
	__u64 *longest_ns = bpf_map_lookup_elem(&iptbpf_longest, &trigger);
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
	const __u64 *probed_ns = indirect_site_of(call);

	return probed_ns && call->begin_ns < *probed_ns;
}

/* A `ret` has no call. A thread that is younger than the recording may have been forked in one. */
static __always_inline void count_unmatched_return(const struct message *head, __u32 trigger)
{
	__sync_fetch_and_add(&state.calls.returns_unmatched, 1);
	if (has_feature(FEATURE_UNWOUND_CALLS) &&
	    PROBE_NUMBER(current_task(), start_time) < state.attached_ns &&
	    is_first_sight(head->ids.tid) && count_early_call(trigger, head->time_ns))
		__sync_fetch_and_add(&state.calls.early_returned, 1);
}

/* Whether the call that is open in the event's slot is the one that returns. */
static __always_inline bool is_returning(struct pt_regs *registers, const struct call_event *event,
					 const struct probed_call *call, bool has_returned)
{
	__u64 return_address;

	/* Other paths reach a shared site, and may find an abandoned call's slot as it was left. */
	if (has_returned)
		return !(event->role->is_shared && call->is_gone) &&
		       has_returned_here(registers, event->role, call->return_address);
	/* After an exception or longjmp, other calls have used the slot of the abandoned one. */
	return !read_return_address(&return_address, registers, registers->sp) &&
	       call->return_address == return_address;
}

/* Times one of the calls that end together with their tail-caller, whose snapshot shows them. */
static __always_inline void end_tail_call(struct call_key key, __u32 level, __u64 end_ns)
{
	const struct probed_call *call;

	key.level = level;
	call = bpf_map_lookup_elem(&iptbpf_calls, &key);
	if (!call)
		return;
	count_duration(call->trigger, end_ns - call->begin_ns);
	if (settings.slower_than_ns && end_ns - call->begin_ns > settings.slower_than_ns)
		__sync_fetch_and_add(&counts_of(call->trigger)->slow, 1);
	bpf_map_delete_elem(&iptbpf_calls, &key);
}

/* Counts a call or a span that has ended at the time of `hit`, and fires if it was slow. */
static __always_inline void finish_timing(const struct probe_hit *probe,
					  struct trigger_message *hit, const struct call_key *key,
					  struct probed_call *call)
{
	const __u64 duration_ns = hit->head.time_ns - call->begin_ns;

	if (call->is_stuck)
		__sync_fetch_and_add(&state.calls.stuck, -1);
	/* A coroutine may have begun it on another thread. Only a fiber has a uprobe account. */
	hit->probe_ns = call->tid == probe->ids.tid || (key->fiber && probe->site) ?
				probe->spent_ns - call->spent_ns :
				state.costs.emulated_ns;
	/* The entry's program was left out of the account if it was preempted. */
	if ((__s64)hit->probe_ns < 0)
		hit->probe_ns = state.costs.emulated_ns;
	if (hit->probe_ns > duration_ns)
		hit->probe_ns = duration_ns;
	__sync_fetch_and_add(&counts_of(call->trigger)->probe_ns, hit->probe_ns);
	count_duration(call->trigger, duration_ns);
	if (!settings.slower_than_ns || (duration_ns <= settings.slower_than_ns && !call->is_slow))
		return;
	if (count_slow_call(hit, key, call)) {
		capture_values(key, true, NULL);
		fire(hit, key, true);
	}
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
	struct call_key key = call_at(hit.head.ids.pid, slot_of(registers, event->role));
	struct probed_call call, *stored = bpf_map_lookup_elem(&iptbpf_calls, &key);

	if (!stored && event->role->is_shared)
		__sync_fetch_and_add(&state.costs.idle_hits, 1);
	else if (!stored && state.running && (!has_returned || state.trigger_lacks_rets))
		count_unmatched_return(&hit.head, event->role->id);
	if (!stored || !stored->begin_ns || !is_returning(registers, event, stored, has_returned))
		return 0;
	call = *stored;
	bpf_map_delete_elem(&iptbpf_calls, &key);
	call.seen_ns = hit.head.time_ns;
	if (!call.is_gone)
		watch_outer_call(&key, &call, true);
	if (hit.has_returned && is_older_than_site(&call))
		return 0;
	/* A call can seem gone and yet return, as where a runtime copies coroutines' stacks away.
	 */
	if (call.is_gone)
		__sync_fetch_and_add(&state.calls.unwound, -1);
	if (call.is_unsure)
		__sync_fetch_and_add(&state.calls.unsure, -1);
	for (__u32 level = 1; level <= MAX_TAIL_CALLS; level++)
		if (settings.has_several_triggers && level <= call.tail_calls)
			end_tail_call(key, level, hit.head.time_ns);
	finish_timing(event->hit, &hit, &key, &call);
	return 0;
}
