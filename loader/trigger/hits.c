// SPDX-License-Identifier: BSD-2-Clause
/*
 * Turns BPF's hits into records. BPF cannot unwind a stack, so some of its hits are dismissed here:
 * a call inside another, and one that had ended before BPF thought so.
 */
#include <sys/param.h>

#include "loader/trigger/internal.h"

void trigger_note_stack(struct trigger *trigger, const struct record *sample)
{
	struct hit_stack *stack = &trigger->stacks[sample->tid % HIT_STACKS];

	stack->tid = sample->tid;
	stack->frame_count = sample->sample.frame_count;
	memcpy(stack->frames, sample->sample.frames, stack->frame_count * sizeof(*stack->frames));
}

/*
 * Whether the stack at its return shows the call inside another watched call of the function. Uses
 * up that stack; without one the answer is false.
 */
static bool is_nested(struct trigger *trigger, const struct trigger_message *hit)
{
	struct hit_stack *stack = &trigger->stacks[hit->head.ids.tid % HIT_STACKS];
	uint64_t size = programs_state(trigger->programs)->triggers[hit->trigger].function_bytes;
	uint32_t count = stack->tid == hit->head.ids.tid ? stack->frame_count : 0;
	uint64_t start;

	stack->tid = 0;
	if (hit->is_outermost)
		return false;
	/* At a `ret`, frame 0 is the slow call itself. At a return site it is the caller. */
	for (uint32_t frame = hit->has_returned ? 0 : 1; frame < count; frame++)
		if (stack->frames[frame] - hit->address < size ||
		    trigger_index_at(trigger, hit->head.ids.pid, stack->frames[frame] - 1,
				     &start) == hit->trigger)
			return true;
	return false;
}

/*
 * Checks a call that has not returned against its thread's stacks. If those show that it ended
 * earlier, `record` gets that end. Returns whether it is still a slow call that deserves a
 * snapshot.
 */
static bool confirm_unreturned(const struct trigger *trigger, const struct trigger_message *hit,
			       struct thread_sightings *seen, struct record *record)
{
	if (seen && seen->dismissed_begin_ns == hit->begin_ns)
		return false;
	if (!seen || !hit->was_on_stack || seen->outside_ns <= hit->begin_ns)
		return hit->ended != CALL_RUNNING || !trigger_has_left_call(trigger, hit);
	record->time_ns = seen->inside_ns;
	record->trigger.ended = CALL_UNWOUND;
	record->trigger.gone_ns = seen->left_ns;
	return seen->inside_ns > hit->begin_ns + trigger->options->slower_than_ns;
}

/* Decides whether a slow call gets its record, and keeps the count of those that do not. */
static bool confirm_slow_call(struct trigger *trigger, const struct trigger_message *hit,
			      struct record *record)
{
	struct thread_sightings *seen =
		sightings_of(&trigger->sightings, record->pid, record->tid, hit->return_address);
	struct named_trigger *named = &trigger->catalog.triggers.items[hit->trigger];
	bool was_dismissed = seen && seen->dismissed_begin_ns == hit->begin_ns;
	bool stands = hit->ended == CALL_RETURNED ? !is_nested(trigger, hit) :
						    confirm_unreturned(trigger, hit, seen, record);

	if (stands) {
		named->dismissed_hits -= was_dismissed;
	} else if (!hit->is_update) {
		named->dismissed_hits++;
		trigger->unsure_calls += hit->fiber && hit->ended == CALL_RUNNING;
		if (seen)
			seen->dismissed_begin_ns = hit->begin_ns;
	}
	return stands;
}

/* The bytes at a file's own `address`, if the process cannot change them. Otherwise NULL. */
static const uint8_t *constant_bytes_at(const struct binary *binary, uint64_t address,
					size_t *available)
{
	GElf_Phdr header;

	for (int i = 0; gelf_getphdr(binary_elf(binary), i, &header); i++)
		if (header.p_type == PT_LOAD && !(header.p_flags & PF_W) &&
		    address - header.p_vaddr < header.p_filesz)
			return binary_bytes_at(binary, address, available);
	return NULL;
}

/*
 * BPF cannot read a page that the target has never touched, as is often so for a string literal.
 * That is as it was at the entry, so the file has it too.
 */
static void read_literal(const struct trigger *trigger, uint32_t pid, struct captured *value)
{
	const struct live_process *process = task_table_find(trigger->tasks, pid);

	if (!process || trigger->placement.convention->has_string_lengths)
		return;
	live_mappings_for_each(mapping, process->mappings) {
		const struct record_mapping *code = &mapping->record;
		const struct cached_binary *cached =
			binary_cache_by_id(trigger->binaries, code->module_id);
		uint64_t address = value->number - code->start + code->image_address;
		size_t size;
		const uint8_t *text =
			cached ? constant_bytes_at(cached->binary, address, &size) : NULL;

		if (text) {
			memset(value->text, 0, sizeof(value->text));
			memcpy(value->text, text, MIN(size, sizeof(value->text)));
			value->has_text = true;
			return;
		}
	}
}

static void add_captured(struct trigger *trigger, const struct trigger_message *hit,
			 struct record *record)
{
	const struct capture_list *list = &trigger->options->capture;
	const struct captured *values = (const struct captured *)(hit + 1);

	for (size_t i = 0; i < list->count; i++) {
		struct captured value = values[i];

		if (list->types[i] == CAPTURE_STRING && value.has_number && !value.has_text)
			read_literal(trigger, record->pid, &value);
		capture_format(list, i, &value, trigger->captured[i]);
		record->trigger.captured[i] = trigger->captured[i];
	}
}

bool trigger_describe_call(struct trigger *trigger, const struct trigger_message *hit,
			   struct record *record)
{
	const struct named_trigger *named = &trigger->catalog.triggers.items[hit->trigger];

	record->trigger = (struct record_trigger){
		.cause = hit->begin_ns ? TRIGGER_SLOW_CALL : TRIGGER_ENTRY,
		.name = named->name,
		.address = hit->address,
		.begin_ns = hit->begin_ns,
		.ended = hit->ended,
		.gone_ns = hit->gone_ns,
		.probe_ns = hit->probe_ns,
	};
	/* No stack shows a span, so nothing can dismiss one. */
	if (hit->begin_ns && named->kind == TRIGGER_ON_CALLS &&
	    !confirm_slow_call(trigger, hit, record))
		return false;
	add_captured(trigger, hit, record);
	return true;
}
