/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The basic blocks of each image, linked to their successors, so that the fast engine disassembles
 * an instruction once however often it runs.
 *
 * A graph covers one mapped range of an image in one mode, and holds offsets rather than addresses.
 * It thus serves every process that maps that range, wherever it does. A block is created empty
 * when something first links to it, and built when it first runs. All workers share the graphs:
 * locks guard every change, and a built block never changes, so reading it needs no lock.
 */
#pragma once

#include "decode/flow/code/code.h"

#define BLOCK_MAX_INSTRUCTIONS 64

/* How a block ends. The fast loop handles CONDITIONAL to INDIRECT_JUMP, and relies on their order.
 */
enum block_kind {
	BLOCK_UNBUILT,
	BLOCK_CONDITIONAL, /* both ways stay in the mapping */
	BLOCK_ONWARD, /* with no branch, or a jump that gives no flow item, to `next[1]` */
	BLOCK_JUMP, /* direct, to another function of the mapping */
	BLOCK_CALL, /* direct, within the mapping */
	BLOCK_INDIRECT_CALL,
	BLOCK_RETURN,
	BLOCK_INDIRECT_JUMP,
	BLOCK_OTHER, /* any other end, which `last_kind` tells */
	BLOCK_OUTSIDE, /* it lies outside the mapping, and only its offset is known */
	BLOCK_INVALID, /* not even its first instruction could be taken */
};

/* The part of a block that is seldom needed. An unbuilt block's has no offsets. */
struct block_listing {
	struct block_graph *graph;
	uint32_t offsets[]; /* of each instruction */
};

/* Instructions that always run together. A direct jump within the function need not end a block. */
struct block {
	/* What follows the last instruction, and its direct target. A TNT bit is thus an index. */
	struct block *next[2];
	int64_t offset; /* from the start of the mapping */
	uint8_t kind; /* enum block_kind; it is stored last, so read it with block_kind() */
	uint8_t last_kind; /* enum instruction_kind */
	uint8_t count; /* of instructions */
	bool ends_with_ptwrite;
	bool follows_jump; /* one of its instructions is a direct jump that does not end it */
	bool leaves_if_taken; /* BLOCK_CONDITIONAL: its target is in another function */
	bool is_entry, is_plain_entry; /* of its first address, as in struct code_location */
	const struct function *function; /* at its first address; NULL without `with_functions` */
	const struct block_listing *listing;
};

/*
 * Makes an empty set for all graphs of one trace, which will own their blocks. Without
 * `with_functions` no symbols are read, which is enough for counting instructions.
 */
struct block_graphs *block_graphs_new(const struct trace *trace, bool with_functions);
/* Takes NULL. */
void block_graphs_free(struct block_graphs *set);

/* The block that begins at `address`, which may be unbuilt; or NULL if no code is known there. */
struct block *block_graphs_find(struct block_graphs *set, const struct code_view *view,
				uint64_t address, unsigned int mode);

/* Disassembles an unbuilt block, and links it. Several threads may do so at once. */
void block_graph_build(struct block *block);

static inline enum block_kind block_kind(const struct block *block)
{
	return __atomic_load_n(&block->kind, __ATOMIC_ACQUIRE);
}
