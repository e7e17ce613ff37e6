/* SPDX-License-Identifier: BSD-2-Clause */
/* Opens whatever the user names: a recording, perf.data, an LLDB bundle or raw PT. */
#pragma once

#include "decode/model/trace.h"

struct input_options {
	const char *path;
	const char *symfs;

	/* For raw PT, as ptxed takes them. */
	ARRAY(const char *) elf_files; /* FILE[:BASE] */
	ARRAY(const char *) raw_files; /* FILE[:FROM[-TO]]:BASE */
	const char *cpu; /* F/M/S */
};

/* Logs its failure. What can be saved of a damaged input is, with a warning. */
int input_open(const struct input_options *options, struct trace **trace);

/* Gives the input's sideband, in file order, without building a trace. */
int input_read_sideband(const struct input_options *options, const struct record_sink *sink);
