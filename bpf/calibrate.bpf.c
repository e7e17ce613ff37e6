// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Programs that the loader runs in its own thread, to learn things
 * that no interface of the kernel tells.
 */
#include "bpf/arch.bpf.h"
#include "bpf/page_tables.bpf.h"
#include "bpf/tasks.bpf.h"

/* Notes the loader's pid namespace and its depth, by which tasks.bpf.h translates ids. */
SEC("raw_tp")
int iptbpf_own_pids(void *context)
{
	struct task_struct *task = current_task();
	struct pid *pid = PROBE_POINTER(task, thread_pid);
	__u32 level = PROBE_NUMBER(pid, level);
	struct upid *upid = upid_at(pid, level);

	state.pid_level = level;
	state.pid_namespace = (__u64)PROBE_POINTER(upid, ns);
	return 0;
}

/*
 * A CR3 is mm->pgd less the base of the direct map.
 * KASLR moves that base by DIRECT_MAP_STEP, and only a data symbol names it, which many kernels
 * hide. So the loader has this test one guess after another: that its own root table lies in the
 * given step of physical memory. With the right guess, a table that maps the kernel too translates
 * its own address to just there.
 * But a wrong one reads some other word in place of an entry, and many a small number passes
 * for a huge page's. So the tables must also lead to a word of the loader's, at the third argument.
 */
SEC("raw_tp")
int iptbpf_try_base(struct bpf_raw_tracepoint_args *context)
{
	__u64 step = context->args[0], levels = context->args[1];
	struct task_struct *task = current_task();
	__u64 top = (__u64)PROBE_POINTER(task, mm, pgd);
	__u64 base = (top & ~(DIRECT_MAP_STEP - 1)) - step * DIRECT_MAP_STEP;
	__u64 mark = context->args[2], expected = 0, found = 0, physical;

	if (maps_kernel_too() && translate(top, top, base, levels) != top - base)
		return 0;
	physical = translate(mark, top, base, levels);
	if (!physical)
		return 0;
	bpf_probe_read_user(&expected, sizeof(expected), (void *)mark);
	bpf_probe_read_kernel(&found, sizeof(found), (void *)(base + physical));
	if (expected && found == expected) {
		state.direct_map_base = base;
		state.page_table_levels = levels;
	}
	return 0;
}

/* The loader puts this on its own code, to measure what the kernel takes for a hit. */
SEC("uprobe")
int iptbpf_idle(void *context)
{
	return 0;
}
