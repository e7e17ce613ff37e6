// SPDX-License-Identifier: BSD-2-Clause
/* Goes straight through each function that makes such a call, and ignores its branches. */
#include "loader/probes/mapping_calls.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#include "loader/probes/call_finder.h"
#include "loader/probes/code_steps.h"

#define MAX_SITES 1024
#define NEARBY_BYTES 8192 /* functions this close are taken to be of one source file */
#define WRAPPER_BYTES 256

/* What a function asks of the kernel, as far as its arguments are constants. */
struct requests {
	bool executable, maps_over, remaps_over;
	bool reserves; /* it maps memory that has no access yet, at no fixed address */
	bool passes_on; /* it calls mmap with flags that it may have been given */
	bool takes_code_address; /* of the file's own code, or of its header */
};

/* The functions, PLT stubs and GOT slots through which the file makes those system calls. */
struct callees {
	struct code_addresses addresses;
	ARRAY(long) system_calls; /* one for each address */
};

#define ANY_SYSTEM_CALL (-1) /* of syscall(), whose first argument says which */

static void add_callee(struct callees *callees, uint64_t address, long system_call)
{
	if (!address)
		return;
	array_push(&callees->addresses, address);
	array_push(&callees->system_calls, system_call);
}

static struct callees callees_of(struct binary *binary)
{
	static const struct {
		const char *name;
		long system_call;
	} functions[] = { { "mmap", SYS_mmap },
			  { "mmap64", SYS_mmap },
			  { "mremap", SYS_mremap },
			  { "mprotect", SYS_mprotect },
			  { "syscall", ANY_SYSTEM_CALL } };
	struct callees callees = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(functions); i++) {
		const struct symbol *callee = call_finder_callee(binary, functions[i].name);

		add_callee(&callees, callee ? callee->address : 0, functions[i].system_call);
		add_callee(&callees, binary_got_slot(binary, functions[i].name),
			   functions[i].system_call);
	}
	return callees;
}

/* The ends count too, since that is where `__executable_start` and `etext` lie. */
static bool is_code_address(const struct binary *binary, uint64_t address)
{
	size_t count;
	const struct segment *segments = binary_segments(binary, &count);

	for (size_t i = 0; i < count; i++)
		if (segments[i].executable && address - segments[i].address <= segments[i].size)
			return true;
	return address == binary_lowest_segment(binary).address;
}

static bool has_bits(uint64_t argument, uint64_t any)
{
	return argument != UNKNOWN_ARGUMENT && argument & any;
}

static void note_call(struct requests *requests, long system_call, const uint64_t *arguments)
{
	bool is_shifted = system_call == ANY_SYSTEM_CALL;
	uint64_t protection = arguments[2 + is_shifted], flags = arguments[3 + is_shifted];
	uint64_t number = is_shifted ? arguments[0] : (uint64_t)system_call;

	if (number == SYS_mmap || number == SYS_mprotect)
		requests->executable |= has_bits(protection, PROT_EXEC);
	if (number == SYS_mremap)
		requests->remaps_over |= has_bits(flags, MREMAP_FIXED);
	if (number != SYS_mmap)
		return;
	/* The copy may be in a file, as of memfd_create. A JIT compiler's file is writable. */
	requests->maps_over |=
		has_bits(flags, MAP_FIXED) && (has_bits(flags, MAP_ANONYMOUS | MAP_HUGETLB) ||
					       protection == (PROT_READ | PROT_EXEC));
	requests->reserves |=
		protection == PROT_NONE && flags != UNKNOWN_ARGUMENT && !(flags & MAP_FIXED);
	requests->passes_on |= flags == UNKNOWN_ARGUMENT;
}

static struct requests requests_of(const struct binary *binary, struct address_range function,
				   const struct callees *callees)
{
	uint64_t arguments[STEP_ARGUMENTS];
	struct requests requests = { 0 };

	memset(arguments, (uint8_t)UNKNOWN_ARGUMENT, sizeof(arguments));
	for (uint64_t at = function.begin; at < function.end;) {
		const struct code_step step = code_step_at(binary, at, arguments);

		if (!step.next)
			break;
		at = step.next;
		requests.takes_code_address |=
			step.has_constant && is_code_address(binary, step.constant);
		if (!step.target)
			continue;
		for (size_t i = 0; i < callees->addresses.count; i++)
			if (callees->addresses.items[i] == step.target)
				note_call(&requests, callees->system_calls.items[i], arguments);
		memset(arguments, (uint8_t)UNKNOWN_ARGUMENT, sizeof(arguments));
	}
	return requests;
}

static bool is_near_any(uint64_t site, const struct code_addresses *others)
{
	array_for_each(other, others)
		if (llabs((long long)(site - *other)) < NEARBY_BYTES)
			return true;
	return false;
}

bool mapping_calls_locate_code(struct binary *binary)
{
	size_t count, size;
	const struct segment *segments = binary_segments(binary, &count);

	if (call_finder_may_call(binary, "dl_iterate_phdr") ||
	    call_finder_may_call(binary, "dladdr") || call_finder_may_call(binary, "getauxval"))
		return true;
	for (size_t i = 0; i < count; i++) {
		const uint8_t *bytes = binary_bytes_at(binary, segments[i].address, &size);

		if (bytes && memmem(bytes, size, "maps", sizeof("maps")))
			return true;
	}
	return false;
}

/* Whether the function around `site`, or one that calls it, takes an address of the file's code. */
static bool is_given_code_address(struct binary *binary, uint64_t site,
				  const struct callees *callees)
{
	struct code_addresses sites = { 0 };
	struct address_range function;
	bool found = false;

	array_push(&sites, site);
	if (call_finder_function_at(binary, site - 1, &function))
		call_finder_add_sites(binary, function.begin, MAX_SITES, &sites);
	array_for_each(each, &sites)
		found |= call_finder_function_at(binary, *each - 1, &function) &&
			 requests_of(binary, function, callees).takes_code_address;
	array_free(&sites);
	return found;
}

/* The calls of mmap, mremap and mprotect, by what their functions ask for. */
struct mapping_sites {
	struct code_addresses executables, overlays, remaps, reservations;
	struct code_addresses wrappers; /* the entries of small functions that pass flags on */
};

static void free_sites(struct mapping_sites *sites)
{
	array_free(&sites->executables);
	array_free(&sites->overlays);
	array_free(&sites->remaps);
	array_free(&sites->reservations);
	array_free(&sites->wrappers);
}

/* Adds each place that refers to any of `called`. */
static void add_sites(struct binary *binary, const struct callees *callees,
		      const struct code_addresses *called, struct mapping_sites *found)
{
	struct code_addresses sites = { 0 };
	struct address_range function = { 0 };
	struct requests here = { 0 };

	call_finder_add_references(binary, called, MAX_SITES, &sites);
	array_for_each(site, &sites) {
		if (*site > function.end || *site <= function.begin) {
			if (!call_finder_function_at(binary, *site - 1, &function))
				continue;
			here = requests_of(binary, function, callees);
			if (here.passes_on && function.end - function.begin <= WRAPPER_BYTES)
				array_push(&found->wrappers, function.begin);
		}
		if (here.executable)
			array_push(&found->executables, *site);
		if (here.executable && here.maps_over)
			array_push(&found->overlays, *site);
		if (here.remaps_over)
			array_push(&found->remaps, *site);
		if (here.reserves)
			array_push(&found->reservations, *site);
	}
	array_free(&sites);
}

/* A wrapper is taken to have the arguments of mmap. Wrappers of wrappers are not followed. */
static struct mapping_sites find_sites(struct binary *binary, struct callees *callees)
{
	struct mapping_sites found = { 0 };
	struct code_addresses wrappers = { 0 };

	add_sites(binary, callees, &callees->addresses, &found);
	array_for_each(entry, &found.wrappers) {
		const struct symbol *symbol = binary_symbol_at(binary, *entry);
		const struct symbol *stub =
			symbol ? call_finder_callee(binary, symbol->name) : NULL;

		array_push(&wrappers, stub && stub->is_plt ? stub->address : *entry);
	}
	array_for_each(wrapper, &wrappers)
		add_callee(callees, *wrapper, SYS_mmap);
	add_sites(binary, callees, &wrappers, &found);
	array_free(&wrappers);
	return found;
}

/*
 * Allocators map over fixed addresses too, so that counts only beside a request for code. A JIT
 * compiler does both, but in memory that it has reserved, and need not know where its own code is.
 */
bool mapping_calls_replace_code(struct binary *binary)
{
	struct callees callees = callees_of(binary);
	struct mapping_sites sites = find_sites(binary, &callees);
	bool found = sites.overlays.count && mapping_calls_locate_code(binary);

	array_for_each(overlay, &sites.overlays)
		found = found || !is_near_any(*overlay, &sites.reservations) ||
			is_given_code_address(binary, *overlay, &callees);
	array_for_each(remap, &sites.remaps)
		found |= is_near_any(*remap, &sites.executables);
	free_sites(&sites);
	array_free(&callees.addresses);
	array_free(&callees.system_calls);
	return found;
}
