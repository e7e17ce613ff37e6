/* SPDX-License-Identifier: BSD-2-Clause */
/* What follow.c, which follows threads, offers follow_fibers.c. */
#pragma once

#include <uthash.h>

#include "decode/model/fibers.h"
#include "decode/views/slow/causes/search.h"

/* What tells waits apart. It is hashed as bytes, and has no padding. */
struct cause_key {
	struct cause *list;
	const struct thread *party;
	const struct fiber
		*fiber; /* if that is the party; `party` is then the thread that it had */
	const char *device, *system_call, *file, *note, *reason;
	uint32_t kind, node;
};

struct cause_entry {
	struct cause_key key;
	struct cause *cause;
	const void *last_counted; /* one wait can come in several parts */
	ARRAY(const struct wait *) sampled; /* of short waits: those that got a stack */
	UT_hash_handle hh;
};

/* The wait whose waker is being followed. For the call itself, only `cause` is set. */
struct link {
	struct cause *cause;
	const struct cause_key *key;
	const void *first; /* the wait or fiber_span that the time is a part of, before any retry */
	bool has_timed_out;
	uint32_t depth, hand_overs;
};

/* Begins a search, and returns the cause that stands for all of the call. */
struct cause *follow_begin(struct cause_search *search, const struct view *view,
			   struct function_set *functions, uint64_t begin_ns, uint64_t end_ns);

/* Completes that cause, and frees what the search holds. */
void follow_end(struct cause_search *search, struct cause *call);

/* Adds to the link's cause all that the thread did in the span. */
void follow_thread(struct cause_search *search, const struct link *link,
		   const struct thread *thread, uint64_t begin_ns, uint64_t end_ns);

/* Whether the search has gone too far to follow a link further. */
bool follow_is_exhausted(const struct cause_search *search, const struct link *link);

/* Adds time to the cause with this key, which is made if need be. */
struct cause_entry *follow_add_time(struct cause_search *search, const struct cause_key *key,
				    uint64_t begin_ns, uint64_t end_ns, uint64_t ns);

/* Adds a wait for a CPU. `part` is one of the thread's, cut to the span. */
void follow_add_runnable(struct cause_search *search, struct cause *list,
			 const struct thread *thread, const struct wait *part);

/*
 * Adds blocked time under `outer`, at `stack`, which may be NULL. `link` has `first` and
 * `has_timed_out`, and is completed for following the party of `key`. In a hand-over, both of these
 * become those of the outer wait's sibling; only then is `hand_overs` not 0.
 */
struct cause_entry *follow_add_blocked(struct cause_search *search, const struct link *outer,
				       struct cause_key *key, struct link *link,
				       const struct sample *stack, uint64_t begin_ns,
				       uint64_t end_ns);
