// SPDX-License-Identifier: BSD-2-Clause
/* The `timeline` view: draws the parts in turn, and says what was written and what left out. */
#include "decode/views/timeline/timeline.h"

#include "common/log.h"
#include "common/text.h"

static void put_categories(struct timeline *timeline)
{
	static const char *const categories[CATEGORY_END] = {
		[CATEGORY_CALL] = "call",	  [CATEGORY_ONGOING] = "ongoing",
		[CATEGORY_INFERRED] = "inferred", [CATEGORY_WAIT] = "wait",
		[CATEGORY_GAP] = "gap",		  [CATEGORY_ERROR] = "error",
		[CATEGORY_LOSS] = "loss",	  [CATEGORY_PAUSE] = "pause",
		[CATEGORY_MARK] = "mark",	  [CATEGORY_TRIGGER] = "trigger",
		[CATEGORY_PTWRITE] = "ptwrite",	  [CATEGORY_WAKEUP] = "wakeup",
	};

	for (int slot = CATEGORY_CALL; slot < CATEGORY_END; slot++)
		fxt_put_string(&timeline->buffer, (uint16_t)slot, categories[slot]);
}

static int put_everything(struct timeline *timeline)
{
	const struct view *view = timeline->view;
	int error;

	timeline->spooler = spooler_new(view->out, view->flow.jobs != 1);
	timeline->min_wait_ns = timeline_choose_min_wait(view);
	fxt_put_header(&timeline->buffer);
	put_categories(timeline);
	timeline_put_processes(timeline);
	timeline_put_scheduling(timeline);
	timeline_put_samples(timeline);
	timeline_put_marks(timeline);
	error = timeline_put_threads(timeline);
	spooler_write(timeline->spooler, &timeline->buffer);
	spooler_free(timeline->spooler);
	return error;
}

int view_timeline(const struct view *view)
{
	struct view charted = *view;
	struct timeline timeline = {
		.view = &charted,
		.stream_rows =
			memory_zeroed(view->trace->streams.count, sizeof(struct timeline_row)),
	};
	int error;

	charted.guesses_calls = view->trace->start.source == SOURCE_NONE && !view_has_calls(view);
	error = put_everything(&timeline);
	if (view->trace->event.lacks_times)
		log_warning(
			"the samples have no times, so the timeline shows only their order; record with perf record -T");
	if (timeline.too_deep_calls)
		log_info(
			"the timeline leaves out %s calls that nest deeper than %d, as Perfetto would; 'iptbpf decode --format=calls' lists them",
			text_count(timeline.too_deep_calls).text, TIMELINE_MAX_DEPTH);
	if (timeline.ptwrites > TIMELINE_MAX_PTWRITES)
		log_info(
			"the timeline holds only the first %s PTWRITE values of %s; --time=FROM-TO shows the others",
			text_count(TIMELINE_MAX_PTWRITES).text, text_count(timeline.ptwrites).text);
	if (timeline.waits_without_holders)
		log_info(
			"too many threads took turns, so %s runnable times do not say who had the CPU; --time=FROM-TO gives a part in full",
			text_count(timeline.waits_without_holders).text);
	if (view_has_calls(view))
		*view->contents = memory_printf(
			"%s call%s, %s sample%s", text_count(timeline.calls).text,
			text_plural(timeline.calls), text_count(timeline.samples).text,
			text_plural(timeline.samples));
	else
		*view->contents = memory_printf("%s sample%s", text_count(timeline.samples).text,
						text_plural(timeline.samples));
	array_free(&timeline.buffer);
	free(timeline.stream_rows);
	return error;
}
