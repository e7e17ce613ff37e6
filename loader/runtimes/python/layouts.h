/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Where each version of CPython keeps things, in 64-bit programs. tests/cli/python.bats compares
 * every number with the interpreters' own headers.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "include/cpython.h"

#define PYTHON_FIRST_MINOR 11
#define PYTHON_LAST_MINOR 14

/* Offsets and flags that are the same in each of these versions. */
#define PYTHON_TYPE_BASIC_SIZE 32
#define PYTHON_TYPE_FLAGS 168
#define PYTHON_FLAG_INLINE_VALUES 4
#define PYTHON_OBJECT_DICT (-24)
#define PYTHON_OBJECT_VALUES (-32) /* only in 3.11 */
#define PYTHON_DICT_KEYS 32
#define PYTHON_DICT_VALUES 40
#define PYTHON_KEYS_INDEX_BITS 9
#define PYTHON_KEYS_KIND 10
#define PYTHON_KEYS_COUNT 24
#define PYTHON_KEYS_INDICES 32
#define PYTHON_INTEGER_DIGITS 24
#define PYTHON_DIGIT_BITS 30

struct python_version {
	uint8_t minor;
	struct python_layout layout;
	uint16_t type_shared_keys, values_items; /* for an object's attributes */
};

/* The version 3.`minor`, or NULL if it is unknown. */
const struct python_version *python_version_of(unsigned int minor);

/*
 * From 3.13, _PyRuntime begins with a _Py_DebugOffsets, and only that holds for a given release.
 * Takes from it the offsets in the larger structs. Returns false if it is none, or if it describes
 * a build that we cannot read. For older versions it does nothing, and returns true.
 */
bool python_version_adjust(struct python_version *version, const uint8_t *runtime, size_t size);
