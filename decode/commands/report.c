// SPDX-License-Identifier: BSD-2-Clause
/* `iptbpf report`: its table of views, and the options that only reports take. */
#include "decode/commands/commands.h"
#include "decode/commands/profile_options.h"

enum {
	KEY_SORT = PROFILE_FIRST_OWN_KEY
};

/* The first is the default. --help lists them in this order. */
static const struct decode_format formats[] = {
	{ "table", view_table, .notes_stepping = true, .reads_snapshots = true },
	{ "json", view_json, .notes_stepping = true, .reads_snapshots = true },
	{ .name = "waits", .view = view_waits },
	{ .name = "folded", .view = view_folded },
	{ .name = "svg", .view = view_svg },
	{ "pprof", view_pprof, "profile.pb.gz", "open it with 'go tool pprof'",
	  .output = OUTPUT_GZIP },
	{ 0 },
};

static const struct argp_option options[] = {
	{ NULL, 0, NULL, 0, "Output:", 1 },
	{ "from", KEY_FROM, "SOURCE", 0,
	  "auto (default: PT or timed calls, if there are any), pt, probes, calls (either) or samples",
	  0 },
	{ "by", KEY_BY, "WHAT", 0,
	  "function (default), line, module, thread or process: what a row stands for. line implies --inline, and suits flame graphs too",
	  0 },
	{ "inline", KEY_INLINE, NULL, 0,
	  "Count inlined calls as frames, from samples and debug data", 0 },
	{ "slow-calls", KEY_SLOW_CALLS, NULL, 0,
	  "Only what happened inside the slow calls, in all snapshots of a session", 0 },
	{ "weight", KEY_WEIGHT, "KIND", 0,
	  "Rank and draw by running (default), runnable, blocked or elapsed time, by instructions (default if stepped), or by events (default for perf's samples of other than a clock)",
	  0 },
	{ "sort", KEY_SORT, "KEY", 0, "self (default), total, calls or max", 0 },
	{ "limit", 'n', "N", 0,
	  "In a table, list N functions, and N causes and calls of each (default: 30 on a terminal; 0: all)",
	  0 },
	{ 0 },
};

static const char help[] =
	"Rank functions by time, or draw a flame graph, from PT or else from samples. For a snapshot, also say where the slow call's time went; for a trigger session, give the percentiles, and the slow calls by their causes. INPUT is a recording (default " RECORDING_DEFAULT_DIR
	"), a perf.data file, an LLDB bundle or raw PT; - is standard input.\v"
	"Examples:\n"
	"  iptbpf report\n"
	"  iptbpf report iptbpf.data/snapshot-1\n"
	"  iptbpf report --slow-calls --format=svg --weight=elapsed -o slow.svg\n"
	"  iptbpf report --function=handle_request --sort=total\n"
	"  iptbpf report --by=line\n"
	"  iptbpf report --format=waits\n"
	"  iptbpf report --event=page-faults perf.data\n"
	"  iptbpf report --format=svg --weight=blocked -o waits.svg\n"
	"  iptbpf report --format=json | jq '.functions[0]'";

static error_t parse_option(int key, char *text, struct argp_state *state)
{
	/* In the order of enum report_order. */
	static const char *const orders[] = { "self", "total", "calls", "max", NULL };
	struct decode_request *request = state->input;

	if (key == KEY_SORT)
		return argument_choice("--sort", text, orders, &request->report.order);
	return profile_parse_option(key, text, request);
}

int command_report(int argc, char **argv)
{
	const struct argp argp = { options, parse_option, .doc = help };
	struct decode_request request = { 0 };

	return decode_command_run(&argp, formats, argc, argv, &request);
}
