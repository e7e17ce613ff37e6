// SPDX-License-Identifier: BSD-2-Clause
/* What the tallies do once for each function or span, rather than for each call. */
#include "decode/flow/workers/tallies.h"

void tallies_free(struct tallies *tallies)
{
	array_free(&tallies->by_function);
	array_free(&tallies->called);
	array_free(&tallies->paths);
}

void tallies_add_function(struct tallies *tallies, const struct function *function)
{
	while (tallies->by_function.count <= function->index)
		array_push(&tallies->by_function, (struct tally){ 0 });
	tallies_of(tallies, function)->sum.function = function;
	array_push(&tallies->called, function->index);
}

void tallies_take(struct tallies *tallies, struct call_spans *spans)
{
	array_for_each(index, &tallies->called) {
		struct tally *tally = &tallies->by_function.items[*index];

		if (spans)
			array_push(&spans->functions, tally->sum);
		if (spans && tally->instant_calls)
			array_push(&spans->durations,
				   (struct call_duration){ 0, *index, tally->instant_calls });
		*tally = (struct tally){ 0 };
	}
	if (spans)
		array_append(&spans->paths, tallies->paths.items, tallies->paths.count);
	tallies->called.count = tallies->paths.count = 0;
}
