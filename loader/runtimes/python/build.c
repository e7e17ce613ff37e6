// SPDX-License-Identifier: BSD-2-Clause
/* Goes by the dynamic symbols, which extension modules need, and so no stripping removes. */
#include "loader/runtimes/python/build.h"

#include <stdio.h>

#include "common/memory.h"

#define FINAL_RELEASE 0xf0 /* the lowest byte of Py_Version */

enum wanted_symbol {
	WANTED_RUNTIME,
	WANTED_CODE_TYPE,
	WANTED_EVALUATOR,
	WANTED_VERSION,
	WANTED_IF_DEBUG,
	WANTED_IF_TRACING,
	WANTED_IF_FREE_THREADED,
	WANTED_COUNT
};

static const char *const wanted_names[WANTED_COUNT] = {
	[WANTED_RUNTIME] = "_PyRuntime",
	[WANTED_CODE_TYPE] = "PyCode_Type",
	[WANTED_EVALUATOR] = "_PyEval_EvalFrameDefault",
	[WANTED_VERSION] = "Py_Version",
	[WANTED_IF_DEBUG] = "_Py_NegativeRefcount",
	[WANTED_IF_TRACING] = "PyModule_Create2TraceRefs",
	[WANTED_IF_FREE_THREADED] = "_Py_MergeZeroLocalRefcount",
};

static void find_symbols(Elf *elf, GElf_Sym found[WANTED_COUNT])
{
	Elf_Scn *section = NULL;
	GElf_Shdr header;
	Elf_Data *data;
	GElf_Sym entry;

	while ((section = elf_nextscn(elf, section)))
		if (gelf_getshdr(section, &header) && header.sh_type == SHT_DYNSYM)
			break;
	/* Most binaries are ruled out by one search of their names. */
	data = section ? elf_getdata(elf_getscn(elf, header.sh_link), NULL) : NULL;
	if (!data || !data->d_buf ||
	    (!memmem(data->d_buf, data->d_size, "PyCode_Type", strlen("PyCode_Type")) &&
	     !memmem(data->d_buf, data->d_size, "_PyRuntime", strlen("_PyRuntime"))))
		return;
	data = elf_getdata(section, NULL);
	for (int i = 1; data && gelf_getsym(data, i, &entry); i++) {
		const char *name = elf_strptr(elf, header.sh_link, entry.st_name);

		for (size_t j = 0; name && entry.st_shndx != SHN_UNDEF && j < WANTED_COUNT; j++)
			if (!strcmp(name, wanted_names[j]))
				found[j] = entry;
	}
}

/* What keeps us from reading any version of this build, as it reads before "Python"; or "". */
static const char *describe_variant(const struct binary *binary, const GElf_Sym *symbols,
				    uint32_t number)
{
	if (binary_is_32_bit(binary))
		return "a 32-bit build of ";
	if (symbols[WANTED_IF_FREE_THREADED].st_value)
		return "a free-threaded build of ";
	if (symbols[WANTED_IF_DEBUG].st_value || symbols[WANTED_IF_TRACING].st_value)
		return "a debug build of ";
	return (number & 0xff) == FINAL_RELEASE ? "" : "a pre-release of ";
}

static void identify(const struct binary *binary, const GElf_Sym *symbols,
		     struct python_build *build)
{
	size_t size;
	const uint8_t *bytes = binary_bytes_at(binary, symbols[WANTED_VERSION].st_value, &size);
	const struct python_version *known;
	const char *variant;
	uint32_t number;

	if (!symbols[WANTED_VERSION].st_value || size < sizeof(number)) {
		snprintf(build->name, sizeof(build->name), "a Python older than 3.%d",
			 PYTHON_FIRST_MINOR);
		return;
	}
	memcpy(&number, bytes, sizeof(number));
	variant = describe_variant(binary, symbols, number);
	known = number >> 24 == 3 ? python_version_of(number >> 16 & 0xff) : NULL;
	if (known && !variant[0]) {
		struct python_version version = *known;

		bytes = binary_bytes_at(binary, build->runtime, &size);
		if (build->runtime && build->code_type &&
		    python_version_adjust(&version, bytes, size))
			build->version = version;
		else
			variant = "an unusual build of ";
	}
	snprintf(build->name, sizeof(build->name), "%sPython %u.%u.%u", variant, number >> 24,
		 number >> 16 & 0xff, number >> 8 & 0xff);
}

struct python_build python_build_of(const struct binary *binary)
{
	GElf_Sym symbols[WANTED_COUNT] = { 0 };
	const GElf_Sym *evaluator = &symbols[WANTED_EVALUATOR];
	struct python_build build = { 0 };

	find_symbols(binary_elf(binary), symbols);
	build.runtime = symbols[WANTED_RUNTIME].st_value;
	build.code_type = symbols[WANTED_CODE_TYPE].st_value;
	build.evaluator = (struct address_range){ evaluator->st_value,
						  evaluator->st_value + evaluator->st_size };
	if (build.evaluator.begin)
		identify(binary, symbols, &build);
	return build;
}
