// SPDX-License-Identifier: BSD-2-Clause
/*
 * One call of _PyEval_EvalFrameDefault runs a Python function and all that this calls directly. The
 * last of those frames tells an address in that call's native frame, which places them all. Only
 * counting the calls would go wrong while one begins or ends, and where native frames are missing.
 */
#include "loader/runtimes/python/mixed_stack.h"

#include <stdio.h>
#include <sys/param.h>

#include "loader/runtimes/python/objects.h"

#define UNKNOWN_NAME "[unknown]"
#define THREAD_START "Thread._bootstrap"
#define NOT_SHOWN 0

/* What has been read of BPF's frames, and how far they have been placed. */
struct mixer {
	const struct python_interpreter *interpreter;
	struct record_mixed_stack *mixed;
	uint32_t depth; /* the most frames that the result may have */
	struct {
		uint32_t entry; /* as in a mixed stack, or NOT_SHOWN */
		uint64_t native_frame;
	} frames[RECORD_MAX_FRAMES];
	size_t count, placed;
	char texts[PYTHON_LINES][FRAME_TABLE_MAX_TEXT_BYTES]; /* of the latest frame */
};

const struct python_stack *python_stack_of(const struct sample_message *message)
{
	if (message->interpreter_bytes < sizeof(struct python_stack))
		return NULL;
	return (const void *)((const char *)message + message->head.size -
			      message->interpreter_bytes);
}

static bool is_standard_library(const char *file)
{
	return !strncmp(file, "<frozen ", strlen("<frozen ")) ||
	       ((strstr(file, "/lib/python3.") || strstr(file, "/lib64/python3.")) &&
		!strstr(file, "-packages/"));
}

/* The standard library's first modules are constants in the file, whose pages may not be mapped. */
static struct python_copy copy_from_file(const struct python_interpreter *interpreter,
					 uint64_t address)
{
	struct python_copy copy;

	copy.bytes =
		binary_bytes_at(interpreter->file->binary, address - interpreter->bias, &copy.size);
	return copy;
}

/* Reads the copies after `frame`. Returns where they end. */
static const uint8_t *read_parts(struct mixer *mixer, const struct python_frame *frame,
				 uint32_t *line)
{
	const uint8_t *at = (const void *)(frame + 1);

	for (enum python_part part = 0; part < PYTHON_PARTS; part++) {
		struct python_copy copy = { at, frame->sizes[part] };

		if (copy.size == PYTHON_PART_REPEATED)
			continue;
		at += roundup(copy.size, 8);
		if (!copy.size)
			copy = copy_from_file(mixer->interpreter, frame->addresses[part]);
		if (part == PYTHON_LINES)
			*line = python_line_at(copy, frame->first_line, frame->instruction);
		else if (!python_string_text(&mixer->interpreter->build->version.layout, copy,
					     mixer->texts[part], sizeof(mixer->texts[part])))
			memcpy(mixer->texts[part], UNKNOWN_NAME, sizeof(UNKNOWN_NAME));
	}
	return at;
}

static void read_frames(struct mixer *mixer, const struct python_stack *stack,
			struct frame_table *table, uint64_t time_ns)
{
	const struct python_frame *frame = (const void *)(stack + 1);

	for (; mixer->count < MIN(stack->frame_count, RECORD_MAX_FRAMES); mixer->count++) {
		struct record_interpreted_frame place = { .name = mixer->texts[PYTHON_NAME],
							  .file = mixer->texts[PYTHON_FILE],
							  .first_line =
								  (uint32_t)frame->first_line };

		mixer->frames[mixer->count].native_frame = frame->native_frame;
		mixer->frames[mixer->count].entry = NOT_SHOWN;
		if (!frame->is_shown) {
			frame++;
			continue;
		}
		frame = (const void *)read_parts(mixer, frame, &place.line);
		place.is_standard_library = is_standard_library(place.file);
		mixer->frames[mixer->count].entry =
			MIXED_INTERPRETED | frame_table_id(table, &place, time_ns);
	}
}

static void add(struct mixer *mixer, uint32_t entry)
{
	struct record_mixed_stack *mixed = mixer->mixed;

	if (mixed->count < mixer->depth)
		mixed->frames[mixed->count++] = entry;
	else
		mixed->end = STACK_DEPTH_LIMIT;
}

static void place_until(struct mixer *mixer, size_t end)
{
	for (; mixer->placed < end; mixer->placed++)
		if (mixer->frames[mixer->placed].entry != NOT_SHOWN)
			add(mixer, mixer->frames[mixer->placed].entry);
}

/* The end of the Python frames whose evaluator is the next that is not placed; 0 if it is cut. */
static size_t next_run_end(const struct mixer *mixer)
{
	for (size_t i = mixer->placed; i < mixer->count; i++)
		if (mixer->frames[i].native_frame)
			return i + 1;
	return 0;
}

/* Places the Python frames that the native frame from `low` to `high` runs. */
static void place_within(struct mixer *mixer, uint64_t low, uint64_t high)
{
	size_t end;

	while ((end = next_run_end(mixer)) && mixer->frames[end - 1].native_frame >= low &&
	       mixer->frames[end - 1].native_frame < high)
		place_until(mixer, end);
}

static bool is_in_interpreter(const struct python_interpreter *interpreter, uint64_t address)
{
	const struct record_mapping *mapping = live_process_mapping(interpreter->process, address);
	const struct symbol *symbol;

	if (!mapping || mapping->module_id != interpreter->file->id)
		return false;
	if (!interpreter->is_embedded)
		return true;
	symbol = binary_symbol_at(interpreter->file->binary, address - interpreter->bias);
	return symbol && !strncmp(symbol->name + (symbol->name[0] == '_'), "Py", strlen("Py"));
}

static bool is_in_evaluator(const struct python_interpreter *interpreter, uint64_t address)
{
	const struct address_range *range = &interpreter->build->evaluator;

	return address - interpreter->bias - range->begin < range->end - range->begin;
}

/* Goes through the native frames, as far as the Python frames are known. */
static void merge(struct mixer *mixer, const struct runtime_stack *stack,
		  const struct python_stack *python)
{
	const struct record_sample *sample = stack->sample;
	const uint64_t *stack_pointers = stack->input->stack_pointers;
	size_t first = stack->first_user;
	/* The C library's frames in a wait for the GIL are the interpreter's doing too. */
	bool is_in_gil = python->awaits_gil;

	for (size_t i = first; i < sample->frame_count; i++, stack_pointers++) {
		uint64_t address = sample->frames[i] - (i > first);
		bool is_folded = is_in_interpreter(mixer->interpreter, address);
		size_t placed = mixer->placed;

		is_in_gil &= !is_folded;
		if (!is_folded && !is_in_gil)
			add(mixer, (uint32_t)i);
		if (i + 1 < sample->frame_count)
			place_within(mixer, stack_pointers[0], stack_pointers[1]);
		if (python->frame_count && !python->is_whole && !next_run_end(mixer) &&
		    placed == mixer->placed && is_in_evaluator(mixer->interpreter, address))
			return;
	}
}

bool python_mix_stack(const struct python_interpreter *interpreter,
		      const struct runtime_stack *stack, struct frame_table *table,
		      struct record_mixed_stack *mixed, bool *is_thread)
{
	static const struct record_interpreted_frame gil = { .name = "[GIL]",
							     .file = "[interpreter]",
							     .is_standard_library = true };
	const struct sample_message *message = stack->message;
	const struct python_stack *python = python_stack_of(message);
	struct mixer mixer = { .interpreter = interpreter, .mixed = mixed, .depth = stack->depth };

	if (!python->frame_count && !python->awaits_gil)
		return false;
	memset(mixed, 0, offsetof(struct record_mixed_stack, frames));
	mixed->end = stack->sample->end;
	if (python->frame_count && !python->is_whole)
		mixed->end = python->is_too_deep ? STACK_DEPTH_LIMIT : STACK_UNREADABLE;
	if (python->awaits_gil) {
		snprintf(mixed->lock, sizeof(mixed->lock), "the GIL");
		add(&mixer, MIXED_INTERPRETED | frame_table_id(table, &gil, message->head.time_ns));
	}
	read_frames(&mixer, python, table, message->head.time_ns);
	*is_thread = python->is_whole && !strcmp(mixer.texts[PYTHON_NAME], THREAD_START);
	merge(&mixer, stack, python);
	/* Frames that lie nowhere in a whole native stack are not what this thread runs now. */
	if (stack->sample->end == STACK_WHOLE && next_run_end(&mixer))
		return false;
	place_until(&mixer, mixer.count);
	return mixed->count;
}
