/* SPDX-License-Identifier: BSD-2-Clause */
/* The assembler's syntax of an operand, which is each architecture's own. */
#pragma once

#include "loader/processes/usdt_operands.h"

#define USDT_UNKNOWN_PLACE "is in no ordinary register or memory"

/* Fills in where the operand is. Returns NULL, or what is wrong with it, as it reads after "it". */
const char *usdt_syntax_parse(const struct binary *binary, const char *text, uint64_t site_address,
			      struct usdt_operand *operand);

/* The bytes of the instruction at a probe's site. */
extern const char usdt_nop[];
