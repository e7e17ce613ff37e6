/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Pauses and resumes the PT of the current thread or CPU; see loader/pt/aux_pause.h. Printing is
 * the one way in which BPF can fire a tracepoint, and so make a perf event overflow.
 */
#pragma once

#include "bpf/shared.bpf.h"
#include "include/aux_pause.h"

/* The paused buffers that the loader wants resumed: by CPU under system-wide, and else by tid. */
__weak MAP(iptbpf_resuming, HASH, __u32, bool, SIZED_BY_LOADER);

static __always_inline __u32 current_buffer(__u32 tid)
{
	return settings.system_wide ? bpf_get_smp_processor_id() : tid;
}

/* A hit must follow, since only the end of its freeze resumes the buffer. */
static __always_inline void pause_pt(__u32 tid)
{
	char text[] = AUX_PAUSE_TEXT;
	__u32 buffer;

	if (!settings.pausing_pid)
		return;
	/* A request from before the hit must not undo the pause. */
	buffer = current_buffer(tid);
	bpf_map_delete_elem(&iptbpf_resuming, &buffer);
	bpf_trace_printk(text, sizeof(text), settings.pausing_pid);
}

/*
 * Each request gets one try, since more could fill the siblings' ring, and a pause would go
 * unreported. The lookup spares the usual case a lock.
 */
static __always_inline void resume_pt_if_wanted(__u32 tid)
{
	char text[] = AUX_RESUME_TEXT;
	__u32 buffer;

	if (!settings.pausing_pid)
		return;
	buffer = current_buffer(tid);
	if (bpf_map_lookup_elem(&iptbpf_resuming, &buffer) &&
	    !bpf_map_delete_elem(&iptbpf_resuming, &buffer))
		bpf_trace_printk(text, sizeof(text), settings.pausing_pid);
}
