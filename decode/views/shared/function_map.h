/* SPDX-License-Identifier: BSD-2-Clause */
/* A map from functions to numbers. It is an array by function index, for look-ups at every call. */
#pragma once

#include <string.h>

#include "decode/model/trace.h"

/*
 * The index of a function that a view invents, such as a thread's name as the root of a flame
 * graph. All of those share one entry in a map.
 */
#define SYNTHETIC_FUNCTION UINT32_MAX

/* An ARRAY: a zeroed one is empty, and array_free() frees it. */
struct function_map {
	uint32_t *items;
	size_t count, capacity;
};

/* Returns the entry for an index, which is 0 until it is set. It lasts until the next call. */
static inline uint32_t *function_map_at_index(struct function_map *map, uint32_t index)
{
	/* SYNTHETIC_FUNCTION wraps around to position 0. */
	size_t position = (uint32_t)(index + 1);

	if (position >= map->count) {
		array_reserve(map, position + 1);
		memset(map->items + map->count, 0,
		       (map->capacity - map->count) * sizeof(*map->items));
		map->count = map->capacity;
	}
	return &map->items[position];
}

static inline uint32_t *function_map_at(struct function_map *map, const struct function *function)
{
	return function_map_at_index(map, function->index);
}

/* The entry for an index, which is 0 until it is set. It never grows the map. */
static inline uint32_t function_map_get(const struct function_map *map, uint32_t index)
{
	size_t position = (uint32_t)(index + 1);

	return position < map->count ? map->items[position] : 0;
}

/* The name of the file that holds the function. */
static inline const char *function_module(const struct function *function)
{
	return function->image ? function->image->name : "[unknown]";
}

/* "file.c:12" for a function that stands for one line, or else NULL. The caller frees it. */
static inline char *function_line_text(const struct function *function)
{
	const char *file = function->source_file, *slash = file ? strrchr(file, '/') : NULL;

	return file ? memory_printf("%s:%u", slash ? slash + 1 : file, function->source_line) :
		      NULL;
}

/* The name, with the line after it if the function stands for one. The caller frees it. */
static inline char *function_label(const struct function *function)
{
	char *line = function_line_text(function);
	char *label = memory_printf("%s%s%s", function->name, line ? " " : "", line ?: "");

	free(line);
	return label;
}
