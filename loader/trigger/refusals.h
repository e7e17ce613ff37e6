/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Judges a spec by what it matches before the recording. Each function returns 0 if the recording
 * can go on, and otherwise logs why not.
 */
#pragma once

#include "loader/trigger/catalog.h"

/* A spec's matches in one file. */
struct file_matches {
	const struct code_file *file;
	const struct spec_matches *matches;
};

/* Refuses a name that stands for several functions, and a glob that stands for too many. */
int refuse_excess(const struct trigger_spec *spec, const struct file_matches *found, size_t count);

/*
 * Decides between refusing a spec that matches nothing, and waiting for a file that has it. `files`
 * are the targets' own, and `named` are any others that its LIBRARY may mean.
 */
int refuse_absence(const struct trigger_spec *spec, const struct code_files *files,
		   const struct code_files *named, bool may_load_more);
