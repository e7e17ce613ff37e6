// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Finds the slow calls that reach no return probe: those that are unwound, and those that hang. */
#include "bpf/tasks.bpf.h"
#include "bpf/unwinding.bpf.h"

/* A thread's stack does not change while it is off the CPU, so the last look at it still holds. */
SEC("tp_btf/sched_switch")
int iptbpf_look(__u64 *arguments)
{
	struct task_struct *leaving = (void *)arguments[1];
	struct call_key key;
	struct probed_call *call = outermost_call(ids_of((void *)arguments[2]).tid, &key);

	if (call && call->is_on_stack)
		call->seen_ns = bpf_ktime_get_ns();
	/* The kernel may have skipped iptbpf_exit, as lifecycle.bpf.h explains. */
	if (task_state(leaving) & TASK_DEAD)
		end_call_at_exit(ids_of(leaving).tid);
	else
		look_at_call(ids_of(leaving).tid);
	return 0;
}

/* Its entry is unknown, so it is reported as running since the recording began. */
static __always_inline void report_early_call(const struct stuck_call *stuck)
{
	const struct task_ids ids = { stuck->key.pid, stuck->early_tid };
	/* The loader tells calls apart by their begin, so each gets another nanosecond. */
	struct probed_call call = { .begin_ns = state.attached_ns + state.calls.early,
				    .function = stuck->function,
				    .trigger = stuck->trigger,
				    .tid = ids.tid };
	__u64 end_ns = stuck->exit_ns ?: bpf_ktime_get_ns();

	if (has_feature(FEATURE_UNWOUND_CALLS) && state.running && is_first_sight(ids.tid) &&
	    count_early_call(call.trigger, end_ns))
		report_unreturned(&stuck->key, &call, CALL_RUNNING, end_ns);
}

/* The loader runs this on a call that it has found to be stuck, or to have lost its process. */
SEC("raw_tp")
int iptbpf_stuck(const struct stuck_call *context)
{
	const struct stuck_call stuck = *context;
	struct probed_call *call = bpf_map_lookup_elem(&iptbpf_calls, &stuck.key);

	if (stuck.early_tid)
		report_early_call(&stuck);
	if (!call_is_open(call) || call->begin_ns != stuck.begin_ns)
		return 0;
	if (stuck.exit_ns)
		note_call_cut_off(&stuck.key, call, stuck.exit_ns);
	else if (!call->is_slow || call->is_stuck)
		report_unreturned(&stuck.key, call, CALL_RUNNING, bpf_ktime_get_ns());
	return 0;
}
