/* SPDX-License-Identifier: BSD-2-Clause */
/* The functions that a spec stands for in one file. Nothing here logs. */
#pragma once

#include "loader/processes/function_lookup.h"
#include "loader/processes/function_spec.h"

/* One function of the source: its clones and parts, or all the instantiations of a template. */
struct found_function {
	char *name; /* demangled; without arguments if it has several instantiations */
	struct function_matches matches; /* not empty */
	struct symbol *nameless; /* owns the symbol in `matches`, if the file has none for it */
};

/* Sorted by name. The symbols last as long as both the list and the binary. */
struct found_functions {
	struct found_function *items;
	size_t count, capacity;
};

/*
 * Searches the file at `path`, which function_spec_searches has accepted. A name that is no glob
 * finds several functions only if it is overloaded. A glob is compared with the name up to its
 * parameters, unless it has parentheses itself, and passes over IFUNCs. A USDT spec finds nothing.
 */
struct found_functions function_search(struct binary *binary, const char *path,
				       const struct function_spec *spec);

void found_functions_free(struct found_functions *found);

/* Whether a function's name, as the file has it, is one that the name or glob of `spec` means. */
bool function_search_matches(const struct function_spec *spec, const char *name);

/* For a SPEC_ADDRESS: returns 0 if a function begins there, and otherwise says what is there. */
int function_search_check_address(struct binary *binary, const char *path,
				  const struct function_spec *spec, struct failure *failure);

/* The demangled name, without what the compiler has added to a clone's. The caller frees it. */
char *function_whole_name(const char *name);
