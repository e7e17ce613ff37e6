/* SPDX-License-Identifier: BSD-2-Clause */
/* The little that inputs must know of PT packets. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define PSB_BYTES 16

/* The offset of the first PSB at or after `from`, or `size`. */
size_t packets_find_psb(const uint8_t *bytes, size_t size, size_t from);

/* The time in the status packets that follow a PSB at `offset`, or 0. */
uint64_t packets_psb_tsc(const uint8_t *bytes, size_t size, size_t offset);
