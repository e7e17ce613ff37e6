// SPDX-License-Identifier: BSD-2-Clause
/*
 * Writes records as FXT. Names are written once, in the preamble's string table, and each has a
 * fixed slot that follows from its place in the schema. So the encoder keeps no state. An optional
 * field has no slot: its name is written with its value, and a file without it never mentions it.
 */
#include <limits.h>
#include <string.h>
#include <uthash.h>

#include "common/clock.h"
#include "common/record/codec.h"
#include "common/record/schema.h"
#include "common/text.h"

#define STACK_SLOT_CHOICES 4
#define TEXT_FIELDS 8 /* the most that any kind in record_schemas has, counting build ids */

/* Slots of the string table. */
enum {
	CATEGORY_SLOT = 1,
	STACK_BLOB_SLOT,
	CODE_BLOB_SLOT,
	FIRST_KIND_SLOT
};

/* Each kind has a slot for its name, followed by those of its fields. */
static uint16_t kind_slot(enum record_kind kind)
{
	return (uint16_t)(FIRST_KIND_SLOT + kind * (FXT_MAX_ARGUMENTS + 1));
}

void record_encode_preamble(struct fxt_buffer *buffer)
{
	fxt_put_header(buffer);
	fxt_put_string(buffer, CATEGORY_SLOT, SCHEMA_CATEGORY);
	fxt_put_string(buffer, STACK_BLOB_SLOT, SCHEMA_STACK_BLOB);
	fxt_put_string(buffer, CODE_BLOB_SLOT, SCHEMA_CODE_BLOB);
	for (enum record_kind kind = 0; kind < RECORD_KIND_COUNT; kind++) {
		uint16_t slot = kind_slot(kind);

		fxt_put_string(buffer, slot, record_schemas[kind].name);
		for (const struct schema_field *field = record_schemas[kind].fields; field->name;
		     field++)
			if (!field->is_optional)
				fxt_put_string(buffer, ++slot, field->name);
	}
}

/* A record's fields as FXT arguments, with room for the printable copies of its texts. */
struct arguments {
	struct fxt_argument items[FXT_MAX_ARGUMENTS];
	size_t count;
	char texts[TEXT_FIELDS][PATH_MAX];
};

static void gather_arguments(const struct record *record, struct arguments *arguments)
{
	static const enum fxt_argument_type types[] = {
		[FIELD_BOOL] = FXT_BOOL,       [FIELD_INT32] = FXT_INT32,
		[FIELD_UINT32] = FXT_UINT32,   [FIELD_UINT64] = FXT_UINT64,
		[FIELD_ADDRESS] = FXT_POINTER, [FIELD_CHOICE] = FXT_UINT32,
		[FIELD_TEXT] = FXT_TEXT,       [FIELD_BUILD_ID] = FXT_TEXT,
	};
	uint16_t slot = kind_slot(record->kind);
	size_t text_count = 0;

	arguments->count = 0;
	for (const struct schema_field *field = record_schemas[record->kind].fields; field->name;
	     field++) {
		struct fxt_string name = { field->is_optional ? 0 : ++slot, field->name };
		struct fxt_argument *argument;
		struct build_id_text hex;

		if (schema_is_absent(field, record))
			continue;
		argument = &arguments->items[arguments->count++];
		*argument = (struct fxt_argument){ .type = types[field->type], .name = name };
		if (schema_is_text(field))
			argument->text = text_printable(schema_get_text(field, record, &hex),
							arguments->texts[text_count++], PATH_MAX);
		else
			argument->number = schema_get_number(field, record);
	}
}

static void put_event(struct fxt_buffer *buffer, const struct record *record,
		      const struct arguments *arguments)
{
	fxt_put_event(buffer, &(struct fxt_event){
				      .kind = FXT_INSTANT,
				      .time_ns = record->time_ns,
				      .thread = { .pid = record->pid, .tid = record->tid },
				      .category.slot = CATEGORY_SLOT,
				      .name.slot = kind_slot(record->kind),
				      .arguments = arguments->items,
				      .argument_count = arguments->count,
			      });
}

static void put_scheduling(struct fxt_buffer *buffer, const struct record *record,
			   const struct arguments *arguments)
{
	bool is_switch = record->kind == RECORD_SWITCH;

	fxt_put_scheduling(buffer,
			   &(struct fxt_scheduling){
				   .kind = is_switch ? FXT_SWITCH : FXT_WAKEUP,
				   .time_ns = record->time_ns,
				   .cpu = record->cpu,
				   .tid = record->tid,
				   .state = is_switch ? record->sched_switch.state : 0,
				   .next_tid = is_switch ? record->sched_switch.next_tid : 0,
				   .arguments = arguments->items,
				   .argument_count = arguments->count,
			   });
}

static void put_sample(struct fxt_buffer *buffer, const struct record *record, uint16_t slot)
{
	const struct record_sample *sample = &record->sample;
	struct stack_info info = {
		.cpu = record->cpu,
		.cause = sample->cause,
		.end = sample->end,
		.activity = sample->activity,
		.state = sample->state,
		.period_ns = sample->period_ns,
		.system_call = sample->system_call,
		.slot = slot,
	};
	size_t size = STACK_INFO_LEAST_BYTES;

	text_printable(sample->file ? sample->file : "", info.file, sizeof(info.file));
	if (info.period_ns || info.system_call || slot || info.file[0])
		size = offsetof(struct stack_info, file) + strlen(info.file);
	if (sample->mixed)
		fxt_put_blob(buffer, (struct fxt_string){ .text = SCHEMA_MIXED_BLOB }, FXT_BLOB_RAW,
			     sample->mixed,
			     offsetof(struct record_mixed_stack, frames[sample->mixed->count]));
	fxt_put_blob(buffer, (struct fxt_string){ .slot = STACK_BLOB_SLOT }, FXT_BLOB_RAW, &info,
		     size);
	fxt_put_backtrace(buffer, record);
}

/*
 * Names the thread, and the process if this is its leader. These kernel objects, like the module of
 * put_module(), serve other tools: our reader needs only the event that follows.
 */
static void put_names(struct fxt_buffer *buffer, const struct record *record)
{
	char name[64];

	text_printable(record->task.comm ? record->task.comm : "", name, sizeof(name));
	if (record->pid == record->tid)
		fxt_put_process_name(buffer, record->pid, name);
	fxt_put_thread_name(buffer, record->pid, record->tid, name);
}

static void put_module(struct fxt_buffer *buffer, const struct record *record)
{
	char name[NAME_MAX + 1];

	text_printable(record->mapping.path ? basename(record->mapping.path) : "", name,
		       sizeof(name));
	fxt_put_module(buffer, record, name);
}

void record_encode(struct fxt_buffer *buffer, const struct record *record)
{
	struct arguments arguments;
	struct record stuck;

	if (record->kind == RECORD_TRIGGER && record->trigger.cause == TRIGGER_SLOW_CALL &&
	    record->trigger.ended == CALL_RUNNING) {
		stuck = *record;
		stuck.trigger.cause = SCHEMA_STUCK_CALL;
		record = &stuck;
	}
	gather_arguments(record, &arguments);
	switch (record_schemas[record->kind].form) {
	case FORM_SWITCH:
	case FORM_WAKEUP:
		put_scheduling(buffer, record, &arguments);
		return;
	case FORM_BACKTRACE:
		put_sample(buffer, record, 0);
		return;
	case FORM_NAMES_AND_EVENT:
		put_names(buffer, record);
		break;
	case FORM_MODULE_AND_EVENT:
		put_module(buffer, record);
		break;
	case FORM_CODE_AND_EVENT:
		fxt_put_blob(buffer, (struct fxt_string){ .slot = CODE_BLOB_SLOT }, FXT_BLOB_RAW,
			     record->code.bytes, record->code.size);
		break;
	case FORM_EVENT:
		break;
	}
	put_event(buffer, record, &arguments);
}

/* Timer samples stay as they are: few recur, and other readers of FXT can use them. */
/*
 * Returns whether `*slot` has the record's stack; otherwise that is where to keep it. A stack has
 * several slots to choose from, or two frequent ones could evict each other at every turn.
 */
static bool find_stack_slot(const struct stack_table *table, const struct record *record,
			    uint16_t *slot)
{
	const struct record_sample *sample = &record->sample;
	size_t bytes = sample->frame_count * sizeof(*sample->frames);
	unsigned int hash, first;

	HASH_VALUE(sample->frames, bytes, hash);
	first = 1 + hash % (SCHEMA_STACK_SLOTS - STACK_SLOT_CHOICES);
	for (*slot = (uint16_t)first; *slot < first + STACK_SLOT_CHOICES; ++*slot) {
		if (!table->slots[*slot].count)
			return false;
		if (table->slots[*slot].count == sample->frame_count &&
		    !memcmp(table->slots[*slot].items, sample->frames, bytes))
			return true;
	}
	*slot = (uint16_t)(first + record->time_ns / NS_PER_US % STACK_SLOT_CHOICES);
	return false;
}

void record_encode_compactly(struct fxt_buffer *buffer, struct stack_table *table,
			     const struct record *record)
{
	const struct record_sample *sample = &record->sample;
	struct record reference;
	uint16_t slot;

	if (record->kind != RECORD_SAMPLE || sample->cause != SAMPLE_SWITCH_OUT ||
	    !sample->frame_count) {
		record_encode(buffer, record);
		return;
	}
	if (find_stack_slot(table, record, &slot)) {
		reference = *record;
		reference.sample.frame_count = 0;
		record = &reference;
	} else {
		stack_table_keep(table, slot, sample);
	}
	put_sample(buffer, record, slot);
}
