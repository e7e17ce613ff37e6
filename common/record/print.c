// SPDX-License-Identifier: BSD-2-Clause
/* A record as one line of text, for `decode --format=sideband`. */
#include <inttypes.h>
#include <stdlib.h>

#include "common/clock.h"
#include "common/memory.h"
#include "common/record/codec.h"
#include "common/record/schema.h"
#include "common/text.h"

/* The text is untrusted, so control characters are escaped, and quotes too. */
static void print_quoted(FILE *out, const char *label, const char *text)
{
	char *printable = text_printable_copy(text);

	fprintf(out, " %s=\"", label);
	for (const char *at = printable; *at; at++) {
		if (*at == '"')
			fputc('\\', out);
		fputc(*at, out);
	}
	fputc('"', out);
	free(printable);
}

static void print_choice(FILE *out, const char *label, const struct schema_choices *choices,
			 uint64_t value)
{
	const char *name = schema_choice_name(choices, value);

	if (name)
		fprintf(out, " %s=%s", label, name);
	else
		fprintf(out, " %s=%" PRIu64, label, value);
}

static void print_field(FILE *out, const struct schema_field *field, const struct record *record)
{
	uint64_t number = schema_is_text(field) ? 0 : schema_get_number(field, record);
	struct build_id_text hex;

	if (field->type == FIELD_TEXT)
		print_quoted(out, field->name, schema_get_text(field, record, &hex));
	else if (field->type == FIELD_BUILD_ID)
		fprintf(out, " %s=%s", field->name, schema_get_text(field, record, &hex));
	else if (field->type == FIELD_CHOICE)
		print_choice(out, field->name, field->choices, number);
	else
		fprintf(out, field->type == FIELD_ADDRESS ? " %s=0x%" PRIx64 : " %s=%" PRIu64,
			field->name, number);
}

static void print_switch(FILE *out, const struct record *record)
{
	const struct record_switch *body = &record->sched_switch;

	fprintf(out, " cpu=%u", record->cpu);
	print_choice(out, "state", &schema_leave_states, body->state);
	fprintf(out, " next_pid=%u next_tid=%u", body->next_pid, body->next_tid);
}

/* A native frame is its index in the sample's frames, and an interpreted one "#" and its id. */
static void print_mixed_stack(FILE *out, const struct record_mixed_stack *mixed)
{
	if (mixed->lock[0]) {
		print_quoted(out, "lock", mixed->lock);
		fprintf(out, " holder_tid=%u", mixed->holder_tid);
	}
	print_choice(out, "mixed_end", &schema_stack_ends, mixed->end);
	fputs(" mixed=", out);
	for (uint32_t i = 0; i < mixed->count; i++)
		fprintf(out, "%s%s%u", i ? "," : "",
			mixed->frames[i] & MIXED_INTERPRETED ? "#" : "",
			mixed->frames[i] & ~MIXED_INTERPRETED);
}

static void print_sample(FILE *out, const struct record *record,
			 const struct architecture *architecture)
{
	const struct record_sample *sample = &record->sample;

	fprintf(out, " cpu=%u", record->cpu);
	print_choice(out, "cause", &schema_sample_causes, sample->cause);
	print_choice(out, "end", &schema_stack_ends, sample->end);
	if (sample->activity)
		print_choice(out, "activity", &schema_activities, sample->activity);
	if (sample->activity == ACTIVITY_SYSTEM_CALL)
		fprintf(out, " system_call=%s",
			system_call_name(architecture, sample->system_call).text);
	if (sample->state == LEAVE_PREEMPTED)
		fputs(" state=runnable", out);
	else if (sample->state)
		print_choice(out, "state", &schema_leave_states, sample->state);
	if (sample->period_ns)
		fprintf(out, " period_ns=%u", sample->period_ns);
	if (sample->file && sample->file[0])
		print_quoted(out, "file", sample->file);
	if (sample->mixed)
		print_mixed_stack(out, sample->mixed);
	fputs(" frames=", out);
	for (uint32_t i = 0; i < sample->frame_count; i++)
		fprintf(out, "%s0x%" PRIx64, i ? "," : "", sample->frames[i]);
}

void record_print(FILE *out, const struct record *record, const struct architecture *architecture)
{
	const struct record_schema *schema = &record_schemas[record->kind];
	bool is_switch = schema->form == FORM_SWITCH;

	fprintf(out, "%" PRIu64 ".%09" PRIu64 " %s", (uint64_t)(record->time_ns / NS_PER_S),
		(uint64_t)(record->time_ns % NS_PER_S), schema->name);
	if (record->pid || record->tid || is_switch)
		fprintf(out, " pid=%u tid=%u", record->pid, record->tid);
	/* A switch's arguments are named for other tools, so print_switch() words it instead. */
	for (const struct schema_field *field = schema->fields; field->name && !is_switch; field++)
		if (field->offset != offsetof(struct record, pid) &&
		    !schema_is_absent(field, record))
			print_field(out, field, record);
	switch (schema->form) {
	case FORM_SWITCH:
		print_switch(out, record);
		break;
	case FORM_WAKEUP:
		fprintf(out, " cpu=%u", record->cpu);
		break;
	case FORM_CODE_AND_EVENT:
		fprintf(out, " size=%u", record->code.size);
		break;
	case FORM_BACKTRACE:
		print_sample(out, record, architecture);
		break;
	case FORM_EVENT:
	case FORM_NAMES_AND_EVENT:
	case FORM_MODULE_AND_EVENT:
		break;
	}
	fputc('\n', out);
}

char *record_describe_captured(const struct record_trigger *trigger)
{
	struct captured_value value;
	char *text, *printable;
	size_t size;
	FILE *out = memory_checked(open_memstream(&text, &size));

	for (size_t i = 0; record_captured(trigger, i, &value); i++) {
		char *bytes = text_unescaped_copy(value.text), *quoted = text_quoted_copy(bytes);

		fprintf(out, ", %.*s %s", (int)strcspn(value.item, ":"), value.item,
			value.is_string || !*bytes ? quoted : value.text);
		free(bytes);
		free(quoted);
	}
	fclose(out);
	printable = text_printable_copy(text);
	free(text);
	return printable;
}
