// SPDX-License-Identifier: BSD-2-Clause
/*
 * Joins causes into rows. Under a contended lock, each of many threads ends a few of a call's
 * waits, and waited for the others in turn. No branch of that tree is large, but nearly all end in
 * the same place: what the lock's holders do.
 */
#include "decode/views/slow/causes/cause_rows.h"

#define MIN_CROWD 3 /* wakers in one place, of whom none has half of its time */

static int compare_parties(const void *a, const void *b)
{
	const struct cause *left = a, *right = b;

	return cause_compare_places(left, right)			  ?:
		       party_compare(&left->by, &right->by)		  ?:
		       COMPARE(!left->merged_count, !right->merged_count) ?:
		       strcmp(left->file ?: "", right->file ?: "");
}

static int compare_sizes(const void *a, const void *b)
{
	return cause_compare_sizes(a, b);
}

static int compare_places(const void *a, const void *b)
{
	return cause_compare_places(a, b) ?: cause_compare_sizes(a, b);
}

static void join(struct cause *sum, struct cause *row)
{
	if (party_compare(&sum->by, &row->by))
		sum->waker_stack.count = 0;
	cause_add(sum, row);
	array_append(&sum->causes, row->causes.items, row->causes.count);
	array_free(&row->causes);
}

/* An event loop is woken through these descriptors whatever it waits for, so they tell nothing. */
static bool is_only_signalled(const struct cause *wait)
{
	static const char *const files[] = { "[signalfd]", "[eventfd]", "[timerfd]" };

	if (!wait->file || !wait->system_call || !strstr(wait->system_call, "poll"))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(files); i++)
		if (!strcmp(wait->file, files[i]))
			return true;
	return false;
}

static struct cause_rows copy_rows(const struct cause *list)
{
	struct cause_rows rows = { 0 };
	struct cause rest = { .kind = CAUSE_UNKNOWN, .ns = list->ns, .note = CAUSE_NOT_FOLLOWED };

	array_for_each(cause, &list->causes) {
		struct cause row = **cause;

		if (is_only_signalled(&row))
			row.file = NULL;
		memset(&row.causes, 0, sizeof(row.causes));
		array_append(&row.causes, (*cause)->causes.items, (*cause)->causes.count);
		array_push(&rows, row);
		rest.ns -= row.ns;
	}
	/* A row of several threads has no causes for those that were not traced. */
	if (rest.ns)
		array_push(&rows, rest);
	return rows;
}

/* Causes are equal if their list was itself joined, or if they lost their files. */
static void join_equal(struct cause_rows *rows)
{
	size_t kept = 0;

	array_sort(rows, compare_parties);
	array_for_each(row, rows) {
		if (kept && !compare_parties(&rows->items[kept - 1], row))
			join(&rows->items[kept - 1], row);
		else
			rows->items[kept++] = *row;
	}
	rows->count = kept;
}

/* Whether the place, whose largest row is `first`, has a crowd of traced wakers. */
static bool is_crowded(const struct cause *first, const struct cause *end)
{
	uint64_t ns = 0;
	size_t count = 0;

	for (const struct cause *row = first; row < end && !cause_compare_places(first, row);
	     row++) {
		ns += row->ns;
		count += row->kind == CAUSE_BLOCKED && row->causes.count;
	}
	return count >= MIN_CROWD && first->ns < ns / 2;
}

/* In each place, joins the small waits, or all if they are a crowd's. */
static void join_small(struct cause_rows *rows, uint64_t least_ns)
{
	struct cause *sum = NULL;
	bool has_crowd = false;
	size_t kept = 0;

	array_sort(rows, compare_places);
	array_for_each(row, rows) {
		bool is_small;

		if (!kept || cause_compare_places(&rows->items[kept - 1], row)) {
			has_crowd = is_crowded(row, rows->items + rows->count);
			sum = NULL;
		}
		is_small = (has_crowd || row->ns < least_ns) &&
			   (row->by.name || row->by.device || row->merged_count);
		if (is_small && sum) {
			join(sum, row);
		} else {
			sum = is_small ? &rows->items[kept] : sum;
			rows->items[kept++] = *row;
		}
	}
	rows->count = kept;
}

/* A waker that waited in the row's own place was one of the queue, so its causes stand for it. */
static void skip_queue(struct cause *row)
{
	for (size_t i = 0; i < row->causes.count;) {
		const struct cause *inner = row->causes.items[i];

		if (inner->causes.count && !cause_compare_places(row, inner)) {
			row->causes.items[i] = row->causes.items[--row->causes.count];
			array_append(&row->causes, inner->causes.items, inner->causes.count);
		} else {
			i++;
		}
	}
}

struct cause_rows cause_rows_of(const struct cause *list, uint64_t whole_ns)
{
	struct cause_rows rows = copy_rows(list);

	join_equal(&rows);
	join_small(&rows, whole_ns / 100 * CAUSE_ROW_PERCENT);
	array_for_each(row, &rows)
		if (row->merged_count)
			skip_queue(row);
	array_sort(&rows, compare_sizes);
	return rows;
}

void cause_rows_free(struct cause_rows *rows)
{
	array_for_each(row, rows)
		array_free(&row->causes);
	array_free(rows);
}
