// SPDX-License-Identifier: BSD-2-Clause
/*
 * A file's other segments stay mapped beside the copy, and so tell where its code must lie. Memory
 * there counts as the file's only if it also holds the file's bytes.
 */
#include "loader/processes/moved_code.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "common/elf/binary.h"
#include "common/file.h"
#include "common/memory.h"
#include "common/pages.h"
#include "loader/host/proc.h"

#define COMPARED_PAGES 8

struct area {
	struct mapped_file mapped; /* owns its path */
	bool may_be_copy; /* if not, it is a mapping of a file, with any rights */
};

struct scan {
	ARRAY(struct area) areas; /* by address */
	int memory_fd;
	mapped_file_visitor *visit;
	void *context;
};

static void list_areas(struct scan *scan, struct mapped_file mapped)
{
	struct proc_mapping line;
	struct proc_maps maps;

	proc_maps_open(&maps, mapped.tid);
	while (proc_maps_next(&maps, &line)) {
		/* The files behind shared memory and huge pages count as deleted. */
		bool may_be_copy =
			line.executable && (!line.inode || strstr(line.path, " (deleted)"));

		if (!may_be_copy && !line.inode)
			continue;
		mapped.start = line.start;
		mapped.size = line.end - line.start;
		mapped.file_offset = line.file_offset;
		mapped.file.inode = line.inode;
		mapped.path = memory_string(line.path);
		array_push(&scan->areas, (struct area){ mapped, may_be_copy });
	}
	proc_maps_close(&maps);
}

/* Compares pages from all over the range. A few may differ, by a breakpoint or a patch. */
static bool holds_bytes(const struct scan *scan, uint64_t address, const uint8_t *bytes,
			size_t size)
{
	size_t step = roundup(size / COMPARED_PAGES + 1, PAGE_BYTES), compared = 0, equal = 0;
	uint8_t page[PAGE_BYTES];

	for (size_t at = 0; at < size; at += step, compared++) {
		size_t count = MIN(size - at, sizeof(page));

		equal += pread(scan->memory_fd, page, count, (off_t)(address + at)) ==
				 (ssize_t)count &&
			 !memcmp(page, bytes + at, count);
	}
	return equal > compared / 2;
}

/* Visits the part of `copy` that holds the segment, if the file is loaded with this bias. */
static void try_segment(const struct scan *scan, const struct mapped_file *copy,
			const struct mapped_file *file, const struct binary *binary,
			const struct segment *code, uint64_t bias)
{
	uint64_t begin = MAX(copy->start, bias + code->address);
	uint64_t end = MIN(copy->start + copy->size, bias + code->address + code->size);
	struct mapped_file moved = *file;
	size_t available;
	const uint8_t *bytes = binary_bytes_at(binary, begin - bias, &available);

	if (begin >= end || available < end - begin ||
	    !holds_bytes(scan, begin, bytes, end - begin))
		return;
	moved.start = begin - begin % page_bytes();
	moved.size = roundup(end, page_bytes()) - moved.start;
	moved.file_offset = moved.start - bias - code->address + code->offset;
	scan->visit(scan->context, &moved);
}

/* A page of a file can belong to two segments, so `file` may suggest two biases. */
static void try_file(const struct scan *scan, const struct mapped_file *copy,
		     const struct mapped_file *file, const struct binary *binary)
{
	size_t count;
	const struct segment *segments = binary_segments(binary, &count);

	for (const struct segment *own = segments; own < segments + count; own++) {
		uint64_t bias = file->start - file->file_offset + own->offset - own->address;

		if (file->file_offset + page_bytes() <= own->offset ||
		    file->file_offset >= own->offset + own->size)
			continue;
		for (const struct segment *code = segments; code < segments + count; code++)
			if (code->executable)
				try_segment(scan, copy, file, binary, code, bias);
	}
}

/* Tries the possible copies between the mapping at `index` and the next ones of other files. */
static void try_neighbours(const struct scan *scan, size_t index)
{
	const struct area *areas = scan->areas.items;
	const struct mapped_file *file = &areas[index].mapped;
	size_t first = index, last = index;
	struct binary *binary = NULL;
	int fd;

	while (first && areas[first - 1].may_be_copy)
		first--;
	while (last + 1 < scan->areas.count && areas[last + 1].may_be_copy)
		last++;
	fd = first == last ? -1 : mapped_file_open(file, 0);
	if (fd >= 0 && !binary_open(fd, NULL, &binary))
		for (size_t i = first; i <= last; i++)
			if (areas[i].mapped.file.inode != file->file.inode)
				try_file(scan, &areas[i].mapped, file, binary);
	binary_close(binary);
	file_close(&fd);
}

void moved_code_scan(uint32_t pid, uint32_t tid, uint64_t time_ns, mapped_file_visitor *visit,
		     void *context)
{
	struct scan scan = { .memory_fd = proc_open(tid, "mem", O_RDONLY),
			     .visit = visit,
			     .context = context };

	if (scan.memory_fd >= 0)
		list_areas(&scan,
			   (struct mapped_file){ .pid = pid, .tid = tid, .time_ns = time_ns });
	for (size_t i = 0; i < scan.areas.count; i++)
		if (!scan.areas.items[i].may_be_copy)
			try_neighbours(&scan, i);
	array_for_each(area, &scan.areas)
		free((void *)area->mapped.path);
	array_free(&scan.areas);
	file_close(&scan.memory_fd);
}
