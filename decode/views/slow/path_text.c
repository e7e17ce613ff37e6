// SPDX-License-Identifier: BSD-2-Clause
/* Ranks a path's frames, and shortens names and drops the lowest frames until the rest fits. */
#include "decode/views/slow/path_text.h"

#include <sys/param.h>

#include "decode/views/shared/phrase.h"
#include "decode/views/shared/short_name.h"

#define MAX_BARE_COLUMNS 48 /* a longer name loses its template arguments, whatever the room */
#define JOINT " > "

struct shown_frame {
	const struct function *function;
	int rank; /* the lowest is dropped first */
	bool is_dropped;
};

struct shown_frames {
	struct shown_frame *items;
	size_t count, capacity;
	bool ends_early; /* say so at the start */
};

static bool is_start_up_code(const struct function *function)
{
	return call_path_is_in_c_library(function) || call_path_is_of_runtime(function);
}

/* The first frame after the libraries' start-up code, among the first `end`. */
static size_t first_own_frame(const struct call_path *path, size_t end)
{
	size_t first = 0;

	for (size_t i = 0; i < end; i++)
		if (!strcmp(path->items[i]->name, "main"))
			return i;
	/* The C library's caller is the program's entry point, which often has no name. */
	if (!path->ends_early && end > 2 && call_path_is_in_c_library(path->items[1]))
		first++;
	while (!path->ends_early && first + 1 < end && is_start_up_code(path->items[first]))
		first++;
	/* A goroutine that is all the runtime's, such as the collector's, is known by its start. */
	if (first > 1 && is_start_up_code(path->items[first]) && path->items[0]->image &&
	    path->items[0]->image->is_standard_name)
		return 1;
	return first;
}

/* The frames from `first` to before `end`. Those without a name count only if none has one. */
static struct shown_frames list_frames(const struct call_path *path, size_t first, size_t end)
{
	struct shown_frames frames = { 0 };
	bool any_named = false;

	for (size_t i = first; i < end; i++)
		any_named |= !!path->items[i]->symbol;
	for (size_t i = first; i < end; i++)
		if ((path->items[i]->symbol || !any_named) &&
		    (!frames.count || frames.items[frames.count - 1].function != path->items[i]))
			array_push(&frames, (struct shown_frame){ path->items[i], (int)frames.count,
								  false });
	return frames;
}

static char *join(const struct shown_frames *frames, enum brevity brevity)
{
	char *text = frames->ends_early ? memory_string("...") : NULL;
	bool has_gap = false;

	array_for_each(frame, frames) {
		char *name;

		if (frame->is_dropped) {
			has_gap = true;
			continue;
		}
		name = short_name_of(frame->function->name, brevity);
		if (brevity == BREVITY_BARE && short_name_columns(name) > MAX_BARE_COLUMNS) {
			free(name);
			name = short_name_of(frame->function->name, BREVITY_NO_ARGUMENTS);
		}
		if (has_gap && text && strcmp(text, "...") != 0)
			text = phrase_append(text, JOINT, "...");
		text = phrase_append(text, JOINT, name);
		has_gap = false;
		free(name);
	}
	return has_gap ? phrase_append(text, JOINT, "...") : text;
}

static void drop_lowest(struct shown_frames *frames)
{
	struct shown_frame *lowest = NULL;

	array_for_each(frame, frames)
		if (!frame->is_dropped && (!lowest || frame->rank < lowest->rank))
			lowest = frame;
	if (lowest)
		lowest->is_dropped = true;
}

/* Frees the frames. */
static char *fit(struct shown_frames *frames, struct path_room room)
{
	size_t count = frames->count;
	char *text = NULL, *cut;

	for (; count > room.frames; count--)
		drop_lowest(frames);
	for (enum brevity brevity = BREVITY_BARE; count; brevity++) {
		free(text);
		text = join(frames, MIN(brevity, BREVITY_NO_NAMESPACE));
		if (short_name_columns(text) <= room.columns)
			break;
		if (brevity >= BREVITY_NO_NAMESPACE) {
			drop_lowest(frames);
			count--;
		}
	}
	cut = text ? short_name_cut(text, room.columns) : NULL;
	free(text);
	array_free(frames);
	return cut;
}

/* How many frames reach down to the last one of the program's own, which lives in `home`. */
static size_t own_depth(const struct call_path *path, size_t first, const struct image *home)
{
	size_t depth = path->count;
	const struct image *library;

	while (depth > first + 1 && call_path_is_in_standard_library(path->items[depth - 1]))
		depth--;
	library = path->items[depth - 1]->image;
	/* An interpreted program has many files of its own. */
	if (library && library->is_source)
		return depth;
	while (library != home && depth > first + 1 && path->items[depth - 1]->image == library)
		depth--;
	return depth;
}

/*
 * The innermost frame that is on the fewest stacks. Once the stacks have parted, a caller with many
 * ways down would join them again, and ends the search. Before that, such a function is only shared
 * code, or has a stack that lacks a frame.
 */
static size_t find_telling(const struct shown_frames *frames, const struct call_path *path,
			   const struct wait_stacks *stacks)
{
	size_t best = frames->count - 2;
	uint32_t all = wait_stacks_use(stacks, path, path->items[path->count - 1]).stack_count;
	uint32_t fewest = UINT32_MAX;

	for (size_t i = frames->count - 1; i--;) {
		struct function_use use = wait_stacks_use(stacks, path, frames->items[i].function);

		if (use.has_many_ways && fewest <= all / 2)
			break;
		if (!use.has_many_ways && use.stack_count < fewest) {
			fewest = use.stack_count;
			best = i;
		}
	}
	return best;
}

/*
 * The telling frame ranks first, and then the last, which says what kind of wait it is. The callers
 * of the telling one come next, and the shared code under it only after those. Its callee comes
 * before the callers if it is on fewer stacks than they are, as one kind of lock is.
 */
static void rank_frames(struct shown_frames *frames, const struct call_path *path,
			const struct wait_stacks *stacks)
{
	size_t telling = find_telling(frames, path, stacks);
	struct shown_frame *callee = &frames->items[telling + 1];
	int top = (int)frames->count;

	for (size_t i = 0; i < frames->count; i++) {
		int distance = abs((int)i - (int)telling);

		frames->items[i].rank = top - distance - (i > telling ? PATH_MAX_FRAMES : 0);
	}
	if (telling &&
	    wait_stacks_use(stacks, path, callee->function).stack_count <
		    wait_stacks_use(stacks, path, frames->items[telling - 1].function).stack_count)
		callee->rank = top;
	frames->items[frames->count - 1].rank = top + 1;
	frames->items[telling].rank = top + 2;
}

char *path_describe(const struct call_path *path, const struct wait_stacks *stacks,
		    const char *trigger, struct path_room room)
{
	size_t below = call_path_trigger_depth(path, trigger), own;
	size_t first = below ? below - 1 : first_own_frame(path, path->count);
	struct shown_frames frames;

	if (!path->count)
		return NULL;
	own = own_depth(path, first, path->items[first]->image);
	/* The trigger and main go without saying, if the program has a named frame under them. */
	for (size_t i = first + 1; i < own; i++) {
		if (path->items[i]->symbol) {
			first += below || !strcmp(path->items[first]->name, "main");
			break;
		}
	}
	/* The library's frame is its first with a name. */
	while (own + 1 < path->count && !path->items[own]->symbol)
		own++;
	frames = list_frames(path, first, MIN(own + 1, path->count));
	if (frames.count > 1 && stacks)
		rank_frames(&frames, path, stacks);
	return fit(&frames, room);
}

char *path_describe_callers(const struct call_path *path, const char *trigger, size_t columns)
{
	struct shown_frames frames;
	size_t first, end = 0;

	while (end < path->count && !(trigger && call_path_is_trigger(path->items[end], trigger)))
		end++;
	first = first_own_frame(path, end);
	frames = list_frames(path, first, end);
	frames.ends_early =
		path->ends_early && end && strcmp(path->items[first]->name, "main") != 0;
	/* The outermost frame tells which thread it is, and so ranks with the innermost. */
	if (frames.count)
		frames.items[0].rank = (int)frames.count - 2;
	return fit(&frames, (struct path_room){ columns, PATH_MAX_FRAMES });
}
