// SPDX-License-Identifier: BSD-2-Clause
/* The encodings are in Arm's manual, "Branches, Exception Generating and System instructions". */
#include "common/arm64/instructions.h"

#include <sys/param.h>

#include "common/memory.h"

#define LONGEST_EXCLUSIVE_BYTES 128 /* from the load to its store, by Arm's manual */

/* The signed field of `width` bits whose lowest is bit `low`. */
static int32_t signed_field(uint32_t word, unsigned int low, unsigned int width)
{
	return (int32_t)(word << (32 - low - width)) >> (32 - width);
}

static struct a64_instruction direct(enum a64_kind kind, int32_t words)
{
	return (struct a64_instruction){ .kind = kind, .displacement = words * A64_BYTES };
}

struct a64_instruction a64_decode(uint32_t word)
{
	static const enum a64_kind by_register[8] = { A64_INDIRECT_JUMP, A64_INDIRECT_CALL,
						      A64_RETURN };

	if ((word & 0x7c000000) == 0x14000000)
		return direct(word >> 31 ? A64_CALL : A64_JUMP, signed_field(word, 0, 26));
	if ((word & 0xff000000) == 0x54000000 || (word & 0x7e000000) == 0x34000000)
		return direct(A64_CONDITIONAL, signed_field(word, 5, 19));
	if ((word & 0x7e000000) == 0x36000000)
		return direct(A64_CONDITIONAL, signed_field(word, 5, 14));
	if ((word & 0xfe1ff000) == 0xd61f0000)
		return (struct a64_instruction){ .kind = by_register[word >> 21 & 7],
						 .authenticates = word >> 11 & 1 };
	return (struct a64_instruction){ .kind = A64_PLAIN };
}

/* The hints that the kernel steps: nop, xpaclri, those that sign, and bti. */
static bool is_steppable_hint(uint32_t word)
{
	static const uint8_t numbers[] = { 0, 7, 8, 10, 24, 25, 26, 27, 32, 34, 36, 38 };

	return memchr(numbers, (int)(word >> 5 & 0x7f), sizeof(numbers));
}

static bool is_exclusive(uint32_t word)
{
	return (word & 0x3f800000) == 0x08000000;
}

/* What arch/arm64/kernel/probes/decode-insn.c rejects, and what older kernels wrongly accept. */
static bool is_unfit(uint32_t word)
{
	static const struct {
		uint32_t mask, value;
	} unfit[] = {
		{ 0xffff0000, 0x00000000 }, /* udf, or padding */
		{ 0xff000000, 0xd4000000 }, /* svc, brk and the other exceptions */
		{ 0xfff8f01f, 0xd500401f }, /* msr, of a constant */
		{ 0xfff00000, 0xd5100000 }, /* msr, of a register */
		{ 0xffffffe0, 0xd53b4220 }, /* mrs, of DAIF */
		/* Kernels before 6.12 load from the user's address in kernel mode, and crash. */
		{ 0x3b000000, 0x18000000 }, /* a literal load */
		{ 0x3b200c00, 0x19000400 }, /* cpy and set, which must run in threes */
		/* A kernel that does not know these branches runs them in the wrong place. */
		{ 0xff000010, 0x54000010 }, /* bc.cond */
		{ 0x7e000000, 0x74000000 }, /* cb.cond */
		{ 0xff000000, 0x55000000 }, /* retaasppc */
	};

	for (size_t i = 0; i < ARRAY_SIZE(unfit); i++)
		if ((word & unfit[i].mask) == unfit[i].value)
			return true;
	/* Of the branches by a register, it emulates only the plain br, blr and ret. */
	if ((word & 0xfe000000) == 0xd6000000)
		return !a64_decode(word).kind || a64_decode(word).authenticates;
	return is_exclusive(word) || (a64_is_hint(word) && !is_steppable_hint(word));
}

/* A trap between an exclusive load and its store fails the store, so their loop would never end. */
static bool follows_exclusive_load(const uint8_t *at, size_t before)
{
	for (size_t back = 0; back <= MIN(before, LONGEST_EXCLUSIVE_BYTES); back += A64_BYTES) {
		const uint32_t word = a64_word(at - back);

		if (a64_decode(word).kind > A64_CONDITIONAL)
			return false;
		if (is_exclusive(word))
			return word >> 22 & 1;
	}
	return false;
}

bool a64_takes_probe(const uint8_t *at, size_t before)
{
	return !is_unfit(a64_word(at)) && !follows_exclusive_load(at, before);
}

uint64_t a64_page_of(uint32_t word, uint64_t address)
{
	int64_t pages = (int64_t)signed_field(word, 5, 19) * 4 + (word >> 29 & 3);

	return (address & ~0xfffULL) + (uint64_t)(pages * 0x1000);
}
