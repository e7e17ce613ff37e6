/* SPDX-License-Identifier: BSD-2-Clause */
/* What the fuzz targets share. They run in a scratch folder, so give libFuzzer whole paths. */
#pragma once

#include "decode/flow/flow.h"
#include "decode/input/input.h"

/* The input of the PT target is this much code, mapped at this address, and then the packets. */
#define FUZZ_CODE_BYTES 256
#define FUZZ_CODE_ADDRESS 0x400000

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define fuzz_require(condition) ((condition) ? (void)0 : fuzz_fail(#condition))
void fuzz_fail(const char *condition) __attribute__((noreturn));

/* Decodes the PT, checks what event.h promises, and returns a digest of the events. */
uint64_t fuzz_flow(const struct trace *trace, enum flow_engine engine);

/* If the path opens, checks what trace.h promises, and decodes it. */
void fuzz_input(const char *path);
