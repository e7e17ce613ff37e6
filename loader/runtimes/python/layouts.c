// SPDX-License-Identifier: BSD-2-Clause
/* The table of versions. Within one, CPython keeps these structs as they are, or publishes them. */
#include "loader/runtimes/python/layouts.h"

#include "common/memory.h"

#define FIRST_PUBLISHING_MINOR 13
#define COOKIE "xdebugpy"

/* clang-format off */
static const struct python_version versions[] = {
	{ 11, { .runtime_interpreters = 40, .runtime_gil = 360, .interpreter_threads = 16,
		.thread_next = 8, .thread_interpreter = 16, .thread_id = 152, .thread_frame = 56,
		.cframe_frame = 8, .cframe_previous = 16,
		.frame_code = 32, .frame_previous = 48, .frame_instruction = 56, .frame_owner = 69,
		.frame_locals = 72, .frame_is_entry = 68,
		.code_name = 128, .code_file = 112, .code_lines = 136, .code_first_line = 72,
		.code_first_traceable = 168, .code_instructions = 184,
		.ascii_data = 48, .compact_data = 72 }, .type_shared_keys = 872 },
	{ 12, { .runtime_interpreters = 40, .interpreter_threads = 72, .interpreter_gil = 384,
		.thread_next = 8, .thread_interpreter = 16, .thread_id = 136, .thread_frame = 56,
		.cframe_previous = 8,
		.frame_previous = 8, .frame_instruction = 56, .frame_owner = 70, .frame_locals = 72,
		.code_name = 128, .code_file = 112, .code_lines = 136, .code_first_line = 68,
		.code_first_traceable = 176, .code_instructions = 192,
		.ascii_data = 40, .compact_data = 56 }, .type_shared_keys = 880 },
	{ 13, { .frame_previous = 8, .frame_instruction = 56, .frame_owner = 70, .frame_locals = 72,
		.code_name = 128, .code_file = 112, .code_lines = 136, .code_first_line = 68,
		.code_first_traceable = 184, .code_instructions = 200,
		.ascii_data = 40, .compact_data = 56 }, .type_shared_keys = 880, .values_items = 8 },
	{ 14, { .frame_previous = 8, .frame_instruction = 56, .frame_owner = 74, .frame_locals = 80,
		.code_name = 128, .code_file = 112, .code_lines = 136, .code_first_line = 68,
		.code_first_traceable = 192, .code_instructions = 208,
		.ascii_data = 40, .compact_data = 56 }, .type_shared_keys = 880, .values_items = 8 },
};

#define TAKEN(field, ...) { offsetof(struct python_layout, field), { __VA_ARGS__ }, true }
#define CHECKED(field, ...) { offsetof(struct python_layout, field), { __VA_ARGS__ }, false }

/*
 * The fields that a _Py_DebugOffsets has. Frames, code objects and strings have others that it
 * lacks, so those structs must be just as the table above has them.
 */
static const struct published_field {
	size_t field; /* in struct python_layout */
	uint16_t places[PYTHON_LAST_MINOR - FIRST_PUBLISHING_MINOR + 1];
	bool is_taken;
} published_fields[] = {
	TAKEN(runtime_interpreters, 40, 40),
	TAKEN(interpreter_next, 64, 64),
	TAKEN(interpreter_threads, 72, 72),
	TAKEN(interpreter_gil, 112, 120),
	TAKEN(thread_next, 168, 192),
	TAKEN(thread_interpreter, 176, 200),
	TAKEN(thread_frame, 184, 208),
	TAKEN(thread_id, 192, 216),
	CHECKED(frame_previous, 232, 256),
	CHECKED(frame_code, 240, 264),
	CHECKED(frame_instruction, 248, 272),
	CHECKED(frame_locals, 256, 280),
	CHECKED(frame_owner, 264, 288),
	CHECKED(code_file, 280, 320),
	CHECKED(code_name, 296, 336),
	CHECKED(code_lines, 304, 344),
	CHECKED(code_first_line, 312, 352),
	CHECKED(code_instructions, 344, 384),
	CHECKED(ascii_data, 560, 640),
};
/* clang-format on */

_Static_assert(ARRAY_SIZE(versions) == PYTHON_LAST_MINOR - PYTHON_FIRST_MINOR + 1,
	       "a version lacks its row");

const struct python_version *python_version_of(unsigned int minor)
{
	return minor - PYTHON_FIRST_MINOR < ARRAY_SIZE(versions) ?
		       &versions[minor - PYTHON_FIRST_MINOR] :
		       NULL;
}

bool python_version_adjust(struct python_version *version, const uint8_t *runtime, size_t size)
{
	const struct python_layout *layout = &version->layout;

	if (version->minor < FIRST_PUBLISHING_MINOR)
		return true;
	if (size < strlen(COOKIE) || memcmp(runtime, COOKIE, strlen(COOKIE)) != 0)
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(published_fields); i++) {
		const struct published_field *row = &published_fields[i];
		size_t place = row->places[version->minor - FIRST_PUBLISHING_MINOR];
		__u16 *field = (__u16 *)((char *)&version->layout + row->field);
		uint64_t value;

		if (place + sizeof(value) > size)
			return false;
		memcpy(&value, runtime + place, sizeof(value));
		if (row->is_taken)
			*field = (__u16)value;
		if (*field != value)
			return false;
	}
	/* BPF reads a thread state as far as its id. */
	return layout->thread_id < PYTHON_BLOCK_BYTES - sizeof(uint64_t) &&
	       layout->thread_next < layout->thread_id &&
	       layout->thread_interpreter < layout->thread_id &&
	       layout->thread_frame < layout->thread_id;
}
