// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Finds the stack of the goroutine that a sampled thread runs, or works for on its system stack. */
#include "bpf/go.bpf.h"
#include "bpf/stack.bpf.h"

static __always_inline __u64 read_word(struct sample_space *space, enum reach reach, __u64 address)
{
	read_user(space, reach, &space->word, sizeof(space->word), address);
	return space->word;
}

__noinline int find_fiber(__u32 scratch_index, enum reach reach, __u64 thread_pointer)
{
	struct sample_space *space = bpf_map_lookup_elem(&iptbpf_scratch, &scratch_index);
	const struct go_layout *layout;
	struct fiber_stack *fiber;
	__u64 g, m;

	if (!has_feature(FEATURE_STACK_COPIES) || !space)
		return 0;
	layout = bpf_map_lookup_elem(&iptbpf_go, &space->message.head.ids.pid);
	if (!layout)
		return 0;
	if (layout->stores_g)
		read_word(space, reach, thread_pointer + layout->current_g);
	else
		bpf_probe_read_kernel(&space->word, sizeof(space->word),
				      (char *)&space->registers + layout->registers.fiber);
	g = space->word;
	m = g ? read_word(space, reach, g + layout->g_m) : 0;
	g = m ? read_word(space, reach, m + layout->m_curg) : 0;
	/* In C, the register may hold anything. */
	if (!g || (!layout->stores_g && read_word(space, reach, g + layout->g_m) != m))
		return 0;
	fiber = &space->message.fiber;
	fiber->low = read_word(space, reach, g + GO_STACK_LOW);
	fiber->high = read_word(space, reach, g + GO_STACK_HIGH);
	fiber->ip = read_word(space, reach, g + layout->g_sched + sizeof(__u64));
	if (!HAS_RETURN_SLOT)
		fiber->link = read_word(space, reach, g + layout->g_sched_bp - sizeof(__u64));
	/* A call of the vDSO saves only this, which lies just above its caller's frame record. */
	fiber->sp = read_word(space, reach, m + layout->m_vdso_sp) - 2 * sizeof(__u64);
	if (!fiber_stack_holds(fiber, fiber->sp))
		fiber->sp = read_word(space, reach, g + layout->g_sched);
	return 0;
}
