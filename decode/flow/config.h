/* SPDX-License-Identifier: BSD-2-Clause */
/* The settings that all stages and threads of one flow_run() share. */
#pragma once

#include <intel-pt.h>

#include "decode/flow/errata.h"
#include "decode/flow/flow.h"

/* A tick is one step of the TSC. This is the fixed point of `ticks_per_crystal`. */
#define TICK_FRACTION_BITS 24

/* Read-only after flow_config_init(), except for `graphs` and `guest_time`, which have locks. */
struct flow_config {
	const struct trace *trace;
	struct flow_options options;
	unsigned int errata; /* enum erratum */
	uint8_t mtc_period; /* an MTC packet comes every 2^this crystal cycles */
	uint8_t nominal_ratio; /* of the TSC to the bus clock; 0 if unknown */
	uint64_t ticks_per_crystal; /* of the clock that MTC packets count; 0 if unknown */
	/* How far a time from packets may trail the truth; 0 if unbounded. */
	uint64_t max_lag_ticks;
	bool is_cpu_unknown; /* the CPU that wrote the trace is not in the table of errata */
	bool has_trampoline; /* some process has one, so each run must be checked for it */
	bool has_uprobes; /* the input shows that the kernel may have run a thread's instructions */
	bool has_plain_runs; /* no run needs splitting, as for ring 0, uprobes or replaced code */
	bool lacks_tnt; /* the CPU was told to write no TNT packets */
	bool decodes_guests; /* the images are also those of any virtual machine in the trace */
	struct guest_time *guest_time;
	struct block_graphs *graphs; /* NULL if the fast engine is not used */
};

/* Copies `options` and borrows `trace`. Logs nothing. */
void flow_config_init(struct flow_config *config, const struct trace *trace,
		      const struct flow_options *options);
/* Frees what `config` holds, but not `config` itself. */
void flow_config_free(struct flow_config *config);

/* Converts a time from packets. A `tsc` of 0 is unknown, and gives the trace's beginning. */
static inline uint64_t flow_config_ns(const struct flow_config *config, uint64_t tsc)
{
	return tsc ? trace_tsc_to_ns(config->trace, tsc) : config->trace->begin_ns;
}
