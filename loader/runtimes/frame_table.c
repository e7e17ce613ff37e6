// SPDX-License-Identifier: BSD-2-Clause
/* A program can make code without end, so the table forgets what it has not met for longest. */
#include "loader/runtimes/frame_table.h"

#include <uthash.h>

#include "common/clock.h"
#include "common/memory.h"

#define MAX_FRAMES 65536

struct numbered_frame {
	struct record_interpreted_frame frame; /* its texts lie in `key` */
	uint64_t used_ns;
	uint32_t recording; /* the last that got its record at a use */
	UT_hash_handle hh;
	char key[];
};

static void put(const struct frame_table *table, const struct numbered_frame *numbered,
		uint64_t time_ns)
{
	record_sink_put(&table->records, &(struct record){ .kind = RECORD_INTERPRETED_FRAME,
							   .time_ns = time_ns,
							   .interpreted_frame = numbered->frame });
}

static int compare_uses(const struct numbered_frame *a, const struct numbered_frame *b)
{
	return COMPARE(b->used_ns, a->used_ns);
}

/* The table is built anew from the half that was used last. */
static void forget_half(struct frame_table *table)
{
	struct numbered_frame *numbered, *next;

	HASH_SORT(table->frames, compare_uses);
	numbered = table->frames;
	HASH_CLEAR(hh, table->frames);
	for (size_t i = 0; numbered; numbered = next, i++) {
		size_t size = numbered->hh.keylen;

		next = numbered->hh.next;
		if (i < MAX_FRAMES / 2)
			HASH_ADD_KEYPTR(hh, table->frames, numbered->key, size, numbered);
		else
			free(numbered);
	}
}

static char *append_text(char *end, const char *text)
{
	end = mempcpy(end, text, strnlen(text, FRAME_TABLE_MAX_TEXT_BYTES - 1));
	*end = '\0';
	return end + 1;
}

uint32_t frame_table_id(struct frame_table *table, const struct record_interpreted_frame *frame,
			uint64_t time_ns)
{
	const uint32_t lines[] = { frame->first_line, frame->line };
	char key[sizeof(lines) + 2UL * FRAME_TABLE_MAX_TEXT_BYTES];
	char *file = append_text(mempcpy(key, lines, sizeof(lines)), frame->name);
	size_t size = (size_t)(append_text(file, frame->file) - key);
	struct numbered_frame *numbered;

	HASH_FIND(hh, table->frames, key, size, numbered);
	if (!numbered) {
		if (HASH_COUNT(table->frames) == MAX_FRAMES)
			forget_half(table);
		numbered = memory_zeroed(1, sizeof(*numbered) + size);
		memcpy(numbered->key, key, size);
		numbered->frame = *frame;
		numbered->frame.id = ++table->last_id % MIXED_INTERPRETED;
		numbered->frame.name = numbered->key + sizeof(lines);
		numbered->frame.file = numbered->key + (file - key);
		numbered->recording = table->recording - 1;
		HASH_ADD_KEYPTR(hh, table->frames, numbered->key, size, numbered);
	}
	if (numbered->recording != table->recording)
		put(table, numbered, time_ns);
	numbered->recording = table->recording;
	numbered->used_ns = time_ns;
	return numbered->frame.id;
}

void frame_table_close_recording(struct frame_table *table)
{
	uint64_t now_ns = clock_now_ns();

	for (const struct numbered_frame *each = table->frames; each; each = each->hh.next)
		put(table, each, now_ns);
	table->recording++;
}

void frame_table_free(struct frame_table *table)
{
	hash_free(table->frames, free);
}
