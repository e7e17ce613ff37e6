// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Sends the entries and exits of the functions of --calls. The loader pairs them. It cannot read
 * the stack in time, so this remembers each thread's innermost entries, to say which of their
 * return addresses have been overwritten: those calls were left by an exception or a longjmp.
 */
#include "bpf/probes.bpf.h"
#include "bpf/unwinding.bpf.h"
#include "include/call_message.h"

#define KEPT_ENTRIES 16 /* a power of two */
#define CHECKED_ENTRIES 3 /* so many must be intact before those further out are trusted */
#define TOP_SLOT (1ULL << 62) /* the slot that stands for the top of a fiber's stack */
/* The loader is woken whenever these probes have cost a thread so much, to keep to the budget. */
#define WAKING_COST_NS 1000000
#define MAX_PROGRAM_NS 5000
#define MAX_LOST_NS 4000000000U /* so that it fits its 32 bits */

struct kept_entry {
	__u64 slot, return_address;
};

struct thread_entries {
	struct kept_entry ring[KEPT_ENTRIES];
	struct call_message message; /* the one that is being built */
	__u64 slot_base; /* from a slot to its address */
	__u64 fiber; /* whose entries these are */
	__u32 top, count; /* the newest entry's index, and how many are valid */
	__u32 unreported_ns; /* the cost since it last woke the loader */
	__u32 lost_ns; /* the cost of the messages that were dropped since the last was sent */
	bool has_lost;
};

MAP(iptbpf_entries, LRU_HASH, __u32, struct thread_entries, SIZED_BY_LOADER);
/* The return addresses that have been seen. A new one may need a probe before its call returns. */
MAP(iptbpf_callers, LRU_HASH, __u64, bool, SIZED_BY_LOADER);

__u8 no_entries[sizeof(struct thread_entries)];

/* Forgets the entries at `slot` and below. */
static __always_inline void pop_entries(struct thread_entries *thread, __u64 slot)
{
	for (int i = 0; i < KEPT_ENTRIES; i++) {
		if (!thread->count || thread->ring[thread->top % KEPT_ENTRIES].slot > slot)
			return;
		thread->top--;
		thread->count--;
	}
}

static __always_inline void find_gone_slot(struct thread_entries *thread)
{
	const struct pt_regs *saved = current_user_registers();
	int unchecked = CHECKED_ENTRIES;

	for (__u32 i = 0; i < KEPT_ENTRIES && i < thread->count && unchecked; i++) {
		const struct kept_entry *entry = &thread->ring[(thread->top - i) % KEPT_ENTRIES];

		unchecked--;
		if (!is_call_gone(saved, thread->slot_base + entry->slot, entry->return_address))
			continue;
		thread->message.gone_slot = entry->slot;
		unchecked = CHECKED_ENTRIES;
	}
}

/* How long the program has run. More than MAX_PROGRAM_NS means a preemption, or an interrupt. */
static __always_inline __u32 program_ns(__u64 begin_ns)
{
	__u64 ns = bpf_ktime_get_ns() - begin_ns;

	return ns < MAX_PROGRAM_NS ? ns : MAX_PROGRAM_NS;
}

/* Completes and sends the thread's message. It is global, so that it is verified only once. */
__noinline int send_call_step(__u32 tid)
{
	struct thread_entries *thread;
	struct call_message *message;
	const bool seen = true;
	bool is_urgent = false;

	thread = has_feature(FEATURE_TIMED_CALLS) ? bpf_map_lookup_elem(&iptbpf_entries, &tid) :
						    NULL;
	if (!thread)
		return 0;
	message = &thread->message;
	if (message->step <= STEP_RETURN_SITE || message->step == STEP_THROW)
		pop_entries(thread, message->slot);
	if (message->step == STEP_ENTRY || message->step == STEP_THROW)
		find_gone_slot(thread);
	pop_entries(thread, message->gone_slot);
	if (message->step == STEP_ENTRY) {
		thread->ring[++thread->top % KEPT_ENTRIES] =
			(struct kept_entry){ message->slot, message->return_address };
		thread->count += thread->count < KEPT_ENTRIES;
		if (!bpf_map_lookup_elem(&iptbpf_callers, &message->return_address))
			is_urgent = !bpf_map_update_elem(&iptbpf_callers, &message->return_address,
							 &seen, BPF_NOEXIST);
	}
	if (message->cost_ns)
		message->cost_ns += program_ns(message->head.time_ns);
	thread->unreported_ns += message->cost_ns;
	if (thread->unreported_ns >= WAKING_COST_NS) {
		thread->unreported_ns = 0;
		is_urgent = true;
	}
	message->follows_loss = thread->has_lost;
	if (thread->lost_ns < MAX_LOST_NS)
		thread->lost_ns += message->cost_ns;
	message->cost_ns = thread->lost_ns;
	thread->has_lost = !send_message(MESSAGE_CALL, message, sizeof(*message),
					 is_urgent ? SEND_BULK_AT_ONCE : SEND_BULK);
	if (!thread->has_lost)
		thread->lost_ns = 0;
	message->cost_ns = 0;
	return 0;
}

/* Fills in which stack the call is on, and where. */
static __always_inline void locate_call(struct pt_regs *registers, struct thread_entries *thread,
					const struct probe_role *role)
{
	struct call_message *message = &thread->message;
	const __u32 number = (role->id >> TIMED_INDEX_BITS) % MAX_CONVENTIONS;
	const __u64 address = slot_of(registers, role);

	message->fiber = find_running_fiber(&state.timed_conventions[number], &thread->slot_base);
	thread->slot_base = message->fiber ? thread->slot_base - TOP_SLOT : 0;
	if (thread->fiber != message->fiber)
		thread->count = 0;
	thread->fiber = message->fiber;
	message->slot = address - thread->slot_base;
	message->is_on_own_stack = !message->fiber && stack_reach(address) == SAME_STACK_BYTES;
}

static __always_inline void take_role(struct pt_regs *registers, const struct probe_hit *hit,
				      struct thread_entries *thread, enum probe_point point,
				      enum call_step step)
{
	const struct probe_role *role = role_at(hit, point);
	struct call_message *message = &thread->message;

	if (!role)
		return;
	locate_call(registers, thread, role);
	message->step = step;
	message->id = TIMED_INDEX(role->id);
	message->gone_slot = 0;
	message->is_shared_site = point == PROBE_RETURN_SITE && role->is_shared;
	message->function = registers->ip - role->distance;
	if (point == PROBE_CALL) {
		message->return_address = registers->ip + role->distance;
		message->function = message->return_address + hit->site->callee_distance;
	} else if (point == PROBE_RETURN_SITE) {
		message->return_address = has_returned_here(registers, role, message->function) ?
						  message->function :
						  0;
	} else {
		read_return_address(&message->return_address, registers, slot_of(registers, role));
	}
	send_call_step(hit->ids.tid);
}

static __always_inline void take_hit(struct pt_regs *registers, const struct probe_hit *hit)
{
	struct thread_entries *thread = bpf_map_lookup_elem(&iptbpf_entries, &hit->ids.tid);

	if (!state.running)
		return;
	if (!thread) {
		bpf_map_update_elem(&iptbpf_entries, &hit->ids.tid, no_entries, BPF_NOEXIST);
		thread = bpf_map_lookup_elem(&iptbpf_entries, &hit->ids.tid);
	}
	if (!thread) {
		count_message(MESSAGE_CALL, true);
		return;
	}
	thread->message.head = message_head_at(MESSAGE_CALL, sizeof(thread->message), hit->ids,
					       bpf_get_smp_processor_id(), hit->time_ns);
	thread->message.spent_ns = hit->spent_ns;
	thread->message.cost_ns =
		hit->site->is_stepped ? state.costs.stepped_ns : state.costs.emulated_ns;
	take_role(registers, hit, thread, PROBE_RETURN_SITE, STEP_RETURN_SITE);
	take_role(registers, hit, thread, PROBE_JUMP_NOT_TAKEN, STEP_JUMP_NOT_TAKEN);
	take_role(registers, hit, thread, PROBE_ENTRY, STEP_ENTRY);
	take_role(registers, hit, thread, PROBE_MARK, STEP_THROW);
	take_role(registers, hit, thread, PROBE_RETURN, STEP_RET);
	take_role(registers, hit, thread, PROBE_JUMP_TO_ENTRY, STEP_JUMP_TO_ENTRY);
	take_role(registers, hit, thread, PROBE_CALL_OF_PART, STEP_CALL_OF_PART);
	take_role(registers, hit, thread, PROBE_CALL, STEP_ENTRY);
}

PROBE_PROGRAM(iptbpf_time, OWNER_CALLS, take_hit)
