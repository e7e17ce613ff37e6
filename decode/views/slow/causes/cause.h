/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The causes of a slow call: a tree that divides its time. Under a wait lies what the thread that
 * ended it, or that had the CPU, was doing meanwhile. The causes in each list add up to the time of
 * their parent. Texts are printable, and either static or a function_set's.
 */
#pragma once

#include "decode/views/slow/causes/call_path.h"

/* cause_kind_names[] has the same order. */
enum cause_kind {
	CAUSE_COMPUTED,
	CAUSE_SYSTEM_CALL, /* on a CPU, in the kernel */
	CAUSE_PAGE_FAULTS, /* likewise */
	CAUSE_BLOCKED,
	CAUSE_RUNNABLE,
	CAUSE_UNKNOWN,
	CAUSE_KIND_COUNT
};

extern const char *const cause_kind_names[CAUSE_KIND_COUNT];

/* The kind of running that a timer sample shows. An interrupt counts in what it interrupted. */
static inline enum cause_kind cause_kind_of_activity(enum activity activity)
{
	if (activity == ACTIVITY_SYSTEM_CALL)
		return CAUSE_SYSTEM_CALL;
	return activity == ACTIVITY_PAGE_FAULT ? CAUSE_PAGE_FAULTS : CAUSE_COMPUTED;
}

/* A party's fiber. Where `kind` alone is set, the party is several of them. */
struct party_fiber {
	const char *kind; /* such as "goroutine" */
	uint64_t id, number; /* as in struct fiber */
	const char *function; /* its first; NULL if unknown */
};

/* Who ended a wait, or had the CPU: a thread, a fiber on one, a device, or nobody that is known. */
struct party {
	uint32_t pid, tid;
	const char *name; /* NULL unless it is a thread */
	const char *device; /* such as "timer", or NULL */
	struct party_fiber fiber;
};

/* An arbitrary order, in which a thread or a fiber gives 0 with itself. It ignores devices. */
int party_compare(const struct party *a, const struct party *b);

/* "worker (tid 12)" or "goroutine 7 (main.serve)", for one that has a name. The caller frees it. */
char *party_describe(const struct party *party);

/* "several threads", or as many of its kind of fiber. The caller frees it. */
char *party_describe_several(const struct party *party);

/* The two devices that a runnable thread can wait for. */
#define CAUSE_BY_THROTTLE "throttle" /* its cgroup had used up its quota of CPU time */
#define CAUSE_BY_IDLE_CPU "idle" /* the CPU was idle, and slow to wake */

/* And those of fibers, the last three for runnable ones. */
#define CAUSE_BY_POLLER "poller" /* the runtime found its descriptor ready */
#define CAUSE_BY_RUNTIME "runtime"
#define CAUSE_BY_SCHEDULER "scheduler" /* the thread that it got next was free, or is unknown */
#define CAUSE_BY_COLLECTOR "collector" /* all fibers were paused, for collecting garbage */
#define CAUSE_BY_PAUSE "pause" /* likewise, for something else */

#define CAUSE_NOT_STARTED "its start" /* the reason of a fiber that is yet to be born */
#define CAUSE_FIBER_UNSEEN "its runtime's scheduler is not followed" /* a note of unknown time */
#define CAUSE_STOPPED "stopped" /* the note of a thread that a signal or a debugger held */
#define CAUSE_LOCK_HELD "lock held" /* the note of a wait whose party held its lock */
#define CAUSE_NOT_FOLLOWED "not followed" /* the note of unknown time under a wait */

/* What is not known of a cause is NULL, empty or 0. */
struct cause {
	enum cause_kind kind;
	uint64_t ns;
	uint64_t begin_ns, end_ns; /* its time lies between these */
	uint64_t count; /* of a wait: how many times it was */
	uint64_t timeouts; /* those of them that timed out, and were taken up again */
	struct call_path stack;
	/* Where the stack's last function of the program's own spent most of this time. */
	const struct function *line;
	const char *system_call, *file;
	const char *channel; /* the kernel function that it waited in */
	const char *reason; /* why a fiber was parked, in its runtime's words */
	const char *note; /* more about the kind, such as why the time is unknown */
	struct party by;
	struct call_path waker_stack; /* of `by`, as it ended the wait */
	/* How many waiting threads passed the wake-up on from `by`, at most. */
	uint32_t hand_overs;
	uint32_t merged_count; /* if it stands for several threads, about how many; `by` is none */
	ARRAY(struct cause *) causes; /* what those were doing; largest first once tidied */
};

static inline bool cause_is_wait(const struct cause *cause)
{
	return cause->kind == CAUSE_BLOCKED || cause->kind == CAUSE_RUNNABLE;
}

/* An arbitrary order, in which causes give 0 if they differ at most in their thread and file. */
int cause_compare_places(const struct cause *a, const struct cause *b);

/* The order of a list: largest first. */
int cause_compare_sizes(const struct cause *a, const struct cause *b);

/* Adds `other` to `sum`, which keeps only what is true of both. It leaves their lists alone. */
void cause_add(struct cause *sum, const struct cause *other);

/*
 * Bounds the tree under `cause`, and sorts it. Causes that are small beside `whole_ns` are merged,
 * so every sum stays as it was.
 */
void cause_tidy(struct cause *cause, uint64_t whole_ns);

/* Frees a cause from malloc, with all that lies under it. Accepts NULL. */
void cause_free(struct cause *cause);
