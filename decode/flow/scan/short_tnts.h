/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Reads up to eight short TNT and PAD packets at once, as the bytes of one little-endian word.
 *
 * Both are even bytes, as no other packet's first is but for the escape, 0x02. A TNT's highest set
 * bit marks where its outcomes begin, and they end at bit 1. A PAD is 0, and so a TNT without any.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define EACH_BYTE(value) (0x0101010101010101ULL * (value))

/* How many of the word's first bytes are such packets. */
static inline unsigned int short_tnts_count(uint64_t word)
{
	uint64_t escapes = word ^ EACH_BYTE(0x02);
	uint64_t others = (word & EACH_BYTE(0x01)) |
			  ((escapes - EACH_BYTE(0x01)) & ~escapes & EACH_BYTE(0x80));

	return (others ? (unsigned int)__builtin_ctzll(others) : 64) / 8;
}

/* The word's first `count` bytes, in reverse order, so that the oldest outcome is the highest. */
static inline uint64_t short_tnts_first(uint64_t word, unsigned int count)
{
	return __builtin_bswap64(word & ((1ULL << 4 * count << 4 * count) - 1));
}

/* Which bits of those packets are outcomes. */
static inline uint64_t short_tnts_mask(uint64_t packets)
{
	packets |= packets >> 1 & EACH_BYTE(0x7f);
	packets |= packets >> 2 & EACH_BYTE(0x3f);
	packets |= packets >> 4 & EACH_BYTE(0x0f);
	return packets >> 1 & EACH_BYTE(0x7e);
}

/* How many outcomes the last TNT has, by a `mask` that is not 0. */
static inline uint8_t short_tnts_in_last(uint64_t mask)
{
	return (uint8_t)__builtin_ctzll(~(mask >> __builtin_ctzll(mask | 1ULL << 63)));
}

/* Moves the outcomes together. */
static inline uint64_t short_tnts_gather(uint64_t packets, uint64_t mask)
{
	uint64_t bits = 0;

	for (; mask; mask <<= 8, packets <<= 8) {
		unsigned int count = 31 - __builtin_clz((uint32_t)(mask >> 56) | 1);

		bits = bits << count | (packets & mask) >> 57;
	}
	return bits;
}

#ifdef __x86_64__
/* The same in one instruction of BMI2, which AMD's cores before Zen 3 take too long for. */
#define SHORT_TNTS_PEXT_TARGET __attribute__((target("bmi,bmi2,popcnt")))

static inline bool short_tnts_have_pext(void)
{
	return __builtin_cpu_supports("bmi2") && !__builtin_cpu_is("amdfam15h") &&
	       !__builtin_cpu_is("amdfam17h");
}

static inline uint64_t short_tnts_gather_by_pext(uint64_t packets, uint64_t mask)
{
	__asm__("pext %2, %1, %0" : "=r"(packets) : "r"(packets), "r"(mask));
	return packets;
}
#else
#define SHORT_TNTS_PEXT_TARGET
#define short_tnts_have_pext() false
#define short_tnts_gather_by_pext short_tnts_gather
#endif
