// SPDX-License-Identifier: BSD-2-Clause
/*
 * Either thread may hear of a hit first, so they go by BPF's count of hits. This one does not
 * freeze for a hit that the session is done with, and the session cannot thaw before it has got as
 * far as the hit that this one froze for.
 */
#include "loader/session/freezer.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <sched.h>

#include "common/log.h"
#include "loader/host/threads.h"

struct freezer {
	const volatile struct probe_state *state;
	struct source *source;
	struct ring_buffer *ring;
	struct poll_thread thread;

	/* Held from a look at the counts until the source is frozen or thawed accordingly. */
	pthread_mutex_t lock;
	uint64_t hits_done; /* by the session */
	uint64_t hits_held; /* the buffers stay frozen until `hits_done` reaches this */
};

/* A hit holds the buffers only if they have its beginning, having frozen no earlier than that. */
static int take_hit(void *context, void *data, size_t size)
{
	struct freezer *freezer = context;
	const struct freeze_request *hit = data;
	const struct hit_place place = { hit->cpu, hit->tid, hit->begin_cpu };
	uint64_t hits_sent;

	pthread_mutex_lock(&freezer->lock);
	hits_sent = freezer->state->hits_sent;
	if (hits_sent > freezer->hits_done &&
	    freezer->source->buffer_ops->freeze(freezer->source, place) >= hit->begin_ns)
		freezer->hits_held = hits_sent;
	pthread_mutex_unlock(&freezer->lock);
	return 0;
}

static void *run(void *context)
{
	struct freezer *freezer = context;
	struct epoll_event event;

	/* A container may allow this, and yet have no budget for real-time threads. */
	thread_become_urgent();
	while (poll_thread_wait(&freezer->thread, &event, 1, -1) >= 0)
		ring_buffer__consume(freezer->ring);
	return NULL;
}

/*
 * An ordinary thread can wait milliseconds for a busy CPU. This one runs only at a hit, and
 * briefly, so the lowest real-time priority costs others next to nothing.
 */
static void raise_priority(const struct freezer *freezer)
{
	const struct sched_param lowest = { .sched_priority = sched_get_priority_min(SCHED_FIFO) };

	if (pthread_setschedparam(freezer->thread.id, SCHED_FIFO, &lowest))
		log_debug("without real-time priority, a busy machine freezes the buffers later");
}

int freezer_create(struct programs *programs, struct source *source, struct freezer **result)
{
	struct freezer *freezer = memory_new(struct freezer);
	/*
	 * A ring is readable from the moment that a request is reserved. Level-triggered, a
	 * real-time thread would spin until its commit, perhaps on the CPU of the preempted writer.
	 */
	struct epoll_event readable = { .events = EPOLLIN | EPOLLET };
	int ring_fd = programs_hits_fd(programs), error;

	freezer->state = programs_state(programs);
	freezer->source = source;
	lock_init_inheriting(&freezer->lock);
	freezer->ring = ring_buffer__new(ring_fd, take_hit, freezer, NULL);
	if (freezer->ring)
		error = poll_thread_start(&freezer->thread, "iptbpf-freeze", run, freezer);
	else
		error = log_failure(-errno, "cannot map the ring of hits: %m; raise 'ulimit -n'");
	if (!error && epoll_ctl(freezer->thread.epoll_fd, EPOLL_CTL_ADD, ring_fd, &readable))
		error = log_failure(-errno,
				    "cannot wait for hits: %m; raise fs.epoll.max_user_watches");
	if (error) {
		freezer_destroy(freezer);
		return error;
	}
	raise_priority(freezer);
	*result = freezer;
	return 0;
}

void freezer_destroy(struct freezer *freezer)
{
	if (!freezer)
		return;
	poll_thread_stop(&freezer->thread);
	ring_buffer__free(freezer->ring);
	pthread_mutex_destroy(&freezer->lock);
	free(freezer);
}

void freezer_thaw(struct freezer *freezer, uint64_t hits_done)
{
	pthread_mutex_lock(&freezer->lock);
	/* A buffer that a hit has paused resumes only after a freeze, whichever thread is first. */
	if (hits_done > freezer->hits_done)
		freezer->source->buffer_ops->freeze(freezer->source, (struct hit_place){ 0 });
	freezer->hits_done = hits_done;
	if (hits_done >= freezer->hits_held)
		freezer->source->buffer_ops->thaw(freezer->source);
	pthread_mutex_unlock(&freezer->lock);
}
