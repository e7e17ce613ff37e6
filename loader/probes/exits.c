// SPDX-License-Identifier: BSD-2-Clause
/*
 * A uretprobe would replace the return address on the stack, which breaks unwinders.
 * New probes always come before the old ones go, and a call that both see ends at the first.
 */
#include "loader/probes/exits.h"

#include <errno.h>
#include <fcntl.h>

#include "common/clock.h"
#include "common/file.h"

static bool is_same_file(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino &&
	       !memcmp(&a->st_mtim, &b->st_mtim, sizeof(a->st_mtim));
}

static bool has_stepped_entry(const struct probes *probes)
{
	array_for_each(probe, probes)
		if (probe->point == PROBE_ENTRY && probe->is_stepped)
			return true;
	return false;
}

/* A function whose clones' entries would be half moved is left as it is. */
static void plan_hot_entries(struct placed_function *placed, struct binary *binary,
			     struct plan_options options)
{
	struct function_plan hot = { .function = placed->plan.function, .id = placed->plan.id };

	options.passes_pointers = options.enters_inside = true;
	options.most_callers = 0;
	plan_functions(binary, &hot, 1, &options);
	if (hot.entries.count == 1 && !has_stepped_entry(&hot.entries))
		array_push(&placed->hot_entries, hot.entries.items[0]);
	plan_free(&hot);
}

struct placed_function *exits_plan(struct exits *exits, int fd, struct binary *binary,
				   const struct function_matches *function, uint16_t id,
				   const struct plan_options *options)
{
	struct placed_function placed = { .plan = { .function = function, .id = id } };
	struct function_plan *plan = &placed.plan;

	fstat(fd, &placed.file);
	array_for_each(known, &exits->functions)
		if (known->plan.id == id && is_same_file(&known->file, &placed.file))
			return known;
	plan_functions(binary, plan, 1, options);
	if (has_stepped_entry(&plan->entries))
		plan_hot_entries(&placed, binary, *options);
	plan->function = NULL;
	/* Where the kernel emulates a `ret`, no probe in a caller is cheaper. */
	exits->needs_rets |= plan->rets.count && !plan->rets.items[0].is_stepped;
	placed.has_rets = !plan->has_all_callers || plan->lacks_return_site || exits->needs_rets;
	exits->has_unknown_callers |= !plan->has_all_callers || plan->lacks_return_site;
	exits->has_jumps |= plan->leaves_by_jump;
	array_push(&exits->functions, placed);
	return &exits->functions.items[exits->functions.count - 1];
}

static bool uses_callers(const struct exits *exits)
{
	return exits->has_jumps || (exits->is_hot && !exits->needs_rets);
}

bool exits_need_callers(const struct exits *exits)
{
	return exits->has_unknown_callers && (exits->has_jumps || !exits->needs_rets);
}

/* Gives every function its `ret` probes back, until they prove dear again. */
static void restore_rets(struct exits *exits, struct uprobes *uprobes)
{
	array_for_each(function, &exits->functions) {
		int fd = uprobes_file_fd(uprobes, &function->file);

		if (!function->has_rets && fd >= 0)
			uprobes_add(uprobes, 0, fd, &function->plan.rets);
		function->has_rets = true;
	}
}

/* The same for good. */
static void return_to_rets(struct exits *exits, struct uprobes *uprobes)
{
	exits->needs_rets = true;
	restore_rets(exits, uprobes);
}

int exits_probe_function(struct exits *exits, struct uprobes *uprobes,
			 struct placed_function *function, uint32_t pid, int fd)
{
	const struct function_plan *plan = &function->plan;
	struct probes probes = { 0 };
	bool lacks_site = false;
	int error;

	if (plan->lacks_entry)
		return -EOPNOTSUPP;
	if (!exits->is_hot)
		programs_state(uprobes->programs)->trigger_lacks_rets = !exits->has_unknown_callers;
	if (function->has_rets)
		array_append(&probes, plan->rets.items, plan->rets.count);
	if (!function->has_rets || plan->leaves_by_jump)
		array_append(&probes, plan->return_sites.items, plan->return_sites.count);
	array_append(&probes, plan->entries.items, plan->entries.count);
	error = uprobes_add(uprobes, pid, fd, &probes);
	array_for_each(probe, &probes)
		if (probe->point == PROBE_RETURN_SITE)
			lacks_site |= probe->error;
		else if (probe->point != PROBE_RETURN)
			error = error ?: probe->error;
		else if (probe->error) /* covered, like a tail call, at the return sites */
			exits->has_jumps = exits->has_unknown_callers = exits->are_missed = true;
	if (lacks_site && !error)
		return_to_rets(exits, uprobes);
	array_free(&probes);
	return error;
}

static void probe_callers(struct exits *exits, struct uprobes *uprobes, struct caller_sites *sites,
			  int fd)
{
	int error;

	if (sites->is_for_all)
		uprobes_widen_early(uprobes, fd, WIDEN_IF_ALONE);
	error = uprobes_add(uprobes, sites->pid, fd, &sites->probes);
	array_for_each(probe, &sites->probes)
		error = error ?: probe->error;
	if (error && error != -ESRCH)
		return_to_rets(exits, uprobes);
	file_close(&sites->fd);
}

void exits_add_callers(struct exits *exits, struct uprobes *uprobes, uint32_t pid, int fd,
		       const struct probes *probes, bool is_for_all)
{
	struct caller_sites new = { .pid = pid, .fd = -1 }, *sites = NULL;

	fstat(fd, &new.file);
	array_for_each(known, &exits->callers)
		if (known->pid == pid && is_same_file(&known->file, &new.file))
			sites = known;
	if (!sites) {
		array_push(&exits->callers, new);
		sites = &exits->callers.items[exits->callers.count - 1];
	}
	sites->is_for_all |= is_for_all;
	array_append(&sites->probes, probes->items, probes->count);
	if (uses_callers(exits))
		probe_callers(exits, uprobes, sites, fd);
	else if (sites->fd < 0)
		sites->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

void exits_add_seen_site(struct exits *exits, struct uprobes *uprobes, uint32_t pid, int fd,
			 enum site_fitness fitness, struct probe *probe, uint64_t address)
{
	bool is_new = fitness == SITE_IS_UNSAFE || !uprobes_has(uprobes, pid, fd, probe);
	bool may_mislead = is_new && fitness != SITE_IS_UNSAFE && probe->follows_pointer_call &&
			   uses_callers(exits);

	exits->are_missed |= is_new && uses_callers(exits);
	if (fitness != SITE_IS_FIT)
		return_to_rets(exits, uprobes);
	if (fitness == SITE_IS_UNSAFE || !is_new || !exits_need_callers(exits))
		return;
	/*
	 * The probe can be reached before its time is known, and until then must time no call. So
	 * only a `ret` can end the one that is under way.
	 */
	if (may_mislead) {
		programs_set_indirect_site(uprobes->programs, address, UINT64_MAX);
		restore_rets(exits, uprobes);
	}
	exits_add_callers(exits, uprobes, pid, fd, &(struct probes){ probe, 1, 1 }, false);
	if (may_mislead)
		programs_set_indirect_site(uprobes->programs, address, clock_now_ns());
}

/* While both are probed, the old entry tells the new one that its call has been counted. */
static void move_entry(struct uprobes *uprobes, struct placed_function *function, int fd)
{
	struct probe *entry = &function->plan.entries.items[0];
	struct probe old[] = { *entry, *entry };
	struct probe new[] = { *entry, function->hot_entries.items[0] };

	old[1].point = new[0].point = PROBE_JUMP_TO_ENTRY;
	if (uprobes_add(uprobes, 0, fd, &(struct probes){ new, 2, 2 }) || new[1].error) {
		uprobes_remove(uprobes, fd, &(struct probes){ new, 2, 2 });
		return;
	}
	uprobes_remove(uprobes, fd, &(struct probes){ old, 2, 2 });
	*entry = new[1];
	array_free(&function->hot_entries);
}

static bool move_to_callers(struct exits *exits, struct uprobes *uprobes)
{
	bool has_moved = false;

	exits->is_hot = true;
	array_for_each(sites, &exits->callers)
		if (sites->fd >= 0 && uses_callers(exits))
			probe_callers(exits, uprobes, sites, sites->fd);
	array_for_each(function, &exits->functions) {
		struct function_plan *plan = &function->plan;
		int fd = uprobes_file_fd(uprobes, &function->file);

		has_moved |= fd >= 0 && function->hot_entries.count;
		if (fd >= 0 && function->hot_entries.count)
			move_entry(uprobes, function, fd);
		if (fd < 0 || !function->has_rets || exits->needs_rets ||
		    uprobes_add(uprobes, 0, fd, &plan->return_sites))
			continue;
		uprobes_remove(uprobes, fd, &plan->rets);
		function->has_rets = false;
		has_moved = true;
	}
	return has_moved;
}

static void remove_sites(struct uprobes *uprobes, const struct stat *file,
			 const struct probes *sites)
{
	uprobes_remove(uprobes, uprobes_file_fd(uprobes, file), sites);
}

bool exits_make_cheaper(struct exits *exits, struct uprobes *uprobes)
{
	volatile struct probe_state *state = programs_state(uprobes->programs);

	/* Return sites that other paths share can cost more than the `ret`s did. */
	if (exits->needs_rets || exits->has_jumps ||
	    state->costs.idle_hits * state->costs.emulated_ns <=
		    state->calls.entered * state->costs.stepped_ns)
		return move_to_callers(exits, uprobes);
	return_to_rets(exits, uprobes);
	array_for_each(function, &exits->functions)
		remove_sites(uprobes, &function->file, &function->plan.return_sites);
	array_for_each(sites, &exits->callers)
		remove_sites(uprobes, &sites->file, &sites->probes);
	return true;
}

static void free_sites(struct caller_sites *sites)
{
	file_close(&sites->fd);
	array_free(&sites->probes);
}

void exits_forget_process(struct exits *exits, uint32_t pid)
{
	for (size_t i = exits->callers.count; i--;)
		if (exits->callers.items[i].pid == pid) {
			free_sites(&exits->callers.items[i]);
			exits->callers.items[i] = exits->callers.items[--exits->callers.count];
		}
}

void exits_clear(struct exits *exits)
{
	array_for_each(function, &exits->functions) {
		plan_free(&function->plan);
		array_free(&function->hot_entries);
	}
	array_for_each(sites, &exits->callers)
		free_sites(sites);
	array_free(&exits->functions);
	array_free(&exits->callers);
}
