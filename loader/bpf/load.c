// SPDX-License-Identifier: BSD-2-Clause
/*
 * Loads as much of the BPF side as the running kernel allows.
 *
 * No version number is consulted. All wanted features are loaded at once, and only if that fails
 * are they added in their order, to find those that the kernel refuses. So a field, helper or
 * tracepoint that a later kernel drops costs the feature that uses it, with no list to keep here.
 */
#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "common/clock.h"
#include "common/memory.h"
#include "common/pages.h"
#include "loader/bpf/internal.h"
#include "loader/bpf/load_error.h"
#include "loader/host/descriptors.h"

#define INITIAL_PID_NAMESPACE_INODE 0xeffffffc
#define MAX_OPEN_CALLS 65536
#define MAX_WATCHED_THREADS 16384
#define MAX_CAPTURING_CALLS 4096
#define MAX_RETURN_SITES 16384
#define MAX_PHYSICAL_ADDRESS (1ULL << 47)

/* One for each map, program and link, and a few that libbpf holds for a moment. */
#define DESCRIPTORS_TO_LOAD 72

#define ANY_STACKS                                                         \
	(FEATURE_BIT(FEATURE_SAMPLES) | FEATURE_BIT(FEATURE_WAIT_STACKS) | \
	 FEATURE_BIT(FEATURE_TRIGGER_STACKS))
#define ANY_TRIGGER (FEATURE_BIT(FEATURE_CALL_TRIGGER) | FEATURE_BIT(FEATURE_SIGNAL_TRIGGER))

static const struct feature_row {
	const char *name; /* as it reads after "without" */
	const char *programs[9]; /* none if its code is a branch in the programs of others */
	uint32_t needs_one_of; /* features; 0 if it stands alone */
	uint32_t needs_all_of; /* further features */
	bool is_required; /* no recording can do without it */
} features[] = {
	[FEATURE_TASKS] = { .name = "following processes",
			    .programs = { "iptbpf_fork", "iptbpf_exec", "iptbpf_exit",
					  "iptbpf_tasks" },
			    .is_required = true },
	[FEATURE_NESTED_PIDS] = { .name = "pid namespaces",
				  .programs = { "iptbpf_own_pids" },
				  .is_required = true },
	[FEATURE_CR3S] = { .name = "CR3 values", .programs = { "iptbpf_try_base" } },
	[FEATURE_COMMAND_LINES] = { .name = "command lines of new programs" },
	[FEATURE_SWITCHES] = { .name = "context switches", .programs = { "iptbpf_switch" } },
	[FEATURE_CATCH_UP] = { .name = "recovery of skipped execs and exits",
			       .needs_one_of = FEATURE_BIT(FEATURE_SWITCHES) },
	[FEATURE_WAKEUPS] = { .name = "wakeups",
			      .programs = { "iptbpf_waking" },
			      .needs_one_of = FEATURE_BIT(FEATURE_SWITCHES) },
	[FEATURE_CGROUP_FREEZER] = { .name = "pauses for frozen cgroups",
				     .needs_one_of = FEATURE_BIT(FEATURE_SWITCHES) },
	[FEATURE_SAMPLES] = { .name = "stack samples", .programs = { "iptbpf_sample" } },
	[FEATURE_CALL_TRIGGER] = { .name = "triggers on calls",
				   .programs = { "iptbpf_trigger", "iptbpf_hw_enter",
						 "iptbpf_hw_ret" } },
	[FEATURE_UNWOUND_CALLS] = { .name = "snapshots of unwound calls",
				    .programs = { "iptbpf_look" } },
	[FEATURE_STUCK_CALLS] = { .name = "snapshots of stuck calls",
				  .programs = { "iptbpf_stuck" } },
	[FEATURE_TIMED_CALLS] = { .name = "timed calls", .programs = { "iptbpf_time" } },
	[FEATURE_FIBERS] = { .name = "following goroutines", .programs = { "iptbpf_gosched" } },
	[FEATURE_SIGNAL_TRIGGER] = { .name = "triggers on signals",
				     .programs = { "iptbpf_signal" } },
	[FEATURE_WAIT_STACKS] = { .name = "stacks of waits",
				  .needs_one_of = FEATURE_BIT(FEATURE_SWITCHES) },
	[FEATURE_LONG_WAITS] = { .name = "a stack for every long wait",
				 .needs_all_of = FEATURE_BIT(FEATURE_WAIT_STACKS) |
						 FEATURE_BIT(FEATURE_CR3S) },
	[FEATURE_OPEN_WAITS] = { .name = "stacks of waits that go on",
				 .programs = { "iptbpf_waiting" },
				 .needs_one_of = FEATURE_BIT(FEATURE_LONG_WAITS) },
	[FEATURE_WAIT_FILES] = { .name = "files and sockets of waits",
				 .needs_one_of = FEATURE_BIT(FEATURE_LONG_WAITS) },
	[FEATURE_WAKEUP_SOURCES] = { .name = "sources of wakeups",
				     .needs_one_of = FEATURE_BIT(FEATURE_WAKEUPS) },
	[FEATURE_WAKER_STACKS] = { .name = "stacks of wakers",
				   .needs_all_of = FEATURE_BIT(FEATURE_WAKEUP_SOURCES) |
						   FEATURE_BIT(FEATURE_LONG_WAITS) },
	[FEATURE_RUN_QUEUES] = { .name = "holders of CPUs",
				 .programs = { "iptbpf_queued", "iptbpf_migrate" },
				 .needs_one_of = FEATURE_BIT(FEATURE_WAKEUPS) },
	[FEATURE_THROTTLES] = { .name = "throttles of cgroups",
				.needs_one_of = FEATURE_BIT(FEATURE_RUN_QUEUES) },
	[FEATURE_TRIGGER_STACKS] = { .name = "stacks at triggers", .needs_one_of = ANY_TRIGGER },
	[FEATURE_STACK_COPIES] = { .name = "stacks of code that has no frame pointers",
				   .needs_one_of = ANY_STACKS },
	[FEATURE_INTERPRETERS] = { .name = "interpreted frames", .needs_one_of = ANY_STACKS },
};

_Static_assert(ARRAY_SIZE(features) == FEATURE_COUNT, "a feature lacks its row");

static void choose_programs(struct bpf_object *object, uint32_t chosen)
{
	struct bpf_program *program;

	bpf_object__for_each_program(program, object)
		bpf_program__set_autoload(program, false);
	for (enum feature feature = 0; feature < FEATURE_COUNT; feature++) {
		const char *const *names = features[feature].programs;

		for (size_t i = 0; i < ARRAY_SIZE(features->programs) && names[i]; i++)
			bpf_program__set_autoload(
				bpf_object__find_program_by_name(object, names[i]),
				chosen & FEATURE_BIT(feature));
	}
}

static void size_maps(const struct programs *programs, const struct probe_settings *settings)
{
	struct iptbpf_bpf *skeleton = programs->skeleton;
	bool has_trigger = settings->features & ANY_TRIGGER;
	bool times_calls = settings->features & FEATURE_BIT(FEATURE_CALL_TRIGGER);
	uint32_t triggers = settings->has_several_triggers ? MAX_TRIGGERS : 1;

	bpf_map__set_max_entries(skeleton->maps.iptbpf_hits, (uint32_t)page_bytes());
	bpf_map__set_max_entries(skeleton->maps.iptbpf_ring, (uint32_t)settings->ring_bytes);
	bpf_map__set_max_entries(skeleton->maps.iptbpf_scratch,
				 settings->cpu_count * (has_trigger ? 2 : 1) + 1);
	bpf_map__set_max_entries(skeleton->maps.iptbpf_queues, settings->cpu_count);
	bpf_map__set_max_entries(skeleton->maps.iptbpf_resuming,
				 settings->pausing_pid ? MAX_WATCHED_THREADS : 1);
	bpf_map__set_max_entries(skeleton->maps.iptbpf_calls, times_calls ? MAX_OPEN_CALLS : 1);
	bpf_map__set_max_entries(skeleton->maps.iptbpf_sites, times_calls ? MAX_RETURN_SITES : 1);
	bpf_map__set_max_entries(skeleton->maps.iptbpf_durations, triggers);
	bpf_map__set_max_entries(skeleton->maps.iptbpf_longest, triggers);
	bpf_map__set_max_entries(skeleton->maps.iptbpf_marks, settings->has_marks ? MAX_MARKS : 1);
	if (settings->features & FEATURE_BIT(FEATURE_TIMED_CALLS)) {
		bpf_map__set_max_entries(skeleton->maps.iptbpf_entries, MAX_WATCHED_THREADS);
		bpf_map__set_max_entries(skeleton->maps.iptbpf_callers, MAX_RETURN_SITES);
	}
	bpf_map__set_max_entries(skeleton->maps.iptbpf_outermost,
				 settings->slower_than_ns ? MAX_WATCHED_THREADS : 1);
	bpf_map__set_max_entries(
		skeleton->maps.iptbpf_values,
		settings->capture.count ? settings->capture.count * MAX_CAPTURING_CALLS : 1);
}

/* Runs a program of calibrate.bpf.c in this thread. A third argument points to a unique word. */
static int run_once(const struct bpf_program *program, uint64_t first, uint64_t second)
{
	volatile uint64_t mark = ~clock_now_ns();
	uint64_t arguments[] = { first, second, (uintptr_t)&mark };
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = arguments, .ctx_size_in = sizeof(arguments));

	return bpf_prog_test_run_opts(bpf_program__fd(program), &run);
}

/* Has iptbpf_try_base test each step of memory, with each number of levels of page tables. */
static int find_direct_map(const struct programs *programs, struct failure *failure)
{
	for (uint64_t step = 0; step < MAX_PHYSICAL_ADDRESS / DIRECT_MAP_STEP; step++)
		for (uint64_t levels = LEAST_PAGE_TABLE_LEVELS; levels <= MOST_PAGE_TABLE_LEVELS;
		     levels++) {
			int error =
				run_once(programs->skeleton->progs.iptbpf_try_base, step, levels);

			if (error)
				return load_error_explain(error, failure);
			if (programs_state(programs)->direct_map_base)
				return 0;
		}
	return failure_set(failure, -ENOENT,
			   "only --kernel, cr3-match and the stacks of all long waits need it",
			   "the kernel's map of physical memory was not found");
}

/* Loads and attaches the `chosen` features, in place of whatever was loaded before. */
static int load(struct programs *programs, struct probe_settings settings, uint32_t chosen,
		struct failure *failure)
{
	int error;

	load_error_begin();
	iptbpf_bpf__destroy(programs->skeleton);
	programs->skeleton = iptbpf_bpf__open();
	if (!programs->skeleton)
		return load_error_explain(-errno, failure);
	settings.features = chosen;
	settings.page_bits = (uint32_t)__builtin_ctzl(page_bytes());
	settings.signature_bits = native_signature_bits();
	settings.cpu_count = (uint32_t)programs->cpu_count;
	programs->skeleton->rodata->settings = settings;
	choose_programs(programs->skeleton->obj, chosen);
	size_maps(programs, &settings);
	uprobe_links_prepare(programs);
	error = iptbpf_bpf__load(programs->skeleton);
	if (!error && chosen & FEATURE_BIT(FEATURE_NESTED_PIDS))
		error = run_once(programs->skeleton->progs.iptbpf_own_pids, 0, 0);
	if (error)
		return load_error_explain(error, failure);
	if (chosen & FEATURE_BIT(FEATURE_CR3S))
		error = find_direct_map(programs, failure);
	if (error)
		return error;
	error = iptbpf_bpf__attach(programs->skeleton);
	return error ? load_error_explain(error, failure) : 0;
}

/*
 * If `row` lacks features that it needs, why one of them was left out. Without them the row's code
 * is dead or useless, so a trial would succeed and prove nothing. Otherwise NULL.
 */
static const struct failure *missing_need(const struct programs *programs,
					  const struct feature_row *row, uint32_t loaded)
{
	uint32_t needed = row->needs_all_of | (loaded & row->needs_one_of ? 0 : row->needs_one_of);

	for (enum feature other = 0; other < FEATURE_COUNT; other++)
		if (needed & FEATURE_BIT(other) && programs->left_out[other])
			return programs->left_out[other];
	return NULL;
}

/* Those of `chosen` whose needs are among them. */
static uint32_t without_needy(uint32_t chosen)
{
	for (enum feature feature = 0; feature < FEATURE_COUNT; feature++) {
		const struct feature_row *row = &features[feature];

		if (row->needs_all_of & ~chosen ||
		    (row->needs_one_of && !(row->needs_one_of & chosen)))
			chosen &= ~FEATURE_BIT(feature);
	}
	return chosen;
}

/*
 * Finds by bisection how many of the wanted features from `first` on the kernel accepts beside the
 * `loaded` ones. Returns that set, and stores the feature that ends it in `refused`.
 */
static uint32_t find_accepted(struct programs *programs, const struct programs_options *options,
			      uint32_t loaded, uint32_t wanted, enum feature first,
			      enum feature *refused)
{
	uint32_t accepted = loaded, low = first, high = FEATURE_COUNT + 1;
	struct failure unused;

	for (uint32_t end = FEATURE_COUNT; end > low; end = (low + high) / 2) {
		uint32_t range = (uint32_t)(1ULL << end) - FEATURE_BIT(first);
		uint32_t tried = loaded | without_needy(loaded | (wanted & range));

		if (tried == accepted || !load(programs, options->settings, tried, &unused)) {
			accepted = tried;
			low = end;
		} else {
			high = end;
		}
	}
	*refused = low;
	return accepted;
}

/* Adds each wanted feature to those that have loaded so far, and notes why any is refused. */
static int load_one_by_one(struct programs *programs, const struct programs_options *options,
			   uint32_t wanted, struct failure *failure)
{
	uint32_t loaded = 0, accepted = 0;
	enum feature refused = 0;

	for (enum feature feature = 0; feature < FEATURE_COUNT; feature++) {
		const uint32_t bit = FEATURE_BIT(feature);
		const struct failure *reason = missing_need(programs, &features[feature], loaded);
		int error = -ENOTSUP;

		if (!(wanted & bit))
			continue;
		if (!reason && feature > refused)
			accepted =
				find_accepted(programs, options, loaded, wanted, feature, &refused);
		if (reason)
			*failure = *reason;
		else if (accepted & bit)
			error = 0;
		else
			error = load(programs, options->settings, loaded | bit, failure);
		if (!error)
			loaded |= bit;
		else if (features[feature].is_required || options->required & bit)
			return error;
		else
			programs->left_out[feature] = memory_copy(failure, sizeof(*failure));
	}
	return load(programs, options->settings, loaded, failure);
}

static bool is_in_nested_pid_namespace(void)
{
	struct stat pids;

	return !stat("/proc/self/ns/pid", &pids) && pids.st_ino != INITIAL_PID_NAMESPACE_INODE;
}

int programs_load(const struct programs_options *options, struct programs **result,
		  struct failure *failure)
{
	uint32_t wanted = options->settings.features | FEATURE_BIT(FEATURE_TASKS);
	struct programs *programs;
	/* Short of descriptors, libbpf's own probes fail, and it blames the kernel for that. */
	int error = descriptors_require(DESCRIPTORS_TO_LOAD, failure), cpu_count;

	if (error)
		return error;
	load_error_begin();
	cpu_count = libbpf_num_possible_cpus();
	if (cpu_count < 0)
		return failure_set(failure, cpu_count, "mount sysfs on /sys",
				   "cannot list the CPUs");
	if (is_in_nested_pid_namespace())
		wanted |= FEATURE_BIT(FEATURE_NESTED_PIDS);
	programs = memory_new(struct programs);
	programs->cpu_count = (size_t)cpu_count;
	error = load(programs, options->settings, wanted, failure);
	if (error)
		error = load_one_by_one(programs, options, wanted, failure);
	if (error) {
		programs_destroy(programs);
		return error;
	}
	programs->task_iterator = programs->skeleton->links.iptbpf_tasks;
	programs->skeleton->links.iptbpf_tasks = NULL;
	*result = programs;
	return 0;
}

char *programs_describe_left_out(const struct programs *programs)
{
	struct failure *const *reasons = programs->left_out;
	const char *separator = "";
	uint32_t named = 0;
	size_t size;
	char *text;
	FILE *out = memory_checked(open_memstream(&text, &size));

	for (enum feature first = 0; first < FEATURE_COUNT; first++) {
		if (!reasons[first] || named & FEATURE_BIT(first))
			continue;
		for (enum feature feature = first; feature < FEATURE_COUNT; feature++)
			if (reasons[feature] &&
			    !strcmp(reasons[feature]->cause, reasons[first]->cause)) {
				fprintf(out, "%s%s", separator, features[feature].name);
				named |= FEATURE_BIT(feature);
				separator = ", ";
			}
		fprintf(out, " (%s)", reasons[first]->cause);
		separator = " and without ";
	}
	fclose(out);
	if (named)
		return text;
	free(text);
	return NULL;
}
