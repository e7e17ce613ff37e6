// SPDX-License-Identifier: BSD-2-Clause
/* Checks what can be told of --trigger and --until without a look at the target. */
#include "loader/trigger/options.h"

#include <errno.h>

#include "loader/processes/function_spec.h"
#include "loader/trigger/capture.h"

int trigger_options_add(struct trigger_options *options, const char *text, bool is_until,
			struct failure *failure)
{
	struct function_spec spec;

	if (options->spec_count == MAX_TRIGGER_SPECS)
		return failure_set(failure, -EINVAL, "name fewer",
				   "--trigger and --until can be given %d times in all",
				   MAX_TRIGGER_SPECS);
	if (text[function_spec_length(text)])
		return failure_set(failure, -EINVAL, "give the option once for each",
				   "'%.200s' is a list", text);
	if (function_spec_parse(text, &spec, failure))
		return -EINVAL;
	options->specs[options->spec_count++] =
		(struct trigger_text){ text, is_until, .is_usdt = spec.kind == SPEC_USDT };
	options->has_spans |= is_until;
	options->has_usdt |= spec.kind == SPEC_USDT;
	options->has_several |= !is_until && (options->function || spec.has_wildcards);
	if (!is_until && !options->function)
		options->function = text;
	function_spec_free(&spec);
	return 0;
}

/* An --until belongs to the --trigger before it, or else to the first. */
static bool begins_span(const struct trigger_options *options, size_t index)
{
	return (index + 1 < options->spec_count && options->specs[index + 1].is_until) ||
	       (options->specs[index].text == options->function && index);
}

const char *trigger_options_conflict(const struct trigger_options *options)
{
	bool times_calls = options->slower_than_ns || options->stuck_after_ns, has_calls = false;

	if (options->has_spans && !options->function)
		return "--until ends a span; add --trigger for its start";
	for (size_t i = 0; i < options->spec_count; i++) {
		if (options->specs[i].is_until || begins_span(options, i))
			continue;
		if (options->specs[i].is_usdt && times_calls)
			return "a USDT probe is one moment, and has no duration; add --until after it";
		has_calls = true;
	}
	if (options->has_spans && !has_calls && capture_count_results(&options->capture))
		return "a span of --until has no result to capture; leave out 'return'";
	return NULL;
}
