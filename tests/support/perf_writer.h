/* SPDX-License-Identifier: BSD-2-Clause */
/* Writes small perf.data files: one intel_pt event, and one that samples call chains. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/memory.h"

#define PERF_WRITER_TIME_ZERO 1000 /* a nanosecond is two ticks, counted from this */
#define PERF_WRITER_AUXTRACE 71

typedef ARRAY(uint8_t) byte_list;

struct perf_writer {
	byte_list data;

	/* These go into each record that follows. */
	uint32_t pid, tid, cpu;
	uint64_t time_ns;
};

void bytes_append(byte_list *list, const void *bytes, size_t size);

/* Ends the program if it fails. */
void bytes_save(const char *path, const void *bytes, size_t size);

/* A PSB with its status packets: the TSC, and that the code is 64-bit. */
void bytes_append_psb(byte_list *list, uint64_t tsc);

/* `text` may be NULL. A record of the kernel's gets the writer's ids and time. */
void perf_write_record(struct perf_writer *writer, uint32_t type, uint16_t misc,
		       const uint64_t *words, size_t count, const char *text);

#define perf_write(writer, type, misc, text, ...)                                \
	perf_write_record(writer, type, misc, (const uint64_t[]){ __VA_ARGS__ }, \
			  ARRAY_SIZE(((const uint64_t[]){ __VA_ARGS__ })), text)

static inline uint64_t perf_pair(uint32_t first, uint32_t second)
{
	return (uint64_t)second << 32 | first;
}

void perf_write_info(struct perf_writer *writer, bool per_cpu, bool snapshot, const char *filters);
void perf_write_sample(struct perf_writer *writer, const uint64_t *chain, size_t count);

/* A piece of the buffer of the writer's CPU, or of its thread if the CPU is UINT32_MAX. */
void perf_write_trace(struct perf_writer *writer, uint64_t position, const void *bytes,
		      size_t size);

enum perf_form {
	PERF_FORM_FILE,
	PERF_FORM_PIPED,
	PERF_FORM_UNFINISHED /* as a killed perf leaves it */
};

/* Frees the writer's data. */
void perf_writer_save(struct perf_writer *writer, const char *path, enum perf_form form);
