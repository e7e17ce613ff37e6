// SPDX-License-Identifier: BSD-2-Clause
/* Before the recording, all files are searched before any is probed, so that a refusal costs
 * nothing. */
#include "loader/calls/listed.h"

#include <errno.h>

#include "common/file.h"
#include "common/log.h"
#include "common/text.h"
#include "loader/probes/call_finder.h"
#include "loader/processes/function_search.h"
#include "loader/processes/later_code.h"
#include "loader/processes/likely_files.h"
#include "loader/trigger/refusals.h"

/* What the specs stand for in one file. */
struct listed_matches {
	ARRAY(struct found_functions) found; /* which own the names and symbols */
	ARRAY(struct wanted_function) wanted; /* by address, each once */
	bool is_searched;
};

struct listed_search {
	struct listed_functions *listed;
	struct code_files files; /* of all the targets */
	ARRAY(struct listed_matches) matches; /* of each of those */
	ARRAY(struct file_use {
		uint32_t pid;
		size_t file;
		bool is_guess;
	})
	uses;
	size_t function_count;
	bool starts_children;
};

static int compare_wanted(const void *left, const void *right)
{
	const struct wanted_function *a = left, *b = right;

	return COMPARE(a->matches.items[0]->address, b->matches.items[0]->address);
}

static void search_file(struct listed_functions *listed, struct binary *binary, const char *path,
			struct listed_matches *matches)
{
	struct failure unfit;
	size_t count = 0;

	matches->is_searched = true;
	for (size_t i = 0; i < listed->options->specs.count; i++) {
		const struct function_spec *spec = &listed->options->specs.items[i];
		struct found_functions found = { 0 };

		if (function_spec_searches(spec, path))
			found = function_search(binary, path, spec);
		listed->match_counts[i] += found.count;
		array_push(&matches->found, found);
		array_for_each(function, &found)
			if (function_lookup_check(function->matches.items[0], &unfit))
				log_warning("cannot time %s: %s; %s", function->name, unfit.cause,
					    unfit.remedy);
			else
				array_push(&matches->wanted,
					   (struct wanted_function){
						   function->name, .matches = function->matches });
	}
	array_sort(&matches->wanted, compare_wanted);
	array_for_each(wanted, &matches->wanted)
		if (!count || compare_wanted(wanted, &matches->wanted.items[count - 1]))
			matches->wanted.items[count++] = *wanted;
	matches->wanted.count = count;
}

static void free_matches(struct listed_matches *matches)
{
	array_for_each(found, &matches->found)
		found_functions_free(found);
	array_free(&matches->found);
	array_free(&matches->wanted);
}

static bool is_library(const char *path)
{
	return strstr(path, ".so");
}

static bool starts_children(const struct code_file *file)
{
	static const char *const names[] = { "fork", "vfork", "daemon", "posix_spawn",
					     "posix_spawnp" };

	for (size_t i = 0; i < ARRAY_SIZE(names) && !strstr(file->path, "/libc"); i++)
		if (call_finder_may_call(file->binary, names[i]))
			return true;
	return false;
}

static void use_file(struct listed_search *search, uint32_t pid, size_t index, bool is_guess)
{
	const struct code_file *file = &search->files.items[index];
	struct listed_matches *matches;

	while (search->matches.count <= index)
		array_push(&search->matches, (struct listed_matches){ 0 });
	matches = &search->matches.items[index];
	if (!matches->is_searched) {
		search_file(search->listed, file->binary, file->path, matches);
		search->function_count += matches->wanted.count;
		search->starts_children |= starts_children(file);
	}
	array_push(&search->uses, (struct file_use){ pid, index, is_guess });
}

static void resolve_links(struct listed_search *search, uint32_t pid)
{
	array_for_each(spec, &search->listed->options->specs)
		function_spec_resolve_links(spec, pid, &search->files);
}

static void search_process(struct listed_search *search, uint32_t pid)
{
	bool is_first = !search->files.count;

	array_for_each(file, &search->files)
		file->mapped = false;
	code_files_add_process(&search->files, pid);
	if (is_first)
		resolve_links(search, pid);
	for (size_t i = 0; i < search->files.count; i++)
		if (search->files.items[i].mapped)
			use_file(search, pid, i, false);
	id_list_add(&search->listed->functions->files.settled, pid);
}

static bool has_unmatched_spec(const struct listed_functions *listed)
{
	for (size_t i = 0; i < listed->options->specs.count; i++)
		if (!listed->match_counts[i])
			return true;
	return false;
}

/* What the command itself lacks may be in a program or library that its arguments name. */
static void search_command(struct listed_search *search, uint32_t pid, const char *path,
			   char *const *command)
{
	struct timed_files *timed = &search->listed->functions->files;
	struct likely_files likely = { &search->files, ".", .vetoes = code_mover_is_named };
	size_t own;

	code_files_add_command(&search->files, path);
	likely_files_add_words(&likely, getenv("LD_PRELOAD") ?: "");
	resolve_links(search, pid);
	own = search->files.count;
	for (size_t i = 0; i < own; i++)
		use_file(search, pid, i, false);
	if (has_unmatched_spec(search->listed)) {
		array_for_each(spec, &search->listed->options->specs)
			likely_files_add_words(&likely, spec->library ?: "");
		for (; *command; command++)
			likely_files_add_words(&likely, *command);
		if (own)
			likely_files_add_strings(&likely, search->files.items[0].binary);
	}
	for (size_t i = own; i < search->files.count && !likely.is_vetoed; i++)
		if (code_mover_in(search->files.items[i].binary) == MOVER_NONE)
			use_file(search, pid, i, true);
	array_for_each(file, &search->files)
		timed_files_note(timed, file->binary, !is_library(file->path));
}

static int explain_absence(const struct listed_search *search, const struct function_spec *spec)
{
	return refuse_absence(&(struct trigger_spec){ .typed = *spec }, &search->files,
			      &(struct code_files){ 0 },
			      getenv("LD_PRELOAD") || later_code_is_possible(&search->files));
}

static int check_matches(const struct listed_search *search)
{
	const struct listed_functions *listed = search->listed;
	int error = 0;

	if (search->function_count > CALLS_MAX_FUNCTIONS)
		return log_failure(
			-E2BIG,
			"--calls names %s functions, and the limit is %s; narrow the globs, add @LIBRARY, or use --calls auto",
			text_count(search->function_count).text,
			text_count(CALLS_MAX_FUNCTIONS).text);
	for (size_t i = 0; i < listed->options->specs.count && !error; i++)
		if (!listed->match_counts[i])
			error = explain_absence(search, &listed->options->specs.items[i]);
	return error;
}

static int probe_use(struct listed_search *search, const struct file_use *use, bool may_spread)
{
	const struct code_file *file = &search->files.items[use->file];
	struct listed_matches *matches = &search->matches.items[use->file];
	const struct timed_code code = { use->pid, file->fd, file->binary, file->path,
					 may_spread || use->is_guess };
	struct failure failure;
	int error = timed_functions_add(search->listed->functions, &code, matches->wanted.items,
					matches->wanted.count, &failure);

	if (!error || use->is_guess)
		return 0;
	return log_failure(error, "cannot time the functions of %s: %s; %s", file->path,
			   failure.cause, failure.remedy);
}

int listed_set(struct listed_functions *listed, const struct id_list *pids,
	       const char *command_path, char *const *command)
{
	struct listed_search search = { .listed = listed };
	struct failure failure;
	int error;

	listed->match_counts = memory_zeroed(listed->options->specs.count + 1, sizeof(uint64_t));
	if (command && code_mover_check_translator(pids->items[0], true, &failure))
		return failure_log(&failure, -EINVAL);
	array_for_each(pid, pids)
		if (command)
			search_command(&search, *pid, command_path, command);
		else
			search_process(&search, *pid);
	error = check_matches(&search);
	array_for_each(use, &search.uses)
		error = error ?: probe_use(&search, use, search.starts_children || pids->count > 1);
	array_for_each(matches, &search.matches)
		free_matches(matches);
	array_free(&search.matches);
	array_free(&search.uses);
	code_files_free(&search.files);
	return error;
}

static void probe_mapped(struct listed_functions *listed, const struct timed_code *code,
			 struct cached_binary *cached)
{
	struct timed_functions *functions = listed->functions;
	const struct timed_file *file = timed_files_find(&functions->files, code->fd);
	uint64_t entries = functions->files.uprobes.entries;
	struct listed_matches matches = { 0 };
	struct failure failure;

	if (!file || !file->functions.count)
		search_file(listed, code->binary, code->path, &matches);
	if (timed_functions_add(functions, code, matches.wanted.items, matches.wanted.count,
				&failure)) {
		log_warning("cannot time the functions of %s: %s; %s", code->path, failure.cause,
			    failure.remedy);
		cached->lacks_timed = true;
	}
	if (matches.wanted.count && !matches.wanted.items[matches.wanted.count - 1].timed &&
	    functions->all.count == CALLS_MAX_FUNCTIONS)
		log_warning(
			"--calls has reached its limit of %s functions, and leaves out some of %s; narrow the globs",
			text_count(CALLS_MAX_FUNCTIONS).text, code->path);
	cached->lacks_timed |=
		matches.is_searched && !matches.wanted.count && !listed->options->is_auto;
	listed->late_files += functions->files.uprobes.entries != entries;
	free_matches(&matches);
}

void listed_mapped(struct listed_functions *listed, const struct mapped_file *mapped,
		   uint32_t parent_pid, struct cached_binary *cached)
{
	struct timed_code code = { .pid = mapped->pid,
				   .binary = cached->binary,
				   .path = mapped->path };

	if (cached->lacks_timed)
		return;
	/* Uprobes belong to an inode, and `cached->fd` may be another copy of the file. */
	code.fd = mapped_file_open(mapped, parent_pid);
	if (code.fd >= 0)
		probe_mapped(listed, &code, cached);
	file_close(&code.fd);
}

int listed_check_found(const struct listed_functions *listed)
{
	for (size_t i = 0; i < listed->options->specs.count; i++)
		if (!listed->match_counts[i])
			return log_failure(
				-ENOENT,
				"nothing that the target loaded has a function '%s'; check the name with 'iptbpf list', or install the debug symbols",
				listed->options->specs.items[i].name);
	return 0;
}

void listed_free(struct listed_functions *listed)
{
	free(listed->match_counts);
}
