// SPDX-License-Identifier: BSD-2-Clause
/*
 * Reads records from untrusted FXT. Kinds and fields are found by name, so a file from a later
 * release is still read: what this release does not know is counted and passed over.
 */
#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "common/fxt/reader.h"
#include "common/record/codec.h"
#include "common/record/schema.h"

struct record_reader {
	struct fxt_strings strings;
	struct stack_table *stacks;
	struct record_unknowns unknowns;
	size_t unknown_values; /* in the record that is being read */

	/* What a blob said of the record that follows it. */
	struct stack_info stack;
	struct record_mixed_stack mixed;
	bool has_stack, has_mixed;
	uint32_t code_size;
	uint8_t code[RECORD_MAX_CODE_BYTES];
};

/* What an FXT record turned out to be. Damage is noted in the cursor instead. */
enum outcome {
	OUTCOME_RECORD, /* a struct record for the sink */
	OUTCOME_AUXILIARY, /* known, but it only serves other records or other tools */
	OUTCOME_UNKNOWN,
};

struct record_reader *record_reader_new(void)
{
	struct record_reader *reader = memory_new(struct record_reader);

	reader->stacks = stack_table_new();
	return reader;
}

void record_reader_free(struct record_reader *reader)
{
	if (!reader)
		return;
	fxt_strings_free(&reader->strings);
	stack_table_free(reader->stacks);
	free(reader);
}

struct record_unknowns record_reader_unknowns(const struct record_reader *reader)
{
	return reader->unknowns;
}

/* Counts the value if it is unknown. Returns whether its record can be kept. */
static bool accept_choice(struct record_reader *reader, const struct schema_choices *choices,
			  uint64_t value)
{
	bool is_known = schema_choice_name(choices, value);

	reader->unknown_values += !is_known;
	return is_known || !choices->is_vital;
}

/* Reads `count` arguments into the fields of the same names. A missing one stays 0 or "". */
static enum outcome read_fields(struct record_reader *reader, struct fxt_cursor *cursor,
				uint64_t count, struct record *record)
{
	const struct schema_field *fields = record_schemas[record->kind].fields, *field;
	enum outcome outcome = OUTCOME_RECORD;

	for (field = fields; field->name; field++)
		if (field->type == FIELD_TEXT)
			schema_set_text(field, record, "");
	while (count-- && !cursor->damaged) {
		struct fxt_value value = fxt_take_argument(&reader->strings, cursor);

		for (field = fields; field->name && strcmp(field->name, value.name) != 0;)
			field++;
		if (!field->name)
			reader->unknown_values++;
		else if (value.text ? schema_set_text(field, record, value.text) :
				      schema_set_number(field, record, value.number))
			cursor->damaged = true;
		else if (field->choices && !accept_choice(reader, field->choices, value.number))
			outcome = OUTCOME_UNKNOWN;
	}
	return outcome;
}

static void read_time_and_ids(struct fxt_cursor *cursor, struct record *record)
{
	record->time_ns = fxt_take_word(cursor);
	record->pid = (uint32_t)fxt_take_word(cursor);
	record->tid = (uint32_t)fxt_take_word(cursor);
}

/* Finds the kind that is stored as an instant event of that name. Returns whether there is one. */
static bool find_event_kind(const char *name, enum record_kind *kind)
{
	for (*kind = 0; *kind < RECORD_KIND_COUNT; ++*kind)
		if (!strcmp(name, record_schemas[*kind].name))
			return record_schemas[*kind].form < FORM_SWITCH;
	return false;
}

static enum outcome read_event(struct record_reader *reader, struct fxt_cursor *cursor,
			       struct record *record)
{
	uint64_t header = cursor->header;
	const char *category, *name;
	enum outcome outcome;

	/* Bits 24 to 31 refer to the thread table, which a recording does not use. */
	if (fxt_bits(header, 16, 19) != FXT_INSTANT || fxt_bits(header, 24, 31))
		return OUTCOME_UNKNOWN;
	read_time_and_ids(cursor, record);
	category = fxt_take_string(&reader->strings, cursor, fxt_bits(header, 32, 47));
	name = fxt_take_string(&reader->strings, cursor, fxt_bits(header, 48, 63));
	if (strcmp(category, SCHEMA_CATEGORY) != 0 || !find_event_kind(name, &record->kind))
		return OUTCOME_UNKNOWN;
	outcome = read_fields(reader, cursor, fxt_bits(header, 20, 23), record);
	if (record->kind == RECORD_CODE) {
		record->code.bytes = reader->code;
		record->code.size = reader->code_size;
		reader->code_size = 0;
	}
	if (record->kind == RECORD_TRIGGER && record->trigger.cause == SCHEMA_STUCK_CALL)
		record->trigger.cause = TRIGGER_SLOW_CALL;
	/* A later version may change a field's type, and must still be refused by its number. */
	if (record->kind == RECORD_START && record->start.version > RECORDING_VERSION)
		cursor->damaged = false;
	return outcome;
}

static enum outcome read_scheduling(struct record_reader *reader, struct fxt_cursor *cursor,
				    struct record *record)
{
	uint64_t kind = fxt_bits(cursor->header, 60, 63);

	if (kind != FXT_SWITCH && kind != FXT_WAKEUP)
		return OUTCOME_UNKNOWN;
	record->kind = kind == FXT_SWITCH ? RECORD_SWITCH : RECORD_WAKEUP;
	record->cpu = (uint32_t)fxt_bits(cursor->header, 20, 35);
	record->time_ns = fxt_take_word(cursor);
	record->tid = (uint32_t)fxt_take_word(cursor);
	if (kind == FXT_SWITCH) {
		record->sched_switch.state = (uint32_t)fxt_bits(cursor->header, 36, 39);
		record->sched_switch.next_tid = (uint32_t)fxt_take_word(cursor);
		accept_choice(reader, &schema_leave_states, record->sched_switch.state);
	}
	return read_fields(reader, cursor, fxt_bits(cursor->header, 16, 19), record);
}

/* Keeps the sample's frames in the slot, or if it has none, gives it those of the slot. */
static void use_slot(struct stack_table *stacks, struct fxt_cursor *cursor, uint16_t slot,
		     struct record_sample *sample)
{
	if (slot >= SCHEMA_STACK_SLOTS || !(sample->frame_count || stacks->slots[slot].count)) {
		cursor->damaged = true;
	} else if (sample->frame_count) {
		stack_table_keep(stacks, slot, sample);
	} else {
		sample->frames = stacks->slots[slot].items;
		sample->frame_count = (uint32_t)stacks->slots[slot].count;
	}
}

/* A backtrace is a sample. Modules and mmaps only repeat what the "mapping" events say. */
static enum outcome read_profiler(struct record_reader *reader, struct fxt_cursor *cursor,
				  struct record *record)
{
	static const struct stack_info no_info;
	const struct stack_info *info = reader->has_stack ? &reader->stack : &no_info;
	uint64_t kind = fxt_bits(cursor->header, 16, 19);
	struct record_sample *sample = &record->sample;

	if (kind == FXT_MODULE || kind == FXT_MMAP)
		return OUTCOME_AUXILIARY;
	if (kind != FXT_BACKTRACE || fxt_bits(cursor->header, 20, 27))
		return OUTCOME_UNKNOWN;
	record->kind = RECORD_SAMPLE;
	read_time_and_ids(cursor, record);
	sample->frame_count = (uint32_t)fxt_bits(cursor->header, 28, 35);
	sample->frames = fxt_take_bytes(cursor, sample->frame_count * sizeof(uint64_t));
	if (info->slot && !cursor->damaged)
		use_slot(reader->stacks, cursor, info->slot, sample);
	record->cpu = info->cpu;
	sample->cause = info->cause;
	sample->end = info->end;
	sample->activity = info->activity;
	sample->system_call = info->system_call;
	sample->state = info->state;
	sample->period_ns = info->period_ns;
	sample->file = info->file;
	sample->mixed = reader->has_mixed ? &reader->mixed : NULL;
	reader->has_stack = reader->has_mixed = false;
	accept_choice(reader, &schema_activities, sample->activity);
	accept_choice(reader, &schema_stack_ends, sample->end);
	return accept_choice(reader, &schema_sample_causes, sample->cause) ? OUTCOME_RECORD :
									     OUTCOME_UNKNOWN;
}

/* Returns whether the blob has all the frames that it counts. */
static bool read_mixed_stack(struct record_mixed_stack *mixed, const void *payload, size_t size)
{
	memcpy(mixed, payload, MIN(size, sizeof(*mixed)));
	mixed->lock[sizeof(mixed->lock) - 1] = '\0';
	return mixed->count <= RECORD_MAX_FRAMES &&
	       size >= offsetof(struct record_mixed_stack, frames[mixed->count]);
}

/* Keeps a blob's payload for the record that follows it. */
static enum outcome read_blob(struct record_reader *reader, struct fxt_cursor *cursor)
{
	const char *name =
		fxt_take_string(&reader->strings, cursor, fxt_bits(cursor->header, 16, 31));
	uint32_t size = (uint32_t)fxt_bits(cursor->header, 32, 46);
	const void *payload = fxt_take_bytes(cursor, size);

	if (payload && !strcmp(name, SCHEMA_STACK_BLOB) && size >= STACK_INFO_LEAST_BYTES) {
		size = MIN(size, offsetof(struct stack_info, file) + RECORD_MAX_FILE_BYTES - 1);
		memset(&reader->stack, 0, MAX(size, offsetof(struct stack_info, file)) + 1);
		memcpy(&reader->stack, payload, size);
		reader->has_stack = true;
	} else if (payload && !strcmp(name, SCHEMA_MIXED_BLOB)) {
		reader->has_mixed = read_mixed_stack(&reader->mixed, payload, size);
		cursor->damaged |= !reader->has_mixed;
	} else if (payload && !strcmp(name, SCHEMA_CODE_BLOB) && size <= sizeof(reader->code)) {
		memcpy(reader->code, payload, size);
		reader->code_size = size;
	} else {
		return OUTCOME_UNKNOWN;
	}
	return OUTCOME_AUXILIARY;
}

static enum outcome read_record(struct record_reader *reader, struct fxt_cursor *cursor,
				struct record *record)
{
	memset(record, 0, sizeof(*record));
	reader->unknown_values = 0;
	switch (fxt_bits(cursor->header, 0, 3)) {
	case FXT_EVENT:
		return read_event(reader, cursor, record);
	case FXT_SCHEDULING:
		return read_scheduling(reader, cursor, record);
	case FXT_PROFILER:
		return read_profiler(reader, cursor, record);
	case FXT_BLOB:
		return read_blob(reader, cursor);
	case FXT_METADATA:
	case FXT_INITIALIZATION:
	case FXT_STRING:
	case FXT_KERNEL_OBJECT:
		return OUTCOME_AUXILIARY;
	}
	return OUTCOME_UNKNOWN;
}

int record_read(struct record_reader *reader, const void *bytes, size_t size,
		const struct record_sink *sink, size_t *offset)
{
	for (*offset = 0; *offset < size;) {
		struct fxt_cursor cursor;
		struct record record;
		long length = fxt_open_record(&reader->strings,
					      (const uint64_t *)bytes + *offset / sizeof(uint64_t),
					      (size - *offset) / sizeof(uint64_t), &cursor);
		enum outcome outcome;

		if (length < 0)
			return (int)length;
		outcome = read_record(reader, &cursor, &record);
		if (cursor.damaged)
			return -EBADMSG;
		reader->unknowns.records += outcome == OUTCOME_UNKNOWN;
		if (outcome == OUTCOME_RECORD) {
			reader->unknowns.values += reader->unknown_values;
			record_sink_put(sink, &record);
		}
		*offset += (size_t)length * sizeof(uint64_t);
	}
	return 0;
}
