/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What the BPF programs and the loader share about Go's runtime. */
#pragma once

#include "include/convention.h"
#include "include/messages.h"

#define MAX_GO_PROCESSES 2048

/* Offsets that no release has changed, because assembly code and debuggers rely on them. */
#define GO_STACK_LOW 0 /* g.stack.lo */
#define GO_STACK_HIGH 8 /* g.stack.hi */

/*
 * iptbpf_go, by pid: where the runtime keeps its state. A g is a goroutine, or stands for one of a
 * thread's own stacks. An m is a thread. The names are of the structs' fields, and give offsets.
 */
struct go_layout {
	__s32 current_g; /* from the thread pointer */
	__u16 g_m;
	__u16 g_sched, g_sched_bp; /* the registers of one that does not run: first sp and pc */
	__u16 g_goid, g_startpc, g_waitreason;
	/* When a sleep ends: in the g itself, or if `g_timer` is not 0, in what that points to. */
	__u16 g_timer, sleep_end;
	__u16 m_curg; /* the goroutine that it runs, or works for on its own stack */
	__u16 m_vdso_sp;
	struct convention_places registers;
	bool stores_g; /* `current_g` serves; else only the register does */
};

/* The values of g.atomicstatus that matter here. */
enum go_status {
	GO_RUNNABLE = 1,
	GO_RUNNING = 2,
	GO_WAITING = 4,
	GO_DEAD = 6,
	GO_PREEMPTED = 0x1009 /* to have its stack scanned */
};

/* What a probe in the scheduler lies on: the id of its role. */
enum go_site {
	GO_SITE_OTHER, /* a change of a goroutine's status, as are the next two */
	GO_SITE_READY, /* by a goroutine or a timer */
	GO_SITE_POLL, /* mostly after a poll of descriptors */
	GO_SITE_COLLECTOR_PAUSE,
	GO_SITE_OTHER_PAUSE,
	GO_SITE_END_OF_PAUSE
};

#define GOROUTINE_CALLERS 64 /* the message must fit on a BPF program's stack */

/* A MESSAGE_FIBER. Of a pause only `site` is set. It ends after `caller_count` callers. */
struct goroutine_message {
	struct message head;
	__u64 g, number, function; /* its address, its goid and its startpc */
	__u64 current_g; /* with GO_RUNNABLE: the goroutine that has the thread, or 0 */
	__u64 sleep_end_ns, ip; /* these and the callers only with GO_WAITING */
	__u16 new_status;
	__u8 old_status, wait_reason, site, caller_count;
	bool is_whole;
	__u8 reserved;
	__s32 callers[GOROUTINE_CALLERS]; /* return addresses, counted from `ip` */
};

_Static_assert(sizeof(struct goroutine_message) == 336, "hidden padding");
