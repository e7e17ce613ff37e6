// SPDX-License-Identifier: BSD-2-Clause
/* `iptbpf diff`: its table of views, its two inputs, and the options that only it takes. */
#include "decode/views/diff/diff.h"

#include "decode/commands/commands.h"
#include "decode/commands/profile_options.h"

enum {
	KEY_PER = PROFILE_FIRST_OWN_KEY,
	KEY_SORT
};

/* The first is the default. --help lists them in this order. */
static const struct decode_format formats[] = {
	{ "table", view_diff_table, .notes_stepping = true, .reads_snapshots = true },
	{ "json", view_diff_json, .notes_stepping = true, .reads_snapshots = true },
	{ "svg", view_diff_svg, .notes_stepping = true, .reads_snapshots = true },
	{ 0 },
};

static const struct argp_option options[] = {
	{ NULL, 0, NULL, 0, "Output:", 1 },
	{ "per", KEY_PER, "UNIT", 0,
	  "second (default), call or run: scale BEFORE to AFTER's length, to its number of slow calls or calls of --function, or not at all",
	  0 },
	{ "from", KEY_FROM, "SOURCE", 0,
	  "auto (default: PT or timed calls, if both have them), pt, probes, calls (either) or samples",
	  0 },
	{ "by", KEY_BY, "WHAT", 0,
	  "function (default), line, module, thread or process: what a row stands for", 0 },
	{ "inline", KEY_INLINE, NULL, 0,
	  "Count inlined calls as frames, from samples and debug data", 0 },
	{ "slow-calls", KEY_SLOW_CALLS, NULL, 0,
	  "Only what happened inside the slow calls of two sessions, per call", 0 },
	{ "weight", KEY_WEIGHT, "KIND", 0,
	  "running, runnable, blocked, elapsed, instructions or events: compare only this (default: running and blocked time; in a flame graph, running)",
	  0 },
	{ "sort", KEY_SORT, "KEY", 0,
	  "self (default), total, calls, p50 or p99: whose change ranks the rows. All but self show costs with callees",
	  0 },
	{ "limit", 'n', "N", 0, "In a table, list N rows (default: 30 on a terminal; 0: all)", 0 },
	{ 0 },
};

static const char help[] =
	"Rank functions by how their running and blocked time, calls and percentiles changed, or draw a differential flame graph. BEFORE and AFTER are any inputs of 'iptbpf report', and the filters apply to both.\v"
	"Examples:\n"
	"  iptbpf diff iptbpf.data.old iptbpf.data\n"
	"  iptbpf diff --per=run old-build.data new-build.data\n"
	"  iptbpf diff --slow-calls monday.tar.gz iptbpf.data\n"
	"  iptbpf diff --format=svg -o change.svg before after";

static error_t take_input(struct decode_request *request, const char *text)
{
	struct diff_options *diff = request->options.diff;

	if (request->input.path)
		return argument_error("'%s' would be a third input; give BEFORE and AFTER", text);
	if (!diff->before_path)
		request->other_input = diff->before_path = text;
	else if (!strcmp(text, INPUT_STANDARD) && !strcmp(diff->before_path, INPUT_STANDARD))
		return argument_error("standard input can be only one of the two; name a file");
	else
		request->input.path = text;
	return 0;
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
	/* In the order of enum diff_order. */
	static const char *const orders[] = { "self", "total", "calls", "p50", "p99", NULL };
	struct decode_request *request = state->input;

	switch (key) {
	case ARGP_KEY_ARG:
		return take_input(request, text);
	case KEY_PER:
		return argument_choice("--per", text, diff_basis_names,
				       &request->options.diff->basis);
	case KEY_SORT:
		return argument_choice("--sort", text, orders, &request->options.diff->order);
	case ARGP_KEY_END:
		if (request->input.path)
			return 0;
		return argument_error(
			"diff needs two inputs; give BEFORE and AFTER, as in 'iptbpf diff " RECORDING_DEFAULT_DIR
			".old " RECORDING_DEFAULT_DIR "'");
	default:
		return profile_parse_option(key, text, request);
	}
}

int command_diff(int argc, char **argv)
{
	const struct argp argp = { options, parse_option, "BEFORE AFTER", .doc = help };
	struct diff_options diff = { 0 };

	return decode_command_run(&argp, formats, argc, argv,
				  &(struct decode_request){ .options.diff = &diff });
}
