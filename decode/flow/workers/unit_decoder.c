// SPDX-License-Identifier: BSD-2-Clause
/* Takes a unit's segments one by one, with the recorded gaps between them, and keeps its log. */
#include "decode/flow/workers/unit_decoder.h"

#include <string.h>
#include <sys/param.h>

#include "common/pt/psb.h"
#include "decode/flow/workers/gaps.h"
#include "decode/flow/workers/run_decoder.h"
#include "decode/flow/workers/span_finder.h"
#include "decode/flow/workers/uprobes.h"

/* How much trace before a unit is logged at least. It reaches a PSB, at their usual distance. */
#define MIN_LOG_LEAD_BYTES (20 << 10)

struct unit_decoder {
	struct psb_segment segment;
	size_t next_gap; /* the next of the stream's gaps to report */
	struct run_decoder runs;
	struct span_finder *finder;
};

struct unit_decoder *unit_decoder_new(const struct flow_config *config)
{
	struct unit_decoder *decoder = memory_new(struct unit_decoder);

	decoder->runs.walk.config = config;
	decoder->runs.walk.segment = &decoder->segment;
	decoder->finder = span_finder_new(config);
	/*
	 * A cache is read before it is written. A fresh page would then be mapped twice, and the
	 * second time interrupts all other workers.
	 */
	explicit_bzero(&decoder->runs.fast, sizeof(decoder->runs.fast));
	explicit_bzero(decoder->runs.walk.locations, sizeof(decoder->runs.walk.locations));
	return decoder;
}

void unit_decoder_free(struct unit_decoder *decoder)
{
	segment_free(&decoder->segment);
	libipt_follower_free(&decoder->runs.libipt);
	span_finder_free(decoder->finder);
	free(decoder);
}

void unit_decoder_free_results(const struct unit_decoder *decoder, struct work_unit *unit)
{
	span_finder_give_durations(decoder->finder, unit);
	array_free(&unit->decoded_runs);
	array_free(&unit->flow_items);
	array_free(&unit->spans.spans);
	array_free(&unit->spans.functions);
	array_free(&unit->spans.durations);
	array_free(&unit->spans.paths);
	array_free(&unit->spans.listed);
	array_free(&unit->spans.frames);
	free(unit->log);
	unit->log = NULL;
	unit->log_size = 0;
}

/* Adds those of the unit's recorded gaps that lie before `offset` in the stream. */
static void add_gaps(struct unit_decoder *decoder, size_t offset, uint64_t last_tsc)
{
	struct work_unit *unit = decoder->runs.walk.unit;

	while (decoder->next_gap < unit->end_gap &&
	       unit->stream->gaps.items[decoder->next_gap].offset < offset)
		gaps_add_recorded(decoder->runs.walk.config, unit, decoder->next_gap++, last_tsc);
}

/* Decodes the runs of the scanned segment, which lies at `begin` in the stream. */
static void decode_runs(struct unit_decoder *decoder, size_t begin)
{
	const struct psb_segment *segment = &decoder->segment;
	struct debug_log *log = decoder->runs.walk.log;

	debug_log_segment(log, segment);
	run_decoder_begin_segment(&decoder->runs);
	array_for_each(run, &segment->runs) {
		add_gaps(decoder, begin + run->begin_offset, 0);
		run_decoder_take(&decoder->runs, run);
		if (decoder->runs.was_refused)
			return;
	}
	debug_log_packets(log, segment->size);
}

/* How far the unit's results reached before a segment. */
struct checkpoint {
	size_t runs, items, next_gap;
	long log_size;
};

static void decode_from(struct unit_decoder *decoder, size_t begin, const struct checkpoint *before)
{
	struct walk *walk = &decoder->runs.walk;

	walk->unit->decoded_runs.count = before->runs;
	walk->unit->flow_items.count = before->items;
	decoder->next_gap = before->next_gap;
	if (walk->log)
		fseek(walk->log->out, before->log_size, SEEK_SET);
	decode_runs(decoder, begin);
}

/* Decodes the scanned segment, and again without the fast engine if that refuses it. */
static void decode_with_either_engine(struct unit_decoder *decoder, size_t begin,
				      const struct checkpoint *before, bool defers_tips)
{
	struct run_decoder *runs = &decoder->runs;

	runs->avoids_fast_engine = false;
	runs->walk.defers_tips = defers_tips;
	decode_from(decoder, begin, before);
	if (!runs->was_refused)
		return;
	runs->avoids_fast_engine = true;
	runs->walk.defers_tips = defers_tips;
	decode_from(decoder, begin, before);
}

/*
 * No state passes from one segment to the next, so the results do not depend on the units. One
 * that shows a deferred TIP is decoded again, if resync_find() had presumed that there are none.
 */
static void decode_segment(struct unit_decoder *decoder, size_t begin, size_t end)
{
	struct walk *walk = &decoder->runs.walk;
	struct work_unit *unit = walk->unit;
	struct checkpoint before = { unit->decoded_runs.count, unit->flow_items.count,
				     decoder->next_gap, walk->log ? ftell(walk->log->out) : 0 };

	segment_scan(&decoder->segment, walk->config, unit->stream, begin, end, unit->unbroken_end);
	if (walk->config->has_trampoline && walk->config->trace->pt_config.kernel)
		uprobes_split_at_rings(&decoder->segment);
	decode_with_either_engine(decoder, begin, &before, false);
	if (walk->defers_tips && walk->presumed_order)
		decode_with_either_engine(decoder, begin, &before, true);
	if (decoder->runs.avoids_fast_engine)
		unit->refused_bytes += end - begin;
}

/* Decodes from the first PSB at or after `from`. Returns the last segment's last TSC, or 0. */
static uint64_t decode_segments(struct unit_decoder *decoder, size_t from, size_t to)
{
	const uint8_t *bytes = decoder->runs.walk.unit->stream->bytes;
	uint64_t last_tsc = 0;

	for (size_t begin = psb_find(bytes, from, to), end; begin < to; begin = end) {
		end = psb_find(bytes, begin + PSB_SIZE, to);
		decode_segment(decoder, begin, end);
		last_tsc = segment_last_tsc(&decoder->segment);
	}
	return last_tsc;
}

static void decode_unit(struct unit_decoder *decoder, struct work_unit *unit)
{
	const struct flow_config *config = decoder->runs.walk.config;

	unit->decoded_runs.count = unit->flow_items.count = unit->refused_bytes = 0;
	decoder->next_gap = unit->first_gap;
	if (!unit->begin && !unit->first_gap)
		gaps_add_overwritten(config, unit);
	add_gaps(decoder, SIZE_MAX, decode_segments(decoder, unit->begin, unit->end));
}

static bool has_error(const struct work_unit *unit)
{
	array_for_each(decoded, &unit->decoded_runs)
		if (decoded->kind == DECODED_ERROR)
			return true;
	return false;
}

/*
 * Decodes the unit with the debug log on. First it decodes up to `lead_bytes` of earlier trace,
 * only for their log. A byte of trace gives many bytes of log, so that many are enough.
 */
static void decode_with_log(struct unit_decoder *decoder, struct work_unit *unit, size_t lead_bytes)
{
	struct debug_log log;

	debug_log_open(&log, unit);
	decoder->runs.walk.log = &log;
	decoder->next_gap = unit->end_gap;
	decode_segments(decoder, unit->begin - MIN(lead_bytes, unit->begin - unit->unbroken_begin),
			unit->begin);
	decode_unit(decoder, unit);
	debug_log_close(&log);
	decoder->runs.walk.log = NULL;
}

/* --log-on-error costs nothing until there is an error, whose unit is then decoded again. */
void unit_decoder_run(struct unit_decoder *decoder, struct work_unit *unit)
{
	const struct flow_options *options = &decoder->runs.walk.config->options;

	span_finder_give_durations(decoder->finder, unit);
	if (unit->log)
		unit_decoder_free_results(decoder, unit);
	decoder->runs.walk.unit = unit;
	if (options->log_file && !options->log_on_error_bytes) {
		decode_with_log(decoder, unit, 0);
		return;
	}
	decode_unit(decoder, unit);
	if ((options->detail == FLOW_SUMS || options->detail == FLOW_LISTS) && !options->log_file)
		span_finder_run(decoder->finder, unit);
	if (options->log_file && has_error(unit))
		decode_with_log(decoder, unit,
				MAX(options->log_on_error_bytes, MIN_LOG_LEAD_BYTES));
}
