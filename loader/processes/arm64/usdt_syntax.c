// SPDX-License-Identifier: BSD-2-Clause
/* Arm's syntax: CONSTANT, REGISTER, [BASE], [BASE, CONSTANT] or [BASE, INDEX, lsl SHIFT]. */
#include "loader/processes/usdt_syntax.h"

#define STACK_POINTER 31

static bool take(const char **at, const char *expected)
{
	if (strncmp(*at, expected, strlen(expected)) != 0)
		return false;
	*at += strlen(expected);
	*at += strspn(*at, " ");
	return true;
}

static bool take_constant(const char **at, __s64 *value)
{
	const char *begin = *at + (**at == '#');
	char *end;

	*value = (__s64)strtoull(begin, &end, 0);
	*at = end;
	return end != begin;
}

/* pt_regs begins with x0 to x30 and sp. Sets `*scale` to 1, or to 0 for the zero register. */
static bool take_register(const char **at, uint16_t *offset, uint8_t *scale)
{
	__s64 number = STACK_POINTER;

	if (take(at, "xzr") || take(at, "wzr"))
		return true;
	if (!take(at, "sp") && !((take(at, "x") || take(at, "w")) && take_constant(at, &number) &&
				 (uint64_t)number < STACK_POINTER))
		return false;
	*offset = (uint16_t)(number * 8);
	*scale = 1;
	return true;
}

static bool take_address(const char **at, struct usdt_operand *operand)
{
	__s64 shift = 0;

	operand->is_in_memory = true;
	if (!take_register(at, &operand->base, &operand->base_scale))
		return false;
	if (take(at, ",") && !take_constant(at, &operand->constant)) {
		if (**at != 'x' || !take_register(at, &operand->index, &operand->index_scale) ||
		    (take(at, ", lsl") && !take_constant(at, &shift)) || (uint64_t)shift > 3)
			return false;
		operand->index_scale <<= shift;
	}
	return take(at, "]");
}

const char *usdt_syntax_parse(const struct binary *binary, const char *text, uint64_t site_address,
			      struct usdt_operand *operand)
{
	bool is_read = take(&text, "[") ?
			       take_address(&text, operand) :
			       take_constant(&text, &operand->constant) ||
				       take_register(&text, &operand->base, &operand->base_scale);

	return is_read && !*text ? NULL : USDT_UNKNOWN_PLACE;
}

const char usdt_nop[] = "\x1f\x20\x03\xd5";
