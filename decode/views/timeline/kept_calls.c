// SPDX-License-Identifier: BSD-2-Clause
/*
 * One array holds the events of all threads. A call that ends too soon is mostly its last entry,
 * since its callees were shorter still, and so it is simply taken off again. When the array is
 * full, its entries go through the same test once more, with the cutoff that holds by then.
 *
 * Listed calls, which are most, lie in a second array, and a whole list has just one entry.
 *
 * Fresh memory costs more than all else here, so an entry has only eight bytes.
 */
#include "decode/views/timeline/kept_calls.h"

#include "decode/views/shared/event_batch.h"

/*
 * Half as many again as the two million calls of the default limit have. A listed call counts as
 * two entries, and a list's own fields as ENTRIES_PER_LIST.
 */
#define MAX_ENTRIES (6U << 20)
#define MAX_ENTRIES_AFTER_SIFTING (5U << 20)
#define ENTRIES_PER_LIST 4
#define MAX_RARE_EVENTS (1U << 19)
#define MAX_INDEX ((1U << CALL_LIST_FUNCTION_BITS) - 1)

enum entry_kind {
	ENTRY_ENTER = EVENT_ENTER,
	ENTRY_LEAVE = EVENT_LEAVE,
	ENTRY_RARE, /* a gap, an error or a PTWRITE */
	ENTRY_LIST, /* the next of `lists` */
	ENTRY_CONTEXT, /* the thread of the entries that follow, and the high half of their times */
	ENTRY_DROPPED,
};

struct entry {
	uint32_t time_ns; /* a half of it */
	/* From bit 0: the kind, the event's flags, and the function's, rare event's or thread's
	 * index. */
	uint32_t fields;
};

/* A place in the array, with the context that holds there. */
struct entry_cursor {
	uint32_t next, thread, high_ns;
};

struct rare_event {
	struct event event;
	struct gap_or_error gap_or_error;
};

struct kept_list {
	uint64_t base_ns;
	uint32_t count, base_depth, thread;
};

struct open_entry {
	uint64_t time_ns;
	uint32_t position;
};

struct kept_calls {
	const struct trace *trace;
	struct entry *entries;
	struct entry_cursor end;
	ARRAY(struct kept_list) lists;
	struct listed_call *listed; /* the calls of all lists, in turn */
	size_t listed_count;
	uint64_t sifted_ns; /* the cutoff that all entries have passed */
	ARRAY(struct rare_event) rare_events;
	ARRAY(const struct function *) functions; /* by index; unset where no entry has it */
	ARRAY(struct open_entry) * open; /* the ENTERs of each thread's open frames */
};

static inline uint32_t fields_of(enum entry_kind kind, uint8_t flags, uint32_t index)
{
	return kind | flags << 3 | index << 11;
}

#define entry_kind(entry) ((entry).fields & 7)
#define entry_flags(entry) ((uint8_t)((entry).fields >> 3))
#define entry_index(entry) ((entry).fields >> 11)

struct kept_calls *kept_calls_new(const struct trace *trace)
{
	struct kept_calls *kept = memory_new(struct kept_calls);

	kept->trace = trace;
	kept->open = memory_zeroed(trace->threads.count, sizeof(*kept->open));
	kept->entries = memory_resize(NULL, MAX_ENTRIES, sizeof(struct entry));
	kept->listed = memory_resize(NULL, MAX_ENTRIES / 2, sizeof(struct listed_call));
	return kept;
}

void kept_calls_free(struct kept_calls *kept)
{
	if (!kept)
		return;
	for (size_t i = 0; i < kept->trace->threads.count; i++)
		array_free(&kept->open[i]);
	array_free(&kept->rare_events);
	array_free(&kept->functions);
	free(kept->open);
	array_free(&kept->lists);
	free(kept->listed);
	free(kept->entries);
	free(kept);
}

/* Adds an ENTER or a LEAVE at `end`, which takes up to two entries; or drops a short call. */
static inline void add_edge(struct kept_calls *kept, struct entry_cursor *end, uint32_t thread,
			    uint64_t time_ns, struct entry entry, uint64_t min_ns)
{
	typeof(kept->open) open = &kept->open[thread];

	if (entry_kind(entry) == ENTRY_LEAVE) {
		const struct open_entry *enter = &open->items[--open->count];

		if (time_ns - enter->time_ns < min_ns) {
			kept->entries[enter->position].fields = ENTRY_DROPPED;
			end->next -= enter->position + 1 == end->next;
			return;
		}
	}
	if (thread != end->thread || time_ns >> 32 != end->high_ns) {
		end->thread = thread;
		end->high_ns = time_ns >> 32;
		kept->entries[end->next++] =
			(struct entry){ end->high_ns, fields_of(ENTRY_CONTEXT, 0, thread) };
	}
	if (entry_kind(entry) == ENTRY_ENTER)
		array_push(open, (struct open_entry){ time_ns, end->next });
	kept->entries[end->next++] = entry;
}

/* Returns the next entry, and sets its whole time. */
static inline struct entry read_entry(const struct kept_calls *kept, struct entry_cursor *at,
				      uint64_t *time_ns)
{
	struct entry entry = kept->entries[at->next++];

	if (entry_kind(entry) == ENTRY_CONTEXT) {
		at->thread = entry_index(entry);
		at->high_ns = entry.time_ns;
	}
	*time_ns = (uint64_t)at->high_ns << 32 | entry.time_ns;
	return entry;
}

/* Copies those calls that last `min_ns`, and returns their count. `to` may be `from`, or before. */
static uint32_t copy_long_calls(struct listed_call *to, const struct listed_call *from,
				uint32_t count, uint64_t min_ns)
{
	uint32_t copied = 0;

	for (uint32_t i = 0; i < count; i++) {
		struct listed_call call = from[i];

		to[copied] = call;
		copied += call.ns >= min_ns;
	}
	return copied;
}

/* Adds a list of `calls` at `end`, unless all are too short. */
static void add_list(struct kept_calls *kept, struct entry_cursor *end, struct kept_list list,
		     const struct listed_call *calls, uint64_t min_ns)
{
	list.count = copy_long_calls(kept->listed + kept->listed_count, calls, list.count, min_ns);
	if (!list.count)
		return;
	kept->listed_count += list.count;
	array_push(&kept->lists, list);
	kept->entries[end->next++] = (struct entry){ 0, ENTRY_LIST };
}

/* Drops the calls under `min_ns`. Lists cost more to move, so they may be left as they are. */
static void sift(struct kept_calls *kept, uint64_t min_ns, bool with_lists)
{
	struct entry_cursor from = { 0 }, to = { 0 };
	const struct kept_list *list = kept->lists.items;
	const struct listed_call *calls = kept->listed;
	uint64_t time_ns;

	for (size_t i = 0; i < kept->trace->threads.count; i++)
		kept->open[i].count = 0;
	if (with_lists)
		kept->lists.count = kept->listed_count = 0;
	while (from.next < kept->end.next) {
		struct entry entry = read_entry(kept, &from, &time_ns);

		if (entry_kind(entry) <= ENTRY_LEAVE) {
			add_edge(kept, &to, from.thread, time_ns, entry, min_ns);
		} else if (entry_kind(entry) == ENTRY_LIST && with_lists) {
			struct kept_list old = *list++;

			add_list(kept, &to, old, calls, min_ns);
			calls += old.count;
		} else if (entry_kind(entry) == ENTRY_LIST || entry_kind(entry) == ENTRY_RARE) {
			kept->entries[to.next++] = entry;
		}
	}
	kept->end = to;
	kept->sifted_ns = min_ns;
}

static struct entry keep_rare_event(struct kept_calls *kept, const struct event *event)
{
	struct rare_event rare = { .event = *event };

	if (event->kind != EVENT_PTWRITE)
		rare.gap_or_error = *event->gap_or_error;
	array_push(&kept->rare_events, rare);
	return (struct entry){ 0, fields_of(ENTRY_RARE, 0, (uint32_t)kept->rare_events.count - 1) };
}

static size_t used_entries(const struct kept_calls *kept)
{
	return kept->end.next + 2 * kept->listed_count + ENTRIES_PER_LIST * kept->lists.count;
}

/* At most. It must not depend on which calls the workers have left out. */
static size_t needed_entries(const struct event *events, size_t count)
{
	size_t entries = 2 * count;

	for (const struct event *event = events; event < events + count; event++)
		if (event->kind == EVENT_CALLS)
			entries += 2 * (size_t)event->list->all_calls + ENTRIES_PER_LIST;
	return entries;
}

bool kept_calls_add(struct kept_calls *kept, const struct event *events, size_t count,
		    uint64_t min_ns)
{
	size_t needed = needed_entries(events, count);

	if (used_entries(kept) + needed > MAX_ENTRIES) {
		sift(kept, min_ns, true);
		if (used_entries(kept) > MAX_ENTRIES_AFTER_SIFTING ||
		    used_entries(kept) + needed > MAX_ENTRIES)
			return false;
	}

	struct entry_cursor end = kept->end;

	for (const struct event *event = events; event < events + count; event++) {
		if (event->kind == EVENT_CALLS) {
			const struct call_list *list = event->list;

			add_list(kept, &end,
				 (struct kept_list){ list->base_ns, list->count, list->base_depth,
						     event->thread->index },
				 list->calls, min_ns);
			continue;
		}
		if (event->kind != EVENT_ENTER && event->kind != EVENT_LEAVE) {
			kept->entries[end.next++] = keep_rare_event(kept, event);
			continue;
		}

		uint32_t index = event->function->index;
		struct entry entry = { (uint32_t)event->time_ns,
				       fields_of(event->kind, event->flags, index) };

		if ((index | event->thread->index) > MAX_INDEX)
			return false;
		array_reserve(&kept->functions, index + 1);
		kept->functions.items[index] = event->function;
		add_edge(kept, &end, event->thread->index, event->time_ns, entry, min_ns);
	}
	kept->end = end;
	return kept->rare_events.count <= MAX_RARE_EVENTS;
}

/* Gives the long ones of the list's `calls`, which it overwrites. `caller` lacks only them. */
static void play_list(const struct kept_list *kept, struct listed_call *calls, uint64_t min_ns,
		      struct event caller, struct event_batch *batch)
{
	struct call_list list = { calls, kept->base_ns, kept->count, kept->count,
				  kept->base_depth };

	if (min_ns)
		list.count = copy_long_calls(calls, calls, list.count, min_ns);
	if (!list.count)
		return;
	event_batch_add(batch, &caller)->list = &list;
	event_batch_flush(batch);
}

int kept_calls_play(struct kept_calls *kept, uint64_t min_ns, const struct event_sink *sink)
{
	const struct trace *trace = kept->trace;
	uint32_t *depths = memory_zeroed(trace->threads.count, sizeof(*depths));
	struct event_batch batch = { .next = *sink };
	const struct kept_list *list = kept->lists.items;
	struct listed_call *calls = kept->listed;
	uint64_t time_ns;

	if (min_ns > kept->sifted_ns)
		sift(kept, min_ns, false);
	for (struct entry_cursor at = { 0 }; at.next < kept->end.next && !batch.error;) {
		struct entry entry = read_entry(kept, &at, &time_ns);
		bool is_enter = entry_kind(entry) == ENTRY_ENTER;

		if (entry_kind(entry) <= ENTRY_LEAVE) {
			uint32_t depth = depths[at.thread] + is_enter;

			*event_batch_next(&batch) =
				(struct event){ .time_ns = time_ns,
						.thread = trace->threads.items[at.thread],
						.function =
							kept->functions.items[entry_index(entry)],
						.depth = depth,
						.cpu = EVENT_NO_CPU,
						.kind = entry_kind(entry),
						.flags = entry_flags(entry) };
			depths[at.thread] = depth - !is_enter;
		} else if (entry_kind(entry) == ENTRY_LIST) {
			play_list(list, calls, min_ns,
				  (struct event){ .thread = trace->threads.items[list->thread],
						  .depth = depths[list->thread],
						  .cpu = EVENT_NO_CPU,
						  .kind = EVENT_CALLS },
				  &batch);
			calls += list++->count;
		} else if (entry_kind(entry) == ENTRY_RARE) {
			struct rare_event *rare = &kept->rare_events.items[entry_index(entry)];

			if (rare->event.kind != EVENT_PTWRITE)
				rare->event.gap_or_error = &rare->gap_or_error;
			event_batch_add(&batch, &rare->event);
		}
	}
	free(depths);
	return event_batch_flush(&batch);
}
