/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The schema: for each kind of record, its name, the FXT records that carry it, and its fields.
 * The encoder, the reader and the printer all work from this one table, so a new field or a new
 * plain event needs no code in them. Private to common/record and its tests.
 */
#pragma once

#include "common/elf/build_id.h"
#include "common/fxt/format.h"
#include "common/memory.h"
#include "include/recording.h"

#define SCHEMA_CATEGORY "iptbpf" /* of every instant event */
#define SCHEMA_STACK_BLOB "stack_info" /* precedes a backtrace, and holds a struct stack_info */
#define SCHEMA_MIXED_BLOB "mixed" /* may precede that, and holds a struct record_mixed_stack */
#define SCHEMA_CODE_BLOB "code_bytes" /* precedes a "code" event, and holds its bytes */

/*
 * The cause under which a slow call that is still running is stored. A reader that does not know
 * `ended` skips that record, and would otherwise say how long the call "took".
 */
#define SCHEMA_STUCK_CALL 4

/* The C type of a member of struct record, and with it how the member is stored and printed. */
enum field_type {
	FIELD_BOOL,
	FIELD_INT32,
	FIELD_UINT32,
	FIELD_UINT64,
	FIELD_ADDRESS, /* a uint64_t that is printed in hex */
	FIELD_CHOICE, /* a uint32_t that holds an enumerator */
	FIELD_TEXT, /* a const char * */
	FIELD_BUILD_ID, /* a struct build_id, stored as hex text */
};

/* The names of an enumeration's values. A value that has no name here is a later release's. */
struct schema_choices {
	const char *const *names; /* by value, with NULL in any holes */
	size_t count;
	bool is_vital; /* a record with an unknown value would be misread, so the reader skips it */
};

/* A member of struct record that is stored as a named argument of an FXT record. */
struct schema_field {
	const char *name;
	enum field_type type;
	size_t offset; /* in struct record */
	const struct schema_choices *choices; /* NULL unless the type is FIELD_CHOICE */
	bool is_optional; /* it is neither stored nor printed while it is empty, or 0 */
};

/*
 * Which FXT records carry a record. Where FXT has a type for it, other tools understand it too. The
 * reader relies on the order: the forms that end in an instant event come first.
 */
enum record_form {
	FORM_EVENT, /* an instant event with the kind's name */
	FORM_NAMES_AND_EVENT, /* kernel objects that name the thread and process, then the event */
	FORM_MODULE_AND_EVENT, /* a profiler module and mmap, then the event */
	FORM_CODE_AND_EVENT, /* a SCHEMA_CODE_BLOB, then the event */
	FORM_SWITCH, /* a context switch; this form and those below have no instant event */
	FORM_WAKEUP, /* a thread wakeup */
	FORM_BACKTRACE, /* a SCHEMA_STACK_BLOB, then a profiler backtrace */
};

/* How one kind of record is stored. */
struct record_schema {
	const char *name;
	enum record_form form;
	struct schema_field fields[FXT_MAX_ARGUMENTS + 1]; /* ends with one whose name is NULL */
};

/* Indexed by enum record_kind. */
extern const struct record_schema record_schemas[];

/* The enumerations that are stored outside arguments, and so have no schema_field. */
extern const struct schema_choices schema_leave_states, schema_sample_causes, schema_stack_ends;
extern const struct schema_choices schema_activities;

/* What an FXT backtrace has no room for. This layout is part of the file format. */
struct stack_info {
	uint32_t cpu;
	uint8_t cause, end, activity, state; /* as in struct record_sample */

	/* A blob may end here, if the rest would be zeros. `file` ends with the blob. */
	uint32_t period_ns;
	uint16_t system_call;
	/*
	 * If not 0, the backtrace's frames are kept under this number, below SCHEMA_STACK_SLOTS. A
	 * backtrace without frames has those that were last kept under it.
	 */
	uint16_t slot;
	char file[RECORD_MAX_FILE_BYTES];
};

#define STACK_INFO_LEAST_BYTES offsetof(struct stack_info, period_ns)
#define SCHEMA_STACK_SLOTS 1024

/* What is in those slots, for the writer of a file and again for its reader. */
struct stack_table {
	ARRAY(uint64_t) slots[SCHEMA_STACK_SLOTS];
};

void stack_table_keep(struct stack_table *table, uint16_t slot, const struct record_sample *sample);

/* The name of an enumerator, or NULL if this release does not know the value. */
const char *schema_choice_name(const struct schema_choices *choices, uint64_t value);

/* The value of a field that is not text. */
uint64_t schema_get_number(const struct schema_field *field, const struct record *record);

/* The value of a text field, never NULL. A build id is spelled out in `scratch`. */
const char *schema_get_text(const struct schema_field *field, const struct record *record,
			    struct build_id_text *scratch);

/* Whether the field is optional, and empty in this record. */
bool schema_is_absent(const struct schema_field *field, const struct record *record);

/*
 * These store a value in the record, which borrows `text`. They return 0, or -EINVAL if the field
 * cannot hold the value. An unknown enumerator is stored like any other.
 */
int schema_set_number(const struct schema_field *field, struct record *record, uint64_t number);
int schema_set_text(const struct schema_field *field, struct record *record, const char *text);

static inline bool schema_is_text(const struct schema_field *field)
{
	return field->type == FIELD_TEXT || field->type == FIELD_BUILD_ID;
}
