// SPDX-License-Identifier: BSD-2-Clause
/* Makes one image for each file that was mapped, however often and by however many processes. */
#include "common/elf/binary.h"
#include "common/elf/runtime_table.h"
#include "common/log.h"
#include "decode/model/build/internal.h"

/*
 * What makes two mappings the same file. All that the pointers name is interned, so the key is
 * hashed as bytes. `is_kernel` is as wide as a pointer to leave no padding.
 */
struct image_key {
	const char *path, *copy; /* record_mapping's `path` and `image` */
	const struct build_id *build_id;
	uintptr_t is_kernel;
};

/* Finds the mapping's file, maps it, and opens it as ELF if it is that. */
static void load(struct trace_builder *builder, struct image_entry *entry,
		 const struct record_mapping *mapping)
{
	struct debug_search search = { .original_path = mapping->path, .symfs = builder->symfs };
	struct image *image = &entry->image;
	char *local_path = NULL;
	int fd = -1;

	image->build_id = mapping->build_id;
	/* Memory without a file has no content, unless the input names a copy of it. */
	if (!mapping->image[0] && (entry->is_anonymous || image->is_uprobe_slots))
		return;
	entry->is_anonymous = false;
	if (builder->find_image && builder->file_count < TRACE_MAX_FILES)
		fd = builder->find_image(builder->context, mapping, &local_path);
	if (fd >= 0 && !file_map_open(fd, &entry->map)) {
		image->bytes = entry->map.bytes;
		image->size = entry->map.size;
		image->file = &entry->map;
		image->copy_name = mapping->image;
		search.copy_path = local_path;
		image->local_path =
			local_path ? trace_intern_text(builder->trace, local_path) : NULL;
		/* Only samples can be of another machine's code. */
		if (!(builder->details.count ? binary_open_any_machine :
					       binary_open)(fd, &search, &image->binary) &&
		    !image->build_id.size)
			image->build_id = *binary_build_id(image->binary);
		if (image->binary)
			image->is_standard_name = runtime_table_standard_names(image->binary);
		if (image->binary && builder->needs_unwind_tables)
			entry->unwind_table = unwind_table_open(fd);
		if (++builder->file_count == TRACE_MAX_FILES)
			log_warning(
				"only the first %u files of code are read, and the rest count as missing; record fewer processes",
				TRACE_MAX_FILES);
	}
	image->is_missing = !image->bytes;
	free(local_path);
	file_close(&fd);
}

/* The first look-up of a key makes its image, and loads the file of `mapping`, if there is one. */
static const struct image *find_or_add(struct trace_builder *builder, const struct image_key *key,
				       const struct record_mapping *mapping)
{
	struct image_entry *entry;

	HASH_FIND(hh, builder->images, key, sizeof(*key), entry);
	if (entry)
		return &entry->image;
	entry = trace_add_image(builder->trace, key->path);
	entry->image.is_kernel = key->is_kernel;
	key = trace_intern(builder->trace, key, sizeof(*key));
	HASH_ADD_KEYPTR(hh, builder->images, key, sizeof(*key), entry);
	if (mapping)
		load(builder, entry, mapping);
	return &entry->image;
}

const struct image *images_of_mapping(struct trace_builder *builder, const struct record *record)
{
	const struct record_mapping *mapping = &record->mapping;
	struct image_key key = { mapping->path, mapping->image,
				 trace_intern(builder->trace, &mapping->build_id,
					      1u + mapping->build_id.size),
				 record->pid == RECORD_KERNEL_PID };

	return find_or_add(builder, &key, mapping);
}

const struct image *images_of_source_file(struct trace_builder *builder, const char *path,
					  bool is_standard_library)
{
	struct image_key key = { .path = trace_intern_text(builder->trace, path) };
	uint32_t index = find_or_add(builder, &key, NULL)->index;
	struct image *image = builder->trace->images.items[index];

	image->is_source = true;
	image->is_standard_library = is_standard_library;
	return image;
}

const struct image *images_of_kernel_module(struct trace_builder *builder, const char *module)
{
	char *path = memory_printf("[%s]", module && module[0] ? module : "kernel");
	struct image_key key = { .path = trace_intern_text(builder->trace, path),
				 .is_kernel = true };

	free(path);
	return find_or_add(builder, &key, NULL);
}
