/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What bpf/python.bpf.c and loader/runtimes/python tell each other. */
#pragma once

#include "include/messages.h"

#define PYTHON_MAX_PROCESSES 4096
#define PYTHON_BLOCK_BYTES 256 /* of a thread state, frame or code object, BPF reads no more */

/* Offsets that are the same in each version that we know. */
#define PYTHON_OBJECT_TYPE 8
#define PYTHON_OBJECT_LENGTH 16 /* of a str, a bytes or a code object */
#define PYTHON_BYTES_DATA 32
#define PYTHON_STRING_STATE 32
#define PYTHON_GIL_HOLDER 8
#define PYTHON_GIL_BYTES (128 + 2 * NATIVE_MUTEX_BYTES)

/* In a string's state. */
#define PYTHON_STRING_WIDTH(state) ((state) >> 2 & 7) /* bytes for each character */
#define PYTHON_STRING_COMPACT 0x20 /* the characters follow the object */
#define PYTHON_STRING_ASCII 0x40

/* From this `owner` on, a frame lies on the C stack, and runs none of the program's code. */
#define PYTHON_OWNER_ENTRY 3

#define PYTHON_REFERENCE_TAGS 3ULL /* the bits that a frame's references use for other things */

/* Offsets in CPython's structs, each named after its struct and field. */
struct python_layout {
	__u16 runtime_interpreters;
	__u16 runtime_gil; /* 0 from 3.12, where each interpreter points to its GIL */
	__u16 interpreter_next, interpreter_threads, interpreter_gil;
	__u16 thread_next, thread_interpreter, thread_id;
	__u16 thread_frame; /* before 3.13, it leads to a _PyCFrame */
	__u16 cframe_frame, cframe_previous; /* both 0 from 3.13 */
	__u16 frame_code, frame_previous, frame_instruction, frame_owner, frame_locals;
	__u16 frame_is_entry; /* 0 from 3.12, which has entry frames instead */
	__u16 code_name, code_file, code_lines, code_first_line, code_first_traceable;
	__u16 code_instructions;
	__u16 ascii_data, compact_data; /* of a string */
	__u16 reserved[3];
};

/* The value of iptbpf_pythons, by pid. */
struct python_process {
	__u64 runtime, code_type; /* the addresses of _PyRuntime and PyCode_Type */
	struct python_layout layout;
};

/* The objects that a code object points to. */
enum python_part {
	PYTHON_NAME,
	PYTHON_FILE,
	PYTHON_LINES,
	PYTHON_PARTS
};

#define PYTHON_PART_REPEATED 0xffff /* as a size: it is the object of the frame before */

/* Followed by a copy of the beginning of each part, padded to 8 bytes. */
struct python_frame {
	/*
	 * If C code called this frame, an address in the native frame of that call of
	 * _PyEval_EvalFrameDefault, which runs it and its callees; otherwise 0.
	 */
	__u64 native_frame;
	__u64 addresses[PYTHON_PARTS];
	__s32 instruction; /* counted in code units; -1 before the first */
	__s32 first_line;
	__u16 sizes[PYTHON_PARTS]; /* of the copies; 0 if it could not be read, or had no room */
	bool is_shown; /* as in a traceback; otherwise only `native_frame` is valid */
	__u8 reserved;
};

/* The `interpreter_bytes` of a sample_message: this, and the frames, innermost first. */
struct python_stack {
	__u64 code_type; /* as BPF knew it, which may be from before an exec */
	__u64 thread, gil_holder; /* as pthread_self() gives them; the holder is 0 if unknown */
	__u64 first_argument; /* of the outermost frame */
	__u16 frame_count;
	bool awaits_gil;
	bool is_too_deep; /* it has more frames than there was room for */
	bool is_whole;
	__u8 reserved[3];
};

_Static_assert(sizeof(struct python_process) == 72, "hidden padding");
_Static_assert(sizeof(struct python_frame) == 48, "hidden padding");
_Static_assert(sizeof(struct python_stack) == 40, "hidden padding");
