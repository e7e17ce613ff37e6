/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds the functions that --calls names, in what the targets map now or later, and has them timed.
 */
#pragma once

#include "loader/calls/options.h"
#include "loader/calls/timed_functions.h"

/* To start, zero it and set the first two fields. */
struct listed_functions {
	struct calls_options *options;
	struct timed_functions *functions;
	uint64_t *match_counts; /* of each spec */
	uint64_t
		late_files; /* how often a file got its probes only after a process had mapped it */
};

/*
 * Probes the functions in each of `pids`. With a `command`, the process is yet to execute that from
 * `command_path`. A name that is not found is waited for, unless it looks like a typo or its
 * LIBRARY lacks it. Logs its failure.
 */
int listed_set(struct listed_functions *listed, const struct id_list *pids,
	       const char *command_path, char *const *command);

/* Gives a target that has mapped a file the probes in it, `auto`'s too. Warns if it cannot. */
void listed_mapped(struct listed_functions *listed, const struct mapped_file *mapped,
		   uint32_t parent_pid, struct cached_binary *cached);

/* Returns 0, or -ENOENT if a name has matched nothing. Logs its failure. */
int listed_check_found(const struct listed_functions *listed);

void listed_free(struct listed_functions *listed);
