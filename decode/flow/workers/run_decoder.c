// SPDX-License-Identifier: BSD-2-Clause
/* Joins the attribution and the engines, and turns what they cannot decode into gaps and errors. */
#include "decode/flow/workers/run_decoder.h"

#include <sys/param.h>

#include "decode/flow/engine/resync.h"
#include "decode/flow/engine/slow_engine.h"
#include "decode/flow/engine/trampoline.h"
#include "decode/flow/workers/gaps.h"
#include "decode/flow/workers/uprobes.h"

/*
 * Fills in the unit's next decoded run, but leaves it to the caller to count it. `offset` is in
 * the segment. A filter can start a run every few bytes, and a compound literal would cost more
 * than walking such a run.
 */
static inline struct decoded_run *new_decoded_run(const struct run_decoder *decoder,
						  enum decoded_run_kind kind, uint32_t offset)
{
	const struct walk *walk = &decoder->walk;
	struct work_unit *unit = walk->unit;

	array_reserve(&unit->decoded_runs, unit->decoded_runs.count + 1);

	struct decoded_run *decoded = &unit->decoded_runs.items[unit->decoded_runs.count];

	decoded->start = (struct code_location){ 0 };
	decoded->end_address = decoded->first_item = decoded->item_count = 0;
	decoded->counts = (struct flow_counts){ 0 };
	decoded->begin = decoded->end = decoded->mode = decoded->starts_afresh = 0;
	decoded->reason = decoded->gap_cause = decoded->libipt_error = 0;
	decoded->is_loss = decoded->is_repeat = false;
	decoded->missing_image = NULL;
	decoded->kind = kind;
	decoded->attribution = decoder->attributor.result;
	decoded->offset = (size_t)(walk->segment->bytes - unit->stream->bytes) + offset;
	decoded->log_end = walk->log ? (size_t)ftell(walk->log->out) : 0;
	return decoded;
}

static void attribute(struct run_decoder *decoder, const struct run *run)
{
	const struct walk *walk = &decoder->walk;

	attributor_take(&decoder->attributor, walk->config, walk->unit->stream, walk->segment, run);
}

/* The time that the walk has reached, kept inside the run's slice. */
static uint64_t cursor_time_ns(struct run_decoder *decoder)
{
	uint64_t time_ns = walk_time_ns(&decoder->walk);

	return MIN(MAX(time_ns, decoder->attributor.result.begin_ns),
		   decoder->attributor.result.limit_ns);
}

/* Calls and returns were skipped, so the walk's return stack no longer mirrors the processor's. */
static void forget_returns(struct run_decoder *decoder)
{
	decoder->walk.returns.count = 0;
	decoder->walk.trampoline.is_called = false;
	decoder->returns_lost = true;
}

/* Adds the error at which a walk ended. One that only follows from skipped code becomes a gap. */
static void add_walk_error(struct run_decoder *decoder, enum flow_reason reason)
{
	struct walk *walk = &decoder->walk;
	const struct mapping *mapping = code_mapping(&walk->view, walk->address);
	struct decoded_run decoded = *new_decoded_run(decoder, DECODED_ERROR, walk_offset(walk));

	decoded.attribution.begin_ns = decoded.attribution.end_ns = cursor_time_ns(decoder);
	decoded.start.address = walk->address;
	decoded.reason = reason;
	decoded.libipt_error = pt_errcode(decoder->libipt.status);
	if (reason == REASON_NO_CODE && mapping && !mapping->image->bytes) {
		decoded.missing_image = mapping->image;
		decoded.reason =
			mapping->image->is_missing ? REASON_MISSING_IMAGE : REASON_UNSAVED_CODE;
	} else if (reason == REASON_EMPTY_RETURN_STACK && decoder->returns_lost) {
		decoded.kind = DECODED_GAP;
		decoded.reason = REASON_CALL_NOT_DECODED;
	} else if (reason == REASON_MISMATCH && walk->config->lacks_tnt) {
		decoded.kind = DECODED_GAP;
		decoded.reason = REASON_NO_TNT;
	}
	array_push(&walk->unit->decoded_runs, decoded);
	forget_returns(decoder);
}

/* Walks with the fast engine as far as that goes, and then with the slow one. */
static enum flow_reason run_engines(struct run_decoder *decoder)
{
	struct walk *walk = &decoder->walk;
	bool uses_libipt = walk->config->options.engine == FLOW_ENGINE_LIBIPT;

	if (!walk->config->graphs || walk->log || decoder->avoids_fast_engine)
		return slow_engine_walk(walk, uses_libipt ? &decoder->libipt : NULL);

	enum fast_result result = fast_engine_walk(&decoder->fast, walk);
	enum flow_reason reason = result == FAST_FAILED ? decoder->fast.error : REASON_NONE;

	if (result == FAST_HANDED_OVER)
		reason = slow_engine_walk(walk, NULL);
	/* Where the slow engine notices an endless loop depends on where it began. */
	decoder->was_refused |= result == FAST_REFUSED || reason == REASON_ENDLESS_LOOP;
	return reason;
}

/* Completes the decoded run of a walk that has ended, with `error` or without. */
static inline void end_decoded_run(struct run_decoder *decoder, struct decoded_run *decoded,
				   enum flow_reason error)
{
	struct walk *walk = &decoder->walk;

	decoded->item_count = (uint32_t)walk->unit->flow_items.count - decoded->first_item;
	decoded->counts = walk->counts;
	decoded->end = error ? END_CUT : walk->run->end;
	if (walk->trampoline.is_called) {
		decoded->end = END_INTERRUPT;
		trampoline_enter(walk);
	}
	decoded->end_address = walk->address;
	if (walk->run->end != END_BRANCH && !address_is_kernel(walk->address))
		decoder->last_stop_address = walk->address;
	if (error)
		decoded->attribution.end_ns = walk_time_ns(walk);
}

/*
 * Walks the run from the packet at `offset`, and adds the decoded run, unless an error came before
 * its first instruction. Returns that error's reason, or REASON_NONE.
 */
static enum flow_reason add_walk(struct run_decoder *decoder, uint32_t offset)
{
	struct walk *walk = &decoder->walk;
	struct work_unit *unit = walk->unit;
	const struct run *run = walk->run;
	bool is_first = offset == run->begin_offset;
	struct decoded_run *decoded = new_decoded_run(decoder, DECODED_RUN, offset);

	if (!is_first)
		decoded->attribution.begin_ns = cursor_time_ns(decoder);
	if (walk->config->options.detail == FLOW_COUNTS)
		decoded->start.address = walk->address;
	else
		decoded->start = *walk_locate(walk, walk->address);
	decoded->begin = is_first ? run->begin : BEGIN_MIDWAY;
	decoded->mode = run->mode;
	decoded->first_item = (uint32_t)unit->flow_items.count;
	/* The stepper begins a segment for each call of the function that it traces. */
	decoded->starts_afresh = walk->config->trace->start.source == SOURCE_STEP &&
				 decoded->begin == BEGIN_ENABLE &&
				 run->begin_offset == walk->segment->runs.items[0].begin_offset;
	walk->counts = (struct flow_counts){ 0 };

	enum flow_reason error = run_engines(decoder);

	end_decoded_run(decoder, decoded, error);
	unit->decoded_runs.count += !error || walk->counts.instructions;
	return error;
}

/* As add_walk(), for a run that goes on in the unit's last decoded run. */
static inline enum flow_reason join_walk(struct run_decoder *decoder)
{
	struct walk *walk = &decoder->walk;
	struct work_unit *unit = walk->unit;
	uint64_t instructions = walk->counts.instructions;

	if (walk->config->options.detail != FLOW_COUNTS)
		walk_add_item(walk,
			      flow_item_to(ITEM_REENTRY, *walk_locate(walk, walk->address), 0));

	enum flow_reason error = run_engines(decoder);

	if (!error || walk->counts.instructions > instructions)
		end_decoded_run(decoder, &unit->decoded_runs.items[unit->decoded_runs.count - 1],
				error);
	return error;
}

/*
 * Returns whether the run is on the page where the kernel runs the instructions that uprobes
 * displace. That page is in no image, so cannot be walked. The packets still tell where a branch
 * there led.
 */
static bool add_probed(struct run_decoder *decoder)
{
	struct walk *walk = &decoder->walk;
	const struct run *run = walk->run;
	const struct mapping *slots = code_mapping(&walk->view, run->begin_address);
	uint32_t bits = run->last.bit - run->first.bit, tips = run->last.tip - run->first.tip;

	if (!slots || !slots->image->is_uprobe_slots || bits + tips > 1)
		return false;

	struct decoded_run decoded = *new_decoded_run(decoder, DECODED_PROBED, run->begin_offset);
	struct instruction probed =
		code_instruction(&walk->view, decoder->last_stop_address, run->mode);

	if (bits || (tips && probed.kind == INSTRUCTION_RETURN))
		return_stack_pop(&walk->returns);
	else if (tips && probed.kind == INSTRUCTION_INDIRECT_CALL)
		return_stack_push(&walk->returns, run->begin_address + probed.size);
	/* An interrupt came before the instruction could run. */
	if (run->end_address == run->begin_address && !run_ends_by_branch(run))
		return true;
	if (run->end_address < slots->start || run->end_address >= slots->end)
		decoded.end_address = run->end_address;
	array_push(&walk->unit->decoded_runs, decoded);
	return true;
}

/*
 * Returns whether the run cannot be decoded. A run from before the recording began has no sideband,
 * and is dropped silently. A virtual machine's, or one of an unknown process, leaves a gap.
 */
static bool skip_run(struct run_decoder *decoder, const struct run *run)
{
	const struct flow_config *config = decoder->walk.config;
	const struct attribution *attribution = &decoder->attributor.result;
	uint64_t begin_ns = config->trace->begin_ns;
	bool is_old = attribution->end_ns < begin_ns &&
		      (attribution->latest_begin_ns < begin_ns || !attribution->thread);
	bool is_foreign = run->in_guest && !config->decodes_guests;
	bool has_space = attribution->thread || address_is_kernel(run->begin_address) ||
			 attribution->view.user != attribution->view.kernel;

	if (!is_old && !is_foreign && has_space)
		return false;

	struct decoded_run gap = *new_decoded_run(decoder, DECODED_GAP, run->begin_offset);

	forget_returns(decoder);
	gap.reason = is_foreign ? REASON_GUEST : REASON_UNKNOWN_THREAD;
	gap.is_loss = !run->in_guest;
	if (!is_old)
		gaps_add_for_window(config->trace, decoder->walk.unit, &gap);
	return true;
}

static inline void begin_walk(struct walk *walk, const struct run *run)
{
	walk->run = run;
	walk->cursor = run->first;
	walk->known_offset = run->begin_offset;
	walk->known_bit = run->first.bit;
	walk->address = run->begin_address;
}

/*
 * After the run's first walk has ended with `error`, adds that, and walks on wherever it can.
 * Returns as walk_run() does.
 */
static uint32_t walk_past_errors(struct run_decoder *decoder, enum flow_reason error)
{
	struct walk *walk = &decoder->walk;
	uint32_t offset = walk->run->begin_offset;

	while (error && !decoder->was_refused) {
		add_walk_error(decoder, error);
		offset = error == REASON_TOO_LONG ? 0 : resync_find(walk, offset);
		if (!offset)
			return walk->run->last.bit;
		error = add_walk(decoder, offset);
	}
	return walk->cursor.bit;
}

/* Returns the run's first bit that belongs to the next run, as some do after a deferred TIP. */
static uint32_t walk_run(struct run_decoder *decoder, struct run *run)
{
	struct walk *walk = &decoder->walk;

	begin_walk(walk, run);
	if (walk->config->has_uprobes && add_probed(decoder))
		return run->last.bit;
	if (walk->config->has_trampoline && code_in_trampoline(&walk->view, walk->address)) {
		walk->trampoline.is_called = !trampoline_leave(walk);
		if (walk->trampoline.is_called)
			return run->last.bit;
		run->begin = BEGIN_ENABLE; /* the thread is back from a uprobe */
	}

	enum flow_reason error = add_walk(decoder, run->begin_offset);

	return error ? walk_past_errors(decoder, error) : walk->cursor.bit;
}

/*
 * Decodes a run that lies within one time slice. `later` is the segment's next run, or the end of
 * those. Returns as walk_run() does.
 */
static uint32_t decode_code(struct run_decoder *decoder, struct run *run, const struct run *later)
{
	struct walk *walk = &decoder->walk;
	struct work_unit *unit = walk->unit;
	struct run in_slot;

	/* The trampoline's system call is shown as the trap of any other uprobe is. */
	if (walk->trampoline.is_called && run->begin == BEGIN_MIDWAY &&
	    address_is_kernel(run->begin_address))
		run->begin = BEGIN_INTERRUPT;
	walk->trampoline.is_called = false;
	attribute(decoder, run);
	if (skip_run(decoder, run))
		return run->last.bit;

	const struct slice *slice = decoder->attributor.result.slice;

	/* This thread has trace again, so the next gap must be reported to it. */
	if (unit->gap_reported_until && (!slice || slice < unit->gap_reported_until))
		unit->gap_reported_until = slice;
	walk->view = decoder->attributor.result.view;
	if (walk->config->has_trampoline)
		trampoline_prepare(walk, run, later);
	if (walk->config->has_plain_runs || !uprobes_split_at_slot(walk, run, &in_slot))
		return walk_run(decoder, run);
	in_slot.first.bit = walk_run(decoder, run);
	return walk_run(decoder, &in_slot);
}

/* Adds the gap or error of a run that has a `break_reason`. */
static void decode_break(struct run_decoder *decoder, const struct run *run)
{
	struct walk *walk = &decoder->walk;

	attribute(decoder, run);
	debug_log_packets(walk->log, run->begin_offset + 1);
	forget_returns(decoder);
	gaps_add_break(walk->config, walk->unit, walk->segment, run,
		       *new_decoded_run(decoder, DECODED_ERROR, run->begin_offset));
}

static void decode_lone_ptwrite(struct run_decoder *decoder, const struct run *run)
{
	struct walk *walk = &decoder->walk;
	const struct mark *mark = &walk->segment->marks.items[run->first.mark];

	attribute(decoder, run);
	if (skip_run(decoder, run))
		return;

	struct decoded_run decoded = *new_decoded_run(decoder, DECODED_PTWRITE, run->begin_offset);

	decoded.start.address = mark->address;
	decoded.payload = mark->payload;
	array_push(&walk->unit->decoded_runs, decoded);
}

/*
 * Decodes a run of code from `first_bit` on, in one part for each time slice. Returns as walk_run()
 * does.
 */
static uint32_t decode_slices(struct run_decoder *decoder, const struct run *scanned,
			      uint32_t first_bit)
{
	const struct walk *walk = &decoder->walk;
	const struct psb_segment *segment = walk->segment;
	const struct run *end = segment->runs.items + segment->runs.count;
	struct run run = *scanned, rest;

	run.first.bit = first_bit;
	for (; !walk->config->has_plain_runs &&
	       attribution_split_run(walk->config, walk->unit->stream, segment, &run, &rest);
	     run = rest)
		rest.first.bit = decode_code(decoder, &run, end);
	return decode_code(decoder, &run, scanned + 1);
}

void run_decoder_begin_segment(struct run_decoder *decoder)
{
	struct walk *walk = &decoder->walk;

	walk->returns.top = walk->returns.count = 0;
	walk->item_limit = walk->unit->flow_items.count + SEGMENT_MAX_ITEMS;
	walk->unit->gap_reported_until = NULL;
	walk->presumed_order = walk->trampoline.is_called = decoder->returns_lost = false;
	decoder->last_stop_address = 0;
	decoder->deferred_bits = 0;
	decoder->was_refused = false;
	decoder->joinable = NULL;
}

/* Whether the run, just decoded, has left the address filter before any timing packet came. */
static inline bool is_joinable(const struct run_decoder *decoder, const struct run *run)
{
	const struct walk *walk = &decoder->walk;
	const struct work_unit *unit = walk->unit;

	if (run->end != END_FILTER || run->first.time_point != run->last.time_point ||
	    !walk->config->has_plain_runs || walk->log || !decoder->attributor.is_steady ||
	    unit->decoded_runs.count != decoder->joinable_count)
		return false;

	const struct decoded_run *last = &unit->decoded_runs.items[unit->decoded_runs.count - 1];

	return last->kind == DECODED_RUN && last->attribution.thread && last->end == END_FILTER &&
	       !last->end_address;
}

/* Whether the run has all but its code in common with the one before, and so needs no attribution.
 */
static inline bool joins_last(const struct run_decoder *decoder, const struct run *run)
{
	const struct run *last = decoder->joinable;

	return last && run->begin == BEGIN_ENABLE &&
	       run->last.time_point == last->last.time_point && run->mode == last->mode &&
	       run->in_guest == last->in_guest &&
	       decoder->walk.unit->decoded_runs.count == decoder->joinable_count;
}

static inline void decode_run(struct run_decoder *decoder, const struct run *run)
{
	struct walk *walk = &decoder->walk;
	uint32_t bit;

	if (joins_last(decoder, run)) {
		begin_walk(walk, run);

		enum flow_reason error = join_walk(decoder);

		bit = error ? walk_past_errors(decoder, error) : walk->cursor.bit;
	} else {
		decoder->joinable_count = walk->unit->decoded_runs.count + 1;
		bit = decode_slices(decoder, run, run->first.bit - decoder->deferred_bits);
	}
	decoder->deferred_bits = run->end == END_BRANCH ? run->last.bit - bit : 0;
	decoder->joinable = is_joinable(decoder, run) ? run : NULL;
}

void run_decoder_take(struct run_decoder *decoder, const struct run *run)
{
	if (run->break_reason)
		decode_break(decoder, run);
	else if (run->is_lone_ptwrite)
		decode_lone_ptwrite(decoder, run);
	else
		decode_run(decoder, run);
	if (run->break_reason || run->is_lone_ptwrite)
		decoder->joinable = NULL;
}
