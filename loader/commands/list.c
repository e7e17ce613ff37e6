// SPDX-License-Identifier: BSD-2-Clause
/* `iptbpf list`: the functions and USDT probes of a process or file, as --trigger takes them. */
#include <fcntl.h>
#include <unistd.h>

#include "common/arguments.h"
#include "common/elf/names.h"
#include "common/file.h"
#include "common/text.h"
#include "loader/commands/commands.h"
#include "loader/processes/function_search.h"
#include "loader/processes/mapped_file.h"
#include "loader/processes/usdt_notes.h"

enum {
	KEY_PID = 'p',
	KEY_LONG = 'l'
};

struct list_options {
	uint64_t pid;
	const char *words[2]; /* FILE unless there is a `pid`, and GLOB */
	size_t word_count;
	bool is_long;
};

struct listed_name {
	char *name;
	uint64_t address, size;
};

/* What has matched in one file. */
struct listed_file {
	const struct function_spec *spec;
	ARRAY(struct listed_name) functions;
};

static const struct argp_option option_table[] = {
	{ "pid", KEY_PID, "PID", 0,
	  "List the program and the libraries that this process has mapped", 0 },
	{ "long", KEY_LONG, NULL, 0,
	  "Give each copy a line, with its address, and its size or its probe's arguments", 0 },
	{ 0 },
};

static const char help[] =
	"List the functions and USDT probes that can be triggers, one a line, as --trigger takes them. FILE is a program or library, by its path or its name. GLOB is anything that --trigger takes; one that begins with usdt: lists only probes. The status is 1 if nothing matches.\v"
	"Examples:\n"
	"  iptbpf list -p 1234 '*request*'\n"
	"  iptbpf list -p 1234 @libssl\n"
	"  iptbpf list --long python3 'usdt:*'";

static error_t parse_option(int key, char *text, struct argp_state *state)
{
	struct list_options *options = state->input;

	switch (key) {
	case KEY_PID:
		return argument_number("--pid", text, 1, INT32_MAX, &options->pid);
	case KEY_LONG:
		options->is_long = true;
		return 0;
	case ARGP_KEY_ARG:
		if (options->word_count < ARRAY_SIZE(options->words))
			options->words[options->word_count] = text;
		options->word_count++;
		return 0;
	case ARGP_KEY_END:
		if (!options->pid && !options->word_count)
			return argument_error("there is nothing to list; give -p PID or a file");
		if (options->word_count > (options->pid ? 1 : 2))
			return argument_error(
				"there are too many arguments; give -p PID or one file, and put the glob in quotes");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static void add_function(void *context, const char *name, const struct symbol *function)
{
	struct listed_file *listed = context;

	if (!function->is_plt && !function->is_ifunc && !name_is_cold_part(name) &&
	    function_search_matches(listed->spec, name))
		array_push(&listed->functions,
			   (struct listed_name){ function_whole_name(name), function->address,
						 function->size });
}

static int compare_names(const void *left, const void *right)
{
	const struct listed_name *a = left, *b = right;

	return strcmp(a->name, b->name) ?: COMPARE(a->address, b->address);
}

static void find_functions(const struct code_file *file, struct listed_file *listed)
{
	struct found_functions found;

	if (listed->spec->kind == SPEC_NAME || listed->spec->kind == SPEC_GLOB)
		binary_visit_names(file->binary, add_function, listed);
	if (listed->spec->kind != SPEC_ADDRESS)
		return;
	found = function_search(file->binary, file->path, listed->spec);
	array_for_each(function, &found)
		array_push(&listed->functions,
			   (struct listed_name){ text_printable_copy(function->name),
						 listed->spec->address,
						 function->matches.items[0]->size });
	found_functions_free(&found);
}

/* `suffix` follows each name. Returns how many functions match. */
static size_t list_functions(const struct code_file *file, const struct function_spec *spec,
			     const char *suffix, bool is_long)
{
	struct listed_file listed = { .spec = spec };
	const struct listed_name *last = NULL;
	size_t count;

	find_functions(file, &listed);
	array_sort(&listed.functions, compare_names);
	array_for_each(function, &listed.functions) {
		if (is_long && (!last || compare_names(last, function)))
			printf("%s%s\t0x%lx\t%lu byte%s\n", function->name, suffix,
			       function->address, function->size, text_plural(function->size));
		else if (!last || strcmp(last->name, function->name) != 0)
			printf("%s%s\n", function->name, suffix);
		last = function;
	}
	count = listed.functions.count;
	array_for_each(function, &listed.functions)
		free(function->name);
	array_free(&listed.functions);
	return count;
}

/* A glob for functions finds probes too, by their provider and name or by their name alone. */
static size_t list_probes(const struct code_file *file, const struct function_spec *spec,
			  const char *suffix, bool is_long)
{
	const char *typed = spec->pattern ?: spec->name;
	char *pattern =
		memory_printf("%s%s", strchr(typed, ':') || *typed == '*' ? "" : "*:", typed);
	struct usdt_sites sites = usdt_search(file->binary, pattern);
	size_t count = sites.count;

	array_for_each(site, &sites) {
		char *arguments = text_printable_copy(site->arguments);

		if (is_long)
			printf("%s%s\t0x%lx\t%s%s\n", site->name, suffix, site->address,
			       *arguments ? arguments : "no arguments",
			       site->semaphore ? "\tsemaphore" : "");
		else if (site == sites.items || strcmp(site[-1].name, site->name) != 0)
			printf("%s%s\n", site->name, suffix);
		free(arguments);
	}
	usdt_sites_free(&sites);
	free(pattern);
	return count;
}

static void ignore_mapping(void *context, const struct mapped_file *mapped)
{
}

static int open_process(uint32_t pid, struct code_files *files)
{
	int error = mapped_file_scan(pid, pid, 0, ignore_mapping, NULL);

	if (error == -EACCES || error == -EPERM)
		return log_failure(error, "cannot read the mappings of process %u; run with sudo",
				   pid);
	if (error)
		return log_failure(error, "there is no process %u; check the id with ps", pid);
	code_files_add_process(files, pid);
	if (!files->count)
		return log_failure(-ENOENT,
				   "process %u maps no file that can be read; name another", pid);
	return 0;
}

static int open_file(const char *name, struct code_files *files)
{
	int fd = file_open_regular(AT_FDCWD, name, FILE_ANYWHERE), error = fd < 0 ? fd : 0;

	file_close(&fd);
	if (code_files_add_named(files, name))
		return 0;
	if (!error || error == -ENODEV || error == -EISDIR)
		return log_failure(-ENOEXEC,
				   "%s is no ELF file for this machine; name a program or library",
				   name);
	return log_failure(error, "cannot open %s: %s; give a program or library, or -p PID", name,
			   strerror(-error));
}

static int explain_no_match(const struct code_files *searched, const struct function_spec *spec)
{
	struct failure failure;
	char *similar;

	if (!searched->count)
		return log_failure(-ENOENT, "no file is named '%s'; leave that out to search all",
				   spec->library);
	if (spec->kind == SPEC_ADDRESS &&
	    function_search_check_address(searched->items->binary, searched->items->path, spec,
					  &failure))
		return failure_log(&failure, -ENOENT);
	if (spec->kind == SPEC_USDT)
		return log_failure(-ENOENT,
				   "no USDT probe matches '%s'; 'usdt:*' lists all there are",
				   spec->name);
	similar = spec->has_wildcards ?
			  NULL :
			  function_lookup_suggest(searched->items, searched->count, spec->name);
	if (similar)
		log_error("nothing matches '%s'; did you mean %s?", spec->name, similar);
	else
		log_error("nothing matches '%s'; try a wider glob, or install debug symbols",
			  spec->name);
	free(similar);
	return -ENOENT;
}

static int list_files(const struct code_files *files, const struct function_spec *spec,
		      const struct list_options *options)
{
	struct code_files searched = { 0 }; /* which borrows from `files` */
	size_t count = 0;
	int error;

	array_for_each(file, files) {
		char *module = text_printable_copy(basename(file->path));
		char *suffix = memory_printf("@%s", module);
		const char *shown = options->pid ? suffix : "";

		if (!spec->library || function_spec_searches(spec, file->path)) {
			array_push(&searched, *file);
			count += list_functions(file, spec, shown, options->is_long);
			count += list_probes(file, spec, shown, options->is_long);
		}
		free(suffix);
		free(module);
	}
	error = count ? 0 : explain_no_match(&searched, spec);
	array_free(&searched);
	return error;
}

int command_list(int argc, char **argv)
{
	const struct argp argp = { option_table, parse_option, "-p PID [GLOB]\nFILE [GLOB]",
				   .doc = help };
	struct list_options options = { 0 };
	struct code_files files = { 0 };
	struct function_spec spec;
	struct failure failure;
	int error = arguments_parse(&argp, argc, argv, &options);

	if (error)
		return error;
	if (function_spec_parse(options.words[!options.pid] ?: "*", &spec, &failure))
		return failure_log(&failure, EXIT_USAGE);
	error = options.pid ? open_process((uint32_t)options.pid, &files) :
			      open_file(options.words[0], &files);
	if (!error) {
		function_spec_resolve_links(&spec, (uint32_t)(options.pid ?: (uint64_t)getpid()),
					    &files);
		error = list_files(&files, &spec, &options);
	}
	code_files_free(&files);
	function_spec_free(&spec);
	return error ? EXIT_FAILURE : 0;
}
