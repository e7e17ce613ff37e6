// SPDX-License-Identifier: BSD-2-Clause
/*
 * Names for PLT stubs, which no symbol table lists. A call into another library goes to a stub in
 * the PLT (procedure linkage table). Linkers lay stubs out in many ways, but each stub jumps
 * through a slot of the GOT (global offset table), and the slot's relocation names the function.
 */
#include <inttypes.h>
#include <string.h>

#include "common/bisect.h"
#include "common/elf/internal.h"

#define STUB_ALIGNMENT 8

/* An entry of the GOT. */
struct slot {
	uint64_t address;
	const char *name; /* NULL for a local ifunc without a symbol */
	uint64_t resolver; /* the address of a local ifunc's resolver */
};

struct got {
	ARRAY(struct slot) slots;
	uint64_t base; /* what 32-bit position-independent code keeps in %ebx */
};

/* The best name of the function at `resolver`, or NULL. */
static const char *ifunc_name(const struct binary *binary, uint64_t resolver)
{
	size_t first = bisect_count(&binary->aliases, symbol.address, resolver - 1);

	if (first < binary->aliases.count &&
	    binary->aliases.items[first].symbol.address == resolver)
		return binary->aliases.items[first].symbol.name;
	return NULL;
}

/* Reads either kind of relocation. The kind without an addend (REL) has it in the slot. */
static bool read_relocation(const struct binary *binary, Elf_Data *data, int index, GElf_Rela *out)
{
	const uint8_t *slot;
	uint32_t addend = 0;
	size_t available;
	GElf_Rel plain;

	if (data->d_type == ELF_T_RELA)
		return gelf_getrela(data, index, out);
	if (!gelf_getrel(data, index, &plain))
		return false;
	slot = binary_bytes_at(binary, plain.r_offset, &available);
	if (available >= sizeof(addend))
		memcpy(&addend, slot, sizeof(addend));
	*out = (GElf_Rela){ plain.r_offset, plain.r_info, addend };
	return true;
}

/* Adds the slots that one relocation section fills. `table_index` is its symbol table's. */
static void read_slots(const struct binary *binary, Elf_Scn *section, size_t table_index,
		       struct got *got)
{
	const struct architecture *architecture = binary->architecture;
	uint64_t irelative = binary->is_32_bit ? R_386_IRELATIVE : architecture->indirect_relative;
	Elf_Scn *table = elf_getscn(binary->elf, table_index);
	Elf_Data *symbols = table ? elf_getdata(table, NULL) : NULL;
	Elf_Data *data = elf_getdata(section, NULL);
	GElf_Rela relocation;
	GElf_Shdr header;
	GElf_Sym symbol;

	for (int i = 0; data && read_relocation(binary, data, i, &relocation); i++) {
		struct slot slot = { relocation.r_offset, NULL, (uint64_t)relocation.r_addend };
		uint64_t type = GELF_R_TYPE(relocation.r_info);

		if (type == irelative)
			slot.name = ifunc_name(binary, slot.resolver);
		else if ((type == architecture->jump_slot || type == architecture->global_data) &&
			 symbols && gelf_getshdr(table, &header) &&
			 gelf_getsym(symbols, (int)GELF_R_SYM(relocation.r_info), &symbol))
			slot.name = elf_strptr(binary->elf, header.sh_link, symbol.st_name);
		else
			continue;
		array_push(&got->slots, slot);
	}
}

static int compare_slots(const void *a, const void *b)
{
	return COMPARE(((const struct slot *)a)->address, ((const struct slot *)b)->address);
}

static void read_got(const struct binary *binary, struct got *got)
{
	Elf_Scn *section = NULL;
	GElf_Shdr header;
	uint64_t bytes = 0;

	/* The limit stops a file whose sections all claim the same bytes. */
	while (binary->architecture && bytes <= binary->size &&
	       (section = elf_nextscn(binary->elf, section))) {
		if (!gelf_getshdr(section, &header) || !(header.sh_flags & SHF_ALLOC) ||
		    (header.sh_type != SHT_RELA && header.sh_type != SHT_REL))
			continue;
		read_slots(binary, section, header.sh_link, got);
		bytes += header.sh_size;
	}
	array_sort(&got->slots, compare_slots);
	if (binary_section(binary, ".got.plt", &header) || binary_section(binary, ".got", &header))
		got->base = header.sh_addr;
}

/* The slot through which a stub at `address` jumps, or NULL if none begins there. */
static const struct slot *slot_of_stub(const struct binary *binary, const struct got *got,
				       uint64_t address)
{
	const struct code_place place = binary_code_at(binary, address);
	const struct slot *slot;
	uint64_t target;

	if (!place.at)
		return NULL;
	target = binary->architecture->slot_of_stub(place, binary->is_32_bit ? &got->base : NULL);
	slot = bisect_last(&got->slots, address, target);
	return target && slot && slot->address == target ? slot : NULL;
}

static void add_stub(struct binary *binary, const char *name, uint64_t from, uint64_t to)
{
	array_push(&binary->aliases,
		   (struct alias){ .symbol = { from, to - from, name, .is_plt = true },
				   .section_end = to });
}

/* Tries each aligned address of the section. A stub reaches to the next one that is found. */
static void read_stubs(struct binary *binary, const struct got *got, const char *section)
{
	const char *name = section; /* for the code before the first stub: lazy binding */
	uint64_t begin, end;
	GElf_Shdr header;
	size_t available;

	if (!binary_section(binary, section, &header) || !header.sh_size ||
	    !binary_bytes_at(binary, header.sh_addr, &available) || header.sh_size > available)
		return;
	begin = header.sh_addr;
	end = begin + header.sh_size;
	for (uint64_t offset = 0; offset < header.sh_size; offset += STUB_ALIGNMENT) {
		uint64_t address = header.sh_addr + offset;
		const struct slot *slot = slot_of_stub(binary, got, address);

		if (!slot)
			continue;
		if (offset)
			add_stub(binary, name, begin, address);
		begin = address;
		name = binary_keep_string(
			binary, slot->name ?
					memory_printf("%s@plt", slot->name) :
					memory_printf("ifunc+%#" PRIx64 "@plt", slot->resolver));
	}
	add_stub(binary, name, begin, end);
}

void plt_read(struct binary *binary)
{
	static const char *const sections[] = { ".plt", ".plt.sec", ".plt.got", ".plt.bnd",
						".iplt" };
	struct got got = { 0 };

	if (!binary->architecture)
		return;
	read_got(binary, &got);
	for (size_t i = 0; i < ARRAY_SIZE(sections); i++)
		read_stubs(binary, &got, sections[i]);
	array_free(&got.slots);
}

uint64_t plt_find_slot(const struct binary *binary, const char *name)
{
	struct got got = { 0 };
	uint64_t address = 0;

	read_got(binary, &got);
	array_for_each(slot, &got.slots)
		if (slot->name && !strcmp(slot->name, name))
			address = slot->address;
	array_free(&got.slots);
	return address;
}
