/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The functions of --calls, and their probes in each process.
 *
 * A probe on a `ret` sees every return but is dear, and one in a caller is cheap but sees only the
 * returns to that place. So a function whose callers are all known has probes in them. Any other
 * begins with its `ret`s, while its entries show its callers, and changes over if it is called
 * often.
 */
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

/* Notes that a call of the function, begun at `time_ns`, will return to this address of `pid`. */
struct call_exits timed_functions_note_caller(struct timed_functions *functions,
					      struct timed_function *function, uint32_t pid,
					      uint64_t return_address, uint64_t time_ns);

/*
 * The function that pays for a hit, or NULL if none does. A return site that several share keeps
 * the id of the first, and passes to another when that one is given up.
 */
struct timed_function *timed_functions_payer(const struct timed_functions *functions,
					     const struct call_message *message);

/* Moves the probes of a function from its `ret`s to its callers, if they are all fit for that. */
void timed_functions_cheapen(struct timed_functions *functions, struct timed_function *function);

/* Takes the probes of the functions with a `reason`, and moves those of any that `shuns_sites`. */
void timed_functions_remove_untimed(struct timed_functions *functions);

/* Gives a function a `reason`, which it owns from then on, unless it has one. */
void timed_function_give_up(struct timed_function *function, char *reason);

/* Takes any record, and follows forks, execs and exits. */
void timed_functions_follow(struct timed_functions *functions, const struct record *record);

/* Removes all probes, and frees all. */
void timed_functions_clear(struct timed_functions *functions);
