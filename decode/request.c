// SPDX-License-Identifier: BSD-2-Clause
/*
 * Runs a request. Everything that the views have in common happens here: choosing and opening the
 * output, anchoring the selection, and the messages before and after.
 */
#include "decode/request.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/file.h"
#include "common/log.h"
#include "common/text.h"
#include "decode/input/guard.h"
#include "decode/output/atomic_file.h"
#include "decode/output/stream.h"

#define STANDARD_OUTPUT "-"

/* Where a view's output, or the decoder's log, is written. */
struct destination {
	const char *name; /* for messages; NULL until destination_open() has run */
	struct atomic_file file; /* unused for a device, a pipe or a given descriptor */
	int direct_fd; /* a device or pipe that was opened here, or -1 */
	struct output_stream stream;
	bool can_select; /* --time would make the output smaller */
};

static bool ends_with(const char *text, const char *ending)
{
	return strlen(text) >= strlen(ending) &&
	       !strcmp(text + strlen(text) - strlen(ending), ending);
}

/* These are written in place: renaming a file to such a path would replace the device or pipe. */
static bool is_device_or_pipe(const char *path)
{
	struct stat status;

	return !strcmp(path, "/dev/stdout") || !strcmp(path, "/dev/stderr") ||
	       !strncmp(path, "/dev/fd/", strlen("/dev/fd/")) ||
	       (!lstat(path, &status) && (S_ISCHR(status.st_mode) || S_ISFIFO(status.st_mode)));
}

/*
 * Opens `path` for writing. If `fd` is not 0, the output goes there, and `path` only names it. A
 * device or pipe is accepted only if `is_user_path`: anyone who can write to the recording's folder
 * could plant one under a default name. Logs its failure. The destination must be closed in any
 * case.
 */
static int destination_open(struct destination *destination, const char *path, bool is_user_path,
			    int fd, const struct decode_format *format)
{
	bool is_standard = !strcmp(path, STANDARD_OUTPUT);
	bool is_folder = format->output == OUTPUT_FOLDER;
	int error = 0;

	*destination = (struct destination){ .name = is_standard ? "the output" : path,
					     .direct_fd = -1,
					     .can_select = !format->is_whole };
	if (!fd && is_standard) {
		fd = STDOUT_FILENO;
		if (is_folder || (format->output != OUTPUT_TEXT && isatty(fd)))
			return log_failure(-EINVAL, "the %s format is not text; give -o a %s",
					   format->name, is_folder ? "folder" : "file");
	} else if (!fd && is_user_path && !is_folder && is_device_or_pipe(path)) {
		fd = destination->direct_fd =
			open(path, O_WRONLY | O_APPEND | O_NOCTTY | O_CLOEXEC);
		error = fd < 0 ? -errno : 0;
	} else if (!fd) {
		error = atomic_file_open(&destination->file, path, is_folder);
		fd = destination->file.fd;
	}
	if (!error && !is_folder)
		error = output_stream_open(&destination->stream, fd,
					   format->output == OUTPUT_GZIP || ends_with(path, ".gz"));
	return error ? output_log_failure(destination->name, error, destination->can_select) : 0;
}

/*
 * Publishes the file, or removes it if `error` is set or a write has failed. Returns a failure to
 * write, which it logs, or else `error`.
 */
static int destination_close(struct destination *destination, int error)
{
	int write_error, publish_error;

	if (!destination->name)
		return error;
	write_error = output_stream_close(&destination->stream);
	publish_error = atomic_file_close(&destination->file, !error && !write_error);
	file_close(&destination->direct_fd);
	if (write_error || publish_error)
		return output_log_failure(destination->name, write_error ?: publish_error,
					  destination->can_select);
	return error;
}

/*
 * A default file goes into the input's folder, or into the current one. The caller frees the path.
 */
static char *choose_path(const struct decode_request *request)
{
	const char *input = request->input.path, *file_name = request->format->file_name;
	struct stat status;

	if (request->output_path)
		return memory_string(request->output_path);
	if (!file_name)
		return memory_string(STANDARD_OUTPUT);
	if (stat(input, &status) || !S_ISDIR(status.st_mode))
		return memory_string(file_name);
	return memory_printf("%s%s%s", input, ends_with(input, "/") ? "" : "/", file_name);
}

static void guard_output(struct input_guard *guard, const char *path)
{
	input_guard_add(guard, strcmp(path, STANDARD_OUTPUT) != 0 ? path : NULL);
}

/* Adds the request's outputs to the guard, and checks them. Logs its failure. */
static int guard_outputs(struct input_guard *guard, const struct decode_request *request,
			 const char *path)
{
	if (!request->output_fd)
		guard_output(guard, path);
	if (request->log_path)
		guard_output(guard, request->log_path);
	return input_guard_check(guard);
}

static int guard_other_input(const struct decode_request *request, const char *path)
{
	struct input_guard guard = { .input_path = request->other_input };
	int error = guard.input_path ? guard_outputs(&guard, request, path) : 0;

	input_guard_free(&guard);
	return error;
}

static bool selects_time(const struct selection *selection)
{
	return selection->from.kind || selection->to.kind || selection->min_duration_ns;
}

/* COLUMNS also serves where the output goes through a pipe to a terminal, as under watch(1). */
static size_t count_columns(const struct decode_request *request, int fd)
{
	long columns = strtol(getenv("COLUMNS") ?: "", NULL, 10);
	struct winsize window;

	if (columns > 0 && columns <= UINT16_MAX && !request->output_path)
		return (size_t)columns;
	return ioctl(fd, TIOCGWINSZ, &window) ? 0 : window.ws_col;
}

/*
 * Runs the format's view on `trace`, with the decoder's log open if the request has one. Returns
 * and logs as a view does.
 */
static int run_view(const struct decode_request *request, const struct trace *trace,
		    struct snapshot_list *snapshots, const struct destination *destination,
		    const struct input_guard *guard, char **contents)
{
	static const struct decode_format log_format = { .name = "log" };
	const struct decode_format *format = request->format;
	uint64_t begin_ns = view_begin_ns(trace);
	struct function_map match_cache = { 0 };
	struct selection selection = selection_anchor(&request->selection, begin_ns);
	struct view view = { .trace = trace,
			     .input_name = request->input_name,
			     .input = &request->input,
			     .snapshots = snapshots,
			     .selection = &selection,
			     .flow = request->flow,
			     .options = request->options,
			     .report = &request->report,
			     .out = destination->stream.file,
			     .columns = count_columns(request, destination->stream.fd),
			     .folder_fd = destination->file.fd,
			     .contents = contents };
	struct destination log = { 0 };
	int error = 0;

	if (request->log_path)
		error = destination_open(&log, request->log_path, true, 0, &log_format);
	if (error)
		return destination_close(&log, error);
	if (request->log)
		view.flow.log_file = request->log_path ? log.stream.file : stderr;
	selection.match_cache = &match_cache;
	view.ignores_pt = request->report.source == REPORT_FROM_PROBES;
	view.instructions_as_time = !begin_ns && view_pt_bytes(&view) &&
				    (format->needs_time || selects_time(&selection));
	if (view.instructions_as_time)
		log_info("the trace has no timestamps, so each instruction counts as a nanosecond");
	if (view_is_stepped(&view) && !format->notes_stepping)
		log_info(STEPPED_NOTICE);
	error = format->needs_pt    ? view_require_pt(&view) :
		format->needs_calls ? view_require_calls(&view) :
				      view_check_filters(&view);
	if (!error)
		error = format->view(&view) ?: input_guard_check(guard);
	/* With --slow-calls the filters meet other traces than this one, and the view warns. */
	if (!error && !request->report.slow_calls)
		selection_warn_if_unmatched(&selection, trace,
					    request->other_input ? "in AFTER, " : "");
	array_free(&match_cache);
	return destination_close(&log, error);
}

static int open_input(const struct decode_request *request, struct snapshot_list *snapshots,
		      struct trace **trace)
{
	if (request->format->reads_snapshots || request->report.slow_calls)
		input_list_snapshots(request->input.path, snapshots);
	return snapshots->count ? input_open_session(&request->input, trace) :
				  input_open(&request->input, trace);
}

static void log_written(const struct decode_format *format, const char *path, const char *contents)
{
	char *word = format->step_takes_file ? text_shell_word_copy(path) : NULL;

	log_info("wrote %s%s%s; %s%s%s", path, contents ? ": " : "", contents ?: "",
		 format->next_step, word ? " " : "", word ?: "");
	free(word);
}

int decode_run(const struct decode_request *request)
{
	const struct decode_format *format = request->format;
	char *path = choose_path(request), *contents = NULL;
	struct destination destination = { 0 };
	struct trace *trace = NULL;
	struct snapshot_list snapshots = { 0 };
	struct input_guard guard = { .input_path = request->input.path };
	int error = guard_other_input(request, path) ?: guard_outputs(&guard, request, path);

	if (!error && format->view)
		error = open_input(request, &snapshots, &trace) ?: input_guard_check(&guard);
	if (!error)
		error = destination_open(&destination, path, request->output_path,
					 request->output_fd, format);
	if (!error && !format->view)
		error = view_sideband(&request->input, &request->selection, destination.stream.file) ?:
				input_guard_check(&guard);
	else if (!error)
		error = run_view(request, trace, &snapshots, &destination, &guard, &contents);
	error = destination_close(&destination, error);
	if (!error && format->next_step && strcmp(path, STANDARD_OUTPUT) != 0)
		log_written(format, path, contents);
	trace_close(trace);
	array_free(&snapshots);
	input_guard_free(&guard);
	free(contents);
	free(path);
	return error;
}
