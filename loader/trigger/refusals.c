// SPDX-License-Identifier: BSD-2-Clause
/* A recording that waits for a slip of the finger waits for ever, so a doubtful name is refused. */
#include "loader/trigger/refusals.h"

#include <errno.h>

#include "common/text.h"

#define MAX_LISTED 4 /* candidates in a message */
#define LATER_HINT " For a library that is loaded later, write NAME@LIBRARY"

/* Takes over `list`, which is NULL at first, and `item`, which is the `index`th. */
static char *list_item(char *list, size_t index, char *item)
{
	char *longer = index > MAX_LISTED ? memory_string(list) :
					    memory_printf("%s%s%s", list ?: "", list ? ", " : "",
							  index < MAX_LISTED ? item : "...");

	free(list);
	free(item);
	return longer;
}

static int refuse_ambiguity(const char *name, const struct file_matches *found, size_t count)
{
	bool is_overloaded = false;
	size_t listed = 0;
	char *list = NULL;

	for (size_t i = 0; i < count; i++) {
		is_overloaded |= found[i].matches->functions.count > 1;
		array_for_each(function, &found[i].matches->functions)
			list = list_item(list, listed++,
					 memory_printf("'%s@%s'", function->name,
						       basename(found[i].file->path)));
	}
	if (is_overloaded)
		log_error(
			"'%s' names more than one function; choose among %s, or take all with '%s(*)'",
			name, list, name);
	else
		log_error("'%s' names more than one function; choose among %s", name, list);
	free(list);
	return -EINVAL;
}

int refuse_excess(const struct trigger_spec *spec, const struct file_matches *found, size_t count)
{
	size_t total = 0;

	for (size_t i = 0; i < count; i++)
		total += spec_matches_count(found[i].matches);
	if (spec->typed.kind == SPEC_NAME && total > 1)
		return refuse_ambiguity(spec->typed.name, found, count);
	if (total > MAX_TRIGGERS)
		return log_failure(
			-E2BIG,
			"'%s' matches %s %s, and a trigger takes at most %d; 'iptbpf list' helps to narrow it",
			spec->typed.name, text_count(total).text,
			spec->typed.kind == SPEC_USDT ? "USDT probes" : "functions", MAX_TRIGGERS);
	return 0;
}

/* The probes of the spec's provider, or else those with its name under another. NULL if none. */
static char *suggest_probes(const struct function_spec *typed, const struct code_files *files)
{
	const char *colon = strchr(typed->pattern, ':');
	char *patterns[] = { memory_printf("%.*s:*", (int)(colon - typed->pattern), typed->pattern),
			     memory_printf("*%s", colon) };
	size_t listed = 0;
	char *list = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(patterns); i++) {
		array_for_each(file, files) {
			struct usdt_sites sites = usdt_search(file->binary, patterns[i]);

			array_for_each(site, &sites)
				if (*patterns[0] != '*' && !(list && strstr(list, site->name)))
					list = list_item(list, listed++, memory_string(site->name));
			usdt_sites_free(&sites);
		}
	}
	free(patterns[0]);
	free(patterns[1]);
	return list;
}

static char *suggest(const struct function_spec *typed, const struct code_files *files)
{
	if (typed->kind == SPEC_USDT)
		return suggest_probes(typed, files);
	return typed->kind == SPEC_NAME ?
		       function_lookup_suggest(files->items, files->count, typed->name) :
		       NULL;
}

static int refuse_address(const struct function_spec *typed, const struct code_files *searched,
			  const struct code_files *files)
{
	struct failure failure;

	if (searched->count &&
	    function_search_check_address(searched->items->binary, searched->items->path, typed,
					  &failure))
		return failure_log(&failure, -ENOENT);
	array_for_each(file, files)
		if (function_lookup(file->binary, typed->library).count)
			return log_failure(
				-EINVAL,
				"'%s' is an offset in a function, which is timed from its start; write %s alone",
				typed->name, typed->library);
	return 0;
}

/* `searched` are the files that the spec means. */
static int refuse_name(const struct function_spec *typed, const struct code_files *searched,
		       bool may_load_more)
{
	const char *what = typed->kind == SPEC_USDT ? "USDT probe" : "function";
	const char *remedy = typed->kind == SPEC_USDT ?
				     "'iptbpf list' shows those that there are" :
				     "check the name with 'iptbpf list', or install debug symbols";
	char *similar = suggest(typed, searched);
	int error = -ENOENT;

	if (similar)
		log_error("there is no %s '%s'; did you mean %s?%s", what, typed->name, similar,
			  typed->library || !may_load_more ? "" : LATER_HINT);
	else if (typed->library && searched->count)
		log_error("%s has no %s '%s'; %s", typed->library, what, typed->name, remedy);
	else if (typed->library && !may_load_more)
		log_error("the target has no file '%s', and loads no more; check the name",
			  typed->library);
	else if (!may_load_more)
		log_error("there is no %s '%s', and the target loads no more code; %s", what,
			  typed->name, remedy);
	else
		error = 0;
	if (!error && !typed->library)
		log_notice("there is no %s '%s' yet; waiting for a library or program that has it",
			   what, typed->name);
	free(similar);
	return error;
}

int refuse_absence(const struct trigger_spec *spec, const struct code_files *files,
		   const struct code_files *named, bool may_load_more)
{
	const struct function_spec *typed = &spec->typed;
	struct code_files searched = { 0 }; /* which borrows from the others */
	int error = 0;

	array_for_each(file, files)
		if (function_spec_searches(typed, file->path))
			array_push(&searched, *file);
	/* A path names one file. Under a mere name, the target may yet load another. */
	array_for_each(file, named)
		if (typed->library && strchr(typed->library, '/') &&
		    function_spec_searches(typed, file->path))
			array_push(&searched, *file);
	if (typed->kind == SPEC_ADDRESS)
		error = refuse_address(typed, &searched, files);
	error = error ?: refuse_name(typed, &searched, may_load_more);
	array_free(&searched);
	return error;
}
