/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The maps and globals of more than one program file. The linker merges the weak definitions. */
#pragma once

#include "bpf/compat.bpf.h"
#include "include/maps.h"

#define MAP(name, kind, key_type, value_type, entries) \
	struct {                                       \
		__uint(type, BPF_MAP_TYPE_##kind);     \
		__type(key, key_type);                 \
		__type(value, value_type);             \
		__uint(max_entries, entries);          \
	} name SEC(".maps")

/* A placeholder for `max_entries`; size_maps() in loader/bpf/load.c sets the real one. */
#define SIZED_BY_LOADER 1

extern struct probe_state state;

#define PLACE_WORDS 16

/* What the programs remember for each CPU. */
struct cpu_context {
	struct task_ids running; /* the thread on this CPU, or zeros if that is not traced */
	__u64 stack_budget_ns; /* the token bucket for the stacks of waits is full again then */
	__u64 backlog_budget_ns; /* likewise, for those that are taken while the loader is behind */
	__u32 wait_strata[256]; /* the sums of is_chosen() */
	__u64 place_words[PLACE_WORDS]; /* room for place_of_current() */
};

__weak struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096);
} iptbpf_ring SEC(".maps");

/* A freeze_request for each hit, so that a freeze need not queue behind samples. */
__weak struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096);
} iptbpf_hits SEC(".maps");

__weak MAP(iptbpf_stats, PERCPU_ARRAY, __u32, struct message_counts, 1);
__weak MAP(iptbpf_cpus, PERCPU_ARRAY, __u32, struct cpu_context, 1);
__weak MAP(iptbpf_targets, HASH, __u32, struct target_info, MAX_PROCESSES);
/* The tids that are traced in a target with `chosen_threads_only`. */
__weak MAP(iptbpf_threads, HASH, __u32, bool, MAX_PROCESSES / 2);

/*
 * `settings` is constant by the time of loading, so the verifier drops the code of a feature that
 * is off, and that code may use fields and helpers that the kernel lacks.
 */
static __always_inline bool has_feature(enum feature feature)
{
	return settings.features & FEATURE_BIT(feature);
}

static __always_inline struct cpu_context *this_cpu(void)
{
	__u32 zero = 0;

	return bpf_map_lookup_elem(&iptbpf_cpus, &zero);
}
