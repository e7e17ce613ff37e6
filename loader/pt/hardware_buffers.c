// SPDX-License-Identifier: BSD-2-Clause
/* Opens a hardware source's perf events, and keeps its table of buffers. */
#include <errno.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"
#include "loader/pt/buffer_size.h"
#include "loader/pt/error_text.h"
#include "loader/pt/hardware.h"

/* Exited threads keep their circular buffers, but only this many, so that memory stays bounded. */
#define MAX_RETIRED_BUFFERS 64

/*
 * Before the start a failure is an error. Afterwards it costs one thread or CPU, and is a warning.
 */
static void complain(struct hardware_source *hardware, bool of_thread, int number,
		     const struct failure *failure)
{
	const char *kind = of_thread ? "thread" : "CPU";

	if (!hardware_is_started(hardware))
		log_error("cannot trace %s %d: %s; %s", kind, number, failure->cause,
			  failure->remedy);
	else if (hardware->threads_refused < MAX_THREADS_NAMED)
		log_warning("%s %d is not traced: %s; %s", kind, number, failure->cause,
			    failure->remedy);
}

static unsigned long flags_of(struct event_scope scope)
{
	return scope.cgroup ? PERF_FLAG_PID_CGROUP : 0;
}

int hardware_open_event(struct hardware_source *hardware, struct event_scope scope,
			uint64_t buffer_bytes)
{
	struct perf_event_attr attr = config_attributes(&hardware->config, &hardware->pmu);
	bool of_thread = scope.pid > 0 && !scope.cgroup;
	struct failure failure;
	int fd, error;

	attr.inherit = scope.inherit;
	attr.enable_on_exec = hardware_awaits_exec(hardware) && !scope.idle;
	if (!hardware->options->circular)
		attr.aux_watermark = buffer_size_watermark(buffer_bytes);
	fd = perf_open(&attr, scope.pid, scope.cpu, flags_of(scope));
	if (fd == -ESRCH || fd == -ENODEV || (fd == -EBUSY && scope.may_be_traced))
		return fd;
	error = fd < 0 ? fd : scope.idle ? 0 : filters_apply(&hardware->filters, fd);
	if (!error)
		return fd;
	if (fd < 0)
		error_text_of_open(error, &attr, hardware->options->system_wide, &failure);
	else
		error_text_of_filter(error, &hardware->filters, &failure);
	complain(hardware, of_thread, of_thread ? scope.pid : scope.cpu, &failure);
	file_close(&fd);
	return error;
}

/* Shows the buffer to the other threads. */
static int link_buffer(struct hardware_source *hardware, struct buffer *buffer)
{
	/*
	 * A circular ring is watched only for the end of its thread. Edge-triggered, that is
	 * reported once, rather than all the time until the buffer is retired.
	 */
	struct epoll_event watch = { .events = EPOLLET | (buffer->ring.circular ? 0 : EPOLLIN),
				     .data.u64 = buffer->id.number };
	int error = 0;

	pthread_mutex_lock(&hardware->lock);
	if (epoll_ctl(hardware->drainer.epoll_fd, EPOLL_CTL_ADD, buffer->ring_fd, &watch))
		error = -errno;
	else
		HASH_ADD_INT(hardware->buffers, id.number, buffer);
	pthread_mutex_unlock(&hardware->lock);
	return error;
}

static void unwatch(const struct hardware_source *hardware, const struct buffer *buffer)
{
	epoll_ctl(hardware->drainer.epoll_fd, EPOLL_CTL_DEL, buffer->ring_fd, NULL);
}

static int map_ring(struct hardware_source *hardware, struct buffer *buffer, uint64_t size,
		    size_t count)
{
	bool circular = hardware->options->circular;
	struct map_attempt attempt = {
		.buffer_bytes = size,
		.locked_bytes = count * aux_ring_locked_bytes(size, circular),
		.contiguous = circular && !hardware->pmu.scattered_output,
	};
	int error = aux_ring_map(&buffer->ring, buffer->ring_fd, size, circular);
	struct failure failure;

	if (!error)
		error = link_buffer(hardware, buffer);
	if (!error)
		return 0;
	error_text_of_map(error, &attempt, &hardware->lockable, &failure);
	complain(hardware, buffer->id.per_thread, (int)buffer->id.number, &failure);
	return error;
}

static struct buffer *find(const struct hardware_source *hardware, uint32_t number, bool retired)
{
	struct buffer *buffer;

	HASH_FIND_INT(hardware->buffers, &number, buffer);
	return buffer && buffer->retired == retired ? buffer : NULL;
}

struct buffer *hardware_find_buffer(const struct hardware_source *hardware, uint32_t number)
{
	return find(hardware, number, false);
}

int hardware_add_buffer(struct hardware_source *hardware, struct stream_id id, int fd,
			uint64_t buffer_bytes, size_t count)
{
	struct buffer *buffer = memory_new(struct buffer),
		      *earlier = find(hardware, id.number, true);
	int error;

	/* A tid or a CPU can come back, but a dump has only one file for each. */
	if (earlier)
		hardware_remove_buffer(hardware, earlier);
	*buffer = (struct buffer){
		.id = id, .host = hardware->host, .ring_fd = fd, .disabled_ns = clock_now_ns()
	};
	error = map_ring(hardware, buffer, buffer_bytes, count);
	if (error) {
		buffer_destroy(buffer);
		return error;
	}
	hardware->buffer_bytes += buffer->ring.size;
	return 0;
}

void hardware_add_event(struct hardware_source *hardware, struct buffer *buffer, int fd)
{
	pthread_mutex_lock(&hardware->lock);
	array_push(&buffer->event_fds, fd);
	if (buffer->enabled)
		ioctl(fd, PERF_EVENT_IOC_ENABLE, 0);
	pthread_mutex_unlock(&hardware->lock);
}

void hardware_add_sole_event(struct hardware_source *hardware, struct buffer *buffer,
			     struct event_scope scope)
{
	struct epoll_event watch = { .events = EPOLLET | EPOLLIN, .data.u64 = buffer->id.number };
	struct aux_pause *pause = NULL;

	if (hardware->options->uses_aux_pause)
		pause = aux_pause_open(buffer->ring_fd, scope.pid, scope.cpu, flags_of(scope));
	/* The drainer learns of a resume at once, or else at its next pass. */
	if (pause)
		epoll_ctl(hardware->drainer.epoll_fd, EPOLL_CTL_ADD, pause->pause_fd, &watch);
	pthread_mutex_lock(&hardware->lock);
	buffer->pause = pause;
	pthread_mutex_unlock(&hardware->lock);
	hardware_add_event(hardware, buffer, buffer->ring_fd);
}

static void forget_retired(struct hardware_source *hardware, const struct buffer *buffer)
{
	size_t kept = 0;

	array_for_each(other, &hardware->retired)
		if (*other != buffer)
			hardware->retired.items[kept++] = *other;
	hardware->retired.count = kept;
}

/* Afterwards the buffer is the caller's alone. */
static void unlink_buffer(struct hardware_source *hardware, struct buffer *buffer)
{
	if (buffer->retired)
		forget_retired(hardware, buffer);
	unwatch(hardware, buffer);
	pthread_mutex_lock(&hardware->lock);
	HASH_DEL(hardware->buffers, buffer);
	pthread_mutex_unlock(&hardware->lock);
	hardware->buffer_bytes -= buffer->ring.size;
}

void hardware_remove_buffer(struct hardware_source *hardware, struct buffer *buffer)
{
	unlink_buffer(hardware, buffer);
	buffer_destroy(buffer);
}

void hardware_remove_buffers(struct hardware_source *hardware)
{
	struct buffer *buffers = hardware->buffers;

	hardware_for_each_buffer(buffer, hardware)
		unwatch(hardware, buffer);
	pthread_mutex_lock(&hardware->lock);
	hardware->buffers = NULL;
	pthread_mutex_unlock(&hardware->lock);
	hash_free(buffers, buffer_destroy);
	hardware->retired.count = 0;
	hardware->buffer_bytes = 0;
}

static void retire_circular(struct hardware_source *hardware, struct buffer *buffer)
{
	unwatch(hardware, buffer);
	pthread_mutex_lock(&hardware->lock);
	buffer_disable(buffer);
	buffer_drain(buffer);
	buffer->retired = true;
	pthread_mutex_unlock(&hardware->lock);
	buffer_warn_of_vmx(buffer);
	array_push(&hardware->retired, buffer);
	if (hardware->retired.count > MAX_RETIRED_BUFFERS && buffer->id.per_thread)
		hardware_remove_buffer(hardware, hardware->retired.items[0]);
}

static void retire_streaming(struct hardware_source *hardware, struct buffer *buffer)
{
	unlink_buffer(hardware, buffer);
	buffer_disable(buffer);
	buffer_drain(buffer);
	buffer_warn_of_vmx(buffer);
	if (hardware_is_started(hardware))
		hardware->host->stream_ended(hardware->host->context, buffer->id);
	buffer_destroy(buffer);
}

void hardware_retire_buffer(struct hardware_source *hardware, struct buffer *buffer)
{
	if (buffer->ring.circular)
		retire_circular(hardware, buffer);
	else
		retire_streaming(hardware, buffer);
}

void hardware_enable_late(struct hardware_source *hardware, struct buffer *buffer,
			  enum gap_cause cause, uint64_t since_ns)
{
	pthread_mutex_lock(&hardware->lock);
	if (hardware_is_tracing(hardware))
		buffer_enable(buffer);
	buffer_mark_gap(buffer, cause, since_ns, clock_now_ns());
	pthread_mutex_unlock(&hardware->lock);
}

void hardware_enable_chosen(struct hardware_source *hardware, struct buffer *buffer)
{
	pthread_mutex_lock(&hardware->lock);
	if (hardware_is_tracing(hardware))
		buffer_enable(buffer);
	pthread_mutex_unlock(&hardware->lock);
}
