/* SPDX-License-Identifier: BSD-2-Clause */
/* The fast engine's state, and its inner loop. */
#pragma once

#include "decode/flow/code/block_graph.h"
#include "decode/flow/engine/walk.h"

#define TARGET_CACHE_BITS 14
#define PATH_CACHE_BITS 14

/* Where some outcomes of conditional branches lead from a block: see fast_loop.c. */
struct path {
	uint64_t key; /* the block and the outcomes */
	struct block *end; /* the first block that is not part of it */
	uint32_t instructions;
	uint8_t bits; /* how many of the outcomes it takes */
	bool is_whole; /* that is all of them */
};

/* The block at an address, in one view. */
struct cached_target {
	uint64_t address;
	struct block *block;
	uint64_t view_number;
};

/* Each worker has its own, so it needs no lock. A zeroed one is ready, and owns no memory. */
struct fast_engine {
	/* A direct-mapped cache. Like blocks, paths hold in every view. */
	struct path paths[1 << PATH_CACHE_BITS];
	/* A two-way cache of indirect branches' targets, which saves taking a lock. */
	struct cached_target targets[1 << TARGET_CACHE_BITS];

	/* Recent views keep their numbers, so that cached targets outlive a context switch. */
	struct numbered_view {
		struct code_view view;
		uint8_t mode;
		uint64_t number;
	} views[64], *view; /* the present one, or NULL */
	uint64_t view_number, views_seen; /* the present view's number, and the highest so far */

	/*
	 * The fast loop's calls in the present view, by slot of the walk's return stack. Others
	 * push there too, so an entry counts only if it has the slot's address.
	 */
	struct return_block {
		uint64_t address;
		struct block *block;
	} returns[RETURN_STACK_DEPTH];

	struct block *block; /* the next to run; NULL if no code is known there */
	uint64_t bias; /* added to an offset in that block's graph, it gives an address */
	enum flow_reason error; /* why the walk could not leave its last block */
	uint64_t branch_budget; /* how many more steps without a packet this run may take */
	bool ends_by_plain_branch; /* the run ends by a branch, and no erratum or uprobe hides which
				    */
};

/* Only for fast_loop_find_block(): makes `slot` of the `targets` hold `address`. */
void fast_loop_fill_target(struct fast_engine *fast, const struct walk *walk, size_t slot,
			   uint64_t address);

/* As block_graphs_find(), but cached. */
static inline struct block *fast_loop_find_block(struct fast_engine *fast, const struct walk *walk,
						 uint64_t address)
{
	size_t slot = (address ^ address >> TARGET_CACHE_BITS) % ARRAY_SIZE(fast->targets);
	const struct cached_target *target = &fast->targets[slot];

	if (__builtin_expect(target->address != address || target->view_number != fast->view_number,
			     0))
		fast_loop_fill_target(fast, walk, slot, address);
	return target->block;
}

/*
 * Runs the blocks from BLOCK_CONDITIONAL to BLOCK_INDIRECT_JUMP, and stops before any that needs
 * more care, or may end the run. It cannot fail. It adds no ITEM_INSTRUCTION.
 */
void fast_loop_run(struct fast_engine *fast, struct walk *walk);
