// SPDX-License-Identifier: BSD-2-Clause
/* Plans the probes of a batch of new functions together, since that searches their whole file. */
#include "loader/calls/timed_functions.h"

#include <errno.h>
#include <sys/param.h>

#include "loader/bpf/uprobe_links.h"
#include "loader/calls/options.h"
#include "loader/calls/seen_callers.h"
#include "loader/calls/throws.h"
#include "loader/calls/timed_probes.h"

/* The probes in callers that one batch of functions may get, and the bounds for each function. */
#define CALLER_PROBES (MAX_PROBE_SITES / 4)
#define LEAST_CALLERS 4
#define MOST_CALLERS 128

static int compare_functions(const void *left, const void *right)
{
	const struct timed_function *const *a = left, *const *b = right;

	return COMPARE((*a)->address, (*b)->address);
}

static struct timed_function *find_function(const struct timed_file *file, uint64_t address)
{
	const struct timed_function key = { .address = address }, *pointer = &key;
	struct timed_function **found =
		file->functions.count ?
			bsearch(&pointer, file->functions.items, file->functions.count,
				sizeof(void *), compare_functions) :
			NULL;

	return found ? *found : NULL;
}

static struct timed_function *new_function(struct timed_functions *functions,
					   struct timed_file *file,
					   const struct wanted_function *wanted)
{
	struct timed_function *function = memory_new(struct timed_function);

	function->name = memory_string(wanted->name);
	function->address = wanted->matches.items[0]->address;
	function->file = file;
	function->is_chosen = wanted->is_chosen;
	array_push(&functions->all, function);
	return function;
}

/* Makes a function of each of the `wanted` that the file lacks, and lists their probes. */
static void plan_new(struct timed_functions *functions, struct timed_file *file,
		     struct binary *binary, struct wanted_function *wanted, size_t count,
		     struct probes *probes)
{
	const size_t first = functions->all.count;
	ARRAY(struct function_plan) plans = { 0 };
	struct plan_options options = functions->files.options;

	for (struct wanted_function *item = wanted; item < wanted + count; item++) {
		const uint64_t address = item->matches.items[0]->address;
		const uint16_t id = timed_files_role_id(&functions->files, binary, address,
							functions->all.count);

		item->timed = find_function(file, address);
		if (item->timed || functions->all.count == CALLS_MAX_FUNCTIONS)
			continue;
		item->timed = new_function(functions, file, item);
		array_push(&plans, (struct function_plan){ .function = &item->matches, .id = id });
	}
	if (!plans.count)
		return;
	options.most_callers =
		uprobe_links_can_batch(functions->files.uprobes.programs) ?
			MIN(MAX(CALLER_PROBES / plans.count, LEAST_CALLERS), MOST_CALLERS) :
			LEAST_CALLERS;
	plan_functions(binary, plans.items, plans.count, &options);
	if (!file->functions.count && !options.avoids_calls) {
		throws_plan(&functions->files, binary, &file->throws);
		array_append(probes, file->throws.items, file->throws.count);
	}
	for (size_t i = 0; i < plans.count; i++) {
		struct timed_function *function = functions->all.items[first + i];

		function->plan = plans.items[i];
		function->plan.function = NULL;
		array_push(&file->functions, function);
		if (function->plan.lacks_entry)
			timed_function_give_up(function, memory_string("its entry takes no probe"));
		else
			timed_probes_begin(function, probes);
	}
	array_sort(&file->functions, compare_functions);
	array_free(&plans);
}

int timed_functions_add(struct timed_functions *functions, const struct timed_code *code,
			struct wanted_function *wanted, size_t count, struct failure *failure)
{
	struct timed_file *file = timed_files_find(&functions->files, code->fd);
	struct probes probes = { 0 };
	int error;

	if (!count && !(file && file->functions.count))
		return 0;
	file = timed_files_admit(&functions->files, code,
				 count ? wanted->matches.items[0]->address :
					 file->functions.items[0]->address,
				 failure);
	if (!file)
		return -EOPNOTSUPP;
	error = timed_probes_join(functions, file, code->pid);
	plan_new(functions, file, code->binary, wanted, count, &probes);
	error = error ?: timed_probes_attach(functions, file, &probes);
	array_free(&probes);
	return error ? uprobes_explain(error, failure) : 0;
}

void timed_functions_follow(struct timed_functions *functions, const struct record *record)
{
	timed_files_follow(&functions->files, functions->tasks, record);
	seen_callers_follow(functions, record);
}

void timed_functions_clear(struct timed_functions *functions)
{
	timed_files_clear(&functions->files);
	seen_callers_clear(functions);
	array_for_each(item, &functions->all) {
		struct timed_function *function = *item;

		plan_free(&function->plan);
		array_free(&function->sites);
		free(function->name);
		free(function->reason);
		free(function);
	}
	array_free(&functions->all);
}
