// SPDX-License-Identifier: BSD-2-Clause
/* Splits a spec into its parts, and turns its wildcards into a pattern for fnmatch. */
#include "loader/processes/function_spec.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <strings.h>

#include "common/parse.h"

#define USDT_PREFIX "usdt:"
#define SET_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-!^"
#define FORMS "give NAME, NAME@LIBRARY, a glob, MODULE+0xADDRESS or usdt:PROVIDER:NAME"

static char *trimmed_copy(const char *begin, const char *end)
{
	while (begin < end && isspace((unsigned char)*begin))
		begin++;
	while (begin < end && isspace((unsigned char)end[-1]))
		end--;
	return memory_printf("%.*s", (int)(end - begin), begin);
}

/* How many brackets are open after `character`. */
static size_t depth_after(size_t depth, char character)
{
	return strchr("(<[", character) ? depth + 1 : depth - (depth && strchr(")>]", character));
}

/* The length of the wildcard at `at`, which lies inside `depth` pairs of brackets; or 0. */
static size_t wildcard_length(const char *name, const char *at, size_t depth)
{
	size_t set = *at == '[' ? strspn(at + 1, SET_CHARACTERS) : 0;

	if (at - name >= 8 && !strncmp(at - 8, "operator", 8))
		return 0;
	if (depth)
		return depth == 1 && (!strncmp(at - 1, "(*)", 3) || !strncmp(at - 1, "<*>", 3));
	if (set && at[1 + set] == ']')
		return set + 2;
	return *at == '*' || *at == '?';
}

/* Escapes whatever is no wildcard. In a USDT probe's name, DTrace writes "__" as a dash. */
static void make_pattern(struct function_spec *spec, const char *name)
{
	char *out = spec->pattern = memory_zeroed(2 * strlen(name) + 1, 1);
	const char *dashes = spec->kind == SPEC_USDT ? strrchr(name, ':') : NULL;
	size_t depth = 0, length;

	for (const char *at = name; *at; at += length ?: 1) {
		length = wildcard_length(name, at, depth);
		spec->has_wildcards |= length;
		if (length) {
			out = mempcpy(out, at, length);
			continue;
		}
		depth = depth_after(depth, *at);
		if (strchr("*?[\\", *at))
			*out++ = '\\';
		if (dashes && at > dashes && *at == '-')
			out = mempcpy(out, "__", 2);
		else
			*out++ = *at;
	}
}

/* The provider may be left out, and the file may come first, as bpftrace has it. */
static int parse_usdt(struct function_spec *spec, struct failure *failure)
{
	const char *rest = spec->name + strlen(USDT_PREFIX), *colon = strchr(rest, ':');
	char *whole;

	spec->kind = SPEC_USDT;
	if (colon && !spec->library &&
	    (strchr(colon + 1, ':') || memchr(rest, '/', (size_t)(colon - rest)))) {
		spec->library = colon > rest ? trimmed_copy(rest, colon) : NULL;
		rest = colon + 1;
		colon = strchr(rest, ':');
	}
	if (!*rest || (colon && (!colon[1] || strchr(colon + 1, ':'))))
		return failure_set(failure, -EINVAL,
				   "write usdt:PROVIDER:NAME, as 'iptbpf list' shows it",
				   "'%.200s' names no USDT probe", spec->name);
	whole = memory_printf("%s%s", !colon ? "*:" : colon == rest ? "*" : "", rest);
	make_pattern(spec, whole);
	spec->has_wildcards = strpbrk(rest, "*?[");
	free(whole);
	return 0;
}

/* A module's name may have a plus of its own, as libstdc++ does. */
static int parse_address(struct function_spec *spec, const char *plus, struct failure *failure)
{
	spec->kind = SPEC_ADDRESS;
	if (plus == spec->name || parse_number(plus + 1, &spec->address))
		return failure_set(failure, -EINVAL, "write MODULE+0xADDRESS, as reports print it",
				   "'%.200s' is no address", spec->name);
	if (!spec->library)
		spec->library = trimmed_copy(spec->name, plus);
	return 0;
}

static int parse_name(struct function_spec *spec, struct failure *failure)
{
	const char *plus = strrchr(spec->name, '+');

	if (!strncasecmp(spec->name, USDT_PREFIX, strlen(USDT_PREFIX)))
		return parse_usdt(spec, failure);
	if (plus && !strncasecmp(plus + 1 + strspn(plus + 1, " "), "0x", 2))
		return parse_address(spec, plus, failure);
	if (!strncasecmp(spec->name, "0x", 2))
		return failure_set(failure, -EINVAL, "write MODULE+0xADDRESS, as reports print it",
				   "the address '%.200s' lacks its module", spec->name);
	if (!fnmatch("@([uk]?(ret)probe|tracepoint):[!:]*", spec->name, FNM_EXTMATCH))
		return failure_set(failure, -EINVAL, FORMS, "'%.200s' is in bpftrace's form",
				   spec->name);
	make_pattern(spec, spec->name);
	spec->kind = spec->has_wildcards ? SPEC_GLOB : SPEC_NAME;
	if (!spec->has_wildcards) {
		free(spec->pattern);
		spec->pattern = NULL;
	}
	return 0;
}

int function_spec_parse(const char *text, struct function_spec *spec, struct failure *failure)
{
	const char *at = strchrnul(text, '@');
	int error;

	*spec = (struct function_spec){ .name = trimmed_copy(text, at) };
	if (*at)
		spec->library = trimmed_copy(at + 1, strchr(at, '\0'));
	if (spec->library && !*spec->name) {
		free(spec->name);
		spec->name = memory_string("*");
	}
	if (!*spec->name || (spec->library && !*spec->library))
		error = failure_set(failure, -EINVAL, FORMS, "'%.200s' lacks a name", text);
	else
		error = parse_name(spec, failure);
	if (error)
		function_spec_free(spec);
	return error;
}

size_t function_spec_length(const char *list)
{
	const char *at = list;

	for (size_t depth = 0; *at && (depth || *at != ','); at++) {
		if (!strncmp(at, "operator", 8) && at[8] && strchr("<>-,", at[8]))
			at += 8 + strspn(at + 9, "<>=");
		else
			depth = depth_after(depth, *at);
	}
	return (size_t)(at - list);
}

void function_spec_free(struct function_spec *spec)
{
	array_for_each(path, &spec->link_targets)
		free(*path);
	array_free(&spec->link_targets);
	free(spec->name);
	free(spec->pattern);
	free(spec->library);
	*spec = (struct function_spec){ 0 };
}

bool function_spec_searches(const struct function_spec *spec, const char *path)
{
	/* The dynamic linker's private copies of libc's functions would make their names ambiguous.
	 */
	if (!spec->library)
		return spec->kind == SPEC_USDT || !strstr(path, "/ld-linux");
	array_for_each(target, &spec->link_targets)
		if (!strcmp(*target, path))
			return true;
	return code_file_is_named(path, spec->library);
}
