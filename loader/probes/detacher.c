// SPDX-License-Identifier: BSD-2-Clause
/* Starts a thread for each link, up to a limit. Each ends when it finds no link waiting. */
#include "loader/probes/detacher.h"

#include "common/clock.h"

#define MAX_THREADS 64

static void *detach_waiting(void *context)
{
	struct detacher *detacher = context;

	pthread_mutex_lock(&detacher->lock);
	while (detacher->waiting.count) {
		struct uprobe_link link = detacher->waiting.items[--detacher->waiting.count];

		pthread_mutex_unlock(&detacher->lock);
		uprobe_links_detach(link);
		pthread_mutex_lock(&detacher->lock);
	}
	detacher->idle_since_ns = clock_now_ns();
	if (!--detacher->threads)
		pthread_cond_signal(&detacher->is_idle);
	pthread_mutex_unlock(&detacher->lock);
	return NULL;
}

void detacher_add(struct detacher *detacher, struct uprobe_link link)
{
	bool needs_thread;
	pthread_t thread;

	pthread_mutex_lock(&detacher->lock);
	array_push(&detacher->waiting, link);
	needs_thread = detacher->threads < MAX_THREADS;
	detacher->threads += needs_thread;
	pthread_mutex_unlock(&detacher->lock);
	if (!needs_thread)
		return;
	if (pthread_create(&thread, NULL, detach_waiting, detacher))
		detach_waiting(detacher);
	else
		pthread_detach(thread);
}

uint64_t detacher_busy_until_ns(struct detacher *detacher)
{
	uint64_t until_ns;

	pthread_mutex_lock(&detacher->lock);
	until_ns = detacher->threads ? clock_now_ns() : detacher->idle_since_ns;
	pthread_mutex_unlock(&detacher->lock);
	return until_ns;
}

void detacher_wait(struct detacher *detacher)
{
	pthread_mutex_lock(&detacher->lock);
	while (detacher->threads)
		pthread_cond_wait(&detacher->is_idle, &detacher->lock);
	array_free(&detacher->waiting);
	pthread_mutex_unlock(&detacher->lock);
}
