// SPDX-License-Identifier: BSD-2-Clause
/* Samples meet the same addresses again and again, so each is looked up in DWARF only once. */
#include "decode/model/source_frames.h"

#include "common/elf/binary.h"
#include "common/elf/names.h"
#include "common/log.h"
#include "decode/model/internal.h"
#include "decode/model/jit_dump.h"

#define MAX_INLINED 128 /* at one address */

const struct function *trace_intern_function(struct trace *trace, struct function wanted)
{
	struct function_key key = { .image = wanted.image,
				    .symbol = wanted.name,
				    .begin_offset = wanted.begin_offset,
				    .source_file = wanted.source_file,
				    .source_line = wanted.source_line,
				    .is_inlined = wanted.is_inlined };
	struct function_entry *entry;

	// NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): it has no padding
	HASH_FIND(hh, trace->index->functions, &key, sizeof(key), entry);
	if (!entry) {
		entry = memory_new(struct function_entry);
		entry->function = wanted;
		entry->function.index = HASH_COUNT(trace->index->functions);
		entry->key = key;
		HASH_ADD(hh, trace->index->functions, key, sizeof(key), entry);
	}
	return &entry->function;
}

/* All inlined copies of a function in one image are one function, wherever they lie. */
static const struct function *inlined_function(struct trace *trace, const struct image *image,
					       const char *symbol)
{
	char *name = name_demangle(symbol);
	struct function wanted = { .name = trace_intern_text(trace, name),
				   .symbol = symbol,
				   .image = image,
				   .is_inlined = true };

	free(name);
	return trace_intern_function(trace, wanted);
}

static struct source_frame frame_at(struct trace *trace, const struct function *function,
				    struct source_line line)
{
	struct function wanted = *function;
	char *path;

	if (!line.file)
		return (struct source_frame){ function, function };
	path = memory_printf("%s%s%s", line.folder ?: "", line.folder ? "/" : "", line.file);
	wanted.source_file = trace_intern_printable(trace, path);
	wanted.source_line = line.line;
	free(path);
	return (struct source_frame){ function, trace_intern_function(trace, wanted) };
}

/* The line of the code at `offset` in the image, which is a jitdump. */
static struct source_line jit_line_at(struct trace *trace, const struct image *image,
				      uint64_t offset)
{
	struct jit_dump *dump = image_entry_of(image)->jit_dump;
	bool was_sound = !dump->bad_line_tables;
	const struct jit_line *found = jit_dump_line_at(dump, offset);
	struct source_line line = { 0 };

	if (found) {
		char *file = jit_dump_text(dump, found->file);

		line.file = trace_intern_text(trace, file);
		line.line = found->line;
		free(file);
	}
	if (was_sound && dump->bad_line_tables)
		log_warning(
			"%s: leaving out the lines of some functions, whose records of them are damaged; report that to the compiler's authors",
			image->name);
	return line;
}

/* A caller is at the line of its inlined call, and the innermost function at that of the address.
 */
static struct source_entry *expand(struct trace *trace, struct source_key key)
{
	const struct function *function = key.function;
	struct inlined_call calls[MAX_INLINED];
	struct source_line line = { 0 };
	struct source_entry *entry;
	size_t count = 0;

	if (key.address && !function->image->binary) {
		line = jit_line_at(trace, function->image, key.address);
	} else if (key.address) {
		count = binary_inlined_at(function->image->binary, key.address, calls, MAX_INLINED);
		binary_line_at(function->image->binary, key.address, &line);
	}
	entry = memory_zeroed(1, sizeof(*entry) + (count + 1) * sizeof(*entry->frames));
	entry->key = key;
	while (count--) {
		entry->frames[entry->count++] = frame_at(trace, function, calls[count].call_site);
		function = inlined_function(trace, function->image, calls[count].name);
	}
	entry->frames[entry->count++] = frame_at(trace, function, line);
	return entry;
}

struct source_frames trace_sample_source(const struct trace *trace, const struct sample *sample,
					 size_t frame)
{
	struct source_key key = { trace_sample_function(trace, sample, frame),
				  trace_sample_file_address(trace, sample, frame) };
	struct trace_index *index = trace->index;
	const struct source_frame *interpreted =
		trace_find_interpreted(trace, sample->frames[frame] - INTERPRETED_FRAMES);
	struct source_entry *entry;

	if (interpreted)
		return (struct source_frames){ interpreted, 1 };
	if (!key.function->image ||
	    !(key.function->image->binary || image_entry_of(key.function->image)->jit_dump))
		key.address = 0;
	pthread_mutex_lock(&index->lock);
	// NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): it has no padding
	HASH_FIND(hh, index->sources, &key, sizeof(key), entry);
	if (!entry) {
		/* Only the index changes, under its lock. */
		entry = expand((struct trace *)trace, key);
		HASH_ADD(hh, index->sources, key, sizeof(key), entry);
	}
	pthread_mutex_unlock(&index->lock);
	return (struct source_frames){ entry->frames, entry->count };
}
