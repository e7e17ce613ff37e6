/* SPDX-License-Identifier: BSD-2-Clause */
/* One run of `decode` or `report`: an input, a view of it, and where that goes. */
#pragma once

#include "decode/input/input.h"
#include "decode/views/view.h"

struct decode_format {
	const char *name;
	int (*view)(const struct view *view); /* NULL for the sideband, which needs no trace */
	const char *file_name; /* where it goes without -o; NULL for standard output */
	const char *next_step; /* how to open the result */
	bool is_folder;
	bool is_gzip;
	bool notes_stepping; /* its own text says that stepped times are not real */
	bool needs_time; /* it would show nothing of a trace without timestamps */
	bool explains_trigger;
};

struct decode_request {
	struct input_options input;
	const struct decode_format *format;
	const char *output_path; /* NULL for the format's default, "-" for standard output */
	bool log; /* of the decoder, as `flow` describes it */
	const char *log_path; /* NULL for standard error */
	struct selection selection;
	struct flow_options flow;
	struct view_options options;
};

/* Logs its failure. */
int decode_run(struct decode_request *request);
