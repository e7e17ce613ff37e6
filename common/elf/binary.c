// SPDX-License-Identifier: BSD-2-Clause
/* Look-ups in a binary's functions, which the first look-up reads; and closing a binary. */
#include <string.h>
#include <sys/param.h>

#include "common/bisect.h"
#include "common/elf/internal.h"
#include "common/elf/names.h"

void binary_close(struct binary *binary)
{
	if (!binary)
		return;
	debug_info_free(binary->debug_info);
	layout_close(binary->debug_file);
	layout_close(binary->embedded_file);
	array_for_each(text, &binary->strings)
		free(*text);
	array_free(&binary->strings);
	array_free(&binary->frame_ranges);
	array_free(&binary->symbols);
	array_free(&binary->aliases);
	layout_close(binary);
}

/* Takes the lock only until the symbols are read, since decoder threads ask all the time. */
static void load_symbols(struct binary *binary)
{
	if (binary->has_symbols)
		return;
	pthread_mutex_lock(&binary->lock);
	if (!binary->has_symbols)
		symbol_table_read(binary);
	binary->has_symbols = true;
	pthread_mutex_unlock(&binary->lock);
}

const struct symbol *binary_symbols(struct binary *binary, size_t *count)
{
	load_symbols(binary);
	*count = binary->symbols.count;
	return binary->symbols.items;
}

uint64_t binary_got_slot(struct binary *binary, const char *name)
{
	uint64_t address;

	pthread_mutex_lock(&binary->lock);
	address = plt_find_slot(binary, name);
	pthread_mutex_unlock(&binary->lock);
	return address;
}

const struct symbol *binary_symbol_at(struct binary *binary, uint64_t address)
{
	const struct symbol *symbol;

	load_symbols(binary);
	symbol = bisect_last(&binary->symbols, address, address);
	return symbol && address - symbol->address < symbol->size ? symbol : NULL;
}

static const struct frame_range *frame_range_at(struct binary *binary, uint64_t address)
{
	const struct frame_range *range;

	load_symbols(binary);
	range = bisect_last(&binary->frame_ranges, begin, address);
	return range && address < range->end ? range : NULL;
}

bool binary_nameless_range(struct binary *binary, uint64_t address, struct address_range *range)
{
	const struct frame_range *found = frame_range_at(binary, address);
	const struct symbol *symbols = binary->symbols.items;
	size_t next = bisect_count(&binary->symbols, address, address);

	if (!found)
		return false;
	*range = (struct address_range){ found->begin, found->end };
	if (next)
		range->begin =
			MAX(range->begin, symbols[next - 1].address + symbols[next - 1].size);
	if (next < binary->symbols.count)
		range->end = MIN(range->end, symbols[next].address);
	return true;
}

bool binary_is_cold_part(struct binary *binary, uint64_t begin)
{
	const struct frame_range *range = frame_range_at(binary, begin);

	return range && range->begin == begin && range->begins_in_frame;
}

bool binary_landing_pad(struct binary *binary, uint64_t return_address, uint64_t *pad)
{
	const struct frame_range *function = frame_range_at(binary, return_address - 1);

	*pad = function ? eh_frame_landing_pad(binary, function, return_address - 1) : 0;
	return *pad;
}

static bool symbol_has_name(const char *name, const char *typed)
{
	char *demangled = name_demangle(name);
	bool matches = name_is_entry_of(name, typed) || name_is_entry_of(demangled, typed);

	free(demangled);
	return matches;
}

size_t binary_find_functions(struct binary *binary, const char *name, const struct symbol **found,
			     size_t capacity)
{
	const struct symbol *last = NULL;
	size_t count = 0;

	load_symbols(binary);
	array_for_each(alias, &binary->aliases) {
		const struct symbol *symbol;

		if (!symbol_has_name(alias->symbol.name, name))
			continue;
		symbol = binary_symbol_at(binary, alias->symbol.address);
		/* Skip a label inside a function, and a second name of the last match. */
		if (!symbol || symbol == last || symbol->address != alias->symbol.address)
			continue;
		if (count < capacity)
			found[count] = symbol;
		last = symbol;
		count++;
	}
	return count;
}

void binary_visit_names(struct binary *binary, function_name_visitor *visit, void *context)
{
	load_symbols(binary);
	array_for_each(alias, &binary->aliases) {
		const struct symbol *symbol = binary_symbol_at(binary, alias->symbol.address);

		if (symbol && symbol->address == alias->symbol.address)
			visit(context, alias->symbol.name, symbol);
	}
}
