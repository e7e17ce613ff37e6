// SPDX-License-Identifier: BSD-2-Clause
/* Opens the events, and sorts what their rings hold into one queue. */
#include "loader/sideband/perf_events.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"
#include "common/pages.h"
#include "loader/host/cgroup.h"
#include "loader/host/cpus.h"
#include "loader/host/locked_memory.h"
#include "loader/host/perf_event.h"
#include "loader/probes/uprobes.h"
#include "loader/trigger/trigger.h"

#define RING_BYTES (512UL << 10)
#define MODEST_RING_BYTES (128UL << 10) /* leaves most of a limited locked memory to PT */
#define LEAST_RING_BYTES MAX(32UL << 10, page_bytes())
#define HOLD_SLACK_NS (100 * NS_PER_MS) /* held records are dropped in batches of this long */

/* What follows the header of perf's MMAP2, COMM and LOST records. Each ends with its time. */
struct mmap2_body {
	uint32_t pid, tid;
	uint64_t start, size, file_offset;
	uint64_t device, inode, generation;
	uint32_t protection, flags;
	char path[];
};

struct comm_body {
	uint32_t pid, tid;
	char comm[];
};

struct lost_body {
	uint64_t id, count;
};

struct queued {
	uint64_t time_ns;
	uint64_t sequence; /* keeps the order of records with equal times */
	uint64_t previous_ns; /* of the record before it on its CPU, which is when a loss began */
	struct perf_event_header *record; /* a copy; NULL once it is delivered, held or dropped */
	bool was_held;
};

struct cpu_events {
	int timer_fd, dummy_fd;
	struct perf_ring ring;
	uint64_t last_ns; /* of its latest record */
	struct perf_events *events;
};

struct perf_events {
	const struct sideband_options *options;
	struct programs *programs;
	struct process_tracker *tracker;
	int epoll_fd, cgroup_fd;
	size_t ring_bytes;
	bool sampling;
	ARRAY(struct cpu_events) cpus; /* by number; an offline CPU has no descriptors */
	ARRAY(struct queued) queue;
	size_t delivered; /* how far into the queue perf_events_deliver has come */
	uint64_t sequence;
	ARRAY(struct queued) held; /* records of unknown processes, out of the queue's way */
	uint64_t held_arrivals; /* the task table's `arrivals` when they were held */
};

static void enqueue(void *context, const struct perf_event_header *record)
{
	struct cpu_events *cpu = context;
	struct queued entry = { .sequence = cpu->events->sequence++, .previous_ns = cpu->last_ns };

	memcpy(&entry.time_ns, (const char *)record + record->size - sizeof(uint64_t),
	       sizeof(uint64_t));
	cpu->last_ns = entry.time_ns;
	if (record->type != PERF_RECORD_MMAP2 && record->type != PERF_RECORD_COMM &&
	    record->type != PERF_RECORD_LOST)
		return;
	entry.record = memory_copy(record, record->size);
	array_push(&cpu->events->queue, entry);
}

/* After an overflow it also fetches the LOST record, so that the loss is counted at once. */
static void drain_cpu(struct perf_events *events, struct cpu_events *cpu)
{
	int number = (int)(cpu - events->cpus.items);

	perf_ring_drain(&cpu->ring, enqueue, cpu);
	if (!cpu->ring.was_full)
		return;
	if (!perf_cause_record_on(number))
		perf_ring_drain(&cpu->ring, enqueue, cpu);
	else
		log_warning(
			"the mapping ring of CPU %d was full, and iptbpf may not run there to count what was lost; raise --ring-size",
			number);
}

/* --ring-size is shared out as its default is: each CPU's mapping ring has a quarter of its share.
 */
static size_t ring_bytes(const struct sideband_options *options)
{
	size_t bytes = locked_memory_allowed().unlimited ? RING_BYTES : MODEST_RING_BYTES;

	while (bytes * 4 * (uint64_t)sysconf(_SC_NPROCESSORS_ONLN) < options->ring_bytes)
		bytes *= 2;
	return bytes;
}

static void close_cpu(struct perf_events *events, struct cpu_events *cpu)
{
	if (cpu->ring.header) {
		drain_cpu(events, cpu);
		epoll_ctl(events->epoll_fd, EPOLL_CTL_DEL, cpu->dummy_fd, NULL);
	}
	perf_ring_unmap(&cpu->ring);
	file_close(&cpu->dummy_fd);
	file_close(&cpu->timer_fd);
}

/*
 * Opens the event that reports mappings, with the largest ring that can be locked (-ENOBUFS if
 * none). It asks for no build ids: the kernel would then flag the records of every other perf user
 * as holding one too, and `perf record` crashes on those.
 */
static int open_dummy(struct perf_events *events, struct cpu_events *cpu, int number)
{
	const struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.sample_type = PERF_SAMPLE_TIME,
		.sample_id_all = 1,
		.mmap = 1,
		.mmap2 = 1,
		.comm = 1,
		.comm_exec = 1,
		.use_clockid = 1,
		.clockid = CLOCK_MONOTONIC,
		/* Wake at once, to open the file while its process is still there. */
		.watermark = 1,
		.wakeup_watermark = 1,
	};
	struct epoll_event readable = { .events = EPOLLIN | EPOLLET };
	int error = -EPERM;

	cpu->dummy_fd = perf_open(&attr, -1, number, 0);
	if (cpu->dummy_fd < 0)
		return cpu->dummy_fd;
	cpu->last_ns = clock_now_ns();
	for (size_t bytes = events->ring_bytes; error == -EPERM && bytes >= LEAST_RING_BYTES;
	     bytes /= 2)
		error = perf_ring_map(&cpu->ring, cpu->dummy_fd, bytes);
	if (error)
		return error == -EPERM ? -ENOBUFS : error;
	return epoll_ctl(events->epoll_fd, EPOLL_CTL_ADD, cpu->dummy_fd, &readable) ? -errno : 0;
}

/*
 * The timer is the CPU's, and BPF filters it. One that followed the target would have to be
 * reprogrammed at each of the target's switches.
 */
static int open_timer(struct perf_events *events, struct cpu_events *cpu, int number)
{
	const struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = NS_PER_S / events->options->sample_hz,
		.disabled = !events->sampling,
	};

	cpu->timer_fd = perf_open(&attr, events->cgroup_fd, number,
				  events->cgroup_fd < 0 ? 0 : PERF_FLAG_PID_CGROUP);
	return cpu->timer_fd < 0 ? cpu->timer_fd :
				   programs_sample_on(events->programs, cpu->timer_fd);
}

static int open_cpu(struct perf_events *events, uint32_t number)
{
	const struct id_list *sampled = events->options->sampled_cpus;
	struct cpu_events *cpu = &events->cpus.items[number];
	int error = open_dummy(events, cpu, (int)number);

	if (!error && programs_have(events->programs, FEATURE_SAMPLES) &&
	    (!sampled->count || id_list_has(sampled, number)))
		error = open_timer(events, cpu, (int)number);
	if (error)
		close_cpu(events, cpu);
	return error == -ENODEV ? 0 : error; /* the CPU is offline */
}

static int explain_error(int error, struct failure *failure)
{
	if (error == -ENOBUFS)
		return failure_set(failure, error, "raise 'ulimit -l', or add CAP_IPC_LOCK",
				   "cannot lock %lu KiB of memory a CPU for the mapping events",
				   LEAST_RING_BYTES >> 10);
	if (error == -EMFILE)
		return failure_set(failure, error, "raise 'ulimit -n'",
				   "the limit on open files (%ld) is too low",
				   sysconf(_SC_OPEN_MAX));
	if (error == -EACCES || error == -EPERM)
		return failure_set(
			failure, error,
			"run with sudo, or with CAP_PERFMON and that setting at 2 or less",
			"no permission to open perf events (kernel.perf_event_paranoid is %ld)",
			(long)perf_paranoia());
	return failure_set(failure, error,
			   "use a kernel built with CONFIG_PERF_EVENTS, outside any sandbox",
			   "cannot open perf events: %s", strerror(-error));
}

int perf_events_create(const struct sideband_options *options, struct programs *programs,
		       int epoll_fd, struct process_tracker *tracker, struct perf_events **result)
{
	struct perf_events *events = memory_new(struct perf_events);
	struct id_list possible = { 0 };
	struct failure failure;
	int error = cpus_possible(&possible);

	*events = (struct perf_events){ .options = options,
					.programs = programs,
					.tracker = tracker,
					.epoll_fd = epoll_fd,
					.cgroup_fd = -1,
					.ring_bytes = ring_bytes(options) };
	if (error)
		log_error("cannot list the CPUs: %s; mount sysfs on /sys", strerror(-error));
	if (!error && options->sampled_cgroup) {
		events->cgroup_fd = cgroup_open(options->sampled_cgroup);
		error = events->cgroup_fd < 0 ? events->cgroup_fd : 0;
	}
	for (size_t i = 0; !error && i < possible.count; i++) {
		while (events->cpus.count <= possible.items[i])
			array_push(&events->cpus, (struct cpu_events){ .timer_fd = -1,
								       .dummy_fd = -1,
								       .events = events });
		error = open_cpu(events, possible.items[i]);
		if (error)
			failure_log(&failure, explain_error(error, &failure));
	}
	id_list_free(&possible);
	if (error)
		perf_events_destroy(events);
	else
		*result = events;
	return error;
}

void perf_events_destroy(struct perf_events *events)
{
	if (!events)
		return;
	array_for_each(cpu, &events->cpus)
		close_cpu(events, cpu);
	array_append(&events->queue, events->held.items, events->held.count);
	array_free(&events->held);
	array_for_each(entry, &events->queue)
		free(entry->record);
	array_free(&events->queue);
	array_free(&events->cpus);
	file_close(&events->cgroup_fd);
	free(events);
}

void perf_events_set_sampling(struct perf_events *events, bool on)
{
	events->sampling = on;
	array_for_each(cpu, &events->cpus)
		if (cpu->timer_fd >= 0)
			ioctl(cpu->timer_fd, on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE,
			      0);
}

void perf_events_cpu_changed(struct perf_events *events, uint32_t cpu, bool online)
{
	int error;

	if (cpu >= events->cpus.count)
		return;
	close_cpu(events, &events->cpus.items[cpu]);
	error = online ? open_cpu(events, cpu) : 0;
	if (error)
		log_warning("CPU %u is back, but cannot be sampled: %s; start again to include it",
			    cpu, strerror(-error));
}

static int compare_queued(const void *left, const void *right)
{
	const struct queued *a = left, *b = right;

	return a->time_ns != b->time_ns ? COMPARE(a->time_ns, b->time_ns) :
					  COMPARE(a->sequence, b->sequence);
}

static void forget_delivered(struct perf_events *events)
{
	size_t kept = 0;

	array_for_each(entry, &events->queue)
		if (entry->record)
			events->queue.items[kept++] = *entry;
	events->queue.count = kept;
	events->delivered = 0;
}

void perf_events_collect(struct perf_events *events)
{
	forget_delivered(events);
	array_for_each(cpu, &events->cpus)
		drain_cpu(events, cpu);
	array_sort(&events->queue, compare_queued);
}

static struct mapped_file mapped_file_of(const struct queued *entry)
{
	const struct mmap2_body *body = (const void *)(entry->record + 1);

	return (struct mapped_file){
		.pid = body->pid,
		.tid = body->tid,
		.time_ns = entry->time_ns,
		.start = body->start,
		.size = body->size,
		.file_offset = body->file_offset,
		.path = body->path,
		.file = { body->device, body->inode, body->generation },
	};
}

static void deliver_mapping(struct process_tracker *tracker, const struct queued *entry)
{
	const struct mapped_file mapped = mapped_file_of(entry);

	/* Under system-wide, every process is traced, and most are no targets. */
	if (tracker->system_wide &&
	    !(tracker->trigger && trigger_watches(tracker->trigger, mapped.pid)))
		uprobes_note_bystander(mapped.pid, mapped.file.inode);
	process_tracker_add_mapping(tracker, &mapped);
}

/* A process that is not traced may yet wake one that is, and its code is needed then. */
static void note_outsider(struct outsiders *outsiders, const struct queued *entry)
{
	const struct comm_body *comm = (const void *)(entry->record + 1);

	if (entry->record->type == PERF_RECORD_MMAP2) {
		const struct mapped_file mapped = mapped_file_of(entry);

		outsiders_note_mapping(outsiders, &mapped);
		uprobes_note_bystander(mapped.pid, mapped.file.inode);
	} else if (entry->record->misc & PERF_RECORD_MISC_COMM_EXEC) {
		outsiders_note_exec(outsiders, comm->pid);
	}
}

static void deliver(struct process_tracker *tracker, const struct queued *entry)
{
	const struct comm_body *comm = (const void *)(entry->record + 1);
	const struct lost_body *lost = (const void *)(entry->record + 1);
	struct record record = { .time_ns = entry->time_ns };

	if (entry->record->type == PERF_RECORD_MMAP2) {
		deliver_mapping(tracker, entry);
		return;
	}
	if (entry->record->type == PERF_RECORD_LOST) {
		record.kind = RECORD_LOSS;
		record.loss = (struct record_loss){ "mapping", lost->count, entry->previous_ns };
	} else {
		record.kind = RECORD_COMM;
		record.pid = comm->pid;
		record.tid = comm->tid;
		record.task.comm = comm->comm;
		record.task.exec = entry->record->misc & PERF_RECORD_MISC_COMM_EXEC;
	}
	process_tracker_put(tracker, &record);
}

/*
 * Puts the held records back into the queue, if a process has become known or the oldest is
 * overdue. Every mapping on the machine wakes the recorder, so it cannot go through them all each
 * time.
 */
static void review_held(struct perf_events *events, uint64_t hold_after_ns)
{
	uint64_t arrivals = events->tracker->tasks.arrivals;

	if (events->held.count && (arrivals != events->held_arrivals ||
				   events->held.items[0].time_ns + HOLD_SLACK_NS < hold_after_ns)) {
		forget_delivered(events);
		array_append(&events->queue, events->held.items, events->held.count);
		array_sort(&events->queue, compare_queued);
		events->held.count = 0;
	}
	events->held_arrivals = arrivals;
}

/* For a record of an unknown process. If it is held, `entry` gives it up. */
static void hold_or_drop(struct perf_events *events, struct queued *entry, uint64_t hold_after_ns)
{
	if (!entry->was_held)
		note_outsider(&events->tracker->outsiders, entry);
	if (entry->time_ns <= hold_after_ns)
		return;
	entry->was_held = true;
	array_push(&events->held, *entry);
	entry->record = NULL;
}

bool perf_events_deliver(struct perf_events *events, uint64_t until_ns, uint64_t hold_after_ns)
{
	bool has_lost = false;

	review_held(events, hold_after_ns);
	for (; events->delivered < events->queue.count; events->delivered++) {
		struct queued *entry = &events->queue.items[events->delivered];
		const uint32_t *pid = (const void *)(entry->record + 1);

		if (entry->time_ns > until_ns)
			break;
		has_lost |= entry->record->type == PERF_RECORD_LOST;
		if (entry->record->type == PERF_RECORD_LOST ||
		    task_table_find(&events->tracker->tasks, *pid)) {
			deliver(events->tracker, entry);
		} else {
			hold_or_drop(events, entry, hold_after_ns);
		}
		free(entry->record);
		entry->record = NULL;
	}
	return has_lost;
}
