// SPDX-License-Identifier: BSD-2-Clause
/* The names of the kernel's functions, which have no ELF file. */
#include <string.h>
#include <sys/param.h>

#include "decode/model/build/internal.h"

static int compare_kernel_symbols(const void *left, const void *right)
{
	const struct kernel_symbol *a = left, *b = right;

	return COMPARE(a->address, b->address) ?: strcmp(a->name, b->name);
}

/* Each symbol ends where the next begins, if it reaches further. */
void symbols_finish(struct trace_builder *builder)
{
	struct trace_index *index = builder->trace->index;

	array_sort(&index->kernel_symbols, compare_kernel_symbols);
	for (size_t i = 1; i < index->kernel_symbols.count; i++) {
		struct kernel_symbol *symbol = &index->kernel_symbols.items[i - 1];

		symbol->size = MIN(symbol->size, symbol[1].address - symbol->address);
	}
}
