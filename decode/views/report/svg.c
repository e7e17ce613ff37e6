// SPDX-License-Identifier: BSD-2-Clause
/* The `svg` report: a flame graph in which a frame's width is its path's total weight. */
#include "decode/views/report/profile.h"
#include "decode/views/shared/flame_graph.h"

#define MISSING_CALLERS_COLOUR 0xc9b8d8

/* The hue tells the kind of code or of time, and the shade tells neighbours apart. */
static uint32_t colour_of(const void *context, uint32_t node)
{
	const struct profile *profile = context;
	const struct function *function = profile->tree->nodes.items[node].function;
	unsigned int hash = 0, shade, tint;

	if (function == &sampled_stack_missing_callers)
		return MISSING_CALLERS_COLOUR;
	if (!function || function->index == SYNTHETIC_FUNCTION)
		return FLAME_GRAPH_GREY;
	for (const char *at = function->name; *at; at++)
		hash = (hash ^ (unsigned char)*at) * 16777619;
	shade = hash % 64;
	tint = hash / 64 % 32;
	if (function->image && function->image->is_kernel)
		return flame_graph_rgb(130 + shade, 200 + tint, 150);
	if (profile->weight == WEIGHT_BLOCKED || profile->weight == WEIGHT_RUNNABLE)
		return flame_graph_rgb(120 + tint, 160 + shade, 245);
	return flame_graph_rgb(250, 140 + shade * 5 / 4, 80 + tint);
}

static double weight_of(const void *context, uint32_t node)
{
	const struct profile *profile = context;

	return (double)cost_weight(&profile->tree->totals[node], profile->weight);
}

static struct short_text amount(const struct profile *profile, uint32_t node)
{
	uint64_t weight = cost_weight(&profile->tree->totals[node], profile->weight);

	return weight_is_time(profile->weight) ? text_duration(weight) : text_count(weight);
}

static void print_share(const void *context, uint32_t node, FILE *out)
{
	fprintf(out, "%s, %.2f%%", amount(context, node).text,
		100 * weight_of(context, node) / weight_of(context, 0));
}

static void print_svg(const struct view *view, struct profile *profile)
{
	char *waits = profile->weight == WEIGHT_RUNNING ? NULL : profile_describe_waits(profile);
	char *title = memory_printf("%s%s%s", view->input_name, profile->event ? ": " : "",
				    profile->event ? profile->event->name : "");
	char *caption =
		memory_printf("Width is %s, %s in all, from %s. Click a frame to zoom.%s%s%s",
			      profile_weight_name(profile).text, amount(profile, 0).text,
			      profile->from_probes ? "the timed calls" :
			      profile->from_calls  ? "the instruction trace" :
						     "sampled stacks",
			      view_is_stepped(view) ? " Note: " STEPPED_NOTICE "." : "",
			      waits ? " " : "", waits ?: "");

	flame_graph_print(view->out, &(struct flame_graph){ .tree = profile->tree,
							    .title = title,
							    .caption = caption,
							    .context = profile,
							    .weight = weight_of,
							    .colour = colour_of,
							    .print_amount = print_share });
	free(caption);
	free(title);
	free(waits);
}

int view_svg(const struct view *view)
{
	return profile_show(view, PROFILE_WITH_TREE, print_svg);
}
