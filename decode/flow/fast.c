// SPDX-License-Identifier: BSD-2-Clause
#include "decode/flow/fast.h"

#include <sys/param.h>

#include "decode/flow/graph.h"

#define TARGET_CACHE_BITS 13
#define SPRINT_MOVES 256

/* More direct branches than this for each bit or tip look like an endless loop. */
#define DIRECT_BRANCHES_PER_ITEM 64

struct target {
	uint64_t address;
	struct block *block;
	uint64_t view_number;
};

struct view_key {
	const struct space *user, *kernel;
	uint64_t mode;
};

struct fast {
	struct target targets[1 << TARGET_CACHE_BITS];

	/* Recent views have a number, so that targets outlive a context switch. */
	struct numbered_view {
		struct view_key key;
		uint64_t number;
	} views[64];
	uint64_t view_number, views_seen;

	/* For each entry of the return stack that this run pushed. */
	struct block *return_blocks[RETURN_STACK_DEPTH];

	struct block *block; /* the next to run; NULL once the walk has failed */
	uint64_t bias; /* its address, less its offset */
	uint64_t patience;
};

struct fast *fast_new(void)
{
	return memory_new(struct fast);
}

static void number_view(struct fast *fast, const struct walk *walk)
{
	struct view_key key = { walk->view.user, walk->view.kernel, walk->run->mode };
	size_t hash = (uintptr_t)key.user * 0x9e3779b97f4a7c15 >> 32;
	struct numbered_view *view = &fast->views[hash % ARRAY_SIZE(fast->views)];

	if (memcmp(&view->key, &key, sizeof(key)) != 0)
		*view = (struct numbered_view){ key, ++fast->views_seen };
	fast->view_number = view->number;
}

static inline struct block *find_block(struct fast *fast, const struct walk *walk, uint64_t address)
{
	struct target *target = &fast->targets[(address ^ address >> TARGET_CACHE_BITS) %
					       ARRAY_SIZE(fast->targets)];

	if (__builtin_expect(target->address != address || target->view_number != fast->view_number,
			     0))
		*target = (struct target){
			address,
			graph_set_find(walk->decoding->graphs, &walk->view, address,
				       walk->run->mode),
			fast->view_number,
		};
	return target->block;
}

static void go_to(struct fast *fast, const struct walk *walk, uint64_t address)
{
	fast->block = find_block(fast, walk, address);
	if (fast->block)
		fast->bias = address - (uint64_t)fast->block->offset;
}

static inline void push_return(struct fast *fast, struct walk *walk, uint64_t address,
			       struct block *block)
{
	fast->return_blocks[walk->returns.top % RETURN_STACK_DEPTH] = block;
	return_stack_push(&walk->returns, address);
}

static void count_instructions(struct fast *fast, struct walk *walk, size_t count)
{
	const uint32_t *offsets = fast->block->listing->offsets;

	if (walk->decoding->options.detail != FLOW_INSTRUCTIONS) {
		walk->counts.instructions += count;
		return;
	}
	for (size_t i = 0; i < count; i++, walk->counts.instructions++)
		walk_add_move(walk, (struct move){ .kind = MOVE_INSTRUCTION,
						   .address = fast->bias + offsets[i] });
}

/* The target of an indirect branch, or 0 if the trace has none for it. */
static uint64_t take_tip(struct walk *walk)
{
	if (walk->cursor.tip == walk->run->last.tip)
		return 0;

	const struct tip *tip = &walk->segment->tips.items[walk->cursor.tip++];

	return tip->bit - walk->cursor.bit <= tip->deferrable_bits ? tip->address : 0;
}

/* Where the block's last instruction leads, or 0 if the trace does not fit. */
static uint64_t take_branch(struct fast *fast, struct walk *walk, uint64_t next)
{
	const struct block *block = fast->block;
	const uint8_t *bits = walk->segment->bits.items;
	bool has_bit = walk->cursor.bit < walk_end_bit(walk);

	switch (block->last_kind) {
	case INSTRUCTION_PLAIN:
	case INSTRUCTION_LOAD_CR3:
		return next;
	case INSTRUCTION_JUMP:
	case INSTRUCTION_CALL:
		return fast->bias + (uint64_t)block->next[1]->offset;
	case INSTRUCTION_CONDITIONAL:
		if (!has_bit)
			return 0;
		return fast->bias + (uint64_t)block->next[bits[walk->cursor.bit++]]->offset;
	case INSTRUCTION_RETURN:
		if (!has_bit)
			return take_tip(walk);
		return bits[walk->cursor.bit++] ? return_stack_pop(&walk->returns) : 0;
	default:
		return take_tip(walk);
	}
}

/* Runs one block of any kind. */
static void step(struct fast *fast, struct walk *walk)
{
	enum instruction_kind kind = fast->block->last_kind;
	uint64_t next = fast->bias + (uint64_t)fast->block->next[0]->offset;

	count_instructions(fast, walk, fast->block->count);
	counts_add_branch(&walk->counts, kind);

	uint64_t target = take_branch(fast, walk, next);

	if (!target) {
		fast->block = NULL;
		return;
	}
	if (kind == INSTRUCTION_INDIRECT_CALL || (kind == INSTRUCTION_CALL && target != next))
		push_return(fast, walk, next, NULL);
	walk_branch(walk, kind, next, target);
	go_to(fast, walk, target);
}

/* sprint() leaves a position in place of each time. */
static void set_times(struct walk *walk, struct move *move, const struct move *end)
{
	const struct tick *ticks = walk->segment->ticks.items;
	const uint64_t *times_ns = walk->segment->times_ns.items;
	uint32_t tick = walk->cursor.tick, last = walk->run->last.tick;

	for (; move < end; move++) {
		tick += (tick < last) & (ticks[tick].position < move->time_ns);
		while ((tick < last) & (ticks[tick].position < move->time_ns))
			tick++;
		move->time_ns = times_ns[tick - 1];
	}
	walk->cursor.tick = tick;
}

/* What sprint() keeps in registers. */
struct stride {
	struct block *block;
	uint64_t bias, instructions, calls, returns;
	uint32_t bit, end_bit, tip;
	uint32_t return_top;
};

/* Where an indirect branch or a return leads, or NULL if that takes more care. */
static inline __attribute__((always_inline)) struct block *
stride_target(struct fast *fast, struct walk *walk, struct stride *at, bool is_return,
	      uint64_t *address)
{
	if (is_return && at->bit < at->end_bit) {
		uint32_t slot = (at->return_top - 1) % RETURN_STACK_DEPTH;

		if (!fast->return_blocks[slot] || !walk->segment->bits.items[at->bit] ||
		    !walk->returns.count)
			return NULL;
		walk->returns.count--;
		at->return_top--;
		at->bit++;
		*address = walk->returns.addresses[slot];
		return fast->return_blocks[slot];
	}

	const struct tip *tip = walk->segment->tips.items + at->tip;
	const struct cursor *last = &walk->run->last;
	struct block *target;

	if (at->tip == last->tip || at->end_bit - at->bit > tip->deferrable_bits)
		return NULL;
	*address = tip->address;
	target = find_block(fast, walk, tip->address);
	if (target)
		at->end_bit = ++at->tip < last->tip ? tip[1].bit : last->bit;
	return target;
}

/*
 * The inner loop: what step() does, for the common kinds of block. It stops before any block
 * that needs more, and when the run's bits and tips are used up. Returns the end of its moves.
 */
static inline __attribute__((always_inline)) struct move *
stride_on(struct fast *fast, struct walk *walk, struct stride *at, struct move *move,
	  const struct move *end)
{
	const uint8_t *bits = walk->segment->bits.items;

	for (;;) {
		struct block *block = at->block;
		enum block_kind kind;

		while ((kind = block_kind(block)) == BLOCK_CONDITIONAL && at->bit < at->end_bit) {
			at->instructions += block->count;
			block = block->next[bits[at->bit++]];
		}
		at->block = block;
		if (kind < BLOCK_CALL || kind > BLOCK_INDIRECT_JUMP || (end && move == end) ||
		    (at->bit == at->end_bit && at->tip == walk->run->last.tip))
			return move;

		struct block *target = block->next[1];
		enum move_kind how = kind == BLOCK_RETURN ? MOVE_RETURN : MOVE_INDIRECT_JUMP;
		uint64_t address = 0, bias = at->bias;

		if (kind != BLOCK_CALL) {
			target = stride_target(fast, walk, at, kind == BLOCK_RETURN, &address);
			if (!target)
				return move;
			at->bias = address - (uint64_t)target->offset;
		} else if (at->calls >= fast->patience) {
			return move;
		}
		if (kind <= BLOCK_INDIRECT_CALL) {
			uint32_t slot = at->return_top++ % RETURN_STACK_DEPTH;

			how = MOVE_CALL;
			address = bias + (uint64_t)block->next[0]->offset;
			fast->return_blocks[slot] = block->next[0];
			walk->returns.addresses[slot] = address;
			walk->returns.count += walk->returns.count < RETURN_STACK_DEPTH;
			at->calls++;
		}
		at->returns += kind == BLOCK_RETURN;
		at->instructions += block->count;
		at->block = target;
		if (end && (kind != BLOCK_INDIRECT_JUMP ||
			    code_leaves_function(block->function, target->function)))
			*move++ = (struct move){
				at->bit + at->tip,	    address, { target->function },
				(uint32_t)at->instructions, how,     target->is_entry,
				target->is_plain_entry,	    false
			};
	}
}

static void sprint(struct fast *fast, struct walk *walk)
{
	struct piece *piece = walk->piece;
	struct stride at = {
		.block = fast->block,
		.bias = fast->bias,
		.instructions = walk->counts.instructions,
		.bit = walk->cursor.bit,
		.end_bit = walk_end_bit(walk),
		.tip = walk->cursor.tip,
		.return_top = walk->returns.top,
	};

	if (walk->decoding->options.detail == FLOW_COUNTS) {
		stride_on(fast, walk, &at, NULL, NULL);
	} else {
		array_reserve(&piece->moves, piece->moves.count + SPRINT_MOVES);

		struct move *first = piece->moves.items + piece->moves.count;
		struct move *end = stride_on(fast, walk, &at, first, first + SPRINT_MOVES);

		set_times(walk, first, end);
		piece->moves.count += (size_t)(end - first);
	}
	fast->block = at.block;
	fast->bias = at.bias;
	fast->patience -= MIN(at.calls, fast->patience);
	walk->cursor.bit = at.bit;
	walk->cursor.tip = at.tip;
	walk->returns.top = at.return_top;
	walk->counts.instructions = at.instructions;
	walk->counts.calls += at.calls;
	walk->counts.returns += at.returns;
}

/* Returns whether there is a block to run. */
static bool prepare_block(struct fast *fast, const struct walk *walk)
{
	if (!fast->block || !fast->patience || walk->piece->moves.count > walk->move_limit)
		return false;
	fast->patience--;
	if (block_kind(fast->block) == BLOCK_UNBUILT)
		block_build(fast->block);
	return block_kind(fast->block) != BLOCK_INVALID;
}

/* The index of the block's instruction at the address, or its count. */
static size_t index_of(const struct fast *fast, uint64_t address)
{
	size_t index = 0;

	while (index < fast->block->count &&
	       fast->bias + fast->block->listing->offsets[index] != address)
		index++;
	return index;
}

static bool needs_packet(enum instruction_kind kind)
{
	return kind != INSTRUCTION_PLAIN && kind != INSTRUCTION_JUMP && kind != INSTRUCTION_CALL &&
	       kind != INSTRUCTION_LOAD_CR3;
}

static bool finish_at_address(struct fast *fast, struct walk *walk)
{
	for (; prepare_block(fast, walk); step(fast, walk)) {
		size_t index = index_of(fast, walk->run->end_address);

		if (index < fast->block->count) {
			count_instructions(fast, walk, index);
			walk->address = walk->run->end_address;
			return true;
		}
	}
	return false;
}

static bool can_end_run(const struct run *run, enum instruction_kind kind)
{
	if (run->end == END_DISABLE)
		return kind == INSTRUCTION_FAR_CALL || kind == INSTRUCTION_FAR_RETURN ||
		       kind == INSTRUCTION_FAR_JUMP;
	return run->end == END_FILTER || kind != INSTRUCTION_CONDITIONAL;
}

static bool finish_at_branch(struct fast *fast, struct walk *walk)
{
	const struct run *run = walk->run;

	for (; prepare_block(fast, walk); step(fast, walk)) {
		const struct block *block = fast->block;
		enum instruction_kind kind = block->last_kind;
		uint64_t direct =
			block->next[1] ? fast->bias + (uint64_t)block->next[1]->offset : 0;
		uint64_t next = fast->bias + (uint64_t)block->next[0]->offset;
		bool is_filtered = run->end == END_FILTER;

		/* The run may have ended inside the block, at a jump or by a change of CR3. */
		if (kind == INSTRUCTION_LOAD_CR3 ||
		    (is_filtered && (index_of(fast, run->end_address) < block->count ||
				     (kind == INSTRUCTION_PLAIN && next == run->end_address))))
			return false;
		if (!needs_packet(kind) && !(is_filtered && direct == run->end_address))
			continue;
		if (!can_end_run(run, kind))
			return false;
		count_instructions(fast, walk, block->count);
		counts_add_branch(&walk->counts, kind);
		walk_last_branch(walk, kind, next, 0);
		return true;
	}
	return false;
}

static bool walk_run(struct fast *fast, struct walk *walk)
{
	const struct run *run = walk->run;

	while (!walk_is_exhausted(walk)) {
		if (!prepare_block(fast, walk))
			return false;
		step(fast, walk);
		if (fast->block && walk->decoding->options.detail != FLOW_INSTRUCTIONS)
			sprint(fast, walk);
	}
	if (!fast->block)
		return false;
	if (run->end == END_CUT) {
		walk->address = fast->bias + (uint64_t)fast->block->offset;
		return true;
	}
	return run->end < END_BRANCH ? finish_at_address(fast, walk) : finish_at_branch(fast, walk);
}

static bool is_for_libipt(const struct walk *walk)
{
	const struct decoding *decoding = walk->decoding;

	return walk->run->needs_libipt || walk->run->mode == 16 ||
	       (walk->run->end == END_DISABLE && decoding->ipt.errata.skl014 &&
		decoding->trace->pt_filters.count);
}

bool fast_walk(struct fast *fast, struct walk *walk)
{
	const struct run *run = walk->run;

	if (is_for_libipt(walk))
		return false;

	struct walk before = *walk;
	size_t move_count = walk->piece->moves.count;
	uint64_t items = run->last.bit - run->first.bit + run->last.tip - run->first.tip;

	number_view(fast, walk);
	memset(fast->return_blocks, 0, sizeof(fast->return_blocks));
	fast->patience = (items + 16) * DIRECT_BRANCHES_PER_ITEM;
	go_to(fast, walk, walk->address);
	if (walk_run(fast, walk) && walk->piece->moves.count <= walk->move_limit &&
	    walk->counts.instructions < INT32_MAX)
		return true;
	*walk = before;
	walk->piece->moves.count = move_count;
	return false;
}
