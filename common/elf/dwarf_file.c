// SPDX-License-Identifier: BSD-2-Clause
/*
 * libdw takes its sections from libelf. So it is given a small ELF file in memory, which has only
 * headers, and whose section data is then pointed at the real bytes.
 */
#include "common/elf/dwarf_file.h"

#include <endian.h>
#include <stdio.h>
#include <sys/param.h>
#include <zstd.h>

#include "common/elf/internal.h"

#define COMPRESSED_BY_ZSTD 2 /* ELFCOMPRESS_ZSTD, which older C libraries lack */
#define MAX_SECTION_BYTES (16ULL << 30)
#define MAX_FRAME_SECTION_BYTES (64 << 20) /* the recorder unpacks any program's */
#define MAX_COMPRESSION 1032 /* the most that zlib reaches; zstd reaches 30 times more on zeros */
#define NAME_BYTES 32

/* By enum debug_section, without the leading dot. */
static const char *const section_names[] = {
	"debug_info",	  "debug_abbrev",     "debug_str",	"debug_str_offsets",
	"debug_addr",	  "debug_ranges",     "debug_rnglists", "debug_line",
	"debug_line_str", "gnu_debugaltlink", "debug_frame",
};
_Static_assert(ARRAY_SIZE(section_names) == DEBUG_SECTION_COUNT, "a section has no name");

/* An ELF file. Section 0 is null, 1 has the names, and the debug sections follow. */
struct headers {
	Elf64_Ehdr file;
	Elf64_Shdr sections[2 + DEBUG_SECTION_COUNT];
	char names[1 + DEBUG_SECTION_COUNT][NAME_BYTES];
};

static struct section_bytes unpack_zstd(struct binary *file, Elf_Scn *section, uint64_t size)
{
	size_t skipped = gelf_fsize(file->elf, ELF_T_CHDR, 1, EV_CURRENT);
	const Elf_Data *data = elf_rawdata(section, NULL);
	/* The size may be false, so it must not end the program. The spare byte ends a string. */
	uint8_t *bytes = calloc(size + 1, 1);

	if (!bytes || !data || data->d_size < skipped ||
	    ZSTD_decompress(bytes, size, (char *)data->d_buf + skipped, data->d_size - skipped) !=
		    size) {
		free(bytes);
		return (struct section_bytes){ 0 };
	}
	array_push(&file->buffers, bytes);
	return (struct section_bytes){ bytes, size };
}

/* The size that a .zdebug section states after its mark, or 0 if it is not compressed. */
static uint64_t zdebug_size(Elf_Scn *section)
{
	const Elf_Data *data = elf_getdata(section, NULL);
	const size_t mark_bytes = strlen("ZLIB");
	uint64_t size = 0;

	if (data && data->d_buf && data->d_size >= mark_bytes + sizeof(size) &&
	    !memcmp(data->d_buf, "ZLIB", mark_bytes))
		memcpy(&size, (char *)data->d_buf + mark_bytes, sizeof(size));
	return be64toh(size);
}

static struct section_bytes read_section(struct binary *file, Elf_Scn *section, bool is_zdebug,
					 uint64_t most_unpacked)
{
	const Elf_Data *data;
	GElf_Chdr compression;

	if (gelf_getchdr(section, &compression)) {
		if (compression.ch_size > most_unpacked)
			return (struct section_bytes){ 0 };
		if (compression.ch_type == COMPRESSED_BY_ZSTD)
			return unpack_zstd(file, section, compression.ch_size);
		if (elf_compress(section, 0, 0) < 0)
			return (struct section_bytes){ 0 };
	} else if (is_zdebug) {
		if (zdebug_size(section) > most_unpacked)
			return (struct section_bytes){ 0 };
		/* This fails for a section that an earlier call has decompressed. */
		elf_compress_gnu(section, 0, 0);
	}
	data = elf_getdata(section, NULL);
	return data && data->d_buf ? (struct section_bytes){ data->d_buf, data->d_size } :
				     (struct section_bytes){ 0 };
}

/* The last, since GCC puts each type unit of a .dwo into a section before that of the code. */
struct section_bytes dwarf_file_section(struct binary *file, const char *name)
{
	uint64_t most = strcmp(name, ".debug_frame") ? MAX_SECTION_BYTES : MAX_FRAME_SECTION_BYTES;
	Elf_Scn *found = NULL;
	bool is_zdebug = false;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
		GElf_Shdr header;
		const char *own = binary_section_name(file, section, &header);

		/* Older tools mark a compressed ".debug_info" by naming it ".zdebug_info". */
		if (!strcmp(own, name) || (!strncmp(own, ".z", 2) && !strcmp(own + 2, name + 1))) {
			found = section;
			is_zdebug = own[1] == 'z';
		}
	}
	most = MIN(most, file->size * MAX_COMPRESSION);
	return found ? read_section(file, found, is_zdebug, most) : (struct section_bytes){ 0 };
}

static void write_name(char name[NAME_BYTES], enum debug_section section, bool is_split)
{
	snprintf(name, NAME_BYTES, ".%s%s", section_names[section], is_split ? ".dwo" : "");
}

struct debug_sections dwarf_file_sections(struct binary *file, enum debug_section first,
					  enum debug_section last, bool is_split)
{
	struct debug_sections sections = { .is_split = is_split, .machine = file->machine };
	char name[NAME_BYTES];

	for (enum debug_section section = first; section <= last; section++) {
		write_name(name, section, is_split);
		sections.of[section] = dwarf_file_section(file, name);
	}
	return sections;
}

static struct headers *write_headers(bool is_split, uint16_t machine)
{
	struct headers *headers = memory_new(struct headers);

	headers->file = (Elf64_Ehdr){
		.e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
			     EV_CURRENT },
		.e_type = ET_DYN,
		.e_machine = machine,
		.e_version = EV_CURRENT,
		.e_shoff = offsetof(struct headers, sections),
		.e_ehsize = sizeof(Elf64_Ehdr),
		.e_shentsize = sizeof(Elf64_Shdr),
		.e_shnum = ARRAY_SIZE(headers->sections),
		.e_shstrndx = 1,
	};
	headers->sections[1] = (Elf64_Shdr){ .sh_type = SHT_STRTAB,
					     .sh_offset = offsetof(struct headers, names),
					     .sh_size = sizeof(headers->names) };
	for (enum debug_section section = 0; section < DEBUG_SECTION_COUNT; section++) {
		write_name(headers->names[1 + section], section, is_split);
		headers->sections[2 + section] = (Elf64_Shdr){
			.sh_name = (1 + section) * NAME_BYTES, .sh_type = SHT_PROGBITS, .sh_size = 1
		};
	}
	return headers;
}

static void point_at(Elf_Data *data, struct section_bytes section)
{
	data->d_buf = (void *)section.bytes;
	data->d_size = section.size;
}

struct dwarf_file dwarf_file_open(const struct debug_sections *sections)
{
	struct dwarf_file file = { .headers =
					   write_headers(sections->is_split, sections->machine) };

	file.elf = memory_checked(elf_memory(file.headers, sizeof(struct headers)));
	for (size_t i = 0; i < DEBUG_SECTION_COUNT; i++) {
		Elf_Scn *section = elf_getscn(file.elf, 2 + i);

		/* Which of the two libdw reads depends on its version. */
		point_at(memory_checked(elf_getdata(section, NULL)), sections->of[i]);
		point_at(memory_checked(elf_rawdata(section, NULL)), sections->of[i]);
	}
	file.dwarf = dwarf_begin_elf(file.elf, DWARF_C_READ, NULL);
	return file;
}

void dwarf_file_close(struct dwarf_file *file)
{
	dwarf_end(file->dwarf);
	elf_end(file->elf);
	free(file->headers);
	*file = (struct dwarf_file){ 0 };
}
