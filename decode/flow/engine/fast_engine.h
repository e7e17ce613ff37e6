/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The fast engine walks the block graph instead of single instructions. It reports missing code and
 * branches that do not fit the trace, but stops before a block that is unusual.
 */
#pragma once

#include "decode/flow/engine/fast_loop.h"

enum fast_result {
	FAST_FINISHED, /* the walk is at the run's end */
	FAST_FAILED, /* the walk is at the engine's `error`, where the slow engine would be too */
	FAST_HANDED_OVER, /* the slow engine must go on from the walk's address */
	FAST_REFUSED, /* the walk is of no use: the slow engine must decode the whole segment */
};

/* Walks from the walk's address and cursor. Its counts must be 0. */
enum fast_result fast_engine_walk(struct fast_engine *fast, struct walk *walk);
