/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A view is one way to show a trace: a function that takes a `struct view` and writes one format.
 * The tables in decode/commands/ give each its name, and decode/request.c runs it. Most views read
 * the events that the flow (decode/flow/flow.h) decodes from PT.
 *
 *   timeline/  The FXT file for Perfetto.
 *   listing/   Text, line by line: calls, instructions, packets and sideband; and the summary.
 *   lldb/      The bundle for LLDB.
 *   pack/      The archive of `iptbpf pack`.
 *   report/    The views of `iptbpf report`, which all print one profile.
 *   diff/      The views of `iptbpf diff`, which compare two profiles.
 *   slow/      What those say about slow calls: their causes, and a session's report.
 *   filter/    Applies the selection to the flow's events, before a view gets them.
 *   shared/    The selection itself, and the data structures that several views use.
 *
 * A view returns 0 or a negative errno, and logs its failure. The exception is a failed write to
 * `out`: the view may ignore that or return -EIO, and decode_run() logs the real cause.
 */
#pragma once

#include <errno.h>
#include <stdio.h>

#include "decode/flow/flow.h"
#include "decode/views/shared/selection.h"

struct diff_options;
struct input_options;
struct snapshot_list;

/* The options that belong to one view. */
struct view_options {
	struct diff_options *diff; /* see diff/diff.h */
	const char *archive_name; /* pack: the output's, after which its folder is named */
	uint64_t max_slices; /* timeline: the most calls to draw; 0 for the default */
};

/* All that a view is given. It borrows everything. */
struct view {
	const struct trace *trace;
	const char *input_name; /* for messages */
	const struct input_options *input; /* NULL if the trace was not read from one */
	struct snapshot_list *snapshots; /* in the input's folder, for a format that reads them */
	const struct selection *selection; /* a result of selection_anchor() */
	struct flow_options flow; /* view_run_flow() sets the `detail` */
	struct view_options options;
	const struct report_options *report; /* see report/report.h */
	bool instructions_as_time; /* the trace has no time, so an instruction counts as 1 ns */
	bool ignores_pt; /* a stepped recording's timed calls are wanted */
	bool guesses_calls; /* without PT, view_run_flow() gives the frames that samples suggest */
	FILE *out;
	size_t columns; /* of the terminal that `out` goes to; 0 if it is none */
	int folder_fd; /* in place of `out`, for a view that writes several files */
	/*
	 * A view may store a few words on what it wrote in `*contents`, for the message "wrote
	 * FILE". decode_run() frees them.
	 */
	char **contents;
};

/*
 * The views of `decode`. Those of `report` are in report/report.h. All but the timeline and the
 * summary expect a trace that has PT.
 */
int view_timeline(const struct view *view);
int view_calls(const struct view *view);
int view_instructions(const struct view *view);
int view_packets(const struct view *view);
int view_summary(const struct view *view);
int view_lldb(const struct view *view);

/* The view of `pack`, which writes a tar archive. It needs the view's `input` and `snapshots`. */
int view_pack(const struct view *view);

/*
 * Lists the sideband, which is every record of the input other than PT. This view reads the records
 * itself, so it needs no trace, and `selection` need not be anchored.
 */
int view_sideband(const struct input_options *input, const struct selection *selection, FILE *out);

/*
 * Decodes the PT, and gives the sink the events that the view's selection keeps. `totals` may be
 * NULL; they count the whole trace, whatever the selection. A trace without PT gives its timed
 * calls, or else no events unless `guesses_calls` is set. Returns 0, or the sink's error.
 */
int view_run_flow(const struct view *view, enum flow_detail detail, const struct event_sink *sink,
		  struct flow_totals *totals);

/* The time in the PSB at `offset` of the stream; 0 if that PSB has no TSC packet. */
uint64_t view_psb_ns(const struct trace *trace, const struct stream *stream, size_t offset);

/*
 * The time that the offsets of --time count from: the trace's start, or else its first timestamp.
 * Returns 0 if the trace has no time at all.
 */
uint64_t view_begin_ns(const struct trace *trace);

/* The size of all the trace's PT streams; 0 for a recording of samples only, or if ignored. */
uint64_t view_pt_bytes(const struct view *view);

/* Returns 0, or -ENODATA if the input holds no PT. Logs its failure. */
int view_require_pt(const struct view *view);

/* Whether the events come from the probes of --calls, which count `probe_ns` and no instructions.
 */
static inline bool view_has_timed_calls(const struct view *view)
{
	return view->trace->timed_calls && !view_pt_bytes(view);
}

/* Whether there are real calls, from PT or from probes. */
static inline bool view_has_calls(const struct view *view)
{
	return view->trace->timed_calls || view_pt_bytes(view);
}

/* Returns 0, or -ENODATA unless view_has_calls(). Logs its failure. */
int view_require_calls(const struct view *view);

/* Whether the input is a perf.data that tells nothing of waits. */
bool view_lacks_switches(const struct view *view);
void view_warn_if_lacks_switches(const struct view *view);

/* Returns -ENODATA for a filter by something that a perf.data's samples lack. Logs its failure. */
int view_check_filters(const struct view *view);

#define TIMELINE_NEXT_STEP "see it with: iptbpf open"
#define STEPPED_NOTICE "this trace was single-stepped: its times are not real ones"

/* A single-stepped program runs far slower than usual, so every view must say STEPPED_NOTICE. */
static inline bool view_is_stepped(const struct view *view)
{
	return view->trace->start.source == SOURCE_STEP;
}

/* Returns 0 or -EIO. A sink returns this, so that decoding ends once the output has failed. */
static inline int view_output_status(const struct view *view)
{
	return ferror(view->out) ? -EIO : 0;
}
