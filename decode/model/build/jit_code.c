// SPDX-License-Identifier: BSD-2-Clause
/*
 * Lays the functions of a jitdump into its process's spaces, as mappings of the dump itself. They
 * have a tree of their own, so that they outlast the compiler's calls of mprotect, for each of
 * which the kernel reports the memory anew.
 *
 * Code at an address that held none before is entered a little early, together with all other such
 * code of that time. So thousands of loads make only a few spaces, and the code is there for PT,
 * whose times trail the truth, and for a compiler that logs a function after it has begun to run.
 */
#include <sys/param.h>

#include "common/bisect.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/text.h"
#include "decode/model/build/internal.h"
#include "decode/model/jit_dump.h"

#define BATCH_NS (10 * NS_PER_MS) /* new code is entered one to two of these early */
#define PLAUSIBLE_NS (60 * NS_PER_S) /* from the mapping of a dump to its first load */

/* One change to the tree. A mapping without an image stands for memory whose code is unknown. */
struct jit_edit {
	uint64_t time_ns;
	size_t order;
	struct mapping mapping;
	bool replaces;
};

typedef ARRAY(struct jit_edit) jit_edits;

/* Turns the changes of one dump into edits. */
struct jit_planner {
	struct trace *trace;
	const struct image *image;
	bool has_times; /* the dump's times can be compared with the trace's */
	struct space state; /* its tree has all edits so far */
	jit_edits edits;
	uint64_t unplaced; /* how many changes were left out for want of times */
};

static int compare_edits(const void *left, const void *right)
{
	const struct jit_edit *a = left, *b = right;

	return COMPARE(a->time_ns, b->time_ns) ?: COMPARE(a->order, b->order);
}

static void plan_edit(struct jit_planner *planner, uint64_t time_ns, struct mapping mapping)
{
	const struct mapping *next = space_next(&planner->state, mapping.start);
	bool replaces = next && next->start < mapping.end;

	if (!planner->has_times && replaces) {
		planner->unplaced += mapping.image != NULL;
		mapping.image = NULL;
	}
	if (!replaces)
		time_ns = (MAX(time_ns / BATCH_NS, 1) - 1) * BATCH_NS;
	if (!planner->has_times || time_ns <= planner->trace->begin_ns)
		time_ns = 0;
	mapping_tree_put(&planner->trace->index->forest, &planner->state, mapping);
	array_push(&planner->edits,
		   (struct jit_edit){ time_ns, planner->edits.count, mapping, replaces });
}

static void plan_change(struct jit_planner *planner, const struct jit_change *change,
			uint64_t time_ns)
{
	struct mapping mapping = { change->address, change->address + change->size, change->offset,
				   planner->image };
	struct mapping left = { change->old_address, change->old_address + change->size, 0, NULL };

	if (!change->offset) {
		const struct mapping *old = space_find(&planner->state, left.start);
		bool is_known = old && old->start == left.start && old->end == left.end;

		mapping.offset = is_known ? old->offset : 0;
		mapping.image = is_known ? old->image : NULL;
		plan_edit(planner, time_ns, left);
	}
	plan_edit(planner, time_ns, mapping);
}

static uint64_t time_of(const struct trace *trace, const struct jit_dump *dump,
			const struct jit_change *change)
{
	return dump->has_tsc ? trace_tsc_to_ns(trace, change->timestamp) : change->timestamp;
}

/* Why the dump's times cannot be compared with the trace's, with the remedy; or NULL. */
static const char *clock_problem(const struct trace_builder *builder, const struct process *process,
				 const struct jit_dump *dump)
{
	const struct trace *trace = builder->trace;
	uint64_t first_ns = time_of(trace, dump, dump->changes.items);

	if (dump->has_tsc && !trace->has_clock)
		return "its times are of the TSC, which the input does not relate to its own; have the compiler use CLOCK_MONOTONIC, and record with perf record -k mono";
	if (!dump->has_tsc && !builder->is_monotonic)
		return "the input's times are not of CLOCK_MONOTONIC; record with perf record -k mono, or with iptbpf";
	if (first_ns + BATCH_NS < process->begin_ns || first_ns > builder->last_ns + PLAUSIBLE_NS)
		return "its times do not fit the process's life; have the compiler use CLOCK_MONOTONIC, outside any time namespace";
	return NULL;
}

/* The edits by time. `tree` is what the process had before them. */
static jit_edits plan_dump(struct trace_builder *builder, const struct process *process,
			   const struct image *image, const struct mapping_node *tree)
{
	const struct jit_dump *dump = image_entry_of(image)->jit_dump;
	const char *problem = dump->changes.count ? clock_problem(builder, process, dump) : NULL;
	struct jit_planner planner = { builder->trace, image, !problem, .state.tree = tree };
	uint64_t time_ns = 0;

	/* Threads take their times before they get to write, but memory is reused in file order. */
	array_for_each(change, &dump->changes) {
		time_ns = MAX(time_ns, time_of(builder->trace, dump, change));
		plan_change(&planner, change, time_ns);
	}
	if (planner.unplaced)
		log_warning("%s: leaving out %s function%s in reused memory, since %s", image->name,
			    text_count(planner.unplaced).text, text_plural(planner.unplaced),
			    problem);
	array_sort(&planner.edits, compare_edits);
	return planner.edits;
}

/* Applies the edits from `*next` on that are due when the space begins. `state` has those before.
 */
static void edit_space(struct trace *trace, struct space *space, struct space *state,
		       const jit_edits *edits, size_t *next)
{
	size_t due = bisect_count(edits, time_ns, MIN(space->begin_ns, trace->end_ns));
	bool replaces = false;

	mapping_forest_freeze(&trace->index->forest);
	for (; *next < due; ++*next) {
		mapping_tree_put(&trace->index->forest, state, edits->items[*next].mapping);
		replaces |= space->begin_ns && edits->items[*next].replaces;
	}
	if (replaces)
		array_push(&trace->jit_replacements, (struct jit_replacement){ space->begin_ns });
	space->replaces |= replaces;
	space->jit_tree = state->tree;
}

/* Divides the spaces of the dump's generation at the edits' times, and gives each part its tree. */
static void apply_edits(struct trace *trace, struct process_entry *process, const jit_edits *edits,
			const struct mapping_node *tree)
{
	__typeof__(process->spaces) spaces = { 0 };
	struct space state = { .tree = tree };
	size_t next = 0;

	array_for_each(old, &process->spaces) {
		struct space part = *old;

		while (old->generation == process->jit_dump_generation) {
			edit_space(trace, &part, &state, edits, &next);
			if (next == edits->count ||
			    edits->items[next].time_ns >= MIN(old->end_ns, trace->end_ns))
				break;
			part.end_ns = edits->items[next].time_ns;
			array_push(&spaces, part);
			part.begin_ns = part.end_ns;
			part.end_ns = old->end_ns;
			part.replaces = false;
		}
		array_push(&spaces, part);
	}
	array_free(&process->spaces);
	process->spaces = spaces;
}

void jit_code_inherit(struct trace *trace, struct process_entry *child)
{
	const struct space *parents =
		trace_space_at(trace, &child->forked_from->process, child->process.begin_ns);

	array_for_each(space, &child->spaces)
		if (!space->generation)
			space->jit_tree = parents->jit_tree;
}

void jit_code_add(struct trace_builder *builder, struct process_entry *process,
		  struct image_entry *entry)
{
	const struct mapping_node *inherited =
		process->jit_dump_generation ? NULL : process->spaces.items[0].jit_tree;
	struct jit_dump *dump = entry->jit_dump = jit_dump_parse(&entry->map);
	jit_edits edits;

	if (dump->problem)
		log_warning(
			"%s: reading only its first %s bytes, since %s; later code has no names, or those of the code that it replaced",
			entry->image.name, text_count(dump->problem_offset).text, dump->problem);
	array_for_each(function, &dump->functions) {
		char *name = jit_dump_text(dump, function->name);

		function->symbol = trace_intern_text(builder->trace, name[0] ? name : "[unnamed]");
		free(name);
	}
	/* The stepper saves the very code that ran, even where the compiler has patched it. */
	if (builder->trace->start.source != SOURCE_STEP) {
		entry->image.bytes = entry->map.bytes;
		entry->image.size = entry->map.size;
	}
	mapping_forest_freeze(&builder->trace->index->forest);
	edits = plan_dump(builder, &process->process, &entry->image, inherited);
	apply_edits(builder->trace, process, &edits, inherited);
	array_free(&edits);
	array_free(&dump->changes);
}
