/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * One run of the decoder: an input, a view of it, and where the result goes. The `decode` and
 * `report` commands fill a request from their options, and the recorder does so through decode.h.
 */
#pragma once

#include "decode/input/input.h"
#include "decode/views/report/report.h"
#include "decode/views/view.h"

/* What a view writes. Only text may go to a terminal. */
enum output_kind {
	OUTPUT_TEXT,
	OUTPUT_BINARY,
	OUTPUT_GZIP, /* binary, and compressed whatever the file is called */
	OUTPUT_FOLDER /* several files, under view.folder_fd */
};

/* A value of --format: one row of the tables in decode/commands/. */
struct decode_format {
	const char *name;
	int (*view)(const struct view *view); /* NULL for the sideband, which needs no trace */
	const char *file_name; /* the output's name without -o; NULL for standard output */
	const char *next_step; /* ends the message "wrote FILE; "; NULL for no such message */
	enum output_kind output;
	bool step_takes_file; /* `next_step` is a command, and the file is its last word */
	bool notes_stepping; /* the view prints STEPPED_NOTICE itself, so it is not logged */
	bool reads_snapshots; /* of a session's folder, besides the session's own recording */
	bool is_whole; /* its command has no filters */
	bool needs_pt; /* a recording of samples only is refused */
	bool needs_calls; /* the same, but timed calls will do in place of PT */
	bool needs_time; /* if the trace has no timestamps, let instructions count as time */
};

/* All pointers are borrowed. */
struct decode_request {
	struct input_options input;
	const char
		*other_input; /* NULL, or one that the view opens itself; no output may harm it */
	const char *input_name; /* stands for the input in messages */
	const struct decode_format *format;
	const char *output_path; /* NULL for the format's default, "-" for standard output */
	int output_fd; /* unless 0, the output goes here, and `output_path` only names it */
	bool log; /* write the decoder's log of packets and instructions */
	const char *log_path; /* NULL for standard error */
	struct selection selection; /* as parsed; the view gets an anchored copy */
	struct flow_options flow; /* its `detail` and `log_file` are set later */
	struct view_options options;
	struct report_options report;
};

/*
 * Opens the input, runs the view and closes the output. A file that it creates appears only if all
 * of that succeeds, and never replaces an input. Returns 0 or a negative errno. Logs its failure.
 */
int decode_run(const struct decode_request *request);
