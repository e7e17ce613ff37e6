// SPDX-License-Identifier: BSD-2-Clause
/*
 * Parses the options that `decode`, `report` and `diff` share, and runs the request. parse_option()
 * takes the keys for input and output, and hands the others on to parse_decoder(), which hands the
 * rest on to parse_filter().
 */
#include "decode/commands/options.h"

#include "decode/commands/extensions.h"
#include "decode/views/shared/phrase.h"

#define DEFAULT_LOG_BYTES 16384
#define MAX_LOG_BYTES (1ULL << 30)
#define MAX_JOBS 1024
#define MAX_FORMATS 15

enum {
	KEY_PID = 0x100,
	KEY_TID,
	KEY_CPU_ID,
	KEY_TIME,
	KEY_FUNCTION,
	KEY_MIN_DURATION,
	KEY_SYMFS,
	KEY_NATIVE,
	KEY_EVENT,
	KEY_ELF,
	KEY_RAW,
	KEY_CPU,
	KEY_ADDRESS_FILTER,
	KEY_ENGINE,
	KEY_LOG,
	KEY_LOG_ON_ERROR,
	KEY_LOG_FILE,
};

/* The input of the shared argp parser. */
struct command_line {
	struct decode_request *request;
	const struct decode_format *formats;
	const char *format_names[MAX_FORMATS + 1]; /* of `formats`; ends with NULL */
	bool has_own_inputs; /* the command's own parser takes them */
	bool has_format; /* --format was given */
};

static const struct argp_option options[] = {
	{ "format", 'f', "FORMAT", 0, "", 1 },
	{ "output", 'o', "FILE", 0, "Write to FILE; - is standard output, and .gz compresses", 1 },
	{ NULL, 0, NULL, 0, "Filters:", 2 },
	{ "pid", KEY_PID, "LIST", 0, "Only these processes", 0 },
	{ "tid", KEY_TID, "LIST", 0, "Only these threads", 0 },
	{ "cpu-id", KEY_CPU_ID, "LIST", 0, "Only these CPUs, such as 0-3,8", 0 },
	{ "time", KEY_TIME, "FROM-TO", 0,
	  "Only this span: seconds as the listings print them, or offsets from the start, such as 10ms-12ms. Either end may be left out",
	  0 },
	{ "function", KEY_FUNCTION, "NAME", 0, "Only the calls of NAME, with their callees", 0 },
	{ "min-duration", KEY_MIN_DURATION, "TIME", 0, "Leave out shorter calls, such as 5us", 0 },
	{ NULL, 0, NULL, 0, "Input:", 3 },
	{ "symfs", KEY_SYMFS, "DIR", 0, "Look for binaries and debug files under DIR", 0 },
	{ "native", KEY_NATIVE, NULL, 0,
	  "In sampled stacks, show an interpreter's own frames and not the interpreted ones", 0 },
	{ "event", KEY_EVENT, "NAME", 0,
	  "For a perf.data: take the samples of this event (default: the first that has any, tracepoints last)",
	  0 },
	{ "elf", KEY_ELF, "FILE[:BASE]", 0, "For raw PT: an ELF file that ran", 0 },
	{ "raw", KEY_RAW, "FILE[:FROM[-TO]]:BASE", 0, "For raw PT: bare code, loaded at BASE", 0 },
	{ "cpu", KEY_CPU, "F/M/S", 0, "For raw PT: the CPU's family, model and stepping", 0 },
	{ "address-filter", KEY_ADDRESS_FILTER, "RANGE", 0,
	  "For raw PT: a filter that the hardware had, as FROM-TO or FROM/SIZE; 'stop RANGE' for a stop range",
	  0 },
	{ NULL, 0, NULL, 0, "Decoder:", 4 },
	{ "jobs", 'j', "N", 0, "Decode on N threads (default: one for each CPU)", 0 },
	{ "engine", KEY_ENGINE, "NAME", 0, "auto (default), or libipt, the slower reference", 0 },
	{ "log", KEY_LOG, NULL, 0, "Log every packet and instruction", 0 },
	{ "log-on-error", KEY_LOG_ON_ERROR, "BYTES", OPTION_ARG_OPTIONAL,
	  "Print the last BYTES of that log (default 16384) at each decode error", 0 },
	{ "log-file", KEY_LOG_FILE, "FILE", 0, "Write the log to FILE, not to standard error", 0 },
	{ 0 },
};

static error_t parse_time(struct selection *selection, const char *text)
{
	int error = selection_parse_time(selection, text);

	if (error == -ERANGE)
		return argument_error("--time '%s' ends before it begins; give FROM-TO", text);
	if (error)
		return argument_error(
			"--time cannot be '%s'; give FROM-TO, such as 10ms-12ms from the start, or 5021.25-5021.5 as the listings print it",
			text);
	return 0;
}

static error_t parse_filter(int key, const char *text, struct selection *selection)
{
	switch (key) {
	case KEY_PID:
		return argument_ids("--pid", text, &selection->pids);
	case KEY_TID:
		return argument_ids("--tid", text, &selection->tids);
	case KEY_CPU_ID:
		return argument_ids("--cpu-id", text, &selection->cpus);
	case KEY_TIME:
		return parse_time(selection, text);
	case KEY_FUNCTION:
		selection->function = text;
		return *text ? 0 : argument_error("--function is empty; give a function's name");
	case KEY_MIN_DURATION:
		selection->has_min_duration = true;
		return argument_duration("--min-duration", text, &selection->min_duration_ns);
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static error_t parse_decoder(int key, const char *text, struct decode_request *request)
{
	/* In the order of enum flow_engine. */
	static const char *const engines[] = { "auto", "libipt", NULL };
	uint64_t number = DEFAULT_LOG_BYTES;
	unsigned int choice = 0;
	error_t error;

	switch (key) {
	case 'j':
		error = argument_number("-j", text, 1, MAX_JOBS, &number);
		request->flow.jobs = (unsigned int)number;
		return error;
	case KEY_ENGINE:
		error = argument_choice("--engine", text, engines, &choice);
		request->flow.engine = choice;
#ifdef WITHOUT_LIBIPT
		if (choice == FLOW_ENGINE_LIBIPT)
			return argument_error(
				"this build has no libipt; leave out --engine=libipt");
#endif
		return error;
	case KEY_LOG_ON_ERROR:
		error = text ? argument_size("--log-on-error", text, &number) : 0;
		if (!error && number > MAX_LOG_BYTES)
			return argument_error(
				"--log-on-error keeps at most 1G; --log gives it all");
		request->flow.log_on_error_bytes = number;
		request->log = true;
		return error;
	case KEY_LOG:
		request->flow.log_on_error_bytes = 0;
		request->log = true;
		return 0;
	case KEY_LOG_FILE:
		request->log_path = text;
		request->log = true;
		return 0;
	default:
		return parse_filter(key, text, &request->selection);
	}
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
	struct command_line *line = state->input;
	struct decode_request *request = line->request;
	unsigned int choice = 0;
	error_t error;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = request;
		return 0;
	case ARGP_KEY_ARG:
		if (line->has_own_inputs)
			return ARGP_ERR_UNKNOWN;
		if (request->input.path)
			return argument_error("'%s' would be a second input; give one at a time",
					      text);
		request->input.path = text;
		return 0;
	case 'f':
		error = argument_choice("--format", text, line->format_names, &choice);
		request->format = &line->formats[choice];
		line->has_format = true;
		return error;
	case 'o':
		request->output_path = text;
		return *text ? 0 : argument_error("-o is empty; give a file's name");
	case KEY_SYMFS:
		request->input.symfs = text;
		return 0;
	case KEY_NATIVE:
		request->input.native = true;
		return 0;
	case KEY_EVENT:
		request->input.event = text;
		return *text ? 0 : argument_error("--event is empty; give an event's name");
	case KEY_ELF:
		array_push(&request->input.elf_files, text);
		return 0;
	case KEY_RAW:
		array_push(&request->input.raw_files, text);
		return 0;
	case KEY_ADDRESS_FILTER:
		array_push(&request->input.address_filters, text);
		return 0;
	case KEY_CPU:
		request->input.cpu = text;
		return 0;
	default:
		return parse_decoder(key, text, request);
	}
}

/* An argp help filter, which writes the help of --format from the table. argp frees the result. */
static char *list_formats(int key, const char *text, void *input)
{
	const struct command_line *line = input;
	char *list;

	if (key != 'f')
		return text ? memory_string(text) : NULL;
	list = memory_printf("%s (default)", line->format_names[0]);
	for (const char *const *name = line->format_names + 1; *name; name++)
		list = phrase_append(list, name[1] ? ", " : " or ", *name);
	return list;
}

int decode_command_run(const struct argp *own, const struct decode_format *formats, int argc,
		       char **argv, struct decode_request *request)
{
	const struct argp_child children[] = { { .argp = own }, { 0 } };
	const struct argp argp = { options, parse_option, own->args_doc ? NULL : "[INPUT]",
				   .children = children, .help_filter = list_formats };
	struct command_line line = { .request = request,
				     .formats = formats,
				     .has_own_inputs = own->args_doc };
	int status;

	for (size_t i = 0; i < MAX_FORMATS && formats[i].name; i++)
		line.format_names[i] = formats[i].name;
	request->format = &formats[0];
	status = arguments_parse(&argp, argc, argv, &line);
	if (!request->input.path)
		request->input.path = RECORDING_DEFAULT_DIR;
	request->input_name = strcmp(request->input.path, INPUT_STANDARD) != 0 ?
				      request->input.path :
				      INPUT_STANDARD_NAME;
	if (!status && request->output_path && !line.has_format)
		extension_warn_if_misleading(request->output_path, strrchr(argv[0], ' ') + 1,
					     formats);
	if (!status && decode_run(request))
		status = EXIT_FAILURE;
	selection_free(&request->selection);
	array_free(&request->input.elf_files);
	array_free(&request->input.raw_files);
	array_free(&request->input.address_filters);
	return status;
}
