/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The engine stage: following one run through the code.
 *
 * A walk begins at the run's first address and reads instructions. It takes a bit at each
 * conditional branch and a tip at each indirect one. A return to just after its call is compressed
 * to a single bit, so the walk keeps a copy of the processor's return stack.
 *
 * The fast engine walks whole blocks, and begins each run. At a block that does not fit the trace,
 * it hands over to the slow engine, which walks single instructions and tells what is wrong. Both
 * work on a struct walk through the functions here and in run_end.h, and so give the same items,
 * counts and times.
 */
#pragma once

#include "common/pt/return_stack.h"
#include "decode/flow/engine/debug_log.h"

/* Bounds the memory that a damaged or hostile segment can cost. */
#define SEGMENT_MAX_ITEMS (1U << 24)
#define LOCATION_CACHE_BITS 12
#define STRAIGHT_CACHE_BITS 14

/* What is known of whether a run ends by calling the uprobes trampoline: see trampoline.h. */
struct trampoline_call {
	uint64_t return_address; /* where a later packet says that such a call returned, or 0 */
	bool is_possible; /* the run ends in the trampoline, or by what may be its system call */
	bool is_shown; /* a packet names an address in the trampoline */
	bool is_called; /* the walk has ended at the NOP that is this call, or inside the call */
};

/* Plain instructions, and the one after them, which is a branch unless there are very many. */
struct straight_code {
	struct instruction last;
	uint16_t plain_count, plain_bytes;
};

/* One worker's walk. The worker sets it up for each segment and run, and an engine advances it. */
struct walk {
	const struct flow_config *config;
	const struct psb_segment *segment;
	struct work_unit *unit; /* gets the flow items */
	size_t item_limit; /* the walk fails once the unit has more items than this */
	struct return_stack returns; /* lasts from run to run, until the next PSB */
	bool defers_tips; /* a TIP of this segment was deferred, as in struct tip */
	bool presumed_order; /* before that was known, a walk resumed as if none were */
	struct debug_log *log; /* NULL unless it was asked for */

	const struct run *run;
	struct code_view view;
	struct trampoline_call trampoline;
	struct segment_cursor cursor; /* the next bit, tip, time point and mark to take */
	/* For walk_offset(): a packet's offset in the run, and how many bits come before it. */
	uint32_t known_offset, known_bit;

	struct flow_counts counts; /* since this walk began */
	/*
	 * Before a walk, where it begins. After one, where the thread is expected to go on (0 if
	 * unknown), or where the error is.
	 */
	uint64_t address;

	/* A two-way cache for walk_locate(), since finding a function takes a lock. */
	struct cached_location {
		const struct space *space;
		struct code_location location;
	} locations[1 << LOCATION_CACHE_BITS];
	/* A direct-mapped cache for walk_instruction(). */
	struct known_instruction {
		const struct space *space;
		uint64_t address;
		struct instruction instruction;
		uint8_t mode;
	} instructions[1 << LOCATION_CACHE_BITS];
	/* A two-way cache for walk_straight_code(). */
	struct known_straight_code {
		const struct space *space;
		uint64_t address;
		struct straight_code code;
		uint8_t mode;
	} straight_code[1 << STRAIGHT_CACHE_BITS];
};

/* As code_locate(), but cached. The result lasts until the next call. */
const struct code_location *walk_locate(struct walk *walk, uint64_t address);

/* As code_instruction(), but cached. */
struct instruction walk_instruction(struct walk *walk, uint64_t address);

/* The code from `address` to the next branch. It is cached, and lasts until the next call. */
const struct straight_code *walk_straight_code(struct walk *walk, uint64_t address);

/*
 * Adds the flow item, if any, of the instruction that ends at `next` and led to `target`. The
 * cursor and the counts must have passed that instruction.
 */
void walk_branch(struct walk *walk, enum instruction_kind kind, uint64_t next, uint64_t target);

/*
 * Takes the bit or tip, if any, of the instruction that ends at `next`, and keeps the return stack.
 * `direct` is its target if it has one. Sets `target` to where it led, or takes nothing and says
 * why.
 */
enum flow_reason walk_take_branch(struct walk *walk, enum instruction_kind kind, uint64_t next,
				  uint64_t direct, uint64_t *target);

/* The first PTW packet that no instruction has taken although it precedes the cursor, or NULL. */
static inline const struct mark *walk_due_ptwrite(const struct walk *walk)
{
	const struct segment_cursor *cursor = &walk->cursor;
	const struct mark *marks = walk->segment->marks.items;
	uint32_t end = walk->run->last.mark;

	if (cursor->mark >= end || marks[cursor->mark].next_ptwrite >= end)
		return NULL;

	const struct mark *mark = &marks[marks[cursor->mark].next_ptwrite];

	return mark->bit + mark->tip <= cursor->bit + cursor->tip ? mark : NULL;
}

/* Adds the item of the PTWRITE at `address`, just counted, if the trace has its packet. */
void walk_ptwrite(struct walk *walk, uint64_t address);

/* The offset in the segment just after the packet with the next bit or tip, or the run's end. */
uint32_t walk_offset(struct walk *walk);

/* Whether it is a branch that always goes to one place, and so needs no packet. */
static inline bool walk_is_direct(enum instruction_kind kind)
{
	return kind == INSTRUCTION_JUMP || kind == INSTRUCTION_CALL;
}

/* The time of the last bit or tip taken. Moves the cursor's time point up to there. */
static inline uint64_t walk_time_ns(struct walk *walk)
{
	const struct time_point *time_points = walk->segment->time_points.items;
	uint32_t next = walk->cursor.time_point, position = walk->cursor.bit + walk->cursor.tip;

	while (next < walk->run->last.time_point && time_points[next].position < position)
		next++;
	walk->cursor.time_point = next;
	return segment_ns(walk->segment, walk->cursor);
}

/* The index after the last bit that comes before the next tip, or before the run's end. */
static inline uint32_t walk_end_bit(const struct walk *walk)
{
	const struct segment_cursor *last = &walk->run->last;

	return walk->cursor.tip < last->tip ? walk->segment->tips.items[walk->cursor.tip].bit :
					      last->bit;
}

/* Whether all bits and tips are taken. The run may still have instructions that need none. */
static inline bool walk_is_exhausted(const struct walk *walk)
{
	return walk->cursor.bit == walk->run->last.bit && walk->cursor.tip == walk->run->last.tip;
}

/* Adds `item` to the unit, with the walk's present time and count of instructions. */
static inline void walk_add_item(struct walk *walk, struct flow_item item)
{
	item.time_ns = walk_time_ns(walk);
	item.instructions = (uint32_t)walk->counts.instructions;
	array_push(&walk->unit->flow_items, item);
}
