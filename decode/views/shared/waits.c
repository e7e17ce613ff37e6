// SPDX-License-Identifier: BSD-2-Clause
/* Walks and describes waits. The model builds them from context switches and wakeups. */
#include "decode/views/shared/waits.h"

#include <fnmatch.h>
#include <string.h>
#include <sys/param.h>

#include "common/arch/architecture.h"
#include "decode/views/shared/phrase.h"

#define MAX_LISTED_FRAMES 16
#define WAIT_CLOCK_SKEW_NS 50000 /* the most by which an event may seem to lie inside a wait */

static void update_next_begin(struct wait_cursor *cursor)
{
	cursor->next_begin_ns = cursor->next == cursor->end ? TIME_NEVER : cursor->next->begin_ns;
}

struct wait_cursor wait_cursor_of(const struct trace *trace, const struct thread *thread)
{
	struct wait_cursor cursor = { 0 };

	if (thread->waits.count && trace->start.source != SOURCE_STEP) {
		cursor.next = thread->waits.items;
		cursor.end = cursor.next + thread->waits.count;
	}
	update_next_begin(&cursor);
	return cursor;
}

bool wait_clip(struct wait *wait, uint64_t from_ns, uint64_t to_ns)
{
	wait->begin_ns = MAX(wait->begin_ns, from_ns);
	wait->end_ns = MIN(wait->end_ns, to_ns);
	wait->runnable_ns = MIN(MAX(wait->runnable_ns, wait->begin_ns), wait->end_ns);
	return wait->begin_ns < wait->end_ns;
}

void wait_cursor_measure(struct wait_cursor *cursor, uint64_t from_ns, uint64_t to_ns,
			 uint64_t *runnable_ns, uint64_t *blocked_ns)
{
	for (; cursor->next != cursor->end && cursor->next->begin_ns < to_ns; cursor->next++) {
		struct wait part = *cursor->next;

		if (wait_clip(&part, from_ns, to_ns)) {
			*blocked_ns += part.runnable_ns - part.begin_ns;
			*runnable_ns += part.end_ns - part.runnable_ns;
		}
		if (cursor->next->end_ns > to_ns)
			break;
	}
	update_next_begin(cursor);
}

bool wait_cursor_next(struct wait_cursor *cursor, uint64_t from_ns, uint64_t to_ns,
		      struct wait *wait)
{
	from_ns = MAX(from_ns, cursor->returned_until_ns);
	while (cursor->next_begin_ns < to_ns) {
		uint64_t before_ns = to_ns - cursor->next->begin_ns;
		uint64_t after_ns = cursor->next->end_ns - MIN(cursor->next->end_ns, to_ns);

		/* The event at to_ns is only just inside the wait, so it came before the wait. */
		if (before_ns < MIN(after_ns, WAIT_CLOCK_SKEW_NS))
			return false;
		*wait = *cursor->next;
		if (after_ns >= WAIT_CLOCK_SKEW_NS) {
			cursor->returned_until_ns = to_ns;
			return wait_clip(wait, from_ns, to_ns);
		}
		cursor->next++;
		update_next_begin(cursor);
		if (wait_clip(wait, from_ns, to_ns))
			return true;
	}
	return false;
}

uint64_t waits_lost_ns(const struct trace *trace, const struct selection *selection)
{
	uint64_t lost_ns = 0;

	array_for_each(loss, &trace->switch_losses) {
		uint64_t begin_ns = loss->begin_ns, end_ns = MIN(loss->end_ns, trace->end_ns);

		if (begin_ns < end_ns && selection_clip(selection, &begin_ns, &end_ns))
			lost_ns += end_ns - begin_ns;
	}
	return lost_ns;
}

static bool matches_any(const char *name, const char *const *patterns)
{
	for (; *patterns; patterns++)
		if (!fnmatch(*patterns, name, 0))
			return true;
	return false;
}

/* Skips the frames inside __schedule, which belong to the tracer that took the stack. */
static size_t first_kernel_frame(const struct trace *trace, const struct sample *stack)
{
	for (size_t i = 0; i < stack->kernel_frame_count; i++)
		if (!strcmp(trace_sample_function(trace, stack, i)->name, "__schedule"))
			return i;
	return 0;
}

/*
 * Finds the innermost kernel function that tells what the thread waited for, like ps(1)'s WCHAN.
 * Those that every wait passes through tell nothing. Of the names that begin with two underscores,
 * only system calls (__x64_sys_*, __ia32_sys_*) are wanted.
 */
static const char *find_channel(const struct trace *trace, const struct sample *stack, size_t first)
{
	static const char *const generic_functions[] = {
		"*schedule*",	     "*bpf_*",	   "__[!xi]*", "futex_do_wait",
		"futex_wait_queue*", "wait_woken", NULL
	};

	for (size_t i = first; i < stack->kernel_frame_count; i++) {
		const struct function *function = trace_sample_function(trace, stack, i);

		if (function->symbol && !matches_any(function->name, generic_functions))
			return function->name;
	}
	return NULL;
}

/* Names the frames from `first` up to `end`, for the caller to free; NULL if there are none. */
static char *join_frames(const struct trace *trace, const struct sample *stack, size_t first,
			 size_t end)
{
	char *text = NULL;

	for (size_t i = first; i < end && i < first + MAX_LISTED_FRAMES; i++)
		text = phrase_append(text, " < ", trace_sample_function(trace, stack, i)->name);
	return end > first + MAX_LISTED_FRAMES ? phrase_append(text, " < ", "...") : text;
}

static char *describe_entry(const struct trace *trace, const struct sample *stack)
{
	if (stack->activity == ACTIVITY_SYSTEM_CALL)
		return memory_string(system_call_name(architecture_of_name(trace->architecture),
						      stack->system_call)
					     .text);
	return stack->activity == ACTIVITY_PAGE_FAULT ? memory_string("a page fault") : NULL;
}

static char *describe_thread(const struct thread *thread)
{
	return thread ? memory_printf("%s (tid %u)", thread->name, thread->tid) : NULL;
}

char *wait_describe_waker(const struct wait *wait)
{
	static const char *const devices[] = { [DEVICE_TIMER] = "a timer",
					       [DEVICE_DISK] = "the disk",
					       [DEVICE_NETWORK] = "the network",
					       [DEVICE_INTERRUPT] = "an interrupt" };

	if (wait->device)
		return memory_string(devices[wait->device]);
	return describe_thread(wait->waker);
}

struct wait_words wait_describe(const struct trace *trace, const struct wait *wait)
{
	struct wait_words words = { .verb = wait->state == LEAVE_STOPPED ? "stopped" : "blocked" };
	const struct sample *stack = wait->stack;

	words.waker = wait_describe_waker(wait);
	if (stack) {
		size_t first = first_kernel_frame(trace, stack),
		       first_user = stack->kernel_frame_count;

		words.holder = describe_thread(wait->holder);
		words.channel = stack->lock ?: find_channel(trace, stack, first);
		words.entry = describe_entry(trace, stack);
		words.file = stack->file;
		words.kernel_stack = join_frames(trace, stack, first, first_user);
		words.user_stack = join_frames(trace, stack, first_user, stack->frame_count);
	}
	return words;
}

char *wait_stack_text(const struct trace *trace, const struct sample *stack, bool kernel)
{
	size_t first_user = stack->kernel_frame_count;

	return kernel ? join_frames(trace, stack, 0, first_user) :
			join_frames(trace, stack, first_user, stack->frame_count);
}

void wait_words_free(struct wait_words *words)
{
	free(words->entry);
	free(words->waker);
	free(words->holder);
	free(words->kernel_stack);
	free(words->user_stack);
}
