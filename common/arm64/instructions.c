// SPDX-License-Identifier: BSD-2-Clause
/* The encodings are in Arm's manual, "Branches, Exception Generating and System instructions". */
#include "common/arm64/instructions.h"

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

uint64_t a64_page_of(uint32_t word, uint64_t address)
{
	int64_t pages = (int64_t)signed_field(word, 5, 19) * 4 + (word >> 29 & 3);

	return (address & ~0xfffULL) + (uint64_t)(pages * 0x1000);
}
