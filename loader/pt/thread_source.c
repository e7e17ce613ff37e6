// SPDX-License-Identifier: BSD-2-Clause
/*
 * One buffer for each thread. A perf event with a ring of its own cannot be inherited, so a new
 * thread is traced only from when the sideband reports it, and the time before that is marked as a
 * gap.
 */
#include <errno.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/text.h"
#include "loader/pt/buffer_size.h"
#include "loader/pt/hardware.h"
#include "loader/pt/sources.h"

/* A thread that `ctl stop -t` has taken out of the trace. */
struct stopped_thread {
	uint32_t tid;
	uint64_t since_ns;
	UT_hash_handle hh;
};

struct thread_source {
	struct hardware_source hardware;
	struct stopped_thread *stopped; /* by tid */
	bool picking_threads; /* `ctl start -t` has named one since the last stop */
	uint64_t threads_missed; /* that exited before a buffer could be opened */
};

#define threads_of(pointer) container_of(pointer, struct thread_source, hardware)

static struct stream_id stream_of(uint32_t tid)
{
	return (struct stream_id){ .per_thread = true, .number = tid };
}

static struct stopped_thread *find_stopped(const struct hardware_source *hardware, uint32_t tid)
{
	struct stopped_thread *thread;

	HASH_FIND_INT(threads_of(hardware)->stopped, &tid, thread);
	return thread;
}

/* Does nothing if the thread is stopped already. */
static void add_stopped(struct hardware_source *hardware, uint32_t tid, uint64_t since_ns)
{
	struct stopped_thread *thread;

	if (find_stopped(hardware, tid))
		return;
	thread = memory_new(struct stopped_thread);
	thread->tid = tid;
	thread->since_ns = since_ns;
	HASH_ADD_INT(threads_of(hardware)->stopped, tid, thread);
}

/*
 * Whether `size` more bytes fit in --buffer-limit, if need be after freeing exited threads'
 * buffers.
 */
static bool make_room(struct hardware_source *hardware, uint64_t size)
{
	uint64_t limit = hardware->options->buffer_limit_bytes;

	while (limit && hardware->buffer_bytes + size > limit) {
		if (!hardware->retired.count)
			return false;
		hardware_remove_buffer(hardware, hardware->retired.items[0]);
	}
	return true;
}

/*
 * Opens the thread's buffer, sized as one of `count`. Logs its failure, unless the thread is gone
 * (-ESRCH) or the buffer does not fit in --buffer-limit (-ENOSPC).
 */
static int open_buffer(struct hardware_source *hardware, uint32_t tid, size_t count)
{
	uint64_t size = buffer_size_choose(hardware->options, count, &hardware->lockable);
	const struct event_scope scope = { .pid = (int)tid, .cpu = -1 };
	int fd, error;

	if (!make_room(hardware, size))
		return -ENOSPC;
	fd = hardware_open_event(hardware, scope, size);
	if (fd < 0)
		return fd;
	error = hardware_add_buffer(hardware, stream_of(tid), fd, size, count);
	if (!error)
		hardware_add_sole_event(hardware, hardware_find_buffer(hardware, tid), scope);
	return error;
}

static void log_no_room(const struct hardware_source *hardware, enum log_level level, uint32_t tid)
{
	log_message(
		level,
		"thread %u is not traced: its buffer does not fit in the --buffer-limit of %s; raise that, or lower --buffer-size",
		tid, text_size(hardware->options->buffer_limit_bytes).text);
}

static void note_refused(struct hardware_source *hardware, uint32_t tid, int error,
			 uint64_t since_ns)
{
	if (error == -ENOSPC && hardware->threads_refused < MAX_THREADS_NAMED)
		log_no_room(hardware, LOG_LEVEL_WARNING, tid);
	hardware->threads_refused++;
	buffer_put_stream_gap(hardware->host, stream_of(tid),
			      error == -ENOSPC ? GAP_SIZE_LIMIT : GAP_THREAD_START, since_ns, 0);
}

static int open_missing(struct hardware_source *hardware)
{
	const struct source_options *options = hardware->options;
	struct id_list tids = { 0 };
	int error = 0;

	hardware_list_threads(hardware, &tids);
	for (const struct stopped_thread *thread = threads_of(hardware)->stopped; thread;
	     thread = thread->hh.next)
		id_list_remove(&tids, thread->tid);
	/*
	 * Too many threads refuse the recording only at first. Later, those beyond the limit are
	 * left out.
	 */
	if (hardware->phase == HARDWARE_NEW && !hardware->buffers)
		error = buffer_size_check_limit(
			options, tids.count,
			buffer_size_choose(options, tids.count, &hardware->lockable));
	for (size_t i = 0; !error && i < tids.count; i++) {
		if (!hardware_find_buffer(hardware, tids.items[i]))
			error = open_buffer(hardware, tids.items[i], tids.count);
		if (error == -ENOSPC)
			note_refused(hardware, tids.items[i], error, clock_now_ns());
		if (error == -ENOSPC || error == -ESRCH)
			error = 0;
	}
	id_list_free(&tids);
	return error;
}

static void thread_added(struct source *source, struct thread_id id, uint64_t birth_ns)
{
	struct hardware_source *hardware = hardware_of(source);
	int error;

	if (!hardware_note_birth(hardware, id) || !hardware_is_started(hardware) ||
	    hardware_find_buffer(hardware, id.tid) || find_stopped(hardware, id.tid))
		return;
	error = open_buffer(hardware, id.tid, HASH_COUNT(hardware->buffers) + 1);
	if (!error) {
		hardware_enable_late(hardware, hardware_find_buffer(hardware, id.tid),
				     GAP_THREAD_START, birth_ns);
	} else if (error != -ESRCH) {
		note_refused(hardware, id.tid, error, birth_ns);
	} else if (birth_ns > hardware->start_clock.time_ns) {
		threads_of(hardware)->threads_missed++;
		buffer_put_stream_gap(hardware->host, stream_of(id.tid), GAP_THREAD_START, birth_ns,
				      clock_now_ns());
	}
}

/*
 * Marks the time for which a thread was stopped, up to `end_ns` or with 0 to the end. A circular
 * buffer needs no mark, since its data just ends where the thread was stopped.
 */
static void put_stopped_gap(struct hardware_source *hardware, const struct stopped_thread *thread,
			    uint64_t end_ns)
{
	uint64_t start_ns = hardware->start_clock.time_ns;

	if (hardware_is_started(hardware) && !hardware->options->circular)
		buffer_put_stream_gap(hardware->host, stream_of(thread->tid), GAP_STOPPED,
				      thread->since_ns > start_ns ? thread->since_ns : start_ns,
				      end_ns);
}

/* Ends the gap of a thread that `ctl stop -t` had stopped, if it is one. */
static void end_stop(struct hardware_source *hardware, uint32_t tid)
{
	struct thread_source *threads = threads_of(hardware);
	struct stopped_thread *stopped = find_stopped(hardware, tid);

	if (!stopped)
		return;
	put_stopped_gap(hardware, stopped, clock_now_ns());
	HASH_DEL(threads->stopped, stopped);
	free(stopped);
}

static void thread_gone(struct source *source, struct thread_id id, bool last)
{
	struct hardware_source *hardware = hardware_of(source);
	struct buffer *buffer = hardware_find_buffer(hardware, id.tid);

	hardware_thread_gone(source, id, last);
	end_stop(hardware, id.tid);
	if (buffer)
		hardware_retire_buffer(hardware, buffer);
}

/* `start -t` in a session that is not running asks for those threads and no others. */
static void stop_all_threads(struct hardware_source *hardware)
{
	struct id_list tids = { 0 };

	hardware_list_threads(hardware, &tids);
	array_for_each(tid, &tids)
		add_stopped(hardware, *tid, 0);
	id_list_free(&tids);
	hardware_remove_buffers(hardware);
	threads_of(hardware)->picking_threads = true;
}

static int start_thread(struct hardware_source *hardware, struct thread_id id)
{
	int error;

	if (!hardware_is_started(hardware) && !threads_of(hardware)->picking_threads)
		stop_all_threads(hardware);
	if (hardware_find_buffer(hardware, id.tid))
		return log_failure(-EALREADY, "thread %u is traced already; `stop -t %u` ends that",
				   id.tid, id.tid);
	error = open_buffer(hardware, id.tid, HASH_COUNT(hardware->buffers) + 1);
	if (error == -ENOSPC)
		log_no_room(hardware, LOG_LEVEL_ERROR, id.tid);
	if (error == -ESRCH)
		log_error("there is no thread %u; `ps -T` lists them", id.tid);
	if (error)
		return error;
	if (!id_list_has(&hardware->pids, id.pid))
		id_list_add(&hardware->lone_tids, id.tid);
	/* The gap comes first, since it lies before whatever the drainer will write. */
	end_stop(hardware, id.tid);
	hardware_enable_chosen(hardware, hardware_find_buffer(hardware, id.tid));
	return 0;
}

static int stop_thread(struct hardware_source *hardware, uint32_t tid)
{
	struct buffer *buffer = hardware_find_buffer(hardware, tid);

	if (!buffer || !hardware_is_started(hardware))
		return log_failure(-ENOENT,
				   "thread %u is not traced; `status` lists those that are", tid);
	add_stopped(hardware, tid, clock_now_ns());
	hardware_retire_buffer(hardware, buffer);
	return 0;
}

static int select_thread(struct source *source, struct thread_id id, bool traced)
{
	return traced ? start_thread(hardware_of(source), id) :
			stop_thread(hardware_of(source), id.tid);
}

static void stop(struct source *source)
{
	struct hardware_source *hardware = hardware_of(source);
	struct thread_source *threads = threads_of(hardware);

	for (const struct stopped_thread *thread = threads->stopped; thread;
	     thread = thread->hh.next)
		put_stopped_gap(hardware, thread, 0);
	hardware_stop(source);
	if (threads->threads_missed)
		log_warning(
			"%s thread%s ended before a buffer could be opened; --mode=cpu traces threads from their birth",
			text_count(threads->threads_missed).text,
			text_plural(threads->threads_missed));
	if (hardware->threads_refused > MAX_THREADS_NAMED)
		log_warning(
			"%s threads in all got no buffer; --mode=cpu needs only one for each CPU",
			text_count(hardware->threads_refused).text);
	threads->threads_missed = hardware->threads_refused = 0;
	threads->picking_threads = false;
}

static void destroy(struct source *source)
{
	hash_free(threads_of(hardware_of(source))->stopped, free);
	hardware_destroy(source);
}

static const struct source_ops source_ops = {
	.start = hardware_start,
	.stop = stop,
	.drain = hardware_drain,
	.destroy = destroy,
};

static const struct buffer_ops buffer_ops = {
	.suspend = hardware_suspend,
	.resume = hardware_resume,
	.freeze = hardware_freeze,
	.thaw = hardware_thaw,
	.dump = hardware_dump,
	.list = hardware_list_buffers,
	.thread_added = thread_added,
	.thread_gone = thread_gone,
	.cpu_changed = hardware_cpu_changed,
	.select_thread = select_thread,
};

int thread_source_create(const struct source_options *options, const struct source_host *host,
			 struct source **source)
{
	struct thread_source *threads = memory_new(struct thread_source);

	threads->hardware =
		(struct hardware_source){ { .ops = &source_ops, .buffer_ops = &buffer_ops },
					  options,
					  host,
					  .open_missing = open_missing };
	return hardware_create(&threads->hardware, source);
}
