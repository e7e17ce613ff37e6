/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Go's table of functions (.gopclntab), which its runtime needs and so no stripping removes. It has
 * names, lines, inlined calls and frame sizes. This reads the two formats of 64-bit programs since
 * Go 1.18. Damage makes a look-up find nothing. Texts point into the image.
 */
#pragma once

#include "common/go/image.h"

#define GO_FIRST_RELEASE 18 /* of Go 1 */
#define GO_LAST_RELEASE 26

struct go_table {
	struct go_image image;
	char version[32]; /* such as "go1.22.3"; "" if the program does not say */
	/*
	 * Whether that is a release whose runtime is known. Of a later one only names and frame
	 * sizes are read, for which the table states its format itself.
	 */
	bool is_known;
	size_t function_count; /* 0 if there is no table that can be read */

	/* The rest is for this folder. */
	uint8_t code_unit; /* the bytes in which ranges of code are counted */
	long release; /* of Go 1, or 0 */
	const struct go_format *format;
	struct go_bytes names, unit_files, files, values, functions;
	uint64_t text; /* the address from which the functions' count */
	uint64_t function_data; /* the address from which their trees of inlined calls count */
	uint64_t types, types_end; /* the addresses of the descriptions of types */
};

struct go_function {
	const char *name;
	uint64_t begin, end; /* `end` is after the padding that follows the code */
	bool is_outermost; /* nothing calls it */
	bool writes_sp; /* it sets the stack pointer to more than its frame size explains */
	struct go_bytes record; /* its runtime._func */
};

/* A line of source, in the function of that name. */
struct go_place {
	const char *function, *file;
	uint32_t line;
};

/* Fills in the rest of a zeroed table that has its `image`. `build_info` is .go.buildinfo. */
void go_table_read(struct go_table *table, struct go_bytes build_info);

/* These return false if there is no such function. Indices go by address. */
bool go_function_of_index(const struct go_table *table, size_t index, struct go_function *function);
bool go_function_at(const struct go_table *table, uint64_t address, struct go_function *function);
bool go_function_named(const struct go_table *table, const char *name,
		       struct go_function *function);

/* The function's code, without the padding after it. */
struct go_bytes go_function_code(const struct go_table *table, const struct go_function *function);

/* How far the stack pointer is below the return address at `address`, or -1 if that is unknown. */
int32_t go_frame_bytes(const struct go_table *table, const struct go_function *function,
		       uint64_t address);

/*
 * Stores the line of `address`, and then that of each call which is inlined there, innermost first.
 * The last is in the function that holds the code. Returns how many it stored.
 */
size_t go_places_at(const struct go_table *table, uint64_t address, struct go_place *places,
		    size_t capacity);

/* Whether some function has a call of the one with this name inlined. */
bool go_is_inlined_anywhere(const struct go_table *table, const char *name);
