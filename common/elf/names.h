/* SPDX-License-Identifier: BSD-2-Clause */
/* Function names as people read and type them. Any thread may call these. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct binary;

/* Returns the name, demangled if it is C++ or Rust, and safe to print. The caller frees it. */
char *name_demangle(const char *name);

/*
 * Whether `typed` is the demangled name, with or without its parameter list, and with any list of
 * template arguments given, empty or left out: "Codec::parse" matches "Codec<int>::parse(char*)".
 * A whole clone of a function, such as "f.isra.0", matches "f" too. A part that was split off, such
 * as "f.part.0" or "f.cold", does not.
 */
bool name_matches(const char *demangled, const char *typed);

/* As name_matches, but "f.part.0" matches "f" too. Both names may also be mangled. */
bool name_is_entry_of(const char *name, const char *typed);

/* The length of the name without clone suffix, parameters, template arguments and ABI tag. */
size_t name_bare_length(const char *demangled);

/* The same for its classes' template arguments too, as a copy that the caller frees. */
char *name_without_arguments(const char *demangled, bool *is_template);

/*
 * A clone is a specialised copy or a part of a function that the compiler made, such as "f.isra.0"
 * or "f.cold". The latter is a cold part too. `name` may be mangled or demangled.
 */
bool name_is_clone(const char *name);

/* The length of the name without those additions. Rust's names have dots of their own. */
size_t name_unclone_length(const char *name);
bool name_is_cold_part(const char *name);

/*
 * Whether it is the body of a function without its first tests, such as "f.part.0". The function
 * passes its calls on to that, and so do callers into which those tests were inlined.
 */
bool name_is_part(const char *name);

/*
 * Up to three of the binaries' function names that are close to `typed`, as "a, b or c", or NULL if
 * none is. The caller frees the text.
 */
char *name_suggestions(struct binary *const *binaries, size_t count, const char *typed);
