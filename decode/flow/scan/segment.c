// SPDX-License-Identifier: BSD-2-Clause
/* Has the scanner take a segment's packets, and gives the segment its times at both ends. */
#include <sys/param.h>

#include "decode/flow/guest_time.h"
#include "decode/flow/scan/internal.h"

static void convert_times(struct psb_segment *segment, const struct flow_config *config)
{
	size_t count = segment->time_points.count;

	/* A sentinel, so that the fast loop may read one past the last time point. */
	array_reserve(&segment->time_points, count + 1);
	segment->time_points.items[count].position = UINT32_MAX;
	array_reserve(&segment->times_ns, count);

	struct clock_line line = segment->clock;

	for (size_t i = 0; i < count; i++) {
		uint64_t tsc = segment->time_points.items[i].tsc;

		if (tsc && !clock_line_holds(&line, tsc))
			line = trace_clock_line(config->trace, tsc);
		segment->times_ns.items[i] =
			tsc ? clock_line_ns(&line, tsc) : config->trace->begin_ns;
	}
	segment->clock = line;
}

static void link_ptwrites(struct psb_segment *segment)
{
	uint32_t next = UINT32_MAX;

	for (uint32_t i = (uint32_t)segment->marks.count; i-- > 0;) {
		if (segment->marks.items[i].is_ptwrite)
			next = i;
		segment->marks.items[i].next_ptwrite = next;
	}
}

/* Empties the segment, and returns its header. */
static struct psb_header begin_segment(struct psb_segment *segment, const uint8_t *bytes,
				       size_t size)
{
	segment->bytes = bytes;
	segment->size = MIN(size, SEGMENT_MAX_BYTES);
	segment->outcomes.count = segment->tips.count = segment->marks.count = 0;
	segment->time_points.count = segment->runs.count = 0;
	segment_add_time_point(segment, 0, TIME_FROM_ESTIMATE);
	return bytes == segment->next_psb ? segment->next_header : psb_read_header(bytes, 0, size);
}

void segment_scan(struct psb_segment *segment, const struct flow_config *config,
		  const struct stream *stream, size_t begin, size_t end, size_t unbroken_end)
{
	struct scanner scanner = {
		.segment = segment, .config = config, .stream = stream, .context.mode = 64
	};
	struct psb_header header = begin_segment(segment, stream->bytes + begin, end - begin);
	struct psb_header next = psb_read_header(stream->bytes + end, 0, unbroken_end - end);
	struct tsc_bounds bounds = { 0 };

	segment->next_psb = end < unbroken_end ? stream->bytes + end : NULL;
	segment->next_header = next;
	scanner.has_guest_time =
		!config->decodes_guests &&
		guest_time_find(config->guest_time, stream, begin, &header, &bounds);
	if (scanner.has_guest_time)
		segment_add_time_point(segment, bounds.before, TIME_FROM_BOUND);
	fast_path_scan(&scanner);
	link_ptwrites(segment);

	bool ends_in_guest = !config->decodes_guests &&
			     guest_time_find(config->guest_time, stream, end, &next, &bounds);

	/* Without ring 0, nothing else shows that the run up to there is the guest's. */
	scanner.run.in_guest |= ends_in_guest && next.running;
	if (ends_in_guest)
		next.tsc = 0;
	scanner_finish(&scanner, end - begin, segment->next_psb ? &next : NULL);
	/* This time point is in no run. It only tells how late the last runs can have begun. */
	if (ends_in_guest && bounds.after)
		segment_add_time_point(segment, bounds.after, TIME_FROM_BOUND);
	convert_times(segment, config);
}

void segment_free(struct psb_segment *segment)
{
	array_free(&segment->outcomes.bytes);
	array_free(&segment->tips);
	array_free(&segment->marks);
	array_free(&segment->time_points);
	array_free(&segment->times_ns);
	array_free(&segment->runs);
}
