// SPDX-License-Identifier: BSD-2-Clause
/* Plans each function's probes, and keeps those of its exits in step with its known callers. */
#include "loader/calls/timed_functions.h"

#include <errno.h>
#include <sys/param.h>

#include "common/clock.h"
#include "common/file.h"
#include "loader/bpf/uprobe_links.h"
#include "loader/calls/options.h"
#include "loader/calls/throws.h"

/* The probes in callers that one batch of functions may get, and the bounds for each function. */
#define CALLER_PROBES (MAX_PROBE_SITES / 4)
#define LEAST_CALLERS 4
#define MOST_CALLERS 128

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

static void add_probes(struct probes *probes, const struct probes *more)
{
	array_append(probes, more->items, more->count);
}

static struct caller_site *find_site(const struct timed_file *file, uint64_t offset)
{
	struct caller_site *site;

	HASH_FIND(hh, file->sites, &offset, sizeof(offset), site);
	return site;
}

static uint64_t return_offset(const struct probe *probe)
{
	return probe->file_offset - probe->role.distance;
}

static struct caller_site *need_site(struct timed_file *file, const struct probe *probe,
				     bool is_fit)
{
	struct caller_site *site = find_site(file, return_offset(probe));

	if (!site) {
		site = memory_new(struct caller_site);
		*site = (struct caller_site){ return_offset(probe), file, *probe,
					      .is_fit = is_fit };
		HASH_ADD(hh, file->sites, offset, sizeof(site->offset), site);
	}
	return site;
}

void timed_function_give_up(struct timed_function *function, char *reason)
{
	if (function->reason) {
		free(reason);
		return;
	}
	function->reason = reason;
	function->untimed_ns = clock_now_ns();
}

/* Draws the consequences of the instructions that the kernel has refused. */
static void note_refusals(struct timed_functions *functions, const struct timed_file *file,
			  const struct probes *probes)
{
	array_for_each(probe, probes) {
		struct timed_function *function;

		if (!probe->error || probe->point == PROBE_MARK)
			continue;
		function = functions->all.items[TIMED_INDEX(probe->role.id)];
		if (probe->point == PROBE_RETURN_SITE) {
			find_site(file, return_offset(probe))->is_fit = false;
			function->plan.has_all_callers = false;
		} else if (probe->point == PROBE_RETURN) {
			function->plan.leaves_by_jump = true;
		} else {
			timed_function_give_up(function,
					       memory_string("the kernel cannot probe its entry"));
		}
	}
}

static int attach(struct timed_functions *functions, const struct timed_file *file,
		  struct probes *probes)
{
	int error = timed_files_attach(&functions->files, file, probes);

	note_refusals(functions, file, probes);
	return error;
}

/* Gives a process all the probes that the file has. */
static int join(struct timed_functions *functions, struct timed_file *file, uint32_t pid)
{
	struct probes probes = { 0 };
	int error = 0;

	if (id_list_has(&file->pids, pid))
		return 0;
	id_list_add(&file->pids, pid);
	add_probes(&probes, &file->throws);
	for (const struct caller_site *site = file->sites; site; site = site->hh.next)
		if (site->users)
			array_push(&probes, site->probe);
	array_for_each(function, &file->functions) {
		if ((*function)->has_rets)
			add_probes(&probes, &(*function)->plan.rets);
		if (!(*function)->reason)
			add_probes(&probes, &(*function)->plan.entries);
	}
	if (probes.count)
		error = uprobes_add(&functions->files.uprobes, pid, file->fd, &probes);
	note_refusals(functions, file, &probes);
	array_free(&probes);
	return error == -ESRCH ? 0 : error;
}

/* The site's hits are charged to the first function that needs it. */
static bool use_site(const struct timed_function *function, struct caller_site *site)
{
	if (site->users++)
		return false;
	site->probe.role.id = function->plan.id;
	return true;
}

/* Chooses how the exits of a new function are seen, and adds all its probes to `probes`. */
static void begin_function(struct timed_function *function, struct probes *probes)
{
	struct function_plan *plan = &function->plan;

	plan->has_all_callers &= plan->return_sites.count && !plan->lacks_return_site;
	function->needs_rets = plan->lacks_return_site;
	function->has_rets =
		function->needs_rets || !(plan->has_all_callers || function->is_chosen);
	function->has_sites = !function->has_rets || plan->leaves_by_jump;
	array_for_each(probe, &plan->return_sites) {
		struct caller_site *site = need_site(function->file, probe, true);

		array_push(&function->sites, site);
		if (function->has_sites && use_site(function, site))
			array_push(probes, site->probe);
	}
	array_free(&plan->return_sites);
	if (function->has_rets)
		add_probes(probes, &plan->rets);
	add_probes(probes, &plan->entries);
}

static int compare_functions(const void *left, const void *right)
{
	const struct timed_function *const *a = left, *const *b = right;

	return COMPARE((*a)->address, (*b)->address);
}

static struct timed_function *find_function(const struct timed_file *file, uint64_t address)
{
	const struct timed_function key = { .address = address }, *pointer = &key;
	struct timed_function **found =
		file->functions.count ?
			bsearch(&pointer, file->functions.items, file->functions.count,
				sizeof(void *), compare_functions) :
			NULL;

	return found ? *found : NULL;
}

static struct timed_function *new_function(struct timed_functions *functions,
					   struct timed_file *file,
					   const struct wanted_function *wanted)
{
	struct timed_function *function = memory_new(struct timed_function);

	function->name = memory_string(wanted->name);
	function->address = wanted->matches.items[0]->address;
	function->file = file;
	function->is_chosen = wanted->is_chosen;
	array_push(&functions->all, function);
	return function;
}

/* Makes a function of each of the `wanted` that the file lacks, and lists their probes. */
static void plan_new(struct timed_functions *functions, struct timed_file *file,
		     struct binary *binary, struct wanted_function *wanted, size_t count,
		     struct probes *probes)
{
	const size_t first = functions->all.count;
	ARRAY(struct function_plan) plans = { 0 };
	struct plan_options options = functions->files.options;

	for (struct wanted_function *item = wanted; item < wanted + count; item++) {
		const uint64_t address = item->matches.items[0]->address;
		const uint16_t id = timed_files_role_id(&functions->files, binary, address,
							functions->all.count);

		item->timed = find_function(file, address);
		if (item->timed || functions->all.count == CALLS_MAX_FUNCTIONS)
			continue;
		item->timed = new_function(functions, file, item);
		array_push(&plans, (struct function_plan){ .function = &item->matches, .id = id });
	}
	if (!plans.count)
		return;
	options.most_callers =
		uprobe_links_can_batch(functions->files.uprobes.programs) ?
			MIN(MAX(CALLER_PROBES / plans.count, LEAST_CALLERS), MOST_CALLERS) :
			LEAST_CALLERS;
	plan_functions(binary, plans.items, plans.count, &options);
	if (!file->functions.count && !options.avoids_calls) {
		throws_plan(&functions->files, binary, &file->throws);
		add_probes(probes, &file->throws);
	}
	for (size_t i = 0; i < plans.count; i++) {
		struct timed_function *function = functions->all.items[first + i];

		function->plan = plans.items[i];
		function->plan.function = NULL;
		array_push(&file->functions, function);
		if (function->plan.lacks_entry)
			timed_function_give_up(function, memory_string("its entry takes no probe"));
		else
			begin_function(function, probes);
	}
	array_sort(&file->functions, compare_functions);
	array_free(&plans);
}

int timed_functions_add(struct timed_functions *functions, const struct timed_code *code,
			struct wanted_function *wanted, size_t count, struct failure *failure)
{
	struct timed_file *file = timed_files_find(&functions->files, code->fd);
	struct probes probes = { 0 };
	int error;

	if (!count && !(file && file->functions.count))
		return 0;
	file = timed_files_admit(&functions->files, code,
				 count ? wanted->matches.items[0]->address :
					 file->functions.items[0]->address,
				 failure);
	if (!file)
		return -EOPNOTSUPP;
	error = join(functions, file, code->pid);
	plan_new(functions, file, code->binary, wanted, count, &probes);
	error = error ?: attach(functions, file, &probes);
	array_free(&probes);
	return error ? uprobes_explain(error, failure) : 0;
}

static void attach_site(struct timed_functions *functions, struct caller_site *site)
{
	struct probe probe = site->probe;

	if (attach(functions, site->file, &(struct probes){ &probe, 1, 1 }))
		site->is_fit = false;
	site->probed_ns = clock_now_ns();
}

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
	if (file && !join(functions, file, pid))
		site = need_site(file, &probe, fitness == SITE_IS_FIT);
	file_close(&code.fd);
	return site;
}

static void use_rets(struct timed_functions *functions, struct timed_function *function)
{
	function->needs_rets = true;
	if (function->has_rets)
		return;
	function->has_rets = true;
	attach(functions, function->file, &function->plan.rets);
	function->rets_ns = clock_now_ns();
}

/* A poor site is probed only for a function that has no other way to be seen to return. */
static void add_caller(struct timed_functions *functions, struct timed_function *function,
		       struct caller_site *site)
{
	bool is_new = site && (site->is_fit || function->plan.leaves_by_jump);

	array_for_each(known, &function->sites)
		is_new &= *known != site;
	if (is_new) {
		array_push(&function->sites, site);
		if (function->has_sites && use_site(function, site))
			attach_site(functions, site);
	}
	if (!site || !site->is_fit)
		use_rets(functions, function);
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
	add_caller(functions, function, site);
	caller = memory_new(struct seen_caller);
	caller->key = key;
	caller->site = site;
	HASH_ADD(hh, process->callers, key, sizeof(key), caller);
	return caller;
}

struct call_exits timed_functions_note_caller(struct timed_functions *functions,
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

void timed_functions_cheapen(struct timed_functions *functions, struct timed_function *function)
{
	struct probes probes = { 0 };

	if (!function->has_rets || function->needs_rets || function->file->fd < 0)
		return;
	/* The `ret`s have seen all returns until now, so these sites count as probed all along. */
	array_for_each(site, &function->sites) {
		if (function->has_sites || !use_site(function, *site))
			continue;
		if ((*site)->file == function->file)
			array_push(&probes, (*site)->probe);
		else
			attach_site(functions, *site);
	}
	function->has_sites = true;
	function->needs_rets = attach(functions, function->file, &probes);
	array_free(&probes);
	array_for_each(site, &function->sites)
		function->needs_rets |= !(*site)->is_fit;
	if (function->needs_rets)
		return;
	uprobes_remove(&functions->files.uprobes, function->file->fd, &function->plan.rets);
	function->has_rets = false;
}

struct timed_function *timed_functions_payer(const struct timed_functions *functions,
					     const struct call_message *message)
{
	struct timed_function *function = functions->all.items[message->id];
	const struct live_process *process;
	const struct record_mapping *mapping;

	if (message->step == STEP_THROW || message->follows_loss)
		return NULL;
	if (message->step != STEP_RETURN_SITE || function->has_sites)
		return function;
	process = task_table_find(functions->tasks, message->head.ids.pid);
	mapping = process ? live_process_mapping(process, message->function) : NULL;
	array_for_each(site, &function->sites)
		if (mapping && (*site)->users &&
		    (*site)->offset == message->function - mapping->start + mapping->file_offset)
			return functions->all.items[TIMED_INDEX((*site)->probe.role.id)];
	return NULL;
}

/* Gives each return site that still has a probe to one of the functions that need it. */
static void pass_on_sites(struct timed_functions *functions)
{
	array_for_each(function, &functions->all)
		array_for_each(site, &(*function)->sites) {
			struct probe_role *role = &(*site)->probe.role;

			if ((*function)->has_sites &&
			    !functions->all.items[TIMED_INDEX(role->id)]->has_sites)
				role->id = (*function)->plan.id;
		}
}

/* Adds the sites in the function's file that no other needs to `probes`, and removes those in other
 * files. */
static void leave_sites(struct timed_functions *functions, struct timed_function *function,
			struct probes *probes)
{
	array_for_each(item, &function->sites) {
		struct caller_site *site = *item;

		if (!function->has_sites || --site->users)
			continue;
		if (site->file == function->file)
			array_push(probes, site->probe);
		else if (site->file->fd >= 0)
			uprobes_remove(&functions->files.uprobes, site->file->fd,
				       &(struct probes){ &site->probe, 1, 1 });
	}
	function->has_sites = false;
}

static void end_function(struct timed_functions *functions, struct timed_function *function,
			 struct probes *probes)
{
	add_probes(probes, &function->plan.entries);
	if (function->has_rets)
		add_probes(probes, &function->plan.rets);
	leave_sites(functions, function, probes);
	function->has_rets = false;
	function->is_removed = true;
}

static void move_to_rets(struct timed_functions *functions, struct timed_function *function,
			 struct probes *probes)
{
	use_rets(functions, function);
	leave_sites(functions, function, probes);
	function->plan.has_all_callers = false;
	function->usage = function->burst.usage = (struct probe_usage){ 0 };
	function->length_ns = 0;
}

void timed_functions_remove_untimed(struct timed_functions *functions)
{
	for (struct timed_file *file = functions->files.table; file; file = file->hh.next) {
		struct probes probes = { 0 };

		array_for_each(function, &file->functions)
			if ((*function)->reason && !(*function)->is_removed && file->fd >= 0)
				end_function(functions, *function, &probes);
			else if ((*function)->shuns_sites && (*function)->has_sites &&
				 file->fd >= 0)
				move_to_rets(functions, *function, &probes);
		if (probes.count)
			uprobes_remove(&functions->files.uprobes, file->fd, &probes);
		array_free(&probes);
	}
	pass_on_sites(functions);
}

static void free_process(struct process_callers *process)
{
	hash_free(process->callers, free);
	free(process);
}

void timed_functions_follow(struct timed_functions *functions, const struct record *record)
{
	bool changes_code = (record->kind == RECORD_MAPPING && record->mapping.module_id) ||
			    (record->kind == RECORD_EXIT && record->task.last);
	struct process_callers *process =
		changes_code ? find_process(functions, record->pid) : NULL;

	timed_files_follow(&functions->files, functions->tasks, record);
	if (process) {
		HASH_DEL(functions->processes, process);
		free_process(process);
	}
}

void timed_functions_clear(struct timed_functions *functions)
{
	timed_files_clear(&functions->files);
	hash_free(functions->processes, free_process);
	array_for_each(item, &functions->all) {
		struct timed_function *function = *item;

		plan_free(&function->plan);
		array_free(&function->sites);
		free(function->name);
		free(function->reason);
		free(function);
	}
	array_free(&functions->all);
}
