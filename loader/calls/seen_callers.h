/* SPDX-License-Identifier: BSD-2-Clause */
/* The return addresses that the entries of --calls have shown, and their sites in the files. */
#pragma once

#include "loader/calls/timed_functions.h"

/* Notes that a call of the function, begun at `time_ns`, will return to this address of `pid`. */
struct call_exits seen_callers_note(struct timed_functions *functions,
				    struct timed_function *function, uint32_t pid,
				    uint64_t return_address, uint64_t time_ns);

/* Takes any record, and forgets the addresses of a process whose code changes. */
void seen_callers_follow(struct timed_functions *functions, const struct record *record);

void seen_callers_clear(struct timed_functions *functions);
