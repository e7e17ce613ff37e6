/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Calls that were under way when the recording began. No probe saw their entry, so only a thread's
 * stacks show that it hangs in one. Nothing here logs.
 */
#pragma once

#include "loader/bpf/programs.h"
#include "loader/processes/task_table.h"

/* To watch nothing, zero it and set `programs`. */
struct early_calls {
	struct programs *programs;
	uint64_t since_ns; /* when the recording began; 0 unless such calls are still looked for */
	struct early_thread *threads; /* by tid: those that may be inside one */
};

/* Begins to watch the threads that the targets have now. Only the first call does anything. */
void early_calls_begin(struct early_calls *calls, const struct task_table *tasks);

/* A thread is watched until a stack shows it outside the function. */
bool early_calls_watches(const struct early_calls *calls, uint32_t tid);

/* Takes a sample, whose stack has the trigger's function at the address `function`, unless that is
 * 0. */
void early_calls_note_stack(struct early_calls *calls, const struct record *sample, uint8_t trigger,
			    uint64_t function);

/* Takes an EXIT record, and has BPF send a hit if the thread ended inside a slow call. */
void early_calls_note_exit(struct early_calls *calls, const struct record *exit);

/* Has BPF send a hit for each thread that is still inside such a call, and ends the watch. */
void early_calls_report(struct early_calls *calls);

void early_calls_clear(struct early_calls *calls);
