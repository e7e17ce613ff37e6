// SPDX-License-Identifier: BSD-2-Clause
/* Builds the functions of interpreted code, and the stacks that mix them with native frames. */
#include "decode/model/build/internal.h"

void interpreted_add_frame(struct trace_builder *builder,
			   const struct record_interpreted_frame *frame)
{
	struct trace *trace = builder->trace;
	struct function function = { .begin_offset = frame->first_line };
	struct interpreted_entry *entry;

	if (trace_find_interpreted(trace, frame->id))
		return;
	function.image = images_of_source_file(builder, frame->file, frame->is_standard_library);
	function.name = function.symbol = trace_intern_printable(trace, frame->name);
	entry = memory_new(struct interpreted_entry);
	entry->id = frame->id;
	entry->frame.function = entry->frame.at_line = trace_intern_function(trace, function);
	if (frame->line) {
		function.source_file = trace_intern_printable(trace, frame->file);
		function.source_line = frame->line;
		entry->frame.at_line = trace_intern_function(trace, function);
	}
	HASH_ADD_INT(trace->index->interpreted, id, entry);
}

void interpreted_mix_stack(struct trace *trace, const struct record_sample *record,
			   struct sample *stack)
{
	const struct record_mixed_stack *mixed = record->mixed;
	uint64_t frames[RECORD_MAX_FRAMES];
	size_t first_user = 0, count, taken;

	while (first_user < record->frame_count && address_is_kernel(record->frames[first_user]))
		first_user++;
	memcpy(frames, stack->frames, first_user * sizeof(*frames));
	count = first_user;
	for (taken = 0; taken < mixed->count && count < RECORD_MAX_FRAMES; taken++, count++) {
		uint32_t frame = mixed->frames[taken];

		if (frame & MIXED_INTERPRETED)
			frames[count] = INTERPRETED_FRAMES + (frame & ~MIXED_INTERPRETED);
		else if (frame < first_user || frame >= record->frame_count)
			break;
		else /* The first user frame passes for an IP, so it must lie in the call. */
			frames[count] = record->frames[frame] - (!taken && frame > first_user);
	}
	stack->native_frames = stack->frames;
	stack->native_frame_count = stack->frame_count;
	stack->frames = trace_intern(trace, frames, count * sizeof(*frames));
	stack->frame_count = (uint16_t)count;
	stack->end = taken < mixed->count ? STACK_DEPTH_LIMIT : mixed->end;
	if (mixed->lock[0]) {
		stack->lock = trace_intern_printable(trace, mixed->lock);
		stack->holder_tid = mixed->holder_tid;
	}
}
