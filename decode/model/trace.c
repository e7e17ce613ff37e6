// SPDX-License-Identifier: BSD-2-Clause
/* Owns a trace's memory, answers the look-ups by id and time, and reads code. */
#include <string.h>

#include "common/bisect.h"
#include "common/elf/binary.h"
#include "common/text.h"
#include "decode/model/fibers.h"
#include "decode/model/internal.h"
#include "decode/model/jit_dump.h"
#include "decode/model/jit_map.h"

struct interned {
	UT_hash_handle hh;
	uint64_t bytes[];
};

const void *trace_intern(struct trace *trace, const void *bytes, size_t size)
{
	struct interned *entry;

	if (!size)
		bytes = "";
	HASH_FIND(hh, trace->index->interned, bytes, size, entry);
	if (!entry) {
		entry = memory_zeroed(1, sizeof(*entry) + size);
		memcpy(entry->bytes, bytes, size);
		HASH_ADD_KEYPTR(hh, trace->index->interned, entry->bytes, size, entry);
	}
	return entry->bytes;
}

const char *trace_intern_text(struct trace *trace, const char *text)
{
	return text ? trace_intern(trace, text, strlen(text) + 1) : "";
}

const char *trace_intern_printable(struct trace *trace, const char *text)
{
	char *printable = text_printable_copy(text);
	const char *kept = trace_intern_text(trace, printable);

	free(printable);
	return kept;
}

/* Whether the path is one of the kernel's or perf's names for memory without a file. */
static bool is_anonymous(const char *path)
{
	static const char *const prefixes[] = { ANONYMOUS_PATH, "[anon", "[heap]",	  "[stack",
						"/dev/zero",	"/SYSV", "/anon_hugepage" };

	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
		if (!strncmp(path, prefixes[i], strlen(prefixes[i])))
			return true;
	return !path[0];
}

struct image_entry *trace_add_image(struct trace *trace, const char *path)
{
	struct image_entry *entry = memory_new(struct image_entry);
	const char *slash = strrchr(path, '/');

	entry->is_anonymous = is_anonymous(path);
	entry->image = (struct image){
		.index = (uint32_t)trace->images.count,
		.path = trace_intern_text(trace, path),
		.name = entry->is_anonymous ?
				"[anon]" :
				trace_intern_printable(trace, slash && slash[1] ? slash + 1 : path),
		.is_uprobe_slots = !strcmp(path, "[uprobes]"),
	};
	array_push(&trace->images, &entry->image);
	return entry;
}

const struct source_frame *trace_find_interpreted(const struct trace *trace, uint64_t id)
{
	const struct interpreted_entry *entry = NULL;
	uint32_t key = (uint32_t)id;

	if (id < MIXED_INTERPRETED)
		HASH_FIND_INT(trace->index->interpreted, &key, entry);
	return entry ? &entry->frame : NULL;
}

static void free_index(struct trace_index *index)
{
	hash_free(index->interned, free);
	hash_free(index->functions, free);
	hash_free(index->sources, free);
	hash_free(index->interpreted, free);
	array_free(&index->kernel_symbols);
	array_free(&index->tids);
	array_free(&index->cr3s);
	array_free(&index->kernel.spaces);
	array_free(&index->timebase.points);
	arena_free(&index->forest.arena);
	pthread_mutex_destroy(&index->lock);
	free(index);
}

void trace_close(struct trace *trace)
{
	if (!trace)
		return;
	array_for_each(image, &trace->images) {
		binary_close((*image)->binary);
		jit_dump_free(image_entry_of(*image)->jit_dump);
		file_map_close(&image_entry_of(*image)->map);
		free(*image);
	}
	array_for_each(process, &trace->processes) {
		array_free(&process_entry_of(*process)->spaces);
		jit_map_free(process_entry_of(*process)->jit_map);
		free(*process);
	}
	array_for_each(thread, &trace->threads) {
		array_free(&(*thread)->waits);
		array_free(&(*thread)->throttles);
		array_free(&(*thread)->calls);
		array_free(&(*thread)->migrations);
		array_free(&(*thread)->stays);
		array_free(&(*thread)->samples);
		free(*thread);
	}
	array_for_each(cpu, &trace->cpus) {
		array_free(&cpu->slices);
		array_free(&cpu->occupants);
	}
	array_for_each(stream, &trace->streams) {
		if (stream->size)
			file_map_close(&(struct file_map){ stream->bytes, stream->size });
		array_free(&stream->gaps);
	}
	array_free(&trace->pt_filters);
	array_free(&trace->events);
	array_free(&trace->images);
	array_free(&trace->processes);
	array_free(&trace->threads);
	array_free(&trace->cpus);
	array_free(&trace->streams);
	array_free(&trace->samples);
	array_free(&trace->waker_stacks);
	array_free(&trace->switch_losses);
	array_free(&trace->jit_replacements);
	array_free(&trace->marks);
	fibers_free(trace->fibers);
	array_free(&trace->triggers);
	array_free(&trace->durations);
	array_free(&trace->untimed_functions);
	free_index(trace->index);
	free(trace);
}

uint64_t trace_tsc_to_ns(const struct trace *trace, uint64_t tsc)
{
	return timebase_to_ns(&trace->index->timebase, tsc);
}

struct clock_line trace_clock_line(const struct trace *trace, uint64_t tsc)
{
	return timebase_line(&trace->index->timebase, tsc);
}

/* The key's last lifetime to begin by `time_ns`, or else its first, or NULL. */
static const struct id_lifetime *find_lifetime(const id_lifetimes *all, uint64_t key,
					       uint64_t time_ns)
{
	size_t first = key ? bisect_count(all, key, key - 1) : 0;
	id_lifetimes own = { .count = bisect_count(all, key, key) - first };

	if (!own.count)
		return NULL;
	own.items = all->items + first;
	return bisect_last(&own, begin_ns, time_ns) ?: own.items;
}

const struct thread *trace_thread_at(const struct trace *trace, uint32_t tid, uint64_t time_ns)
{
	const struct id_lifetime *lifetime = find_lifetime(&trace->index->tids, tid, time_ns);

	return lifetime ? lifetime->owner : NULL;
}

const struct process *trace_process_by_cr3(const struct trace *trace, uint64_t cr3,
					   uint64_t time_ns)
{
	const struct id_lifetime *lifetime =
		find_lifetime(&trace->index->cr3s, cr3 & trace->start.cr3_mask, time_ns);

	return lifetime && lifetime->begin_ns <= time_ns && time_ns < lifetime->end_ns ?
		       lifetime->owner :
		       NULL;
}

const char *device_name(enum device device)
{
	static const char *const names[] = { [DEVICE_TIMER] = "timer",
					     [DEVICE_DISK] = "disk",
					     [DEVICE_NETWORK] = "network",
					     [DEVICE_INTERRUPT] = "interrupt" };

	return names[device];
}

int stream_id_compare(struct stream_id a, struct stream_id b)
{
	return COMPARE(a.per_thread, b.per_thread) ?: COMPARE(a.number, b.number);
}

static int compare_with_stream(const void *id, const void *stream)
{
	return stream_id_compare(*(const struct stream_id *)id,
				 ((const struct stream *)stream)->id);
}

const struct stream *trace_find_stream(const struct trace *trace, struct stream_id id)
{
	if (!trace->streams.count)
		return NULL;
	return bsearch(&id, trace->streams.items, trace->streams.count, sizeof(struct stream),
		       compare_with_stream);
}

const struct space *trace_space_at(const struct trace *trace, const struct process *process,
				   uint64_t time_ns)
{
	const struct process_entry *entry =
		process ? process_entry_of(process) : &trace->index->kernel;

	/* The first space begins at time 0, so the count is at least 1. */
	return &entry->spaces.items[bisect_count(&entry->spaces, begin_ns, time_ns) - 1];
}

size_t space_read(const struct space *space, uint64_t address, uint8_t *buffer, size_t size)
{
	size_t done = 0;

	while (done < size) {
		const struct mapping *mapping = space_find(space, address + done);
		uint64_t offset, part = size - done;

		if (!mapping)
			break;
		offset = mapping->offset + (address + done - mapping->start);
		if (offset >= mapping->image->size)
			break;
		part = MIN(part, mapping->end - (address + done));
		part = MIN(part, mapping->image->size - offset);
		memcpy(buffer + done, mapping->image->bytes + offset, part);
		done += part;
	}
	return done;
}
