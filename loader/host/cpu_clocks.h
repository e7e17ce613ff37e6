/* SPDX-License-Identifier: BSD-2-Clause */
/* The CPU time of a set of other processes. A running thread's is behind by up to a kernel tick. */
#pragma once

#include <stdint.h>

/* A zeroed one watches nothing. */
struct cpu_clocks {
	struct cpu_clock *table; /* by pid */
	uint64_t ended_ns; /* not taken yet, of processes that have ended */
};

/* Counts the process's time from now on, unless it does already. */
void cpu_clocks_watch(struct cpu_clocks *clocks, uint32_t pid);

/* Takes a process's exit. If its clock is gone by now, it counts as having kept its last pace. */
void cpu_clocks_end(struct cpu_clocks *clocks, uint32_t pid, uint64_t exit_ns);

/* The time that the processes have used since the last call. */
uint64_t cpu_clocks_take(struct cpu_clocks *clocks);

void cpu_clocks_clear(struct cpu_clocks *clocks);
