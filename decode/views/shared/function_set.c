// SPDX-License-Identifier: BSD-2-Clause
/* Copies functions and their images. One table of texts holds the names, and also finds copies. */
#include "decode/views/shared/function_set.h"

#include <inttypes.h>
#include <stdio.h>
#include <uthash.h>

struct kept_text {
	/* The copies that have this text as their key, or NULL. */
	struct image *image;
	struct function *function;
	struct thread *thread;
	struct process *process;
	UT_hash_handle hh;
	char text[];
};

static struct kept_text *find_text(struct function_set *set, const char *text)
{
	size_t length = strlen(text);
	struct kept_text *kept;

	HASH_FIND(hh, set->texts, text, length, kept);
	if (!kept) {
		kept = memory_zeroed(1, sizeof(*kept) + length + 1);
		memcpy(kept->text, text, length + 1);
		HASH_ADD_KEYPTR(hh, set->texts, kept->text, length, kept);
	}
	return kept;
}

const char *function_set_keep_text(struct function_set *set, const char *text)
{
	return text ? find_text(set, text)->text : NULL;
}

static const struct image *keep_image(struct function_set *set, const struct image *image)
{
	struct kept_text *path = find_text(set, image->path);

	if (!path->image) {
		path->image = memory_new(struct image);
		*path->image = (struct image){ .index = (uint32_t)set->images.count,
					       .path = path->text,
					       .name = function_set_keep_text(set, image->name),
					       .build_id = image->build_id,
					       .advice = function_set_keep_text(set, image->advice),
					       .is_missing = image->is_missing,
					       .is_source = image->is_source,
					       .is_standard_library = image->is_standard_library,
					       .is_standard_name = image->is_standard_name,
					       .is_kernel = image->is_kernel };
		array_push(&set->images, path->image);
	}
	return path->image;
}

static const struct function *find_copy(struct function_set *set, const struct function *function)
{
	const struct image *image = function->image ? keep_image(set, function->image) : NULL;
	char *key = memory_printf("%u %" PRIx64 " %u %s %s", image ? image->index + 1 : 0,
				  function->begin_offset, function->source_line,
				  function->source_file ?: "", function->name);
	struct kept_text *kept = find_text(set, key);

	free(key);
	if (!kept->function) {
		struct function *copy = memory_copy(function, sizeof(*function));

		copy->index = (uint32_t)set->functions.count;
		copy->name = function_set_keep_text(set, function->name);
		copy->symbol = function_set_keep_text(set, function->symbol);
		copy->source_file = function_set_keep_text(set, function->source_file);
		copy->image = image;
		array_push(&set->functions, copy);
		kept->function = copy;
	}
	return kept->function;
}

const struct function *function_set_keep(struct function_set *set, const struct function *function)
{
	uint32_t *number;

	if (function->index == SYNTHETIC_FUNCTION)
		return function;
	number = function_map_at(&set->known, function);
	if (!*number)
		*number = find_copy(set, function)->index + 1;
	return set->functions.items[*number - 1];
}

static struct kept_text *find_id(struct function_set *set, uint32_t id)
{
	char text[16];

	snprintf(text, sizeof(text), "%u", id);
	return find_text(set, text);
}

const struct thread *function_set_keep_thread(struct function_set *set, const struct thread *thread)
{
	struct kept_text *tid = find_id(set, thread->tid),
			 *pid = find_id(set, thread->process->pid);

	if (!pid->process) {
		pid->process = memory_copy(thread->process, sizeof(struct process));
		pid->process->name = function_set_keep_text(set, thread->process->name);
		pid->process->command_line =
			function_set_keep_text(set, thread->process->command_line);
	}
	if (!tid->thread) {
		tid->thread = memory_new(struct thread);
		*tid->thread = (struct thread){ .tid = thread->tid,
						.process = pid->process,
						.name = function_set_keep_text(set, thread->name) };
	}
	return tid->thread;
}

void function_set_change_trace(struct function_set *set)
{
	array_free(&set->known);
}

static void free_text(struct kept_text *kept)
{
	free(kept->image);
	free(kept->function);
	free(kept->thread);
	free(kept->process);
	free(kept);
}

void function_set_free(struct function_set *set)
{
	array_free(&set->functions);
	array_free(&set->images);
	array_free(&set->known);
	hash_free(set->texts, free_text);
}
