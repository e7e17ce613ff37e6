// SPDX-License-Identifier: BSD-2-Clause
#include "decode/views/view.h"

#include "common/log.h"
#include "decode/views/filter/stages.h"

int view_run_flow(const struct view *view, enum flow_detail detail, const struct event_sink *sink,
		  struct flow_totals *totals)
{
	struct duration_stage *duration = NULL;
	struct scope_stage *scope = NULL;
	struct flow_options options = view->flow;
	struct event_sink first = *sink;
	int error;

	*totals = (struct flow_totals){ 0 };
	if (!view_pt_bytes(view))
		return 0;
	if (view->selection->min_duration_ns)
		duration =
			duration_stage_new(view->trace, view->selection->min_duration_ns, &first);
	if (selection_limits_scope(view->selection))
		scope = scope_stage_new(view->trace, view->selection, &first);
	options.detail = detail;
	error = flow_run(view->trace, &options, &first, totals);
	scope_stage_free(scope);
	duration_stage_free(duration);
	return error;
}

uint64_t view_pt_bytes(const struct view *view)
{
	uint64_t bytes = 0;

	array_for_each(stream, &view->trace->streams)
		bytes += stream->size;
	return bytes;
}

int view_require_pt(const struct view *view)
{
	if (view_pt_bytes(view))
		return 0;
	return log_failure(
		-ENODATA,
		"%s holds no instruction trace; 'iptbpf report' shows its samples, and 'iptbpf record --pt=step' traces instructions on any machine",
		view->input_name);
}
