/* SPDX-License-Identifier: BSD-2-Clause */
/* A little code, and PT that runs through it at 2,000 ns on the clock of every seed. */
#pragma once

#include "tests/fuzz/harness.h"
#include "tests/support/perf_writer.h"

extern const uint8_t sample_code[FUZZ_CODE_BYTES];

void sample_trace_append(byte_list *trace);
void sample_trace_save(const char *path);
