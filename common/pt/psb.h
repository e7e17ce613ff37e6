/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The PSB (packet stream boundary) is a 16-byte pattern that the CPU writes every few kilobytes.
 * Status packets follow it, up to a PSBEND, and restate the time, mode and IP. A decoder that knows
 * nothing of what went before can therefore begin at a PSB, and only there.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PSB_SIZE 16
#define PSB_WORD 0x8202820282028202ULL /* either half of it */

/* The offset of the first whole PSB between the offsets `from` and `end`, or else `end`. */
size_t psb_find(const uint8_t *bytes, size_t from, size_t end);

/* What the status packets after a PSB, its header, say of the moment at which it was written. */
struct psb_header {
	uint64_t tsc; /* 0 if there is no TSC packet */
	uint64_t address;
	bool running; /* tracing was on, at `address` */
	bool in_guest; /* a PIP says that a virtual machine ran, so `tsc` is that machine's */
	bool is_cut; /* the packets break off before its end, so it may lack any of the above */
};

/* Reads the header of the PSB at `offset`, as far as it lies before `end`. */
struct psb_header psb_read_header(const uint8_t *bytes, size_t offset, size_t end);

static inline uint64_t psb_tsc(const uint8_t *bytes, size_t offset, size_t end)
{
	return psb_read_header(bytes, offset, end).tsc;
}
