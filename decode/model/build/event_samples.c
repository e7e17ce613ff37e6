// SPDX-License-Identifier: BSD-2-Clause
/*
 * The events of a perf.data, and the stacks of its samples. perf leaves work to its reader that a
 * recorder of ours does at once: unwinding a copy of the stack, and judging whether a call chain is
 * whole. Both need the sample's mappings, so they happen in the replay.
 */
#include "common/elf/binary.h"
#include "decode/model/build/internal.h"

static struct sampled_event copy_event(struct trace *trace, const struct sampled_event *event)
{
	struct sampled_event copy = *event;

	copy.name = trace_intern_printable(trace, event->name);
	return copy;
}

void trace_builder_add_event(struct trace_builder *builder, const struct sampled_event *event)
{
	array_push(&builder->trace->events, copy_event(builder->trace, event));
}

void trace_builder_choose_event(struct trace_builder *builder, const struct sampled_event *event)
{
	builder->trace->event = copy_event(builder->trace, event);
}

void trace_builder_set_architecture(struct trace_builder *builder, const char *name)
{
	builder->trace->architecture = *name ? trace_intern_printable(builder->trace, name) : NULL;
}

uint32_t event_samples_keep(struct trace_builder *builder, const struct sample_details *details)
{
	array_push(&builder->details,
		   (struct kept_details){ details->period, (uint32_t)builder->dumps.count,
					  (uint8_t)details->user_frames });
	if (details->user_frames == USER_FRAMES_TO_UNWIND)
		array_push(&builder->dumps, details->dump);
	builder->needs_unwind_tables |= details->user_frames != USER_FRAMES_FINAL;
	return (uint32_t)builder->details.count;
}

void event_samples_free(struct trace_builder *builder)
{
	for (struct image_entry *entry = builder->images; entry; entry = entry->hh.next) {
		unwind_table_close(entry->unwind_table);
		entry->unwind_table = NULL;
	}
	array_free(&builder->details);
	array_free(&builder->dumps);
}

/* For unwind_input.locate. The context is a space. */
static bool locate(void *context, uint64_t address, struct unwind_table **table,
		   uint64_t *file_offset)
{
	const struct mapping *mapping = space_find(context, address);

	if (!mapping)
		return false;
	*table = image_entry_of(mapping->image)->unwind_table;
	*file_offset = mapping->offset + (address - mapping->start);
	return true;
}

/* Puts the frames that the dump leads to after the kernel's. */
static void unwind_dump(struct trace *trace, const struct space *space,
			const struct stack_dump *dump, struct sample *sample)
{
	const struct unwind_input input = { .architecture = dump->architecture,
					    .registers = dump->registers,
					    .stack = dump->stack,
					    .stack_size = dump->stack_size,
					    .locate = locate,
					    .context = (void *)space };
	size_t first = sample->kernel_frame_count, count;
	uint64_t frames[RECORD_MAX_FRAMES];
	enum stack_end end;

	count = first + unwind_stack(&input, frames + first, RECORD_MAX_FRAMES - first, &end);
	/* A precise sample's own IP may lie a little before that of its registers. */
	memcpy(frames, sample->frames, sample->frame_count * sizeof(*frames));
	sample->frames = trace_intern(trace, frames, count * sizeof(*frames));
	sample->frame_count = (uint16_t)count;
	sample->end = (uint8_t)end;
}

/* Whether the code is a function whose callers are only the runtime's start-up code. */
static bool begins_thread(const struct mapping *mapping, uint64_t offset)
{
	static const char *const names[] = {
		"main",		"_start",	  "__libc_start_main",	"__libc_start_call_main",
		"start_thread", "runtime.goexit", "runtime.goexit.abi0"
	};
	struct binary *binary = mapping->image->binary;
	const struct symbol *symbol = NULL;
	uint64_t address;

	if (binary && binary_offset_to_address(binary, offset, &address))
		symbol = binary_symbol_at(binary, address);
	for (size_t i = 0; symbol && i < ARRAY_SIZE(names); i++)
		if (!strcmp(symbol->name, names[i]))
			return true;
	return false;
}

/*
 * A chain is whole if it leads to the beginning of its thread. One of frame pointers must also pass
 * no function without one, since that function's caller is then missing.
 */
static bool is_whole(const struct space *space, const struct sample *sample, bool by_pointers)
{
	for (size_t i = sample->kernel_frame_count; i < sample->frame_count; i++) {
		uint64_t address = sample->frames[i] - (i > sample->kernel_frame_count), offset;
		const struct mapping *mapping = space_find(space, address);
		enum unwind_frame_kind kind;

		if (!mapping)
			return false;
		offset = mapping->offset + (address - mapping->start);
		kind = unwind_frame_kind_at(image_entry_of(mapping->image)->unwind_table, offset);
		if (kind == UNWIND_FRAME_OUTERMOST || begins_thread(mapping, offset))
			return true;
		if (kind == UNWIND_FRAME_WITHOUT_POINTER && by_pointers)
			return false;
	}
	return false;
}

static void judge_chain(const struct space *space, struct sample *sample, bool by_pointers)
{
	/* Where frame pointers end, the kernel goes on through whatever words it finds. */
	while (sample->frame_count > sample->kernel_frame_count + 1 &&
	       !space_find(space, sample->frames[sample->frame_count - 1] - 1))
		sample->frame_count--;
	if (is_whole(space, sample, by_pointers))
		sample->end = STACK_WHOLE;
}

struct sample event_samples_complete(struct trace_builder *builder,
				     const struct sched_record *sched, const struct thread *thread)
{
	const struct kept_details *details = &builder->details.items[sched->details_number - 1];
	const struct space *space = trace_space_at(builder->trace, thread->process, sched->time_ns);
	struct sample sample = *sched->stack;

	sample.period = details->period;
	while (sample.kernel_frame_count < sample.frame_count &&
	       address_is_kernel(sample.frames[sample.kernel_frame_count]))
		sample.kernel_frame_count++;
	if (details->user_frames == USER_FRAMES_TO_UNWIND)
		unwind_dump(builder->trace, space, &builder->dumps.items[details->dump], &sample);
	else if (details->user_frames != USER_FRAMES_FINAL)
		judge_chain(space, &sample, details->user_frames == USER_FRAMES_BY_POINTERS);
	return sample;
}
