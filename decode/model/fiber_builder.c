// SPDX-License-Identifier: BSD-2-Clause
/*
 * Builds fibers' spans from their records. Each record tells both the state that a fiber leaves and
 * the one that it enters. A span is kept only if the records at its two ends agree, and none was
 * lost between them.
 */
#include "decode/model/fiber_builder.h"

#include <sys/param.h>
#include <uthash.h>

#include "common/bisect.h"
#include "decode/model/fibers.h"
#include "decode/model/internal.h"

struct fiber_key {
	uint64_t process, id;
};

/* What the replay knows of the fiber that has an id at present. */
struct fiber_entry {
	struct fiber_key key;
	struct fiber *fiber;
	struct fiber_span open;
	uint64_t due_ns; /* of an open span that is parked */
	bool has_past; /* a record has told of its state */
	UT_hash_handle hh;
};

struct fiber_thread {
	struct fiber_entry *current; /* the fiber that it runs, or NULL */
	struct fiber_entry *parked; /* the one that it has parked last */
	uint64_t change_ns; /* when `current` last changed */
};

struct fiber_builder {
	struct trace *trace;
	ARRAY(struct record_fiber) records; /* in input order */
	struct fiber_entry *entries;
	ARRAY(struct fiber_thread) threads; /* by index */
};

/* One record, with what it refers to. */
struct fiber_step {
	struct trace *trace;
	struct fiber_builder *builder;
	const struct record_fiber *record;
	const struct thread *thread;
	struct fiber_thread *on;
	struct fiber_group *group;
	uint64_t time_ns;
};

struct fiber_builder *fiber_builder_new(struct trace *trace)
{
	struct fiber_builder *builder = memory_new(struct fiber_builder);

	builder->trace = trace;
	return builder;
}

uint32_t fiber_builder_keep(struct fiber_builder *builder, const struct record *record)
{
	struct record_fiber body = record->fiber;

	if (!builder->trace->fibers)
		builder->trace->fibers = memory_new(struct trace_fibers);
	body.words = body.words && *body.words ?
			     trace_intern_printable(builder->trace, body.words) :
			     NULL;
	array_push(&builder->records, body);
	return (uint32_t)builder->records.count - 1;
}

static struct fiber_group *group_of(struct trace_fibers *fibers, const struct process *process)
{
	struct fiber_group **group;

	while (fibers->groups.count <= process->index)
		array_push(&fibers->groups, NULL);
	group = &fibers->groups.items[process->index];
	if (!*group) {
		*group = memory_new(struct fiber_group);
		**group = (struct fiber_group){ .process = process, .kind = "fiber" };
	}
	return *group;
}

static void begin_fiber(const struct fiber_step *step, struct fiber_entry *entry)
{
	struct trace_fibers *fibers = step->trace->fibers;

	entry->fiber = memory_new(struct fiber);
	*entry->fiber = (struct fiber){ .index = (uint32_t)fibers->all.count,
					.group = step->group,
					.id = entry->key.id };
	entry->open = (struct fiber_span){ 0 };
	array_push(&fibers->all, entry->fiber);
}

static struct fiber_entry *entry_of(const struct fiber_step *step, uint64_t id)
{
	struct fiber_key key = { step->thread->process->index, id };
	struct fiber_entry *entry;

	// NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): it has no padding
	HASH_FIND(hh, step->builder->entries, &key, sizeof(key), entry);
	if (!entry) {
		entry = memory_new(struct fiber_entry);
		entry->key = key;
		begin_fiber(step, entry);
		HASH_ADD(hh, step->builder->entries, key, sizeof(key), entry);
	}
	return entry;
}

static void enter(struct fiber_entry *entry, enum fiber_state state, const struct thread *thread,
		  uint64_t time_ns)
{
	entry->open = (struct fiber_span){ .begin_ns = time_ns, .state = state, .thread = thread };
	entry->due_ns = 0;
	entry->has_past = true;
}

static void close_span(struct fiber_entry *entry, uint64_t end_ns)
{
	entry->open.end_ns = end_ns;
	if (entry->open.state && entry->open.begin_ns < end_ns)
		array_push(&entry->fiber->spans, entry->open);
	entry->open.state = FIBER_STATE_UNKNOWN;
}

static bool runs_here(const struct fiber_step *step, const struct fiber_entry *entry)
{
	return entry->open.state == FIBER_STATE_RUNNING && entry->open.thread == step->thread;
}

/*
 * The fiber is seen to have the thread. One that no record has told of has had it since the last
 * other did. If another still has it, that one has handed over without the scheduler, as to a
 * coroutine.
 */
static void see_running(const struct fiber_step *step, struct fiber_entry *entry)
{
	struct fiber_thread *on = step->on;

	if (runs_here(step, entry))
		return;
	if (on->current && runs_here(step, on->current))
		close_span(on->current, step->time_ns);
	if (on->current || entry->has_past)
		on->change_ns = step->time_ns;
	enter(entry, FIBER_STATE_RUNNING, step->thread, MAX(on->change_ns, step->trace->begin_ns));
	on->current = entry;
}

static void leave_thread(const struct fiber_step *step, struct fiber_entry *entry,
			 enum fiber_state next)
{
	see_running(step, entry);
	close_span(entry, step->time_ns);
	enter(entry, next, next == FIBER_STATE_PARKED ? step->thread : NULL, step->time_ns);
	step->on->current = NULL;
	step->on->change_ns = step->time_ns;
}

/* Whether the fiber is in that state, as one that no record has told of has been all along. */
static bool was_waiting(const struct fiber_step *step, struct fiber_entry *entry,
			enum fiber_state state)
{
	if (!entry->has_past)
		enter(entry, state, NULL, step->trace->begin_ns);
	return entry->open.state == state;
}

/* The fiber that has caused the record, or NULL. */
static const struct fiber *see_other(const struct fiber_step *step)
{
	struct fiber_entry *other;

	if (!step->record->other || step->record->other == step->record->id)
		return NULL;
	other = entry_of(step, step->record->other);
	see_running(step, other);
	return other->fiber;
}

static void take_birth(const struct fiber_step *step, struct fiber_entry *entry)
{
	if (entry->has_past)
		begin_fiber(step, entry);
	entry->fiber->begin_ns = step->time_ns;
	entry->fiber->creator = see_other(step);
	entry->fiber->creator_thread = step->thread;
	enter(entry, FIBER_STATE_RUNNABLE, NULL, step->time_ns);
}

static void take_park(const struct fiber_step *step, struct fiber_entry *entry)
{
	leave_thread(step, entry, FIBER_STATE_PARKED);
	entry->open.reason = step->record->words;
	entry->due_ns = step->record->due_ns;
	step->on->parked = entry;
}

/* A timer fires only when a thread is free to look at it, so from its time on, the fiber lacks one.
 */
static void take_readiness(const struct fiber_step *step, struct fiber_entry *entry)
{
	const struct fiber *waker = see_other(step);
	uint64_t ready_ns = step->time_ns;

	if (was_waiting(step, entry, FIBER_STATE_PARKED)) {
		if (step->record->source == FIBER_BY_TIMER && entry->due_ns > entry->open.begin_ns)
			ready_ns = MIN(ready_ns, entry->due_ns);
		entry->open.reason = step->record->words ?: entry->open.reason;
		entry->open.source = (uint8_t)MIN(step->record->source, UINT8_MAX);
		entry->open.waker = step->record->source == FIBER_BY_FIBER ? waker : NULL;
		entry->open.waker_thread = step->thread;
		close_span(entry, ready_ns);
	}
	enter(entry, FIBER_STATE_RUNNABLE, NULL, ready_ns);
}

static void take_run(const struct fiber_step *step, struct fiber_entry *entry)
{
	struct fiber_thread *on = step->on;

	/* Nothing tells when that one left. */
	if (on->current && runs_here(step, on->current))
		on->current->open.state = FIBER_STATE_UNKNOWN;
	if (was_waiting(step, entry, FIBER_STATE_RUNNABLE)) {
		entry->open.thread = step->thread;
		close_span(entry, step->time_ns);
	}
	enter(entry, FIBER_STATE_RUNNING, step->thread, step->time_ns);
	on->current = entry;
	on->change_ns = step->time_ns;
}

/* A call that has not returned was on this thread as it began, and is still if no record is left.
 */
static void take_hit(const struct fiber_step *step, struct fiber_entry *entry)
{
	const struct record_fiber *record = step->record;

	step->group->kind = record->words ?: step->group->kind;
	step->group->followed_ns = record->followed_ns ?: TIME_NEVER;
	if (record->seen_ns == step->time_ns ||
	    (!entry->has_past &&
	     record->seen_ns >= MAX(step->trace->begin_ns, step->on->change_ns)))
		see_running(step, entry);
	array_push(&step->trace->fibers->hits,
		   (struct fiber_hit){ step->time_ns, step->thread, entry->fiber });
}

/* A pause is empty until it ends, and for good if its end was lost. Only its first record counts.
 */
static void take_pause(const struct fiber_step *step)
{
	struct fiber_group *group = step->group;
	size_t last = group->pauses.count - 1;
	bool is_paused = group->pauses.count &&
			 group->pauses.items[last].end_ns == group->pauses.items[last].begin_ns;

	if (step->record->event == FIBER_PAUSES_ALL && !is_paused)
		array_push(&group->pauses,
			   (struct fiber_pause){ step->time_ns, step->time_ns,
						 step->record->source == FIBER_BY_COLLECTOR });
	else if (step->record->event == FIBER_RESUMES_ALL && is_paused)
		group->pauses.items[last].end_ns = step->time_ns;
}

/* The record's own fiber. An id with another number than before is that of another. */
static struct fiber_entry *subject_of(const struct fiber_step *step)
{
	const struct record_fiber *record = step->record;
	struct fiber_entry *entry = entry_of(step, record->id);

	if (record->number && entry->fiber->number && record->number != entry->fiber->number)
		begin_fiber(step, entry);
	entry->fiber->number = record->number ?: entry->fiber->number;
	entry->fiber->function = record->function ?: entry->fiber->function;
	return entry;
}

static struct fiber_thread *thread_state(struct fiber_builder *builder, const struct thread *thread)
{
	while (builder->threads.count <= thread->index)
		array_push(&builder->threads, (struct fiber_thread){ 0 });
	return &builder->threads.items[thread->index];
}

void fiber_builder_replay(struct fiber_builder *builder, uint32_t index,
			  const struct thread *thread, uint64_t time_ns)
{
	const struct fiber_step step = {
		.trace = builder->trace,
		.builder = builder,
		.record = &builder->records.items[index],
		.thread = thread,
		.on = thread_state(builder, thread),
		.group = group_of(builder->trace->fibers, thread->process),
		.time_ns = time_ns,
	};

	switch ((enum fiber_event)step.record->event) {
	case FIBER_IS_BORN:
		return take_birth(&step, subject_of(&step));
	case FIBER_RUNS:
		return take_run(&step, subject_of(&step));
	case FIBER_PARKS:
		return take_park(&step, subject_of(&step));
	case FIBER_IS_READY:
		return take_readiness(&step, subject_of(&step));
	case FIBER_YIELDS:
		return leave_thread(&step, subject_of(&step), FIBER_STATE_RUNNABLE);
	case FIBER_ENDS:
		return leave_thread(&step, subject_of(&step), FIBER_STATE_UNKNOWN);
	case FIBER_PAUSES_ALL:
	case FIBER_RESUMES_ALL:
		return take_pause(&step);
	case FIBER_HITS:
		return take_hit(&step, subject_of(&step));
	}
}

void fiber_builder_add_stack(struct fiber_builder *builder, const struct sample *stack,
			     const struct thread *thread, uint64_t time_ns)
{
	struct fiber_entry *entry = thread_state(builder, thread)->parked;
	struct sample placed;

	if (!entry || entry->open.state != FIBER_STATE_PARKED || entry->open.begin_ns != time_ns)
		return;
	memcpy(&placed, stack, sizeof(placed));
	placed.time_ns = time_ns;
	placed.thread = thread;
	entry->open.stack = trace_intern(builder->trace, &placed, sizeof(placed));
}

/* By their ends, each beginning no later than any after it, so that one look finds an overlap. */
struct blind_times {
	struct switch_loss *items;
	size_t count, capacity;
};

static struct blind_times list_blind_times(const struct trace *trace)
{
	struct blind_times blind = { 0 };

	array_for_each(mark, &trace->marks) {
		if (mark->kind == RECORD_RESTART)
			array_push(&blind,
				   (struct switch_loss){ mark->span.begin_ns, mark->time_ns });
		if (mark->kind == RECORD_LOSS && !strcmp(mark->loss.what, "fiber"))
			array_push(&blind,
				   (struct switch_loss){ mark->loss.since_ns, mark->time_ns });
	}
	for (size_t i = blind.count; i > 1; i--)
		blind.items[i - 2].begin_ns =
			MIN(blind.items[i - 2].begin_ns, blind.items[i - 1].begin_ns);
	return blind;
}

static bool is_in_doubt(const struct blind_times *blind, uint64_t begin_ns, uint64_t end_ns)
{
	size_t next = bisect_count(blind, end_ns, begin_ns);

	return next < blind->count && blind->items[next].begin_ns < end_ns;
}

/* Keeps what is sure of a fiber's spans, and tells the threads. */
static void settle_spans(struct trace_fibers *fibers, struct fiber *fiber,
			 const struct blind_times *blind)
{
	size_t kept = 0;

	array_for_each(span, &fiber->spans) {
		/* Before then it may have left that place, and parked in another. */
		if (span->begin_ns < fiber->group->followed_ns)
			span->stack = NULL;
		span->begin_ns = MAX(span->begin_ns, fiber->group->followed_ns);
		if (span->begin_ns >= span->end_ns ||
		    is_in_doubt(blind, span->begin_ns, span->end_ns))
			continue;
		fiber->spans.items[kept++] = *span;
		if (span->state != FIBER_STATE_RUNNING)
			continue;
		while (fibers->runs.count <= span->thread->index)
			array_push(&fibers->runs, (struct fiber_runs){ 0 });
		array_push(&fibers->runs.items[span->thread->index],
			   (struct fiber_run){ span->begin_ns, span->end_ns, fiber });
	}
	fiber->spans.count = kept;
}

static int compare_runs(const void *a, const void *b)
{
	return COMPARE(((const struct fiber_run *)a)->begin_ns,
		       ((const struct fiber_run *)b)->begin_ns);
}

void fiber_builder_finish(struct fiber_builder *builder, uint64_t last_ns)
{
	struct trace_fibers *fibers = builder->trace->fibers;
	struct blind_times blind;

	if (!fibers)
		return;
	blind = list_blind_times(builder->trace);
	for (struct fiber_entry *entry = builder->entries; entry; entry = entry->hh.next)
		close_span(entry, last_ns);
	array_for_each(fiber, &fibers->all)
		settle_spans(fibers, *fiber, &blind);
	array_for_each(runs, &fibers->runs)
		array_sort(runs, compare_runs);
	array_for_each(group, &fibers->groups)
		if (*group)
			array_for_each(pause, &(*group)->pauses)
				if (is_in_doubt(&blind, pause->begin_ns, pause->end_ns))
					pause->end_ns = pause->begin_ns;
	array_free(&blind);
}

void fiber_builder_free(struct fiber_builder *builder)
{
	hash_free(builder->entries, free);
	array_free(&builder->records);
	array_free(&builder->threads);
	free(builder);
}
