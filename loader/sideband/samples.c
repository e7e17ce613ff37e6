// SPDX-License-Identifier: BSD-2-Clause
/*
 * Gives the unwinder a sample's registers, stack copy and frame records, and its process's
 * binaries.
 */
#include "loader/sideband/samples.h"

#include <string.h>
#include <sys/param.h>

#include "common/unwind/unwind.h"

/* The context of `locate`, which tells the unwinder what lies at an address of one process. */
struct locator {
	struct process_tracker *tracker;
	uint32_t pid;
	const struct record_mapping *mapping; /* the last frame's, which is often the next one's */
	struct unwind_table *table;
};

static bool locate(void *context, uint64_t address, struct unwind_table **table,
		   uint64_t *file_offset)
{
	struct locator *locator = context;

	if (!locator->mapping || address - locator->mapping->start >= locator->mapping->size) {
		struct cached_binary *cached;

		locator->mapping = process_tracker_mapping(locator->tracker, locator->pid, address);
		if (!locator->mapping)
			return false;
		cached = binary_cache_by_id(&locator->tracker->binaries,
					    locator->mapping->module_id);
		locator->table = cached ? cached_binary_unwind_table(cached) : NULL;
	}
	*table = locator->table;
	*file_offset = address - locator->mapping->start + locator->mapping->file_offset;
	return true;
}

/* BPF reads 16 bytes at each frame pointer. A 32-bit process's whole record is in the first 8. */
static const struct frame_record *widen(const struct frame_record *frame_records, size_t count,
					struct frame_record *wide)
{
	for (size_t i = 0; i < count; i++)
		wide[i] = (struct frame_record){ (uint32_t)frame_records[i].caller_frame,
						 frame_records[i].caller_frame >> 32 };
	return wide;
}

/*
 * A thread inside a probe is unwound as if it ran the original instruction. The probe is then one
 * more frame, and the original's address counts as a return address.
 *
 * One byte past a breakpoint on a `push`, the kernel may or may not have done that yet. So if the
 * stack does not fit the address, its neighbours are tried.
 */
static size_t unwind_from_uprobe(const struct sample_message *sample, struct unwind_input input,
				 uint64_t *frames, size_t capacity, enum stack_end *end)
{
	static const int shifts[] = { 0, NATIVE_TRAP_BYTES, -NATIVE_TRAP_BYTES, 0 };
	uint64_t registers[SAMPLE_REGISTERS];
	size_t count = 0;

	memcpy(registers, input.registers, sizeof(registers));
	frames[0] = PROBE_FRAME;
	input.registers = registers;
	*input.stack_pointers++ = registers[REGISTER_SP];
	for (size_t i = 0; i < ARRAY_SIZE(shifts) && (!i || *end != STACK_WHOLE); i++) {
		registers[REGISTER_IP] = sample->probed_ip + (uint64_t)shifts[i];
		count = unwind_stack(&input, frames + 1, capacity - 1, end);
	}
	frames[1]++;
	return count + 1;
}

static size_t list_far_pages(const struct sample_message *sample, const uint8_t *stack,
			     struct unwind_piece *pieces)
{
	const struct far_page *pages = (const void *)(stack + roundup(sample->stack_bytes, 8));

	for (size_t i = 0; i < sample->far_pages; i++)
		pieces[i] = (struct unwind_piece){ .address = pages[i].address,
						   .bytes = pages[i].bytes,
						   .size = SAMPLE_PAGE_BYTES };
	return sample->far_pages;
}

static bool has_page(const struct wanted_pages *pages, uint64_t address)
{
	for (size_t i = 0; i < SAMPLE_WANTED_PAGES; i++)
		if (pages->addresses[i] == address)
			return true;
	return false;
}

static bool was_read(const struct unwind_input *input, uint64_t address)
{
	for (size_t i = 0; i < input->piece_count; i++)
		if (input->pieces[i].address == address && input->pieces[i].was_read)
			return true;
	return false;
}

/* The missing page takes the place of the oldest that this stack did not need, if there is one. */
static void want_missing_page(struct programs *programs, uint32_t tid,
			      const struct unwind_input *input)
{
	uint64_t page = *input->missing_address & ~(SAMPLE_PAGE_BYTES - 1ULL);
	struct wanted_pages pages = programs_wanted_pages(programs, tid);
	size_t count = SAMPLE_WANTED_PAGES;

	while (count && was_read(input, pages.addresses[count - 1]))
		count--;
	if (!count || has_page(&pages, page))
		return;
	memmove(pages.addresses + 1, pages.addresses, (count - 1) * sizeof(*pages.addresses));
	pages.addresses[0] = page;
	programs_want_pages(programs, tid, &pages);
}

struct record_sample sample_unwind(const struct sample_message *sample, uint32_t skipped_frames,
				   const struct sideband_options *options,
				   struct process_tracker *tracker, struct programs *programs,
				   uint64_t frames[RECORD_MAX_FRAMES])
{
	const uint64_t *kernel_frames = (const void *)(sample + 1);
	const struct frame_record *frame_records =
		(const void *)(kernel_frames + sample->kernel_frames);
	const uint8_t *stack = (const void *)(frame_records + sample->frame_records);
	struct unwind_piece pieces[SAMPLE_OUTER_PAGES + SAMPLE_WANTED_PAGES];
	uint64_t missing_address = 0, stack_pointers[RECORD_MAX_FRAMES];
	struct frame_record wide[SAMPLE_FRAME_RECORDS];
	struct locator locator = { .tracker = tracker, .pid = sample->head.ids.pid };
	const struct unwind_input input = {
		.architecture = NATIVE_ARCHITECTURE,
		.registers = (const uint64_t *)sample->registers,
		.stack = stack,
		.stack_size = sample->stack_bytes,
		.pieces = pieces,
		.piece_count = list_far_pages(sample, stack, pieces),
		.fiber = sample->fiber,
		.missing_address = &missing_address,
		.stack_pointers = stack_pointers,
		.chain = sample->is_32_bit ? widen(frame_records, sample->frame_records, wide) :
					     frame_records,
		.chain_length = options->stacks == STACKS_DWARF ? 0 : sample->frame_records,
		.locate = locate,
		.context = &locator,
	};
	const uint32_t first_user = sample->kernel_frames - skipped_frames;
	size_t count = first_user, depth = options->depth;
	enum stack_end end = STACK_WHOLE;
	struct record_sample record;

	memcpy(frames, kernel_frames + skipped_frames, count * sizeof(*frames));
	if (depth > RECORD_MAX_FRAMES - count)
		depth = RECORD_MAX_FRAMES - count;
	if (sample->has_user_stack && sample->probed_ip && depth > 1)
		count += unwind_from_uprobe(sample, input, frames + count, depth, &end);
	else if (sample->has_user_stack)
		count += unwind_stack(&input, frames + count, depth, &end);
	if (end == STACK_UNREADABLE && missing_address >= SAMPLE_PAGE_BYTES && sample->stack_bytes)
		want_missing_page(programs, sample->head.ids.tid, &input);
	record = (struct record_sample){
		.cause = sample->cause,
		.end = (uint8_t)end,
		.frame_count = (uint32_t)count,
		.frames = frames,
		.activity = sample->activity,
		.system_call = sample->activity == ACTIVITY_SYSTEM_CALL ? sample->system_call : 0,
		.state = sample->state,
		.period_ns = sample->period_ns,
	};
	runtimes_amend_stack(
		tracker->runtimes,
		&(struct runtime_stack){ sample, &input, &record, first_user, (uint32_t)depth });
	return record;
}
