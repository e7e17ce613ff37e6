// SPDX-License-Identifier: BSD-2-Clause
/* Parses the list of --calls. */
#include "loader/calls/options.h"

#include <ctype.h>
#include <errno.h>

#define EXAMPLES "give functions such as parse,'db_*',@libz, or auto"

static int add_item(const char *text, struct calls_options *options, struct failure *failure)
{
	struct function_spec spec;

	if (!*text)
		return failure_set(failure, -EINVAL, EXAMPLES, "--calls has an empty name");
	if (!strcmp(text, "auto")) {
		options->is_auto = true;
		return 0;
	}
	if (function_spec_parse(text, &spec, failure))
		return -EINVAL;
	array_push(&options->specs, spec);
	if (spec.kind == SPEC_USDT)
		return failure_set(failure, -EINVAL, EXAMPLES,
				   "--calls times functions, and a USDT probe is none");
	return 0;
}

int calls_options_parse(const char *list, struct calls_options *options, struct failure *failure)
{
	for (;; list++) {
		size_t length, trimmed;
		char *item;
		int error;

		while (isspace((unsigned char)*list))
			list++;
		length = trimmed = function_spec_length(list);
		while (trimmed && isspace((unsigned char)list[trimmed - 1]))
			trimmed--;
		item = memory_printf("%.*s", (int)trimmed, list);
		error = add_item(item, options, failure);
		free(item);
		list += length;
		if (error || !*list)
			return error;
	}
}

void calls_options_free(struct calls_options *options)
{
	array_for_each(spec, &options->specs)
		function_spec_free(spec);
	array_free(&options->specs);
}
