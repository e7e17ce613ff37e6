// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The steps that the capture of a stack repeats. */
#include "bpf/stack.bpf.h"

#include "bpf/page_tables.bpf.h"

#define LOWEST_MAPPING 0x10000

__noinline __u64 direct_address(__u32 scratch_index, __u64 address)
{
	struct sample_space *space = bpf_map_lookup_elem(&iptbpf_scratch, &scratch_index);
	__u64 page = address & ~(SAMPLE_PAGE_BYTES - 1ULL), levels = state.page_table_levels;

	if (!space || !is_user_address(address, PAGE_BITS + INDEX_BITS * levels))
		return 0;
	if (page != space->last_page) {
		space->last_page = page;
		space->last_physical =
			translate(page, space->page_tables, state.direct_map_base, levels);
	}
	return space->last_physical ?
		       state.direct_map_base + space->last_physical + address - page :
		       0;
}

static __always_inline long read_frame_record(struct sample_space *space, enum reach reach,
					      __u64 *to, __u64 frame)
{
	if (reach == AS_CURRENT_TASK)
		return read_user(space, reach, to, 2 * sizeof(*to), frame);
	/* Its two words may lie in different pages. */
	return read_user(space, reach, to, sizeof(*to), frame) |
	       read_user(space, reach, to + 1, sizeof(*to), frame + sizeof(*to));
}

/*
 * A read that faults costs more than all the rest, so as a rule only a pointer up the stack is
 * tried. But one may lead to the stack of the thread's fiber. And one that a frame record holds may
 * lead to any other stack, as from a signal handler's.
 */
static __always_inline bool may_be_frame(struct sample_space *space, __u64 frame,
					 __u64 pointer_mask)
{
	if (frame - (space->lowest_frame & pointer_mask) <= MAX_STACK_BYTES ||
	    (!space->message.frame_records && fiber_stack_holds(&space->message.fiber, frame)))
		return true;
	return space->message.frame_records && frame % 8 == 0 && frame > LOWEST_MAPPING &&
	       !(frame >> USER_ADDRESS_BITS) && space->stack_switches++ < MAX_STACK_SWITCHES;
}

__noinline int follow_frame_pointer(__u32 scratch_index, enum reach reach)
{
	struct sample_space *space = bpf_map_lookup_elem(&iptbpf_scratch, &scratch_index);
	__u64 pointer_mask, frame, *frame_record, count;

	if (!space)
		return 0;
	count = reload_bounded(&space->message.frame_records, SAMPLE_FRAME_RECORDS - 1);
	frame_record = (__u64 *)(space->data + frame_records_offset(space)) + 2 * count;
	pointer_mask = space->message.is_32_bit ? ~0U : ~0ULL;
	frame = space->frame & pointer_mask;
	if (!may_be_frame(space, frame, pointer_mask) ||
	    read_frame_record(space, reach, frame_record, frame))
		return 0;
	space->message.frame_records = count + 1;
	space->lowest_frame = frame + 1;
	space->frame = *frame_record;
	return 1;
}

/* Appends the page, unless the copy of the stack has all of it. Returns 0 if it cannot be read. */
__noinline int copy_far_page(__u32 scratch_index, enum reach reach, __u64 address)
{
	struct sample_space *space = bpf_map_lookup_elem(&iptbpf_scratch, &scratch_index);
	struct far_page *page;
	__u64 count, sp;

	if (!space)
		return 0;
	sp = space->message.registers[REGISTER_SP];
	if (address >= sp && address + SAMPLE_PAGE_BYTES <= sp + space->message.stack_bytes)
		return 1;
	count = reload_bounded(&space->message.far_pages, MAX_FAR_PAGES - 1);
	page = (struct far_page *)(space->data + far_pages_offset(space)) + count;
	page->address = address;
	if (read_user(space, reach, page->bytes, SAMPLE_PAGE_BYTES, address))
		return 0;
	space->message.far_pages = count + 1;
	return 1;
}

/* Returns whether the thread has left its fiber's stack, whose innermost pages it then copies. */
static __always_inline bool copy_fiber_pages(__u32 scratch_index, enum reach reach)
{
	struct sample_space *space = bpf_map_lookup_elem(&iptbpf_scratch, &scratch_index);
	const struct fiber_stack *fiber;
	__u64 page;

	if (!has_feature(FEATURE_STACK_COPIES) || !space)
		return false;
	fiber = &space->message.fiber;
	if (!fiber_stack_holds(fiber, fiber->sp) ||
	    fiber_stack_holds(fiber, space->message.registers[REGISTER_SP]))
		return false;
	page = fiber->sp & ~(SAMPLE_PAGE_BYTES - 1ULL);
	for (int i = 0; i < SAMPLE_WANTED_PAGES && page < fiber->high; i++) {
		copy_far_page(scratch_index, reach, page);
		page += SAMPLE_PAGE_BYTES;
	}
	return true;
}

/*
 * The callers of one large frame, or of a switch of stacks, mostly lie at the outer end of the
 * thread's own stack. So that serves from the first sample on. Where it is not enough, the loader
 * names the pages that the thread's later stacks should bring.
 */
__noinline int copy_far_pages(__u32 scratch_index, enum reach reach)
{
	struct sample_space *space = bpf_map_lookup_elem(&iptbpf_scratch, &scratch_index);
	const struct wanted_pages *wanted;
	__u64 page;
	__u32 tid;

	if (!has_feature(FEATURE_STACK_COPIES) || !space || copy_fiber_pages(scratch_index, reach))
		return 0;
	page = (space->own_top - 1) & ~(SAMPLE_PAGE_BYTES - 1ULL);
	if (space->own_top &&
	    space->own_top - space->message.registers[REGISTER_SP] > space->message.stack_bytes)
		for (int i = 0; i < SAMPLE_OUTER_PAGES && copy_far_page(scratch_index, reach, page);
		     i++)
			page -= SAMPLE_PAGE_BYTES;
	tid = space->message.head.ids.tid;
	wanted = bpf_map_lookup_elem(&iptbpf_wanted, &tid);
	for (int i = 0; wanted && i < SAMPLE_WANTED_PAGES && wanted->addresses[i]; i++)
		copy_far_page(scratch_index, reach, wanted->addresses[i]);
	return 0;
}
