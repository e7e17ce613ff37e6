/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Notices that a call has ended without a return: by an exception, a longjmp, an exec or an exit.
 *
 * No probe marks those ends. So each thread's outermost call is looked at whenever BPF sees the
 * thread anyway: at a context switch, a timer sample, or the function's next call. The call ended
 * between the last look that found it on the stack and the first that did not.
 *
 * While that call is inside a call of another trigger, the inner one is watched in its place.
 */
#pragma once

#include "bpf/arch.bpf.h"
#include "bpf/calls.bpf.h"

/* A stack pointer that is further than this from a call's slot is taken to be on another stack. */
#define SAME_STACK_BYTES (8ULL << 20)
/* The same outside a thread's own stack, where those of coroutines may lie side by side. */
#define SAME_COROUTINE_BYTES (16ULL << 10)
#define MAIN_STACK_BYTES (128ULL << 20) /* the kernel leaves at least so much room for it */

/* By tid. The call may be over, and its key may have passed to another. */
__weak MAP(iptbpf_outermost, LRU_HASH, __u32, struct call_key, SIZED_BY_LOADER);

/* The thread's outermost open call, or NULL. Fills `key`. */
static __always_inline struct probed_call *outermost_call(__u32 tid, struct call_key *key)
{
	const struct call_key *stored = bpf_map_lookup_elem(&iptbpf_outermost, &tid);
	struct probed_call *call;

	if (!stored)
		return NULL;
	*key = *stored;
	call = bpf_map_lookup_elem(&iptbpf_calls, key);
	return call_is_open(call) && call->tid == tid ? call : NULL;
}

/* Whether the thread has reached no probe so far. It counts as having reached one afterwards. */
static __always_inline bool is_first_sight(__u32 tid)
{
	const struct call_key none = { 0 };

	return !bpf_map_update_elem(&iptbpf_outermost, &tid, &none, BPF_NOEXIST);
}

/* Counts a call that began before the recording, if it was slow even from then until `end_ns`. */
static __always_inline bool count_early_call(__u32 trigger, __u64 end_ns)
{
	if (end_ns <= state.attached_ns || end_ns - state.attached_ns <= settings.slower_than_ns)
		return false;
	__sync_fetch_and_add(&state.calls.entered, 1);
	__sync_fetch_and_add(&counts_of(trigger)->entered, 1);
	__sync_fetch_and_add(&state.calls.early, 1);
	return true;
}

/* Goes back to watching the call around `call`, which has returned or else has been unwound. */
static __always_inline void watch_outer_call(const struct call_key *key,
					     const struct probed_call *call, bool has_returned)
{
	const struct call_key outer_key = { .pid = key->pid, .slot = call->outer_slot };
	struct probed_call *outer;

	if (!settings.has_several_triggers || !call->outer_slot)
		return;
	outer = bpf_map_lookup_elem(&iptbpf_calls, &outer_key);
	if (!outer)
		return;
	/* What has unwound the inner call may have unwound this one too. */
	outer->is_on_stack = has_returned;
	outer->seen_ns = call->seen_ns;
	bpf_map_update_elem(&iptbpf_outermost, &call->tid, &outer_key, BPF_ANY);
}

static __always_inline void note_call_unwound(const struct call_key *key, struct probed_call *call)
{
	watch_outer_call(key, call, false);
	call->is_gone = true;
	__sync_fetch_and_add(&state.calls.unwound, 1);
	if (!settings.slower_than_ns || call->is_inner)
		return;
	if (call->is_slow || call->seen_ns - call->begin_ns > settings.slower_than_ns) {
		/* A stuck call that nothing has looked at keeps the snapshot that it has. */
		if (call->seen_ns != call->begin_ns)
			report_unreturned(key, call, CALL_UNWOUND, call->seen_ns);
	} else if (state.running && bpf_ktime_get_ns() - call->begin_ns > settings.slower_than_ns) {
		call->is_unsure = true;
		__sync_fetch_and_add(&state.calls.unsure, 1);
	}
}

/* The call's process has ended at `end_ns`, with the call still running. */
static __always_inline void note_call_cut_off(const struct call_key *key, struct probed_call *call,
					      __u64 end_ns)
{
	call->is_gone = true;
	/* A stuck call is reported again, since --keep=slowest ranks it by its whole length. */
	if (call->is_slow && !(call->is_stuck && call->is_on_stack))
		return;
	if (end_ns > call->begin_ns && end_ns - call->begin_ns > settings.slower_than_ns)
		report_unreturned(key, call, CALL_RUNNING, end_ns);
	else if (call->is_on_stack && !is_span(key))
		__sync_fetch_and_add(&state.calls.cut_off, 1);
}

enum call_place {
	CALL_IS_ON_STACK,
	CALL_IS_ELSEWHERE, /* the thread is on another stack, as a coroutine's */
	CALL_IS_GONE
};

/* How far from `slot` the current thread's stack pointer can be, and still be on that stack. */
static __always_inline __u64 stack_reach(__u64 slot)
{
	struct task_struct *task = current_task();
	/* The C libraries put a thread's control block just above its stack. */
	bool is_own_stack = task == PROBE_POINTER(task, group_leader) ?
				    PROBE_NUMBER(PROBE_POINTER(task, mm), start_stack) - slot <
					    MAIN_STACK_BYTES :
				    thread_pointer_of(task) - slot < SAME_STACK_BYTES;

	return is_own_stack ? SAME_STACK_BYTES : SAME_COROUTINE_BYTES;
}

/* Where the call is, judged by the current thread's registers and memory. */
static __always_inline enum call_place place_of(const struct call_key *key,
						const struct probed_call *call, bool seeks_address)
{
	struct pt_regs *registers = current_user_registers();
	__u64 sp = 0, ip = 0, reach = stack_reach(key->slot);

	bpf_probe_read_kernel(&sp, sizeof(sp), &registers->sp);
	bpf_probe_read_kernel(&ip, sizeof(ip), &registers->ip);
	/* At a probe on the call, which has yet to store the return address. */
	if (call->return_address - ip <= NATIVE_CALL_BYTES && sp == key->slot + sizeof(__u64))
		return CALL_IS_ON_STACK;
	if (seeks_address && is_call_gone(registers, key->slot, call->return_address))
		return CALL_IS_GONE;
	/* In the second case it has just returned, and the probe of its return site is to come. */
	if (key->slot - ENTRY_SLOT_OFFSET - sp < reach ||
	    ip - call->return_address <= PROBE_MAX_DISTANCE + 1)
		return CALL_IS_ON_STACK;
	return sp - key->slot < reach ? CALL_IS_GONE : CALL_IS_ELSEWHERE;
}

/* Looks at the outermost call of the current thread, `tid`. Returns whether it is inside one. */
static __always_inline bool look_at_call_with(__u32 tid, bool seeks_address)
{
	struct call_key key;
	struct probed_call *call = outermost_call(tid, &key);
	struct task_struct *task = current_task();
	enum call_place place;

	/* During exec the registers belong to one program and the memory to another. */
	if (!call || PROBE_NUMBER(task, in_execve))
		return false;
	place = place_of(&key, call, seeks_address);
	if (place == CALL_IS_GONE) {
		note_call_unwound(&key, call);
		return false;
	}
	call->is_on_stack = place == CALL_IS_ON_STACK;
	if (place == CALL_IS_ON_STACK)
		call->seen_ns = bpf_ktime_get_ns();
	return place == CALL_IS_ON_STACK;
}

static __always_inline bool look_at_call(__u32 tid)
{
	return look_at_call_with(tid, true);
}

/* The current thread, which had the id `tid`, has run exec. */
static __always_inline void end_call_at_exec(__u32 tid)
{
	struct call_key key;
	struct probed_call *call = outermost_call(tid, &key);

	if (call)
		note_call_unwound(&key, call);
}

/* The current thread exits: by itself, or with its whole process. */
static __always_inline void end_call_at_exit(__u32 tid)
{
	struct call_key key;
	struct probed_call *call = outermost_call(tid, &key);
	enum call_place place;

	if (!call)
		return;
	place = place_of(&key, call, true);
	if (place == CALL_IS_ON_STACK)
		call->seen_ns = bpf_ktime_get_ns();
	/* That system call ends only the calling thread. */
	if (place == CALL_IS_GONE ||
	    saved_system_call(current_user_registers()) == NATIVE_EXIT_CALL)
		note_call_unwound(&key, call);
	else
		note_call_cut_off(&key, call, bpf_ktime_get_ns());
}
