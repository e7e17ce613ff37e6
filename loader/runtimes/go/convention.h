/* SPDX-License-Identifier: BSD-2-Clause */
/* Go's internal ABI, and what else probes must know of its code. */
#pragma once

#include "loader/runtimes/convention.h"

/* On this machine's architecture. */
const struct convention *go_convention(void);

/* Whether the thread pointer leads to the running g, even while a thread runs C. */
bool go_stores_g(void);
