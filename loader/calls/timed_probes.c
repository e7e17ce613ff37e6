// SPDX-License-Identifier: BSD-2-Clause
/* A return site's probe is shared, and counts the functions that need it. */
#include "loader/calls/timed_probes.h"

#include <errno.h>

#include "common/clock.h"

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

struct caller_site *timed_probes_need_site(struct timed_file *file, const struct probe *probe,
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

int timed_probes_attach(struct timed_functions *functions, const struct timed_file *file,
			struct probes *probes)
{
	int error = timed_files_attach(&functions->files, file, probes);

	note_refusals(functions, file, probes);
	return error;
}

int timed_probes_join(struct timed_functions *functions, struct timed_file *file, uint32_t pid)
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

void timed_probes_begin(struct timed_function *function, struct probes *probes)
{
	struct function_plan *plan = &function->plan;

	plan->has_all_callers &= plan->return_sites.count && !plan->lacks_return_site;
	function->needs_rets = plan->lacks_return_site;
	function->has_rets =
		function->needs_rets || !(plan->has_all_callers || function->is_chosen);
	function->has_sites = !function->has_rets || plan->leaves_by_jump;
	array_for_each(probe, &plan->return_sites) {
		struct caller_site *site = timed_probes_need_site(function->file, probe, true);

		array_push(&function->sites, site);
		if (function->has_sites && use_site(function, site))
			array_push(probes, site->probe);
	}
	array_free(&plan->return_sites);
	if (function->has_rets)
		add_probes(probes, &plan->rets);
	add_probes(probes, &plan->entries);
}

static void attach_site(struct timed_functions *functions, struct caller_site *site)
{
	struct probe probe = site->probe;

	if (timed_probes_attach(functions, site->file, &(struct probes){ &probe, 1, 1 }))
		site->is_fit = false;
	site->probed_ns = clock_now_ns();
}

static void use_rets(struct timed_functions *functions, struct timed_function *function)
{
	function->needs_rets = true;
	if (function->has_rets)
		return;
	function->has_rets = true;
	timed_probes_attach(functions, function->file, &function->plan.rets);
	function->rets_ns = clock_now_ns();
}

/* A poor site is probed only for a function that has no other way to be seen to return. */
void timed_probes_add_caller(struct timed_functions *functions, struct timed_function *function,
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

void timed_probes_cheapen(struct timed_functions *functions, struct timed_function *function)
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
	function->needs_rets = timed_probes_attach(functions, function->file, &probes);
	array_free(&probes);
	array_for_each(site, &function->sites)
		function->needs_rets |= !(*site)->is_fit;
	if (function->needs_rets)
		return;
	uprobes_remove(&functions->files.uprobes, function->file->fd, &function->plan.rets);
	function->has_rets = false;
}

struct timed_function *timed_probes_payer(const struct timed_functions *functions,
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

/* Of the sites that no other function needs, adds its file's to `probes`, and removes the rest. */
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

void timed_probes_remove_untimed(struct timed_functions *functions)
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
