/* SPDX-License-Identifier: BSD-2-Clause */
/* The part of building a trace that makes its fibers. Only decode/model/build uses it. */
#pragma once

#include "decode/model/trace.h"

struct fiber_builder;

struct fiber_builder *fiber_builder_new(struct trace *trace);
void fiber_builder_free(struct fiber_builder *builder);

/* Keeps the body of a FIBER record, and returns its index. */
uint32_t fiber_builder_keep(struct fiber_builder *builder, const struct record *record);

/* These apply a kept record, and a stack with SAMPLE_PARKING. Both come in the order of time. */
void fiber_builder_replay(struct fiber_builder *builder, uint32_t index,
			  const struct thread *thread, uint64_t time_ns);
void fiber_builder_add_stack(struct fiber_builder *builder, const struct sample *stack,
			     const struct thread *thread, uint64_t time_ns);

/* Once the trace has its marks. `last_ns` is the time of the latest record. */
void fiber_builder_finish(struct fiber_builder *builder, uint64_t last_ns);
