// SPDX-License-Identifier: BSD-2-Clause
/* Collects the symbols that match, and sorts them so that those of one function are neighbours. */
#include "loader/processes/function_search.h"

#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>

#include "common/elf/names.h"

struct matched_symbol {
	const struct symbol *symbol;
	char *name; /* of its function or instantiation */
	char *group; /* the same without arguments, for a template */
};

struct symbol_search {
	const struct function_spec *spec;
	ARRAY(struct matched_symbol) matched;
};

char *function_whole_name(const char *name)
{
	char *symbol = memory_string(name), *demangled;

	symbol[name_unclone_length(symbol)] = '\0';
	demangled = name_demangle(symbol);
	free(symbol);
	return demangled;
}

/* `whole` has template arguments, and may have parameters, which the pattern may leave out. */
static bool matches_arguments(const char *pattern, const char *whole)
{
	char *longer = memory_printf("%s(*", pattern);
	bool matches = !fnmatch(pattern, whole, 0) || !fnmatch(longer, whole, 0);

	free(longer);
	return matches;
}

static bool matches_glob(const char *pattern, const char *name)
{
	bool is_template, matches;
	char *whole = function_whole_name(name);
	char *plain = name_without_arguments(whole, &is_template);

	matches = !fnmatch(pattern, plain, 0) ||
		  (strpbrk(pattern, "(<") && matches_arguments(pattern, whole)) ||
		  (!fnmatch("_[ZR]*", pattern, 0) && !fnmatch(pattern, name, 0));
	free(plain);
	free(whole);
	return matches;
}

bool function_search_matches(const struct function_spec *spec, const char *name)
{
	char *demangled;
	bool matches;

	if (spec->kind == SPEC_GLOB)
		return !name_is_cold_part(name) && matches_glob(spec->pattern, name);
	demangled = name_demangle(name);
	matches = name_is_entry_of(name, spec->name) || name_is_entry_of(demangled, spec->name);
	free(demangled);
	return matches;
}

static void add_if_matching(void *context, const char *name, const struct symbol *function)
{
	struct symbol_search *search = context;
	const struct function_spec *spec = search->spec;
	size_t count = search->matched.count;
	struct matched_symbol matched = { .symbol = function };
	bool is_template;

	if (function->is_plt || (function->is_ifunc && spec->kind == SPEC_GLOB) ||
	    (count && search->matched.items[count - 1].symbol == function) ||
	    !function_search_matches(spec, name))
		return;
	/* The symbol's chosen name is the one that reports give it, whichever alias has matched. */
	matched.name = name_is_clone(spec->name) ? name_demangle(function->name) :
						   function_whole_name(function->name);
	matched.group = name_without_arguments(matched.name, &is_template);
	if (!is_template) {
		free(matched.group);
		matched.group = memory_string(matched.name);
	}
	array_push(&search->matched, matched);
}

static int compare_matched(const void *left, const void *right)
{
	const struct matched_symbol *a = left, *b = right;

	return strcmp(a->group, b->group) ?: COMPARE(a->symbol->address, b->symbol->address);
}

/* Makes one function of the symbols from `first` up to `end`. */
static struct found_function merge(const struct matched_symbol *first,
				   const struct matched_symbol *end)
{
	struct found_function function = { 0 };
	const char *name = first->name;

	for (const struct matched_symbol *matched = first; matched < end; matched++) {
		if (strcmp(matched->name, first->name) != 0)
			name = first->group;
		if (function.matches.count < FUNCTION_LOOKUP_MAX)
			function.matches.items[function.matches.count++] = matched->symbol;
		else
			function.matches.left_out++;
	}
	function.name = memory_string(name);
	return function;
}

static struct found_functions search_names(struct binary *binary, const struct function_spec *spec)
{
	struct symbol_search search = { .spec = spec };
	struct found_functions found = { 0 };

	binary_visit_names(binary, add_if_matching, &search);
	array_sort(&search.matched, compare_matched);
	for (size_t first = 0, end = 0; first < search.matched.count; first = end) {
		const struct matched_symbol *items = search.matched.items;

		while (end < search.matched.count && !strcmp(items[end].group, items[first].group))
			end++;
		array_push(&found, merge(&items[first], &items[end]));
	}
	array_for_each(matched, &search.matched) {
		free(matched->name);
		free(matched->group);
	}
	array_free(&search.matched);
	return found;
}

int function_search_check_address(struct binary *binary, const char *path,
				  const struct function_spec *spec, struct failure *failure)
{
	const struct symbol *symbol = binary_symbol_at(binary, spec->address);
	struct address_range range = { .begin = symbol ? symbol->address : 0 };

	if (!symbol && !binary_nameless_range(binary, spec->address, &range))
		return failure_set(failure, -ENOENT,
				   "take the address from a report of this very build",
				   "%s has no function at 0x%" PRIx64, path, spec->address);
	if (symbol ? symbol->is_plt || name_is_cold_part(symbol->name) :
		     binary_is_cold_part(binary, range.begin))
		return failure_set(failure, -EINVAL, "name its caller in the report",
				   "%s is a stub or a split-off part, and no function", spec->name);
	if (range.begin == spec->address)
		return 0;
	failure_set(failure, 0, "", "%s lies inside a function", spec->name);
	failure_set_remedy(failure, "name its start, %s+0x%" PRIx64, basename(path), range.begin);
	return -EINVAL;
}

static struct found_functions search_address(struct binary *binary, const char *path,
					     const struct function_spec *spec)
{
	const struct symbol *symbol = binary_symbol_at(binary, spec->address);
	struct found_function function = { .matches.count = 1 };
	struct found_functions found = { 0 };
	struct address_range range;
	struct failure failure;

	if (function_search_check_address(binary, path, spec, &failure))
		return found;
	if (symbol) {
		function.name = name_demangle(symbol->name);
	} else {
		binary_nameless_range(binary, spec->address, &range);
		function.name = memory_printf("%s+0x%" PRIx64, basename(path), spec->address);
		symbol = function.nameless = memory_new(struct symbol);
		*function.nameless = (struct symbol){ range.begin, range.end - range.begin,
						      .name = function.name };
	}
	function.matches.items[0] = symbol;
	array_push(&found, function);
	return found;
}

struct found_functions function_search(struct binary *binary, const char *path,
				       const struct function_spec *spec)
{
	switch (spec->kind) {
	case SPEC_NAME:
	case SPEC_GLOB:
		return search_names(binary, spec);
	case SPEC_ADDRESS:
		return search_address(binary, path, spec);
	case SPEC_USDT:
		break;
	}
	return (struct found_functions){ 0 };
}

void found_functions_free(struct found_functions *found)
{
	array_for_each(function, found) {
		free(function->name);
		free(function->nameless);
	}
	array_free(found);
}
