/* SPDX-License-Identifier: BSD-2-Clause */
/* One meaning of one instruction in a file: what plan.h makes, and uprobes.h attaches. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "include/probes.h"

struct probe {
	enum probe_point point;
	struct probe_role role; /* uprobes_add sets `is_set` */
	uint64_t file_offset;
	uint64_t semaphore_offset; /* in the file, of a USDT probe's reference counter; or 0 */
	int32_t callee_distance; /* as in `struct probe_site` */
	bool is_stepped;
	bool follows_pointer_call; /* a return site to which other callees may return too */
	int error; /* set by uprobes_add if the kernel refuses this instruction */
};

struct probes {
	struct probe *items;
	size_t count, capacity;
};

/* Whether something is counted from this point on, and so is missed without the probe. */
static inline bool probe_point_begins(enum probe_point point)
{
	return point == PROBE_ENTRY || point == PROBE_CALL || point == PROBE_MARK;
}
