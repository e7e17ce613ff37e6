/* SPDX-License-Identifier: BSD-2-Clause */
/* The records of include/recording.h, to and from FXT. */
#pragma once

#include <stdio.h>

#include "common/fxt/writer.h"
#include "include/recording.h"

/* Begins a file. After it each record stands alone, so any of them may be left out. */
void record_encode_preamble(struct fxt_buffer *buffer);
void record_encode(struct fxt_buffer *buffer, const struct record *record);

struct record_reader;

struct record_reader *record_reader_new(void);
void record_reader_free(struct record_reader *reader);

/*
 * Gives the sink each record of `bytes`, which are untrusted, aligned to 8, and continue those of
 * earlier calls. Records and arguments that it does not know are skipped. Returns 0, or with the
 * offset of the bad record in `*offset`: -ENODATA if that is cut short, -EBADMSG if it is damaged.
 */
int record_read(struct record_reader *reader, const void *bytes, size_t size,
		const struct record_sink *sink, size_t *offset);

/* One line: time, kind, and NAME=VALUE for each field. */
void record_print(FILE *out, const struct record *record);

const char *record_kind_name(enum record_kind kind);
const char *record_gap_reason(enum gap_cause cause); /* such as "buffer full" */
