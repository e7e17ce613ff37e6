// SPDX-License-Identifier: BSD-2-Clause
/* One table of texts, whose first word tells a module from a thread, a function or a row. */
#include "decode/views/diff/pairing.h"

#include <uthash.h>

#include "common/jit/compilers.h"

#define BOTH_SIDES (1u << BEFORE | 1u << AFTER)

struct paired_name {
	char *key;
	unsigned int sides; /* a bit for each that has this module or thread */
	uint32_t number; /* plus 1; 0 until one is asked for */
	UT_hash_handle hh;
};

/* Takes `key` over. */
static struct paired_name *find_name(struct pairing *pairing, char *key)
{
	struct paired_name *name;

	HASH_FIND_STR(pairing->names, key, name);
	if (name) {
		free(key);
		return name;
	}
	name = memory_new(struct paired_name);
	name->key = key;
	HASH_ADD_KEYPTR(hh, pairing->names, key, strlen(key), name);
	return name;
}

static struct paired_name *find_module(struct pairing *pairing, const struct function *function)
{
	return find_name(pairing, memory_printf("module %s",
						jit_file_without_pid(function_module(function))));
}

static struct paired_name *find_thread(struct pairing *pairing, const char *name)
{
	return find_name(pairing, memory_printf("thread %s", name));
}

void pairing_init(struct pairing *pairing, const struct comparison *comparison)
{
	*pairing = (struct pairing){ 0 };
	for (size_t which = 0; which < SIDE_COUNT; which++) {
		const struct profile *profile = &comparison->sides[which].profile;

		array_for_each(row, &profile->rows)
			find_module(pairing, row->function)->sides |= 1u << which;
		if (!profile->tree)
			continue;
		array_for_each(node, &profile->tree->nodes)
			if (node->depth == 1)
				find_thread(pairing, node->function->name)->sides |= 1u << which;
	}
}

static void free_name(struct paired_name *name)
{
	free(name->key);
	free(name);
}

void pairing_free(struct pairing *pairing)
{
	hash_free(pairing->names, free_name);
}

static uint32_t number_of(struct pairing *pairing, struct paired_name *name)
{
	if (!name->number)
		name->number = ++pairing->count;
	return name->number - 1;
}

uint32_t pairing_of_function(struct pairing *pairing, const struct function *function)
{
	const struct paired_name *module = find_module(pairing, function);
	char *label = function_label(function);
	/* Names are printable, so none has a newline. */
	char *key = memory_printf("function %s\n%s", label,
				  module->sides == BOTH_SIDES ? module->key : "");

	free(label);
	return number_of(pairing, find_name(pairing, key));
}

uint32_t pairing_of_thread(struct pairing *pairing, const char *name)
{
	struct paired_name *thread = find_thread(pairing, name);

	return number_of(pairing,
			 thread->sides == BOTH_SIDES ? thread : find_thread(pairing, "\n"));
}

uint32_t pairing_of_row(struct pairing *pairing, const struct profile *profile,
			const struct profile_row *row)
{
	if (profile_has_functions(profile))
		return pairing_of_function(pairing, row->function);
	return number_of(
		pairing,
		find_name(pairing, memory_printf("row %s", jit_file_without_pid(profile_row_name(
								   profile, row)))));
}
