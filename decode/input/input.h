/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Opens whatever the user names: a recording, perf.data, an LLDB bundle or raw PT. All inputs are
 * untrusted.
 */
#pragma once

#include "decode/model/trace.h"

#define INPUT_STANDARD "-" /* the path that stands for standard input */
#define INPUT_STANDARD_NAME "standard input"

/* What the command line says about the input. The strings are borrowed. */
struct input_options {
	/* A file, INPUT_STANDARD, or the folder of a recording, a bundle or perf.data. */
	const char *path;
	const char *event; /* whose samples to take from a perf.data; NULL for the first's */
	const char *symfs; /* a folder to search for binaries, or NULL */
	bool native; /* stacks keep an interpreter's own frames, and get no interpreted ones */
	bool knows_left_out; /* the recorder has warned of the features that it left out */

	/* For raw PT, as ptxed takes them. */
	ARRAY(const char *) elf_files; /* FILE[:BASE] */
	ARRAY(const char *) raw_files; /* FILE[:FROM[-TO]]:BASE */
	const char *cpu; /* FAMILY/MODEL[/STEPPING], "none" or NULL */
	ARRAY(const char *) address_filters; /* [stop ]FROM-TO or FROM/SIZE, as for recording */
};

/*
 * Reads the input into a trace, which the caller closes. Of a damaged input, the part before the
 * damage is used where that is possible, with a warning. Logs its failure, and then sets `*trace`
 * to NULL.
 */
int input_open(const struct input_options *options, struct trace **trace);

/* Gives the sink the input's records, unsorted, without building a trace. Logs its failure. */
int input_read_sideband(const struct input_options *options, const struct record_sink *sink);

struct listed_snapshot {
	uint32_t number;
	bool is_unusable; /* a reader has found that, and has said so */
};

/* An ARRAY, by number. The numbers may have holes. */
struct snapshot_list {
	struct listed_snapshot *items;
	size_t count, capacity;
};

/* N if `name` is exactly "snapshot-N", or else 0. */
uint32_t input_snapshot_number(const char *name);

/* Lists the snapshots in the folder. If `path` is no folder that can be read, there are none. */
void input_list_snapshots(const char *path, struct snapshot_list *snapshots);

/*
 * As input_open(), for a folder with snapshots. If its own recording is missing or cannot be read,
 * this warns and gives an empty trace, whose `start.version` is 0.
 */
int input_open_session(const struct input_options *options, struct trace **trace);
