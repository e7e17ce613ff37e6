// SPDX-License-Identifier: BSD-2-Clause
/* Makes and compares call paths. */
#include "decode/views/slow/causes/call_path.h"

#include <fnmatch.h>
#include <sys/param.h>

#include "common/elf/names.h"
#include "decode/views/shared/short_name.h"

#define NEARLY_ALL 0.8

static bool begins_with(const char *text, const char *start)
{
	return !strncmp(text, start, strlen(start));
}

bool call_path_is_of_runtime(const struct function *function)
{
	const struct image *image = function->image;

	return image && (image->is_standard_library ||
			 (image->is_standard_name && image->is_standard_name(function->name)));
}

bool call_path_is_in_c_library(const struct function *function)
{
	const char *module = function_module(function);

	return begins_with(module, "libc.") || begins_with(module, "libpthread") ||
	       !strcmp(module, "[vdso]") || !strcmp(module, "[uprobes]") ||
	       !strcmp(function->name, PROBE_FRAME_NAME);
}

/* The standard libraries of C++ and Rust are mostly compiled into the program. */
bool call_path_is_in_standard_library(const struct function *function)
{
	static const char *const spaces[] = { "std::", "__gnu_cxx::", "core::", "alloc::",
					      "hashbrown::" };
	char *name = short_name_of(function->name, BREVITY_NO_ARGUMENTS);
	bool found = call_path_is_in_c_library(function) || call_path_is_of_runtime(function) ||
		     begins_with(function_module(function), "libstdc++.");

	for (size_t i = 0; i < ARRAY_SIZE(spaces); i++)
		found |= begins_with(name + strspn(name, "<&"), spaces[i]);
	free(name);
	return found;
}

/* The file is quicker to test than the name, and also tells the compiler's intrinsics. */
static bool is_standard_code(const struct source_frame *frame)
{
	static const char *const folders[] = { "/rustc/",	"/rust/deps/",
					       "/include/c++/", "/usr/include/bits/",
					       "/lib/gcc/",	"/lib/clang/" };
	const char *file = frame->at_line->source_file;

	if (!file)
		return call_path_is_in_standard_library(frame->function);
	for (size_t i = 0; i < ARRAY_SIZE(folders); i++)
		if (strstr(file, folders[i]))
			return true;
	return !fnmatch("*/include/*-linux-gnu/*", file, 0);
}

struct path_frames call_path_frames(const struct trace *trace, const struct sample *sample)
{
	struct path_frames path = { 0 };

	for (size_t i = sample->frame_count; i > sample->kernel_frame_count; i--) {
		const struct function *function = trace_sample_function(trace, sample, i - 1);
		struct source_frames frames = { &(struct source_frame){ function, function }, 1 };

		if (!call_path_takes(function))
			continue;
		/* The C library's debug data takes long to unpack, and nothing of it would be kept.
		 */
		if (!call_path_is_in_c_library(function))
			frames = trace_sample_source(trace, sample, i - 1);
		array_for_each(frame, &frames)
			if (!frame->function->is_inlined || !is_standard_code(frame))
				array_push(&path, *frame);
	}
	return path;
}

struct call_path call_path_of_sample(struct function_set *functions, const struct trace *trace,
				     const struct sample *sample)
{
	struct call_path path = { .ends_early = sample->end != STACK_WHOLE };
	struct path_frames frames = call_path_frames(trace, sample);

	array_for_each(frame, &frames)
		array_push(&path, function_set_keep(functions, frame->function));
	array_free(&frames);
	return path;
}

struct call_path call_path_copy(const struct call_path *path, size_t count)
{
	struct call_path copy = { .ends_early = path->ends_early };

	array_append(&copy, path->items, count);
	return copy;
}

int call_path_compare(const struct call_path *a, const struct call_path *b)
{
	for (size_t i = 0; i < MIN(a->count, b->count); i++)
		if (a->items[i] != b->items[i])
			return strcmp(a->items[i]->name, b->items[i]->name) ?:
				       COMPARE(a->items[i]->index, b->items[i]->index);
	return COMPARE(a->count, b->count);
}

static const struct function *frame_at(const struct weighted_path *weighted, size_t depth)
{
	return depth < weighted->path->count ? weighted->path->items[depth] : NULL;
}

/* Boyer and Moore's vote: if one frame has most of the weight at this depth, it is the result. */
static const struct function *vote(const struct weighted_path *paths, size_t count, size_t depth)
{
	const struct function *leader = NULL;
	double lead = 0;

	for (size_t i = 0; i < count; i++) {
		lead += frame_at(&paths[i], depth) == leader ? paths[i].weight : -paths[i].weight;
		if (lead < 0) {
			leader = frame_at(&paths[i], depth);
			lead = -lead;
		}
	}
	return leader;
}

struct call_path call_path_common(struct weighted_path *paths, size_t count)
{
	struct call_path common = { 0 };
	const struct function *leader;
	double whole = 0;

	for (size_t i = 0; i < count; i++)
		whole += paths[i].weight;
	while ((leader = vote(paths, count, common.count))) {
		double weight = 0;
		size_t kept = 0;

		for (size_t i = 0; i < count; i++) {
			if (frame_at(&paths[i], common.count) == leader) {
				weight += paths[i].weight;
				paths[kept++] = paths[i];
			}
		}
		if (weight < whole * NEARLY_ALL)
			break;
		count = kept;
		common.ends_early = paths[0].path->ends_early;
		array_push(&common, leader);
	}
	return common;
}

/* The trigger's name has the parameters and template arguments of only one of its functions, or
 * none. */
bool call_path_is_trigger(const struct function *function, const char *name)
{
	size_t length = name_bare_length(name);

	return (!strncmp(function->name, name, length) &&
		name_bare_length(function->name) == length) ||
	       name_is_entry_of(function->name, name);
}

size_t call_path_trigger_depth(const struct call_path *path, const char *name)
{
	size_t depth = name ? path->count : 0;

	while (depth && !call_path_is_trigger(path->items[depth - 1], name))
		depth--;
	return depth;
}
