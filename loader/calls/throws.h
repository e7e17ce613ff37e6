/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Finds where a file throws an exception, or begins a longjmp. A probe there tells how long the
 * calls lasted that this ends. It lies on the call, and so in no library that others use.
 */
#pragma once

#include "loader/calls/timed_files.h"

/* Adds a PROBE_MARK for each, up to a limit. */
void throws_plan(struct timed_files *files, struct binary *binary, struct probes *probes);
