// SPDX-License-Identifier: BSD-2-Clause
/* Each process has a table of its addresses, so that only a new one costs a look at the code. */
#include "loader/calls/seen_callers.h"

#include "common/file.h"
#include "loader/calls/timed_probes.h"

/* A return address that a function's entry has shown in one process. */
struct seen_caller {
	struct caller_key {
		uint64_t address;
		const struct timed_function *function;
	} key;
	const struct caller_site *site; /* NULL if it can have no probe */
	UT_hash_handle hh;
};

struct process_callers {
	uint32_t pid;
	struct seen_caller *callers;
	UT_hash_handle hh;
};

/* The site of a return address in a process, which gets its file's probes. NULL if it is unsafe. */
static struct caller_site *learn_site(struct timed_functions *functions, uint32_t pid,
				      uint64_t address)
{
	const struct live_process *process = task_table_find(functions->tasks, pid);
	const struct record_mapping *mapping =
		process ? live_process_mapping(process, address) : NULL;
	struct caller_site *site = NULL;
	struct timed_file *file = NULL;
	enum site_fitness fitness;
	struct timed_code code;
	struct failure unused;
	struct probe probe;

	if (!mapping || !timed_code_open(functions->binaries, process, mapping, &code))
		return NULL;
	address += mapping->image_address - mapping->start;
	fitness = plan_return_site(code.binary, address, &functions->files.options, &probe);
	if (fitness != SITE_IS_UNSAFE)
		file = timed_files_admit(&functions->files, &code, address, &unused);
	if (file && !timed_probes_join(functions, file, pid))
		site = timed_probes_need_site(file, &probe, fitness == SITE_IS_FIT);
	file_close(&code.fd);
	return site;
}

static struct process_callers *find_process(const struct timed_functions *functions, uint32_t pid)
{
	struct process_callers *process;

	HASH_FIND_INT(functions->processes, &pid, process);
	return process;
}

static const struct seen_caller *need_caller(struct timed_functions *functions,
					     struct timed_function *function, uint32_t pid,
					     uint64_t address)
{
	struct process_callers *process = find_process(functions, pid);
	struct seen_caller *caller;
	struct caller_site *site;
	struct caller_key key;

	if (!process) {
		process = memory_new(struct process_callers);
		process->pid = pid;
		HASH_ADD_INT(functions->processes, pid, process);
	}
	memset(&key, 0, sizeof(key)); /* uthash reads it byte by byte */
	key.address = address;
	key.function = function;
	HASH_FIND(hh, process->callers, &key, sizeof(key), caller);
	if (caller)
		return caller;
	site = learn_site(functions, pid, address);
	timed_probes_add_caller(functions, function, site);
	caller = memory_new(struct seen_caller);
	caller->key = key;
	caller->site = site;
	HASH_ADD(hh, process->callers, key, sizeof(key), caller);
	return caller;
}

struct call_exits seen_callers_note(struct timed_functions *functions,
				    struct timed_function *function, uint32_t pid,
				    uint64_t return_address, uint64_t time_ns)
{
	struct call_exits exits = { .may_jump = function->plan.leaves_by_jump, .are_probed = true };
	const struct caller_site *site;

	if (function->plan.has_all_callers)
		return exits;
	site = need_caller(functions, function, pid, return_address)->site;
	exits.are_probed =
		(function->has_rets && !exits.may_jump && function->rets_ns < time_ns) ||
		(site && site->users && site->probed_ns < time_ns && !function->shuns_sites);
	return exits;
}

static void free_process(struct process_callers *process)
{
	hash_free(process->callers, free);
	free(process);
}

void seen_callers_follow(struct timed_functions *functions, const struct record *record)
{
	bool changes_code = (record->kind == RECORD_MAPPING && record->mapping.module_id) ||
			    (record->kind == RECORD_EXIT && record->task.last);
	struct process_callers *process =
		changes_code ? find_process(functions, record->pid) : NULL;

	if (process) {
		HASH_DEL(functions->processes, process);
		free_process(process);
	}
}

void seen_callers_clear(struct timed_functions *functions)
{
	hash_free(functions->processes, free_process);
}
