/* SPDX-License-Identifier: BSD-2-Clause */
/* Turns the samples of a perf.data file's chosen event into SAMPLE records. */
#pragma once

#include "decode/input/perf/event_table.h"

/* The user's part of some call chains, which the kernel wrote as their thread left it. */
struct deferred_chain {
	uint64_t cookie; /* the samples end with it, in place of their user frames */
	uint32_t tid;
	struct byte_cursor chain;
};

struct perf_samples {
	struct event_table events;
	ARRAY(struct deferred_chain) deferred; /* by cookie and tid, after the first pass */
	const struct architecture *architecture; /* NULL if unknown; x86-64 if it is not named */
	bool has_kernel_frames;
	/* How many samples perf_samples_finish() has to warn of. */
	uint64_t of_no_event, in_guests, not_unwound;
	uint64_t throttles;
};

void perf_samples_open(struct perf_samples *samples, const struct perf_file *file);
void perf_samples_close(struct perf_samples *samples);

/* The first pass gives every record to this. */
void perf_samples_survey(struct perf_samples *samples, struct perf_record *record);

/* Ends the first pass. As event_table_choose(). */
int perf_samples_choose(struct perf_samples *samples, const char *wanted,
			const struct perf_event_attr *pt);

/*
 * The second pass: gives the input a sample, if it is intact and of the chosen event. `record` has
 * the CPU, ids and time filled in.
 */
void perf_samples_put(struct perf_samples *samples, struct input *input, struct perf_record *from,
		      struct record *record);

/*
 * Gives the input the events, and warns of all that its samples cannot show. `may_lack_samples`
 * says that having none needs no further word, as in a file of PT, or one that is cut short.
 */
void perf_samples_finish(const struct perf_samples *samples, struct input *input,
			 bool may_lack_samples);
