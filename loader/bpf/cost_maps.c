// SPDX-License-Identifier: BSD-2-Clause
/* The maps are read in batches, the last of which comes with ENOENT. */
#include "loader/bpf/cost_maps.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "loader/bpf/internal.h"

#define BATCH 256

int cost_maps_read(const struct programs *programs, uint32_t tid, struct thread_cost *cost)
{
	return bpf_map_lookup_elem(bpf_map__fd(programs->skeleton->maps.iptbpf_costs), &tid, cost);
}

void cost_maps_list(const struct programs *programs, cost_visitor *visit, void *context)
{
	int fd = bpf_map__fd(programs->skeleton->maps.iptbpf_costs), error = 0;
	struct thread_cost costs[BATCH];
	uint32_t tids[BATCH], place;

	for (void *from = NULL; !error; from = &place) {
		uint32_t count = BATCH;

		error = bpf_map_lookup_batch(fd, from, &place, tids, costs, &count, NULL);
		for (uint32_t i = 0; i < count && (!error || error == -ENOENT); i++)
			visit(context, &costs[i]);
	}
}

uint64_t cost_maps_forget_calls(struct programs *programs)
{
	int fd = bpf_map__fd(programs->skeleton->maps.iptbpf_calls), error = 0;
	struct call_key keys[BATCH], place;
	struct probed_call calls[BATCH];
	uint64_t open = 0;

	for (void *from = NULL; !error; from = &place) {
		uint32_t count = BATCH;

		error = bpf_map_lookup_and_delete_batch(fd, from, &place, keys, calls, &count,
							NULL);
		for (uint32_t i = 0; i < count && (!error || error == -ENOENT); i++)
			open += call_is_open(&calls[i]);
	}
	return open;
}
