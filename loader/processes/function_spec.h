/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What a user types to choose code: NAME, GLOB, MODULE+0xADDRESS or usdt:PROVIDER:NAME. All but the
 * address may end in @LIBRARY, and @LIBRARY alone is each of its functions. Nothing here logs.
 */
#pragma once

#include "common/failure.h"
#include "loader/processes/code_files.h"

enum spec_kind {
	SPEC_NAME,
	SPEC_GLOB,
	SPEC_ADDRESS,
	SPEC_USDT
};

/* It owns its texts. */
struct function_spec {
	enum spec_kind kind;
	char *name; /* as typed, without @LIBRARY */
	char *pattern; /* for fnmatch: of a glob, or of a USDT probe's "PROVIDER:NAME"; else NULL */
	bool has_wildcards;
	char *library; /* LIBRARY or MODULE; NULL if any file will do */
	uint64_t address; /* the file's own */
	ARRAY(char *) link_targets; /* the paths to which links named `library` lead */
};

/*
 * `*`, `?` and `[a-z]` are wildcards, except where they belong to a name: in "f(char*)",
 * "operator*" or Go's "(*Server).Run". "f(*)" and "Codec<*>" are globs. Returns 0, or -EINVAL with
 * nothing to free.
 */
int function_spec_parse(const char *text, struct function_spec *spec, struct failure *failure);

/* The length of the first spec in a list. Commas separate them, except as in "f(int, char)". */
size_t function_spec_length(const char *list);

/* Accepts a zeroed one. */
void function_spec_free(struct function_spec *spec);

/*
 * Lets LIBRARY be a symbolic link, as redis-server is. It is looked for as process `pid` sees it:
 * beside its `files`, in its current folder, on the PATH and among the libraries.
 */
void function_spec_resolve_links(struct function_spec *spec, uint32_t pid,
				 const struct code_files *files);

/* Whether the spec means code in the file at `path`. */
bool function_spec_searches(const struct function_spec *spec, const char *path);
