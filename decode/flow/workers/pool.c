// SPDX-License-Identifier: BSD-2-Clause
/* The threads and queues. One lock guards the pool, and is dropped while a unit is decoded. */
#include "decode/flow/workers/pool.h"

#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>
#include <utlist.h>

#include "common/pt/psb.h"
#include "decode/flow/stream_heap.h"
#include "decode/flow/workers/unit_decoder.h"
#include "decode/flow/workers/unit_splitter.h"

#define MAX_JOBS 256
#define UNITS_AHEAD_PER_JOB 3
#define MAX_SPARE_UNITS_AHEAD 32
#define UNIT_MAX_BYTES (32 << 10)
/* How much PT all units in memory should cover together. Their results are many times larger. */
#define ALL_UNITS_BYTES (2 << 20)
/* Decoded input is unmapped in steps of this size. */
#define RELEASE_BYTES (1 << 20)
#define LARGEST_FOLIO_BYTES (2 << 20)

struct queued_unit {
	struct work_unit unit;
	bool done; /* `unit` is decoded */
	struct queued_unit *next;
};

struct stream_queue {
	struct unit_splitter splitter;
	uint64_t next_tsc; /* about when the part that is not yet split off begins */
	struct queued_unit *units; /* in the stream's order */
	bool in_use; /* the merge is reading the first of `units` */
	size_t released_bytes; /* how much of the stream has been unmapped */
};

struct pool {
	const struct flow_config *config;
	struct unit_decoder *decoder; /* for the merge's thread */
	ARRAY(pthread_t) workers;
	size_t unit_bytes;

	pthread_mutex_t lock;
	pthread_cond_t has_room, has_result;
	ARRAY(struct stream_queue) queues;
	struct stream_heap wanted; /* the queues with units left, as the merge will need them */
	size_t units_ahead, max_units_ahead; /* units that are queued, but not yet in use */
	struct queued_unit *spare; /* used units, whose arrays are used again */
	bool stopping;
};

/* The merge reads all CPUs' streams together by time, and then each thread's stream by itself. */
static struct timed_stream rank_of(const struct stream_queue *queue)
{
	const struct stream *stream = queue->splitter.stream;

	return (struct timed_stream){ stream->id.per_thread ? UINT64_MAX : queue->next_tsc,
				      stream->index };
}

/*
 * Returns NULL if enough units are ahead, or none is left. A queue that has advanced is put in its
 * new place only here, once it comes first.
 */
static struct stream_queue *queue_to_work_on(struct pool *pool)
{
	while (pool->units_ahead < pool->max_units_ahead && pool->wanted.count) {
		struct stream_queue *queue = &pool->queues.items[pool->wanted.items[0].index];

		if (!queue->splitter.done && rank_of(queue).time == pool->wanted.items[0].time)
			return queue;
		stream_heap_pop(&pool->wanted);
		if (!queue->splitter.done)
			stream_heap_push(&pool->wanted, rank_of(queue));
	}
	return NULL;
}

/* Splits off the queue's next unit and decodes it. The lock is held before and after. */
static void work_on(struct pool *pool, struct stream_queue *queue, struct unit_decoder *decoder)
{
	struct queued_unit *queued = pool->spare ? pool->spare : memory_new(struct queued_unit);
	struct work_unit *unit = &queued->unit;

	pool->spare = queued->next;
	queued->done = false;
	unit_splitter_next(&queue->splitter, pool->unit_bytes, unit);
	if (unit->end < unit->unbroken_end)
		queue->next_tsc = psb_tsc(unit->stream->bytes, unit->end, unit->unbroken_end);
	LL_APPEND(queue->units, queued);
	pool->units_ahead++;

	pthread_mutex_unlock(&pool->lock);
	unit_decoder_run(decoder, unit);
	pthread_mutex_lock(&pool->lock);
	queued->done = true;
	pthread_cond_signal(&pool->has_result);
}

/* A worker's thread. */
static void *work(void *context)
{
	struct pool *pool = context;
	struct unit_decoder *decoder = unit_decoder_new(pool->config);

	pthread_mutex_lock(&pool->lock);
	while (!pool->stopping) {
		struct stream_queue *queue = queue_to_work_on(pool);

		if (queue)
			work_on(pool, queue, decoder);
		else
			pthread_cond_wait(&pool->has_room, &pool->lock);
	}
	pthread_mutex_unlock(&pool->lock);
	unit_decoder_free(decoder);
	return NULL;
}

static size_t job_count(const struct flow_config *config)
{
	size_t jobs = config->options.jobs;
	cpu_set_t cpus;

	if (!jobs && sched_getaffinity(0, sizeof(cpus), &cpus) == 0)
		jobs = (size_t)CPU_COUNT(&cpus);
	return MIN(jobs ?: 1, MAX_JOBS);
}

/*
 * The size of a unit. Every CPU's stream has one in use, and they share a budget with those ahead.
 * It does not depend on the jobs, since the summed spans depend on it. Instructions and logs take
 * so much memory that each segment is then a unit.
 */
static size_t unit_bytes(const struct pool *pool)
{
	const struct flow_options *options = &pool->config->options;
	size_t units = ALL_UNITS_BYTES / UNIT_MAX_BYTES / 2;

	if (options->detail == FLOW_INSTRUCTIONS || options->log_file)
		return 1;
	array_for_each(stream, &pool->config->trace->streams)
		units += !stream->id.per_thread;
	return MIN(ALL_UNITS_BYTES / units + 1, UNIT_MAX_BYTES);
}

struct pool *pool_new(const struct flow_config *config)
{
	struct pool *pool = memory_new(struct pool);
	size_t jobs = job_count(config);
	pthread_t worker;

	pool->config = config;
	pool->decoder = unit_decoder_new(config);
	pool->max_units_ahead = MIN(jobs * UNITS_AHEAD_PER_JOB, jobs + MAX_SPARE_UNITS_AHEAD);
	pool->unit_bytes = unit_bytes(pool);
	pool->lock = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
	pthread_cond_init(&pool->has_room, NULL);
	pthread_cond_init(&pool->has_result, NULL);
	array_for_each(stream, &config->trace->streams)
		array_push(&pool->queues, (struct stream_queue){ .splitter.stream = stream });
	array_for_each(queue, &pool->queues)
		stream_heap_push(&pool->wanted, rank_of(queue));

	/* A thread that cannot be created is no failure: decoding only takes longer. */
	while (pool->workers.count + 1 < jobs && pthread_create(&worker, NULL, work, pool) == 0)
		array_push(&pool->workers, worker);
	return pool;
}

static void free_units(struct queued_unit *queued)
{
	for (struct queued_unit *next; queued; queued = next) {
		next = queued->next;
		unit_decoder_free_results(&queued->unit);
		free(queued);
	}
}

void pool_free(struct pool *pool)
{
	pthread_mutex_lock(&pool->lock);
	pool->stopping = true;
	pthread_cond_broadcast(&pool->has_room);
	pthread_mutex_unlock(&pool->lock);
	array_for_each(worker, &pool->workers)
		pthread_join(*worker, NULL);

	array_for_each(queue, &pool->queues)
		free_units(queue->units);
	free_units(pool->spare);
	unit_decoder_free(pool->decoder);
	array_free(&pool->workers);
	array_free(&pool->queues);
	array_free(&pool->wanted);
	free(pool);
}

/* Drops the decoded part of the stream from memory. It is a mapped file, so can be read again. */
static void release_input(struct stream_queue *queue, const struct work_unit *unit)
{
	const struct stream *stream = unit->stream;
	size_t page = (size_t)getpagesize(), end = unit->end / page * page;

	if (end - queue->released_bytes < RELEASE_BYTES && unit->end < stream->size)
		return;

	/* A page fault maps its neighbours too, and so may have brought back released pages. */
	size_t begin = queue->released_bytes - MIN(queue->released_bytes, LARGEST_FOLIO_BYTES);

	if (end > begin)
		madvise((void *)(stream->bytes + begin), end - begin, MADV_DONTNEED);
	queue->released_bytes = end;
}

const struct work_unit *pool_next(struct pool *pool, size_t stream_index)
{
	struct stream_queue *queue = &pool->queues.items[stream_index];

	pthread_mutex_lock(&pool->lock);
	if (queue->in_use) {
		struct queued_unit *used = queue->units;

		release_input(queue, &used->unit);
		queue->units = used->next;
		LL_PREPEND(pool->spare, used);
	}
	if (!queue->units && !queue->splitter.done)
		work_on(pool, queue, pool->decoder);
	while (queue->units && !queue->units->done) {
		struct stream_queue *other = queue_to_work_on(pool);

		if (other)
			work_on(pool, other, pool->decoder);
		else
			pthread_cond_wait(&pool->has_result, &pool->lock);
	}

	struct queued_unit *queued = queue->units;

	queue->in_use = queued;
	pool->units_ahead -= queue->in_use;
	pthread_cond_signal(&pool->has_room);
	pthread_mutex_unlock(&pool->lock);
	return queued ? &queued->unit : NULL;
}
