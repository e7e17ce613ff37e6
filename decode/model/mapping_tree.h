/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Sets of disjoint mappings that keep their old versions, so that every address space of a
 * process's history can be asked. A change copies only the nodes on its path from the root. So a
 * process that maps n times costs n log n memory, and a fork costs none. A tree is searched
 * with space_find() and space_next() of trace.h.
 */
#pragma once

#include "common/arena.h"
#include "decode/model/trace.h"

/* Owns the memory of any number of trees. A zeroed one is ready, and NULL is the empty tree. */
struct mapping_forest {
	struct arena arena;
	uint32_t version, seed; /* the number of freezes; the state of the random priorities */
};

/*
 * Gives the space a tree in which `mapping`, which must not be empty, replaces what it overlaps.
 * The old tree stays valid only if the forest was frozen since it was made; otherwise its nodes are
 * reused.
 */
void mapping_tree_put(struct mapping_forest *forest, struct space *space, struct mapping mapping);

/* The function of a jitdump at `address`, whatever mapping lies there; or NULL. */
const struct mapping *space_find_jit(const struct space *space, uint64_t address);

/* Keeps every tree made so far as it is, whatever is put into it later. */
void mapping_forest_freeze(struct mapping_forest *forest);
