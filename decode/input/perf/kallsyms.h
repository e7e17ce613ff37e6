/* SPDX-License-Identifier: BSD-2-Clause */
/* A copy of /proc/kallsyms, as perf saves one. */
#pragma once

#include "decode/input/reader.h"

/*
 * Gives the input its functions; a negative `fd` has none. The copy may be of another boot: with
 * an `anchor`, they are moved so that the symbol of that name lies at `address`.
 */
void kallsyms_put(struct input *input, int fd, const char *anchor, uint64_t address);
