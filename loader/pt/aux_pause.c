// SPDX-License-Identifier: BSD-2-Clause
#include "loader/pt/aux_pause.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "common/file.h"
#include "common/memory.h"
#include "include/aux_pause.h"
#include "loader/pt/pmu.h"

#define TRACEPOINT_ID_PATH "/sys/kernel/tracing/events/bpf_trace/bpf_trace_printk/id"
#define FILTER_FOR(text) "bpf_string == \"" text "\""

/* The bits of perf_event_attr.aux_action. */
enum aux_action {
	AUX_START_PAUSED = 1,
	AUX_PAUSE = 2,
	AUX_RESUME = 4,
};

struct sibling_sample {
	struct perf_event_header header;
	uint64_t id, time_ns;
};

/* The field follows `aux_sample_size`, and has no name in the headers of Linux before 6.13. */
static void set_action(struct perf_event_attr *attr, uint32_t action)
{
	memcpy((char *)attr + offsetof(struct perf_event_attr, aux_sample_size) + sizeof(uint32_t),
	       &action, sizeof(action));
}

/* 0 if there is none. */
static uint64_t tracepoint_id(void)
{
	char text[24];

	file_read_text(AT_FDCWD, TRACEPOINT_ID_PATH, text, sizeof(text));
	return strtoull(text, NULL, 10);
}

bool aux_pause_exists(void)
{
	struct perf_event_attr attr = { .disabled = true, .exclude_kernel = true };
	struct pmu pmu;
	int fd;

	if (!tracepoint_id() || pmu_read(PMU_FOLDER, &pmu))
		return false;
	attr.type = pmu.type;
	set_action(&attr, AUX_START_PAUSED);
	fd = perf_open(&attr, 0, -1, 0);
	if (fd >= 0)
		close(fd);
	return fd >= 0;
}

static int listen_for(int fd, enum aux_action action)
{
	char filter[64];

	snprintf(filter, sizeof(filter),
		 action == AUX_PAUSE ? FILTER_FOR(AUX_PAUSE_TEXT) : FILTER_FOR(AUX_RESUME_TEXT),
		 (unsigned int)getpid());
	return ioctl(fd, PERF_EVENT_IOC_SET_FILTER, filter);
}

struct aux_pause *aux_pause_open(int leader_fd, int pid, int cpu, unsigned long flags)
{
	struct aux_pause *pause = memory_new(struct aux_pause);
	struct perf_event_attr attr = {
		.type = PERF_TYPE_TRACEPOINT,
		.config = tracepoint_id(),
		.disabled = true,
		.sample_period = 1,
		.sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TIME,
		.use_clockid = true,
		.clockid = CLOCK_MONOTONIC,
	};

	set_action(&attr, AUX_PAUSE);
	pause->pause_fd = perf_open_sibling(&attr, pid, cpu, leader_fd, flags);
	set_action(&attr, AUX_RESUME);
	attr.wakeup_events = 1;
	pause->resume_fd = perf_open_sibling(&attr, pid, cpu, leader_fd, flags);
	if (listen_for(pause->pause_fd, AUX_PAUSE) || listen_for(pause->resume_fd, AUX_RESUME) ||
	    ioctl(pause->pause_fd, PERF_EVENT_IOC_ID, &pause->pause_id) ||
	    perf_ring_map(&pause->samples, pause->pause_fd, PAGE_BYTES) ||
	    ioctl(pause->resume_fd, PERF_EVENT_IOC_SET_OUTPUT, pause->pause_fd) ||
	    ioctl(pause->resume_fd, PERF_EVENT_IOC_ENABLE, 0) ||
	    ioctl(pause->pause_fd, PERF_EVENT_IOC_ENABLE, 0)) {
		aux_pause_close(pause);
		return NULL;
	}
	return pause;
}

void aux_pause_close(struct aux_pause *pause)
{
	if (!pause)
		return;
	perf_ring_unmap(&pause->samples);
	file_close(&pause->resume_fd);
	file_close(&pause->pause_fd);
	free(pause);
}

struct sample_reader {
	struct aux_pause *pause;
	uint64_t resumed_ns;
};

static void take_sample(void *context, const struct perf_event_header *header)
{
	const struct sibling_sample *sample = (const void *)header;
	struct sample_reader *reader = context;
	struct aux_pause *pause = reader->pause;

	if (header->type != PERF_RECORD_SAMPLE)
		return;
	if (sample->id == pause->pause_id && !pause->paused_ns) {
		pause->paused_ns = sample->time_ns;
	} else if (sample->id != pause->pause_id && pause->paused_ns) {
		pause->paused_ns = 0;
		reader->resumed_ns = sample->time_ns;
	}
}

uint64_t aux_pause_read(struct aux_pause *pause)
{
	struct sample_reader reader = { .pause = pause };

	perf_ring_drain(&pause->samples, take_sample, &reader);
	return reader.resumed_ns;
}
