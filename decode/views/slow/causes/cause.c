// SPDX-License-Identifier: BSD-2-Clause
/* Keeps a tree of causes small, however many threads and stacks its call met. */
#include "decode/views/slow/causes/cause.h"

#include <inttypes.h>
#include <sys/param.h>

#define SMALL_PART 100 /* a cause is small below this part of the call */
#define TINY_PART 1000 /* and below this one, it is not worth following or keeping apart */
#define MAX_TINY_CAUSES 8 /* in one list */

const char *const cause_kind_names[CAUSE_KIND_COUNT] = { "computed", "system_call", "page_faults",
							 "blocked",  "runnable",    "unknown" };

static uint64_t identity_of(const struct party *party)
{
	return party->fiber.kind ? party->fiber.number ?: party->fiber.id : party->tid;
}

int party_compare(const struct party *a, const struct party *b)
{
	return COMPARE(a->fiber.id ? a->pid : 0, b->fiber.id ? b->pid : 0) ?:
		       COMPARE(identity_of(a), identity_of(b));
}

char *party_describe(const struct party *party)
{
	const struct party_fiber *fiber = &party->fiber;

	if (!fiber->kind)
		return memory_printf("%s (tid %u)", party->name, party->tid);
	if (!fiber->number)
		return memory_printf("a %s of %s", fiber->kind, party->name);
	if (!fiber->function)
		return memory_printf("%s %" PRIu64, fiber->kind, fiber->number);
	return memory_printf("%s %" PRIu64 " (%s)", fiber->kind, fiber->number, fiber->function);
}

char *party_describe_several(const struct party *party)
{
	return memory_printf("several %ss", party->fiber.kind ?: "thread");
}

static void free_causes(struct cause *cause)
{
	array_for_each(inner, &cause->causes)
		cause_free(*inner);
	array_free(&cause->causes);
}

void cause_free(struct cause *cause)
{
	if (!cause)
		return;
	free_causes(cause);
	array_free(&cause->stack);
	array_free(&cause->waker_stack);
	free(cause);
}

static int compare_texts(const char *a, const char *b)
{
	return strcmp(a ?: "", b ?: "");
}

int cause_compare_places(const struct cause *a, const struct cause *b)
{
	return COMPARE(a->kind, b->kind)			     ?:
		       call_path_compare(&a->stack, &b->stack)	     ?:
		       compare_texts(a->system_call, b->system_call) ?:
		       compare_texts(a->note, b->note)		     ?:
		       compare_texts(a->reason, b->reason)	     ?:
		       compare_texts(a->by.device, b->by.device);
}

int cause_compare_sizes(const struct cause *a, const struct cause *b)
{
	return COMPARE(b->ns, a->ns)		     ?:
		       cause_compare_places(a, b)    ?:
		       party_compare(&a->by, &b->by) ?:
						       compare_texts(a->file, b->file);
}

static int compare_places(const void *a, const void *b)
{
	return cause_compare_places(*(struct cause *const *)a, *(struct cause *const *)b);
}

static int compare_sizes(const void *a, const void *b)
{
	return cause_compare_sizes(*(struct cause *const *)a, *(struct cause *const *)b);
}

void cause_add(struct cause *sum, const struct cause *other)
{
	sum->ns += other->ns;
	sum->count += other->count;
	sum->timeouts += other->timeouts;
	sum->begin_ns = MIN(sum->begin_ns, other->begin_ns);
	sum->end_ns = MAX(sum->end_ns, other->end_ns);
	sum->file = sum->file == other->file ? sum->file : NULL;
	sum->line = sum->line == other->line ? sum->line : NULL;
	sum->channel = sum->channel == other->channel ? sum->channel : NULL;
	sum->merged_count += other->merged_count;
	sum->hand_overs = MAX(sum->hand_overs, other->hand_overs);
	if (party_compare(&sum->by, &other->by)) {
		sum->merged_count += !!sum->by.name + !!other->by.name;
		sum->by = (struct party){ .fiber.kind = sum->by.fiber.kind };
		sum->hand_overs = 0;
	}
}

/* Gives an empty list one unknown cause, so that it adds up when it is joined to another. */
static void fill_list(struct cause *wait)
{
	struct cause *unknown;

	if (wait->causes.count)
		return;
	unknown = memory_new(struct cause);
	*unknown = (struct cause){ .kind = CAUSE_UNKNOWN,
				   .ns = wait->ns,
				   .begin_ns = wait->begin_ns,
				   .end_ns = wait->end_ns,
				   .note = CAUSE_NOT_FOLLOWED };
	array_push(&wait->causes, unknown);
}

/* Moves `other` into `sum`, with its list, and frees it. */
static void merge(struct cause *sum, struct cause *other)
{
	if (sum->causes.count || other->causes.count) {
		fill_list(sum);
		fill_list(other);
		array_append(&sum->causes, other->causes.items, other->causes.count);
		other->causes.count = 0;
	}
	cause_add(sum, other);
	array_free(&sum->waker_stack);
	cause_free(other);
}

/* Joins the small causes that differ only in their thread or file, and drops the empty ones. */
static void merge_small(struct cause *cause, uint64_t whole_ns)
{
	struct cause *small = NULL;
	size_t kept = 0;

	array_sort(&cause->causes, compare_places);
	array_for_each(inner, &cause->causes) {
		bool is_small = (*inner)->ns < whole_ns / SMALL_PART;

		if (!(*inner)->ns) {
			cause_free(*inner);
		} else if (is_small && small && !compare_places(&small, inner)) {
			merge(small, *inner);
		} else {
			small = is_small ? *inner : small;
			cause->causes.items[kept++] = *inner;
		}
	}
	cause->causes.count = kept;
}

/* Of a sorted list, keeps a few tiny causes, and of the others only the sum of each kind. */
static void merge_tiny(struct cause *cause, uint64_t whole_ns)
{
	struct cause *sums[CAUSE_KIND_COUNT] = { 0 };
	size_t kept = 0, tiny_count = 0;

	array_for_each(inner, &cause->causes) {
		struct cause **sum = &sums[(*inner)->kind];

		if ((*inner)->ns >= whole_ns / TINY_PART || ++tiny_count <= MAX_TINY_CAUSES) {
			cause->causes.items[kept++] = *inner;
		} else if (!*sum) {
			*sum = cause->causes.items[kept++] = *inner;
		} else {
			merge(*sum, *inner);
			free_causes(*sum);
			array_free(&(*sum)->stack);
			(*sum)->line = NULL;
			(*sum)->system_call = (*sum)->reason = NULL;
			(*sum)->note = "in many places";
			(*sum)->by = (struct party){ 0 };
			(*sum)->merged_count = (*sum)->hand_overs = 0;
		}
	}
	cause->causes.count = kept;
}

static bool knows_any(const struct cause *cause)
{
	array_for_each(inner, &cause->causes)
		if ((*inner)->kind != CAUSE_UNKNOWN)
			return true;
	return false;
}

void cause_tidy(struct cause *cause, uint64_t whole_ns)
{
	merge_small(cause, whole_ns);
	array_sort(&cause->causes, compare_sizes);
	merge_tiny(cause, whole_ns);
	array_sort(&cause->causes, compare_sizes);
	array_for_each(inner, &cause->causes) {
		if ((*inner)->ns >= whole_ns / TINY_PART)
			cause_tidy(*inner, whole_ns);
		if ((*inner)->ns < whole_ns / TINY_PART || !knows_any(*inner))
			free_causes(*inner);
	}
}
