// SPDX-License-Identifier: BSD-2-Clause
/*
 * Builds the table of functions, in which each address has at most one name.
 *
 * Every code symbol of .symtab (the file's own, or else its debug file's, or else that in
 * .gnu_debugdata or the runtime's table) and of .dynsym becomes an alias, as does each PLT stub. Of
 * the aliases at one address the best is chosen. Sizes that are missing come from .eh_frame, and
 * those that overlap are cut.
 */
#include <string.h>
#include <sys/param.h>

#include "common/bisect.h"
#include "common/elf/internal.h"
#include "common/elf/runtime_table.h"

/* Turns "memcpy@@GLIBC_2.14" into "memcpy". */
static const char *without_version(struct binary *binary, const char *name)
{
	const char *version = strchr(name + 1, '@');

	/* Other toolchains put an @ in names, as Go does for a module's version. */
	if (!version || strchr(name, '/'))
		return name;
	return binary_keep_string(binary, memory_printf("%.*s", (int)(version - name), name));
}

/* Adds `entry` if it names code. `strings` is the index of its string table in `elf`. */
static void add_alias(struct binary *binary, Elf *elf, const GElf_Sym *entry, size_t strings)
{
	int type = GELF_ST_TYPE(entry->st_info);
	uint64_t thumb_bit = binary->machine == EM_ARM;
	GElf_Shdr section;
	const char *name;

	if (type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE)
		return;
	if (entry->st_shndx == SHN_UNDEF || entry->st_shndx >= SHN_LORESERVE ||
	    !gelf_getshdr(elf_getscn(elf, entry->st_shndx), &section) ||
	    !(section.sh_flags & SHF_EXECINSTR) || section.sh_size > UINT64_MAX - section.sh_addr ||
	    entry->st_value - section.sh_addr >= section.sh_size)
		return;
	name = elf_strptr(elf, strings, entry->st_name);
	/* Labels with a dot are the assembler's own, or annobin's. ARM's with a $ mark code or
	 * data. */
	if (!name || !name[0] || (type == STT_NOTYPE && strchr(".$", name[0])))
		return;
	array_push(&binary->aliases, (struct alias){
					     .symbol = { .address = entry->st_value & ~thumb_bit,
							 .size = entry->st_size,
							 .name = without_version(binary, name),
							 .is_ifunc = type == STT_GNU_IFUNC },
					     .section_end = section.sh_addr + section.sh_size,
					     .is_label = type == STT_NOTYPE,
					     .is_local = GELF_ST_BIND(entry->st_info) == STB_LOCAL,
					     .is_weak = GELF_ST_BIND(entry->st_info) == STB_WEAK,
				     });
}

/* Returns whether the table named any function. */
static bool read_table(struct binary *binary, Elf *elf, uint32_t type)
{
	size_t before = binary->aliases.count;
	Elf_Scn *section = NULL;
	GElf_Shdr header;
	Elf_Data *data;
	GElf_Sym entry;

	while ((section = elf_nextscn(elf, section)))
		if (gelf_getshdr(section, &header) && header.sh_type == type)
			break;
	data = section ? elf_getdata(section, NULL) : NULL;
	for (int i = 1; data && gelf_getsym(data, i, &entry); i++)
		add_alias(binary, elf, &entry, header.sh_link);
	return binary->aliases.count > before;
}

/*
 * Orders the aliases of one address; the lowest is the name that a programmer would have written.
 * Each penalty outweighs all later ones together.
 */
static unsigned int name_rank(const struct alias *alias)
{
	const char *name = alias->symbol.name;
	const bool penalties[] = { !alias->symbol.is_ifunc, alias->is_label,
				   !alias->symbol.size,	    alias->is_local,
				   name[0] == '_',	    !strncmp(name, "__", 2),
				   alias->is_weak };
	unsigned int score = 0;

	for (size_t i = 0; i < ARRAY_SIZE(penalties); i++)
		score = score << 1 | penalties[i];
	return score;
}

static int compare_aliases(const void *left, const void *right)
{
	const struct alias *a = left, *b = right;
	int order = COMPARE(a->symbol.address, b->symbol.address) ?:
			    COMPARE(name_rank(a), name_rank(b));

	if (!order)
		order = COMPARE(strlen(a->symbol.name), strlen(b->symbol.name));
	return order ?: strcmp(a->symbol.name, b->symbol.name);
}

/*
 * Where the alias's code ends, at the latest with its section. A symbol without a size ends with
 * the range of .eh_frame around it, or else where the next range begins.
 */
static uint64_t end_of(const struct binary *binary, const struct alias *alias)
{
	uint64_t address = alias->symbol.address, end = alias->section_end;
	size_t next = bisect_count(&binary->frame_ranges, begin, address);
	const struct frame_range *ranges = binary->frame_ranges.items;

	if (alias->symbol.size)
		return address + MIN(alias->symbol.size, end - address);
	if (next && address < ranges[next - 1].end)
		return MIN(ranges[next - 1].end, end);
	return next < binary->frame_ranges.count ? MIN(ranges[next].begin, end) : end;
}

/*
 * Goes through the sorted aliases. One that begins inside the last symbol is dropped if it is
 * another name for that symbol, or a label in a function of known size. Any other ends the last
 * symbol there.
 */
static void choose_symbols(struct binary *binary)
{
	const struct alias *chosen = NULL;

	array_for_each(alias, &binary->aliases) {
		struct symbol *last =
			chosen ? &binary->symbols.items[binary->symbols.count - 1] : NULL;
		struct symbol symbol = alias->symbol;
		uint64_t end = end_of(binary, alias);

		if (last && symbol.address - last->address < last->size) {
			if (symbol.address == last->address ||
			    (alias->is_label && chosen->symbol.size))
				continue;
			/* A second entry point takes over the rest of the function. */
			if (chosen->symbol.size && end < last->address + last->size)
				end = last->address + last->size;
			last->size = symbol.address - last->address;
		}
		symbol.size = end - symbol.address;
		array_push(&binary->symbols, symbol);
		chosen = alias;
	}
}

void symbol_table_read(struct binary *binary)
{
	bool has_names = read_table(binary, binary->elf, SHT_SYMTAB);

	if (!has_names && debug_file_of(binary))
		has_names = read_table(binary, binary->debug_file->elf, SHT_SYMTAB);
	if (!has_names && debug_file_unpack_embedded(binary))
		read_table(binary, binary->embedded_file->elf, SHT_SYMTAB);
	if (!has_names)
		runtime_table_read_names(binary);
	read_table(binary, binary->elf, SHT_DYNSYM);
	array_sort(&binary->aliases, compare_aliases);
	plt_read(binary);
	array_sort(&binary->aliases, compare_aliases);
	eh_frame_read_ranges(binary);
	choose_symbols(binary);
}
