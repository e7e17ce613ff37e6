// SPDX-License-Identifier: BSD-2-Clause
/* `iptbpf decode`: its table of views, and the options that only those views take. */
#include "decode/commands/commands.h"
#include "decode/commands/options.h"

enum {
	KEY_INLINE = DECODE_FIRST_OWN_KEY,
	KEY_MAX_SLICES
};

/* The first is the default. --help lists them in this order. */
static const struct decode_format formats[] = {
	{ "timeline", view_timeline, RECORDING_TIMELINE, TIMELINE_NEXT_STEP, OUTPUT_BINARY,
	  .step_takes_file = true, .needs_time = true },
	{ "calls", view_calls, .notes_stepping = true, .needs_calls = true, .needs_time = true },
	{ "insns", view_instructions, .notes_stepping = true, .needs_pt = true },
	{ "packets", view_packets, .needs_pt = true },
	{ .name = "sideband" },
	{ "summary", view_summary, .notes_stepping = true },
	{ "lldb", view_lldb, "lldb-bundle", "in LLDB, 'trace load' the trace.json there",
	  OUTPUT_FOLDER, .needs_pt = true },
	{ 0 },
};

static const struct argp_option options[] = {
	{ NULL, 0, NULL, 0, "Output:", 1 },
	{ "inline", KEY_INLINE, NULL, 0,
	  "In insns and in sampled stacks, name the inlined functions too", 0 },
	{ "max-slices", KEY_MAX_SLICES, "N", 0,
	  "In a timeline, keep the longest N calls at most (default 2000000)", 0 },
	{ 0 },
};

static const char help[] =
	"Turn a trace into a timeline for Perfetto, a listing or an LLDB bundle. INPUT is a recording (default " RECORDING_DEFAULT_DIR
	"), a perf.data file, an LLDB bundle or raw PT; - is standard input.\v"
	"Examples:\n"
	"  iptbpf decode\n"
	"  iptbpf decode --time=120ms-125ms -o part.fxt\n"
	"  iptbpf decode --format=calls --function=handle_request --min-duration=1us\n"
	"  iptbpf decode --format=insns perf.data --symfs=/srv/root\n"
	"  iptbpf decode --format=summary trace.pt --elf=a.out --cpu=6/94/3";

static error_t parse_option(int key, char *text, struct argp_state *state)
{
	struct decode_request *request = state->input;

	switch (key) {
	case KEY_INLINE:
		request->selection.frames = FRAMES_INLINED;
		return 0;
	case KEY_MAX_SLICES:
		return argument_number("--max-slices", text, 1, UINT32_MAX,
				       &request->options.max_slices);
	case ARGP_KEY_SUCCESS:
		if (!request->format->view &&
		    (request->selection.function || request->selection.has_min_duration))
			return argument_error(
				"the sideband holds no calls; leave out --function and --min-duration");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

int command_decode(int argc, char **argv)
{
	const struct argp argp = { options, parse_option, .doc = help };

	return decode_command_run(&argp, formats, argc, argv, &(struct decode_request){ 0 });
}
