// SPDX-License-Identifier: BSD-2-Clause
/*
 * Source lines and inlined functions, from DWARF.
 *
 * The first look-up indexes the compilation units by address. The first question about inlining in
 * a unit walks that unit's tree once, and flattens it into ranges sorted by address. Every later
 * look-up is a binary search.
 */
#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "common/bisect.h"
#include "common/elf/dwarf_names.h"
#include "common/elf/internal.h"
#include "common/elf/names.h"
#include "common/elf/runtime_table.h"
#include "common/elf/split_dwarf.h"

#define MAX_NESTING 256
#define NO_PARENT SIZE_MAX
#define MAX_SEARCHED_BYTES (16 << 20) /* of other units, for copies of a function */

/* A range of code that the compiler inlined from another function. */
struct inlined {
	uint64_t begin, end;
	Dwarf_Die die;
	size_t parent; /* the index of the nearest range around this one, or NO_PARENT */
	unsigned int depth; /* in the tree of DWARF entries */
};

/* A compilation unit. */
struct unit {
	Dwarf_Die die;
	bool searched_split;
	struct split_unit *split; /* the rest of the unit, if `die` is only its skeleton */
	bool has_inlined; /* `inlined` has been filled */
	ARRAY(struct inlined) inlined;
	Dwarf_Off last_visited; /* the offset of the last entry that collect_inlined() saw */
};

struct unit_range {
	uint64_t begin, end;
	size_t unit; /* an index into `units` */
};

struct debug_info {
	struct debug_sections sections;
	struct dwarf_file main, dwz;
	struct binary *dwz_file;
	struct split_dwarf split;
	struct qualified_name *names;
	ARRAY(struct unit) units;
	ARRAY(struct unit_range) ranges; /* our own index, since clang writes no .debug_aranges */
};

/*
 * Gives libdw the dwz file, if the DWARF refers to one. Returns whether the DWARF is safe to read.
 * It is not if a candidate was a FIFO or a device: libdw would look for the file by itself, and
 * could block on that candidate.
 */
static bool attach_dwz_file(struct debug_info *info, const struct binary *binary)
{
	struct debug_sections sections;
	struct build_id id = { 0 };
	const void *bytes;
	const char *path;
	ssize_t size = dwelf_dwarf_gnu_debugaltlink(info->main.dwarf, &path, &bytes);
	int error;

	if (size <= 0)
		return true;
	if ((size_t)size <= sizeof(id.bytes)) {
		id.size = (uint8_t)size;
		memcpy(id.bytes, bytes, id.size);
	}
	error = debug_file_open_dwz(binary, path, &id, &info->dwz_file);
	if (error)
		return error != -ENODEV;
	sections = dwarf_file_sections(info->dwz_file, DEBUG_INFO, DEBUG_LINE_STR, false);
	/* Where only strings are shared, dwz writes no units, and libdw would refuse the file. */
	if (!sections.of[DEBUG_INFO].size)
		sections.of[DEBUG_INFO] = (struct section_bytes){ (const uint8_t *)"", 1 };
	info->dwz = dwarf_file_open(&sections);
	if (info->dwz.dwarf)
		dwarf_setalt(info->main.dwarf, info->dwz.dwarf);
	return true;
}

/*
 * If several units begin at one address, the unit that comes first in the file sorts last, where
 * bisect_last() finds it.
 */
static int compare_unit_ranges(const void *left, const void *right)
{
	const struct unit_range *a = left, *b = right;

	return COMPARE(a->begin, b->begin) ?: COMPARE(b->unit, a->unit);
}

static void index_units(struct debug_info *info)
{
	Dwarf_Addr base, begin, end;
	Dwarf_CU *unit = NULL;
	Dwarf_Die die;

	while (!dwarf_get_units(info->main.dwarf, unit, &unit, NULL, NULL, &die, NULL)) {
		/* The linker leaves the code that it discarded at address 0. */
		for (ptrdiff_t at = 0;
		     die.addr && (at = dwarf_ranges(&die, at, &base, &begin, &end)) > 0;)
			if (begin && begin < end)
				array_push(&info->ranges,
					   (struct unit_range){ begin, end, info->units.count });
		array_push(&info->units, (struct unit){ .die = die });
	}
	array_sort(&info->ranges, compare_unit_ranges);
}

/* Without usable DWARF the result is an empty index, so that nothing is tried twice. */
static struct debug_info *read_debug_info(struct binary *binary)
{
	struct debug_info *info = memory_new(struct debug_info);
	struct binary *source = binary;
	GElf_Shdr header;

	if (!binary_section(binary, ".debug_info", &header) &&
	    !binary_section(binary, ".zdebug_info", &header))
		source = debug_file_of(binary);
	if (!source)
		return info;
	info->sections = dwarf_file_sections(source, DEBUG_INFO, DEBUG_ALTLINK, false);
	info->main = dwarf_file_open(&info->sections);
	info->split.main = &info->sections;
	if (info->main.dwarf && attach_dwz_file(info, binary))
		index_units(info);
	return info;
}

void debug_info_free(struct debug_info *info)
{
	if (!info)
		return;
	array_for_each(unit, &info->units) {
		array_free(&unit->inlined);
		split_unit_close(unit->split);
	}
	array_free(&info->units);
	array_free(&info->ranges);
	dwarf_names_free(info->names);
	dwarf_file_close(&info->main);
	dwarf_file_close(&info->dwz);
	layout_close(info->split.package);
	layout_close(info->dwz_file);
	free(info);
}

/* The caller holds the lock. */
static struct unit *unit_at(struct binary *binary, uint64_t address)
{
	const struct unit_range *range;

	if (!binary->debug_info)
		binary->debug_info = read_debug_info(binary);
	range = bisect_last(&binary->debug_info->ranges, begin, address);
	return range && address < range->end ? &binary->debug_info->units.items[range->unit] : NULL;
}

static struct source_line source_line_of(struct unit *unit, const char *file, uint64_t line)
{
	Dwarf_Attribute attribute;
	const char *folder = dwarf_formstring(dwarf_attr(&unit->die, DW_AT_comp_dir, &attribute));

	if (!file || !line || line > UINT32_MAX)
		return (struct source_line){ 0 };
	/* libdw has put a relative folder in front already. */
	return (struct source_line){ file, (uint32_t)line,
				     file[0] != '/' && folder && folder[0] == '/' ? folder : NULL };
}

static struct source_line line_in_dwarf(struct binary *binary, uint64_t address)
{
	struct unit *unit = unit_at(binary, address);
	Dwarf_Line *row = unit ? dwarf_getsrc_die(&unit->die, address) : NULL;
	int number = 0;

	if (!row || dwarf_lineno(row, &number))
		return (struct source_line){ 0 };
	return source_line_of(unit, dwarf_linesrc(row, NULL, NULL), (uint64_t)number);
}

/* The runtime's table comes first, here and below, because it needs no decompressing. */
bool binary_line_at(struct binary *binary, uint64_t address, struct source_line *line)
{
	pthread_mutex_lock(&binary->lock);
	if (!runtime_table_line_at(binary, address, line))
		*line = line_in_dwarf(binary, address);
	pthread_mutex_unlock(&binary->lock);
	return line->file;
}

/* The root of the unit's functions. Without its split part, a skeleton may still have some. */
static Dwarf_Die *tree_of(struct binary *binary, struct unit *unit)
{
	if (!unit->searched_split)
		unit->split = split_unit_open(&binary->debug_info->split, binary, &unit->die);
	unit->searched_split = true;
	return unit->split ? &unit->split->die : &unit->die;
}

static void add_inlined(struct unit *unit, Dwarf_Die *die, unsigned int depth)
{
	struct address_range range;
	Dwarf_Addr base = 0;

	for (ptrdiff_t at = 0; (at = split_unit_ranges(unit->split, die, at, &base, &range)) > 0;)
		if (range.begin < range.end)
			array_push(&unit->inlined, (struct inlined){ range.begin, range.end, *die,
								     NO_PARENT, depth });
}

/* Whether the linker has discarded the function. What was inlined into it then lies near 0. */
static bool is_discarded(Dwarf_Die *die)
{
	Dwarf_Addr address;

	return dwarf_tag(die) == DW_TAG_subprogram && !dwarf_lowpc(die, &address) && !address;
}

static void collect_inlined(struct unit *unit, Dwarf_Die *parent, unsigned int depth)
{
	Dwarf_Die die;

	if (depth > MAX_NESTING || dwarf_child(parent, &die))
		return;
	do {
		/* Damaged sibling links could lead through the same entries again and again. */
		if (dwarf_dieoffset(&die) <= unit->last_visited)
			return;
		unit->last_visited = dwarf_dieoffset(&die);
		if (dwarf_tag(&die) == DW_TAG_inlined_subroutine)
			add_inlined(unit, &die, depth);
		if (!is_discarded(&die))
			collect_inlined(unit, &die, depth + 1);
	} while (!dwarf_siblingof(&die, &die));
}

static int compare_inlined(const void *left, const void *right)
{
	const struct inlined *a = left, *b = right;

	return COMPARE(a->begin, b->begin) ?: COMPARE(a->depth, b->depth);
}

/*
 * Returns the innermost range that holds `address`, among the range at `index` and those around it,
 * or NO_PARENT. The range at `index` must not begin after `address`.
 */
static size_t enclosing(const struct unit *unit, size_t index, uint64_t address)
{
	while (index != NO_PARENT && unit->inlined.items[index].end <= address)
		index = unit->inlined.items[index].parent;
	return index;
}

static void index_inlined(struct binary *binary, struct unit *unit)
{
	collect_inlined(unit, tree_of(binary, unit), 0);
	array_sort(&unit->inlined, compare_inlined);
	for (size_t i = 1; i < unit->inlined.count; i++)
		unit->inlined.items[i].parent =
			enclosing(unit, i - 1, unit->inlined.items[i].begin);
	unit->has_inlined = true;
}

/* The files of a split unit are listed with its skeleton too. */
static struct source_line call_site_of(struct unit *unit, Dwarf_Die *die)
{
	Dwarf_Attribute attribute;
	Dwarf_Word file, line;
	Dwarf_Files *files;

	if (dwarf_formudata(dwarf_attr(die, DW_AT_call_file, &attribute), &file) ||
	    dwarf_formudata(dwarf_attr(die, DW_AT_call_line, &attribute), &line) || !line ||
	    dwarf_getsrcfiles(&unit->die, &files, NULL))
		return (struct source_line){ 0 };
	return source_line_of(unit, dwarf_filesrc(files, file, NULL, NULL), line);
}

size_t binary_inlined_at(struct binary *binary, uint64_t address, struct inlined_call *calls,
			 size_t capacity)
{
	size_t count = 0, index;
	struct unit *unit;

	pthread_mutex_lock(&binary->lock);
	unit = runtime_table_inlined_at(binary, address, calls, capacity, &count) ?
		       NULL :
		       unit_at(binary, address);
	if (unit && !unit->has_inlined)
		index_inlined(binary, unit);
	/* If no range begins at or before the address, the subtraction wraps to NO_PARENT. */
	index = unit ? enclosing(unit, bisect_count(&unit->inlined, begin, address) - 1, address) :
		       NO_PARENT;
	while (index != NO_PARENT && count < capacity) {
		Dwarf_Die *die = &unit->inlined.items[index].die;
		const char *name = dwarf_names_qualified(&binary->debug_info->names, die);

		if (name)
			calls[count++] = (struct inlined_call){ name, call_site_of(unit, die) };
		index = enclosing(unit, unit->inlined.items[index].parent, address);
	}
	pthread_mutex_unlock(&binary->lock);
	return count;
}

/* GCC describes a part that it has put back into its function as called where that is declared. */
static bool is_called_elsewhere(Dwarf_Die *die)
{
	Dwarf_Attribute attribute;
	Dwarf_Word call_line;
	int line;

	return dwarf_formudata(dwarf_attr(die, DW_AT_call_line, &attribute), &call_line) ||
	       dwarf_decl_line(die, &line) || call_line != (Dwarf_Word)line;
}

struct copy_search {
	const char *symbol, *demangled;
	Dwarf_Off last_visited;
};

static bool holds_copy(struct copy_search *search, Dwarf_Die *parent, unsigned int depth)
{
	Dwarf_Die die;

	if (depth > MAX_NESTING || dwarf_child(parent, &die))
		return false;
	do {
		const char *name = dwarf_tag(&die) == DW_TAG_inlined_subroutine ?
					   dwarf_names_plain(&die) :
					   NULL;

		if (dwarf_dieoffset(&die) <= search->last_visited)
			return false;
		search->last_visited = dwarf_dieoffset(&die);
		if (name &&
		    (name_is_entry_of(search->symbol, name) ||
		     name_is_entry_of(search->demangled, name)) &&
		    is_called_elsewhere(&die))
			return true;
		if (holds_copy(search, &die, depth + 1))
			return true;
	} while (!dwarf_siblingof(&die, &die));
	return false;
}

static bool has_copy_in_dwarf(struct binary *binary, const struct symbol *function)
{
	char *demangled = name_demangle(function->name);
	struct unit *own = unit_at(binary, function->address);
	bool found = false;

	array_for_each(unit, &binary->debug_info->units)
		if (own && !found && unit->die.addr &&
		    (unit == own || dwarf_dieoffset(&unit->die) < MAX_SEARCHED_BYTES))
			found = holds_copy(&(struct copy_search){ function->name, demangled, 0 },
					   unit == own ? tree_of(binary, unit) : &unit->die, 0);
	free(demangled);
	return found;
}

bool binary_has_inlined_copy(struct binary *binary, const struct symbol *function)
{
	bool found;

	pthread_mutex_lock(&binary->lock);
	if (!runtime_table_find_copy(binary, function, &found))
		found = has_copy_in_dwarf(binary, function);
	pthread_mutex_unlock(&binary->lock);
	return found;
}

static void visit_file(const struct binary *file, const char *ending, debug_file_visitor *visit,
		       void *context)
{
	if (file)
		visit(context, ending, file->bytes, file->size);
}

/* Each split unit is closed again at once, since a large program has thousands. */
static void visit_dwo_files(struct binary *binary, debug_file_visitor *visit, void *context)
{
	array_for_each(unit, &binary->debug_info->units) {
		struct split_unit *split =
			unit->die.addr ?
				split_unit_open(&binary->debug_info->split, binary, &unit->die) :
				NULL;
		char ending[32];
		uint64_t id;

		if (split &&
		    !dwarf_cu_info(unit->die.cu, NULL, NULL, NULL, NULL, &id, NULL, NULL)) {
			snprintf(ending, sizeof(ending), ENDING_OF_DWO_FILE, id);
			visit_file(split->dwo, ending, visit, context);
		}
		split_unit_close(split);
	}
}

void binary_visit_debug_files(struct binary *binary, debug_file_visitor *visit, void *context)
{
	GElf_Shdr header;

	pthread_mutex_lock(&binary->lock);
	/* A separate debug file is searched for only if the binary lacks symbols or DWARF. */
	if (!binary_section(binary, ".symtab", &header))
		debug_file_of(binary);
	unit_at(binary, 0);
	visit_dwo_files(binary, visit, context);
	visit_file(binary->debug_file, ENDING_OF_DEBUG_FILE, visit, context);
	visit_file(binary->debug_info->dwz_file, ENDING_OF_DWZ_FILE, visit, context);
	visit_file(binary->debug_info->split.package, ENDING_OF_PACKAGE, visit, context);
	pthread_mutex_unlock(&binary->lock);
}
