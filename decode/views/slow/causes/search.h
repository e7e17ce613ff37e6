/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The search for one call's causes, in two steps. follow.c divides the call's time by the thread's
 * waits, and follows each to other threads. That leaves the spans in which some thread ran, which
 * running.c then divides among functions.
 */
#pragma once

#include "decode/model/fibers.h"
#include "decode/views/shared/call_tree.h"
#include "decode/views/slow/causes/cause.h"
#include "decode/views/view.h"

/*
 * The causes of the thread's time between the two moments, as the list of a cause that stands for
 * all of it. The caller frees that with cause_free(). The view's selection is ignored.
 */
struct cause *search_causes(const struct view *view, struct function_set *functions,
			    const struct thread *thread, uint64_t begin_ns, uint64_t end_ns);

/* The same for a fiber's time, whichever threads it had. */
struct cause *search_fiber_causes(const struct view *view, struct function_set *functions,
				  const struct fiber *fiber, uint64_t begin_ns, uint64_t end_ns);

/* The thread as a party, or unless it is NULL, the fiber on it. Its texts are the set's. */
struct party search_party(const struct trace *trace, struct function_set *functions,
			  const struct thread *thread, const struct fiber *fiber);

/* The rest is only for those two files, follow_fibers.c and search.c. */

struct link;

/* A time between two waits of a thread, or else a wait without a stack. */
struct searched_span {
	uint64_t begin_ns, end_ns;
	uint64_t unsure_ns; /* the part for which no slice shows the thread on a CPU */
	struct cause *cause; /* whose list gets the running time; or the wait itself */
	bool is_wait;
};

struct searched_thread {
	ARRAY(struct stay) stays; /* its time on CPUs during the call, in order */
	ARRAY(struct searched_span) spans; /* in order */
	/* For search_final_wait(): the waits on one stack, from the first to the last, have one
	 * answer. */
	const struct wait *first_retried, *last_retried;
	bool is_followed; /* it is on the present chain of wakers */
};

struct cause_search {
	const struct view *view;
	struct function_set *functions;
	struct call_tree *stacks; /* of the trace's functions; equal stacks have one node */
	struct searched_thread *threads; /* by index */
	struct cause_entry *entries; /* the causes so far, by what tells them apart */
	uint64_t end_ns; /* of the call */
	uint64_t steps; /* how many waits have been looked at */
	uint64_t retry_steps; /* and how many search_final_wait() has passed over */

	/* Only in the search for a fiber's causes. */
	void (*follow_fiber)(struct cause_search *search, const struct link *link,
			     const struct fiber *fiber, uint64_t begin_ns, uint64_t end_ns);
	bool *followed_fibers; /* by index: it is on the present chain of wakers */
};

/* The node of a sample's user frames. */
uint32_t search_node_of(struct cause_search *search, const struct sample *sample);

/* For a node from PT: adds the calls that are inlined where a sample found its function. */
uint32_t search_add_inlined(struct cause_search *search, uint32_t node,
			    const struct sample *sample);

/* The innermost function on a node's path that is not the standard library's, or NULL. */
const struct function *search_own_function(const struct cause_search *search, uint32_t node);

/* The line at which a sample found that function, from the search's function set; or NULL. */
const struct function *search_line_in(struct cause_search *search, const struct sample *sample,
				      const struct function *function);

/* The path of a node. The caller frees it. */
struct call_path search_path_of(struct cause_search *search, uint32_t node);

/* The name as a text of the search's function set; NULL for SYSTEM_CALL_UNKNOWN. */
const char *search_name_system_call(struct cause_search *search, uint16_t number);

/*
 * A thread that waits for another with a timeout, or is interrupted by a timer's signal, just waits
 * again. Returns the wait that a thread ended at last, if `wait` leads up to one in that way, and
 * else `wait` itself.
 */
const struct wait *search_final_wait(struct cause_search *search, const struct thread *thread,
				     const struct wait *wait);

/* Adds causes for all the running spans, and from PT gives stacks to the waits without one. */
void search_divide_running(struct cause_search *search);
