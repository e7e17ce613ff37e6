/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Keeps the values of --capture in iptbpf_values, from where a hit takes them. */
#pragma once

#include "bpf/calls.bpf.h"
#include "bpf/convention.bpf.h"
#include "include/marks.h"

/* Too large for the stack, so an entry begins as a copy of this, and is filled in place. */
__weak struct captured no_value;

/* The register of an item's `source`, or with `next` the one after it. */
static __always_inline __u64 source_register(__u32 source, bool next)
{
	return register_at(source >= CAPTURE_RETURN ?
				   state.trigger_convention.results[next] :
				   state.trigger_convention.arguments[source + next]);
}

/* Returns false if the operand is in memory that cannot be read. */
static __always_inline bool read_operand(const struct usdt_operand *operand, __u64 *value)
{
	const __u32 bytes = ((operand->bytes - 1) & 7) + 1, unused_bits = 64 - 8 * bytes;
	const __u64 sum = operand->constant + register_at(operand->base) * operand->base_scale +
			  register_at(operand->index) * operand->index_scale;

	*value = sum >> operand->skipped_bits;
	if (operand->is_in_memory && bpf_probe_read_user(value, bytes, (void *)sum))
		return false;
	*value <<= unused_bits;
	*value = operand->is_signed ? (__u64)((__s64)*value >> unused_bits) : *value >> unused_bits;
	return true;
}

/* `mark` is NULL at the probes of a call. */
static __always_inline void read_value(struct captured *value, int item,
				       const struct trigger_mark *mark)
{
	const __u32 source = settings.capture.sources[item];
	__u64 length;

	if (source >= CAPTURE_RETURN || !mark || !mark->is_usdt)
		value->number = source_register(source, false);
	else if (!read_operand(&mark->operands[source], &value->number))
		return;
	value->has_number = true;
	if (settings.capture.types[item] != CAPTURE_STRING)
		return;
	if (!state.trigger_convention.has_string_lengths) {
		value->has_text = bpf_probe_read_user_str(value->text, sizeof(value->text),
							  (void *)value->number) > 0;
		return;
	}
	length = source_register(source, true);
	barrier_var(length);
	if (length > sizeof(value->text) - 1)
		length = sizeof(value->text) - 1;
	value->text[length] = '\0';
	value->has_text = !bpf_probe_read_user(value->text, length, (void *)value->number);
}

/* At the call's entry reads its arguments, and with `has_returned` its result. A span has none. */
static __always_inline void capture_values(const struct call_key *call, bool has_returned,
					   const struct trigger_mark *mark)
{
#pragma unroll
	for (int item = 0; item < CAPTURE_MAX_ITEMS; item++) {
		const struct value_key key = { *call, item };
		bool is_result = settings.capture.sources[item] == CAPTURE_RETURN;
		struct captured *value;

		if (item >= settings.capture.count || (has_returned && !is_result))
			continue;
		/* At the entry, this also clears the result of an earlier call. */
		bpf_map_update_elem(&iptbpf_values, &key, &no_value, BPF_ANY);
		value = bpf_map_lookup_elem(&iptbpf_values, &key);
		if (value && is_result == has_returned && !(is_result && is_span(call)))
			read_value(value, item, mark);
	}
}
