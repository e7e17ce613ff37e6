// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Stack samples, on each CPU's timer. */
#include "bpf/aux_pause.bpf.h"
#include "bpf/stack.bpf.h"
#include "bpf/tasks.bpf.h"
#include "bpf/unwinding.bpf.h"

/* The timer interrupts whatever the CPU runs, so most ticks may be of tasks that are not traced. */
SEC("perf_event")
int iptbpf_sample(void *context)
{
	struct task_ids ids = current_ids();
	struct target_info *target = target_of(ids);

	resume_pt_if_wanted(ids.tid);
	if (has_feature(FEATURE_UNWOUND_CALLS) && target)
		look_at_call(ids.tid);
	if (state.running && is_traced(ids, target) && !(target && target->awaits_exec))
		send_stack(context, ids, SAMPLE_TIMER, settings.kernel_frames);
	return 0;
}
