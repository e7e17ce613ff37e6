// SPDX-License-Identifier: BSD-2-Clause
/*
 * From an address to its function. A name comes from the kernel's symbols, the ELF file's symbols
 * or a JIT compiler. Code without one is named by its image and address, and bounded by its unwind
 * information if it has any. Functions are made on first use, since a trace touches few of all that
 * its images hold.
 */
#include <inttypes.h>
#include <string.h>

#include "common/bisect.h"
#include "common/elf/binary.h"
#include "common/elf/names.h"
#include "common/jit/compilers.h"
#include "common/x86/thunk.h"
#include "decode/model/internal.h"
#include "decode/model/jit_dump.h"
#include "decode/model/jit_map.h"

#define NAMELESS_JIT_CODE "[JIT code]"

/* The result of a search, before it is entered in the table and gets its name and index. */
struct function_match {
	struct function function;
	uint64_t shown_address; /* goes into the name, if there is no symbol */
};

static bool find_in_kernel(const struct trace *trace, uint64_t address,
			   struct function_match *found)
{
	const struct kernel_symbol *symbol =
		bisect_last(&trace->index->kernel_symbols, address, address);

	if (!symbol || address - symbol->address >= symbol->size)
		return false;
	found->function = (struct function){
		.symbol = symbol->name,
		.image = symbol->module,
		.begin_offset = symbol->address,
		.end_offset = symbol->address + symbol->size,
	};
	return true;
}

static bool find_in_jit_map(const struct process *process, uint64_t address,
			    struct function_match *found)
{
	const struct jit_map *map = process ? process_entry_of(process)->jit_map : NULL;
	const struct jit_symbol *symbol = map ? jit_map_find(map, address) : NULL;

	if (symbol)
		found->function = (struct function){ .symbol = symbol->name,
						     .image = map->image,
						     .begin_offset = symbol->begin,
						     .end_offset = symbol->end };
	return symbol;
}

/* Whatever is loaded under one name is one function, however often it is moved or compiled. */
static bool find_in_jit_dump(const struct space *space, uint64_t address,
			     struct function_match *found)
{
	const struct mapping *mapping = space_find_jit(space, address);
	const struct jit_function *function;

	if (!mapping)
		return false;
	function = jit_dump_function_at(image_entry_of(mapping->image)->jit_dump, mapping->offset);
	found->function = (struct function){ .symbol = function->symbol, .image = mapping->image };
	return true;
}

/* For the code from `offset` on, which has no symbol. */
static enum thunk_kind thunk_at(const struct image *image, uint64_t offset)
{
	return image->bytes && offset < image->size ?
		       thunk_of_code(image->bytes + offset, image->size - offset) :
		       THUNK_NONE;
}

/*
 * Always finds something, if only the one address. `own` is the image's own number for the address:
 * the one that the ELF file was linked at, or the offset in an image that is not ELF.
 */
static void find_in_mapping(const struct mapping *mapping, uint64_t address,
			    struct function_match *found)
{
	uint64_t offset = mapping->offset + (address - mapping->start), own = offset;
	struct binary *binary = mapping->image->binary;
	struct function *function = &found->function;
	const struct symbol *symbol = NULL;
	struct address_range range;

	if (binary && !binary_offset_to_address(binary, offset, &own))
		binary = NULL;
	if (binary)
		symbol = binary_symbol_at(binary, own);
	if (symbol) {
		range = (struct address_range){ symbol->address, symbol->address + symbol->size };
		function->symbol = symbol->name;
		function->is_plt = symbol->is_plt;
	} else if (!binary || !binary_nameless_range(binary, own, &range)) {
		range = (struct address_range){ own, own + 1 };
		function->is_unbounded = true;
	} else {
		function->is_cold_part = binary_is_cold_part(binary, range.begin);
	}
	function->image = mapping->image;
	function->begin_offset = offset - (own - range.begin);
	/* A PLT's names are made up, and lld's -z retpolineplt puts a thunk before its stubs. */
	if (symbol ? symbol->is_plt : !function->is_unbounded)
		function->thunk = thunk_at(mapping->image, function->begin_offset);
	function->end_offset = offset + (range.end - own);
	found->shown_address = range.begin;
}

/*
 * Finds one of the kernel's thunks that have no symbol. Their pages lie between modules, where the
 * guessed size of another function may cover them.
 */
static bool find_in_thunk_page(const struct mapping *mapping, uint64_t address,
			       struct function_match *found)
{
	const struct image *image = mapping->image;
	size_t in_page = address % PAGE_BYTES, size;
	uint64_t page = address - in_page, offset = mapping->offset + (page - mapping->start);

	if (!image->bytes || offset >= image->size || image->size - offset < PAGE_BYTES)
		return false;
	size = thunk_page_find(image->bytes + offset, &in_page);
	if (!size)
		return false;
	found->function = (struct function){ .image = image,
					     .begin_offset = offset + in_page,
					     .end_offset = offset + in_page + size,
					     .thunk = THUNK_BRANCH };
	found->shown_address = page + in_page;
	return true;
}

/*
 * The mapping that gives the address its name. A CODE record changes instructions but not the
 * function that they are in, so this looks beneath one.
 */
static const struct mapping *named_mapping(const struct space *space, uint64_t address)
{
	const struct mapping *mapping = space_find(space, address), *beneath;

	if (!mapping || !mapping->image->is_code)
		return mapping;
	beneath = &image_entry_of(mapping->image)->beneath;
	return beneath->image ? beneath : NULL;
}

/* Tries each source of names in turn. It does not need the trace's lock. */
static struct function_match find(const struct trace *trace, const struct space *space,
				  uint64_t address)
{
	const struct mapping *mapping = named_mapping(space, address);
	struct function_match found = { 0 };

	if (address == PROBE_FRAME)
		return (struct function_match){ .function = { .symbol = PROBE_FRAME_NAME,
							      .is_unbounded = true } };
	if (address_is_kernel(address)) {
		if ((mapping && find_in_thunk_page(mapping, address, &found)) ||
		    find_in_kernel(trace, address, &found))
			return found;
		if (!mapping)
			mapping = named_mapping(trace_space_at(trace, NULL, TIME_NEVER), address);
		/* Without its symbols, all of the kernel or of a module is one function. */
		if (mapping && mapping->image->is_missing && trace->input == INPUT_PERF_DATA)
			return (struct function_match){ .function = { .symbol =
									      mapping->image->name,
								      .image = mapping->image,
								      .is_unbounded = true } };
		if (mapping && mapping->image->is_missing)
			mapping = NULL;
	}
	if (!(mapping && mapping->image->binary) &&
	    (find_in_jit_dump(space, address, &found) ||
	     find_in_jit_map(space->process, address, &found)))
		return found;
	if (mapping) {
		find_in_mapping(mapping, address, &found);
	} else {
		found.function.is_unbounded = true;
		/*
		 * Each address in a CODE record that lies over no mapping is a function of its own.
		 * All other unmapped addresses share "[kernel]" or "[unknown]".
		 */
		if (!address_is_kernel(address) && space_find(space, address))
			found.shown_address = found.function.begin_offset = address;
		else
			found.function.symbol =
				address_is_kernel(address) ? "[kernel]" : "[unknown]";
	}
	return found;
}

static struct function_entry *new_entry(const struct function_match *found)
{
	const struct image *image = found->function.image;
	const char *symbol = found->function.symbol;
	char *name = symbol ? name_demangle(symbol) :
			      memory_printf("%s+0x%" PRIx64, image ? image->name : "[anon]",
					    found->shown_address);
	struct function_entry *entry = memory_zeroed(1, sizeof(*entry) + strlen(name) + 1);

	entry->function = found->function;
	entry->function.name = memcpy(entry->name, name, strlen(name) + 1);
	/* "[kernel]" and "[unknown]" are names, but no file's symbols. */
	entry->function.symbol = found->function.is_unbounded ? NULL : symbol;
	if (symbol) {
		entry->function.is_cold_part = name_is_cold_part(symbol);
		entry->function.thunk = entry->function.thunk ?: thunk_of_symbol(symbol);
	}
	free(name);
	return entry;
}

/* The caller holds the lock. */
static struct function_entry *find_entry(const struct trace_index *index,
					 const struct function_key *key)
{
	struct function_entry *entry;

	// NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): it has no padding
	HASH_FIND(hh, index->functions, key, sizeof(*key), entry);
	return entry;
}

/* Demangling takes long, so the lock is dropped for it, and another thread may come first. */
static const struct function_entry *find_or_add(struct trace_index *index,
						const struct function_key *key,
						const struct function_match *found)
{
	pthread_mutex_lock(&index->lock);

	struct function_entry *entry = find_entry(index, key), *added;

	pthread_mutex_unlock(&index->lock);
	if (entry)
		return entry;
	added = new_entry(found);
	added->key = *key;
	pthread_mutex_lock(&index->lock);
	entry = find_entry(index, key);
	if (!entry) {
		added->function.index = HASH_COUNT(index->functions);
		HASH_ADD(hh, index->functions, key, sizeof(*key), added);
	}
	pthread_mutex_unlock(&index->lock);
	if (entry)
		free(added);
	return entry ?: added;
}

static const struct function *enter(const struct trace *trace, struct function_match found)
{
	struct function_key key = { .image = found.function.image,
				    .symbol = found.function.symbol,
				    .begin_offset = found.function.begin_offset };
	uint64_t hash = ((uintptr_t)key.image ^ (uintptr_t)key.symbol << 16 ^ key.begin_offset) *
			0x9e3779b97f4a7c15;
	const struct function_entry *_Atomic *recent =
		&trace->index->recent_functions[hash >> (64 - RECENT_FUNCTION_BITS)];
	const struct function_entry *entry = *recent;

	if (!entry || memcmp(&entry->key, &key, sizeof(key)))
		*recent = entry = find_or_add(trace->index, &key, &found);
	return &entry->function;
}

const struct function *trace_function_at(const struct trace *trace, const struct space *space,
					 uint64_t address)
{
	return enter(trace, find(trace, space, address));
}

const struct function **trace_list_functions(const struct trace *trace)
{
	struct trace_index *index = trace->index;

	pthread_mutex_lock(&index->lock);

	const struct function **all = memory_zeroed(HASH_COUNT(index->functions), sizeof(void *));

	for (struct function_entry *entry = index->functions; entry; entry = entry->hh.next)
		all[entry->function.index] = &entry->function;
	pthread_mutex_unlock(&index->lock);
	return all;
}

/*
 * In a call trace, an address that is called stands for a function. Samples fall anywhere, so in
 * nameless JIT code they would make a function of each instruction.
 */
static const struct function *sampled_function_at(const struct trace *trace,
						  const struct space *space, uint64_t address)
{
	const struct process_entry *process = process_entry_of(space->process);
	struct function_match found = find(trace, space, address);
	struct function *function = &found.function;

	if (!function->symbol && function->image && !function->image->binary &&
	    !address_is_kernel(address) &&
	    jit_compiler_may_own(process->jit_compiler, function->image->path))
		*function = (struct function){ .symbol = NAMELESS_JIT_CODE,
					       .image = process->nameless_image ?: function->image,
					       .is_unbounded = true };
	return enter(trace, found);
}

/* A signal handler, or the function of makecontext(), returns to the first byte of one of these. */
static bool is_trampoline(const char *symbol)
{
	return symbol && (!strcmp(symbol, "__restore_rt") || !strcmp(symbol, "__restore") ||
			  !strcmp(symbol, "__start_context"));
}

/* The first kernel frame and the first user frame are IPs. The others are return addresses. */
static bool is_return_address(const struct sample *sample, size_t frame)
{
	return frame && frame != sample->kernel_frame_count;
}

const struct function *trace_sample_function(const struct trace *trace, const struct sample *sample,
					     size_t frame)
{
	const struct space *space = trace_space_at(trace, sample->thread->process, sample->time_ns);
	uint64_t address = sample->frames[frame];
	const struct source_frame *interpreted =
		trace_find_interpreted(trace, address - INTERPRETED_FRAMES);
	const struct function *caller;

	if (interpreted)
		return interpreted->function;
	if (!is_return_address(sample, frame))
		return sampled_function_at(trace, space, address);
	/* A call may be its function's last instruction, and return into the next function. */
	caller = sampled_function_at(trace, space, address - 1);
	if (!caller->symbol && is_trampoline(find(trace, space, address).function.symbol))
		return trace_function_at(trace, space, address);
	return caller;
}

uint64_t trace_sample_file_address(const struct trace *trace, const struct sample *sample,
				   size_t frame)
{
	const struct space *space = trace_space_at(trace, sample->thread->process, sample->time_ns);
	uint64_t address = sample->frames[frame] - is_return_address(sample, frame), own;
	const struct mapping *mapping = named_mapping(space, address);

	if (!mapping || !mapping->image->binary) {
		mapping = space_find_jit(space, address);
		return mapping ? mapping->offset + (address - mapping->start) : 0;
	}
	if (!binary_offset_to_address(mapping->image->binary,
				      mapping->offset + (address - mapping->start), &own))
		return 0;
	return own;
}
