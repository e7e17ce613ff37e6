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
#define UNITS_AHEAD_PER_JOB 8
#define MAX_SPARE_UNITS_AHEAD 32
#define UNIT_MAX_BYTES (32 << 10)
/* How much PT all units in memory should cover together. Their results are many times larger. */
#define ALL_UNITS_BYTES (2 << 20)
/*
 * Decoded input is unmapped once a stream has its share of so much, or at least the second size.
 * Each time, the kernel interrupts all workers.
 */
#define ALL_RELEASE_BYTES (16 << 20)
#define MIN_RELEASE_BYTES (1 << 20)
#define LARGEST_FOLIO_BYTES (2 << 20)

/* What each job has for itself. The merge's thread has the first. */
struct job {
	struct pool *pool;
	struct unit_decoder *decoder;
	/* Its used units. Their arrays are used again, and may still be in its core's cache. */
	struct queued_unit *spare;
	pthread_t thread;
};

struct queued_unit {
	struct work_unit unit;
	struct job *owner;
	bool done; /* `unit` is decoded */
	struct queued_unit *next;
};

struct stream_queue {
	struct unit_splitter splitter;
	uint64_t next_tsc; /* about when the part that is not yet split off begins */
	struct queued_unit *units; /* in the stream's order */
	/* Only the merge uses these. */
	struct queued_unit *in_use; /* the first of `units`, if it is reading that; else NULL */
	size_t released_bytes; /* how much of the stream has been unmapped */
};

struct pool {
	const struct flow_config *config;
	ARRAY(struct job) jobs; /* they never move */
	size_t unit_bytes, release_bytes;

	pthread_mutex_t lock;
	pthread_cond_t has_room, has_result;
	ARRAY(struct stream_queue) queues;
	struct stream_heap wanted; /* the queues with units left, as the merge will need them */
	size_t units_ahead, max_units_ahead; /* units that are queued, but not yet in use */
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

/* Takes another job's unit rather than a new one, which would cost memory. */
static struct queued_unit *take_spare(struct job *job)
{
	struct pool *pool = job->pool;

	for (size_t i = 0; !job->spare && i < pool->jobs.count; i++)
		if (pool->jobs.items[i].spare)
			job = &pool->jobs.items[i];

	struct queued_unit *queued = job->spare ?: memory_new(struct queued_unit);

	job->spare = queued->next;
	return queued;
}

/* Splits off the queue's next unit and decodes it. The lock is held before and after. */
static void work_on(struct job *job, struct stream_queue *queue)
{
	struct queued_unit *queued = take_spare(job);
	struct work_unit *unit = &queued->unit;
	struct pool *pool = job->pool;

	queued->owner = job;
	queued->done = false;
	unit_splitter_next(&queue->splitter, pool->unit_bytes, unit);
	if (unit->end < unit->unbroken_end)
		queue->next_tsc = psb_tsc(unit->stream->bytes, unit->end, unit->unbroken_end);
	LL_APPEND(queue->units, queued);
	pool->units_ahead++;

	pthread_mutex_unlock(&pool->lock);
	unit_decoder_run(job->decoder, unit);
	pthread_mutex_lock(&pool->lock);
	queued->done = true;
	pthread_cond_signal(&pool->has_result);
}

/* A worker's thread. */
static void *work(void *context)
{
	struct job *job = context;
	struct pool *pool = job->pool;

	job->decoder = unit_decoder_new(pool->config);
	pthread_mutex_lock(&pool->lock);
	while (!pool->stopping) {
		struct stream_queue *queue = queue_to_work_on(pool);

		if (queue)
			work_on(job, queue);
		else
			pthread_cond_wait(&pool->has_room, &pool->lock);
	}
	pthread_mutex_unlock(&pool->lock);
	unit_decoder_free(job->decoder);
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
 * It does not depend on the jobs, since the spans of calls depend on it. Instructions and logs take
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

static void start_jobs(struct pool *pool, size_t count)
{
	pthread_mutex_lock(&pool->lock);
	array_reserve(&pool->jobs, count);
	array_push(&pool->jobs, (struct job){ pool, .decoder = unit_decoder_new(pool->config) });
	for (; pool->jobs.count < count; pool->jobs.count++) {
		struct job *job = &pool->jobs.items[pool->jobs.count];

		*job = (struct job){ .pool = pool };
		/* A thread that cannot be created is no failure: decoding only takes longer. */
		if (pthread_create(&job->thread, NULL, work, job))
			break;
	}
	pthread_mutex_unlock(&pool->lock);
}

struct pool *pool_new(const struct flow_config *config)
{
	struct pool *pool = memory_new(struct pool);
	size_t jobs = job_count(config);

	pool->config = config;
	pool->max_units_ahead = MIN(jobs * UNITS_AHEAD_PER_JOB, jobs + MAX_SPARE_UNITS_AHEAD);
	pool->unit_bytes = unit_bytes(pool);
	pool->release_bytes =
		MAX(ALL_RELEASE_BYTES / config->trace->streams.count, MIN_RELEASE_BYTES);
	pool->lock = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
	pthread_cond_init(&pool->has_room, NULL);
	pthread_cond_init(&pool->has_result, NULL);
	array_for_each(stream, &config->trace->streams)
		array_push(&pool->queues, (struct stream_queue){ .splitter.stream = stream });
	array_for_each(queue, &pool->queues)
		stream_heap_push(&pool->wanted, rank_of(queue));
	start_jobs(pool, jobs);
	return pool;
}

static void free_units(const struct pool *pool, struct queued_unit *queued)
{
	for (struct queued_unit *next; queued; queued = next) {
		next = queued->next;
		unit_decoder_free_results(pool->jobs.items[0].decoder, &queued->unit);
		free(queued);
	}
}

void pool_free(struct pool *pool)
{
	pthread_mutex_lock(&pool->lock);
	pool->stopping = true;
	pthread_cond_broadcast(&pool->has_room);
	pthread_mutex_unlock(&pool->lock);
	for (size_t i = 1; i < pool->jobs.count; i++)
		pthread_join(pool->jobs.items[i].thread, NULL);

	array_for_each(queue, &pool->queues)
		free_units(pool, queue->units);
	array_for_each(job, &pool->jobs)
		free_units(pool, job->spare);
	unit_decoder_free(pool->jobs.items[0].decoder);
	array_free(&pool->jobs);
	array_free(&pool->queues);
	array_free(&pool->wanted);
	free(pool);
}

/* Drops the decoded part of the stream from memory. It is a mapped file, so can be read again. */
static void release_input(const struct pool *pool, struct stream_queue *queue)
{
	const struct work_unit *unit = &queue->in_use->unit;
	const struct stream *stream = unit->stream;
	size_t page = (size_t)getpagesize(), end = unit->end / page * page;

	if (end - queue->released_bytes < pool->release_bytes && unit->end < stream->size)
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
	struct queued_unit *used = queue->in_use;
	struct job *job = pool->jobs.items;

	if (used)
		release_input(pool, queue);
	pthread_mutex_lock(&pool->lock);
	if (used) {
		queue->units = used->next;
		LL_PREPEND(used->owner->spare, used);
	}
	if (!queue->units && !queue->splitter.done)
		work_on(job, queue);
	while (queue->units && !queue->units->done) {
		struct stream_queue *other = queue_to_work_on(pool);

		if (other)
			work_on(job, other);
		else
			pthread_cond_wait(&pool->has_result, &pool->lock);
	}

	struct queued_unit *queued = queue->units;

	queue->in_use = queued;
	pool->units_ahead -= queued != NULL;
	pthread_cond_signal(&pool->has_room);
	pthread_mutex_unlock(&pool->lock);
	return queued ? &queued->unit : NULL;
}
