/* SPDX-License-Identifier: BSD-2-Clause */
/* What an instruction of arm64 (A64) does to the flow of control. Each is one aligned word. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define A64_BYTES 4
#define A64_BTI_C 0xd503245f

enum a64_kind {
	A64_PLAIN,
	A64_CONDITIONAL, /* b.cond, cbz, cbnz, tbz and tbnz */
	A64_JUMP,
	A64_CALL,
	A64_INDIRECT_JUMP,
	A64_INDIRECT_CALL,
	A64_RETURN
};

struct a64_instruction {
	enum a64_kind kind;
	int32_t displacement; /* of a direct branch's target, from the instruction itself */
	bool authenticates; /* it checks the signature of its target, as retaa does */
};

struct a64_instruction a64_decode(uint32_t word);

/*
 * Whether a uprobe on the instruction at `at` works on every kernel, and leaves the program's
 * behaviour alone. `before` bytes of code precede it.
 */
bool a64_takes_probe(const uint8_t *at, size_t before);

static inline uint32_t a64_word(const uint8_t *bytes)
{
	uint32_t word;

	memcpy(&word, bytes, sizeof(word));
	return word;
}

/* nop, bti, paciasp and the others that a CPU without their feature passes over. */
static inline bool a64_is_hint(uint32_t word)
{
	return (word & 0xfffff01f) == 0xd503201f;
}

static inline bool a64_is_adrp(uint32_t word)
{
	return (word & 0x9f000000) == 0x90000000;
}

/* ldr xN, [xM, #OFFSET] */
static inline bool a64_is_load(uint32_t word)
{
	return (word & 0xffc00000) == 0xf9400000;
}

static inline uint64_t a64_load_offset(uint32_t word)
{
	return (uint64_t)(word >> 10 & 0xfff) * 8;
}

/* The value that the adrp `word` at `address` gives. */
uint64_t a64_page_of(uint32_t word, uint64_t address);
