/* SPDX-License-Identifier: BSD-2-Clause */
/* `perf record -z` wraps the kernel's records in one zstd stream, and leaves the rest alone. */
#pragma once

#include "decode/input/perf/file.h"

/* Fills in the file's second part, if it has compressed records. Logs its failure. */
int perf_unpack(struct perf_file *file, const struct input *input);
