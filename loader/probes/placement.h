/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Puts the probes on a function that has been found: uprobes, or hardware breakpoints where the
 * target moves its code. Nothing here logs.
 */
#pragma once

#include "loader/probes/breakpoints.h"
#include "loader/probes/code_movers.h"
#include "loader/probes/exits.h"
#include "loader/runtimes/convention.h"

/* To start without probes, zero it, and set C's convention and the first two fields' `programs`. */
struct placement {
	struct uprobes uprobes;
	struct breakpoints breakpoints;
	struct plan_options options; /* set those that the trigger decides before the first probe */
	struct exits exits;
	const struct convention *convention; /* by which BPF reads all the probed functions */
	bool avoids_uprobes; /* the function is in code that moves, and so may its callers be */
	bool has_mover; /* some file of the target's may move the code of any other */
	bool awaits_exec; /* the command's breakpoints can be set only once it is mapped */
	uint32_t stopped_pid; /* a process that has not run since it was mapped, or 0 */
	uint64_t late_files; /* how often a file was probed only after a process had mapped it */
	struct examined_file *examined; /* by build id: which files may move their code */
};

/* A file that has the function, and the process in which to probe it. */
struct probe_request {
	uint32_t pid;
	uint16_t id; /* what the roles of its entries tell BPF */
	enum probe_moment {
		BEFORE_EXEC, /* the process is yet to load the file */
		AT_ATTACH, /* it has been running for a while */
		AT_MAPPING, /* it has just mapped the file, at `bias`, and runs on */
	} moment;
	uint64_t bias;
	int fd;
	struct binary *binary;
	bool is_program; /* the file is known to be the process's program, and no library */
	bool is_guess; /* the process, or a child of it, may load the file */
	enum widening widening;
	const struct function_matches *function; /* not empty */
};

void placement_set_convention(struct placement *placement, const struct convention *convention);

/* Takes a file that a target is about to load, which may move the function's code. */
void placement_note_file(struct placement *placement, struct binary *binary, bool is_program);

/* A process that is gone is no failure, and neither are probes that exist already. */
int placement_probe(struct placement *placement, const struct probe_request *request,
		    struct failure *failure);

/* The same for probes of marks.h, which cannot be breakpoints. `request` needs no function. */
int placement_probe_marks(struct placement *placement, const struct probe_request *request,
			  struct probes *probes, struct failure *failure);

/*
 * Finds the direct calls of the function in `files`, up to a limit, so that even the first
 * call from each is timed where its return site must show its end.
 */
void placement_probe_callers(struct placement *placement, const struct probe_request *request,
			     const struct code_files *files);

/*
 * Takes a return address at which a call is under way, and probes it now or once that is needed,
 * unless that could harm the target. `address` is the process's, and `caller` has only `pid`,
 * `bias`, `fd` and `binary`. Where the address has no file, `fd` is negative.
 */
void placement_probe_seen_site(struct placement *placement, const struct probe_request *caller,
			       uint64_t address);

/* Takes any record, as uprobes_follow() does. */
void placement_follow(struct placement *placement, const struct record *record, bool shares_memory);

/* Removes all probes. */
void placement_clear(struct placement *placement);
