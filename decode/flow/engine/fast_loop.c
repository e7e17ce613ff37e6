// SPDX-License-Identifier: BSD-2-Clause
/*
 * The fast engine's inner loop, which runs nearly all blocks.
 *
 * Code takes the same few paths again and again. So the loop does not follow conditional branches
 * one by one. It takes the next WINDOW_BITS outcomes as a number, and looks up where those led from
 * the present block the last time. Such a path ends before any call, return or indirect branch,
 * which the loop then takes singly, so that each gets its flow item and its time.
 *
 * It keeps its state in registers, and is inlined twice: with flow items and, for FLOW_COUNTS,
 * without. Measure any change to it.
 */
#include "decode/flow/engine/fast_loop.h"

#include <sys/param.h>

#define WINDOW_BITS 8
#define SINGLE_BRANCHES 3
/* Bounds a path through code that needs no outcomes. */
#define PATH_MAX_BLOCKS 32
/* How many flow items one call may add. Room for them is reserved beforehand. */
#define BATCH_ITEMS 256

/* Copies of fields of the engine and the walk, which fast_loop_run() writes back. */
struct loop_registers {
	struct block *block;
	uint64_t bias, instructions;
	uint32_t bit, end_bit, tip; /* `end_bit` is as walk_end_bit() gives it */
};

__attribute__((noinline)) void fast_loop_fill_target(struct fast_engine *fast,
						     const struct walk *walk, size_t slot,
						     uint64_t address)
{
	struct cached_target *target = &fast->targets[slot], *other = &fast->targets[slot ^ 1];
	struct cached_target found = *other;

	if (found.address != address || found.view_number != fast->view_number)
		found = (struct cached_target){
			address,
			block_graphs_find(walk->config->graphs, &walk->view, address,
					  walk->run->mode),
			fast->view_number,
		};
	if (target->view_number)
		*other = *target;
	*target = found;
}

/* Follows the `count` outcomes at the top of `outcomes` from `block`, as far as a path goes. */
static __attribute__((noinline)) struct path find_path(struct block *block, uint64_t outcomes,
						       uint32_t count, uint64_t key)
{
	struct path path = { .key = key };

	for (int i = 0; i < PATH_MAX_BLOCKS && path.bits < count; i++) {
		if (block_kind(block) == BLOCK_UNBUILT)
			block_graph_build(block);

		bool is_conditional = block_kind(block) == BLOCK_CONDITIONAL;
		bool is_taken = outcomes << path.bits >> 63;

		if (is_conditional ? block->leaves_if_taken & is_taken :
				     block_kind(block) != BLOCK_ONWARD)
			break;
		path.instructions += block->count;
		path.bits += is_conditional;
		block = block->next[is_taken | !is_conditional];
	}
	path.end = block;
	path.is_whole = path.bits == count;
	return path;
}

/*
 * Takes paths from a conditional block on. Returns false at one that jumps to another function.
 *
 * While paths use up their windows, the next window does not wait for the last look-up, and only a
 * shift and an xor lie between one look-up and the next.
 */
static inline __attribute__((always_inline)) bool
take_paths(struct fast_engine *fast, const uint8_t *bits, struct loop_registers *at)
{
	do {
		uint64_t outcomes = outcomes_from(bits, at->bit);
		uint32_t count = MIN(at->end_bit - at->bit, WINDOW_BITS);
		uint32_t window = count << WINDOW_BITS | outcomes >> (64 - count);
		uint64_t key = (uintptr_t)at->block << (WINDOW_BITS + 4) | window;
		size_t slot = (uintptr_t)at->block >> 4 ^ window * 0x9e3779b1 >> 16;
		struct path *path = &fast->paths[slot % ARRAY_SIZE(fast->paths)];

		if (__builtin_expect(path->key != key, 0))
			*path = find_path(at->block, outcomes, count, key);
		at->block = path->end;
		at->instructions += path->instructions;
		if (!path->is_whole) {
			at->bit += path->bits;
			return path->bits;
		}
		at->bit += count;
	} while (at->bit < at->end_bit && block_kind(at->block) == BLOCK_CONDITIONAL);
	return true;
}

/*
 * As take_paths(), but takes the first few branches singly. In an interpreter, most rows of them
 * are no longer, and their paths would only crowd the processor's caches.
 */
static inline __attribute__((always_inline)) bool
take_conditionals(struct fast_engine *fast, const uint8_t *bits, struct loop_registers *at)
{
	uint64_t outcomes = outcomes_from(bits, at->bit);

#pragma GCC unroll 3
	for (int i = 0; i < SINGLE_BRANCHES; i++, outcomes <<= 1) {
		const struct block *block = at->block;

		if (block->leaves_if_taken && outcomes >> 63)
			return false;
		at->instructions += block->count;
		at->block = block->next[outcomes >> 63];
		if (++at->bit == at->end_bit || block_kind(at->block) != BLOCK_CONDITIONAL)
			return true;
	}
	return take_paths(fast, bits, at);
}

/* Takes the bit of a compressed return. Returns as take_tip() does. */
static inline __attribute__((always_inline)) struct block *
take_compressed_return(struct fast_engine *fast, struct walk *walk, struct loop_registers *at,
		       uint64_t *address)
{
	uint32_t slot = (walk->returns.top - 1) % RETURN_STACK_DEPTH;
	struct block *target = fast->returns[slot].block;

	if (!walk->returns.count || !outcomes_is_taken(&walk->segment->outcomes, at->bit))
		return NULL;
	*address = walk->returns.addresses[slot];
	if (__builtin_expect(fast->returns[slot].address != *address, 0))
		target = fast_loop_find_block(fast, walk, *address);
	at->bit += target != NULL;
	return target;
}

/*
 * Returns the block at the next tip, and sets `address`. Returns NULL, and takes nothing, if the
 * general path must decide.
 */
static inline __attribute__((always_inline)) struct block *
take_tip(struct fast_engine *fast, struct walk *walk, struct loop_registers *at, uint64_t *address)
{
	const struct tip *tip = walk->segment->tips.items + at->tip;
	const struct segment_cursor *last = &walk->run->last;
	struct block *target;

	if (at->tip == last->tip || at->end_bit - at->bit > tip->deferrable_bits)
		return NULL;
	*address = tip->address;
	target = fast_loop_find_block(fast, walk, tip->address);
	if (!target)
		return NULL;
	if (__builtin_expect(at->bit != at->end_bit, 0))
		walk->defers_tips = true;
	else
		at->bit =
			tip->bit; /* the same, but the processor need not wait for earlier paths */
	at->end_bit = ++at->tip < last->tip ? tip[1].bit : last->bit;
	return target;
}

/*
 * Whether the block's direct branch is certain to have run. After the last packet, the run may end
 * before it or with it.
 */
static inline bool may_go_on(const struct fast_engine *fast, const struct walk *walk,
			     const struct loop_registers *at)
{
	return at->bit < at->end_bit || at->tip < walk->run->last.tip ||
	       (fast->ends_by_plain_branch && !at->block->follows_jump &&
		at->bias + (uint64_t)at->block->next[1]->offset != walk->run->end_address);
}

/* Returns the call's return address. */
static inline uint64_t push_return(struct fast_engine *fast, struct walk *walk,
				   const struct loop_registers *at)
{
	struct block *after = at->block->next[0];
	uint64_t address = at->bias + (uint64_t)after->offset;

	fast->returns[walk->returns.top % RETURN_STACK_DEPTH] =
		(struct return_block){ address, after };
	return_stack_push(&walk->returns, address);
	walk->counts.calls++;
	return address;
}

/*
 * Writes items from `item` up to `end`, or none if `end` is NULL. Returns the end of those written.
 */
static inline __attribute__((always_inline)) struct flow_item *
run_blocks(struct fast_engine *fast, struct walk *walk, struct loop_registers *at,
	   struct flow_item *item, const struct flow_item *end)
{
	const uint8_t *bits = walk->segment->outcomes.bytes.items;

	while (!end || item < end) {
		struct block *block = at->block, *target;
		enum block_kind kind = block_kind(block);
		enum flow_item_kind how;
		uint64_t address, shown; /* the target; and that, or a call's return address */

		if (kind == BLOCK_CONDITIONAL) {
			if (at->bit == at->end_bit || !take_conditionals(fast, bits, at))
				break;
			continue;
		}
		if (kind == BLOCK_RETURN) {
			target = at->bit < at->end_bit ?
					 take_compressed_return(fast, walk, at, &address) :
					 take_tip(fast, walk, at, &address);
			if (!target)
				break;
			return_stack_pop(&walk->returns);
			walk->counts.returns++;
			how = ITEM_RETURN;
		} else if (kind >= BLOCK_ONWARD && kind <= BLOCK_CALL) {
			if (!fast->branch_budget || !may_go_on(fast, walk, at))
				break;
			fast->branch_budget--;
			target = block->next[1];
			address = at->bias + (uint64_t)target->offset;
			how = kind == BLOCK_CALL ? ITEM_CALL :
			      kind == BLOCK_JUMP ? ITEM_JUMP :
						   ITEM_NONE;
		} else if (kind == BLOCK_INDIRECT_CALL || kind == BLOCK_INDIRECT_JUMP) {
			target = take_tip(fast, walk, at, &address);
			if (!target)
				break;
			how = kind == BLOCK_INDIRECT_CALL ? ITEM_CALL :
			      end && code_leaves_function(block->function, target->function) ?
							    ITEM_INDIRECT_JUMP :
							    ITEM_NONE;
		} else {
			break;
		}
		shown = how == ITEM_CALL ? push_return(fast, walk, at) : address;
		at->instructions += block->count;
		at->block = target;
		at->bias = address - (uint64_t)target->offset;
		if (end && how != ITEM_NONE)
			*item++ = (struct flow_item){
				.position = at->bit + at->tip,
				.target = shown,
				.function = target->function,
				.instructions = (uint32_t)at->instructions,
				.kind = how,
				.to_entry = target->is_entry,
				.to_plain_entry = target->is_plain_entry,
			};
	}
	return item;
}

/* run_blocks() gives each item only its position. This replaces that by the time in force there. */
static void set_times(struct walk *walk, struct flow_item *item, const struct flow_item *end)
{
	const struct time_point *time_points = walk->segment->time_points.items;
	const uint64_t *times_ns = walk->segment->times_ns.items;
	uint32_t next = walk->cursor.time_point, last = walk->run->last.time_point;

	for (; item < end && next < last; item++) {
		/* Most items are at most one time point on, so the first step has no branch. */
		next += time_points[next].position < item->position;
		while ((next < last) & (time_points[next].position < item->position))
			next++;
		item->time_ns = times_ns[next - 1];
	}
	for (; item < end; item++)
		item->time_ns = times_ns[next - 1];
	walk->cursor.time_point = next;
}

void fast_loop_run(struct fast_engine *fast, struct walk *walk)
{
	struct work_unit *unit = walk->unit;
	struct loop_registers at = {
		.block = fast->block,
		.bias = fast->bias,
		.instructions = walk->counts.instructions,
		.bit = walk->cursor.bit,
		.end_bit = walk_end_bit(walk),
		.tip = walk->cursor.tip,
	};

	if (walk->config->options.detail == FLOW_COUNTS) {
		run_blocks(fast, walk, &at, NULL, NULL);
	} else {
		array_reserve(&unit->flow_items, unit->flow_items.count + BATCH_ITEMS);

		struct flow_item *first = unit->flow_items.items + unit->flow_items.count;
		struct flow_item *end = run_blocks(fast, walk, &at, first, first + BATCH_ITEMS);

		set_times(walk, first, end);
		unit->flow_items.count += (size_t)(end - first);
	}
	fast->block = at.block;
	fast->bias = at.bias;
	walk->cursor.bit = at.bit;
	walk->cursor.tip = at.tip;
	walk->counts.instructions = at.instructions;
}
