// SPDX-License-Identifier: BSD-2-Clause
/*
 * Places the probes that come before the recording: in the files that the targets have mapped, or
 * else in those that they are likely to load.
 */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "loader/host/proc.h"
#include "loader/probes/call_finder.h"
#include "loader/processes/likely_files.h"
#include "loader/trigger/internal.h"

#define MAX_LISTED 4 /* candidates in the message about an ambiguous name */

/* What is known of a file. Each is read once, however many targets map it. */
struct file_facts {
	struct function_matches matches; /* none if the file is not searched */
	bool starts_children;
	bool has_probed_callers;
};

struct first_search {
	struct trigger *trigger;
	const struct id_list *pids;
	struct code_files files; /* of all the targets so far */
	ARRAY(struct file_facts) facts; /* of each of those */
	struct id_list parents; /* the processes that have a child among the targets or below */

	/* The present target. */
	uint32_t pid;
	enum probe_moment moment;
	const char *program; /* a path to it */
	struct code_files own; /* its files, borrowed from `files` */
};

/* The distinct functions that a name stands for. Clones of one function count as one. */
struct candidates {
	char *list; /* the first MAX_LISTED, each quoted as --trigger would take it */
	size_t count; /* exact up to MAX_LISTED */
};

static void add_candidate(struct candidates *candidates, const struct code_file *file,
			  const struct symbol *function)
{
	char *list = candidates->list, *demangled = trigger_whole_name(function);
	char *name = memory_printf("'%s@%s'", demangled, basename(file->path));

	if (candidates->count <= MAX_LISTED && !(list && strstr(list, name))) {
		candidates->list = memory_printf("%s%s%s", list ? list : "", list ? ", " : "",
						 candidates->count++ < MAX_LISTED ? name : "...");
		free(list);
	}
	free(name);
	free(demangled);
}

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
	while (search->facts.count < search->files.count) {
		const struct code_file *new = &search->files.items[search->facts.count];
		struct file_facts facts = { .starts_children = starts_children(
						    new->binary,
						    is_file_at(new, search->program)) };

		if (trigger_searches(search->trigger, new->path))
			facts.matches = function_lookup(new->binary, search->trigger->name);
		array_push(&search->facts, facts);
	}
	return &search->facts.items[file - search->files.items];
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
	search->own.count = 0;
	array_for_each(file, &search->files)
		if (is_own(search, file)) {
			array_push(&search->own, *file);
			has_children |= facts_of(search, file)->starts_children;
		}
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

/* `callers` are the files in which calls of the function are looked for. */
static int probe_file(struct first_search *search, const struct code_file *file,
		      struct probe_request request, const struct code_files *callers,
		      struct failure *failure)
{
	struct placement *placement = &search->trigger->placement;
	struct file_facts *facts = facts_of(search, file);
	int error;

	request.pid = search->pid;
	request.fd = file->fd;
	request.binary = file->binary;
	request.function = &facts->matches;
	error = trigger_probe(search->trigger, &request, failure);
	if (!error && !facts->has_probed_callers)
		placement_probe_callers(placement, &request, callers);
	facts->has_probed_callers = uprobes_has_entry_for_all(&placement->uprobes, file->fd);
	return error;
}

/* Probes the function if exactly one of the target's files has it. Absence is no failure. */
static int probe_own_files(struct first_search *search, bool has_children)
{
	struct probe_request request = { .moment = search->moment };
	const char *name = search->trigger->name;
	struct candidates candidates = { 0 };
	const struct code_file *chosen = NULL;
	struct failure failure;
	int error = 0;

	array_for_each(file, &search->files) {
		const struct function_matches *matches = &facts_of(search, file)->matches;

		for (size_t i = 0; i < matches->count && is_own(search, file); i++) {
			add_candidate(&candidates, file, matches->items[i]);
			chosen = file;
		}
	}
	request.is_program = chosen && is_file_at(chosen, search->program);
	if (has_children || search->pids->count > 1)
		request.widening = WIDEN_IF_ALONE;
	/* Its next fork would widen the probes anyway, but too late for that child. */
	if (request.is_program && id_list_has(&search->parents, search->pid))
		request.widening = WIDEN_ALWAYS;
	if (candidates.count > 1)
		error = log_failure(-EINVAL, "'%s' names more than one function; choose among %s",
				    name, candidates.list);
	else if (chosen && probe_file(search, chosen, request, &search->own, &failure))
		error = log_failure(-EINVAL, "cannot trigger on '%s': %s; %s", name, failure.cause,
				    failure.remedy);
	free(candidates.list);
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

	if (search->trigger->library)
		likely_files_add_words(likely, search->trigger->library);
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

/* Returns whether any has the function. If it cannot be probed there, loading the file warns. */
static bool probe_likely_files(struct first_search *search, char *const *command, bool has_children)
{
	char *folder = memory_printf("/proc/%u/cwd", search->pid);
	struct likely_files likely = { &search->files, folder, .vetoes = code_mover_is_named };
	size_t known = search->files.count;
	bool is_found = false;
	struct failure failure;

	add_likely_files(search, &likely, command);
	note_files(search, &search->files, known);
	for (size_t i = known; i < search->files.count; i++) {
		const struct code_file *file = &search->files.items[i];
		/* A wrapper's child runs its program at once. Only a script has no files of its
		 * own. */
		bool is_wrapped = (has_children || !search->own.count) && !is_library(file);
		struct probe_request request = {
			.moment = BEFORE_EXEC,
			.is_guess = true,
			.widening = is_wrapped ? WIDEN_ALWAYS : WIDEN_IF_ALONE,
		};

		if (!facts_of(search, file)->matches.count)
			continue;
		is_found = true;
		if (!likely.is_vetoed)
			probe_file(search, file, request, &search->files, &failure);
	}
	free(folder);
	return is_found;
}

/* Whether the target has the file that NAME@LIBRARY means, so that no other of that name counts. */
static bool has_named_library(const struct first_search *search)
{
	array_for_each(file, &search->own)
		if (search->trigger->library && trigger_searches(search->trigger, file->path))
			return true;
	return false;
}

/* Decides between refusing an unknown name and waiting for it; see trigger_set. */
static int explain_absence(const struct trigger *trigger, const struct code_files *own)
{
	struct code_files files = { 0 }; /* which borrows from `own` */
	char *similar;
	const char *hint =
		trigger->library ? "" : " For a library that is loaded later, write NAME@LIBRARY";
	int error = 0;

	array_for_each(file, own)
		if (trigger_searches(trigger, file->path))
			array_push(&files, *file);
	similar = function_lookup_suggest(files.items, files.count, trigger->name);
	if (similar)
		error = log_failure(-ENOENT, "there is no function '%s'; did you mean %s?%s",
				    trigger->name, similar, hint);
	else if (trigger->library && files.count)
		error = log_failure(
			-ENOENT,
			"%s has no function '%s'; check the name with nm, or install its debug symbols",
			trigger->library, trigger->name);
	else if (!trigger->library)
		log_notice(
			"there is no function '%s' yet; waiting for a library or program that has it",
			trigger->name);
	free(similar);
	array_free(&files);
	return error;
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
		has_children = list_own_files(&search);
		if (command)
			note_command_files(&search);
		error = probe_own_files(&search, has_children);
		if (!error && is_last && !trigger->found_name &&
		    (has_named_library(&search) ||
		     !probe_likely_files(&search, command, has_children)))
			error = explain_absence(trigger, &search.own);
		free(program);
	}
	id_list_free(&descendants);
	id_list_free(&search.parents);
	array_free(&search.own);
	array_free(&search.facts);
	code_files_free(&search.files);
	return error;
}
