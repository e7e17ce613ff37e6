/* SPDX-License-Identifier: BSD-2-Clause */
/* A call stack that outlives its trace, as the explanation of a slow call needs it. */
#pragma once

#include "decode/model/source_frames.h"
#include "decode/views/shared/function_set.h"

/*
 * An ARRAY of a function_set's functions, outermost first, without PLT stubs. A zeroed one is
 * empty, and array_free() frees it.
 */
struct call_path {
	const struct function **items;
	size_t count, capacity;
	bool ends_early; /* its outermost callers are missing */
};

/* Whether a path holds such a frame. It leaves out the kernel's, since no user knows them. */
static inline bool call_path_takes(const struct function *function)
{
	return !function->is_plt && !(function->image && function->image->is_kernel);
}

/* Whether the function is of the runtime or the standard library of a language such as Go. */
bool call_path_is_of_runtime(const struct function *function);

bool call_path_is_in_c_library(const struct function *function);

/* Whether the function is of the C library, or of the standard library of C++ or Rust. */
bool call_path_is_in_standard_library(const struct function *function);

/* An ARRAY, outermost first. */
struct path_frames {
	struct source_frame *items;
	size_t count, capacity;
};

/*
 * The frames of a sample that a path holds, as the trace's own functions. Where there is debug
 * data, they include the program's inlined calls, but not the standard library's.
 */
struct path_frames call_path_frames(const struct trace *trace, const struct sample *sample);

/* The user frames of a sample of the set's current trace. */
struct call_path call_path_of_sample(struct function_set *functions, const struct trace *trace,
				     const struct sample *sample);

/* A copy of the first `count` frames. */
struct call_path call_path_copy(const struct call_path *path, size_t count);

/* An arbitrary order, in which equal paths give 0. */
int call_path_compare(const struct call_path *a, const struct call_path *b);

struct weighted_path {
	const struct call_path *path;
	double weight;
};

/* The longest path that nearly all of the weight lies under. It reorders `paths`. */
struct call_path call_path_common(struct weighted_path *paths, size_t count);

/* Whether the function is the trigger's, which is named `name`, or a clone or a part of it. */
bool call_path_is_trigger(const struct function *function, const char *name);

/* How many frames reach down to the innermost one of the trigger function; 0 if it has none. */
size_t call_path_trigger_depth(const struct call_path *path, const char *name);
