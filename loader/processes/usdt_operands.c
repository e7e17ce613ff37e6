// SPDX-License-Identifier: BSD-2-Clause
/* Reads an argument's size, and leaves its place to the architecture's syntax. */
#include <errno.h>

#include "loader/processes/usdt_syntax.h"

/* Returns what is wrong with the argument, or NULL. One without a size is a whole word. */
static const char *parse_argument(const struct binary *binary, const char *text,
				  uint64_t site_address, struct usdt_operand *operand)
{
	char *end;
	long size = strtol(text, &end, 10);

	if (!strncmp(end, "f@", 2))
		return "is a floating-point number";
	if (*end == '@')
		text = end + 1;
	else
		size = sizeof(uint64_t);
	if (size < -8 || size > 8 || __builtin_popcountl((unsigned long)labs(size)) != 1)
		return "is no integer or pointer";
	operand->is_signed = size < 0;
	operand->bytes = (uint8_t)labs(size);
	return usdt_syntax_parse(binary, text, site_address, operand);
}

int usdt_operand_parse(const struct binary *binary, const struct usdt_site *site, size_t index,
		       struct usdt_operand *operand, struct failure *failure)
{
	char *text = usdt_argument_text(site, index);
	size_t count = usdt_argument_count(site);
	const char *problem;

	*operand = (struct usdt_operand){ 0 };
	if (!text)
		return failure_set(failure, -EINVAL, "'iptbpf list --long' shows them",
				   "it has %zu argument%s, and --capture names arg%zu", count,
				   count == 1 ? "" : "s", index + 1);
	problem = parse_argument(binary, text, site->address, operand);
	free(text);
	return problem ? failure_set(failure, -EINVAL, "leave it out of --capture", "its arg%zu %s",
				     index + 1, problem) :
			 0;
}
