// SPDX-License-Identifier: BSD-2-Clause
/*
 * Divides running time among functions. The scheduler measured that time, so only its division is
 * an estimate, and the sums stay exact.
 *
 * The time first goes into pools. Where there is PT, each call path has a pool of its own, and the
 * samples that fall into it only tell user code from system calls and page faults. All other time
 * of a list is in one pool, which its samples divide equally. Last, paths with little time count in
 * their callers, so that time spread over many small functions still gets a name.
 */
#include <sys/param.h>
#include <uthash.h>

#include "common/clock.h"
#include "decode/model/thread_samples.h"
#include "decode/views/slow/causes/search.h"

#define UNTRACED UINT32_MAX /* the node of the pool for time without PT */
#define MIN_NAMED_PERCENT 15 /* of a list's running time, for a path to stand by itself */
#define MAX_PERIODS_PER_SAMPLE 3 /* beyond this, samples are missing */
#define ENOUGH_SAMPLES 10 /* to divide any time, as when a virtual machine's timer falls behind */

struct pool_key {
	struct cause *list;
	uintptr_t node;
};

struct pool {
	struct pool_key key;
	uint64_t ns, sample_count;
	/* Only in the UNTRACED pool: all the running time of the list, and when it was. */
	uint64_t whole_ns, unsure_ns, begin_ns, end_ns;
	uint64_t wait_ns; /* only in the UNTRACED pool of a wait: the longest that PT placed */
	UT_hash_handle hh;
};

/* A timer sample that a portion has taken. */
struct sample_link {
	const struct sample *sample;
	struct sample_link *next;
};

/* Time of one kind in one path. */
struct portion {
	struct pool *pool; /* where it comes from; from fold() on, its list's UNTRACED pool */
	enum cause_kind kind;
	uint16_t system_call;
	uint32_t node; /* moves towards the root while it is too small */
	uint32_t shown_node; /* the innermost that is common to all of its time */
	uint64_t ns;
	struct sample_link *first, *last; /* its samples; NULL if it has none */
};

struct portions {
	struct portion *items;
	size_t count, capacity;
};

/* How far a thread's events, spans and samples have been followed. */
struct traced_thread {
	ARRAY(uint32_t) nodes; /* one for each open frame */
	uint64_t now_ns;
	size_t next_span, next_sample;
};

struct division {
	struct cause_search *search;
	struct pool *pools;
	ARRAY(struct pool *) last_pools; /* by node: saves hashing at each call and return */
	struct portions portions; /* at first one for each sample, without time */
	struct traced_thread *threads; /* by index */
	struct sample_link *links; /* by index in the trace's samples; zero until one is taken */
};

static struct pool *find_pool(struct division *division, struct cause *list, uint32_t node)
{
	struct pool_key key = { list, node };
	struct pool *pool;

	// NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): it has no padding
	HASH_FIND(hh, division->pools, &key, sizeof(key), pool);
	if (!pool) {
		pool = memory_new(struct pool);
		pool->key = key;
		pool->begin_ns = TIME_NEVER;
		HASH_ADD(hh, division->pools, key, sizeof(key), pool);
	}
	return pool;
}

static struct pool *find_traced_pool(struct division *division, struct cause *list, uint32_t node)
{
	struct pool **last;

	while (division->last_pools.count <= node)
		array_push(&division->last_pools, NULL);
	last = &division->last_pools.items[node];
	if (!*last || (*last)->key.list != list)
		*last = find_pool(division, list, node);
	return *last;
}

/* Gives the pool the thread's timer samples in a span. `*next` is an index in them, and moves on.
 */
static void take_samples(struct division *division, struct pool *pool, const struct thread *thread,
			 size_t *next, uint64_t begin_ns, uint64_t end_ns)
{
	const struct sample *all = division->search->view->trace->samples.items;

	for (; *next < thread->samples.count && thread->samples.items[*next]->time_ns < end_ns;
	     ++*next) {
		const struct sample *sample = thread->samples.items[*next];
		struct sample_link *link = &division->links[sample - all];
		struct portion portion = {
			.pool = pool, .node = (uint32_t)pool->key.node, .first = link, .last = link
		};

		if (sample->cause != SAMPLE_TIMER || sample->time_ns < begin_ns || link->sample)
			continue;
		link->sample = sample;
		if (portion.node == UNTRACED)
			portion.node = search_node_of(division->search, sample);
		else
			portion.node = search_add_inlined(division->search, portion.node, sample);
		portion.kind = cause_kind_of_activity(sample->activity);
		if (portion.kind == CAUSE_SYSTEM_CALL)
			portion.system_call = sample->system_call;
		array_push(&division->portions, portion);
		pool->sample_count++;
	}
}

/* Of several waits that are one cause, the longest gives the stack. */
static void place_wait(struct division *division, struct cause *wait, uint32_t node, uint64_t ns)
{
	struct pool *pool = find_pool(division, wait, UNTRACED);

	if (ns > pool->wait_ns) {
		pool->wait_ns = ns;
		array_free(&wait->stack);
		wait->stack = search_path_of(division->search, node);
	}
}

/* The thread was in its innermost open frame from its previous event until this one. */
static void advance(struct division *division, const struct event *event)
{
	const struct searched_thread *searched = &division->search->threads[event->thread->index];
	struct traced_thread *thread = &division->threads[event->thread->index];

	for (; thread->next_span < searched->spans.count; thread->next_span++) {
		const struct searched_span *span = &searched->spans.items[thread->next_span];
		uint64_t begin_ns = MAX(span->begin_ns, thread->now_ns);
		uint64_t end_ns = MIN(span->end_ns, event->time_ns);
		uint32_t node =
			thread->nodes.count ? thread->nodes.items[thread->nodes.count - 1] : 0;

		if (node && begin_ns < end_ns && span->is_wait) {
			place_wait(division, span->cause, node, end_ns - begin_ns);
		} else if (node && begin_ns < end_ns) {
			struct pool *pool = find_traced_pool(division, span->cause, node);

			pool->ns += end_ns - begin_ns;
			take_samples(division, pool, event->thread, &thread->next_sample, begin_ns,
				     end_ns);
		}
		if (span->end_ns > event->time_ns)
			break;
	}
	thread->now_ns = event->time_ns;
}

static int take_events(void *context, const struct event *events, size_t count)
{
	struct division *division = context;

	for (const struct event *event = events; event < events + count; event++) {
		struct traced_thread *thread;
		uint32_t node;

		if ((event->kind != EVENT_ENTER && event->kind != EVENT_LEAVE) ||
		    !division->search->threads[event->thread->index].spans.count)
			continue;
		thread = &division->threads[event->thread->index];
		advance(division, event);
		if (event->kind == EVENT_LEAVE) {
			thread->nodes.count--;
			continue;
		}
		node = thread->nodes.count ? thread->nodes.items[thread->nodes.count - 1] : 0;
		if (call_path_takes(event->function))
			node = call_tree_child(division->search->stacks, node, event->function);
		array_push(&thread->nodes, node);
	}
	return 0;
}

static void add_traced(struct division *division)
{
	struct view view = *division->search->view;
	size_t count = view.trace->threads.count;

	/* Timed calls are of a few functions, so the samples' stacks say more. */
	if (view_has_timed_calls(&view))
		return;
	view.selection = &(struct selection){ .to_ns = TIME_NEVER };
	view.flow.quiet = true;
	view.flow.log_file = NULL;
	division->threads = memory_zeroed(count, sizeof(*division->threads));
	view_run_flow(&view, FLOW_CALLS, &(struct event_sink){ take_events, division }, NULL);
	for (size_t i = 0; i < count; i++)
		array_free(&division->threads[i].nodes);
	free(division->threads);
	array_free(&division->last_pools);
}

/* Gives each list's UNTRACED pool the time and the samples that PT has left. */
static void add_untraced(struct division *division)
{
	array_for_each(thread, &division->search->view->trace->threads) {
		array_for_each(span, &division->search->threads[(*thread)->index].spans) {
			size_t next = thread_samples_before(*thread, span->begin_ns);
			struct pool *pool = find_pool(division, span->cause, UNTRACED);

			if (span->is_wait)
				continue;
			pool->ns = pool->whole_ns += span->end_ns - span->begin_ns;
			pool->unsure_ns += span->unsure_ns;
			pool->begin_ns = MIN(pool->begin_ns, span->begin_ns);
			pool->end_ns = MAX(pool->end_ns, span->end_ns);
			take_samples(division, pool, *thread, &next, span->begin_ns, span->end_ns);
		}
	}
	for (const struct pool *pool = division->pools; pool; pool = pool->hh.next)
		if (pool->key.node != UNTRACED)
			find_pool(division, pool->key.list, UNTRACED)->ns -= pool->ns;
}

static struct cause *add_cause(const struct pool *untraced, enum cause_kind kind, uint64_t ns)
{
	struct cause *cause = memory_new(struct cause);

	*cause = (struct cause){
		.kind = kind, .ns = ns, .begin_ns = untraced->begin_ns, .end_ns = untraced->end_ns
	};
	array_push(&untraced->key.list->causes, cause);
	return cause;
}

/* Takes from an UNTRACED pool the time that its samples cannot stand for. */
static void add_unsampled(const struct cause_search *search, struct pool *pool)
{
	uint64_t period_ns = NS_PER_S / MAX(search->view->trace->start.sample_hz, 1);
	uint64_t sampled_ns = MIN(pool->sample_count * period_ns, pool->ns);
	uint64_t unrecorded_ns = MIN(pool->unsure_ns, pool->ns - sampled_ns);
	bool has_enough =
		pool->sample_count >= ENOUGH_SAMPLES && !search->view->trace->lost_records;

	add_cause(pool, CAUSE_UNKNOWN, unrecorded_ns)->note = "not recorded";
	pool->ns -= unrecorded_ns;
	if (!has_enough && pool->ns > sampled_ns * MAX_PERIODS_PER_SAMPLE) {
		add_cause(pool, CAUSE_UNKNOWN, pool->ns - sampled_ns)->note =
			"on a CPU, but not sampled";
		pool->ns = sampled_ns;
	}
}

/* Empties the pools into portions. */
static void share_out(struct division *division)
{
	for (struct pool *pool = division->pools; pool; pool = pool->hh.next) {
		if (pool->key.node == UNTRACED) {
			add_unsampled(division->search, pool);
		} else if (!pool->sample_count) {
			array_push(
				&division->portions,
				(struct portion){ .pool = pool, .node = (uint32_t)pool->key.node });
			pool->sample_count = 1;
		}
	}
	array_for_each(portion, &division->portions) {
		struct pool *pool = portion->pool;

		portion->ns = pool->ns / pool->sample_count--;
		pool->ns -= portion->ns;
		portion->pool = find_pool(division, pool->key.list, UNTRACED);
		portion->shown_node = portion->node;
	}
}

static int compare_depths(const void *a, const void *b, void *context)
{
	const struct call_node *nodes = context;

	return COMPARE(nodes[((const struct portion *)a)->node].depth,
		       nodes[((const struct portion *)b)->node].depth);
}

static int compare_portions(const void *a, const void *b)
{
	const struct portion *left = a, *right = b;

	return COMPARE((uintptr_t)left->pool, (uintptr_t)right->pool) ?:
		       COMPARE(left->node, right->node)		      ?:
		       COMPARE(left->kind, right->kind)		      ?:
		       COMPARE(left->system_call, right->system_call);
}

static void add_portion(struct portion *sum, const struct portion *other)
{
	sum->ns += other->ns;
	sum->shown_node = sum->node;
	if (other->first) {
		*(sum->first ? &sum->last->next : &sum->first) = other->first;
		sum->last = other->last;
	}
}

/* The line of the portion's own function at which most of its samples are, if there is one. */
static const struct function *find_line(struct cause_search *search, const struct portion *portion)
{
	const struct function *own = search_own_function(search, portion->shown_node), *best = NULL;
	struct function_map counts = { 0 };
	uint32_t all = 0, most = 0;

	for (const struct sample_link *link = portion->first; link; link = link->next, all++) {
		const struct function *line = search_line_in(search, link->sample, own);

		if (line && ++*function_map_at(&counts, line) > most) {
			most++;
			best = line;
		}
	}
	array_free(&counts);
	return most > all / 2 ? best : NULL;
}

/* Joins the equal portions of one depth. The large ones become causes, and the others move up. */
static void fold_level(struct cause_search *search, struct portions *level, uint32_t depth)
{
	size_t kept = 0;

	array_sort(level, compare_portions);
	for (size_t i = 0; i < level->count;) {
		struct portion sum = level->items[i++];
		struct cause *cause;

		for (; i < level->count && !compare_portions(&sum, &level->items[i]); i++)
			add_portion(&sum, &level->items[i]);
		if (depth > 1 && sum.ns < sum.pool->whole_ns / 100 * MIN_NAMED_PERCENT) {
			sum.node = search->stacks->nodes.items[sum.node].parent;
			level->items[kept++] = sum;
			continue;
		}
		cause = add_cause(sum.pool, sum.kind, sum.ns);
		cause->stack = search_path_of(search, sum.shown_node);
		cause->line = find_line(search, &sum);
		if (sum.kind == CAUSE_SYSTEM_CALL)
			cause->system_call = search_name_system_call(search, sum.system_call);
	}
	level->count = kept;
}

static void fold(struct cause_search *search, struct portions *portions)
{
	struct call_node *nodes = search->stacks->nodes.items;
	struct portions level = { 0 };

	if (!portions->count)
		return;
	qsort_r(portions->items, portions->count, sizeof(struct portion), compare_depths, nodes);
	for (uint32_t depth = nodes[portions->items[portions->count - 1].node].depth + 1;
	     depth--;) {
		while (portions->count &&
		       nodes[portions->items[portions->count - 1].node].depth == depth)
			array_push(&level, portions->items[--portions->count]);
		fold_level(search, &level, depth);
	}
	array_free(&level);
}

void search_divide_running(struct cause_search *search)
{
	struct division division = {
		.search = search,
		.links = memory_zeroed(search->view->trace->samples.count,
				       sizeof(struct sample_link)),
	};

	/* PT's stacks are a thread's, and do not follow a runtime from one fiber to another. */
	if (!search->follow_fiber)
		add_traced(&division);
	add_untraced(&division);
	share_out(&division);
	fold(search, &division.portions);
	hash_free(division.pools, free);
	array_free(&division.portions);
	free(division.links);
}
