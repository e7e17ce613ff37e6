/* SPDX-License-Identifier: BSD-2-Clause */
/* Puts the Python frames that BPF copied among a stack's native frames. */
#pragma once

#include "loader/runtimes/frame_table.h"
#include "loader/runtimes/python/build.h"
#include "loader/runtimes/runtime.h"

/* The interpreter of one process. */
struct python_interpreter {
	const struct python_build *build;
	struct cached_binary *file;
	const struct live_process *process;
	uint64_t bias; /* the process's addresses less the file's */
	bool is_embedded; /* its file also has the code of some other program */
};

/* BPF's part of the sample, or NULL if it has none. */
const struct python_stack *python_stack_of(const struct sample_message *message);

/*
 * Fills `mixed`, all but its lock's holder, from a stack that has such a part. Returns false if it
 * has nothing to add to the native frames, or does not fit them. Sets `*is_thread` if the outermost
 * frame is a threading.Thread's.
 */
bool python_mix_stack(const struct python_interpreter *interpreter,
		      const struct runtime_stack *stack, struct frame_table *table,
		      struct record_mixed_stack *mixed, bool *is_thread);
