// SPDX-License-Identifier: BSD-2-Clause
/*
 * One buffer for each CPU. For `system-wide`, one event feeds it. For `record`, each thread that
 * exists at the start has an event on each CPU, which its descendants inherit.
 */
#include <errno.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"
#include "loader/host/cgroup.h"
#include "loader/host/cpus.h"
#include "loader/pt/buffer_size.h"
#include "loader/pt/hardware.h"
#include "loader/pt/sources.h"

/*
 * A new thread copies its parent's events some time before the kernel reports its birth. So one
 * that is reported within this time of attaching may have copied none, and is attached by hand.
 */
#define LONGEST_BIRTH_NS (250 * NS_PER_MS)

struct cpu_source {
	struct hardware_source hardware;
	int cgroup_fd; /* -1 without --cgroup */
	uint64_t attached_ns; /* when the existing threads last got their events */
};

#define cpu_source_of(pointer) container_of(pointer, struct cpu_source, hardware)

static bool is_chosen(const struct hardware_source *hardware, uint32_t cpu)
{
	return !hardware->options->cpus.count || id_list_has(&hardware->options->cpus, cpu);
}

static int open_buffer(struct hardware_source *hardware, uint32_t cpu, uint64_t size, size_t count)
{
	struct event_scope scope = { .pid = -1, .cpu = (int)cpu };
	int fd, error;

	if (cpu_source_of(hardware)->cgroup_fd >= 0) {
		scope.pid = cpu_source_of(hardware)->cgroup_fd;
		scope.cgroup = true;
	} else if (!hardware->options->system_wide) {
		/*
		 * An event on the recorder itself holds the ring, since it outlives every target
		 * and never hangs up. The targets' events write into that ring.
		 */
		scope.pid = 0;
		scope.idle = true;
	}
	fd = hardware_open_event(hardware, scope, size);
	if (fd < 0)
		return fd;
	error = hardware_add_buffer(hardware, (struct stream_id){ .number = cpu }, fd, size, count);
	if (!error && !scope.idle)
		hardware_add_sole_event(hardware, hardware_find_buffer(hardware, cpu), scope);
	return error;
}

/*
 * Gives the thread an event that writes into a CPU's buffer. A thread that `may_be_traced` could
 * have inherited one already, and the kernel then refuses a second with EBUSY.
 */
static int attach(struct hardware_source *hardware, struct buffer *buffer, uint32_t tid,
		  bool may_be_traced)
{
	struct event_scope scope = {
		.pid = (int)tid,
		.cpu = (int)buffer->id.number,
		.inherit = !id_list_has(&hardware->lone_tids, tid),
		.may_be_traced = may_be_traced,
	};
	int fd = hardware_open_event(hardware, scope, buffer->ring.size);

	if (fd < 0)
		return fd == -ESRCH || fd == -ENODEV || (fd == -EBUSY && may_be_traced) ? 0 : fd;
	if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, buffer->ring_fd)) {
		int error = log_failure(
			-errno, "thread %u cannot share CPU %u's buffer: %m; use --mode=thread",
			tid, buffer->id.number);

		close(fd);
		return error;
	}
	hardware_add_event(hardware, buffer, fd);
	return 0;
}

/* Attaches every traced thread. It lists them until none is new, since they go on being born. */
static int attach_all(struct hardware_source *hardware, struct buffer *buffer)
{
	struct id_list tids = { 0 };
	size_t done = 0, first_count;
	int error = 0;

	hardware_list_threads(hardware, &tids);
	/* A thread that is listed before the buffer has any event cannot have inherited one. */
	first_count = buffer->event_fds.count ? 0 : tids.count;
	while (!error && done < tids.count) {
		size_t event_fds = buffer->event_fds.count;

		for (; !error && done < tids.count; done++)
			error = attach(hardware, buffer, tids.items[done], done >= first_count);
		if (buffer->event_fds.count > event_fds)
			hardware_list_threads(hardware, &tids);
	}
	id_list_free(&tids);
	cpu_source_of(hardware)->attached_ns = clock_now_ns();
	return error;
}

static int open_cpu(struct hardware_source *hardware, uint32_t cpu, uint64_t size, size_t count)
{
	int error =
		hardware_find_buffer(hardware, cpu) ? 0 : open_buffer(hardware, cpu, size, count);

	if (error || hardware->options->system_wide)
		return error == -ENODEV ? 0 : error; /* it has just gone offline */
	return attach_all(hardware, hardware_find_buffer(hardware, cpu));
}

static int open_missing(struct hardware_source *hardware)
{
	struct id_list online = { 0 }, cpus = { 0 };
	int error = cpus_online(&online);
	uint64_t size;

	if (error)
		log_error("cannot list the online CPUs; mount /sys");
	array_for_each(cpu, &online)
		if (is_chosen(hardware, *cpu))
			id_list_add(&cpus, *cpu);
	size = buffer_size_choose(hardware->options, cpus.count, &hardware->lockable);
	if (!error)
		error = buffer_size_check_limit(hardware->options, cpus.count, size);
	for (size_t i = 0; !error && i < cpus.count; i++)
		error = open_cpu(hardware, cpus.items[i], size, cpus.count);
	id_list_free(&online);
	id_list_free(&cpus);
	return error;
}

static int attach_everywhere(struct hardware_source *hardware, uint32_t tid, bool may_be_traced)
{
	int error = 0;

	hardware_for_each_buffer(buffer, hardware)
		error = error ? error : attach(hardware, buffer, tid, may_be_traced);
	return error;
}

/*
 * Applies the address filters again after a fork. An inherited event copies its addresses from the
 * first event, whose process may have mapped the files elsewhere.
 */
static void refresh_filters(struct hardware_source *hardware)
{
	array_for_each(filter, &hardware->filters)
		if (filter->needs_new_mapping)
			return;
	hardware_for_each_buffer(buffer, hardware)
		array_for_each(fd, &buffer->event_fds)
			filters_apply(&hardware->filters, *fd);
}

static void thread_added(struct source *source, struct thread_id id, uint64_t birth_ns)
{
	struct hardware_source *hardware = hardware_of(source);

	if (!hardware_note_birth(hardware, id) || !hardware_is_started(hardware))
		return;
	if (birth_ns < cpu_source_of(hardware)->attached_ns + LONGEST_BIRTH_NS)
		attach_everywhere(hardware, id.tid, true);
	if (hardware->filters.count && !id_list_has(&hardware->options->pids, id.pid))
		refresh_filters(hardware);
}

/* Opens a buffer for a CPU that has come online while tracing. */
static void bring_cpu_in(struct hardware_source *hardware, uint32_t cpu)
{
	uint64_t since_ns = clock_now_ns(), limit = hardware->options->buffer_limit_bytes;
	size_t count = 1;
	uint64_t size, others_bytes = 0;
	struct buffer *buffer;

	hardware_for_each_buffer(other, hardware) {
		if (other->id.number == cpu)
			continue;
		count++;
		others_bytes += other->ring.size;
	}
	size = buffer_size_choose(hardware->options, count, &hardware->lockable);
	if (limit && others_bytes + size > limit) {
		log_warning("CPU %u is not traced: its buffer does not fit; raise --buffer-limit",
			    cpu);
		return;
	}
	open_cpu(hardware, cpu, size, count);
	buffer = hardware_find_buffer(hardware, cpu);
	if (buffer)
		hardware_enable_late(hardware, buffer, GAP_CPU_OFFLINE, since_ns);
}

static void cpu_changed(struct source *source, uint32_t cpu, bool online)
{
	struct hardware_source *hardware = hardware_of(source);
	struct buffer *buffer = hardware_find_buffer(hardware, cpu);

	hardware_cpu_changed(source, cpu, online);
	/* A thread's events wait for the CPU to come back, but the CPU's own die with it. */
	if (!is_chosen(hardware, cpu) || (buffer && !hardware->options->system_wide))
		return;
	if (buffer)
		hardware_retire_buffer(hardware, buffer);
	if (online && hardware_is_started(hardware))
		bring_cpu_in(hardware, cpu);
}

static int select_thread(struct source *source, struct thread_id id, bool traced)
{
	struct hardware_source *hardware = hardware_of(source);
	int error;

	if (!traced)
		return log_failure(
			-EOPNOTSUPP,
			"thread %u cannot be stopped alone, because threads share the buffers of a per-CPU trace; stop them all, or use --mode=thread",
			id.tid);
	if (hardware->options->system_wide || id_list_has(&hardware->pids, id.pid) ||
	    id_list_has(&hardware->lone_tids, id.tid))
		return log_failure(
			-EALREADY,
			"thread %u is already part of this per-CPU trace; use --mode=thread to control single threads",
			id.tid);
	id_list_add(&hardware->lone_tids, id.tid);
	error = hardware_is_started(hardware) ? attach_everywhere(hardware, id.tid, false) : 0;
	if (error)
		id_list_remove(&hardware->lone_tids, id.tid);
	return error;
}

static void destroy(struct source *source)
{
	file_close(&cpu_source_of(hardware_of(source))->cgroup_fd);
	hardware_destroy(source);
}

static const struct source_ops source_ops = {
	.start = hardware_start,
	.stop = hardware_stop,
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
	.thread_gone = hardware_thread_gone,
	.cpu_changed = cpu_changed,
	.select_thread = select_thread,
};

int cpu_source_create(const struct source_options *options, const struct source_host *host,
		      struct source **source)
{
	int cgroup_fd = options->cgroup ? cgroup_open(options->cgroup) : -1;
	struct cpu_source *cpus;

	if (options->cgroup && cgroup_fd < 0)
		return cgroup_fd;
	cpus = memory_new(struct cpu_source);
	cpus->cgroup_fd = cgroup_fd;
	cpus->hardware =
		(struct hardware_source){ { .ops = &source_ops, .buffer_ops = &buffer_ops },
					  options,
					  host,
					  .open_missing = open_missing };
	return hardware_create(&cpus->hardware, source);
}
