/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What the BPF programs and the loader share about uprobes: what each means, and what it costs. */
#pragma once

#include "include/messages.h"

#define MAX_PROBE_SITES 65536
#define MAX_PROBED_THREADS 16384
/* How many bytes a probe can lie beyond the point for which it stands. */
#define PROBE_MAX_DISTANCE 48

/* Who has placed a probe. Each owner has one program, which loader/bpf/uprobe_links.c names. */
enum probe_owner {
	OWNER_CALIBRATION,
	OWNER_TRIGGER,
	OWNER_CALLS,
	OWNER_SCHEDULER, /* of a runtime's fibers */
	OWNER_COUNT
};

/* What a probe can stand for. Where one instruction stands for several, they happen in this order.
 */
enum probe_point {
	PROBE_RETURN_SITE, /* in a caller, to which a call may just have returned */
	PROBE_JUMP_NOT_TAKEN, /* after a PROBE_JUMP_TO_ENTRY that is conditional */
	PROBE_ENTRY, /* at a function's start */
	PROBE_RETURN, /* on one of a function's `ret` instructions */
	PROBE_JUMP_TO_ENTRY, /* on a jump by which a call goes on at an entry, and is no new one */
	PROBE_CALL_OF_PART, /* on the instruction by which "f" calls "f.part.0" */
	PROBE_CALL, /* on a direct call, in place of the PROBE_ENTRY of its callee */
	PROBE_MARK, /* a place that means only itself, such as a USDT probe */
	PROBE_JUMP_TO_MARK, /* for a mark at an entry: on a jump to it, or with id 0 after one */
	PROBE_POINT_COUNT
};

/* One meaning of a probed instruction. It is one word, so that it changes at once. */
struct probe_role {
	__u16 id; /* the owner's number for the function or the mark */
	__s16 slot_offset; /* from the stack pointer to where the call's return address lies */
	/*
	 * From the probe back to the point: the function's start, or the return address. For
	 * PROBE_CALL and PROBE_CALL_OF_PART it is the length of the call, and so leads forward.
	 */
	__u8 distance;
	bool is_set;
	bool is_shared; /* a return site that other paths reach too, or that follows other callees
			 */
	bool checks_slot; /* a return site at which the slot must still hold the return address */
} __attribute__((aligned(8)));

/* iptbpf_probes, by a number that the loader gives to each probed instruction of each owner */
struct probe_site {
	struct probe_role roles[PROBE_POINT_COUNT];
	__s32 callee_distance; /* for PROBE_CALL: from the return address to the function's start */
	bool is_stepped; /* the kernel cannot emulate the instruction, so a hit costs far more */
	bool may_repeat; /* a process can have it attached twice; see is_repeated() */
	__u16 reserved;
};

/* A BPF cookie has the site's number in its low half, and in its high half that of the link. */
#define COOKIE_LINK_SHIFT 32

/* The key of iptbpf_places, which gives a site's number on kernels that have no cookies. */
struct probe_place {
	__u64 file_offset;
	__u32 inode; /* its low half, which overlayfs leaves alone */
	__u32 owner;
};

/* iptbpf_costs, by tid: what probes have cost a thread. */
struct thread_cost {
	__u64 spent_ns; /* those of all owners */
	__u64 trigger_ns, trigger_hits; /* those of the trigger */
	/* The present stretch, throughout which the trigger's have taken more than their share. */
	__u64 since_ns, last_ns;
	__u64 trigger_before_ns, hits_before; /* the sums at its start */
	__u64 reported_ns; /* when the loader was last told of it */
};

#define WHOLE_SHARE 65536
/* By how much a thread can pass its share before that is reported, so that a burst is not. */
#define COST_ALLOWANCE_NS 10000000

/* The part of `struct probe_state` that is about costs. */
struct probe_costs {
	/* What the kernel takes for one hit, without the program; 0 if that is unknown. */
	__u64 emulated_ns, stepped_ns, breakpoint_ns;

	/* The rest is about the trigger's probes. */
	__u64 share; /* of a thread's time that they may take, in parts of WHOLE_SHARE */
	__u64 report_interval_ns;
	__u64 spent_ns; /* in all threads, if `report_at_ns` is set */
	__u64 report_at_ns; /* the loader is told once that passes this; 0 without --overhead */
	__u64 ignored_ns; /* no stretch begins before this time */
	__u64 idle_hits; /* at return sites, with no call that returned there */
	bool is_suspended; /* they are being detached, and time nothing */
};
