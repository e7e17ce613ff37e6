// SPDX-License-Identifier: BSD-2-Clause
/*
 * A treap: a search tree by address that is also a heap by random priority, and so stays shallow.
 * Every change is made of two operations, split() and join().
 */
#include "decode/model/mapping_tree.h"

#include "common/clock.h"

struct mapping_node {
	const struct mapping_node *left, *right;
	uint64_t end; /* that of `mapping`, which saves a search a cache miss at each level */
	const struct mapping *mapping;
	uint32_t priority, version; /* `version` is the forest's when the node was made */
};

struct halves {
	const struct mapping_node *low, *high;
};

static const struct mapping_node *new_leaf(struct mapping_forest *forest, struct mapping mapping)
{
	struct mapping *copy = arena_take(&forest->arena, sizeof(*copy));
	struct mapping_node *node = arena_take(&forest->arena, sizeof(*node));

	/*
	 * The tree's shape affects no result, so the seed may vary. With a fixed one, a crafted
	 * input could make the tree as deep as it is large.
	 */
	if (!forest->seed)
		forest->seed = (uint32_t)clock_now_ns();
	*copy = mapping;
	*node = (struct mapping_node){ .end = mapping.end,
				       .mapping = copy,
				       .priority = (uint32_t)rand_r(&forest->seed),
				       .version = forest->version };
	return node;
}

/* `node` with other children. It is changed in place, unless a frozen tree may hold it. */
static const struct mapping_node *with_children(struct mapping_forest *forest,
						const struct mapping_node *node,
						const struct mapping_node *left,
						const struct mapping_node *right)
{
	struct mapping_node *changed = (struct mapping_node *)node;

	if (node->left == left && node->right == right)
		return node;
	if (node->version != forest->version)
		changed = arena_take(&forest->arena, sizeof(*changed));
	*changed = (struct mapping_node){ left,		 right,		 node->end,
					  node->mapping, node->priority, forest->version };
	return changed;
}

/* Divides a tree in two. The low half has the mappings that end by `address`. */
static struct halves split(struct mapping_forest *forest, const struct mapping_node *node,
			   uint64_t address)
{
	struct halves halves = { 0 };

	if (node && node->end <= address) {
		halves = split(forest, node->right, address);
		halves.low = with_children(forest, node, node->left, halves.low);
	} else if (node) {
		halves = split(forest, node->left, address);
		halves.high = with_children(forest, node, halves.high, node->right);
	}
	return halves;
}

/* Makes one tree of two. Every mapping of `low` must lie below those of `high`. */
static const struct mapping_node *
join(struct mapping_forest *forest, const struct mapping_node *low, const struct mapping_node *high)
{
	if (!low || !high)
		return low ? low : high;
	if (low->priority > high->priority)
		return with_children(forest, low, low->left, join(forest, low->right, high));
	return with_children(forest, high, join(forest, low, high->left), high->right);
}

void mapping_tree_put(struct mapping_forest *forest, struct space *space, struct mapping mapping)
{
	const struct mapping *first = space_find(space, mapping.start);
	const struct mapping *last = space_find(space, mapping.end - 1);
	struct halves halves = split(forest, space->tree, first ? first->start : mapping.start);
	const struct mapping_node *above =
		split(forest, halves.high, last ? last->end : mapping.end).high;
	const struct mapping_node *tree = halves.low;

	/* All that the new mapping overlaps is cut out. Put back what sticks out at either end. */
	if (first && first->start < mapping.start)
		tree = join(forest, tree,
			    new_leaf(forest, (struct mapping){ first->start, mapping.start,
							       first->offset, first->image }));
	tree = join(forest, tree, new_leaf(forest, mapping));
	if (last && last->end > mapping.end) {
		struct mapping rest = { mapping.end, last->end,
					last->offset + (mapping.end - last->start), last->image };

		tree = join(forest, tree, new_leaf(forest, rest));
	}
	space->tree = join(forest, tree, above);
}

void mapping_forest_freeze(struct mapping_forest *forest)
{
	forest->version++;
}

static const struct mapping *next_in(const struct mapping_node *tree, uint64_t address)
{
	const struct mapping *next = NULL;

	while (tree) {
		if (tree->end > address) {
			next = tree->mapping;
			tree = tree->left;
		} else {
			tree = tree->right;
		}
	}
	return next;
}

static const struct mapping *find_in(const struct mapping_node *tree, uint64_t address)
{
	const struct mapping *next = next_in(tree, address);

	return next && next->start <= address ? next : NULL;
}

const struct mapping *space_next(const struct space *space, uint64_t address)
{
	return next_in(space->tree, address);
}

const struct mapping *space_find_jit(const struct space *space, uint64_t address)
{
	const struct mapping *found = find_in(space->jit_tree, address);

	return found && found->image ? found : NULL;
}

const struct mapping *space_find(const struct space *space, uint64_t address)
{
	const struct mapping *found = find_in(space->tree, address);

	if (!space->jit_tree || (found && found->image->bytes))
		return found;
	return space_find_jit(space, address) ?: found;
}
