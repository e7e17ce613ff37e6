/* SPDX-License-Identifier: BSD-2-Clause */
/* The running kernel's functions: its own, its modules' and its BPF programs'. */
#pragma once

#include "common/memory.h"
#include "include/recording.h"

#define KALLSYMS_PATH "/proc/kallsyms"

/* One for each address, sorted. A size reaches to the next symbol, or is a guess at the last. */
struct kallsyms {
	struct record_kernel_symbol *items;
	size_t count, capacity;
	char *text; /* holds the names */
};

/* Returns -EPERM if the kernel hides its addresses. Logs nothing; a failure leaves it empty. */
int kallsyms_read(const char *path, struct kallsyms *symbols);
void kallsyms_free(struct kallsyms *symbols);
