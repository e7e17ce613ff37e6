// SPDX-License-Identifier: BSD-2-Clause
/* The options' help and their parsers, one for each part of `struct session_options`. */
#include "loader/commands/recording_options.h"

#include <limits.h>
#include <signal.h>
#include <string.h>
#include <strings.h>

#include "common/arguments.h"
#include "loader/ctl/ctl_socket.h"
#include "loader/trigger/capture.h"

#define DEFAULT_SAMPLE_HZ 999
#define MAX_SAMPLE_HZ 25000
#define DEFAULT_DEPTH 127
#define DEFAULT_SNAPSHOTS 10
#define DEFAULT_MAX_PT_BYTES (4ULL << 30)
#define DEFAULT_HISTORY_BYTES (16ULL << 20)
#define LEAST_HISTORY_BYTES (256ULL << 10)
#define MAX_MEMORY_OPTION_BYTES (2ULL << 30)
#define DEFAULT_CHUNK_COUNT 16
#define DEFAULT_CHUNK_ORDER 2

/* parse_option takes KEY_NO_DECODE to KEY_SNAPSHOTS as the range of its own long options. */
enum {
	KEY_NO_DECODE = 0x100,
	KEY_WITH_CHILDREN,
	KEY_COMMAND_LINES,
	KEY_PIN,
	KEY_RING_SIZE,
	KEY_STACKS,
	KEY_DEPTH,
	KEY_NO_WAIT_STACKS,
	KEY_KERNEL,
	KEY_PT,
	KEY_MODE,
	KEY_CONFIG,
	KEY_FILTER,
	KEY_FUNCTION,
	KEY_COUNT,
	KEY_CIRCULAR,
	KEY_BUFFER_SIZE,
	KEY_NUM_CHUNKS,
	KEY_CHUNK_ORDER,
	KEY_BUFFER_LIMIT,
	KEY_MAX_SIZE,
	KEY_HISTORY_SIZE,
	KEY_CALLS,
	KEY_OVERHEAD,
	KEY_TRIGGER,
	KEY_UNTIL,
	KEY_SLOWER_THAN,
	KEY_STUCK_AFTER,
	KEY_CAPTURE,
	KEY_KEEP,
	KEY_TRIGGER_SIGNAL,
	KEY_SNAPSHOTS,
	KEY_CGROUP,
};

static const struct argp_option options[] = {
	{ "with-children", KEY_WITH_CHILDREN, NULL, 0,
	  "With -p, also trace the descendants that exist already", 1 },

	{ NULL, 0, NULL, 0, "Output:", 2 },
	{ "output", 'o', "DIR", 0,
	  "Record into DIR (default " RECORDING_DEFAULT_DIR
	  "); an earlier recording becomes DIR.old",
	  0 },
	{ "no-decode", KEY_NO_DECODE, NULL, 0, "Write no timeline; 'iptbpf decode' can do it later",
	  0 },
	{ "command-lines", KEY_COMMAND_LINES, NULL, 0,
	  "Keep the processes' command lines, which may hold secrets", 0 },
	{ "pin", KEY_PIN, "DIR", 0, "Pin the BPF maps in DIR while recording", 0 },

	{ NULL, 0, NULL, 0, "Stack samples:", 3 },
	{ "frequency", 'F', "HZ", 0, "Samples a second (default 999; 0 for none)", 0 },
	{ "stacks", KEY_STACKS, "HOW", 0,
	  "auto, fp or dwarf: by whatever gives whole stacks (default), frame pointers or unwind tables",
	  0 },
	{ "no-wait-stacks", KEY_NO_WAIT_STACKS, NULL, 0,
	  "Time waits, but take no stack for them or their wakers", 0 },
	{ "depth", KEY_DEPTH, "N", 0, "Keep at most N frames (default 127, at most 255)", 0 },
	{ "kernel", KEY_KERNEL, NULL, 0, "Include the kernel, in samples and in PT", 0 },

	{ NULL, 0, NULL, 0, "Calls without Processor Trace:", 4 },
	{ "calls", KEY_CALLS, "LIST", 0,
	  "Time every call of these functions (names, globs, @LIBRARY) with uprobes; auto chooses them from the samples",
	  0 },
	{ "overhead", KEY_OVERHEAD, "PERCENT", 0,
	  "What probes may cost the target (default 5 for --calls; 100 for no limit)", 0 },

	{ NULL, 0, NULL, 0, "Processor Trace:", 4 },
	{ "pt", KEY_PT, "USE", 0,
	  "auto, on, off or step: if there is any (default), or fail, or never, or by ptrace, slowly",
	  0 },
	{ "mode", KEY_MODE, "MODE", 0,
	  "cpu or thread: what has a buffer of its own (default cpu; thread with -t)", 0 },
	{ "config", KEY_CONFIG, "ITEMS", 0,
	  "PT settings as perf or insntrace spell them, such as cyc,psb_period=0", 0 },
	{ "filter", KEY_FILTER, "WHAT", 0,
	  "Trace only FUNCTION[@FILE], LIBRARY, BEGIN-END[@FILE] or START/SIZE", 0 },
	{ "function", KEY_FUNCTION, "NAME", 0,
	  "Step, or show on the timeline, only the calls of this function", 0 },
	{ "count", KEY_COUNT, "N", 0, "End after stepping N calls of the --function", 0 },

	{ NULL, 0, NULL, 0, "Buffers:", 5 },
	{ "circular", KEY_CIRCULAR, NULL, 0,
	  "Keep only the newest data; write it at the end, and on SIGUSR2 or 'ctl dump'", 0 },
	{ "buffer-size", KEY_BUFFER_SIZE, "SIZE", 0, "Size of each PT buffer", 0 },
	{ "num-chunks", KEY_NUM_CHUNKS, "N", 0, "The same, as N chunks (default 16)", 0 },
	{ "chunk-order", KEY_CHUNK_ORDER, "N", 0, "... of 2^N pages each (default 2)", 0 },
	{ "buffer-limit", KEY_BUFFER_LIMIT, "SIZE", 0, "Limit for all PT buffers together", 0 },
	{ "max-size", KEY_MAX_SIZE, "SIZE", 0, "Stop PT once this much is written (default 4G)",
	  0 },
	{ "history-size", KEY_HISTORY_SIZE, "SIZE", 0,
	  "Memory for a circular session's samples and scheduling (default 16M)", 0 },
	{ "ring-size", KEY_RING_SIZE, "SIZE", 0,
	  "Size of the BPF ring (default 2M a CPU, at least 8M); the mapping rings grow with it",
	  0 },

	{ NULL, 0, NULL, 0, "Triggers, which imply --circular:", 6 },
	{ "trigger", KEY_TRIGGER, "SPEC", 0,
	  "Take a snapshot when this is called: NAME[@LIB], a glob, MODULE+0xADDRESS or usdt:PROVIDER:NAME; may be repeated",
	  0 },
	{ "until", KEY_UNTIL, "SPEC", 0,
	  "Time the span from the --trigger before this option to here, on the same thread", 0 },
	{ "slower-than", KEY_SLOWER_THAN, "TIME", 0,
	  "... or rather when a call of it takes longer than TIME", 0 },
	{ "stuck-after", KEY_STUCK_AFTER, "TIME", 0,
	  "... and of a call that still runs after TIME (default 1s, or 10 times --slower-than)",
	  0 },
	{ "capture", KEY_CAPTURE, "LIST", 0,
	  "Keep these values of the call: arg1 to arg6 and return, each also with :string, :int or :hex",
	  0 },
	{ "trigger-signal", KEY_TRIGGER_SIGNAL, "SIGNALS", 0,
	  "Take a snapshot on these signals, such as SEGV,ABRT", 0 },
	{ "snapshots", KEY_SNAPSHOTS, "N", 0, "Keep N hits (default 10)", 0 },
	{ "keep", KEY_KEEP, "WHICH", 0,
	  "first or slowest: end after those N (default), or run on and keep the N slowest calls",
	  0 },
	{ 0 },
};

/* The number of "SEGV", "sigsegv" or "11"; 0 if there is no such signal. */
static int signal_named(const char *name)
{
	uint64_t number;

	if (!parse_number(name, &number))
		return number < NSIG ? (int)number : 0;
	if (!strncasecmp(name, "SIG", 3))
		name += 3;
	for (int signal = 1; signal < SIGRTMIN; signal++)
		if (sigabbrev_np(signal) && !strcasecmp(name, sigabbrev_np(signal)))
			return signal;
	return 0;
}

static error_t parse_signals(char *text, uint64_t *signals)
{
	char *rest, *name = strtok_r(text, ", ", &rest);

	do {
		int signal = name ? signal_named(name) : 0;

		if (!signal)
			return argument_error(
				"there is no signal '%s'; give --trigger-signal names such as SEGV,ABRT",
				name ? name : "");
		*signals |= 1ULL << (signal - 1);
	} while ((name = strtok_r(NULL, ", ", &rest)));
	return 0;
}

static error_t parse_small_number(const char *option, const char *text, uint32_t least,
				  uint32_t most, uint32_t *value)
{
	uint64_t wide = 0;
	error_t error = argument_number(option, text, least, most, &wide);

	*value = (uint32_t)wide;
	return error;
}

static error_t parse_memory_size(const char *option, const char *text, uint64_t least,
				 uint64_t *bytes)
{
	error_t error = argument_size(option, text, bytes);

	if (!error && (*bytes < least || *bytes > MAX_MEMORY_OPTION_BYTES))
		return argument_error("%s cannot be '%s'; give a size from %lluK to 2G", option,
				      text, (unsigned long long)least >> 10);
	return error;
}

/* Drops trailing slashes, since ".old" is appended to the name of an earlier recording. */
static error_t parse_output_path(char *path, const char **result)
{
	for (size_t length = strlen(path); length > 1 && path[length - 1] == '/';)
		path[--length] = '\0';
	*result = path;
	return *path ? 0 : argument_error("-o cannot be empty; name a folder");
}

static error_t parse_overhead(const char *text, double *fraction)
{
	char *end;

	*fraction = strtod(text, &end) / 100;
	end += strspn(end, " ");
	if (*fraction > 0 && *fraction <= 1 && !end[*end == '%'])
		return 0;
	return argument_error(
		"--overhead cannot be '%s'; give a percentage above 0 and up to 100, such as 5 or 0.5",
		text);
}

static error_t parse_trigger_option(int key, char *text, struct recording_arguments *arguments)
{
	struct trigger_options *trigger = &arguments->session.sideband.trigger;
	struct failure failure;

	switch (key) {
	case KEY_TRIGGER:
	case KEY_UNTIL:
		return trigger_options_add(trigger, text, key == KEY_UNTIL, &failure) ?
			       failure_log(&failure, EINVAL) :
			       0;
	case KEY_SLOWER_THAN:
		if (argument_duration("--slower-than", text, &trigger->slower_than_ns))
			return EINVAL;
		/* 0 would mean firing on entry, but the user asks for every call that returns. */
		trigger->slower_than_ns += !trigger->slower_than_ns;
		return 0;
	case KEY_TRIGGER_SIGNAL:
		return parse_signals(text, &trigger->signals);
	case KEY_SNAPSHOTS:
		arguments->has_snapshots = true;
		return argument_number("--snapshots", text, 1, INT_MAX, &trigger->snapshots);
	case KEY_STUCK_AFTER:
		if (argument_duration("--stuck-after", text, &trigger->stuck_after_ns))
			return EINVAL;
		return trigger->stuck_after_ns ?
			       0 :
			       argument_error(
				       "--stuck-after cannot be 0; give a time such as 500ms");
	case KEY_CAPTURE:
		return capture_parse(text, &trigger->capture, &failure) ?
			       failure_log(&failure, EINVAL) :
			       0;
	case KEY_OVERHEAD:
		return parse_overhead(text, &trigger->overhead);
	case KEY_KEEP:
		arguments->has_keep = true;
		return argument_choice("--keep", text,
				       (const char *const[]){ "first", "slowest", NULL },
				       &trigger->keep);
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static error_t parse_sideband_option(int key, char *text, struct recording_arguments *arguments)
{
	struct sideband_options *sideband = &arguments->session.sideband;
	struct failure failure;

	switch (key) {
	case 'F':
		return parse_small_number("-F", text, 0, MAX_SAMPLE_HZ, &sideband->sample_hz);
	case KEY_DEPTH:
		return parse_small_number("--depth", text, 1, RECORD_MAX_FRAMES, &sideband->depth);
	case KEY_STACKS:
		return argument_choice("--stacks", text,
				       (const char *const[]){ "auto", "fp", "dwarf", NULL },
				       &sideband->stacks);
	case KEY_NO_WAIT_STACKS:
		sideband->wait_stacks = false;
		return 0;
	case KEY_COMMAND_LINES:
		sideband->command_lines = true;
		return 0;
	case KEY_CALLS:
		return calls_options_parse(text, &sideband->calls, &failure) ?
			       failure_log(&failure, EINVAL) :
			       0;
	case KEY_PIN:
		sideband->pin_path = text;
		return 0;
	case KEY_RING_SIZE:
		return parse_memory_size("--ring-size", text, PAGE_BYTES, &sideband->ring_bytes);
	default:
		return parse_trigger_option(key, text, arguments);
	}
}

static error_t parse_source_option(int key, char *text, struct recording_arguments *arguments)
{
	struct source_options *source = &arguments->session.source;
	unsigned int per_thread = 0;

	switch (key) {
	case KEY_MODE:
		if (argument_choice("--mode", text, (const char *const[]){ "cpu", "thread", NULL },
				    &per_thread))
			return EINVAL;
		source->kind = per_thread ? SOURCE_THREAD : SOURCE_CPU;
		arguments->has_mode = true;
		return 0;
	case KEY_KERNEL:
		source->kernel = true;
		return 0;
	case KEY_CONFIG:
		array_push(&source->config, text);
		return 0;
	case KEY_FILTER:
		array_push(&source->filters, text);
		return 0;
	case KEY_FUNCTION:
		source->function = text;
		return 0;
	case KEY_COUNT:
		return argument_number("--count", text, 1, INT_MAX, &source->function_calls);
	case KEY_CIRCULAR:
		source->circular = true;
		return 0;
	case KEY_BUFFER_SIZE:
		return argument_size("--buffer-size", text, &source->buffer_bytes);
	case KEY_NUM_CHUNKS:
		arguments->has_chunks = true;
		return argument_number("--num-chunks", text, 1, 1 << 20, &arguments->chunk_count);
	case KEY_CHUNK_ORDER:
		arguments->has_chunks = true;
		return argument_number("--chunk-order", text, 0, 18, &arguments->chunk_order);
	case KEY_BUFFER_LIMIT:
		return argument_size("--buffer-limit", text, &source->buffer_limit_bytes);
	default:
		return parse_sideband_option(key, text, arguments);
	}
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
	struct recording_arguments *arguments = state->input;
	struct session_options *session = &arguments->session;

	arguments->any |=
		key == 'o' || key == 'F' || (key >= KEY_NO_DECODE && key <= KEY_SNAPSHOTS);
	switch (key) {
	case 'o':
		return parse_output_path(text, &session->output.path);
	case KEY_NO_DECODE:
		session->decode = false;
		return 0;
	case KEY_WITH_CHILDREN:
		session->with_children = true;
		return 0;
	case KEY_PT:
		return argument_choice("--pt", text,
				       (const char *const[]){ "auto", "on", "off", "step", NULL },
				       &session->pt);
	case KEY_MAX_SIZE:
		return argument_size("--max-size", text, &session->max_pt_bytes);
	case KEY_HISTORY_SIZE:
		return parse_memory_size("--history-size", text, LEAST_HISTORY_BYTES,
					 &session->output.history_bytes);
	default:
		return parse_source_option(key, text, arguments);
	}
}

const struct argp recording_argp = { .options = options, .parser = parse_option };

static error_t parse_cpu_selection(int key, char *text, struct argp_state *state)
{
	struct recording_arguments *arguments = state->input;

	if (key != 'C' && key != KEY_CGROUP)
		return ARGP_ERR_UNKNOWN;
	arguments->any = true;
	if (key == 'C')
		return argument_ids("-C", text, &arguments->session.source.cpus);
	arguments->session.source.cgroup = text;
	return 0;
}

static const struct argp_option cpu_selection_options[] = {
	{ "cpus", 'C', "CPUS", 0, "Trace only these CPUs, such as 0-3,8", 1 },
	{ "cgroup", KEY_CGROUP, "PATH", 0, "Trace only this cgroup and those below it", 1 },
	{ 0 },
};

const struct argp cpu_selection_argp = { .options = cpu_selection_options,
					 .parser = parse_cpu_selection };

error_t recording_arguments_name(const char *text, const char **name)
{
	static const char allowed[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-";

	*name = text;
	if (*text && strlen(text) < CTL_NAME_BYTES && !text[strspn(text, allowed)])
		return 0;
	return argument_error(
		"--name cannot be '%s'; use up to %d letters, digits, '.', '_' and '-'", text,
		CTL_NAME_BYTES - 1);
}

void recording_arguments_init(struct recording_arguments *arguments)
{
	*arguments = (struct recording_arguments){
		.session = {
			.max_pt_bytes = DEFAULT_MAX_PT_BYTES,
			.ready_fd = -1,
			.decode = true,
			.source.kind = SOURCE_CPU,
			.sideband = { .sample_hz = DEFAULT_SAMPLE_HZ, .depth = DEFAULT_DEPTH,
				      .wait_stacks = true,
				      .trigger.snapshots = DEFAULT_SNAPSHOTS },
			.output = { RECORDING_DEFAULT_DIR, user_of_invocation(), DEFAULT_HISTORY_BYTES },
		},
		.chunk_count = DEFAULT_CHUNK_COUNT,
		.chunk_order = DEFAULT_CHUNK_ORDER,
	};
}

void recording_arguments_free(struct recording_arguments *arguments)
{
	struct source_options *source = &arguments->session.source;

	id_list_free(&source->cpus);
	id_list_free(&source->pids);
	id_list_free(&source->tids);
	array_free(&source->config);
	array_free(&source->filters);
	calls_options_free(&arguments->session.sideband.calls);
}
