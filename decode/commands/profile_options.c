// SPDX-License-Identifier: BSD-2-Clause
/* Parses the options that choose what a profile is made of, and checks them against each other. */
#include "decode/commands/profile_options.h"

#include <unistd.h>

#define TERMINAL_ROWS 30

error_t profile_parse_option(int key, const char *text, struct decode_request *request)
{
	/* In the order of enum report_source. */
	static const char *const sources[] = { "auto", "pt", "samples", "calls", "probes", NULL };
	struct report_options *report = &request->report;

	switch (key) {
	case KEY_FROM:
		return argument_choice("--from", text, sources, &report->source);
	case KEY_BY:
		return argument_choice("--by", text, report_grouping_names, &report->grouping);
	case KEY_INLINE:
		request->selection.frames = FRAMES_INLINED;
		return 0;
	case KEY_SLOW_CALLS:
		report->slow_calls = true;
		return 0;
	case KEY_WEIGHT:
		return argument_choice("--weight", text, report_weight_names, &report->weight);
	case 'n':
		report->has_limit = true;
		return argument_number("--limit", text, 0, UINT32_MAX, &report->max_rows);
	case ARGP_KEY_SUCCESS:
		if (report->weight == WEIGHT_INSTRUCTIONS && report->source == REPORT_FROM_SAMPLES)
			return argument_error("samples count no instructions; leave out --from");
		if (report->weight == WEIGHT_INSTRUCTIONS && report->source == REPORT_FROM_PROBES)
			return argument_error("probes count no instructions; leave out --from");
		if (report->grouping == GROUP_BY_LINE)
			request->selection.frames = FRAMES_LINES;
		if (request->selection.frames != FRAMES_PLAIN &&
		    (report->weight == WEIGHT_INSTRUCTIONS || report->source == REPORT_FROM_PT))
			return argument_error(
				"--inline and --by=line count samples, not PT; leave out --from and --weight");
		if (request->selection.frames != FRAMES_PLAIN &&
		    (report->source == REPORT_FROM_CALLS || report->source == REPORT_FROM_PROBES))
			return argument_error(
				"--inline and --by=line count samples, not calls; leave out --from");
		if (request->input.event && report->source == REPORT_FROM_AUTO)
			report->source = REPORT_FROM_SAMPLES;
		if (!report->has_limit)
			report->max_rows =
				!request->output_path && isatty(STDOUT_FILENO) ? TERMINAL_ROWS : 0;
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}
