// SPDX-License-Identifier: BSD-2-Clause
#include "common/kallsyms.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

/* No function is longer than the first. The last of a module's is taken to be within the second. */
#define LONGEST_FUNCTION_BYTES (256UL << 10)
#define LAST_FUNCTION_BYTES (8UL << 10)

struct entry {
	struct record_kernel_symbol symbol;
	char type;
};

struct entries {
	struct entry *items;
	size_t count, capacity;
};

/* "ADDRESS TYPE NAME", and perhaps a tab and "[MODULE]". */
static void parse_line(char *line, struct entries *entries)
{
	char *at;
	struct entry entry = { .symbol = { .address = strtoull(line, &at, 16), .module = "" } };

	if (!entry.symbol.address || at[0] != ' ' || !at[1] || at[2] != ' ')
		return;
	entry.type = at[1];
	at += 3;
	entry.symbol.name = strsep(&at, "\t");
	if (at && *at++ == '[')
		entry.symbol.module = strsep(&at, "]");
	array_push(entries, entry);
}

static bool is_code(const struct entry *entry)
{
	return strchr("tTwW", entry->type);
}

/* Of several names for an address, code comes first, then the name with the fewest underscores. */
static int compare_entries(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;

	return COMPARE(a->symbol.address, b->symbol.address)				 ?:
		       COMPARE(is_code(b), is_code(a))					 ?:
		       COMPARE(strspn(a->symbol.name, "_"), strspn(b->symbol.name, "_")) ?:
		       strcmp(a->symbol.name, b->symbol.name);
}

static uint64_t size_of(const struct entry *entry, const struct entry *next)
{
	const char *module = entry->symbol.module;
	/* What follows a module's code may be another's data. BPF programs lie among their like. */
	bool among_code = !strcmp(module, "bpf") ||
			  (next && is_code(next) && !strcmp(next->symbol.module, module));
	uint64_t most = among_code ? LONGEST_FUNCTION_BYTES : LAST_FUNCTION_BYTES;

	return MIN(most, (next ? next->symbol.address : UINT64_MAX) - entry->symbol.address);
}

static uint64_t address_of(const struct entries *entries, const char *name, uint64_t otherwise)
{
	array_for_each(entry, entries)
		if (!strcmp(entry->symbol.name, name))
			return entry->symbol.address;
	return otherwise;
}

static void choose_functions(const struct entries *entries, struct kallsyms *symbols)
{
	/* Beyond it, the kernel's own code served only to boot, and its memory has other uses. */
	uint64_t text_end = address_of(entries, "_etext", UINT64_MAX);

	for (size_t i = 0, next; i < entries->count; i = next) {
		const struct entry *entry = &entries->items[i];
		struct record_kernel_symbol symbol = entry->symbol;

		for (next = i + 1; next < entries->count; next++)
			if (entries->items[next].symbol.address != symbol.address)
				break;
		if (!is_code(entry) || (!symbol.module[0] && symbol.address >= text_end))
			continue;
		symbol.size = size_of(entry, next < entries->count ? &entries->items[next] : NULL);
		array_push(symbols, symbol);
	}
}

int kallsyms_read(const char *path, struct kallsyms *symbols)
{
	struct entries entries = { 0 };
	FILE *file = fopen(path, "re");
	size_t capacity = 0;
	char *rest;

	*symbols = (struct kallsyms){ 0 };
	if (!file)
		return -errno;
	rest = getdelim(&symbols->text, &capacity, '\0', file) > 0 ? symbols->text : NULL;
	fclose(file);
	while (rest)
		parse_line(strsep(&rest, "\n"), &entries);
	array_sort(&entries, compare_entries);
	choose_functions(&entries, symbols);
	array_free(&entries);
	if (symbols->count)
		return 0;
	kallsyms_free(symbols);
	return -EPERM;
}

void kallsyms_free(struct kallsyms *symbols)
{
	array_free(symbols);
	free(symbols->text);
	symbols->text = NULL;
}
