// SPDX-License-Identifier: BSD-2-Clause
/* Decides between uprobes and breakpoints, and keeps uprobes out of code that may be moved. */
#include "loader/probes/placement.h"

#include <errno.h>
#include <sys/stat.h>
#include <uthash.h>

#include "loader/probes/call_finder.h"
#include "loader/probes/mapping_calls.h"

#define MAX_BATCHED_CALLERS 512
#define MAX_SINGLE_CALLERS 16 /* removing a perf event takes tens of milliseconds */
#define UNKNOWN_BIAS UINT64_MAX
#define NO_UPROBES \
	"the program moves its code or keeps it writable, where only hardware breakpoints serve"

struct examined_file {
	struct build_id id;
	enum code_mover mover;
	UT_hash_handle hh;
};

void placement_clear(struct placement *placement)
{
	uprobes_clear(&placement->uprobes);
	breakpoints_clear(&placement->breakpoints);
	exits_clear(&placement->exits);
	hash_free(placement->examined, free);
}

void placement_set_convention(struct placement *placement, const struct convention *convention)
{
	placement->convention = convention;
	programs_state(placement->uprobes.programs)->trigger_convention =
		convention_places_of(convention);
}

void placement_follow(struct placement *placement, const struct record *record, bool shares_memory)
{
	uprobes_follow(&placement->uprobes, record, shares_memory);
	breakpoints_follow(&placement->breakpoints, record);
	if (record->kind == RECORD_EXIT && record->task.last)
		exits_forget_process(&placement->exits, record->pid);
}

/* As code_mover_in, with a memory. Keeps the uprobes of a mover out of untraced processes. */
static enum code_mover examine(struct placement *placement, struct binary *binary)
{
	const struct build_id *id = binary_build_id(binary);
	struct examined_file *file;
	enum code_mover mover;

	HASH_FIND(hh, placement->examined, id->bytes, id->size, file);
	mover = file ? file->mover : code_mover_in(binary);
	if (!file && id->size) {
		file = memory_new(struct examined_file);
		file->id = *id;
		file->mover = mover;
		HASH_ADD(hh, placement->examined, id.bytes, id->size, file);
	}
	if (placement->has_mover)
		mover = MOVER_LIKELY;
	placement->uprobes.never_widens |= mover != MOVER_NONE;
	placement->uprobes.never_inherits |= mover == MOVER_ON_REQUEST;
	return mover;
}

void placement_note_file(struct placement *placement, struct binary *binary, bool is_program)
{
	placement->has_mover =
		placement->has_mover || (examine(placement, binary) == MOVER_LIKELY &&
					 (!is_program || mapping_calls_locate_code(binary)));
}

static int place_uprobes(struct placement *placement, const struct probe_request *request,
			 struct failure *failure)
{
	struct uprobes *uprobes = &placement->uprobes;
	uint64_t entries = uprobes->entries;
	struct placed_function *function;
	int error;

	placement->options.most_callers = uprobe_links_can_batch(uprobes->programs) ?
						  MAX_BATCHED_CALLERS :
						  MAX_SINGLE_CALLERS;
	placement->options.avoids_calls |= code_mover_has_shadow_stack(request->pid);
	function = exits_plan(&placement->exits, request->fd, request->binary, request->function,
			      request->id, &placement->options);
	uprobes_widen_early(uprobes, request->fd, request->widening);
	error = exits_probe_function(&placement->exits, uprobes, function, request->pid,
				     request->fd);
	placement->late_files += request->moment == AT_MAPPING && uprobes->entries != entries;
	return error && error != -ESRCH ? uprobes_explain(error, failure) : 0;
}

/* The kernel takes a process's perf events away when an exec gives it other ids. */
static bool changes_ids(int program_fd)
{
	struct stat status;

	return !fstat(program_fd, &status) && status.st_mode & (S_ISUID | S_ISGID);
}

static int place_breakpoints(struct placement *placement, const struct probe_request *request,
			     const struct function_points *points, uint64_t bias,
			     struct failure *failure)
{
	int error;

	if (!NATIVE_HAS_BREAKPOINTS)
		return failure_set(failure, -EOPNOTSUPP, "keep the program from moving its code",
				   NO_UPROBES ", and those are not used on " NATIVE_NAME);
	if (request->id)
		return failure_set(failure, -E2BIG, "give only one --trigger, and no glob",
				   NO_UPROBES ", and they serve one function");
	if (!breakpoints_suffice(points))
		return failure_set(failure, -E2BIG,
				   "name a caller or callee that has fewer returns",
				   NO_UPROBES ", and the CPU's %d are too few for this function",
				   MAX_BREAKPOINTS);
	placement->avoids_uprobes = true;
	/* The breakpoints wait for the mapping, unless the program lies at a fixed address. */
	if (bias == UNKNOWN_BIAS && !binary_lowest_segment(request->binary).address) {
		placement->awaits_exec |= request->is_program && request->moment == BEFORE_EXEC;
		return 0;
	}
	error = breakpoints_add(&placement->breakpoints, request->pid, request->binary,
				bias == UNKNOWN_BIAS ? 0 : bias, points);
	placement->late_files += request->moment == AT_MAPPING &&
				 (error == -EEXIST ? changes_ids(request->fd) :
						     request->pid != placement->stopped_pid);
	if (!error || error == -EEXIST || error == -ESRCH)
		return 0;
	return failure_set(
		failure, error, "detach any debugger, or keep the program from moving its code",
		"the program moves its code, and the kernel refuses hardware breakpoints (%s)",
		strerror(-error));
}

/* Tells BPF what it must know of the function, however that is probed. */
static void describe_function(struct placement *placement, const struct probe_request *request,
			      bool leaves_by_jump)
{
	volatile struct probe_state *state = programs_state(placement->uprobes.programs);
	volatile __u64 *bytes = &state->triggers[request->id].function_bytes;

	/*
	 * A call counts as recursive if its return address lies within this many bytes of the
	 * entry. BPF keeps one size for all clones, and only the smallest never reaches into a
	 * neighbouring function.
	 */
	for (size_t i = 0; i < request->function->count; i++)
		if (!*bytes || request->function->items[i]->size < *bytes)
			*bytes = request->function->items[i]->size;
	state->tail_callers |= (uint64_t)leaves_by_jump << request->id;
}

/* Whether uprobes would kill the process or never be reached. Finds `bias` if it can be known. */
static bool needs_breakpoints(struct placement *placement, const struct probe_request *request,
			      const struct function_points *points, uint64_t *bias)
{
	enum code_mover mover = examine(placement, request->binary);
	bool has_moved = false;

	*bias = request->moment == AT_MAPPING ? request->bias : UNKNOWN_BIAS;
	if (request->moment == AT_ATTACH)
		array_for_each(point, points)
			has_moved |= point->point == PROBE_ENTRY &&
				     code_mover_has_moved(request->pid, request->fd,
							  request->binary, point->address, bias);
	placement->has_mover |= has_moved && mover == MOVER_NONE;
	/* The choice stands when the same mapping is reported again. */
	if (uprobes_has_entry(&placement->uprobes, request->pid, request->fd))
		return false;
	if (has_moved || breakpoints_has(&placement->breakpoints, request->pid, points, *bias) ||
	    code_mover_is_asked(request->pid, mover) ||
	    code_mover_is_writable(request->binary, request->function->items[0]->address))
		return true;
	/* Programs move their code as they start, so one that runs and has not, hardly will. */
	return mover == MOVER_LIKELY &&
	       (request->moment != AT_ATTACH || breakpoints_suffice(points));
}

int placement_probe(struct placement *placement, const struct probe_request *request,
		    struct failure *failure)
{
	int error = code_mover_check_translator(request->pid, false, failure);
	struct function_points points;
	uint64_t bias;

	if (error)
		return error;
	points = function_points_of(request->binary, request->function);
	describe_function(placement, request, points.leaves_by_jump);
	placement->exits.are_missed |= points.leaves_by_jump;
	if (needs_breakpoints(placement, request, &points, &bias))
		error = place_breakpoints(placement, request, &points, bias, failure);
	else if (request->is_guess && examine(placement, request->binary) != MOVER_NONE)
		error = 0; /* only the arguments with which it is run tell whether uprobes are safe
			    */
	else
		error = place_uprobes(placement, request, failure);
	array_free(&points);
	return error;
}

/* Whether uprobes in the file of `request`, of which one is `probe`, could kill the process. */
static bool forbids_marks(struct placement *placement, const struct probe_request *request,
			  const struct probe *probe)
{
	enum code_mover mover = examine(placement, request->binary);
	uint64_t address = 0, bias;

	binary_offset_to_address(request->binary, probe->file_offset, &address);
	if (code_mover_is_asked(request->pid, mover) ||
	    code_mover_is_writable(request->binary, address))
		return true;
	if (request->moment != AT_ATTACH)
		return mover == MOVER_LIKELY &&
		       !uprobes_has_entry(&placement->uprobes, request->pid, request->fd);
	return code_mover_has_moved(request->pid, request->fd, request->binary, address, &bias);
}

int placement_probe_marks(struct placement *placement, const struct probe_request *request,
			  struct probes *probes, struct failure *failure)
{
	int error = code_mover_check_translator(request->pid, false, failure);
	struct uprobes *uprobes = &placement->uprobes;
	uint64_t entries = uprobes->entries;

	if (error || !probes->count ||
	    (request->is_guess && examine(placement, request->binary) != MOVER_NONE))
		return error;
	if (forbids_marks(placement, request, probes->items))
		return failure_set(failure, -EOPNOTSUPP, "trigger on one function, without --until",
				   NO_UPROBES);
	uprobes_widen_early(uprobes, request->fd, request->widening);
	error = uprobes_add(uprobes, request->pid, request->fd, probes);
	array_for_each(probe, probes)
		error = error ?: probe->error;
	placement->late_files += request->moment == AT_MAPPING && uprobes->entries != entries;
	return error && error != -ESRCH ? uprobes_explain(error, failure) : 0;
}

/* The caller may be in a file that is copied, while the function is not. */
static bool may_probe_caller(struct placement *placement, uint32_t pid, struct binary *binary)
{
	enum code_mover mover = examine(placement, binary);

	return !placement->avoids_uprobes && mover != MOVER_LIKELY &&
	       !code_mover_is_asked(pid, mover);
}

void placement_probe_seen_site(struct placement *placement, const struct probe_request *caller,
			       uint64_t address)
{
	enum site_fitness fitness = SITE_IS_UNSAFE;
	struct probe probe;

	if (!exits_need_callers(&placement->exits))
		return;
	if (caller->fd >= 0 && may_probe_caller(placement, caller->pid, caller->binary))
		fitness = plan_return_site(caller->binary, address - caller->bias,
					   &placement->options, &probe);
	exits_add_seen_site(&placement->exits, &placement->uprobes, caller->pid, caller->fd,
			    fitness, &probe, address);
}

/* Plans the return sites of the file's calls of the function, until `probes` holds `most`. */
static void plan_callers(const struct placement *placement, const struct probe_request *request,
			 struct binary *binary, size_t most, struct probes *probes)
{
	const struct function_matches *function = request->function;
	struct code_addresses sites = { 0 };

	for (size_t i = 0; most && i < function->count; i++) {
		const struct symbol *callee = call_finder_callee(binary, function->items[i]->name);
		uint64_t slot = binary_got_slot(binary, function->items[i]->name);

		if (slot)
			call_finder_add_slot_sites(binary, slot, most, &sites);
		if (callee && callee->is_plt)
			call_finder_add_sites(binary, callee->address, most, &sites);
		if (binary == request->binary)
			call_finder_add_sites(binary, function->items[i]->address, most, &sites);
	}
	array_for_each(site, &sites) {
		struct probe probe;
		enum site_fitness fitness =
			plan_return_site(binary, *site, &placement->options, &probe);

		if (fitness == SITE_IS_FIT ||
		    (fitness == SITE_IS_POOR && placement->exits.has_jumps))
			array_push(probes, probe);
	}
	array_free(&sites);
}

void placement_probe_callers(struct placement *placement, const struct probe_request *request,
			     const struct code_files *files)
{
	size_t room = exits_need_callers(&placement->exits) ? placement->options.most_callers : 0;
	bool is_for_all = uprobes_has_entry_for_all(&placement->uprobes, request->fd);

	array_for_each(file, files) {
		struct probes probes = { 0 };

		plan_callers(placement, request, file->binary, room, &probes);
		if (probes.count && may_probe_caller(placement, request->pid, file->binary) &&
		    !(request->is_guess && examine(placement, file->binary) != MOVER_NONE)) {
			exits_add_callers(&placement->exits, &placement->uprobes, request->pid,
					  file->fd, &probes, is_for_all);
			room -= probes.count;
		}
		array_free(&probes);
	}
}
