// SPDX-License-Identifier: BSD-2-Clause
/*
 * The `pprof` report: pprof's profile.proto, which the output stream compresses. Each call path
 * with a cost of its own is one sample, with a value for each weight, and its thread as a label.
 */
#include "decode/views/report/profile.h"
#include "decode/views/shared/protobuf.h"

/* Field numbers of profile.proto. */
enum {
	PROFILE_SAMPLE_TYPE = 1,
	PROFILE_SAMPLE = 2,
	PROFILE_MAPPING = 3,
	PROFILE_LOCATION = 4,
	PROFILE_FUNCTION = 5,
	PROFILE_STRING = 6,
	PROFILE_COMMENT = 13,
	PROFILE_DEFAULT_TYPE = 14,
	TYPE_NAME = 1,
	TYPE_UNIT = 2,
	SAMPLE_LOCATIONS = 1,
	SAMPLE_VALUES = 2,
	SAMPLE_LABEL = 3,
	LABEL_KEY = 1,
	LABEL_TEXT = 2,
	ANY_ID = 1,
	MAPPING_FILE = 5,
	MAPPING_HAS_FUNCTIONS = 7,
	MAPPING_HAS_FILES = 8,
	MAPPING_HAS_LINES = 9,
	MAPPING_HAS_INLINED = 10,
	LOCATION_MAPPING = 2,
	LOCATION_LINE = 4,
	LINE_FUNCTION = 1,
	LINE_NUMBER = 2,
	FUNCTION_NAME = 2,
	FUNCTION_FILE = 4,
};

struct encoder {
	const struct profile *profile;
	struct protobuf out;
	uint64_t string_count;
	/* Indexes in the string table: of the word "thread", and of the current thread's name. */
	uint64_t thread_key, thread_name;
	struct function_map function_ids;
	uint32_t function_count;
	bool has_lines; /* and inlined frames */
	enum weight first_weight, last_weight; /* a sample has a value for each of this range */
	bool *has_mapping; /* by image index */
};

/*
 * Appends to the string table, and returns the index. A message's fields may come in any order, so
 * strings are added as they are needed, but never inside a nested message.
 */
static uint64_t add_string(struct encoder *encoder, const char *text)
{
	protobuf_text(&encoder->out, PROFILE_STRING, text);
	return encoder->string_count++;
}

/* Says what each of a sample's values means, and which pprof shows by default. */
static void add_types(struct encoder *encoder)
{
	struct protobuf *out = &encoder->out;

	for (enum weight weight = encoder->first_weight; weight <= encoder->last_weight; weight++) {
		uint64_t name = add_string(encoder, weight == WEIGHT_EVENTS ?
							    encoder->profile->event->name :
							    report_weight_names[weight]);
		uint64_t unit =
			add_string(encoder, weight_is_time(weight) ? "nanoseconds" : "count");

		PROTOBUF_NUMBERS(out, PROFILE_SAMPLE_TYPE, { TYPE_NAME, name },
				 { TYPE_UNIT, unit });
		if (weight == encoder->profile->weight)
			protobuf_number(out, PROFILE_DEFAULT_TYPE, name);
	}
}

/* Defines the image's mapping unless that is done. Returns its id, or 0 for no image. */
static uint64_t add_mapping(struct encoder *encoder, const struct image *image)
{
	struct protobuf *out = &encoder->out;

	if (image && !encoder->has_mapping[image->index]) {
		uint64_t file = add_string(encoder, image->name);
		bool has_lines = encoder->has_lines;

		PROTOBUF_NUMBERS(out, PROFILE_MAPPING, { ANY_ID, image->index + 1 },
				 { MAPPING_FILE, file }, { MAPPING_HAS_FUNCTIONS, true },
				 { MAPPING_HAS_FILES, has_lines }, { MAPPING_HAS_LINES, has_lines },
				 { MAPPING_HAS_INLINED, has_lines });
		encoder->has_mapping[image->index] = true;
	}
	return image ? image->index + 1 : 0;
}

/* Whether the node is inlined into its parent. With --function, that may be the thread instead. */
static bool is_in_caller(const struct call_node *nodes, const struct call_node *node)
{
	return node->function->is_inlined && nodes[node->parent].parent;
}

/*
 * A location is a frame of the machine, with a line for each function that is inlined there. So an
 * inlined node has one of its own, with an odd id, while other nodes share their function's.
 */
static uint64_t location_id(struct encoder *encoder, const struct call_node *node)
{
	const struct call_node *nodes = encoder->profile->tree->nodes.items;

	if (node->function->is_inlined)
		return 2 * (uint64_t)(node - nodes) + 1;
	return 2ULL * *function_map_at(&encoder->function_ids, node->function);
}

static void add_location(struct encoder *encoder, const struct call_node *node)
{
	const struct call_node *nodes = encoder->profile->tree->nodes.items;
	uint64_t mapping = add_mapping(encoder, node->function->image);
	struct protobuf *out = &encoder->out;
	size_t start = protobuf_begin(out, PROFILE_LOCATION);

	protobuf_number(out, ANY_ID, location_id(encoder, node));
	protobuf_number(out, LOCATION_MAPPING, mapping);
	for (;; node = &nodes[node->parent]) {
		PROTOBUF_NUMBERS(
			out, LOCATION_LINE,
			{ LINE_FUNCTION, *function_map_at(&encoder->function_ids, node->function) },
			{ LINE_NUMBER, node->function->source_line });
		if (!is_in_caller(nodes, node))
			break;
	}
	protobuf_end(out, start);
}

/* Defines the node's function and location, unless that is done. */
static void add_frame(struct encoder *encoder, const struct call_node *node)
{
	const struct function *function = node->function;
	uint32_t *id = function_map_at(&encoder->function_ids, function);
	bool is_new = !*id;

	if (is_new) {
		uint64_t name = add_string(encoder, function->name);
		uint64_t file =
			function->source_file ? add_string(encoder, function->source_file) : 0;

		*id = ++encoder->function_count;
		PROTOBUF_NUMBERS(&encoder->out, PROFILE_FUNCTION, { ANY_ID, *id },
				 { FUNCTION_NAME, name }, { FUNCTION_FILE, file });
	}
	if (is_new || function->is_inlined)
		add_location(encoder, node);
}

/* Locations go innermost first. The root's child is the thread, which is no location. */
static void add_sample(struct encoder *encoder, const struct call_node *node)
{
	const struct call_node *nodes = encoder->profile->tree->nodes.items;
	struct protobuf *out = &encoder->out;
	size_t sample = protobuf_begin(out, PROFILE_SAMPLE);
	size_t part = protobuf_begin(out, SAMPLE_LOCATIONS);

	for (const struct call_node *at = node; at->parent; at = &nodes[at->parent]) {
		protobuf_varint(out, location_id(encoder, at));
		while (is_in_caller(nodes, at))
			at = &nodes[at->parent];
	}
	protobuf_end(out, part);
	part = protobuf_begin(out, SAMPLE_VALUES);
	for (enum weight weight = encoder->first_weight; weight <= encoder->last_weight; weight++)
		protobuf_varint(out, cost_weight(&node->self, weight));
	protobuf_end(out, part);
	PROTOBUF_NUMBERS(out, SAMPLE_LABEL, { LABEL_KEY, encoder->thread_key },
			 { LABEL_TEXT, encoder->thread_name });
	protobuf_end(out, sample);
}

static void flush(struct protobuf *out, FILE *file)
{
	fwrite(out->items, 1, out->count, file);
	out->count = 0;
}

static void write_pprof(const struct view *view, struct profile *profile)
{
	const struct call_tree *tree = profile->tree;
	size_t image_count =
		profile->kept ? profile->kept->images.count : view->trace->images.count;
	/* A weight that the input cannot give must not show as 0. */
	bool has_only_one = profile->event && (profile->lacks_running || profile->lacks_waits);
	struct encoder encoder = {
		.profile = profile,
		.has_lines = view->selection->frames == FRAMES_LINES,
		.first_weight = has_only_one ? profile->weight : WEIGHT_RUNNING,
		.last_weight = has_only_one			 ? profile->weight :
			       profile_has_instructions(profile) ? WEIGHT_INSTRUCTIONS :
								   WEIGHT_ELAPSED,
		.has_mapping = memory_zeroed(image_count, sizeof(bool)),
	};
	char *waits = profile_describe_waits(profile);

	/* The format requires string 0 to be empty. */
	add_string(&encoder, "");
	encoder.thread_key = add_string(&encoder, "thread");
	if (view_is_stepped(view))
		protobuf_number(&encoder.out, PROFILE_COMMENT,
				add_string(&encoder, STEPPED_NOTICE));
	if (waits)
		protobuf_number(&encoder.out, PROFILE_COMMENT, add_string(&encoder, waits));
	free(waits);
	add_types(&encoder);
	flush(&encoder.out, view->out);
	for (uint32_t at = call_tree_next(tree, 0); at; at = call_tree_next(tree, at)) {
		const struct call_node *node = &tree->nodes.items[at];

		if (node->parent)
			add_frame(&encoder, node);
		else
			encoder.thread_name = add_string(&encoder, node->function->name);
		if (node->self.elapsed_ns || node->self.instructions)
			add_sample(&encoder, node);
		flush(&encoder.out, view->out);
	}
	array_free(&encoder.out);
	array_free(&encoder.function_ids);
	free(encoder.has_mapping);
}

int view_pprof(const struct view *view)
{
	struct selection selection = *view->selection;
	struct view with_lines = *view;

	/* pprof itself joins the lines of a function, unless it is asked for them. */
	if (selection.frames == FRAMES_INLINED)
		selection.frames = FRAMES_LINES;
	with_lines.selection = &selection;
	return profile_show(&with_lines, PROFILE_WITH_TREE, write_pprof);
}
