/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * USDT probes: places that a program marks with the macros of <sys/sdt.h>. Each is a `nop`, with a
 * note in .note.stapsdt. Nothing here logs.
 */
#pragma once

#include "loader/processes/function_spec.h"

/* One place of a probe, which has several if its function is inlined. */
struct usdt_site {
	char *name; /* "usdt:PROVIDER:NAME", safe to print */
	const char *arguments; /* the binary's text, as "-4@%eax 8@16(%rbp)" */
	uint64_t address; /* the file's own */
	uint64_t semaphore; /* likewise, of a counter that is not 0 while a tracer listens; or 0 */
};

/* Sorted by name, and then by address. */
struct usdt_sites {
	struct usdt_site *items;
	size_t count, capacity;
};

/*
 * The sites whose "PROVIDER:NAME" matches `pattern`, as fnmatch has it. A note whose address is in
 * no code, as the linker leaves one of a discarded function, is passed over.
 */
struct usdt_sites usdt_search(const struct binary *binary, const char *pattern);

void usdt_sites_free(struct usdt_sites *sites);

/* The text of argument `index`, counted from 0, which the caller frees. NULL if there are fewer. */
char *usdt_argument_text(const struct usdt_site *site, size_t index);

size_t usdt_argument_count(const struct usdt_site *site);

/* The address of the semaphore of the probe at `address`; 0 if there is no such thing. */
uint64_t usdt_semaphore_at(const struct binary *binary, uint64_t address);

/* Whether the site has the instruction that <sys/sdt.h> puts there. */
bool usdt_site_is_nop(const struct binary *binary, const struct usdt_site *site);
