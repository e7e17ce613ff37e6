/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * USDT probes, and the spans of --until. A span is kept like a call, but no stack shows it, so it
 * is known by its thread. One that never reaches its end stays open until its thread begins the
 * next, and then counts as untimed.
 */
#pragma once

#include "bpf/timing.bpf.h"

MAP(iptbpf_marks, ARRAY, __u32, struct trigger_mark, SIZED_BY_LOADER);

static __always_inline struct call_key span_at(struct task_ids ids, __u8 trigger)
{
	struct call_key key = call_at(ids.pid, 0);

	key.level = FIRST_SPAN_LEVEL + trigger;
	key.slot = key.fiber ? 0 : ids.tid;
	return key;
}

static __always_inline void end_span(const struct probe_hit *probe, __u8 trigger)
{
	struct trigger_message hit = {
		.head = message_head_at(MESSAGE_TRIGGER, 0, probe->ids, bpf_get_smp_processor_id(),
					probe->time_ns),
		.has_returned = true,
	};
	const struct call_key key = span_at(probe->ids, trigger);
	struct probed_call span, *stored = bpf_map_lookup_elem(&iptbpf_calls, &key);

	if (!call_is_open(stored))
		return;
	span = *stored;
	bpf_map_delete_elem(&iptbpf_calls, &key);
	finish_timing(probe, &hit, &key, &span);
}

static __always_inline void reach_trigger(struct pt_regs *registers, const struct call_event *event,
					  const struct trigger_mark *mark)
{
	const struct call_key key = span_at(event->hit->ids, mark->trigger);
	struct probed_call span = { .function = event->function,
				    .tid = event->hit->ids.tid,
				    .trigger = mark->trigger,
				    .is_on_stack = true,
				    .is_outermost = true };

	if (mark->is_part && call_is_open(bpf_map_lookup_elem(&iptbpf_calls, &key)))
		return;
	resume_pt_if_wanted(span.tid);
	note_entry(registers, event, &key, span.trigger, mark);
	if (mark->begins_span)
		start_timing(event->hit, &key, &span);
}

/* This key is in iptbpf_calls while the call is on its way back to its function's entry. */
static __always_inline struct call_key
jump_at(struct pt_regs *registers, const struct probe_hit *hit, const struct probe_role *role)
{
	struct call_key key = call_at(hit->ids.pid, slot_of(registers, role));

	key.level = FIRST_SPAN_LEVEL + MAX_TRIGGERS;
	return key;
}

/* A loop back to an entry is no call. A fiber's code makes one once its stack has grown. */
static __noinline int take_jump_to_mark(struct pt_regs *registers, const struct probe_hit *hit)
{
	const struct probe_role *role = role_at(hit, PROBE_JUMP_TO_MARK);
	const struct probed_call none = { 0 };
	struct call_key key;

	if (!role)
		return 0;
	key = jump_at(registers, hit, role);
	if (role->id)
		bpf_map_update_elem(&iptbpf_calls, &key, &none, BPF_ANY);
	else
		bpf_map_delete_elem(&iptbpf_calls, &key);
	return 0;
}

static __always_inline bool has_jumped_here(struct pt_regs *registers,
					    const struct call_event *event)
{
	const struct call_key key = jump_at(registers, event->hit, event->role);

	return bpf_map_lookup_elem(&iptbpf_calls, &key) &&
	       !bpf_map_delete_elem(&iptbpf_calls, &key);
}

static __noinline int take_mark(struct pt_regs *registers, const struct probe_hit *hit)
{
	struct call_event event = { hit, .role = role_at(hit, PROBE_MARK) };
	const struct trigger_mark *mark;
	__u32 id;

	if (!event.role)
		return 0;
	id = event.role->id;
	mark = bpf_map_lookup_elem(&iptbpf_marks, &id);
	if (!mark || (!mark->is_usdt && has_jumped_here(registers, &event)))
		return 0;
	event.function = registers->ip - event.role->distance;
	if (mark->ended_trigger != NO_TRIGGER && !(mark->is_part && mark->trigger != NO_TRIGGER))
		end_span(hit, mark->ended_trigger);
	if (mark->trigger != NO_TRIGGER && state.running)
		reach_trigger(registers, &event, mark);
	return 0;
}
