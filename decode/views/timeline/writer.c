// SPDX-License-Identifier: BSD-2-Clause
/*
 * What the parts of the timeline share: writing out the buffer, drawing spans, and the rows that
 * are no threads.
 */
#include <sys/param.h>

#include "common/text.h"
#include "decode/views/timeline/timeline.h"

#define FLUSH_WORDS 65536
#define FIRST_SYNTHETIC_ID 5000000 /* above any pid that Linux gives out */

int timeline_flush_if_full(struct timeline *timeline)
{
	return timeline->buffer.count < FLUSH_WORDS ?
		       0 :
		       spooler_write(timeline->spooler, &timeline->buffer);
}

void timeline_open_row(struct timeline *timeline, struct timeline_row *row,
		       const struct process *process, const char *name)
{
	if (row->ids.tid)
		return;
	row->ids.pid = process ? process->pid : FIRST_SYNTHETIC_ID;
	row->ids.tid = FIRST_SYNTHETIC_ID + ++timeline->row_count;
	if (!process)
		fxt_put_process_name(&timeline->buffer, FIRST_SYNTHETIC_ID, "iptbpf");
	fxt_put_thread_name(&timeline->buffer, row->ids.pid, row->ids.tid, name);
}

struct timeline_row *timeline_stream_row(struct timeline *timeline, const struct stream *stream)
{
	struct timeline_row *row = &timeline->stream_rows[stream->index];
	char name[256];

	timeline_open_row(timeline, row, NULL, text_printable(stream->name, name, sizeof(name)));
	return row;
}

void timeline_put_span(struct timeline *timeline, struct timeline_row *row, struct fxt_event event,
		       uint64_t end_ns)
{
	end_ns = MIN(end_ns, timeline->view->trace->end_ns);
	if (end_ns == TIME_NEVER || end_ns < event.time_ns)
		end_ns = event.time_ns;
	if (!selection_clip(timeline->view->selection, &event.time_ns, &end_ns))
		return;
	event.time_ns = MAX(event.time_ns, row->end_ns);
	row->end_ns = MAX(end_ns, event.time_ns);
	event.thread = row->ids;
	event.kind = FXT_BEGIN;
	fxt_put_event(&timeline->buffer, &event);
	event.kind = FXT_END;
	event.time_ns = row->end_ns;
	event.argument_count = 0;
	fxt_put_event(&timeline->buffer, &event);
	timeline_flush_if_full(timeline);
}
