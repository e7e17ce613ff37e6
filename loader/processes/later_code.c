// SPDX-License-Identifier: BSD-2-Clause
/* Judges a dynamic file by the functions that it imports, and a static one by those it contains. */
#include "loader/processes/later_code.h"
#include "common/elf/runtime_table.h"

#include <fnmatch.h>

/* The C library itself loads modules for character sets and for the name service. */
#define LOADERS                                                                           \
	"@(dl?(m)open|?(f)exec[lv]*|posix_spawn*|system|popen|wordexp|syscall|setlocale|" \
	"iconv_open|initgroups|get@(pw|gr|sp|host|serv|proto|net|addr|name)*)"

/* These offer such functions, and use them only for a caller that imports one too. */
#define SYSTEM_LIBRARIES "*/@(libc|libm|libgcc_s|libstdc++|libpthread|libdl|ld-linux*).so*"

static bool is_loader(const char *name)
{
	return !fnmatch(LOADERS, name ?: "", FNM_EXTMATCH);
}

static bool has_file(const struct code_files *files, const char *name)
{
	array_for_each(file, files)
		if (code_file_is_named(file->path, name ?: ""))
			return true;
	return false;
}

static bool contains_loader(struct binary *binary)
{
	size_t count;
	const struct symbol *symbols = binary_symbols(binary, &count);

	for (size_t i = 0; i < count; i++)
		if (is_loader(symbols[i].name))
			return true;
	return false;
}

static bool may_bring_code(const struct code_files *files, const struct code_file *file)
{
	Elf *elf = binary_elf(file->binary);
	bool is_dynamic = false, has_names = false;
	GElf_Shdr header;
	GElf_Sym symbol;
	GElf_Dyn entry;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		uint32_t type = gelf_getshdr(section, &header) ? header.sh_type : SHT_NULL;
		Elf_Data *data = type == SHT_DYNSYM || type == SHT_DYNAMIC ?
					 elf_getdata(section, NULL) :
					 NULL;

		has_names |= type == SHT_SYMTAB;
		for (int i = 1; type == SHT_DYNSYM && data && gelf_getsym(data, i, &symbol); i++)
			if (symbol.st_shndx == SHN_UNDEF &&
			    is_loader(elf_strptr(elf, header.sh_link, symbol.st_name)))
				return true;
		for (int i = 0; type == SHT_DYNAMIC && data && gelf_getdyn(data, i, &entry); i++) {
			is_dynamic |= entry.d_tag == DT_NEEDED;
			if (entry.d_tag == DT_NEEDED &&
			    !has_file(files, elf_strptr(elf, header.sh_link, entry.d_un.d_val)))
				return true;
		}
	}
	/* Nothing can be told of a runtime's own system calls, or of a stripped static file. */
	return binary_has_runtime(file->binary) ||
	       (!is_dynamic && (!has_names || contains_loader(file->binary)));
}

bool later_code_is_possible(const struct code_files *files)
{
	bool has_program = false;

	array_for_each(file, files) {
		if (!fnmatch(SYSTEM_LIBRARIES, file->path, FNM_EXTMATCH))
			continue;
		if (may_bring_code(files, file))
			return true;
		has_program = true;
	}
	return !has_program;
}
