// SPDX-License-Identifier: BSD-2-Clause
/* The list is searched from end to end, which costs little beside writing a snapshot. */
#include "loader/trigger/kept_hits.h"

#include <sys/param.h>

static uint64_t duration_ns(const struct kept_hit *hit)
{
	return hit->begin_ns ? hit->end_ns - hit->begin_ns : UINT64_MAX;
}

static struct kept_hit *find_shortest(const struct kept_hits *kept)
{
	struct kept_hit *shortest = NULL;

	array_for_each(hit, kept)
		if (!shortest || duration_ns(hit) < duration_ns(shortest))
			shortest = hit;
	return shortest;
}

/* A fiber may end on another thread, so the tid does not tell. */
static struct kept_hit *find_same_call(const struct kept_hits *kept, const struct kept_hit *new)
{
	array_for_each(hit, kept)
		if (hit->ended != CALL_RETURNED && hit->pid == new->pid &&
		    hit->begin_ns == new->begin_ns)
			return hit;
	return NULL;
}

struct kept_hit *kept_hits_add(struct kept_hits *kept, const struct trigger_options *options,
			       const struct record *hit)
{
	struct kept_hit new = { 0, hit->pid, hit->trigger.begin_ns, hit->time_ns,
				hit->trigger.ended };
	struct kept_hit *old = find_same_call(kept, &new);

	/* Under --keep=slowest, a hang is ranked by how long it has lasted in the end. */
	if (old && old->ended == new.ended &&
	    (new.ended != CALL_RUNNING || options->keep != KEEP_SLOWEST))
		return NULL;
	if (!old && kept->count < options->snapshots) {
		array_push(kept, new);
		return &kept->items[kept->count - 1];
	}
	if (!old) {
		old = options->keep == KEEP_SLOWEST ? find_shortest(kept) : NULL;
		if (!old || duration_ns(old) >= duration_ns(&new))
			return NULL;
	}
	new.snapshot = old->snapshot;
	*old = new;
	return old;
}

uint64_t kept_hits_shortest_ns(const struct kept_hits *kept)
{
	const struct kept_hit *shortest = find_shortest(kept);

	return shortest ? duration_ns(shortest) : UINT64_MAX;
}

uint64_t kept_hits_running_ns(const struct kept_hits *kept)
{
	uint64_t latest_ns = 0;

	array_for_each(hit, kept)
		if (hit->ended == CALL_RUNNING)
			latest_ns = MAX(latest_ns, hit->end_ns);
	return latest_ns;
}
