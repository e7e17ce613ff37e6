/* SPDX-License-Identifier: BSD-2-Clause */
/* What the recorder needs of the decoder. Both log their failures. */
#pragma once

#include <stdio.h>

/*
 * Writes the timeline of the recording at `path` to `fd`, and logs one line about what it holds.
 * `display_path` stands for the recording in messages. `function` is as --function, or NULL.
 */
int decode_write_timeline(const char *path, const char *display_path, const char *function, int fd);

/* Prints a few lines on where the time of a snapshot's triggering call went. */
int decode_explain_trigger(const char *path, FILE *out);
