// SPDX-License-Identifier: BSD-2-Clause
/* The wording of the flow's messages, and the rules for how many are shown. */
#include "decode/flow/merge/diagnostics.h"

#include <inttypes.h>
#include <string.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/record/codec.h"
#include "common/text.h"
#include "decode/flow/merge/error_groups.h"

/* How many places are named for one cause of errors. */
#define MAX_ADDRESSES_SHOWN 3
#define MAX_IMAGES_SHOWN 10

#define PROGRESS_DELAY_NS (500 * NS_PER_MS)
#define PROGRESS_PERIOD_NS (100 * NS_PER_MS)

static const char mismatch_text[] =
	"the trace does not fit the code; the image may not be what ran";

/* diagnostics_reason_text() gets the texts that are missing here from elsewhere. */
static const char *const reason_texts[] = {
	[REASON_OVERWRITTEN] = "this CPU's buffer does not reach back so far",
	[REASON_OVERFLOW] = "overflow: the processor dropped packets",
	[REASON_STRAY_PACKET] = "a packet is out of place; the trace is damaged",
	[REASON_UNKNOWN_PACKET] = "an unknown or damaged packet; skipping to the next PSB",
	[REASON_NO_PSB] = "no PSB packet for 8 MiB; skipping to the next",
	[REASON_GUEST] = "a virtual machine ran",
	[REASON_UNKNOWN_THREAD] = "code ran whose thread cannot be told from its time",
	[REASON_NO_CODE] = "no code is known at this address",
	[REASON_MISSING_IMAGE] = "the image is missing",
	[REASON_UNSAVED_CODE] = "the code was made at run time, and not saved",
	[REASON_BAD_INSTRUCTION] = "invalid instruction; the image is not what ran",
	[REASON_MISMATCH] = mismatch_text,
	[REASON_EMPTY_RETURN_STACK] = mismatch_text,
	[REASON_CALL_NOT_DECODED] = "a return to a call that was not decoded",
	[REASON_ENDLESS_LOOP] =
		"the code loops for ever, but the trace goes on; the image is not what ran",
	[REASON_TOO_LONG] = "too many instructions between two PSB packets",
	[REASON_STOP_RANGE] = "tracing stopped at a stop range",
	[REASON_CUT_SHORT] = "the packets break off while code is running",
	[REASON_TRACE_ENDS] = "the trace ends while code is running",
	[REASON_NO_TNT] = "conditional branches were not traced (notnt)",
	[REASON_LIBIPT_INSTRUCTION] = "libipt cannot read this instruction",
};
_Static_assert(ARRAY_SIZE(reason_texts) == REASON_COUNT, "each reason needs its text");

/* The latest lines of a stream's debug log, up to about twice as many bytes as are wanted. */
typedef ARRAY(char) log_tail;

struct diagnostics {
	const struct flow_config *config;
	const struct flow_totals *totals;
	log_tail *tails; /* by stream */
	struct error_groups errors;
	uint64_t bytes_done, began_ns, next_progress_ns;
};

struct diagnostics *diagnostics_new(const struct flow_config *config,
				    const struct flow_totals *totals)
{
	const struct record_pt_config *cpu = &config->trace->pt_config;
	struct diagnostics *diagnostics = memory_new(struct diagnostics);

	diagnostics->config = config;
	diagnostics->totals = totals;
	diagnostics->tails = memory_zeroed(config->trace->streams.count, sizeof(log_tail));
	diagnostics->began_ns = clock_now_ns();
	diagnostics->next_progress_ns = diagnostics->began_ns + PROGRESS_DELAY_NS;
	if (config->is_cpu_unknown && !config->options.quiet)
		log_warning(
			"CPU %u/%u/%u is not a model that this iptbpf knows; decoding with the errata of the latest ones",
			cpu->family, cpu->model, cpu->stepping);
	return diagnostics;
}

void diagnostics_add_progress(struct diagnostics *diagnostics, uint64_t bytes)
{
	uint64_t now_ns = clock_now_ns(), total = diagnostics->totals->bytes;

	diagnostics->bytes_done += bytes;
	if (now_ns < diagnostics->next_progress_ns || !diagnostics->bytes_done)
		return;

	double done = (double)diagnostics->bytes_done / (double)total;
	double left_ns = (double)(now_ns - diagnostics->began_ns) * (1 - done) / done;

	log_status("decoding: %.0f%% of %s, %s left", 100 * done, text_size(total).text,
		   text_duration((uint64_t)left_ns).text);
	diagnostics->next_progress_ns = now_ns + PROGRESS_PERIOD_NS;
}

const char *diagnostics_reason_text(const struct decoded_run *decoded)
{
	if (decoded->reason == REASON_RECORDED_GAP)
		return record_gap_reason(decoded->gap_cause);
	if (decoded->reason == REASON_LIBIPT)
		return pt_errstr(decoded->libipt_error);
	return reason_texts[decoded->reason];
}

/* Keeps the whole lines among the last `limit` bytes. */
static void trim(log_tail *tail, size_t limit)
{
	if (tail->count <= limit)
		return;

	char *end = tail->items + tail->count;
	char *newline = memchr(end - limit - 1, '\n', limit + 1);

	tail->count = newline ? (size_t)(end - newline - 1) : 0;
	memmove(tail->items, end - tail->count, tail->count);
}

void diagnostics_add_log(struct diagnostics *diagnostics, const struct stream *stream,
			 const char *text, size_t size, bool is_first)
{
	const struct flow_options *options = &diagnostics->config->options;
	log_tail *tail = &diagnostics->tails[stream->index];

	if (!options->log_on_error_bytes) {
		fwrite(text, 1, size, options->log_file);
		return;
	}
	if (is_first)
		tail->count = 0;
	array_append(tail, text, size);
	if (tail->count / 2 > options->log_on_error_bytes)
		trim(tail, options->log_on_error_bytes);
}

/* When and where the error was met, but for its address. The caller frees the text. */
static char *locate(const struct event *error)
{
	struct short_text cpu = { "?" }, ids = { "?, tid ?" };

	if (error->cpu != EVENT_NO_CPU)
		snprintf(cpu.text, sizeof(cpu.text), "%u", error->cpu);
	if (error->thread)
		snprintf(ids.text, sizeof(ids.text), "%u, tid %u", error->thread->process->pid,
			 error->thread->tid);
	return memory_printf("%llu.%09llu, cpu %s, pid %s, %s offset 0x%" PRIx64,
			     error->time_ns / NS_PER_S, error->time_ns % NS_PER_S, cpu.text,
			     ids.text, error->gap_or_error->stream->name,
			     error->gap_or_error->offset);
}

/* Writes the lines that led to an error, and then the error. */
static void write_log(struct diagnostics *diagnostics, const struct event *error)
{
	const struct flow_options *options = &diagnostics->config->options;
	log_tail *tail = &diagnostics->tails[error->gap_or_error->stream->index];
	char *place = locate(error), printable[512];

	trim(tail, options->log_on_error_bytes);
	if (tail->count)
		fwrite(tail->items, 1, tail->count, options->log_file);
	tail->count = 0;
	fprintf(options->log_file, "trace error at %s, address 0x%" PRIx64 ": %s\n",
		text_printable(place, printable, sizeof(printable)), error->address,
		error->gap_or_error->reason);
	free(place);
}

/* What to do about code that is not there. It depends on the kind of input. */
static const char *remedy_for_missing_code(const struct trace *trace,
					   const struct decoded_run *decoded)
{
	const struct image *image = decoded->missing_image;
	bool is_kernel = image ? image->is_kernel : address_is_kernel(decoded->start.address);

	if (trace->input == INPUT_RAW)
		return "name the code that ran there with --elf or --raw";
	if (decoded->reason == REASON_UNSAVED_CODE)
		return "have its compiler write a jitdump, or use --pt=step, which saves such code";
	if (is_kernel && trace->input == INPUT_PERF_DATA)
		return "record with perf record --kcore, which saves the kernel's code";
	if (image && trace->input == INPUT_RECORDING)
		return "give a folder that holds the file with --symfs";
	if (image)
		return "give a copy of the traced machine's files with --symfs";
	return is_kernel ?
		       "the kernel's code there was not saved, so trace only user code" :
		       "its mapping was not recorded, so check for lost records, and record again";
}

static const char *remedy_for(const struct trace *trace, const struct decoded_run *decoded)
{
	enum flow_reason reason = decoded->reason;

	if (reason == REASON_NO_CODE || decoded->missing_image)
		return remedy_for_missing_code(trace, decoded);
	if (reason == REASON_LIBIPT || reason == REASON_LIBIPT_INSTRUCTION)
		return "leave out --engine=libipt";
	if (reason == REASON_NO_PSB || reason == REASON_TOO_LONG)
		return "record with a shorter PSB period";
	if (reason == REASON_STRAY_PACKET || reason == REASON_UNKNOWN_PACKET)
		return "--format=packets shows the packets around it";
	return trace->input == INPUT_RAW ?
		       "check the files and addresses of --elf and --raw, and give --cpu and --address-filter" :
		       "code that changes while it runs cannot be decoded, and --symfs must hold the very files that ran";
}

void diagnostics_add_error(struct diagnostics *diagnostics, const struct event *error,
			   const struct decoded_run *decoded)
{
	const struct flow_config *config = diagnostics->config;
	const struct code_view *view = &decoded->attribution.view;

	if (config->options.quiet)
		return;
	if (config->options.log_file)
		write_log(diagnostics, error);
	error_groups_add(&diagnostics->errors, error, remedy_for(config->trace, decoded),
			 decoded->missing_image,
			 error->address ? code_space(view, error->address) : NULL);
}

static void warn_of_place(const struct trace *trace, const struct error_place *place)
{
	uint64_t address = place->first.address;
	char *first = locate(&place->first), *where;

	if (place->key.image)
		where = memory_printf(" in %s", place->key.image->path);
	else if (place->space && space_find(place->space, address))
		where = memory_printf(" at 0x%" PRIx64 " (%s)", address,
				      trace_function_at(trace, place->space, address)->name);
	else
		where = address ? memory_printf(" at 0x%" PRIx64, address) : memory_string("");
	log_warning("  %s%s, first at %s", text_count(place->count).text, where, first);
	free(where);
	free(first);
}

/* One line for the cause and its remedy, and one for each of its most frequent places. */
static void warn_of_group(const struct trace *trace, const struct error_group *group)
{
	const struct error_place *place = group->places;
	bool has_images = place->key.image;
	uint64_t errors_left = group->count, places_left = HASH_COUNT(group->places);

	log_warning("%s trace error%s: %s; %s", text_count(group->count).text,
		    text_plural(group->count), group->reason, group->remedy);
	for (int i = 0; place && i < (has_images ? MAX_IMAGES_SHOWN : MAX_ADDRESSES_SHOWN);
	     i++, place = place->hh.next) {
		warn_of_place(trace, place);
		errors_left -= place->count;
		places_left--;
	}
	if (errors_left)
		log_warning("  %s %s %s%s more %s%s", text_count(errors_left).text,
			    has_images ? "in" : "at", group->is_full ? "over " : "",
			    text_count(places_left).text, has_images ? "image" : "place",
			    text_plural(places_left));
}

void diagnostics_finish(struct diagnostics *diagnostics)
{
	const struct flow_config *config = diagnostics->config;

	log_status_clear();
	if (config->options.log_file)
		fflush(config->options.log_file);
	error_groups_sort(&diagnostics->errors);
	array_for_each(group, &diagnostics->errors)
		warn_of_group(config->trace, group);
	if (diagnostics->errors.count && !config->options.log_file)
		log_warning(
			"--format=calls lists each trace error, and --log-on-error shows what led to it");
	for (size_t i = 0; i < config->trace->streams.count; i++)
		array_free(&diagnostics->tails[i]);
	free(diagnostics->tails);
	error_groups_free(&diagnostics->errors);
	free(diagnostics);
}
