/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What a hit costs depends on the CPU, the hypervisor, the kernel and its mitigations, by a factor
 * of thirty. So the recorder measures it, with probes on a few instructions of its own.
 */
#pragma once

#include "loader/bpf/programs.h"

/* Hits are measured in a loop. Amid other work they also spoil the caches, so limits use this. */
#define HIT_COLD_FACTOR 1.5

/*
 * Fills in the costs of uprobes in the programs' state, if any program for uprobes is loaded. One
 * that cannot be measured stays 0. It takes a grace period of RCU, and logs only for debugging.
 */
void hit_cost_measure_uprobes(struct programs *programs);

/* The same for a hardware breakpoint, unless that has been done. It is quick. */
void hit_cost_measure_breakpoint(struct programs *programs);
