/* SPDX-License-Identifier: BSD-2-Clause */
/* Allocation that cannot fail, growable arrays, and small macros that every folder uses. */
#pragma once

#include <stddef.h>
#include <stdlib.h>
#include <string.h>

/* A page of x86-64, and the least of any architecture. common/pages.h has this machine's own. */
#define PAGE_BYTES 4096UL

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define container_of(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

/*
 * As calloc, reallocarray, a copy, strdup and asprintf; the caller frees the result with free().
 * When memory runs out, they end the program with a message, as uthash does. What a recording has
 * written by then stays readable. Check a size that comes from a file before asking for it.
 */
void *memory_zeroed(size_t count, size_t size) __attribute__((returns_nonnull));
void *memory_resize(void *old, size_t count, size_t size) __attribute__((returns_nonnull));
void *memory_copy(const void *data, size_t size) __attribute__((returns_nonnull));
char *memory_string(const char *text) __attribute__((returns_nonnull));
char *memory_printf(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));

/* Returns `memory`, the result of some library's allocator. Ends the program if it is NULL. */
void *memory_checked(void *memory) __attribute__((returns_nonnull));

/* Sets a function that runs when memory runs out, before the message. It must not allocate. */
void memory_on_exhaustion(void (*handler)(void));

/* One zeroed object. */
#define memory_new(type) ((type *)memory_zeroed(1, sizeof(type)))

/*
 * A growable array. A zeroed one is empty, and growing it moves its items. The macros below take a
 * pointer to any struct with these three fields, and may evaluate their arguments many times.
 */
#define ARRAY(type)                     \
	struct {                        \
		type *items;            \
		size_t count, capacity; \
	}

/* Only for array_reserve(). */
void *array_grow(void *items, size_t *capacity, size_t wanted, size_t item_size)
	__attribute__((returns_nonnull));

/* Makes room for `wanted` items in all. */
#define array_reserve(array, wanted)                                                       \
	((void)((wanted) > (array)->capacity &&                                            \
		((array)->items = array_grow((array)->items, &(array)->capacity, (wanted), \
					     sizeof(*(array)->items)))))

/* Adds one item, which may be a compound literal with commas in it. */
#define array_push(array, ...)                     \
	(array_reserve(array, (array)->count + 1), \
	 (void)((array)->items[(array)->count++] = (__VA_ARGS__)))

/* Adds copies of the items at `added`, which must lie outside the array. */
#define array_append(array, added, added_count)                                         \
	((void)((added_count) && (array_reserve(array, (array)->count + (added_count)), \
				  memcpy((array)->items + (array)->count, added,        \
					 (added_count) * sizeof(*(array)->items)),      \
				  (array)->count += (added_count))))

/* Declares `item` as a pointer to each item in turn. The array must not grow meanwhile. */
#define array_for_each(item, array)                                \
	for (__typeof__(*(array)->items) *(item) = (array)->items; \
	     (item) && (item) < (array)->items + (array)->count; (item)++)

#define array_sort(array, compare)                                                         \
	((array)->count ?                                                                  \
		 qsort((array)->items, (array)->count, sizeof(*(array)->items), compare) : \
		 (void)0)

/* Leaves the array empty and usable. What the items point to is not freed. */
#define array_free(array)                             \
	(free((array)->items), (array)->items = NULL, \
	 (void)((array)->count = (array)->capacity = 0))

/* Empties a uthash table whose handle is `hh`, and passes each item to `release`. */
#define hash_free(table, release)                         \
	do {                                              \
		__typeof__(table) item_ = (table), next_; \
                                                          \
		HASH_CLEAR(hh, table);                    \
		for (; item_; item_ = next_) {            \
			next_ = item_->hh.next;           \
			release(item_);                   \
		}                                         \
	} while (0)

/* For qsort: -1, 0 or 1. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
