/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Writes buffers to a file on a thread of its own. Writing a large timeline, and above all
 * compressing it, takes longer than drawing it.
 */
#pragma once

#include <stdio.h>

#include "common/fxt/writer.h"

/* Only the spooler may use `out` until it is freed. Without `has_thread`, the caller writes. */
struct spooler *spooler_new(FILE *out, bool has_thread);
/* Waits until all is written. */
void spooler_free(struct spooler *spooler);

/* Takes the buffer's words, and leaves it empty. Returns -EIO once a write has failed, or 0. */
int spooler_write(struct spooler *spooler, struct fxt_buffer *buffer);
