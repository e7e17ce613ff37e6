/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Removing a uprobe waits for RCU grace periods, during which the recorder's rings would fill up.
 * So other threads do it, and those that wait at the same time share the grace periods.
 */
#pragma once

#include <pthread.h>

#include "common/memory.h"
#include "loader/bpf/uprobe_links.h"

/* A zeroed one is idle. */
struct detacher {
	pthread_mutex_t lock;
	pthread_cond_t is_idle;
	ARRAY(struct uprobe_link) waiting;
	size_t threads;
	uint64_t idle_since_ns;
};

/* Takes the link over. */
void detacher_add(struct detacher *detacher, struct uprobe_link link);

/* Until when it was last at work: now, if it still is. */
uint64_t detacher_busy_until_ns(struct detacher *detacher);

/* Returns once every link is gone. The detacher then holds no memory. */
void detacher_wait(struct detacher *detacher);
