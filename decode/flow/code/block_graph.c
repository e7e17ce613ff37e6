// SPDX-License-Identifier: BSD-2-Clause
/* Finds, builds and links blocks. block_graph.h has the idea. */
#include "decode/flow/code/block_graph.h"

#include <pthread.h>
#include <string.h>
#include <sys/param.h>
#include <uthash.h>

#include "common/arena.h"

#define FIRST_TABLE_SIZE 64
#define SHARDS 16
/* So much code keeps to one shard, so that blocks which run together lie together. */
#define SHARD_STRIDE_BYTES 4096
/* A block's offset is a branch's target, so it lies within 2 GiB of a mapping of under 4 GiB. */
#define OFFSET_BITS 34

/*
 * `size` bytes at `offset` in the image, as code of `mode` bits. It is hashed, so has no padding.
 */
struct graph_key {
	const struct image *image;
	uint64_t offset, size, mode;
};

/* The key is the graph's number and the offset, so that a search touches no block. */
struct block_slot {
	uint64_t key;
	struct block *block; /* NULL if the slot is free */
};

/* Some blocks of all graphs. Workers in new code would spend their time waiting for one lock. */
struct block_shard {
	pthread_mutex_t lock; /* guards the rest, and the building of these blocks */
	struct block_slot *table; /* with open addressing */
	size_t table_size, block_count;
	struct arena blocks, listings; /* apart, so that the blocks lie close together */
};

struct block_graph {
	struct graph_key key;
	struct block_graphs *set;
	struct code_view view; /* of the first run to use it; any names the same functions */
	uint64_t start; /* the mapping's address in that view */
	/* Shared by all unbuilt blocks, to lead them to the graph. */
	struct block_listing *unbuilt;
	uint64_t number;
	UT_hash_handle hh;
};

struct block_graphs {
	const struct trace *trace;
	bool with_functions;
	pthread_mutex_t lock; /* guards `graphs` */
	struct block_graph *graphs;
	struct block_shard shards[SHARDS];
};

struct block_graphs *block_graphs_new(const struct trace *trace, bool with_functions)
{
	struct block_graphs *set = memory_new(struct block_graphs);

	set->trace = trace;
	set->with_functions = with_functions;
	/* The locks are held briefly. */
	set->lock = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
	for (size_t i = 0; i < SHARDS; i++)
		set->shards[i].lock = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
	return set;
}

static void free_graph(struct block_graph *graph)
{
	free(graph->unbuilt);
	free(graph);
}

void block_graphs_free(struct block_graphs *set)
{
	if (!set)
		return;
	for (struct block_shard *shard = set->shards; shard < set->shards + SHARDS; shard++) {
		free(shard->table);
		arena_free(&shard->blocks);
		arena_free(&shard->listings);
		pthread_mutex_destroy(&shard->lock);
	}
	hash_free(set->graphs, free_graph);
	pthread_mutex_destroy(&set->lock);
	free(set);
}

static struct block_shard *shard_of(const struct block_graph *graph, int64_t offset)
{
	return &graph->set
			->shards[(graph->number + (uint64_t)offset / SHARD_STRIDE_BYTES) % SHARDS];
}

/* The slot that holds the block with `key`, or the free one where it belongs. */
static struct block_slot *slot_of(const struct block_shard *shard, uint64_t key)
{
	/* Nearby blocks are mostly added together, so each cache line of code keeps to one part. */
	size_t index = (key / 64 * 0x9e3779b97f4a7c15 >> 32) + key / 16 % 4;

	for (;; index++) {
		struct block_slot *slot = &shard->table[index & (shard->table_size - 1)];

		if (!slot->block || slot->key == key)
			return slot;
	}
}

static void grow_table(struct block_shard *shard)
{
	struct block_slot *old = shard->table;
	size_t old_size = shard->table_size;

	shard->table_size = MAX(old_size * 2, FIRST_TABLE_SIZE);
	shard->table = memory_resize(NULL, shard->table_size, sizeof(*old));
	/* Unlike calloc's, these pages are mapped just once, though they are read first. */
	explicit_bzero(shard->table, shard->table_size * sizeof(*old));
	for (size_t i = 0; i < old_size; i++)
		if (old[i].block)
			*slot_of(shard, old[i].key) = old[i];
	free(old);
}

static bool is_inside(const struct block_graph *graph, int64_t offset)
{
	return (uint64_t)offset < graph->key.size;
}

/*
 * Finds the block at `offset`, or adds it unbuilt. The lock is dropped while the block's function
 * is looked up: that takes long, above all for an image's first.
 */
static struct block *block_at(const struct block_graph *graph, int64_t offset)
{
	const struct block_graphs *set = graph->set;
	struct block_shard *shard = shard_of(graph, offset);
	uint64_t key = (graph->number << OFFSET_BITS) + (uint64_t)offset;
	struct code_location location = { 0 };

	pthread_mutex_lock(&shard->lock);

	struct block *block = shard->table ? slot_of(shard, key)->block : NULL;

	if (!block && set->with_functions && is_inside(graph, offset)) {
		pthread_mutex_unlock(&shard->lock);
		location = code_locate(set->trace, &graph->view, graph->start + (uint64_t)offset);
		pthread_mutex_lock(&shard->lock);
		block = shard->table ? slot_of(shard, key)->block : NULL;
	}
	if (block) {
		pthread_mutex_unlock(&shard->lock);
		return block;
	}
	if (++shard->block_count * 2 >= shard->table_size)
		grow_table(shard);
	block = arena_take(&shard->blocks, sizeof(*block));
	*block = (struct block){ .offset = offset,
				 .kind = is_inside(graph, offset) ? BLOCK_UNBUILT : BLOCK_OUTSIDE,
				 .is_entry = location.is_entry,
				 .is_plain_entry = location.is_plain_entry,
				 .function = location.function,
				 .listing = graph->unbuilt };
	*slot_of(shard, key) = (struct block_slot){ key, block };
	pthread_mutex_unlock(&shard->lock);
	return block;
}

/* Finds or adds a graph. The caller holds the lock. */
static struct block_graph *graph_of(struct block_graphs *set, const struct graph_key *key,
				    const struct code_view *view, uint64_t start)
{
	struct block_graph *graph;

	HASH_FIND(hh, set->graphs, key, sizeof(*key), graph);
	if (graph)
		return graph;

	struct block_listing *unbuilt = memory_new(struct block_listing);

	graph = unbuilt->graph = memory_new(struct block_graph);
	*graph = (struct block_graph){ *key,  set,     *view,
				       start, unbuilt, .number = HASH_COUNT(set->graphs) };
	HASH_ADD(hh, set->graphs, key, sizeof(*key), graph);
	return graph;
}

struct block *block_graphs_find(struct block_graphs *set, const struct code_view *view,
				uint64_t address, unsigned int mode)
{
	const struct mapping *mapping = code_mapping(view, address);

	if (!mapping || !mapping->image->bytes || mapping->offset >= mapping->image->size)
		return NULL;

	uint64_t size = MIN(mapping->end - mapping->start, mapping->image->size - mapping->offset);
	struct graph_key key = { mapping->image, mapping->offset, MIN(size, UINT32_MAX), mode };

	if (address - mapping->start >= key.size)
		return NULL;
	pthread_mutex_lock(&set->lock);

	const struct block_graph *graph = graph_of(set, &key, view, mapping->start);

	pthread_mutex_unlock(&set->lock);
	return block_at(graph, (int64_t)(address - mapping->start));
}

static bool is_jump(enum instruction_kind kind)
{
	return kind == INSTRUCTION_CONDITIONAL || kind == INSTRUCTION_JUMP ||
	       kind == INSTRUCTION_INDIRECT_JUMP;
}

/*
 * Whether `target` is in the mapping, and either in the block's function or, like the block, in
 * code with unknown bounds. The block's `function` can then stand for the target's.
 */
static bool stays_in_function(const struct block_graph *graph, const struct block *block,
			      int64_t target)
{
	uint64_t address = graph->start + (uint64_t)target;

	if (!is_inside(graph, target) || !graph->set->with_functions)
		return is_inside(graph, target);

	const struct function *function = code_function(graph->set->trace, &graph->view, address);

	return function == block->function ||
	       (function->is_unbounded && block->function->is_unbounded);
}

/*
 * Links the block, which ends with `last`, to `next`, and returns its kind. Whatever crosses
 * the mapping's bounds is BLOCK_OTHER, so that the fast loop never meets a BLOCK_OUTSIDE.
 */
static enum block_kind link_block(const struct block_graph *graph, struct block *block,
				  const struct instruction *last, struct block *const next[2])
{
	bool goes_on = is_inside(graph, next[0]->offset);
	bool reaches_target = next[1] && is_inside(graph, next[1]->offset);

	block->last_kind = last->kind;
	block->ends_with_ptwrite = last->is_ptwrite;
	block->next[0] = next[0];
	block->next[1] = next[1];
	switch (last->kind) {
	case INSTRUCTION_CONDITIONAL:
		if (!goes_on || !reaches_target)
			return BLOCK_OTHER;
		block->leaves_if_taken =
			next[1] != next[0] &&
			code_leaves_function(block->function, block->next[1]->function);
		return BLOCK_CONDITIONAL;
	case INSTRUCTION_CALL:
		return goes_on && reaches_target && next[1] != next[0] ? BLOCK_CALL : BLOCK_OTHER;
	case INSTRUCTION_JUMP:
		if (!reaches_target)
			return BLOCK_OTHER;
		return code_leaves_function(block->function, block->next[1]->function) ?
			       BLOCK_JUMP :
			       BLOCK_ONWARD;
	case INSTRUCTION_INDIRECT_CALL:
		return goes_on ? BLOCK_INDIRECT_CALL : BLOCK_OTHER;
	case INSTRUCTION_INDIRECT_JUMP:
		return BLOCK_INDIRECT_JUMP;
	case INSTRUCTION_RETURN:
		return BLOCK_RETURN;
	case INSTRUCTION_PLAIN:
		block->next[1] = block->next[0];
		return goes_on && !last->is_ptwrite ? BLOCK_ONWARD : BLOCK_OTHER;
	case INSTRUCTION_FAR_CALL:
	case INSTRUCTION_FAR_RETURN:
	case INSTRUCTION_FAR_JUMP:
	case INSTRUCTION_LOAD_CR3:
	case INSTRUCTION_UNKNOWN:
		break;
	}
	return BLOCK_OTHER;
}

/* A block's instructions, which are disassembled before the lock is taken. */
struct block_code {
	uint32_t offsets[BLOCK_MAX_INSTRUCTIONS];
	size_t count;
	struct instruction last;
	bool follows_jump;
	int64_t end; /* the offset after `last`, or the target of a jump that was followed */
};

static void disassemble(const struct block_graph *graph, const struct block *block,
			struct block_code *code)
{
	const uint8_t *bytes = graph->key.image->bytes + graph->key.offset;

	while (code->last.kind == INSTRUCTION_PLAIN && !code->last.is_ptwrite &&
	       code->count < BLOCK_MAX_INSTRUCTIONS && is_inside(graph, code->end)) {
		struct instruction next = instruction_decode(
			bytes + code->end, graph->key.size - (uint64_t)code->end, graph->key.mode);

		/*
		 * The fast engine takes the block's function for the source of its jump. If the
		 * code has fallen through into another function, the jump therefore begins a block
		 * of its own.
		 */
		if (next.kind == INSTRUCTION_UNKNOWN ||
		    (is_jump(next.kind) &&
		     !stays_in_function(graph, block, code->end + next.size - 1)))
			break;
		code->offsets[code->count++] = (uint32_t)code->end;
		code->end += next.size;
		if (next.kind == INSTRUCTION_JUMP && code->count < BLOCK_MAX_INSTRUCTIONS / 2 &&
		    stays_in_function(graph, block, code->end + next.displacement)) {
			code->end += next.displacement;
			code->follows_jump = true;
		} else {
			code->last = next;
		}
	}
}

static enum block_kind fill_block(struct block_graph *graph, struct block *block,
				  const struct block_code *code, struct block *const next[2])
{
	size_t size = code->count * sizeof(*code->offsets);

	if (!code->count)
		return BLOCK_INVALID;

	struct block_listing *listing =
		arena_take(&shard_of(graph, block->offset)->listings, sizeof(*listing) + size);

	listing->graph = graph;
	memcpy(listing->offsets, code->offsets, size);
	__atomic_store_n(&block->listing, listing, __ATOMIC_RELEASE);
	block->count = (uint8_t)code->count;
	block->follows_jump = code->follows_jump;
	return link_block(graph, block, &code->last, next);
}

void block_graph_build(struct block *block)
{
	struct block_graph *graph = __atomic_load_n(&block->listing, __ATOMIC_ACQUIRE)->graph;
	struct block_shard *shard = shard_of(graph, block->offset);
	struct block_code code = { .end = block->offset };

	disassemble(graph, block, &code);

	enum instruction_kind kind = code.last.kind;
	struct block *next[2] = { block_at(graph, code.end) };

	if (kind == INSTRUCTION_CONDITIONAL || kind == INSTRUCTION_JUMP || kind == INSTRUCTION_CALL)
		next[1] = block_at(graph, code.end + code.last.displacement);
	pthread_mutex_lock(&shard->lock);
	if (block->kind == BLOCK_UNBUILT)
		__atomic_store_n(&block->kind, fill_block(graph, block, &code, next),
				 __ATOMIC_RELEASE);
	pthread_mutex_unlock(&shard->lock);
}
