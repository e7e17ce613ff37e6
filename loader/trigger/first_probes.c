// SPDX-License-Identifier: BSD-2-Clause
/*
 * Places the probes that come before the recording: in the files that the targets have mapped, or
 * else in those that they are likely to load.
 */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "loader/host/proc.h"
#include "loader/probes/call_finder.h"
#include "loader/processes/later_code.h"
#include "loader/processes/likely_files.h"
#include "loader/trigger/internal.h"
#include "loader/trigger/refusals.h"

/* What is known of a file. Each is read once, however many targets map it. */
struct file_facts {
	struct spec_matches *matches; /* of each spec */
	bool *has_probed_callers; /* likewise */
	bool starts_children;
};

struct first_search {
	struct trigger *trigger;
	const struct id_list *pids;
	struct code_files files; /* of all the targets so far */
	ARRAY(struct file_facts) facts; /* of each of those */
	bool may_load_more; /* some target may get code that it has not got yet */
	struct id_list parents; /* the processes that have a child among the targets or below */

	/* The present target. */
	uint32_t pid;
	enum probe_moment moment;
	const char *program; /* a path to it */
	struct code_files own; /* its files, borrowed from `files` */
};

static bool is_file_at(const struct code_file *file, const char *path)
{
	struct stat opened, named;

	return !fstat(file->fd, &opened) && !stat(path, &named) && opened.st_dev == named.st_dev &&
	       opened.st_ino == named.st_ino;
}

/* Whether the file's code may run where probes that are tied to one thread do not reach. */
static bool starts_children(struct binary *binary, bool is_program)
{
	static const char *const names[] = { "fork",	     "_Fork",	    "vfork",
					     "daemon",	     "forkpty",	    "posix_spawn",
					     "posix_spawnp", "pthread_exit" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		const struct symbol *callee = call_finder_callee(binary, names[i]);

		/* That libc has these functions does not mean that it calls them. */
		if ((callee && (is_program || callee->is_plt)) || binary_got_slot(binary, names[i]))
			return true;
	}
	return false;
}

/* `file` is one of `search->files`. */
static struct file_facts *facts_of(struct first_search *search, const struct code_file *file)
{
	const struct catalog *catalog = &search->trigger->catalog;

	while (search->facts.count < search->files.count) {
		const struct code_file *new = &search->files.items[search->facts.count];
		struct file_facts facts = {
			.matches = memory_zeroed(catalog->specs.count, sizeof(*facts.matches)),
			.has_probed_callers = memory_zeroed(catalog->specs.count, sizeof(bool)),
			.starts_children =
				starts_children(new->binary, is_file_at(new, search->program)),
		};

		for (size_t i = 0; i < catalog->specs.count; i++)
			facts.matches[i] =
				catalog_search(&catalog->specs.items[i], new->binary, new->path);
		array_push(&search->facts, facts);
	}
	return &search->facts.items[file - search->files.items];
}

static size_t index_of(const struct first_search *search, const struct trigger_spec *spec)
{
	return (size_t)(spec - search->trigger->catalog.specs.items);
}

static const struct spec_matches *matches_of(struct first_search *search,
					     const struct trigger_spec *spec,
					     const struct code_file *file)
{
	return &facts_of(search, file)->matches[index_of(search, spec)];
}

/* In another mount namespace, the program's path can lead to some file of ours. */
static bool is_own(const struct first_search *search, const struct code_file *file)
{
	return search->moment == BEFORE_EXEC || file->mapped || is_file_at(file, search->program);
}

/* Lists the target's files. Returns whether any of them starts children. */
static bool list_own_files(struct first_search *search)
{
	bool has_program = false, has_children = false;

	array_for_each(file, &search->files)
		file->mapped = false;
	if (search->moment == BEFORE_EXEC)
		code_files_add_command(&search->files, search->program);
	else
		code_files_add_process(&search->files, search->pid);
	array_for_each(file, &search->files)
		has_program |= is_file_at(file, search->program);
	/* A program that has moved all its code has no executable mapping of its own file left. */
	if (!has_program && search->moment == AT_ATTACH)
		code_files_find(&search->files, search->program);
	if (!search->facts.count)
		array_for_each(spec, &search->trigger->catalog.specs)
			function_spec_resolve_links(&spec->typed, search->pid, &search->files);
	search->own.count = 0;
	array_for_each(file, &search->files)
		if (is_own(search, file)) {
			array_push(&search->own, *file);
			has_children |= facts_of(search, file)->starts_children;
		}
	search->may_load_more = search->may_load_more || later_code_is_possible(&search->own) ||
				(search->moment == BEFORE_EXEC &&
				 (getenv("LD_PRELOAD") || !access("/etc/ld.so.preload", F_OK)));
	return has_children;
}

static bool is_library(const struct code_file *file)
{
	return strstr(file->path, ".so");
}

/* Looks for a mover of code among the files from `first` on, which are yet to be loaded. */
static void note_files(struct first_search *search, const struct code_files *files, size_t first)
{
	for (size_t i = first; i < files->count; i++)
		placement_note_file(&search->trigger->placement, files->items[i].binary,
				    !is_library(&files->items[i]));
}

/* The same for a command's own files, and for those that LD_PRELOAD adds to them. */
static void note_command_files(struct first_search *search)
{
	char *names = memory_string(getenv("LD_PRELOAD") ?: ""), *rest;
	struct code_files preloaded = { 0 };

	for (char *name = strtok_r(names, ": ", &rest); name; name = strtok_r(NULL, ": ", &rest))
		code_files_find(&preloaded, name);
	note_files(search, &preloaded, 0);
	note_files(search, &search->own, 0);
	code_files_free(&preloaded);
	free(names);
}

/* `callers` are the files in which calls of a function are looked for. */
static int probe_file(struct first_search *search, struct trigger_spec *spec,
		      const struct code_file *file, struct probe_request request,
		      const struct code_files *callers, struct failure *failure)
{
	bool *has_callers = &facts_of(search, file)->has_probed_callers[index_of(search, spec)];
	struct probe_job job = { spec, matches_of(search, spec, file), file->path, request,
				 .callers = *has_callers ? NULL : callers };
	int error;

	job.request.pid = search->pid;
	job.request.fd = file->fd;
	job.request.binary = file->binary;
	error = trigger_probe(search->trigger, &job, failure);
	*has_callers = uprobes_has_entry_for_all(&search->trigger->placement.uprobes, file->fd);
	return error;
}

static int probe_own_file(struct first_search *search, struct trigger_spec *spec,
			  const struct code_file *file, bool has_children)
{
	struct probe_request request = { .moment = search->moment,
					 .is_program = is_file_at(file, search->program) };
	struct failure failure;

	if (has_children || search->pids->count > 1)
		request.widening = WIDEN_IF_ALONE;
	/* Its next fork would widen the probes anyway, but too late for that child. */
	if (request.is_program && id_list_has(&search->parents, search->pid) &&
	    search->pids->count >= UPROBES_FEW_PROCESSES)
		request.widening = WIDEN_ALWAYS;
	if (probe_file(search, spec, file, request, &search->own, &failure))
		return log_failure(-EINVAL, "cannot trigger on '%s': %s; %s", spec->typed.name,
				   failure.cause, failure.remedy);
	return 0;
}

/* Probes what the spec matches in the target's files. Absence is no failure. */
static int probe_own_files(struct first_search *search, struct trigger_spec *spec,
			   bool has_children)
{
	ARRAY(struct file_matches) found = { 0 };
	int error;

	array_for_each(file, &search->files)
		if (spec_matches_count(matches_of(search, spec, file)) && is_own(search, file))
			array_push(&found,
				   (struct file_matches){ file, matches_of(search, spec, file) });
	error = refuse_excess(spec, found.items, found.count);
	array_for_each(one, &found)
		error = error ?: probe_own_file(search, spec, one->file, has_children);
	array_free(&found);
	return error;
}

/* Adds the files that the target's arguments, and its program's strings, name. */
static void add_likely_files(struct first_search *search, struct likely_files *likely,
			     char *const *command)
{
	int fd = command ? -1 : proc_open(search->pid, "cmdline", O_RDONLY);
	FILE *arguments = fd < 0 ? NULL : memory_checked(fdopen(fd, "r"));
	const char *preloaded = command ? getenv("LD_PRELOAD") : NULL;
	char *argument = NULL;
	size_t capacity = 0;

	array_for_each(spec, &search->trigger->catalog.specs)
		if (spec->typed.library)
			likely_files_add_words(likely, spec->typed.library);
	if (preloaded)
		likely_files_add_words(likely, preloaded);
	for (; command && *command; command++)
		likely_files_add_words(likely, *command);
	while (arguments && getdelim(&argument, &capacity, '\0', arguments) > 0)
		likely_files_add_words(likely, argument);
	array_for_each(file, &search->own)
		if (is_file_at(file, search->program))
			likely_files_add_strings(likely, file->binary);
	free(argument);
	if (arguments)
		fclose(arguments);
}

/* Whether the target has the file that NAME@LIBRARY means, so that no other of that name counts. */
static bool has_named_library(const struct first_search *search, const struct trigger_spec *spec)
{
	array_for_each(file, &search->own)
		if (spec->typed.library && function_spec_searches(&spec->typed, file->path))
			return true;
	return false;
}

/*
 * Probes the spec in the `likely` files, or else refuses it or waits for it. If a match cannot be
 * probed there, loading the file warns.
 */
static int probe_likely_files(struct first_search *search, struct trigger_spec *spec,
			      const struct code_files *likely, bool is_vetoed, bool has_children)
{
	bool is_found = false;
	struct failure failure;

	array_for_each(file, likely) {
		const struct file_matches found = { file, matches_of(search, spec, file) };
		/* A wrapper's child runs its program at once. Only a script has no files of its
		 * own. */
		bool is_wrapped = (has_children || !search->own.count) && !is_library(file);
		struct probe_request request = {
			.moment = BEFORE_EXEC,
			.is_guess = true,
			.widening = is_wrapped ? WIDEN_ALWAYS : WIDEN_IF_ALONE,
		};

		if (!spec_matches_count(found.matches) || has_named_library(search, spec))
			continue;
		if (spec->typed.has_wildcards && refuse_excess(spec, &found, 1))
			return -E2BIG;
		is_found = true;
		if (!is_vetoed)
			probe_file(search, spec, file, request, &search->files, &failure);
	}
	return is_found ? 0 : refuse_absence(spec, &search->own, likely, search->may_load_more);
}

/* Looks further for the specs that no target's own files match. */
static int probe_absent_specs(struct first_search *search, char *const *command, bool has_children)
{
	char *folder = memory_printf("/proc/%u/cwd", search->pid);
	struct likely_files guesses = { &search->files, folder, .vetoes = code_mover_is_named };
	struct code_files likely = { 0 }; /* the end of `search->files` */
	size_t known = search->files.count;
	bool has_guessed = false;
	int error = 0;

	array_for_each(spec, &search->trigger->catalog.specs) {
		if (spec->is_found || error)
			continue;
		if (!has_guessed) {
			add_likely_files(search, &guesses, command);
			note_files(search, &search->files, known);
			likely.count = search->files.count - known;
			likely.items = likely.count ? search->files.items + known : NULL;
		}
		has_guessed = true;
		error = probe_likely_files(search, spec, &likely, guesses.is_vetoed, has_children);
	}
	free(folder);
	return error;
}

static void free_search(struct first_search *search)
{
	array_for_each(facts, &search->facts) {
		for (size_t i = 0; i < search->trigger->catalog.specs.count; i++)
			spec_matches_free(&facts->matches[i]);
		free(facts->matches);
		free(facts->has_probed_callers);
	}
	id_list_free(&search->parents);
	array_free(&search->own);
	array_free(&search->facts);
	code_files_free(&search->files);
}

static void add_parents(const struct id_list *pids, struct id_list *parents)
{
	struct proc_status status;

	array_for_each(pid, pids)
		if (!proc_read_status(*pid, &status))
			id_list_add(parents, (uint32_t)status.parent);
}

int trigger_set(struct trigger *trigger, const struct id_list *pids, const char *command_path,
		char *const *command)
{
	struct first_search search = { trigger, pids, .moment = command ? BEFORE_EXEC : AT_ATTACH };
	struct id_list descendants = { 0 };
	struct failure failure;
	int error = 0;

	if (command && code_mover_check_translator(pids->items[0], true, &failure))
		return failure_log(&failure, -EINVAL);
	if (!command) {
		proc_descendants(pids, &descendants);
		add_parents(pids, &search.parents);
		add_parents(&descendants, &search.parents);
	}
	for (size_t i = 0; i < pids->count && !error; i++) {
		char *program = command ? memory_string(command_path) :
					  memory_printf("/proc/%u/exe", pids->items[i]);
		bool is_last = i + 1 == pids->count, has_children;
		struct target_info target;

		search.pid = pids->items[i];
		search.program = program;
		if (!programs_read_target(trigger->programs, search.pid, &target) &&
		    !target.chosen_threads_only)
			id_list_add(&trigger->family, search.pid);
		overhead_add_process(&trigger->overhead, search.pid);
		has_children = list_own_files(&search);
		if (command)
			note_command_files(&search);
		array_for_each(spec, &trigger->catalog.specs)
			error = error ?: probe_own_files(&search, spec, has_children);
		if (!error && is_last)
			error = probe_absent_specs(&search, command, has_children);
		free(program);
	}
	id_list_free(&descendants);
	free_search(&search);
	return error;
}
