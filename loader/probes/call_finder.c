// SPDX-License-Identifier: BSD-2-Clause
/* The look-ups that need only symbols. Each architecture's call_sites.c searches the code. */
#include "loader/probes/call_finder.h"

bool call_finder_function_at(struct binary *binary, uint64_t address, struct address_range *range)
{
	const struct symbol *symbol = binary_symbol_at(binary, address);

	if (!symbol)
		return binary_nameless_range(binary, address, range);
	*range = (struct address_range){ symbol->address, symbol->address + symbol->size };
	return true;
}

const struct symbol *call_finder_callee(struct binary *binary, const char *name)
{
	size_t count, length = strlen(name);
	const struct symbol *symbols = binary_symbols(binary, &count), *found = NULL;

	/* Of the two stubs that a name may have, the later one, in .plt.sec, is called. */
	for (size_t i = 0; i < count; i++)
		if (!strncmp(symbols[i].name, name, length) &&
		    !strcmp(symbols[i].name + length, symbols[i].is_plt ? "@plt" : "") &&
		    (!found || symbols[i].is_plt))
			found = &symbols[i];
	return found;
}

bool call_finder_may_call(struct binary *binary, const char *name)
{
	return call_finder_callee(binary, name) || binary_got_slot(binary, name);
}
