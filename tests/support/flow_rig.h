/* SPDX-License-Identifier: BSD-2-Clause */
/* Builds a trace around made-up code and packets, and decodes it with every engine. */
#pragma once

#include "decode/flow/flow.h"
#include "decode/model/build/builder.h"
#include "tests/support/tracing_cpu.h"

#define RIG_PID 100
#define RIG_BEGIN_NS 1000000 /* a TSC tick is a nanosecond */

/* Begin it, add records and streams, decode it, and then read `totals` and `events`. */
struct flow_rig {
	struct trace_builder *builder;
	ARRAY(char) symbols; /* as in perf-PID.map */
	struct trace *trace;
	bool is_per_cpu; /* its streams are CPUs', not threads' */

	struct flow_totals totals;
	uint64_t summed_calls, listed_calls; /* by the last check of FLOW_SUMS and FLOW_LISTS */
	ARRAY(struct event) events; /* each gap or error owns a copy of its struct gap_or_error */
};

/* Starts a recording at RIG_BEGIN_NS, with the process RIG_PID and its first thread. */
void flow_rig_begin(struct flow_rig *rig, struct record_start start,
		    struct record_pt_config config);
void flow_rig_add(struct flow_rig *rig, struct record record);
void flow_rig_add_thread(struct flow_rig *rig, uint32_t tid);
void flow_rig_add_code(struct flow_rig *rig, uint32_t pid, uint64_t time_ns, uint64_t address,
		       const uint8_t *bytes, size_t size);
void flow_rig_add_symbol(struct flow_rig *rig, uint64_t address, size_t size, const char *name);

/* Records a context switch between two threads of RIG_PID. A tid of 0 is the idle task. */
void flow_rig_switch(struct flow_rig *rig, uint32_t cpu, uint64_t time_ns, uint32_t from,
		     uint32_t to);

/* Adds the packets that `cpu` has written as a stream, and frees what `cpu` holds. */
void flow_rig_add_stream(struct flow_rig *rig, struct stream_id id, struct tracing_cpu *cpu);

/*
 * Finishes the trace at the first call. Fails the test unless both engines, with one job or
 * several, give the same events and totals, and those keep the promises of event.h. `detail` is not
 * FLOW_SUMS or FLOW_LISTS, which are checked along with FLOW_CALLS.
 */
void flow_rig_decode(struct flow_rig *rig, enum flow_detail detail);

/* Decodes in one way only, and checks nothing. */
void flow_rig_decode_once(struct flow_rig *rig, struct flow_options options);

void flow_rig_free(struct flow_rig *rig);
