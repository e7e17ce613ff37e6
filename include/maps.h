/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The state that the BPF programs share with the loader, and that bpftool shows. */
#pragma once

#include "include/messages.h"

#define MAX_PROCESSES 32768
#define LATENCY_BUCKETS 64 /* bucket N counts the calls of 2^N to 2^(N+1) - 1 ns */

/* Fixed before loading, so the verifier drops the code that they rule out. */
struct probe_settings {
	__u64 ring_bytes;
	__u64 switch_stack_interval_ns; /* the mean, on one CPU; 0 for no stacks at switch-out */
	__u64 slower_than_ns; /* 0: a call fires the trigger as it is entered */
	__u64 trigger_signals; /* bit N - 1 stands for signal N */
	__u32 depth;
	bool system_wide;
	bool nested_pids; /* the loader is not in the initial pid namespace */
	bool kernel_frames;
	bool copy_stacks;
};

struct probe_state {
	__u64 direct_map_base; /* 0 until found */
	__u64 pid_namespace;
	__u32 pid_level;
	bool running; /* lifecycle and stops are sent regardless */
	bool has_targets;
	bool list_every_task;

	bool trigger_armed;
	bool trigger_in_go;
	bool learn_return_sites;
	__u8 reserved[6];
	__u64 trigger_function_bytes;
	__u64 trigger_entry_offset; /* of the probe in the function */
	__u64 calls_entered;
	__u64 hits_sent, hits_skipped;
};

/* iptbpf_procs, by pid */
struct process_info {
	__u64 cr3;
	__u64 start_ns;
	char comm[COMM_BYTES];
};

/* iptbpf_targets, by pid */
struct target_info {
	__s32 stopped_threads;
	bool stopped;
	bool chosen_threads_only; /* those in iptbpf_threads, and no children */
	bool awaits_exec; /* it is still a copy of the loader */
	__u8 reserved;
};

/* `emitted` includes `dropped`. */
struct message_count {
	__u64 emitted, dropped;
};

/* iptbpf_stats, for each CPU, in the order of enum message_kind */
struct message_counts {
	struct message_count fork, exec, exit, sched_switch, wakeup, sample, pause, resume, trigger,
		return_site;
};

_Static_assert(sizeof(struct message_counts) == MESSAGE_KIND_COUNT * sizeof(struct message_count),
	       "a kind lacks its count");
