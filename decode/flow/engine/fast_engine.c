// SPDX-License-Identifier: BSD-2-Clause
/*
 * The fast engine's general path. It runs one block of any kind, and alternates with the fast
 * loop. Once the run's bits and tips are used up, its end is found from the code alone.
 */
#include "decode/flow/engine/fast_engine.h"

#include <sys/param.h>

#include "decode/flow/engine/run_end.h"

/*
 * More steps than this for each bit or tip look like an endless loop, which the slow engine must
 * judge. A run's budget counts 16 more than it has, for the code after its last packet.
 */
#define STEPS_PER_BIT_OR_TIP 64

static bool is_view_of(const struct numbered_view *known, const struct walk *walk)
{
	return known->view.user == walk->view.user && known->view.kernel == walk->view.kernel &&
	       known->mode == walk->run->mode;
}

/* Sets `view_number` for the walk's spaces and mode. A view that is not remembered gets a new one.
 */
static void number_view(struct fast_engine *fast, const struct walk *walk)
{
	if (fast->view && is_view_of(fast->view, walk))
		return;

	size_t hash = (uintptr_t)walk->view.user * 0x9e3779b97f4a7c15 >> 32;
	struct numbered_view *known = fast->view = &fast->views[hash % ARRAY_SIZE(fast->views)];

	if (!is_view_of(known, walk))
		*known = (struct numbered_view){ walk->view, walk->run->mode, ++fast->views_seen };
	memset(fast->returns, 0, sizeof(fast->returns));
	fast->view_number = known->number;
}

/* Makes the block at `address` the next to run. `block` becomes NULL if no code is known there. */
static inline void go_to(struct fast_engine *fast, struct walk *walk, uint64_t address)
{
	walk->address = address;
	fast->block = fast_loop_find_block(fast, walk, address);
	if (fast->block)
		fast->bias = address - (uint64_t)fast->block->offset;
}

/* Counts the block's first `count` instructions, and adds their items if those are wanted. */
static inline void count_instructions(struct fast_engine *fast, struct walk *walk, size_t count)
{
	const uint32_t *offsets = fast->block->listing->offsets;

	if (walk->config->options.detail != FLOW_INSTRUCTIONS) {
		walk->counts.instructions += count;
		return;
	}
	for (size_t i = 0; i < count; i++, walk->counts.instructions++)
		walk_add_item(walk, (struct flow_item){ .kind = ITEM_INSTRUCTION,
							.address = fast->bias + offsets[i] });
}

static struct walked_branch last_instruction(const struct fast_engine *fast)
{
	const struct block *block = fast->block;

	return (struct walked_branch){
		block->last_kind,
		fast->bias + (uint64_t)block->next[0]->offset,
		block->next[1] ? fast->bias + (uint64_t)block->next[1]->offset : 0,
	};
}

static inline void count_block(struct fast_engine *fast, struct walk *walk)
{
	const struct block *block = fast->block;

	count_instructions(fast, walk, block->count);
	flow_counts_add_branch(&walk->counts, block->last_kind);
	if (block->ends_with_ptwrite)
		walk_ptwrite(walk, fast->bias + block->listing->offsets[block->count - 1]);
}

/* Moves past the block that was just counted. Returns false if the trace does not fit it. */
static inline bool leave_block(struct fast_engine *fast, struct walk *walk)
{
	struct walked_branch branch = last_instruction(fast);
	uint64_t target;

	fast->error = walk_take_branch(walk, branch.kind, branch.next, branch.direct, &target);
	if (fast->error)
		return false;
	if (walk->config->options.detail != FLOW_COUNTS)
		walk_branch(walk, branch.kind, branch.next, target);
	go_to(fast, walk, target);
	return true;
}

/* The index of the block's instruction at `address`, or the block's count if it has none there. */
static size_t index_of(const struct fast_engine *fast, uint64_t address)
{
	size_t index = 0;

	while (index < fast->block->count &&
	       fast->bias + fast->block->listing->offsets[index] != address)
		index++;
	return index;
}

/* A mark at the cursor belongs to some instruction since the last packet, but to which is unknown.
 */
static bool is_at_mark(const struct walk *walk)
{
	uint32_t position = walk->cursor.bit + walk->cursor.tip;

	for (uint32_t i = walk->cursor.mark; i < walk->run->last.mark; i++) {
		const struct mark *mark = &walk->segment->marks.items[i];

		if (mark->bit + mark->tip >= position)
			return mark->bit + mark->tip == position;
	}
	return false;
}

/* Only the slow engine notes which marks it passes, and resuming after an error needs that. */
static enum fast_result hand_over(const struct walk *walk)
{
	return walk_due_ptwrite(walk) || is_at_mark(walk) ? FAST_REFUSED : FAST_HANDED_OVER;
}

/* Whether neither the run's end nor a mark can explain what the walk meets. */
static bool is_amid_run(const struct walk *walk)
{
	return !walk_is_exhausted(walk) && hand_over(walk) == FAST_HANDED_OVER;
}

/* The walk has come to an address without a block. */
static enum fast_result miss_code(struct fast_engine *fast, const struct walk *walk)
{
	uint8_t byte;

	if (!is_amid_run(walk) ||
	    space_read(code_space(&walk->view, walk->address), walk->address, &byte, 1))
		return hand_over(walk);
	fast->error = REASON_NO_CODE;
	return FAST_FAILED;
}

static enum fast_result finish(const struct walk *walk)
{
	return walk_due_ptwrite(walk) ? FAST_REFUSED : FAST_FINISHED;
}

/* Runs the block up to its instruction `index`, before which the run ends. */
static enum fast_result finish_in_block(struct fast_engine *fast, struct walk *walk, size_t index)
{
	/* A VM entry there may have run all the same, by erratum SKD022. */
	bool needs_care =
		index + 1 == fast->block->count && fast->block->last_kind == INSTRUCTION_FAR_RETURN;

	count_instructions(fast, walk, index);
	walk->address = walk->run->end_address;
	return needs_care ? hand_over(walk) : finish(walk);
}

/* Whether the run may leave its address filter by a jump that the block follows. */
static bool may_end_at_inner_jump(const struct fast_engine *fast, const struct run *run)
{
	const struct block *block = fast->block;

	return run->end == END_FILTER && block->follows_jump &&
	       (index_of(fast, run->end_address) < block->count ||
		fast->bias + (uint64_t)block->next[0]->offset == run->end_address);
}

/* Runs the next block, which is built. Returns false if the walk ends, and then sets `result`. */
static inline bool take_block(struct fast_engine *fast, struct walk *walk, enum fast_result *result)
{
	const struct run *run = walk->run;
	bool is_exhausted = walk_is_exhausted(walk);

	if (is_exhausted && !run_ends_by_branch(run)) {
		size_t index = index_of(fast, run->end_address);

		if (index < fast->block->count) {
			*result = finish_in_block(fast, walk, index);
			return false;
		}
	}
	if (is_exhausted && may_end_at_inner_jump(fast, run)) {
		*result = hand_over(walk);
		return false;
	}

	struct walked_branch branch = last_instruction(fast);
	struct flow_counts counts = walk->counts;
	size_t item_count = walk->unit->flow_items.count;

	/* With a deferred TIP, the branch that ends the run leaves bits for the next. */
	count_block(fast, walk);
	if (!is_exhausted && leave_block(fast, walk))
		return true;
	*result = FAST_FINISHED;
	if (run_end_take(walk, &branch))
		return false;
	if (is_exhausted && leave_block(fast, walk))
		return true;
	/* Its last instruction does not fit the trace, as a return to a skipped call does not. */
	if (is_amid_run(walk)) {
		walk->address = fast->bias + fast->block->listing->offsets[fast->block->count - 1];
		*result = FAST_FAILED;
		return false;
	}
	/* The slow engine counts the block again. */
	walk->counts = counts;
	walk->unit->flow_items.count = item_count;
	*result = hand_over(walk);
	return false;
}

static enum fast_result walk_run(struct fast_engine *fast, struct walk *walk)
{
	bool needs_care = run_end_may_be_skl014(walk) || walk->trampoline.is_possible;
	enum fast_result result;

	fast->ends_by_plain_branch = run_ends_by_branch(walk->run) && !needs_care;
	do {
		if (fast->block && walk->config->options.detail != FLOW_INSTRUCTIONS) {
			fast_loop_run(fast, walk);
			walk->address = fast->bias + (uint64_t)fast->block->offset;
		}
		if (walk->run->end == END_CUT && walk_is_exhausted(walk))
			return finish(walk);
		if (!fast->block)
			return miss_code(fast, walk);
		if (needs_care && walk_is_exhausted(walk))
			return hand_over(walk);
		if (!fast->branch_budget || walk->unit->flow_items.count > walk->item_limit)
			return FAST_REFUSED;
		fast->branch_budget--;
		if (block_kind(fast->block) == BLOCK_UNBUILT)
			block_graph_build(fast->block);
		if (block_kind(fast->block) == BLOCK_INVALID)
			return hand_over(walk);
	} while (take_block(fast, walk, &result));
	return result;
}

enum fast_result fast_engine_walk(struct fast_engine *fast, struct walk *walk)
{
	const struct run *run = walk->run;
	struct segment_cursor from = walk->cursor;
	uint64_t packets =
		run->last.bit - from.bit + run->last.tip - from.tip + run->last.mark - from.mark;

	if (run->is_aborted && walk->config->errata & ERRATUM_BDM64)
		return FAST_HANDED_OVER;
	number_view(fast, walk);
	fast->branch_budget = (packets + 16) * STEPS_PER_BIT_OR_TIP;
	go_to(fast, walk, walk->address);

	enum fast_result result = walk_run(fast, walk);

	return walk->unit->flow_items.count > walk->item_limit ||
			       walk->counts.instructions >= INT32_MAX ?
		       FAST_REFUSED :
		       result;
}
