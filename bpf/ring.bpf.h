/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Sends messages to the loader through iptbpf_ring, and counts those that do not fit. There is one
 * ring for all CPUs, which keeps a birth ahead of the child's other messages.
 */
#pragma once

#include "bpf/shared.bpf.h"

enum urgency {
	/*
	 * For frequent messages. They wake the loader seldom, and are dropped once the ring is
	 * three quarters full, so that overload loses detail before it loses who is who.
	 */
	SEND_BULK,
	SEND_BULK_AT_ONCE, /* is dropped likewise, but wakes the loader */
	SEND_AT_ONCE, /* wakes the loader, and may fill the ring */
};

static __always_inline struct message message_head_at(enum message_kind kind, __u32 size,
						      struct task_ids ids, __u32 cpu, __u64 time_ns)
{
	return (struct message){
		.kind = kind,
		.cpu = (__u16)cpu,
		.size = size,
		.time_ns = time_ns,
		.ids = ids,
	};
}

/* For what happens here and now. */
static __always_inline struct message message_head(enum message_kind kind, __u32 size,
						   struct task_ids ids)
{
	return message_head_at(kind, size, ids, bpf_get_smp_processor_id(), bpf_ktime_get_ns());
}

static __always_inline __u64 ring_fill_bytes(void)
{
	return bpf_ringbuf_query(&iptbpf_ring, BPF_RB_AVAIL_DATA);
}

static __always_inline bool has_room_for_bulk(__u64 fill_bytes, __u64 size)
{
	return fill_bytes + size <= settings.ring_bytes / 4 * 3;
}

/* The counts are per CPU, but an interrupt can run one program in the middle of another. */
static __always_inline void count_message(enum message_kind kind, bool dropped)
{
	__u32 zero = 0;
	struct message_count *counts = bpf_map_lookup_elem(&iptbpf_stats, &zero);

	if (!counts)
		return;
	__sync_fetch_and_add(&counts[kind].emitted, 1);
	if (dropped)
		__sync_fetch_and_add(&counts[kind].dropped, 1);
}

/* Returns whether the message was sent. */
static __always_inline bool send_message(enum message_kind kind, void *message, __u64 size,
					 enum urgency urgency)
{
	__u64 flags = BPF_RB_FORCE_WAKEUP;
	bool is_dropped;

	if (urgency != SEND_AT_ONCE) {
		__u64 fill = ring_fill_bytes(), eighth = settings.ring_bytes / 8;

		if (!has_room_for_bulk(fill, size)) {
			count_message(kind, true);
			return false;
		}
		/* Wake the loader only on crossing into another eighth; its timer does the rest. */
		if (urgency == SEND_BULK && (fill ^ (fill + size + sizeof(__u64))) < eighth)
			flags = BPF_RB_NO_WAKEUP;
	}
	is_dropped = bpf_ringbuf_output(&iptbpf_ring, message, size, flags);
	count_message(kind, is_dropped);
	return !is_dropped;
}

/*
 * Wakes the loader's thread that freezes the PT buffers. Call it after counting a hit in
 * `hits_sent`, and then send exactly one MESSAGE_TRIGGER: the buffers stay frozen until the loader
 * has that. If iptbpf_hits is full, the thread has been woken already, or does not exist.
 */
static __always_inline void ask_for_freeze(const struct trigger_message *hit)
{
	struct freeze_request request = {
		.begin_ns = hit->begin_ns ?: hit->head.time_ns,
		.begin_cpu = hit->begin_ns ? hit->begin_cpu : hit->head.cpu,
		.cpu = hit->head.cpu,
		.tid = hit->head.ids.tid,
	};

	bpf_ringbuf_output(&iptbpf_hits, &request, sizeof(request), BPF_RB_FORCE_WAKEUP);
}
