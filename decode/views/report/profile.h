/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A profile says where the time went, by function and by call path. Every report is made from one.
 * It is built from the calls of PT or probes (from_calls.c), or from sampled stacks
 * (from_samples.c).
 */
#pragma once

#include "common/text.h"
#include "decode/views/report/report.h"
#include "decode/views/report/wait_shares.h"
#include "decode/views/shared/call_tree.h"
#include "decode/views/shared/function_set.h"
#include "decode/views/shared/histogram.h"

/* How many timer samples found their thread in the kernel, for either reason. */
struct kernel_samples {
	uint64_t system_calls, page_faults;
};

/* What one function used, on all selected threads; or with --by, one line, module, thread or
 * process. */
struct profile_row {
	struct cost self; /* without its callees */
	struct cost total; /* with its callees; recursion is counted once */
	struct histogram durations; /* of the calls that were seen from start to end */
	uint64_t calls;
	uint32_t max_depth; /* of its deepest frame; 1 is outermost */
	uint32_t first_seen; /* 1 for the first function met, and so on; breaks ties */
	uint32_t open_frames; /* while building: how often it is on the current stack */
	uint64_t samples, self_samples; /* timer samples, with and without callees */
	struct kernel_samples in_kernel; /* of `samples` */
	const struct function *function; /* the first that counted in this row */
	const struct thread *thread; /* on which it did */
};

/* The costs of all that a view selects. */
struct profile {
	bool from_calls; /* the costs come from calls; samples are then only counted */
	bool from_probes; /* those are timed calls and not PT, so the costs have `probe_ns` */
	enum weight weight; /* never WEIGHT_AUTO */
	/* The running time that one timer sample stands for; 0 if that is not the same for all. */
	uint64_t sample_period_ns;
	const struct sampled_event *event; /* that a perf.data's costs are of; otherwise NULL */
	/* A perf.data cannot tell running time without a clock, nor waits without switches. */
	bool lacks_running, lacks_waits;
	ARRAY(struct profile_row) rows; /* in the order of --sort */
	struct call_tree *tree; /* finished; the root's children are threads; NULL if flat */
	struct cost all; /* the sum of all that is selected */
	/* The timer samples, and those of them whose stack reaches the outermost frame. */
	uint64_t samples, whole_stacks;
	uint64_t idle_samples; /* only a perf.data has any */
	struct kernel_samples in_kernel;
	struct cost with_whole_stack; /* a part of `all`; only unless `from_calls` */
	struct wait_totals waits; /* those that were to be placed by their stacks */
	uint64_t switch_loss_ns; /* the selected time in which context switches were lost */
	uint64_t errors, gaps; /* as in struct flow_totals; zero unless `from_calls` */
	enum report_grouping grouping;
	/* While building: the index in `rows`, plus 1, for each function, or else each thread. */
	struct function_map row_numbers;
	struct profile_group *groups; /* while building: the rows, by what they stand for */
	/* With --slow-calls: the rows' and the tree's functions and threads, and where they are
	 * from. */
	struct function_set *kept;
	uint64_t snapshot_count;
};

/* Whether to build the call tree too, which takes more time and memory. */
enum profile_shape {
	PROFILE_FLAT,
	PROFILE_WITH_TREE
};

/* Builds the view's profile, gives it to `show`, and frees it. Returns as profile_build(). */
int profile_show(const struct view *view, enum profile_shape shape,
		 void (*show)(const struct view *view, struct profile *profile));

/*
 * Builds the profile of the view's selection. Returns 0, or -ENODATA if the options need PT and the
 * trace has none. Logs its failure. The profile must be freed in any case.
 */
int profile_build(const struct view *view, enum profile_shape shape, struct profile *profile);
void profile_free(struct profile *profile);

/* The profile's weight in words, such as "running time". */
struct short_text profile_weight_name(const struct profile *profile);

/* For profile_build(), and returns as that does: chooses the source, and adds its costs. */
int profile_fill(struct profile *profile, const struct view *view);

/* What stands in the rows and in the tree for a function, or a thread, of the present trace. */
static inline const struct function *profile_keep(struct profile *profile,
						  const struct function *function)
{
	return profile->kept ? function_set_keep(profile->kept, function) : function;
}

static inline const struct thread *profile_keep_thread(struct profile *profile,
						       const struct thread *thread)
{
	return profile->kept ? function_set_keep_thread(profile->kept, thread) : thread;
}

/* As wait_shares_describe(), for the profile's weight. */
char *profile_describe_waits(const struct profile *profile);

static inline bool profile_has_instructions(const struct profile *profile)
{
	return profile->from_calls && !profile->from_probes;
}

/* Whether each row is a function, or a line of one. */
static inline bool profile_has_functions(const struct profile *profile)
{
	return profile->grouping == GROUP_BY_FUNCTION || profile->grouping == GROUP_BY_LINE;
}

/*
 * If most of the weight is in code without names, or with --by=line without lines: how much, and
 * which package or option would give them. Else NULL. The caller frees it.
 */
char *profile_describe_missing_names(const struct profile *profile);

/* The two sources, for profile_fill(). Samples add costs only to a profile that is not from PT. */
int profile_add_calls(struct profile *profile, const struct view *view);
void profile_add_samples(struct profile *profile, const struct view *view);

/* For those two: adds the waits of a thread, if it is selected, under their sampled stacks. */
void profile_add_waits(struct profile *profile, const struct view *view,
		       const struct thread *thread);

/* A row's name: the function's, module's, thread's or process's. */
const char *profile_row_name(const struct profile *profile, const struct profile_row *row);

/* For profile_row_of(): finds or adds the row, and returns its index plus 1. */
uint32_t profile_find_row(struct profile *profile, const struct thread *thread,
			  const struct function *function);
void profile_free_groups(struct profile *profile);

/*
 * While building: the index of the row in which the function counts when this thread runs it. It
 * adds a row if need be, which moves `rows`.
 */
static inline uint32_t profile_row_of(struct profile *profile, const struct thread *thread,
				      const struct function *function)
{
	uint32_t *number = function_map_at_index(
		&profile->row_numbers,
		profile->grouping < GROUP_BY_THREAD ? function->index : thread->index);

	if (!*number)
		*number = profile_find_row(profile, thread, function);
	return *number - 1;
}
