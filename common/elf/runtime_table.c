// SPDX-License-Identifier: BSD-2-Clause
/* Gives Go's table of functions the file's segments, and asks it for names and lines. */
#include "common/elf/runtime_table.h"

#include <sys/param.h>

#include "common/elf/internal.h"
#include "common/go/names.h"
#include "common/go/table.h"

#define MAX_PLACES 64

static void list_segments(const struct binary *binary, struct go_image *image)
{
	GElf_Phdr header;

	for (int i = 0; image->count < GO_MAX_SEGMENTS && gelf_getphdr(binary->elf, i, &header);
	     i++) {
		struct go_segment segment = { .address = header.p_vaddr,
					      .is_writable = header.p_flags & PF_W };

		segment.bytes.at = binary_bytes_at(binary, header.p_vaddr, &segment.bytes.size);
		if (header.p_type == PT_LOAD && segment.bytes.at)
			image->segments[image->count++] = segment;
	}
}

/* Some linkers leave a pointer 0 until it is relocated. Its segment is then copied. */
static void relocate(struct binary *binary, struct go_image *image, uint8_t **copies,
		     const GElf_Rela *relocation)
{
	for (size_t i = 0; i < image->count; i++) {
		struct go_bytes *bytes = &image->segments[i].bytes;
		uint64_t offset = relocation->r_offset - image->segments[i].address;

		if (go_bytes_from(*bytes, offset).size < GO_WORD ||
		    go_bytes_number(*bytes, offset, GO_WORD) == (uint64_t)relocation->r_addend)
			continue;
		if (!copies[i]) {
			bytes->at = copies[i] = memory_copy(bytes->at, bytes->size);
			array_push(&binary->buffers, copies[i]);
		}
		memcpy(copies[i] + offset, &relocation->r_addend, GO_WORD);
	}
}

static void apply_relocations(struct binary *binary, struct go_image *image)
{
	uint8_t *copies[GO_MAX_SEGMENTS] = { 0 };
	GElf_Rela relocation;
	GElf_Shdr header;
	Elf_Scn *section = binary_section(binary, ".rela.dyn", &header) ?:
				   binary_section(binary, ".rela", &header);
	Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;

	for (int i = 0; data && binary->architecture && gelf_getrela(data, i, &relocation); i++)
		if (GELF_R_TYPE(relocation.r_info) == binary->architecture->relative)
			relocate(binary, image, copies, &relocation);
}

static const struct go_table *table_of(struct binary *binary)
{
	struct go_table *table;
	GElf_Shdr info;

	if (binary->searched_runtime_table)
		return binary->runtime_table;
	binary->searched_runtime_table = true;
	if (!binary_section(binary, ".go.buildinfo", &info))
		return NULL;
	binary->runtime_table = table = memory_new(struct go_table);
	array_push(&binary->buffers, table);
	list_segments(binary, &table->image);
	apply_relocations(binary, &table->image);
	go_table_read(table, go_image_bytes(&table->image, info.sh_addr, info.sh_size));
	return table;
}

const struct go_table *binary_go_table(struct binary *binary)
{
	const struct go_table *table;

	pthread_mutex_lock(&binary->lock);
	table = table_of(binary);
	pthread_mutex_unlock(&binary->lock);
	return table;
}

bool binary_is_go_at(const struct binary *binary, uint64_t address)
{
	const struct go_table *table = binary_go_table((struct binary *)binary);
	struct go_function function;

	if (!table || !table->function_count)
		return table;
	return go_function_at(table, address, &function) &&
	       go_frame_bytes(table, &function, address) >= 0;
}

bool (*runtime_table_standard_names(const struct binary *binary))(const char *name)
{
	return binary_is_go(binary) ? go_name_is_standard : NULL;
}

void runtime_table_read_names(struct binary *binary)
{
	const struct go_table *table = table_of(binary);
	struct go_function function;

	for (size_t i = 0; table && i < table->function_count; i++)
		if (go_function_of_index(table, i, &function))
			array_push(
				&binary->aliases,
				(struct alias){
					.symbol = { .address = function.begin,
						    .size = go_function_code(table, &function).size,
						    .name = function.name },
					.section_end = function.end,
				});
}

static struct source_line line_of(const struct go_place *place)
{
	return (struct source_line){ .file = place->file, .line = place->line };
}

bool runtime_table_line_at(struct binary *binary, uint64_t address, struct source_line *line)
{
	const struct go_table *table = table_of(binary);
	struct go_place place;

	if (!table || !go_places_at(table, address, &place, 1))
		return false;
	*line = line_of(&place);
	return line->file;
}

bool runtime_table_inlined_at(struct binary *binary, uint64_t address, struct inlined_call *calls,
			      size_t capacity, size_t *count)
{
	const struct go_table *table = table_of(binary);
	struct go_place places[MAX_PLACES];
	size_t found = table ? go_places_at(table, address, places, MAX_PLACES) : 0;

	if (!found || !places[0].file)
		return false;
	*count = MIN(found - 1, capacity);
	for (size_t i = 0; i < *count; i++)
		calls[i] = (struct inlined_call){ places[i].function, line_of(&places[i + 1]) };
	return true;
}

bool runtime_table_find_copy(struct binary *binary, const struct symbol *function, bool *found)
{
	const struct go_table *table = table_of(binary);
	struct go_function own;

	if (!table || !table->is_known || !go_function_at(table, function->address, &own))
		return false;
	*found = go_is_inlined_anywhere(table, own.name);
	return true;
}
