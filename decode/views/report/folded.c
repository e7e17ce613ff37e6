// SPDX-License-Identifier: BSD-2-Clause
/*
 * The `folded` report: a line "thread;caller;callee WEIGHT" for each call path, as flamegraph.pl
 * and speedscope read them.
 */
#include <inttypes.h>

#include "common/log.h"
#include "decode/views/report/profile.h"

/* A semicolon in a name would split the frame in two. */
static void print_label(FILE *out, const struct function *function)
{
	char *label = function_label(function);

	for (const char *name = label; *name; name++) {
		if (*name == ';')
			fputs("\\x3b", out);
		else
			putc_unlocked(*name, out);
	}
	free(label);
}

/* The format has no place for a remark, so this goes to standard error. */
static void mention_missing_stacks(const struct profile *profile)
{
	char *waits = profile_describe_waits(profile);

	if (waits && (profile->switch_loss_ns ||
		      cost_weight(&profile->waits.without_stack, profile->weight)))
		log_info("%s", waits);
	free(waits);
}

static void print_folded(const struct view *view, struct profile *profile)
{
	const struct call_tree *tree = profile->tree;
	const struct function *path[CALL_TREE_MAX_DEPTH];
	/* Other tools count samples in this format, so do the same where that is possible. */
	bool in_samples = !profile->from_calls && profile->weight == WEIGHT_RUNNING;
	uint64_t unit = in_samples && profile->sample_period_ns ? profile->sample_period_ns : 1;

	mention_missing_stacks(profile);
	for (uint32_t node = call_tree_next(tree, 0); node; node = call_tree_next(tree, node)) {
		uint64_t weight = cost_weight(&tree->nodes.items[node].self, profile->weight);
		size_t depth = weight ? call_tree_path(tree, node, path) : 0;

		for (size_t i = 0; i < depth; i++) {
			print_label(view->out, path[i]);
			if (i + 1 < depth)
				fputc(';', view->out);
			else
				fprintf(view->out, " %" PRIu64 "\n", weight / unit);
		}
	}
}

int view_folded(const struct view *view)
{
	return profile_show(view, PROFILE_WITH_TREE, print_folded);
}
