// SPDX-License-Identifier: BSD-2-Clause
/* Owns the BPF ring and the perf events, and drains the two in step. */
#include "loader/sideband/sideband.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/file.h"
#include "loader/sideband/losses.h"
#include "loader/sideband/messages.h"
#include "loader/sideband/perf_events.h"
#include "loader/sideband/task_listing.h"
#include "loader/trigger/trigger.h"

/* How long a mapping of an unknown process is kept, in case BPF is about to report that process. */
#define HOLD_UNKNOWN_NS (200 * NS_PER_MS)
#define REPAIR_INTERVAL_NS NS_PER_S
#define SETTLE_ROUNDS 100
#define SETTLE_PAUSE_US 1000

struct sideband {
	struct programs *programs;
	struct process_tracker *tracker;
	int epoll_fd; /* holds the BPF ring and each CPU's mapping event */
	struct ring_buffer *ring;
	struct perf_events *perf_events;
	struct message_reader reader;
	struct losses losses;

	uint64_t created_ns;
	uint64_t drain_until_ns; /* when the drain in progress began */
	uint64_t repaired_ns;
	uint64_t stopped_ns; /* when the latest run ended */
	uint64_t waiting_throughout; /* threads that had not run in it, at its latest listing */
	/* LIST_AFTER_LOSS while the tracker's table is unreliable. */
	enum listing_depth next_listing;
};

/* Merges by time, so that a process is known before its mappings, and they before its samples. */
static int take_from_ring(void *context, void *data, size_t size)
{
	struct sideband *sideband = context;
	const struct message *message = data;
	bool is_last = message->time_ns > sideband->drain_until_ns;

	/* A message that is newer than the drain may need mappings that are not collected yet. */
	if (is_last)
		perf_events_collect(sideband->perf_events);
	if (perf_events_deliver(sideband->perf_events, message->time_ns, UINT64_MAX))
		sideband->next_listing = LIST_AFTER_LOSS;
	message_reader_take(&sideband->reader, message);
	/* An error is the only way to stop libbpf, which would go on while messages keep coming. */
	return is_last ? -EAGAIN : 0;
}

static int open_events(struct sideband *sideband, const struct sideband_options *options)
{
	/* Edge-triggered, or messages that ask for no wake-up would keep the loop spinning. */
	struct epoll_event woken = { .events = EPOLLIN | EPOLLET };
	int ring_fd = programs_ring_fd(sideband->programs);

	sideband->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (sideband->epoll_fd < 0)
		return log_failure(-errno, "cannot create an epoll set: %s; raise 'ulimit -n'",
				   strerror(errno));
	sideband->ring = ring_buffer__new(ring_fd, take_from_ring, sideband, NULL);
	if (!sideband->ring || epoll_ctl(sideband->epoll_fd, EPOLL_CTL_ADD, ring_fd, &woken))
		return log_failure(-errno, "cannot map the BPF ring: %s; try a smaller --ring-size",
				   strerror(errno));
	return perf_events_create(options, sideband->programs, sideband->epoll_fd,
				  sideband->tracker, &sideband->perf_events);
}

int sideband_create(const struct sideband_options *options, struct programs *programs,
		    struct process_tracker *tracker, struct sideband **result)
{
	struct sideband *sideband = memory_new(struct sideband);
	uint64_t now_ns = clock_now_ns();
	int error;

	*sideband = (struct sideband){
		.programs = programs,
		.tracker = tracker,
		.reader = { options, tracker, .run_begin_ns = NOT_RUNNING, .programs = programs,
			    .blame.tracker = tracker },
		.losses = { programs, tracker->host.records, .checked_ns = now_ns },
		.created_ns = now_ns,
	};
	/* Reading kallsyms is slow, and at the first snapshot it would keep the second waiting. */
	if (trigger_is_set(&options->trigger))
		kernel_symbols_load(&sideband->reader.kernel_symbols);
	if (programs_have(programs, FEATURE_WAKEUP_SOURCES))
		wakeup_sources_load(&sideband->reader.blame.sources, KALLSYMS_PATH);
	wakeup_sources_name_entry_handlers(&sideband->reader.blame.sources,
					   programs_state(programs)->entry_handlers);
	error = open_events(sideband, options);
	if (error)
		sideband_destroy(sideband);
	else
		*result = sideband;
	return error;
}

void sideband_destroy(struct sideband *sideband)
{
	if (!sideband)
		return;
	perf_events_destroy(sideband->perf_events);
	ring_buffer__free(sideband->ring);
	message_reader_free(&sideband->reader);
	file_close(&sideband->epoll_fd);
	free(sideband);
}

int sideband_poll_fd(const struct sideband *sideband)
{
	return sideband ? sideband->epoll_fd : -1;
}

static int list_tasks(struct sideband *sideband, uint64_t time_ns)
{
	int error = task_listing_run(sideband->programs, sideband->tracker, time_ns,
				     sideband->next_listing);

	blame_forget_bystanders(&sideband->reader.blame);
	sideband->next_listing = LIST_NEW_TASKS;
	return error;
}

int sideband_begin(struct sideband *sideband)
{
	/* Dated before any target was followed, so a child born meanwhile inherits the mappings. */
	int error = sideband ? list_tasks(sideband, sideband->created_ns) : 0;

	if (error)
		log_error(
			"cannot list the running tasks: %s; 'iptbpf doctor' shows what this machine allows",
			strerror(-error));
	return error;
}

void sideband_drain(struct sideband *sideband)
{
	struct epoll_event ready[64];
	uint64_t now_ns;

	if (!sideband)
		return;
	/* Taking the events makes the set unreadable again. Which ones they are does not matter. */
	while (epoll_wait(sideband->epoll_fd, ready, ARRAY_SIZE(ready), 0) == ARRAY_SIZE(ready))
		continue;
	sideband->drain_until_ns = now_ns = clock_now_ns();
	perf_events_collect(sideband->perf_events);
	ring_buffer__consume(sideband->ring);
	if (perf_events_deliver(sideband->perf_events, now_ns, now_ns - HOLD_UNKNOWN_NS))
		sideband->next_listing = LIST_AFTER_LOSS;
	calls_end_drain(sideband->reader.tracker->calls);
}

static void take_listed_waits(void *context, const uint64_t *begins_ns, size_t count)
{
	struct sideband *sideband = context;

	for (size_t i = 0; i < count; i++)
		sideband->waiting_throughout += begins_ns[i] < sideband->reader.run_begin_ns;
	sideband_drain(sideband);
}

void sideband_list_waits(struct sideband *sideband)
{
	int error;

	sideband_drain(sideband);
	if (!sideband || !programs_state(sideband->programs)->running)
		return;
	sideband->waiting_throughout = 0;
	error = programs_list_waits(sideband->programs, take_listed_waits, sideband);
	if (error)
		log_warning(
			"cannot take the stacks of waiting threads: %s; 'iptbpf doctor' shows what this machine allows",
			strerror(-error));
}

uint64_t sideband_waiting_throughout(const struct sideband *sideband)
{
	return sideband && !sideband->reader.options->system_wide ? sideband->waiting_throughout :
								    0;
}

static void drain_and_list_tasks(struct sideband *sideband)
{
	sideband_drain(sideband);
	list_tasks(sideband, clock_now_ns());
}

void sideband_list_tasks(struct sideband *sideband)
{
	if (sideband)
		drain_and_list_tasks(sideband);
	sideband_list_waits(sideband);
}

void sideband_start(struct sideband *sideband, uint64_t now_ns)
{
	if (!sideband)
		return;
	sideband->reader.run_begin_ns = now_ns;
	if (sideband->tracker->trigger)
		trigger_begin(sideband->tracker->trigger);
	/* The first run too may begin long after the recording, as after `ctl init`. */
	record_sink_put(
		&sideband->tracker->host.records,
		&(struct record){ .kind = RECORD_RESTART,
				  .time_ns = now_ns,
				  .span.begin_ns = sideband->stopped_ns ?: sideband->created_ns });
	calls_set_running(sideband->tracker->calls, true);
	programs_state(sideband->programs)->running = true;
	sideband_list_tasks(sideband);
	perf_events_set_sampling(sideband->perf_events, true);
	programs_state(sideband->programs)->trigger_armed = true;
}

static void stop_sending(struct sideband *sideband)
{
	sideband_list_waits(sideband);
	if (programs_state(sideband->programs)->running)
		sideband->stopped_ns = clock_now_ns();
	programs_state(sideband->programs)->running = false;
	perf_events_set_sampling(sideband->perf_events, false);
}

void sideband_stop(struct sideband *sideband)
{
	if (!sideband)
		return;
	stop_sending(sideband);
	sideband_drain(sideband);
	calls_set_running(sideband->tracker->calls, false);
	message_reader_stop(&sideband->reader, clock_now_ns());
}

void sideband_report_losses(struct sideband *sideband)
{
	uint32_t lost_kinds = sideband ? losses_report(&sideband->losses) : 0;
	uint64_t now_ns = clock_now_ns();

	if (lost_kinds & TASK_MESSAGES)
		sideband->next_listing = LIST_AFTER_LOSS;
	/* A hit disarms the trigger until its snapshot is taken, and a lost hit gets none. */
	if (lost_kinds & 1U << MESSAGE_TRIGGER)
		programs_state(sideband->programs)->trigger_armed = true;
	/* A repair reads all of /proc, which a recorder that is behind can seldom afford. */
	if (!sideband || now_ns - sideband->repaired_ns < REPAIR_INTERVAL_NS)
		return;
	sideband->repaired_ns = now_ns;
	if (sideband->next_listing == LIST_AFTER_LOSS)
		drain_and_list_tasks(sideband);
	blame_forget_bystanders(&sideband->reader.blame);
}

uint64_t sideband_hits_taken(const struct sideband *sideband)
{
	return sideband ? sideband->reader.hits + sideband->losses.reported[MESSAGE_TRIGGER] : 0;
}

void sideband_cpu_changed(struct sideband *sideband, uint32_t cpu, bool online)
{
	if (!sideband)
		return;
	perf_events_cpu_changed(sideband->perf_events, cpu, online);
	if (!online)
		return;
	/* Nothing reported what was mapped on that CPU before its events were open. */
	if (sideband->next_listing < LIST_ALL_MAPPINGS)
		sideband->next_listing = LIST_ALL_MAPPINGS;
	drain_and_list_tasks(sideband);
}

/* `emitted` equals `written` plus `dropped` once no message is left in the ring. */
static struct record_end balance(const struct sideband *sideband)
{
	struct record_end totals = losses_totals(&sideband->losses);

	totals.emitted -= sideband->reader.not_recorded;
	totals.written = sideband->reader.written;
	totals.switches_until_ns = programs_state(sideband->programs)->running ?
					   sideband->drain_until_ns :
					   sideband->stopped_ns;
	return totals;
}

void sideband_end(struct sideband *sideband)
{
	if (!sideband)
		return;
	stop_sending(sideband);
	programs_detach(sideband->programs);
	/* A program that had begun on another CPU may still be sending. */
	for (int round = 0; round < SETTLE_ROUNDS; round++) {
		struct record_end totals;

		usleep(SETTLE_PAUSE_US);
		sideband_drain(sideband);
		totals = balance(sideband);
		if (totals.emitted == totals.written + totals.dropped)
			break;
	}
	calls_set_running(sideband->tracker->calls, false);
	losses_report(&sideband->losses);
}

struct record_end sideband_close_recording(struct sideband *sideband)
{
	if (!sideband)
		return (struct record_end){ 0 };
	kernel_symbols_put(&sideband->reader.kernel_symbols, &sideband->tracker->host.records);
	return balance(sideband);
}
