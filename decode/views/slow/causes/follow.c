// SPDX-License-Identifier: BSD-2-Clause
/*
 * Divides a thread's time by its waits, and follows each wait to the thread that ended it, over
 * the same span, as wPerf does. Each step looks only at the span of the step before, so at every
 * depth the call's time is divided once.
 *
 * A queue for a lock makes a chain as long as the queue: each waiter is woken by the one before it.
 * Such hand-overs are counted instead of nested, so the chain leads to the holder in a few steps.
 */
#include "decode/views/slow/causes/follow.h"

#include <sys/param.h>

#include "common/bisect.h"
#include "decode/model/runnable.h"
#include "decode/views/shared/waits.h"

#define MAX_DEPTH 8 /* of nested waits; any further ones count as hand-overs */
#define MAX_HAND_OVERS 2000
#define MAX_STEPS 4000000 /* waits of other threads to look at, for one call */
#define SHORT_WAITS UINT32_MAX /* as a node: the stacks of these waits are only sampled */

struct cause_entry *follow_add_time(struct cause_search *search, const struct cause_key *key,
				    uint64_t begin_ns, uint64_t end_ns, uint64_t ns)
{
	struct cause_entry *entry;

	// NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): it has no padding
	HASH_FIND(hh, search->entries, key, sizeof(*key), entry);
	if (!entry) {
		entry = memory_new(struct cause_entry);
		entry->key = *key;
		entry->cause = memory_new(struct cause);
		*entry->cause = (struct cause){ .kind = key->kind,
						.begin_ns = begin_ns,
						.system_call = key->system_call,
						.file = key->file,
						.note = key->note,
						.reason = key->reason,
						.by.device = key->device };
		if (key->node != SHORT_WAITS)
			entry->cause->stack = search_path_of(search, key->node);
		if (key->party)
			entry->cause->by = search_party(search->view->trace, search->functions,
							key->party, key->fiber);
		array_push(&key->list->causes, entry->cause);
		HASH_ADD(hh, search->entries, key, sizeof(*key), entry);
	}
	entry->cause->ns += ns;
	entry->cause->end_ns = end_ns;
	return entry;
}

static void add_unknown(struct cause_search *search, struct cause *list, uint64_t begin_ns,
			uint64_t end_ns, uint64_t ns)
{
	follow_add_time(search,
			&(struct cause_key){
				.list = list, .kind = CAUSE_UNKNOWN, .note = CAUSE_NOT_FOLLOWED },
			begin_ns, end_ns, ns);
}

/* The first of the thread's stays that ends after `time_ns`. */
static size_t first_stay(const struct searched_thread *thread, uint64_t time_ns)
{
	return bisect_count(&thread->stays, end_ns, time_ns);
}

static void add_running(struct cause_search *search, struct cause *list,
			const struct thread *thread, uint64_t begin_ns, uint64_t end_ns)
{
	struct searched_thread *searched = &search->threads[thread->index];
	struct searched_span span = { begin_ns, end_ns, end_ns - begin_ns, list, false };

	if (begin_ns >= end_ns)
		return;
	for (size_t i = first_stay(searched, begin_ns);
	     i < searched->stays.count && searched->stays.items[i].begin_ns < end_ns; i++) {
		const struct stay *stay = &searched->stays.items[i];

		span.unsure_ns -= MIN(span.unsure_ns,
				      MIN(stay->end_ns, end_ns) - MAX(stay->begin_ns, begin_ns));
	}
	array_push(&searched->spans, span);
}

/* The thread that had the CPU was running by definition, so nothing leads further from it. */
static void follow_holder(struct cause_search *search, struct cause *list,
			  const struct runnable_share *share)
{
	const struct searched_thread *searched = &search->threads[share->thread->index];
	uint64_t left_ns = share->ns, now_ns = share->begin_ns;

	for (size_t i = first_stay(searched, now_ns); left_ns && i < searched->stays.count; i++) {
		uint64_t begin_ns = MAX(searched->stays.items[i].begin_ns, now_ns);
		uint64_t end_ns = MIN(MIN(searched->stays.items[i].end_ns, share->end_ns),
				      begin_ns + left_ns);

		if (begin_ns >= end_ns)
			break;
		add_running(search, list, share->thread, begin_ns, end_ns);
		left_ns -= end_ns - begin_ns;
		now_ns = end_ns;
	}
	if (left_ns)
		add_unknown(search, list, share->begin_ns, share->end_ns, left_ns);
}

/* Where a thread is preempted tells nothing of why. */
void follow_add_runnable(struct cause_search *search, struct cause *list,
			 const struct thread *thread, const struct wait *part)
{
	runnable_shares shares = { 0 };

	runnable_divide(search->view->trace, thread, part, &shares);
	array_for_each(share, &shares) {
		struct cause_key key = { .list = list,
					 .kind = CAUSE_RUNNABLE,
					 .party = share->thread };
		struct cause *cause;

		if (share->holder == HOLDER_THROTTLE)
			key.device = CAUSE_BY_THROTTLE;
		if (share->holder == HOLDER_IDLE)
			key.device = CAUSE_BY_IDLE_CPU;
		cause = follow_add_time(search, &key, share->begin_ns, share->end_ns, share->ns)
				->cause;
		if (share->thread)
			follow_holder(search, cause, share);
	}
	array_free(&shares);
}

/* Fills in what a wait's stack says, other than its frames. */
static void describe_stack(struct cause_search *search, const struct wait *wait,
			   struct cause_key *key)
{
	const struct sample *stack = wait->stack;

	if (stack->activity == ACTIVITY_SYSTEM_CALL)
		key->system_call = search_name_system_call(search, stack->system_call);
	if (stack->activity == ACTIVITY_PAGE_FAULT && !key->note)
		key->note = "in a page fault";
	key->file = function_set_keep_text(search->functions, stack->file);
}

static const char *find_channel(struct cause_search *search, const struct wait *wait)
{
	struct wait_words words = wait_describe(search->view->trace, wait);
	const char *channel = function_set_keep_text(search->functions, words.channel);

	wait_words_free(&words);
	return channel;
}

static struct cause_key key_of_blocked(struct cause_search *search, struct cause *list,
				       const struct wait *wait, bool is_sampled)
{
	struct cause_key key = { .list = list,
				 .kind = CAUSE_BLOCKED,
				 .party = wait->device ? NULL : wait->waker,
				 .device = device_name(wait->device),
				 .note = wait->state == LEAVE_STOPPED ? CAUSE_STOPPED : NULL };

	if (is_sampled) {
		key.node = SHORT_WAITS;
	} else if (wait->stack) {
		key.node = search_node_of(search, wait->stack);
		describe_stack(search, wait, &key);
	}
	/* A wait for a lock may end by a timeout, and is still its holder's doing. */
	if (wait->holder) {
		key.party = wait->holder;
		key.device = NULL;
		key.note = is_sampled ? NULL : CAUSE_LOCK_HELD;
	}
	if (key.party && search->follow_fiber)
		key.fiber = fibers_running_at(search->view->trace, key.party, wait->runnable_ns);
	return key;
}

static bool is_hand_over(const struct link *link, const struct cause_key *key)
{
	bool is_same_place =
		link->key && key->node && key->node == link->key->node && key->node != SHORT_WAITS;

	/* The call's own waits always name the thread that really ended them. */
	return key->party && link->depth > 1 && (is_same_place || link->depth >= MAX_DEPTH);
}

/* A cause has a line only as long as all of its waits are there. */
static void note_line(struct cause_search *search, struct cause *cause, uint32_t node,
		      const struct sample *stack)
{
	const struct function *line;

	if (cause->count && !cause->line)
		return;
	line = search_line_in(search, stack, search_own_function(search, node));
	cause->line = !cause->count || line == cause->line ? line : NULL;
}

struct cause_entry *follow_add_blocked(struct cause_search *search, const struct link *outer,
				       struct cause_key *key, struct link *link,
				       const struct sample *stack, uint64_t begin_ns,
				       uint64_t end_ns)
{
	bool is_own = !is_hand_over(outer, key);
	struct cause_entry *entry;

	link->depth = outer->depth + 1;
	/* The time leaves the outer wait for its sibling that names this waker. */
	if (!is_own) {
		struct cause_key sibling = *outer->key;

		outer->cause->ns -= end_ns - begin_ns;
		sibling.party = key->party;
		sibling.fiber = key->fiber;
		*key = sibling;
		*link = *outer;
		link->hand_overs++;
	}
	entry = follow_add_time(search, key, begin_ns, end_ns, end_ns - begin_ns);
	link->key = key;
	link->cause = entry->cause;
	link->cause->hand_overs = MAX(link->cause->hand_overs, link->hand_overs);
	if (is_own && stack && key->node != SHORT_WAITS)
		note_line(search, link->cause, key->node, stack);
	if (entry->last_counted != link->first) {
		entry->last_counted = link->first;
		link->cause->count++;
		link->cause->timeouts += link->has_timed_out;
	}
	return entry;
}

/* Adds the blocked time from `begin_ns` to `end_ns` of one of the thread's waits. */
static void add_blocked(struct cause_search *search, const struct link *outer,
			const struct thread *thread, const struct wait *first, uint64_t begin_ns,
			uint64_t end_ns)
{
	const struct wait *wait = search_final_wait(search, thread, first);
	bool is_sampled = first->end_ns - first->begin_ns < LONG_WAIT_NS && wait_weight(first) != 1;
	struct cause_key key = key_of_blocked(search, outer->cause, wait, is_sampled);
	struct link link = { .first = first, .has_timed_out = wait != first };
	struct cause_entry *entry =
		follow_add_blocked(search, outer, &key, &link, wait->stack, begin_ns, end_ns);
	bool is_own = !link.hand_overs;

	if (!link.cause->channel)
		link.cause->channel = is_own ? find_channel(search, wait) : outer->cause->channel;
	if (key.party && wait->waker_stack && !link.cause->waker_stack.count)
		link.cause->waker_stack = call_path_of_sample(
			search->functions, search->view->trace, wait->waker_stack);
	if (is_own && key.node == SHORT_WAITS && wait->stack)
		array_push(&entry->sampled, wait);
	if (is_own && (!key.node || key.node == SHORT_WAITS))
		array_push(&search->threads[thread->index].spans,
			   (struct searched_span){ begin_ns, end_ns, 0, link.cause, true });
	if (key.fiber)
		search->follow_fiber(search, &link, key.fiber, begin_ns, end_ns);
	else if (key.party)
		follow_thread(search, &link, key.party, begin_ns, end_ns);
}

bool follow_is_exhausted(const struct cause_search *search, const struct link *link)
{
	return link->hand_overs > MAX_HAND_OVERS || (link->depth && search->steps > MAX_STEPS);
}

void follow_thread(struct cause_search *search, const struct link *link,
		   const struct thread *thread, uint64_t begin_ns, uint64_t end_ns)
{
	struct searched_thread *searched = &search->threads[thread->index];
	struct wait_cursor waits = wait_cursor_of(search->view->trace, thread);
	uint64_t now_ns = begin_ns;

	/* Threads that wait for each other with timeouts make a cycle, and so can damaged records.
	 */
	if (searched->is_followed || follow_is_exhausted(search, link)) {
		add_unknown(search, link->cause, begin_ns, end_ns, end_ns - begin_ns);
		return;
	}
	searched->is_followed = true;
	if (waits.next)
		waits.next += bisect_count(&thread->waits, end_ns, begin_ns);
	for (; waits.next && waits.next != waits.end && waits.next->begin_ns < end_ns;
	     waits.next++) {
		struct wait part = *waits.next;

		search->steps++;
		if (!wait_clip(&part, now_ns, end_ns))
			continue;
		add_running(search, link->cause, thread, now_ns, part.begin_ns);
		if (part.begin_ns < part.runnable_ns)
			add_blocked(search, link, thread, waits.next, part.begin_ns,
				    part.runnable_ns);
		if (part.runnable_ns < part.end_ns)
			follow_add_runnable(search, link->cause, thread, &part);
		now_ns = part.end_ns;
	}
	add_running(search, link->cause, thread, now_ns, end_ns);
	searched->is_followed = false;
}

/*
 * Gives short waits the stack that nearly all their time had, as the sampled ones tell it. Their
 * file and system call are named if all of those agree.
 */
static void place_short_waits(struct cause_search *search, struct cause_entry *entry)
{
	size_t count = entry->sampled.count;
	struct call_path *paths = memory_zeroed(count, sizeof(*paths));
	struct weighted_path *weighted = memory_zeroed(count, sizeof(*weighted));
	struct cause *cause = entry->cause;

	for (size_t i = 0; i < count; i++) {
		const struct wait *wait = entry->sampled.items[i];
		struct cause_key key = { 0 };

		describe_stack(search, wait, &key);
		cause->file = !i || cause->file == key.file ? key.file : NULL;
		cause->system_call =
			!i || cause->system_call == key.system_call ? key.system_call : NULL;
		paths[i] = call_path_of_sample(search->functions, search->view->trace, wait->stack);
		weighted[i] = (struct weighted_path){
			&paths[i], wait_weight(wait) * (double)(wait->end_ns - wait->begin_ns)
		};
	}
	array_free(&cause->stack);
	cause->stack = call_path_common(weighted, count);
	for (size_t i = 0; i < count; i++)
		array_free(&paths[i]);
	free(paths);
	free(weighted);
}

static int compare_stays(const void *a, const void *b)
{
	return COMPARE(((const struct stay *)a)->end_ns, ((const struct stay *)b)->end_ns);
}

/* The model lists a thread's stays only for some traces. */
static void list_stays(struct cause_search *search, uint64_t begin_ns, uint64_t end_ns)
{
	const struct trace *trace = search->view->trace;

	array_for_each(cpu, &trace->cpus)
		array_for_each(slice, &cpu->slices)
			if (slice->thread && slice->begin_ns < end_ns && slice->end_ns > begin_ns)
				array_push(&search->threads[slice->thread->index].stays,
					   (struct stay){ .begin_ns = slice->begin_ns,
							  .end_ns = slice->end_ns });
	for (size_t i = 0; i < trace->threads.count; i++)
		array_sort(&search->threads[i].stays, compare_stays);
}

static void free_entry(struct cause_entry *entry)
{
	array_free(&entry->sampled);
	free(entry);
}

struct cause *follow_begin(struct cause_search *search, const struct view *view,
			   struct function_set *functions, uint64_t begin_ns, uint64_t end_ns)
{
	struct cause *call = memory_new(struct cause);

	*search = (struct cause_search){
		.view = view,
		.functions = functions,
		.end_ns = end_ns,
		.stacks = call_tree_new(),
		.threads = memory_zeroed(view->trace->threads.count, sizeof(*search->threads)),
	};
	*call = (struct cause){ .ns = end_ns - begin_ns, .begin_ns = begin_ns, .end_ns = end_ns };
	list_stays(search, begin_ns, end_ns);
	return call;
}

void follow_end(struct cause_search *search, struct cause *call)
{
	search_divide_running(search);
	for (struct cause_entry *entry = search->entries; entry; entry = entry->hh.next)
		if (entry->sampled.count)
			place_short_waits(search, entry);
	hash_free(search->entries, free_entry);
	for (size_t i = 0; i < search->view->trace->threads.count; i++) {
		array_free(&search->threads[i].stays);
		array_free(&search->threads[i].spans);
	}
	free(search->threads);
	call_tree_free(search->stacks);
	cause_tidy(call, call->ns);
}

struct cause *search_causes(const struct view *view, struct function_set *functions,
			    const struct thread *thread, uint64_t begin_ns, uint64_t end_ns)
{
	struct cause_search search;
	struct cause *call = follow_begin(&search, view, functions, begin_ns, end_ns);

	follow_thread(&search, &(struct link){ .cause = call }, thread, begin_ns, end_ns);
	follow_end(&search, call);
	return call;
}
