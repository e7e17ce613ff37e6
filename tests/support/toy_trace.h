/* SPDX-License-Identifier: BSD-2-Clause */
/* The toy machine of the present test, and steps that tests of threads and of gaps share. */
#pragma once

#include "tests/support/toy_machine.h"

#define FIRST RIG_PID
#define SECOND (RIG_PID + 1)
#define LONG_NS 10000

extern struct toy *toy;

/* User code, with MTC packets. */
struct record_pt_config toy_trace_config(void);

/* Makes `toy` with a stream for the thread FIRST, which runs in the function `name`. */
void toy_trace_begin(struct record_pt_config config, const char *name);

/* Makes `toy` with a stream for each CPU. Neither FIRST nor SECOND runs yet. */
void toy_trace_begin_on_cpus(struct record_pt_config config);

/* Switches the present CPU between two tids, with a pause of `ns` before and after. */
void toy_trace_switch(uint64_t ns, uint32_t from, uint32_t to);

/* The thread goes on in `function`, calls `leaf`, and is interrupted at the same place again. */
void toy_trace_run_briefly(const char *function, const char *leaf);

/* A teardown for cmocka. */
int toy_trace_free(void **state);
