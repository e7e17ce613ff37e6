// SPDX-License-Identifier: BSD-2-Clause
/* The buffer of a listing, and its fast number formatting. */
#include "decode/views/listing/listing.h"

#include <inttypes.h>

#include "common/clock.h"
#include "common/text.h"

#define FLUSH_BYTES 65536

static char three_digits[1000][4]; /* "000" to "999" */

static void put_three_digits(char *at, uint32_t value)
{
	memcpy(at, three_digits[value], 3);
}

void listing_open(struct listing *listing, const struct view *view, const char *more)
{
	*listing = (struct listing){ .view = view };
	for (unsigned int i = 0; i < ARRAY_SIZE(three_digits); i++)
		snprintf(three_digits[i], sizeof(three_digits[i]), "%03u", i);
	if (view_is_stepped(view))
		fputs("# " STEPPED_NOTICE "\n", view->out);
	fprintf(view->out, LISTING_HEADING "%s\n", more);
}

static void flush(struct listing *listing)
{
	if (listing->text.count)
		fwrite(listing->text.items, 1, listing->text.count, listing->view->out);
	listing->text.count = 0;
}

void listing_close(struct listing *listing)
{
	flush(listing);
	array_free(&listing->text);
}

static void rebuild_prefix(struct listing *listing, const struct event *event)
{
	char cpu[8] = "-", tid[16] = "-";

	if (event->cpu != EVENT_NO_CPU)
		snprintf(cpu, sizeof(cpu), "%u", event->cpu);
	if (event->thread)
		snprintf(tid, sizeof(tid), "%u", event->thread->tid);
	listing->prefix_length = (size_t)snprintf(listing->prefix, sizeof(listing->prefix),
						  "%7" PRIu64 ".000000000 %3s %7s  ",
						  (uint64_t)(event->time_ns / NS_PER_S), cpu, tid);
	listing->fraction_at = strcspn(listing->prefix, ".") + 1;
	listing->second_ns = event->time_ns - event->time_ns % NS_PER_S;
	listing->thread = event->thread;
	listing->cpu = event->cpu;
}

char *listing_begin(struct listing *listing, const struct event *event, size_t room)
{
	uint32_t fraction;
	char *at;

	if (listing->text.count >= FLUSH_BYTES)
		flush(listing);
	array_reserve(&listing->text, FLUSH_BYTES + LISTING_LINE_BYTES + room);
	if (event->time_ns - listing->second_ns >= NS_PER_S || event->thread != listing->thread ||
	    event->cpu != listing->cpu || !listing->prefix_length)
		rebuild_prefix(listing, event);
	/* Copying the whole array is faster than copying `prefix_length` bytes. */
	at = memcpy(listing->text.items + listing->text.count, listing->prefix,
		    sizeof(listing->prefix));
	fraction = (uint32_t)(event->time_ns - listing->second_ns);
	put_three_digits(at + listing->fraction_at, fraction / 1000000);
	put_three_digits(at + listing->fraction_at + 3, fraction / 1000 % 1000);
	put_three_digits(at + listing->fraction_at + 6, fraction % 1000);
	return at + listing->prefix_length;
}

char *listing_address(char *at, uint64_t address)
{
	size_t digits = (size_t)(67 - __builtin_clzll(address | 1)) / 4;
	char *end = listing_spaces(at, 2 * sizeof(address));

	for (at = end; digits--; address >>= 4)
		*--at = "0123456789abcdef"[address & 15];
	return end;
}

char *listing_duration(char *at, uint64_t ns)
{
	uint64_t us = ns / NS_PER_US;
	size_t width = LISTING_DURATION_BYTES;
	char *end;

	/* Ten digits fit before the point. Each further digit widens the column. */
	for (uint64_t above = us / 10000000000; above; above /= 10)
		width++;
	/* This covers the widest number. A fixed size compiles to a few stores. */
	memset(at, ' ', 24);
	end = at + width;
	put_three_digits(end - 3, (uint32_t)(ns % NS_PER_US));
	at = end - 4;
	*at = '.';
	do
		*--at = (char)('0' + us % 10);
	while (us /= 10);
	return end;
}

char *listing_describe(const struct event *event)
{
	const struct gap_or_error *gap = event->gap_or_error;

	switch ((enum event_kind)event->kind) {
	case EVENT_PTWRITE:
		if (!event->address)
			return memory_printf("[ptwrite 0x%" PRIx64 "]", event->payload);
		return memory_printf("[ptwrite 0x%" PRIx64 " at 0x%" PRIx64 "]", event->payload,
				     event->address);
	case EVENT_ERROR:
		return memory_printf("[decode error at 0x%" PRIx64 ", trace offset 0x%" PRIx64
				     ": %s]",
				     event->address, gap->offset, gap->reason);
	case EVENT_GAP:
		if (gap->end_ns <= event->time_ns || gap->end_ns == TIME_NEVER)
			return memory_printf("[gap: %s]", gap->reason);
		return memory_printf("[gap of %s: %s]",
				     text_duration(gap->end_ns - event->time_ns).text, gap->reason);
	case EVENT_ENTER:
	case EVENT_LEAVE:
	case EVENT_CALLS:
	case EVENT_INSTRUCTION:
		break;
	}
	return NULL;
}
