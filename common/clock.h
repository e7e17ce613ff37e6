/* SPDX-License-Identifier: BSD-2-Clause */
/* The recording's clock: CLOCK_MONOTONIC as BPF and perf see it. */
#pragma once

#include <stdint.h>

#include "include/recording.h"

#define NS_PER_US 1000ULL
#define NS_PER_MS 1000000ULL
#define NS_PER_S 1000000000ULL

uint64_t clock_now_ns(void);

/* A RECORD_CLOCK for this moment. */
struct record clock_pair(void);
