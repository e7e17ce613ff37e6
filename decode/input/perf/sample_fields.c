// SPDX-License-Identifier: BSD-2-Clause
/* Follows the layout that perf_event_open(2) gives for PERF_RECORD_SAMPLE. */
#include "decode/input/perf/sample_fields.h"

#include <sys/param.h>

#define WORD sizeof(uint64_t)
#define FORMAT_TIMES (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)

/* Older kernel headers lack these. */
#define FORMAT_LOST (1 << 4)
#define BRANCH_HW_INDEX (1 << 17)
#define BRANCH_COUNTERS (1 << 19)

static size_t words_of(uint64_t bits)
{
	return (size_t)__builtin_popcountll(bits);
}

static struct byte_cursor take_array(struct byte_cursor *body, uint64_t count, size_t item_bytes)
{
	return cursor_take(body, MIN(count, UINT32_MAX) * item_bytes);
}

/* A lone counter has its times after its value. A group has them before all its counters. */
static size_t counter_bytes(uint64_t format)
{
	uint64_t times = format & PERF_FORMAT_GROUP ? 0 : FORMAT_TIMES;

	return WORD * (1 + words_of(format & (times | PERF_FORMAT_ID | FORMAT_LOST)));
}

static struct byte_cursor take_counters(struct byte_cursor *body, uint64_t format)
{
	uint64_t count = 1;

	if (format & PERF_FORMAT_GROUP) {
		count = cursor_u64(body);
		take_array(body, words_of(format & FORMAT_TIMES), WORD);
	}
	return take_array(body, count, counter_bytes(format));
}

bool perf_sample_next_counter(const struct perf_event_attr *attr, struct byte_cursor *counters,
			      uint64_t *id, uint64_t *value)
{
	uint64_t format = attr->read_format;
	struct byte_cursor counter = cursor_take(counters, counter_bytes(format));

	*value = cursor_u64(&counter);
	if (!(format & PERF_FORMAT_GROUP))
		take_array(&counter, words_of(format & FORMAT_TIMES), WORD);
	*id = cursor_u64(&counter);
	return !counter.overran;
}

static struct byte_cursor take_branches(struct byte_cursor *body, uint64_t type)
{
	uint64_t count = cursor_u64(body);
	struct byte_cursor branches;

	take_array(body, words_of(type & BRANCH_HW_INDEX), WORD);
	branches = take_array(body, count, sizeof(struct perf_branch_entry));
	take_array(body, type & BRANCH_COUNTERS ? count : 0, WORD);
	return branches;
}

static void take_user_state(struct byte_cursor *body, const struct perf_event_attr *attr,
			    struct perf_sample *sample)
{
	sample->abi = cursor_u64(body);
	if (sample->abi != PERF_SAMPLE_REGS_ABI_32 && sample->abi != PERF_SAMPLE_REGS_ABI_64)
		return;
	sample->registers = take_array(body, words_of(attr->sample_regs_user), WORD);
	sample->stack = cursor_take(body, cursor_u64(body));
	/* The field has the size that was asked for. The word after it says how much is filled. */
	if (sample->stack.left) {
		uint64_t filled = cursor_u64(body);

		sample->stack.left = MIN(sample->stack.left, filled);
	}
}

void perf_sample_read(struct perf_record *record, struct perf_sample *sample)
{
	const struct perf_event_attr *attr = record->attr;
	struct byte_cursor *body = &record->body, branches = { 0 };
	uint64_t type = attr->sample_type;
	bool has_calls = attr->branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK;
	bool has_dump = type & PERF_SAMPLE_REGS_USER && type & PERF_SAMPLE_STACK_USER;

	*sample = (struct perf_sample){ 0 };
	if (type & PERF_SAMPLE_PERIOD)
		sample->period = cursor_u64(body);
	if (type & PERF_SAMPLE_READ)
		sample->counters = take_counters(body, attr->read_format);
	if (type & PERF_SAMPLE_CALLCHAIN)
		sample->chain = take_array(body, cursor_u64(body), WORD);
	if (!has_calls && !has_dump)
		return;
	if (type & PERF_SAMPLE_RAW)
		cursor_take(body, cursor_u32(body));
	if (type & PERF_SAMPLE_BRANCH_STACK)
		branches = take_branches(body, attr->branch_sample_type);
	if (has_calls)
		sample->calls = branches;
	if (has_dump)
		take_user_state(body, attr, sample);
}

bool perf_sample_dump(const struct perf_event_attr *attr, const struct perf_sample *sample,
		      const struct architecture *architecture, struct stack_dump *dump)
{
	const struct register_set *set = &architecture->registers;
	const uint8_t *numbers = set->perf_numbers;
	const uint64_t needed = 1ULL << numbers[set->ip] | 1ULL << numbers[set->sp];
	uint64_t mask = attr->sample_regs_user;

	if (sample->abi != PERF_SAMPLE_REGS_ABI_64 || (mask & needed) != needed)
		return false;
	*dump = (struct stack_dump){ .architecture = architecture,
				     .stack = sample->stack.at,
				     .stack_size = sample->stack.left };
	for (size_t i = 0; i < set->count; i++) {
		struct byte_cursor registers = sample->registers;
		uint64_t bit = 1ULL << numbers[i];

		take_array(&registers, words_of(mask & (bit - 1)), WORD);
		dump->registers[i] = mask & bit ? cursor_u64(&registers) : 0;
	}
	return true;
}
