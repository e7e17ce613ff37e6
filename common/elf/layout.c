// SPDX-License-Identifier: BSD-2-Clause
/* Opens an ELF file, and answers what needs only its headers: sections, segments, build id. */
#include <elfutils/libdwelf.h>
#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "common/elf/internal.h"
#include "include/arch.h"

/* libelf refuses all work until it is told the version. This runs before any thread starts. */
__attribute__((constructor)) static void start_libelf(void)
{
	elf_version(EV_CURRENT);
}

/* Cuts each segment to what the file holds, so that later reads need no further check. */
static void read_segments(struct binary *binary)
{
	GElf_Phdr header;

	for (int i = 0; gelf_getphdr(binary->elf, i, &header); i++) {
		struct segment segment = { header.p_vaddr, header.p_offset, header.p_filesz,
					   header.p_flags & PF_X };

		if (header.p_type != PT_LOAD || segment.offset > binary->size)
			continue;
		segment.size = MIN(segment.size, binary->size - segment.offset);
		if (segment.size <= UINT64_MAX - segment.address)
			array_push(&binary->segments, segment);
	}
}

static void read_build_id(struct binary *binary)
{
	const void *bytes;
	ssize_t size = dwelf_elf_gnu_build_id(binary->elf, &bytes);

	if (size <= 0 || (size_t)size > sizeof(binary->build_id.bytes))
		return;
	binary->build_id.size = (uint8_t)size;
	memcpy(binary->build_id.bytes, bytes, (size_t)size);
}

/* Takes over `elf`, which may be NULL. */
static struct binary *open_elf(Elf *elf)
{
	struct binary *binary;
	GElf_Ehdr header;

	if (!elf || !gelf_getehdr(elf, &header) || header.e_ident[EI_DATA] != ELFDATA2LSB) {
		elf_end(elf);
		return NULL;
	}
	binary = memory_new(struct binary);
	binary->elf = elf;
	binary->bytes = (const uint8_t *)elf_rawfile(elf, &binary->size);
	binary->machine = header.e_machine;
	binary->architecture = architecture_of_machine(header.e_machine);
	binary->is_32_bit = header.e_machine == EM_386;
	pthread_mutex_init(&binary->lock, NULL);
	read_segments(binary);
	read_build_id(binary);
	return binary;
}

int binary_open_any_machine(int fd, const struct debug_search *search, struct binary **opened)
{
	/*
	 * The kernel writes a uprobe's breakpoint into every private mapping of the file that is
	 * not writable, so a read-only one would show our own probes in place of the code.
	 */
	Elf *elf = elf_begin(fd, ELF_C_READ_MMAP_PRIVATE, NULL);

	*opened = NULL;
	/* ELF_C_FDREAD lets go of the descriptor. It reads nothing if the file is mapped. */
	if (elf_kind(elf) != ELF_K_ELF || elf_cntl(elf, ELF_C_FDREAD)) {
		elf_end(elf);
		return -ENOEXEC;
	}
	*opened = open_elf(elf);
	if (!*opened)
		return -ENOEXEC;
	if (search && search->original_path)
		(*opened)->original_path = memory_string(search->original_path);
	if (search && search->copy_path)
		(*opened)->copy_path = memory_string(search->copy_path);
	if (search && search->symfs)
		(*opened)->symfs = memory_string(search->symfs);
	return 0;
}

struct binary *layout_open_memory(void *bytes, size_t size)
{
	return open_elf(elf_memory(bytes, size));
}

void layout_close(struct binary *binary)
{
	if (!binary)
		return;
	array_for_each(buffer, &binary->buffers)
		free(*buffer);
	array_free(&binary->buffers);
	array_free(&binary->segments);
	free(binary->original_path);
	free(binary->symfs);
	free(binary->copy_path);
	pthread_mutex_destroy(&binary->lock);
	elf_end(binary->elf);
	free(binary);
}

const struct build_id *binary_build_id(const struct binary *binary)
{
	return &binary->build_id;
}

static int refuse_machine(struct binary **opened)
{
	layout_close(*opened);
	*opened = NULL;
	return -ENOEXEC;
}

int binary_open(int fd, const struct debug_search *search, struct binary **opened)
{
	int error = binary_open_any_machine(fd, search, opened);

	return error || (*opened)->architecture ? error : refuse_machine(opened);
}

int binary_open_native(int fd, const struct debug_search *search, struct binary **opened)
{
	int error = binary_open_any_machine(fd, search, opened);

	return error || (*opened)->architecture == NATIVE_ARCHITECTURE ? error :
									 refuse_machine(opened);
}

const struct architecture *binary_architecture(const struct binary *binary)
{
	return binary->architecture;
}

bool binary_is_32_bit(const struct binary *binary)
{
	return binary->is_32_bit;
}

Elf *binary_elf(const struct binary *binary)
{
	return binary->elf;
}

const char *binary_keep_string(struct binary *binary, char *text)
{
	array_push(&binary->strings, text);
	return text;
}

const char *binary_section_name(const struct binary *binary, Elf_Scn *section, GElf_Shdr *header)
{
	size_t names;

	if (!gelf_getshdr(section, header) || elf_getshdrstrndx(binary->elf, &names))
		return "";
	return elf_strptr(binary->elf, names, header->sh_name) ?: "";
}

Elf_Scn *binary_section(const struct binary *binary, const char *name, GElf_Shdr *header)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(binary->elf, section));)
		if (!strcmp(binary_section_name(binary, section, header), name))
			return section;
	return NULL;
}

bool binary_has_section(const struct binary *binary, const char *name)
{
	pthread_mutex_t *lock = (pthread_mutex_t *)&binary->lock;
	GElf_Shdr header;
	bool found;

	pthread_mutex_lock(lock);
	found = binary_section(binary, name, &header);
	pthread_mutex_unlock(lock);
	return found;
}

bool binary_is_go(const struct binary *binary)
{
	return binary_has_section(binary, ".go.buildinfo");
}

const struct segment *binary_segments(const struct binary *binary, size_t *count)
{
	*count = binary->segments.count;
	return binary->segments.items;
}

struct segment binary_lowest_segment(const struct binary *binary)
{
	const struct segment *lowest = NULL;

	array_for_each(segment, &binary->segments)
		if (!lowest || segment->address < lowest->address)
			lowest = segment;
	return lowest ? *lowest : (struct segment){ 0 };
}

bool binary_offset_to_address(const struct binary *binary, uint64_t offset, uint64_t *address)
{
	const uint64_t page =
		binary->architecture ? binary->architecture->largest_page_bytes : PAGE_BYTES;
	const struct segment *best = NULL;

	/*
	 * lld packs segments, so the first page of the code is also the last of another segment.
	 * Callers ask about mapped code, so the executable segment wins.
	 */
	array_for_each(segment, &binary->segments) {
		if (offset < (segment->offset & ~(page - 1)) ||
		    offset >= segment->offset + segment->size)
			continue;
		if (!best || (segment->executable && !best->executable))
			best = segment;
	}
	if (best)
		*address = best->address + (offset - best->offset);
	return best;
}

static const struct segment *segment_at(const struct binary *binary, uint64_t address)
{
	array_for_each(segment, &binary->segments)
		if (address - segment->address < segment->size)
			return segment;
	return NULL;
}

bool binary_address_to_offset(const struct binary *binary, uint64_t address, uint64_t *offset)
{
	const struct segment *segment = segment_at(binary, address);

	if (segment)
		*offset = segment->offset + (address - segment->address);
	return segment;
}

const uint8_t *binary_bytes_at(const struct binary *binary, uint64_t address, size_t *available)
{
	const struct segment *segment = segment_at(binary, address);

	*available = segment ? segment->size - (address - segment->address) : 0;
	return segment ? binary->bytes + segment->offset + (address - segment->address) : NULL;
}

struct code_place binary_code_at(const struct binary *binary, uint64_t address)
{
	const struct segment *segment = segment_at(binary, address);
	struct code_place place = { .address = address };

	place.at = binary_bytes_at(binary, address, &place.after);
	place.before = segment ? address - segment->address : 0;
	return place;
}

bool binary_call_ends_at(const struct binary *binary, uint64_t address)
{
	const struct code_place last = binary_code_at(binary, address - 1);

	return last.at && binary->architecture &&
	       binary->architecture->ends_with_call(last.at - last.before, last.before + 1);
}
