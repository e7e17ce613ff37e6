// SPDX-License-Identifier: BSD-2-Clause
/* The bounds of functions, from .eh_frame, which stripping leaves in place. */
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <string.h>

#include "common/bisect.h"
#include "common/symbols/private.h"

#define FORMAT_BITS 0x0f
#define BASE_BITS 0x70

struct cie {
	uint64_t offset;
	uint8_t encoding; /* of the addresses in its FDEs */
};

struct cursor {
	const uint8_t *at, *end;
	size_t pointer_size;
};

/* Compilers use only the formats of a fixed size for addresses. */
static bool take_value(struct cursor *cursor, uint8_t encoding, uint64_t *value)
{
	const size_t sizes[DW_EH_PE_signed] = { [DW_EH_PE_absptr] = cursor->pointer_size,
						[DW_EH_PE_udata2] = 2,
						[DW_EH_PE_udata4] = 4,
						[DW_EH_PE_udata8] = 8 };
	size_t size = sizes[encoding & FORMAT_BITS & ~DW_EH_PE_signed];

	if (!size || cursor->end - cursor->at < (ptrdiff_t)size)
		return false;
	*value = 0;
	memcpy(value, cursor->at, size);
	cursor->at += size;
	if (encoding & DW_EH_PE_signed && size < sizeof(*value) && *value >> (8 * size - 1))
		*value |= UINT64_MAX << 8 * size;
	return true;
}

static uint8_t address_encoding(const Dwarf_CIE *cie, struct cursor cursor)
{
	uint64_t personality;

	if (cie->augmentation[0] != 'z')
		return DW_EH_PE_absptr;
	cursor.at = cie->augmentation_data;
	for (const char *letter = cie->augmentation + 1; *letter; letter++) {
		uint8_t encoding;

		if (!strchr("RPL", *letter))
			continue;
		if (!cursor.at || cursor.at >= cursor.end)
			return DW_EH_PE_omit;
		encoding = *cursor.at++;
		if (*letter == 'R')
			return encoding;
		if (*letter == 'P' && !take_value(&cursor, encoding, &personality))
			return DW_EH_PE_omit;
	}
	return DW_EH_PE_absptr;
}

static void add_range(struct binary *binary, struct cursor cursor, uint8_t encoding,
		      uint64_t field_address)
{
	uint64_t begin, size;

	if (!take_value(&cursor, encoding, &begin) || !take_value(&cursor, encoding, &size))
		return;
	if ((encoding & BASE_BITS) == DW_EH_PE_pcrel)
		begin += field_address;
	else if (encoding & BASE_BITS)
		return;
	if (begin + size > begin)
		array_push(&binary->frame_ranges, (struct address_range){ begin, begin + size });
}

static int compare_ranges(const void *left, const void *right)
{
	const struct address_range *a = left, *b = right;

	return COMPARE(a->begin, b->begin) ?: COMPARE(a->end, b->end);
}

void frame_ranges_read(struct binary *binary)
{
	ARRAY(struct cie) cies = { 0 };
	GElf_Shdr header;
	Elf_Scn *section = binary_section(binary, ".eh_frame", &header);
	Elf_Data *data = section ? elf_rawdata(section, NULL) : NULL;
	struct cursor whole = { .pointer_size = gelf_getclass(binary->elf) == ELFCLASS32 ? 4 : 8 };
	Dwarf_CFI_Entry entry;
	Dwarf_Off next;

	if (!data || !data->d_buf)
		return;
	whole.at = data->d_buf;
	whole.end = whole.at + data->d_size;
	for (Dwarf_Off offset = 0;
	     !dwarf_next_cfi(binary->bytes, data, true, offset, &next, &entry) && next > offset;
	     offset = next) {
		const struct cie *cie;

		if (dwarf_cfi_cie_p(&entry)) {
			array_push(&cies,
				   (struct cie){ offset, address_encoding(&entry.cie, whole) });
			continue;
		}
		cie = bisect_last(&cies, offset, entry.fde.CIE_pointer);
		if (cie && cie->offset == entry.fde.CIE_pointer)
			add_range(binary,
				  (struct cursor){ entry.fde.start, whole.end, whole.pointer_size },
				  cie->encoding,
				  header.sh_addr + (uint64_t)(entry.fde.start - whole.at));
	}
	array_free(&cies);
	array_sort(&binary->frame_ranges, compare_ranges);
}
