/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * All that is found out about the slow calls of a session, or of one snapshot. It needs no trace
 * once it is gathered. Texts are printable, and belong to `functions`.
 *
 *   findings.c   Reads each snapshot, and has causes/search.h find its call's causes.
 *   incidents.c  Groups the calls by their root causes.
 *   contrast.c   Compares the slow calls with the samples of all others.
 */
#pragma once

#include "decode/views/shared/span_set.h"
#include "decode/views/slow/causes/root.h"
#include "decode/views/slow/path_text.h"
#include "decode/views/view.h"

/* One value of --capture. */
struct slow_value {
	const char *item; /* such as "arg1" */
	const char *text; /* as it was read, so not printable; "" if there was none */
	bool is_string;
};

struct slow_call {
	uint32_t snapshot; /* its number, or 0 */
	const char *function;
	struct party thread;
	enum call_end ended;
	uint64_t probe_ns; /* the part of its time that probes took; 0 if unknown */
	bool may_be_longer; /* it was unwound at some time after it was last seen */
	uint64_t sample_period_ns; /* of the samples that place its running time; 0 with PT */
	ARRAY(struct slow_value) captured;
	struct call_path stack; /* some stack of it, for its callers */
	struct cause *time; /* its duration and span, and the list of its causes */
	/* If it is still blocked: as a list of causes, with `by`, the threads that are blocked too.
	 */
	struct cause *also_blocked;
	struct root root;
	uint32_t incident, group; /* counted from 1, in the order of the report */
};

/* Calls whose roots are one activity at one time: of one thread, or of those with one lock. */
struct incident {
	struct slow_call **calls; /* slowest first; a part of findings.ordered */
	size_t count;
	const struct slow_call *witness; /* the one whose root stands for all */
	uint64_t ns; /* the sum of their durations */
	char *key; /* equal for incidents with the same cause */
};

/* The incidents that have the same cause. */
struct cause_group {
	const struct incident *incidents; /* by their slowest calls; a part of findings.incidents */
	size_t count, call_count;
	uint64_t ns, root_ns; /* the sums of the calls' durations, and of their roots' times */
	const char *thread_name, *file; /* of the roots, if all have the same; else NULL */
};

/* A function, or else a kind of time, with a larger share in slow calls than in others. */
struct difference {
	const char *function; /* or NULL */
	enum cause_kind kind;
	double slow_share, other_share; /* from 0 to 1 */
};

/* The calls of one trigger, or of all. */
struct call_latency {
	struct record_calls totals; /* `name` is NULL if unknown, and `until` but for spans */
	ARRAY(struct record_durations) durations;
};

struct findings {
	struct function_set functions;
	struct wait_stacks wait_stacks;
	bool is_session;
	struct call_latency all;
	ARRAY(struct call_latency) triggers; /* empty unless there are several */
	ARRAY(struct slow_call *) calls; /* slowest first */
	struct span_set slow_spans;
	size_t other_snapshots; /* of entries and signals, or taken by hand */

	ARRAY(struct slow_call *) ordered;
	ARRAY(struct incident) incidents;
	ARRAY(struct cause_group) groups; /* by their time, the most first */

	uint64_t other_stacks; /* how many samples and waits of other calls there are */
	bool is_compared; /* those were enough */
	ARRAY(struct difference) differences; /* the largest first */
};

/* Fills `findings` for the view's input, whatever its selection. Free them in any case. */
void findings_gather(const struct view *view, struct findings *findings);
void findings_free(struct findings *findings);

/* The duration of the `rank`th shortest timed call, counted from 1. */
uint64_t latency_at_rank(const struct call_latency *latency, uint64_t rank);

/* The duration that so many thousandths of all timed calls did not exceed; 0 if there are none. */
uint64_t latency_percentile(const struct call_latency *latency, unsigned int per_mille);

/* As path_describe(), for a stack of the call's, or of a thread that it waited for. */
static inline char *findings_describe(const struct findings *findings, const struct slow_call *call,
				      enum cause_kind kind, const struct call_path *stack,
				      struct path_room room)
{
	return path_describe(stack, kind == CAUSE_BLOCKED ? &findings->wait_stacks : NULL,
			     call->function, room);
}

/* The stack that was taken as the trigger fired, if any. The caller frees it. */
struct call_path findings_trigger_stack(struct findings *findings, const struct trace *trace,
					const struct thread *thread, uint64_t time_ns);

/* Adds the trigger's values to `call->captured`. */
void findings_take_captured(struct findings *findings, const struct record_trigger *trigger,
			    struct slow_call *call);

/* The steps of findings_gather(). The second takes the session's own trace. */
void findings_group(struct findings *findings);
void findings_contrast(struct findings *findings, const struct trace *trace);
