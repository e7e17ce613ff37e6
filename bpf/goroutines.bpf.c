// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Reports what Go's scheduler does. Most probes lie on calls of runtime.casgstatus(g, old, new), by
 * which every goroutine changes its status. The loader knows what each site means.
 */
#include "bpf/go.bpf.h"
#include "bpf/probes.bpf.h"

static __always_inline __u64 word_at(__u64 address)
{
	__u64 word;

	bpf_probe_read_user(&word, sizeof(word), (void *)address);
	return word;
}

/* The goroutine has saved its registers by now. Its frame records lead upwards to one of zero. */
static __always_inline void take_stack(struct goroutine_message *message,
				       const struct go_layout *layout)
{
	const __u64 g = message->g, high = word_at(g + GO_STACK_HIGH);
	__u64 record[2] = { word_at(g + layout->g_sched_bp) }, frame = 0;

	message->ip = word_at(g + layout->g_sched + sizeof(__u64));
	for (__u32 i = 0; i < GOROUTINE_CALLERS; i++) {
		__s64 distance;

		if (record[0] <= frame || record[0] >= high)
			break;
		frame = record[0];
		if (bpf_probe_read_user(record, sizeof(record), (void *)frame))
			return;
		distance = record[1] - message->ip;
		if (distance != (__s32)distance)
			return;
		message->callers[i] = distance;
		message->caller_count = i + 1;
	}
	message->is_whole = !record[0];
}

static __always_inline void describe_goroutine(struct goroutine_message *message,
					       const struct go_layout *layout, __u64 system_g)
{
	const __u64 g = message->g;

	message->number = word_at(g + layout->g_goid);
	message->function = word_at(g + layout->g_startpc);
	message->wait_reason = word_at(g + layout->g_waitreason);
	if (message->new_status == GO_RUNNABLE)
		message->current_g = word_at(word_at(system_g + layout->g_m) + layout->m_curg);
	if (message->new_status != GO_WAITING)
		return;
	message->sleep_end_ns = layout->g_timer ? word_at(g + layout->g_timer) : g;
	if (message->sleep_end_ns)
		message->sleep_end_ns = word_at(message->sleep_end_ns + layout->sleep_end);
	take_stack(message, layout);
}

static __always_inline void report_change(struct pt_regs *registers, const struct probe_hit *hit)
{
	const struct go_layout *layout = bpf_map_lookup_elem(&iptbpf_go, &hit->ids.pid);
	/* After role_at() the compiler tests `is_set` twice, which Linux 6.1 cannot follow. */
	const struct probe_role *role = &hit->site->roles[PROBE_MARK];
	struct goroutine_message message = { 0 };
	__u64 size;

	if (!state.running || !layout || !role->is_set)
		return;
	message.site = role->id;
	if (message.site < GO_SITE_COLLECTOR_PAUSE) {
		message.g = register_at(layout->registers.arguments[0]);
		message.old_status = register_at(layout->registers.arguments[1]);
		message.new_status = register_at(layout->registers.arguments[2]);
		describe_goroutine(&message, layout, register_at(layout->registers.fiber));
	}
	size = *(volatile __u8 *)&message.caller_count;
	size = offsetof(struct goroutine_message, callers) + (size + 1) / 2 * sizeof(__u64);
	barrier_var(size);
	if (size > sizeof(message))
		return;
	message.head = message_head_at(MESSAGE_FIBER, size, hit->ids, bpf_get_smp_processor_id(),
				       hit->time_ns);
	send_message(MESSAGE_FIBER, &message, size, SEND_BULK);
}

PROBE_PROGRAM(iptbpf_gosched, OWNER_SCHEDULER, report_change)
