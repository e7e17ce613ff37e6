/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Probes that are hardware breakpoints, for code that a uprobe would damage or miss. They change no
 * code and work in any memory, and new threads and children inherit them. But a thread has only
 * MAX_BREAKPOINTS, and they are set by address, so the file must have been mapped or be fixed.
 */
#pragma once

#include "include/recording.h"
#include "loader/bpf/programs.h"
#include "loader/probes/return_finder.h"

/* To start without any, zero it and set `programs`. */
struct breakpoints {
	struct programs *programs;
	struct watched_process *processes; /* by pid */
	uint64_t late; /* how often a thread was born while they were set, and so may lack them */
};

/* Whether `points` are few enough, and only entries and returns. */
bool breakpoints_suffice(const struct function_points *points);

/* Whether process `pid` has breakpoints at `points`, in a file that lies at `bias`. */
bool breakpoints_has(const struct breakpoints *breakpoints, uint32_t pid,
		     const struct function_points *points, uint64_t bias);

/*
 * Sets `points`, which must suffice, in every thread of `pid`, where `binary` lies at `bias`.
 * Returns 0, -EEXIST if the process has them, or another negative errno, and logs nothing.
 */
int breakpoints_add(struct breakpoints *breakpoints, uint32_t pid, const struct binary *binary,
		    uint64_t bias, const struct function_points *points);

/* Turns off those that are set, or turns them on again. */
void breakpoints_suspend(struct breakpoints *breakpoints, bool is_suspended);

/* Takes any record. Notes which processes inherit breakpoints, and frees those that none has. */
void breakpoints_follow(struct breakpoints *breakpoints, const struct record *record);

void breakpoints_clear(struct breakpoints *breakpoints);
