/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The state that the BPF programs share with the loader, and that bpftool shows. */
#pragma once

#include "include/calls.h"
#include "include/convention.h"
#include "include/messages.h"
#include "include/probes.h"

#define MAX_PROCESSES 32768
#define MAX_BREAKPOINTS 4 /* the debug registers of an x86 CPU; most arm64 ones have 6 */

/*
 * What the programs can do, in parts that a kernel may or may not allow. loader/bpf/load.c has
 * their table. They are tried in this order, so a feature comes after those that it needs.
 */
enum feature {
	FEATURE_TASKS, /* births, execs, exits, and the list of tasks */
	FEATURE_NESTED_PIDS, /* ids of the loader's pid namespace, where that is not the first */
	FEATURE_CR3S,
	FEATURE_COMMAND_LINES, /* at each exec */
	FEATURE_SWITCHES, /* also when a target stops and resumes */
	FEATURE_CATCH_UP, /* a switch reports the exec or exit whose own program was skipped */
	FEATURE_WAKEUPS,
	FEATURE_CGROUP_FREEZER, /* a frozen cgroup counts as stopped */
	FEATURE_SAMPLES,
	FEATURE_CALL_TRIGGER,
	FEATURE_UNWOUND_CALLS,
	FEATURE_STUCK_CALLS,
	FEATURE_TIMED_CALLS,
	FEATURE_FIBERS, /* probes in the scheduler of a runtime whose calls are timed */
	FEATURE_SIGNAL_TRIGGER,
	FEATURE_WAIT_STACKS,
	FEATURE_LONG_WAITS, /* a stack is taken as its wait ends, and every long wait gets one */
	FEATURE_OPEN_WAITS, /* the stacks of threads that are waiting can be listed */
	FEATURE_WAIT_FILES,
	FEATURE_WAKEUP_SOURCES, /* a wakeup whose waker is in doubt comes with its kernel frames */
	FEATURE_WAKER_STACKS,
	FEATURE_RUN_QUEUES, /* who has the CPU that a traced thread waits for */
	FEATURE_THROTTLES,
	FEATURE_TRIGGER_STACKS,
	FEATURE_STACK_COPIES, /* a stack comes with its contents, for unwinding by DWARF */
	FEATURE_INTERPRETERS, /* a stack comes with its interpreted frames */
	FEATURE_COUNT
};

/* A set of features is a __u32 of these. */
#define FEATURE_BIT(feature) (1U << (feature))

#define SYSTEM_CALL_LIMIT 512 /* above the number of every call that has a file_argument */

/* How a system call's first argument leads to the file that it waits for. */
enum file_argument {
	FILE_ARGUMENT_NONE,
	FILE_ARGUMENT_DESCRIPTOR,
	FILE_ARGUMENT_EPOLL, /* the descriptor of an epoll set */
	FILE_ARGUMENT_POLL /* an array of struct pollfd, whose length is the second argument */
};

/*
 * Constants of the programs. They are set before loading, so the verifier drops the code that they
 * rule out.
 */
struct probe_settings {
	__u64 ring_bytes;
	__u64 slower_than_ns; /* 0: a call fires the trigger as it is entered */
	__u64 trigger_signals; /* bit N - 1 stands for signal N */
	__u64 signature_bits; /* as native_signature_bits() */
	__u32 page_bits; /* a page has 2^this bytes */
	__u32 features; /* a set of FEATURE_BIT() */
	__u32 depth; /* the most frame records to follow */
	__u32 cpu_count; /* possible CPUs */
	__u32 pausing_pid; /* the recorder's, if a hit pauses PT; see aux_pause.bpf.h */
	__u8 file_arguments[SYSTEM_CALL_LIMIT]; /* enum file_argument, by system call */
	bool system_wide;
	bool has_cookies; /* a uprobe's program can ask which of its links has run it */
	bool kernel_frames; /* in timer samples */
	bool has_several_triggers; /* or may come to have, by a glob */
	bool has_marks; /* see marks.h */
	struct capture_list capture;
};

#define MAX_ENTRY_HANDLERS 6

enum handler_kind {
	HANDLER_UNKNOWN,
	HANDLER_OF_FAULT,
	HANDLER_OF_TRAP /* of a breakpoint or a step */
};

/* A function of the kernel that handles one kind of exception from user mode. */
struct entry_handler {
	__u32 address; /* its low half */
	__u32 bytes;
	__u32 kind; /* enum handler_kind */
};

/* Global variables, which the programs and the loader both read and write while recording. */
struct probe_state {
	/* Found by calibrate.bpf.c. */
	__u64 direct_map_base; /* 0 until found */
	__u64 page_table_levels;
	__u64 pid_namespace; /* the kernel's address of the loader's */
	__u32 pid_level; /* how deeply that is nested */

	/* Where the saved registers do not tell why a task entered the kernel. */
	struct entry_handler entry_handlers[MAX_ENTRY_HANDLERS];

	bool running; /* switches, samples and hits are sent; births, exits and stops always are */
	bool has_targets; /* without any, a signal to any process fires the trigger */
	bool has_interpreters; /* some traced process has run one whose frames can be read */
	bool list_every_task; /* the iterator lists untraced tasks too, and changes nothing */

	bool trigger_armed; /* an entry or a signal is sent; otherwise it is only counted */
	bool trigger_lacks_rets; /* from the start, only return sites have seen its calls end */
	bool has_unwatched_calls; /* some open call was no thread's outermost, as in a coroutine */
	__u64 least_kept_ns; /* a slow call that is no longer than this is only counted */
	__u64 attached_ns; /* when calls were first timed, if some may have been under way; or 0 */
	__u64 tail_callers; /* the set of triggers whose function can leave by a jump */
	struct trigger_counts triggers[MAX_TRIGGERS];
	struct convention_places trigger_convention;
	struct convention_places timed_conventions[MAX_CONVENTIONS]; /* for --calls, by number */
	struct probe_costs costs;
	__u64 hits_sent;
	__u64 hits_deferred; /* how many wait in iptbpf_deferred */
	struct call_counts calls;
	__u64 switches_rebuilt; /* see rebuild_switch_in() */
	__u64 long_waits_passed_over; /* see backlog_period_ns() */
	__u64 breakpoint_code[MAX_BREAKPOINTS]; /* the first bytes at the hardware breakpoints */
};

/* iptbpf_procs, by pid */
struct process_info {
	__u64 cr3;
	__u64 start_ns;
	char comm[COMM_BYTES];
	__u64 exec_count; /* the kernel's, at the latest birth or exec that was reported */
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
		return_site, command_line, occupant, migration, throttle, call, probe_cost, fiber;
};

_Static_assert(sizeof(struct message_counts) == MESSAGE_KIND_COUNT * sizeof(struct message_count),
	       "a kind lacks its count");
