/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Converts the records of include/recording.h to and from FXT, and prints them. docs/format.md
 * specifies the encoding.
 */
#pragma once

#include <stdio.h>

#include "common/arch/architecture.h"
#include "common/fxt/writer.h"
#include "include/recording.h"

/*
 * Appends what a file begins with: FXT's header, and a string table with the names of all kinds and
 * fields. What record_encode() appends depends only on this, so a file may leave out any record.
 */
void record_encode_preamble(struct fxt_buffer *buffer);

/* Appends the FXT records that carry `record`. Texts are made printable on the way. */
void record_encode(struct fxt_buffer *buffer, const struct record *record);

/* The stacks that one file has had lately. Never fails. stack_table_free() accepts NULL. */
struct stack_table;
struct stack_table *stack_table_new(void);
void stack_table_free(struct stack_table *table);

/*
 * As record_encode(), but a wait's stack that is in `table` is only referred to. So the file must
 * get all that is encoded with that table, in order.
 */
void record_encode_compactly(struct fxt_buffer *buffer, struct stack_table *table,
			     const struct record *record);

/* What must be remembered from one call of record_read() to the next, such as the string table. */
struct record_reader;

/* What a reader has met that this release does not write, and a later one may. */
struct record_unknowns {
	size_t records; /* that were skipped whole */
	size_t values; /* fields and enumerators, in the records that were kept */
};

/* Never fails. record_reader_free() accepts NULL. */
struct record_reader *record_reader_new(void);
void record_reader_free(struct record_reader *reader);

/*
 * Gives the sink each record of `bytes`, which are untrusted, aligned to 8, and continue those of
 * earlier calls. A record and its pointers last only until the sink returns.
 *
 * Unknown records and fields are skipped and counted. So is a sample or a trigger with an unknown
 * cause. Any other enumeration may reach the sink with a number that is none of its enumerators.
 *
 * Sets `*offset` to the number of bytes used. Returns 0, -ENODATA if the record at that offset is
 * cut short, or -EBADMSG if it is damaged. Logs nothing.
 */
int record_read(struct record_reader *reader, const void *bytes, size_t size,
		const struct record_sink *sink, size_t *offset);

/* The totals over all calls of record_read(). */
struct record_unknowns record_reader_unknowns(const struct record_reader *reader);

/* Prints one line: time, kind, and NAME=VALUE for each field. An unknown enumerator is a number. */
void record_print(FILE *out, const struct record *record, const struct architecture *architecture);

/* The name of the architecture that a recording was made on. */
static inline const char *record_architecture(const struct record_start *start)
{
	return start->architecture && *start->architecture ? start->architecture : "x86_64";
}

/* The kind's name in the file, such as "switch". */
const char *record_kind_name(enum record_kind kind);

/* Words for the user, such as "buffer full", or "unknown cause" for a later release's value. */
const char *record_gap_reason(enum gap_cause cause);

/* "returned", "unwound" or "running". */
const char *record_call_end_name(enum call_end ended);

/* One value of --capture. */
struct captured_value {
	char item[16]; /* as it was asked for, such as "arg1:string" */
	const char *text; /* the trigger's own, and untrusted; "" if there was no value */
	bool is_string; /* otherwise `text` is a number, in decimal or after "0x" */
};

/* Gives the trigger's value number `index`, counted from 0. Returns false past the last. */
bool record_captured(const struct record_trigger *trigger, size_t index,
		     struct captured_value *value);

/* All its values, printable: `, arg1 "KEYS", return 0`, or "". The caller frees the text. */
char *record_describe_captured(const struct record_trigger *trigger);
