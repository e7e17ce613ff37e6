/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What the BPF programs and the loader share about Go's runtime. */
#pragma once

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
};
