/* SPDX-License-Identifier: BSD-2-Clause */
/* What the loader reads and changes in the maps, to keep the probes' cost down. */
#pragma once

#include "loader/bpf/programs.h"

/* Reads the thread's entry in iptbpf_costs. Returns 0, or -ENOENT if it has none. */
int cost_maps_read(const struct programs *programs, uint32_t tid, struct thread_cost *cost);

/* Calls `visit` for each entry, also those of threads that have exited. */
typedef void cost_visitor(void *context, const struct thread_cost *cost);
void cost_maps_list(const struct programs *programs, cost_visitor *visit, void *context);

/* Empties iptbpf_calls, and returns how many of its calls were open. */
uint64_t cost_maps_forget_calls(struct programs *programs);
