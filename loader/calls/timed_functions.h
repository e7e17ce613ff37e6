/* SPDX-License-Identifier: BSD-2-Clause */
/* The functions of --calls. timed_probes.h keeps their probes, and seen_callers.h finds callers. */
#pragma once

#include "loader/calls/call_stacks.h"
#include "loader/calls/timed_files.h"
#include "loader/probes/call_rate.h"
#include "loader/processes/binary_cache.h"

/* What the probes of a function have done in some time. */
struct probe_usage {
	double cost_ns, hits, calls;
};

struct timed_function {
	char *name;
	uint64_t address; /* the file's own, of its first symbol */
	struct timed_file *file;
	struct function_plan plan; /* its `function` is NULL */
	ARRAY(struct caller_site *) sites; /* to which it is known to return */
	bool is_chosen; /* by `auto`, and not by name */
	bool has_rets, has_sites; /* which of the two are probed */
	bool is_removed; /* it has a `reason`, and its probes are gone */
	bool needs_rets; /* some caller has no fit place for a probe */
	bool shuns_sites; /* other calls return there too often, so its `ret`s are cheaper */
	uint64_t rets_ns; /* when its `ret`s got their probes */

	/* Set once it has lost its probes. */
	uint64_t untimed_ns;
	char *reason;
	uint64_t calls_per_second;

	/* For the budget, and for calls.c. */
	struct probe_usage usage; /* the recent one */
	double length_ns; /* the time in which that arose */
	struct burst {
		uint64_t begin_ns;
		struct probe_usage usage;
		uint32_t tid;
	} burst; /* its latest hits, as far as they are of one thread */
	struct call_rate rate; /* the recent one, while it had probes; with the cost of all */
	uint64_t unreviewed_calls;
	double unprobed_ns; /* the targets' own CPU time since it lost them */
	double value; /* what `auto` has seen of it in samples */
	uint64_t needed_ns; /* when the output was last told that it needs the function's file */
};

/* A function that is to be timed. */
struct wanted_function {
	const char *name;
	struct function_matches matches;
	bool is_chosen; /* it then begins without probes on its `ret`s, since it may be hot */
	struct timed_function *timed; /* the result; NULL if the limit is reached */
};

/* To start, zero it, set the first two fields, and prepare `files`. */
struct timed_functions {
	const struct task_table *tasks;
	const struct binary_cache *binaries;
	struct timed_files files;
	ARRAY(struct timed_function *) all; /* by id */
	struct process_callers *processes; /* the return addresses that each has shown, by pid */
};

/*
 * Gives the process the probes of the `wanted` functions, and of all that the file has already. A
 * function that cannot be probed gets a `reason`. Returns 0, or a negative errno if the file can
 * have no probes in this process. A process that is gone is no failure.
 */
int timed_functions_add(struct timed_functions *functions, const struct timed_code *code,
			struct wanted_function *wanted, size_t count, struct failure *failure);

/* Takes any record, and follows forks, execs and exits. */
void timed_functions_follow(struct timed_functions *functions, const struct record *record);

/* Removes all probes, and frees all. */
void timed_functions_clear(struct timed_functions *functions);
