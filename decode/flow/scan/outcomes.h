/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The outcomes of a segment's conditional branches, eight to a byte. As in a TNT packet, the oldest
 * is the highest bit. They are written and read a word at a time, and without a branch.
 */
#pragma once

#include <endian.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/memory.h"

/* How many outcomes one step can add or read: a word, less the byte in which it begins. */
#define OUTCOMES_AT_ONCE 56

/* A zeroed one is empty. Its owner frees `bytes`. */
struct outcomes {
	ARRAY(uint8_t) bytes; /* only its capacity is kept up */
	size_t count;
	uint64_t latest; /* the last 64 outcomes */
};

/* Makes room to add so many more, and to read at any of them. */
static inline void outcomes_reserve(struct outcomes *outcomes, size_t more)
{
	array_reserve(&outcomes->bytes, (outcomes->count + more) / 8 + sizeof(uint64_t));
}

/* Adds the `count` low bits of `bits`, whose others are 0. There must be room. */
static inline void outcomes_add(struct outcomes *outcomes, uint64_t bits, unsigned int count)
{
	uint64_t word;

	outcomes->latest = outcomes->latest << count | bits;
	word = htobe64(outcomes->latest << (-(outcomes->count % 8 + count) & 63));
	memcpy(outcomes->bytes.items + outcomes->count / 8, &word, sizeof(word));
	outcomes->count += count;
}

/* The outcomes from `index` on, from the highest bit down. Those past the last are arbitrary. */
static inline uint64_t outcomes_from(const uint8_t *bytes, uint32_t index)
{
	uint64_t word;

	memcpy(&word, bytes + index / 8, sizeof(word));
	return be64toh(word) << index % 8;
}

static inline bool outcomes_is_taken(const struct outcomes *outcomes, uint32_t index)
{
	return outcomes->bytes.items[index / 8] << index % 8 & 0x80;
}
