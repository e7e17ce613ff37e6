// SPDX-License-Identifier: BSD-2-Clause
/*
 * Puts a sample's stack together. The kernel's frames come from the call chain. The user's come
 * from the same chain, from a deferred one, from the CPU's record of open calls (LBR), or from a
 * copy of the stack, which the builder unwinds.
 */
#include "decode/input/perf/samples.h"

#include <sys/param.h>

#include "common/log.h"
#include "common/text.h"

/* Both are new in Linux 6.19. */
#define RECORD_CALLCHAIN_DEFERRED 22
#define CONTEXT_USER_DEFERRED ((uint64_t)-640)

#define UNKNOWN_ADDRESS 0 /* no code is mapped there */

/* The frames of one privilege level, innermost first. */
struct frame_list {
	uint64_t items[RECORD_MAX_FRAMES];
	size_t count;
};

struct chain {
	struct frame_list kernel, user;
	bool is_deferred;
	uint64_t cookie;
};

void perf_samples_open(struct perf_samples *samples, const struct perf_file *file)
{
	const char *machine = perf_file_text(file, PERF_FEATURE_ARCH);

	*samples = (struct perf_samples){ .architecture = *machine ? architecture_of_name(machine) :
								     &architecture_amd64 };
	event_table_open(&samples->events, file);
}

void perf_samples_close(struct perf_samples *samples)
{
	event_table_close(&samples->events);
	array_free(&samples->deferred);
}

static unsigned int mode_of(const struct perf_record *record)
{
	return record->misc & PERF_RECORD_MISC_CPUMODE_MASK;
}

void perf_samples_survey(struct perf_samples *samples, struct perf_record *record)
{
	struct perf_sample sample;
	uint64_t period;

	event_table_name_from_record(&samples->events, record);
	samples->throttles += record->type == PERF_RECORD_THROTTLE;
	if (record->type == RECORD_CALLCHAIN_DEFERRED) {
		uint64_t cookie = cursor_u64(&record->body), count = cursor_u64(&record->body);

		array_push(&samples->deferred,
			   (struct deferred_chain){
				   cookie, record->tid,
				   cursor_take(&record->body,
					       MIN(count, UINT16_MAX) * sizeof(count)) });
	} else if (record->type == PERF_RECORD_SAMPLE && !record->has_unknown_id) {
		perf_sample_read(record, &sample);
		event_table_count(&samples->events, record, &sample, &period);
		samples->has_kernel_frames |= mode_of(record) == PERF_RECORD_MISC_KERNEL;
	}
}

static int compare_deferred(const void *left, const void *right)
{
	const struct deferred_chain *a = left, *b = right;

	return COMPARE(a->cookie, b->cookie) ?: COMPARE(a->tid, b->tid);
}

int perf_samples_choose(struct perf_samples *samples, const char *wanted,
			const struct perf_event_attr *pt)
{
	array_sort(&samples->deferred, compare_deferred);
	return event_table_choose(&samples->events, wanted, pt);
}

static void add_frame(struct frame_list *list, uint64_t address)
{
	if (list->count < ARRAY_SIZE(list->items))
		list->items[list->count++] = address;
}

/* The highest values are no addresses, but say whose frames follow. */
static void read_chain(struct byte_cursor words, uint64_t context, struct chain *chain)
{
	while (words.left) {
		uint64_t word = cursor_u64(&words);

		if (word == CONTEXT_USER_DEFERRED) {
			chain->is_deferred = true;
			chain->cookie = cursor_u64(&words);
		} else if (word >= PERF_CONTEXT_MAX) {
			context = word;
		} else if (context == PERF_CONTEXT_KERNEL) {
			add_frame(&chain->kernel, perf_kernel_address(word));
		} else if (context == PERF_CONTEXT_USER) {
			/* A stray word on the user's stack must not get the name of kernel code. */
			add_frame(&chain->user, address_is_kernel(word) ? UNKNOWN_ADDRESS : word);
		}
	}
}

static void add_deferred(const struct perf_samples *samples, uint32_t tid, struct chain *chain)
{
	const struct deferred_chain key = { .cookie = chain->cookie, .tid = tid }, *found = NULL;

	if (samples->deferred.count)
		found = bsearch(&key, samples->deferred.items, samples->deferred.count, sizeof(key),
				compare_deferred);
	if (found)
		read_chain(found->chain, PERF_CONTEXT_USER, chain);
}

/* Keeps only the IP of the user's chain. Without one, the innermost call's target stands in. */
static void add_calls(struct byte_cursor calls, struct frame_list *user)
{
	user->count = MIN(user->count, 1);
	while (calls.left) {
		struct byte_cursor call = cursor_take(&calls, sizeof(struct perf_branch_entry));
		uint64_t from = cursor_u64(&call), to = cursor_u64(&call);

		if (!from || address_is_kernel(from))
			continue;
		if (!user->count)
			add_frame(user, to);
		/* A return address is looked up one byte back. */
		add_frame(user, from + 1);
	}
}

/* A precise event's IP is better than its chain's, and the chain may lack the IP's whole level. */
static void set_ip(struct chain *chain, const struct perf_record *from)
{
	bool in_kernel = mode_of(from) == PERF_RECORD_MISC_KERNEL ||
			 (mode_of(from) != PERF_RECORD_MISC_USER && address_is_kernel(from->ip));
	struct frame_list *list = in_kernel ? &chain->kernel : &chain->user;

	if (!from->ip && (chain->kernel.count || chain->user.count))
		return;
	if (!in_kernel)
		chain->kernel.count = 0;
	list->items[0] = in_kernel ? perf_kernel_address(from->ip) : from->ip;
	list->count = MAX(list->count, 1);
}

/* Whether the chain is all of the stack of a task that has no user mode, such as the idle one. */
static bool is_of_kernel_thread(const struct perf_event_attr *attr,
				const struct perf_sample *sample, const struct chain *chain)
{
	size_t most = attr->sample_max_stack ?: PERF_MAX_STACK_DEPTH;
	bool has_dump = attr->sample_type & PERF_SAMPLE_STACK_USER;

	return chain->kernel.count > 1 && !chain->user.count && !chain->is_deferred &&
	       chain->kernel.count < most &&
	       (has_dump ? !sample->abi : !attr->exclude_callchain_user);
}

/* Fills in the chain and any dump, and says what the builder has yet to do. */
static enum user_frames read_stack(struct perf_samples *samples, const struct perf_record *from,
				   const struct perf_sample *sample, struct chain *chain,
				   struct stack_dump *dump)
{
	unsigned int mode = mode_of(from);

	if (mode == PERF_RECORD_MISC_GUEST_KERNEL || mode == PERF_RECORD_MISC_GUEST_USER ||
	    mode == PERF_RECORD_MISC_HYPERVISOR) {
		samples->in_guests++;
		add_frame(&chain->user, UNKNOWN_ADDRESS);
		return USER_FRAMES_FINAL;
	}
	read_chain(sample->chain, PERF_CONTEXT_USER, chain);
	if (chain->is_deferred)
		add_deferred(samples, from->tid, chain);
	set_ip(chain, from);
	if (samples->architecture &&
	    perf_sample_dump(from->attr, sample, samples->architecture, dump)) {
		chain->user.count = !chain->kernel.count;
		return USER_FRAMES_TO_UNWIND;
	}
	if (sample->calls.left) {
		add_calls(sample->calls, &chain->user);
		return USER_FRAMES_BY_BRANCHES;
	}
	samples->not_unwound += sample->abi != PERF_SAMPLE_REGS_ABI_NONE;
	return sample->chain.left && chain->user.count ? USER_FRAMES_BY_POINTERS :
							 USER_FRAMES_FINAL;
}

void perf_samples_put(struct perf_samples *samples, struct input *input, struct perf_record *from,
		      struct record *record)
{
	struct sample_details details;
	struct perf_sample sample;
	struct chain chain;

	samples->of_no_event += from->has_unknown_id;
	if (from->has_unknown_id)
		return;
	perf_sample_read(from, &sample);
	if (from->body.overran ||
	    !event_table_count(&samples->events, from, &sample, &details.period))
		return;
	chain.kernel.count = chain.user.count = 0;
	chain.is_deferred = false;
	details.user_frames = read_stack(samples, from, &sample, &chain, &details.dump);
	record->kind = RECORD_SAMPLE;
	/* A task at its very end has no ids, and must not pass for the idle one. */
	if (from->tid == PERF_NO_ID)
		record->pid = record->tid = from->pid;
	record->sample.end =
		is_of_kernel_thread(from->attr, &sample, &chain) ? STACK_WHOLE : STACK_NO_RULE;
	for (size_t i = 0; i < chain.user.count; i++)
		add_frame(&chain.kernel, chain.user.items[i]);
	record->sample.frames = chain.kernel.items;
	record->sample.frame_count = (uint32_t)chain.kernel.count;
	input_put_event_sample(input, record, &details);
	record->sample.frames = NULL;
}

static void warn_if_empty(const struct perf_samples *samples)
{
	const struct perf_file *file = samples->events.file;
	bool has_others = false;

	array_for_each(event, &samples->events) {
		if (event->is_chosen && event->totals.samples)
			return;
		has_others |= event->totals.samples != 0;
	}
	if (has_others)
		log_warning("%s has no samples of that event; choose another with --event",
			    file->path);
	else if (file->is_of_counts)
		log_warning(
			"%s is from perf stat, and has no samples; read it with perf stat report",
			file->path);
	else if (file->is_in_folder && file->parts.count == 1)
		log_warning(
			"%s has no samples; if it is from perf record --threads, name its whole folder",
			file->path);
	else
		log_warning("%s has no samples; record for longer, or raise perf's -F", file->path);
}

void perf_samples_finish(const struct perf_samples *samples, struct input *input,
			 bool may_lack_samples)
{
	const char *path = samples->events.file->path;

	if (!input->builder)
		return;
	event_table_put(&samples->events, input->builder);
	if (!may_lack_samples)
		warn_if_empty(samples);
	if (samples->of_no_event)
		log_warning(
			"%s has %s sample%s of an event that it does not describe; leaving that out",
			path, text_count(samples->of_no_event).text,
			text_plural(samples->of_no_event));
	if (samples->in_guests)
		log_warning(
			"%s has %s sample%s of a guest or hypervisor, shown as [unknown]; perf kvm report names a guest's code",
			path, text_count(samples->in_guests).text, text_plural(samples->in_guests));
	if (samples->not_unwound)
		log_warning(
			"%s has %s stack dump%s that iptbpf cannot unwind, since it needs the registers of x86-64 or arm64 code; record with --call-graph fp",
			path, text_count(samples->not_unwound).text,
			text_plural(samples->not_unwound));
	if (samples->throttles)
		log_warning(
			"the kernel throttled the sampling of %s %s time%s, so its totals are too low; lower perf's -F",
			path, text_count(samples->throttles).text, text_plural(samples->throttles));
}
