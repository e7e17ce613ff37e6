// SPDX-License-Identifier: BSD-2-Clause
/*
 * Sorts slow calls by their root causes. Calls whose roots are the same thread's activity at the
 * same time are one incident, and incidents whose roots have the same telling frames are one group.
 */
#include <ctype.h>
#include <sys/param.h>

#include "decode/views/slow/findings.h"

#define KEY_FRAMES 2 /* the most telling of a stack, by which causes differ */
#define FEW_SAMPLES 4 /* fewer than these often fall into one callee by chance */

static int compare_durations(const void *a, const void *b)
{
	const struct slow_call *left = *(struct slow_call *const *)a;
	const struct slow_call *right = *(struct slow_call *const *)b;

	return COMPARE(right->time->ns, left->time->ns) ?: COMPARE(left->snapshot, right->snapshot);
}

/*
 * Samples tell the kinds of running apart only roughly, so here those are one activity. Several
 * threads are taken for the same ones if the calls waited for them in the same place.
 */
static int compare_activities(const struct slow_call *a, const struct slow_call *b)
{
	const struct cause *left = &a->root.cause, *right = &b->root.cause;
	int order = party_compare(&a->root.thread, &b->root.thread) ?:
			    COMPARE(cause_is_wait(left) ? left->kind : 0,
				    cause_is_wait(right) ? right->kind : 0);

	if (order || a->root.thread.name || b->root.thread.name)
		return order;
	return call_path_compare(&a->time->causes.items[0]->stack,
				 &b->time->causes.items[0]->stack);
}

static int compare_roots(const void *a, const void *b)
{
	const struct slow_call *left = *(struct slow_call *const *)a;
	const struct slow_call *right = *(struct slow_call *const *)b;

	return compare_activities(left, right)					      ?:
		       COMPARE(left->root.cause.begin_ns, right->root.cause.begin_ns) ?:
		       compare_durations(a, b);
}

/* The threads of a pool differ only in their numbers, as worker-1 and worker-12 do. */
static char *pool_name(const char *name)
{
	char *pool = memory_string(name), *out = pool;

	for (; *name; name++)
		if (!isdigit((unsigned char)*name))
			*out++ = *name;
	*out = '\0';
	return pool;
}

/* A thread's name counts only where no stack of its own tells what it did. */
static char *make_key(const struct findings *findings, const struct slow_call *call)
{
	const struct root *root = &call->root;
	const struct cause *cause = &root->cause;
	char *place = findings_describe(findings, call, cause->kind, &root->stack,
					(struct path_room){ SIZE_MAX, KEY_FRAMES });
	char *pool =
		pool_name(root->thread.name && (cause->by.name || !place) ? root->thread.name : "");
	char *key = memory_printf("%d %d %d %s\n%s\n%s\n%s", cause->kind, !!cause->by.name,
				  !!cause->merged_count, pool, cause->by.device ?: "",
				  cause->note ?: "", place ?: "");

	free(place);
	free(pool);
	return key;
}

static void add_incident(struct findings *findings, struct slow_call **calls, size_t count)
{
	struct incident incident = { .calls = calls, .count = count };

	qsort(calls, count, sizeof(struct slow_call *), compare_durations);
	incident.witness = calls[0];
	for (size_t i = 0; i < count; i++) {
		incident.ns += calls[i]->time->ns;
		if (!incident.witness->root.stack.count && calls[i]->root.stack.count)
			incident.witness = calls[i];
	}
	incident.key = make_key(findings, incident.witness);
	array_push(&findings->incidents, incident);
}

static void find_incidents(struct findings *findings)
{
	struct slow_call **calls = findings->ordered.items;

	array_sort(&findings->ordered, compare_roots);
	for (size_t first = 0, end; first < findings->ordered.count; first = end) {
		uint64_t end_ns = calls[first]->root.cause.end_ns;

		for (end = first + 1; end < findings->ordered.count &&
				      !compare_activities(calls[first], calls[end]) &&
				      calls[end]->root.cause.begin_ns < end_ns;
		     end++)
			end_ns = MAX(end_ns, calls[end]->root.cause.end_ns);
		add_incident(findings, calls + first, end - first);
	}
}

static int compare_incidents(const void *a, const void *b)
{
	const struct incident *left = a, *right = b;

	return strcmp(left->key, right->key) ?: compare_durations(left->calls, right->calls);
}

static int compare_groups(const void *a, const void *b)
{
	const struct cause_group *left = a, *right = b;

	return COMPARE(right->ns, left->ns) ?:
		       compare_durations(left->incidents->calls, right->incidents->calls);
}

static void find_groups(struct findings *findings)
{
	struct cause_group *group = NULL;

	array_sort(&findings->incidents, compare_incidents);
	array_for_each(incident, &findings->incidents) {
		const struct root *root = &incident->witness->root;

		if (!group || strcmp(group->incidents->key, incident->key) != 0) {
			array_push(&findings->groups,
				   (struct cause_group){ .incidents = incident,
							 .thread_name = root->thread.name,
							 .file = root->cause.file });
			group = &findings->groups.items[findings->groups.count - 1];
		}
		if (group->thread_name != root->thread.name)
			group->thread_name = NULL;
		if (group->file != root->cause.file)
			group->file = NULL;
		group->count++;
		group->call_count += incident->count;
		group->ns += incident->ns;
		for (size_t i = 0; i < incident->count; i++)
			group->root_ns += incident->calls[i]->root.ns;
	}
	array_sort(&findings->groups, compare_groups);
}

static void number_calls(struct findings *findings)
{
	uint32_t group_number = 0, incident_number = 0;

	array_for_each(group, &findings->groups) {
		group_number++;
		for (const struct incident *incident = group->incidents;
		     incident < group->incidents + group->count; incident++) {
			incident_number++;
			for (size_t i = 0; i < incident->count; i++) {
				incident->calls[i]->group = group_number;
				incident->calls[i]->incident = incident_number;
			}
		}
	}
}

/* How many calls have a root of that kind, with exactly that stack. */
static size_t count_roots(const struct findings *findings, enum cause_kind kind,
			  const struct call_path *stack)
{
	size_t count = 0;

	array_for_each(call, &findings->calls)
		count += (*call)->root.cause.kind == kind &&
			 !call_path_compare(&(*call)->root.stack, stack);
	return count;
}

/* Shortens a root that rests on few samples to a caller under the trigger that is more often one.
 */
static void widen_root(const struct findings *findings, struct slow_call *call)
{
	struct root *root = &call->root;
	struct call_path caller = root->stack;
	size_t below = call_path_trigger_depth(&caller, call->function), own;

	if (cause_is_wait(&root->cause) || root->ns >= FEW_SAMPLES * call->sample_period_ns ||
	    !below)
		return;
	own = count_roots(findings, root->cause.kind, &caller);
	while (--caller.count > below) {
		if (count_roots(findings, root->cause.kind, &caller) > own) {
			root->stack.count = caller.count;
			return;
		}
	}
}

void findings_group(struct findings *findings)
{
	array_sort(&findings->calls, compare_durations);
	array_for_each(call, &findings->calls) {
		(*call)->root = root_find((*call)->time, (*call)->thread);
		if ((*call)->root.ns)
			array_push(&findings->ordered, *call);
	}
	array_for_each(call, &findings->ordered)
		widen_root(findings, *call);
	find_incidents(findings);
	find_groups(findings);
	number_calls(findings);
}
