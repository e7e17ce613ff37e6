// SPDX-License-Identifier: BSD-2-Clause
/* Follows a call's largest causes down, and then counts all branches that end in the same place. */
#include "decode/views/slow/causes/root.h"

#include <sys/param.h>

#include "decode/views/slow/causes/cause_rows.h"

/* How much of a root's time each thread has. */
struct thread_share {
	struct party thread;
	uint64_t ns;
};

struct thread_shares {
	struct thread_share *items;
	size_t count, capacity;
};

/* Samples scatter running time over stacks, so a kind counts as a whole. Blocked time is exact. */
static bool count_together(const struct cause *a, const struct cause *b)
{
	return a->kind == b->kind &&
	       (a->kind != CAUSE_BLOCKED ||
		(a->by.device == b->by.device && !call_path_compare(&a->stack, &b->stack)));
}

/* The largest of the rows that have the most time together, and that time. */
static const struct cause *find_leader(const struct cause_rows *rows, uint64_t *most_ns)
{
	const struct cause *leader = NULL;

	*most_ns = 0;
	array_for_each(row, rows) {
		uint64_t ns = 0;

		array_for_each(other, rows)
			ns += count_together(row, other) ? other->ns : 0;
		if (ns > *most_ns) {
			*most_ns = ns;
			leader = row;
		}
	}
	return leader;
}

static struct call_path common_stack(const struct cause_rows *rows, enum cause_kind kind)
{
	ARRAY(struct weighted_path) paths = { 0 };
	struct call_path common;

	array_for_each(row, rows)
		if (row->kind == kind && row->stack.count)
			array_push(&paths, (struct weighted_path){ &row->stack, (double)row->ns });
	common = call_path_common(paths.items, paths.count);
	array_free(&paths);
	return common;
}

/* The root is a wait, of which `root->ns` is the whole place's time so far. */
static void end_at_wait(struct root *root, const struct cause_rows *rows)
{
	struct cause *wait = &root->cause;
	uint64_t party_ns = 0;

	/* One wait can be several rows, as when it was woken twice and its file is known only once.
	 */
	array_for_each(row, rows)
		if (count_together(wait, row) && !party_compare(&row->by, &wait->by) &&
		    row->by.device == wait->by.device)
			party_ns += row->ns;
	root->stack = call_path_copy(&wait->stack, wait->stack.count);
	if (wait->ns < root->ns / 2)
		wait->file = NULL;
	if (party_ns < root->ns / 2) {
		wait->by = (struct party){ .fiber.kind = wait->by.fiber.kind };
		wait->merged_count = MAX(wait->merged_count, 2);
	} else if (!wait->merged_count) {
		root->ns = party_ns;
		root->thread = wait->by.name ? wait->by : root->thread;
	}
}

static struct root descend(const struct cause *list, struct party thread, uint64_t whole_ns)
{
	struct cause_rows rows = cause_rows_of(list, whole_ns);
	struct root root = { .thread = thread }, inner = { .cause.kind = CAUSE_UNKNOWN };
	const struct cause *leader = find_leader(&rows, &root.ns);

	/* Where many threads shared the CPU, no one of them is the cause. */
	if (leader && leader->causes.count &&
	    (leader->kind == CAUSE_BLOCKED || leader->ns >= root.ns / 2))
		inner = descend(leader, leader->by, whole_ns);
	if (inner.cause.kind != CAUSE_UNKNOWN) {
		root = inner;
	} else if (leader) {
		array_free(&inner.stack);
		root.cause = *leader;
		memset(&root.cause.causes, 0, sizeof(root.cause.causes));
		if (cause_is_wait(leader))
			end_at_wait(&root, &rows);
		else
			root.stack = common_stack(&rows, leader->kind);
	}
	cause_rows_free(&rows);
	return root;
}

static bool is_part_of(const struct root *root, const struct cause *cause)
{
	struct call_path start = cause->stack;

	start.count = MIN(start.count, root->stack.count);
	return count_together(&root->cause, cause) && !call_path_compare(&start, &root->stack);
}

static void add_shares(const struct root *root, const struct cause *list, struct party thread,
		       struct thread_shares *shares)
{
	uint64_t ns = 0;

	array_for_each(cause, &list->causes) {
		if (is_part_of(root, *cause))
			ns += (*cause)->ns;
		else
			add_shares(root, *cause, (*cause)->by, shares);
	}
	array_for_each(share, shares) {
		if (!party_compare(&share->thread, &thread)) {
			share->ns += ns;
			return;
		}
	}
	if (ns)
		array_push(shares, (struct thread_share){ thread, ns });
}

struct root root_find(const struct cause *time, struct party thread)
{
	struct root root = descend(time, thread, time->ns);
	struct thread_shares shares = { 0 };
	uint64_t ns = 0;

	if (!root.stack.count || root.cause.by.name || root.cause.merged_count)
		return root;
	add_shares(&root, time, thread, &shares);
	array_for_each(share, &shares)
		ns += share->ns;
	root.ns = MAX(root.ns, ns);
	root.thread = (struct party){ .fiber.kind = root.thread.fiber.kind };
	array_for_each(share, &shares)
		if (share->ns > ns / 2)
			root.thread = share->thread;
	array_free(&shares);
	return root;
}
