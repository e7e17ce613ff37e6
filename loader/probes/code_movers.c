// SPDX-License-Identifier: BSD-2-Clause
/* Knows a mover by a symbol, by its calls of mmap, or by the process's arguments and mappings. */
#include "loader/probes/code_movers.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "loader/host/proc.h"
#include "loader/probes/call_finder.h"
#include "loader/probes/mapping_calls.h"

#define EXEC_WAIT_MS 200

enum code_mover code_mover_in(struct binary *binary)
{
	if (call_finder_callee(binary, "_ZN4node25MapStaticCodeToLargePagesEv"))
		return MOVER_ON_REQUEST;
	if (call_finder_callee(binary, "__bolt_hugify_self") || mapping_calls_replace_code(binary))
		return MOVER_LIKELY;
	return MOVER_NONE;
}

static bool asks_node(const char *text)
{
	for (const char *at = text; (at = strstr(at, "largepages")); at++)
		if (at > text && strchr("-_", at[-1]) && strncmp(at, "largepages=off", 14) != 0)
			return true;
	return false;
}

/* libhugetlbfs and Intel's iodlr move the code of any program into which they are loaded. */
static bool asks_library(const char *text)
{
	return !strncmp(text, "HUGETLB_ELFMAP=", 15) ||
	       (!strncmp(text, "LD_PRELOAD=", 11) && strstr(text, "liblppreload"));
}

static const char *const translators[] = { "valgrind", ("qemu-" NATIVE_MACHINE), "drrun", "sde64" };

static bool is_translator(const char *name, const char *translator)
{
	size_t length = strlen(translator);

	return !strncmp(name, translator, length) &&
	       (!name[length] || !strcmp(name + length, ".bin") ||
		!strcmp(name + length, "-static"));
}

int code_mover_check_translator(uint32_t pid, bool yet_to_run, struct failure *failure)
{
	int fd = proc_open(pid, "cmdline", O_RDONLY);
	FILE *file = fd < 0 ? NULL : memory_checked(fdopen(fd, "r"));
	const char *found = NULL;
	char *text = NULL;
	size_t capacity = 0;

	for (bool goes_on = file; goes_on && getdelim(&text, &capacity, '\0', file) > 0;
	     goes_on = yet_to_run)
		for (size_t i = 0; i < ARRAY_SIZE(translators); i++)
			if (is_translator(basename(text), translators[i]))
				found = translators[i];
	free(text);
	if (file)
		fclose(file);
	if (!found)
		return 0;
	return failure_set(
		failure, -EOPNOTSUPP, "run the program by itself, or use --trigger-signal",
		"%s runs a copy of the code, in which a probe would kill the program", found);
}

bool code_mover_is_named(const char *text)
{
	for (size_t i = 0; i < ARRAY_SIZE(translators); i++)
		if (strstr(text, translators[i]))
			return true;
	return strstr(text, "HUGETLB_ELFMAP") || strstr(text, "liblppreload");
}

static bool asks_always(const char *text)
{
	return true;
}

/* Whether `asks` accepts any string of /proc/PID/NAME. */
static bool any_string(uint32_t pid, const char *name, bool (*asks)(const char *))
{
	int fd = proc_open(pid, name, O_RDONLY);
	FILE *file = fd < 0 ? NULL : memory_checked(fdopen(fd, "r"));
	char *text = NULL;
	size_t capacity = 0;
	bool found = false;

	if (!file)
		return false;
	while (!found && getdelim(&text, &capacity, '\0', file) > 0)
		found = asks(text);
	free(text);
	fclose(file);
	return found;
}

bool code_mover_is_asked(uint32_t pid, enum code_mover mover)
{
	struct proc_status status;

	/* An exec maps the program before it has stored the arguments and the environment. */
	for (int waited_ms = 0; !any_string(pid, "cmdline", asks_always); waited_ms++) {
		if (proc_read_status(pid, &status) || status.state == 'Z')
			return false;
		if (waited_ms == EXEC_WAIT_MS)
			return mover == MOVER_ON_REQUEST;
		usleep(1000);
	}
	/* A command that is yet to run has our command line, which ends with its own. */
	return any_string(pid, "environ", asks_library) ||
	       (mover == MOVER_ON_REQUEST &&
		(any_string(pid, "cmdline", asks_node) || any_string(pid, "environ", asks_node)));
}

static bool shows_shadow_stack(const char *text)
{
	return strstr(text, "x86_Thread_features:\tshstk") ||
	       (!strncmp(text, "GLIBC_TUNABLES=", 15) && strcasestr(text, "shstk"));
}

bool code_mover_has_shadow_stack(uint32_t pid)
{
	return any_string(pid, "status", shows_shadow_stack) ||
	       any_string(pid, "environ", shows_shadow_stack);
}

bool code_mover_is_writable(const struct binary *binary, uint64_t address)
{
	GElf_Phdr header;

	for (int i = 0; gelf_getphdr(binary_elf(binary), i, &header); i++)
		if (header.p_type == PT_LOAD && address - header.p_vaddr < header.p_filesz)
			return header.p_flags & PF_W;
	return false;
}

bool code_mover_has_moved(uint32_t pid, int fd, const struct binary *binary, uint64_t address,
			  uint64_t *bias)
{
	struct proc_mapping mapping;
	struct proc_maps maps;
	struct stat file;
	bool is_mapped = false, has_moved = false;
	uint64_t start;

	if (fstat(fd, &file) || proc_maps_open(&maps, pid))
		return false;
	while (proc_maps_next(&maps, &mapping)) {
		bool is_file = mapping.inode == file.st_ino;

		if (is_file && !is_mapped &&
		    binary_offset_to_address(binary, mapping.file_offset, &start)) {
			is_mapped = true;
			*bias = mapping.start - start;
		}
		has_moved |= is_mapped && (!is_file || mapping.writable) && mapping.executable &&
			     address + *bias - mapping.start < mapping.end - mapping.start;
	}
	proc_maps_close(&maps);
	return has_moved;
}
