/* SPDX-License-Identifier: BSD-2-Clause */
/* Function names as people read and type them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct binary;

/* Demangled if it is C++ or Rust, and printable in any case. The caller frees it. */
char *name_demangle(const char *name);

/* Whether `typed` is the demangled name, with or without its parameter list. */
bool name_matches(const char *demangled, const char *typed);

/* Up to three functions with names close to `typed`, as "a, b or c", or NULL. The caller frees it.
 */
char *name_suggestions(struct binary *const *binaries, size_t count, const char *typed);
