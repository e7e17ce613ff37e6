/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The frame of each program that runs at a uprobe. It finds what the probed instruction stands for,
 * drops the hits of other processes and those that arrive twice, and charges the thread for the
 * hit.
 */
#pragma once

#include "bpf/convention.bpf.h"
#include "bpf/ring.bpf.h"
#include "bpf/tasks.bpf.h"

#define LONGEST_PROGRAM_NS 200000

struct repeat_key {
	__u32 tid, site;
};

__weak MAP(iptbpf_probes, ARRAY, __u32, struct probe_site, SIZED_BY_LOADER);
__weak MAP(iptbpf_places, HASH, struct probe_place, __u32, SIZED_BY_LOADER);
__weak MAP(iptbpf_repeats, LRU_HASH, struct repeat_key, __u32, SIZED_BY_LOADER);
__weak MAP(iptbpf_costs, LRU_HASH, __u32, struct thread_cost, SIZED_BY_LOADER);
/* Programs share such an array only if they are attached in the same way. */
__weak MAP(iptbpf_nowhere, PROG_ARRAY, __u32, __u32, 1);
__weak MAP(iptbpf_nowhere2, PROG_ARRAY, __u32, __u32, 1);

__weak struct thread_cost no_cost;

/* What a handler is told. The thread is a target's, but `state.running` may be false. */
struct probe_hit {
	const struct probe_site *site;
	struct task_ids ids;
	__u64 time_ns;
	__u64 spent_ns; /* what probes have cost the thread, or a trigger's fiber, by then */
};

/* The site's role for `point`, or NULL. */
static __always_inline const struct probe_role *role_at(const struct probe_hit *hit,
							enum probe_point point)
{
	return hit->site->roles[point].is_set ? &hit->site->roles[point] : NULL;
}

/* Where the call's return address lies, lay, or is about to be stored. */
static __always_inline __u64 slot_of(const struct pt_regs *registers, const struct probe_role *role)
{
	return registers->sp + role->slot_offset;
}

/*
 * At a return site: whether the open call at slot_of(), which has that return address, is what has
 * returned. After an exception or a longjmp, other calls have used the slot of the abandoned one.
 */
static __always_inline bool has_returned_here(const struct pt_regs *registers,
					      const struct probe_role *role, __u64 return_address)
{
	__u64 stored = return_address;

	if (role->checks_slot)
		read_return_address(&stored, registers, slot_of(registers, role));
	return stored == return_address && registers->ip - role->distance == return_address;
}

/*
 * From Linux 6.13 a uprobe's program may get one stack for each CPU, although it can be preempted,
 * and then two threads overwrite each other's variables. A program with a tail call keeps its
 * thread's own stack. The array stays empty, so the call does nothing.
 */
static __always_inline void stay_on_thread_stack(void *context, bool is_twin)
{
	bpf_tail_call(context, is_twin ? (void *)&iptbpf_nowhere2 : &iptbpf_nowhere, 0);
}

/* Without cookies, the twin has the links for all processes, which are newer than any other. */
static __always_inline __u64 cookie_of(struct pt_regs *registers, enum probe_owner owner,
				       bool is_twin)
{
	struct probe_place place = { .owner = owner };
	const __u32 *number;

	if (settings.has_cookies)
		return bpf_get_attach_cookie(registers);
	find_probed_place(registers->ip, &place.inode, &place.file_offset);
	number = bpf_map_lookup_elem(&iptbpf_places, &place);
	return (__u64)is_twin << COOKIE_LINK_SHIFT | (number ? *number : MAX_PROBE_SITES);
}

/*
 * Links cannot be exchanged in one step, so for a while an old and a new one both run the program.
 * The kernel runs the newer first, and so a thread that has once seen it can ignore the older.
 */
static __always_inline bool is_repeated(__u32 tid, __u64 cookie)
{
	const struct repeat_key key = { tid, (__u32)cookie };
	const __u32 link = cookie >> COOKIE_LINK_SHIFT;
	const __u32 *newest = bpf_map_lookup_elem(&iptbpf_repeats, &key);

	if (newest && *newest >= link)
		return *newest > link;
	bpf_map_update_elem(&iptbpf_repeats, &key, &link, BPF_ANY);
	return false;
}

/* Takes a hit with its ids and time. Returns NULL unless the thread is a target's. */
static __always_inline struct thread_cost *begin_charge(struct probe_hit *hit)
{
	struct thread_cost *cost;

	if (!is_targeted(hit->ids, target_of(hit->ids)))
		return NULL;
	cost = bpf_map_lookup_elem(&iptbpf_costs, &hit->ids.tid);
	if (!cost) {
		bpf_map_update_elem(&iptbpf_costs, &hit->ids.tid, &no_cost, BPF_NOEXIST);
		cost = bpf_map_lookup_elem(&iptbpf_costs, &hit->ids.tid);
	}
	if (cost)
		hit->spent_ns = cost->spent_ns;
	return cost;
}

/* Returns NULL for a hit that is to be ignored. Otherwise fills in `hit`. */
static __always_inline struct thread_cost *begin_hit(struct probe_hit *hit, __u64 cookie)
{
	const __u32 number = (__u32)cookie;

	hit->time_ns = bpf_ktime_get_ns();
	hit->ids = current_ids();
	hit->site = bpf_map_lookup_elem(&iptbpf_probes, &number);
	if (!hit->site || (hit->site->may_repeat && is_repeated(hit->ids.tid, cookie)))
		return NULL;
	return begin_charge(hit);
}

/* Not inlined, so that its message takes no room in the stack frame that the handler adds to. */
static __noinline __attribute__((unused)) int report_cost(const struct probe_hit *hit)
{
	struct message report = message_head_at(MESSAGE_PROBE_COST, sizeof(report), hit->ids,
						bpf_get_smp_processor_id(), hit->time_ns);

	send_message(MESSAGE_PROBE_COST, &report, sizeof(report), SEND_AT_ONCE);
	return 0;
}

/* Returns whether all threads together have just used up what --overhead has left them. */
static __always_inline bool charge_all_threads(__u64 hit_ns)
{
	if (!state.costs.report_at_ns)
		return false;
	__sync_fetch_and_add(&state.costs.spent_ns, hit_ns);
	if (state.costs.spent_ns < state.costs.report_at_ns)
		return false;
	state.costs.report_at_ns = ~0ULL;
	return true;
}

/* Tells the loader if the trigger's probes have taken more than their share for long enough. */
static __always_inline void charge_trigger(const struct probe_hit *hit, struct thread_cost *cost,
					   __u64 hit_ns)
{
	const __u64 now_ns = hit->time_ns;
	__u64 allowed_ns =
		(now_ns - cost->since_ns) / 256 * state.costs.share / (WHOLE_SHARE / 256);

	if (cost->trigger_ns - cost->trigger_before_ns <= allowed_ns ||
	    now_ns < state.costs.ignored_ns) {
		cost->since_ns = now_ns;
		cost->trigger_before_ns = cost->trigger_ns;
		cost->hits_before = cost->trigger_hits;
		allowed_ns = 0;
	}
	cost->trigger_ns += hit_ns;
	cost->trigger_hits++;
	cost->last_ns = now_ns;
	if (cost->trigger_ns - cost->trigger_before_ns >= allowed_ns + COST_ALLOWANCE_NS &&
	    now_ns - cost->reported_ns >= state.costs.report_interval_ns)
		cost->reported_ns = now_ns;
	if (!charge_all_threads(hit_ns) && cost->reported_ns != now_ns)
		return;
	report_cost(hit);
}

/*
 * Charges the thread for the program so far, and for `trap_ns` in the kernel, and returns the sum.
 * A program can be preempted, and the time that others then run is not the probe's.
 */
static __always_inline __u64 end_hit(const struct probe_hit *hit, struct thread_cost *cost,
				     enum probe_owner owner, __u64 trap_ns)
{
	const __u64 program_ns = bpf_ktime_get_ns() - hit->time_ns;
	const __u64 hit_ns = trap_ns + (program_ns < LONGEST_PROGRAM_NS ? program_ns : 0);

	cost->spent_ns += hit_ns;
	/* The probes in a runtime's scheduler are there for the trigger's sake. */
	if (owner == OWNER_TRIGGER || owner == OWNER_SCHEDULER)
		charge_trigger(hit, cost, hit_ns);
	return hit_ns;
}

/*
 * Fibers share threads and change them, so each has an account too, under a key that no tid is.
 * Returns its sum.
 */
static __noinline __attribute__((unused)) __u64 charge_fiber(__u64 hit_ns)
{
	const __u32 key = (__u32)(register_at(state.trigger_convention.fiber) >> 4) | 1U << 31;
	struct thread_cost *cost = bpf_map_lookup_elem(&iptbpf_costs, &key);

	if (cost)
		return cost->spent_ns += hit_ns;
	bpf_map_update_elem(&iptbpf_costs, &key, &no_cost, BPF_NOEXIST);
	return 0;
}

static __always_inline __u64 trap_cost_ns(const struct probe_site *site)
{
	return site->is_stepped ? state.costs.stepped_ns : state.costs.emulated_ns;
}

#define PROBE_VARIANT(name, owner, handler, is_twin)                                   \
	SEC("uprobe")                                                                  \
	int name(struct pt_regs *registers)                                            \
	{                                                                              \
		struct thread_cost *cost;                                              \
		struct probe_hit hit;                                                  \
		__u64 hit_ns;                                                          \
                                                                                       \
		stay_on_thread_stack(registers, is_twin);                              \
		cost = begin_hit(&hit, cookie_of(registers, owner, is_twin));          \
		if (!cost)                                                             \
			return 0;                                                      \
		if ((owner) == OWNER_TRIGGER && state.trigger_convention.has_fibers)   \
			hit.spent_ns = charge_fiber(0);                                \
		handler(registers, &hit);                                              \
		hit_ns = end_hit(&hit, cost, owner, trap_cost_ns(hit.site));           \
		if ((owner) != OWNER_SCHEDULER && state.trigger_convention.has_fibers) \
			charge_fiber(hit_ns);                                          \
		return 0;                                                              \
	}

/*
 * Defines the owner's program, which calls `handler(struct pt_regs *, const struct probe_hit *)`.
 * loader/bpf/uprobe_links.c explains its twin NAME_2, and loads that where it is needed.
 */
#define PROBE_PROGRAM(name, owner, handler)        \
	PROBE_VARIANT(name, owner, handler, false) \
	PROBE_VARIANT(name##_2, owner, handler, true)
