/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The uprobes of one owner, in each traced process. A uprobe is a breakpoint at an offset in a
 * file. Ours are tied to one process, so that other processes that map the same file are not slowed
 * down. They exist only through descriptors, and so end with the recorder, however that ends.
 *
 * A forked child gets its probes only when the recorder hears of the fork, and has run by then. So
 * while only targets map a file, its probes are widened to every process, and BPF ignores the hits
 * of any that is no target. With uprobe_multi they are narrowed again once such a process is seen.
 * Without it they stay wide, since perf events of a parent and its vfork child would both count a
 * hit. Each probe of each child is then a perf event, so beside other processes a program's probes
 * are still widened once it has forked often. The user is told, which is all that this logs.
 */
#pragma once

#include <sys/stat.h>

#include "include/recording.h"
#include "loader/probes/detacher.h"
#include "loader/probes/probe.h"

/* Removing a perf event takes tens of milliseconds, so only so many processes get their own. */
#define UPROBES_FEW_PROCESSES 32

/* To start without probes, zero it and set the first two fields. */
struct uprobes {
	struct programs *programs;
	enum probe_owner owner;
	struct probed_file *files; /* by device and inode */
	struct detacher detacher;
	struct uprobes *next; /* among those that have had a file, so it must not move after that */
	bool never_widens; /* the probes could harm another process that runs the program */
	bool never_inherits; /* or a child, which runs it with other arguments */
	bool has_owned_up; /* to the user, that other processes pay */
	bool is_suspended;
	uint64_t resumed_ns; /* when they were last attached again, or 0 */
	uint64_t entries; /* how many probes at an entry or a mark uprobes_add has placed */
	uint64_t late_children; /* how many got such a probe only after they were forked */
	uint64_t
		interruptions; /* how often a process lost its probes for a moment, with a thread */
};

/*
 * Runs the owner's program whenever process `pid` reaches one of `probes` in the file. Those that
 * are new are attached together, the entries last. An instruction has one role for each point: the
 * first that it is given. Other processes that have probes in the file get these too; a `pid` of 0
 * means only those. * `file_fd` stays the caller's.
 *
 * An instruction that the kernel refuses gets its `error`, and is no failure. Returns 0 or a
 * negative errno, which is -ESRCH if the process is gone, and logs no failure.
 */
int uprobes_add(struct uprobes *uprobes, uint32_t pid, int file_fd, struct probes *probes);

/* Words an error of uprobes_add, and returns it. */
int uprobes_explain(int error, struct failure *failure);

/*
 * Takes these roles away in all processes, and detaches the instructions that have none left. The
 * other probes miss no hit.
 */
void uprobes_remove(struct uprobes *uprobes, int file_fd, const struct probes *probes);

/* A descriptor of that file, to be used at once and not closed. -1 if it has no probes now. */
int uprobes_file_fd(const struct uprobes *uprobes, const struct stat *status);

/* Whether uprobes_add would find that probe in place. */
bool uprobes_has(const struct uprobes *uprobes, uint32_t pid, int file_fd,
		 const struct probe *probe);

/* Whether process `pid` has a probe of its own at an entry or a mark in the file. */
bool uprobes_has_entry(const struct uprobes *uprobes, uint32_t pid, int file_fd);

/* Whether every process has such a probe. */
bool uprobes_has_entry_for_all(const struct uprobes *uprobes, int file_fd);

/* Whether some uprobes of `owner` have either for the process. */
bool uprobes_owner_has_entry(enum probe_owner owner, uint32_t pid, int file_fd);

enum widening {
	WIDEN_AT_FORK,
	WIDEN_IF_ALONE, /* unless a process that is no target maps the file, and would pay for it */
	WIDEN_ALWAYS /* with uprobe_multi, the same */
};

/* Widens the probes in a file before the first is added, so that no child is late. */
void uprobes_widen_early(struct uprobes *uprobes, int file_fd, enum widening widening);

/*
 * Says that process `pid`, which seems to be no target, has mapped code of the file with this inode
 * number. That concerns the probes of all owners.
 */
void uprobes_note_bystander(uint32_t pid, uint64_t inode);

/*
 * Takes any record. Gives a forked child its parent's probes, and drops or renews them at exits. A
 * child that `shares_memory` with its parent, as after vfork, gets none until it has run exec.
 */
void uprobes_follow(struct uprobes *uprobes, const struct record *record, bool shares_memory);

/* Detaches all probes, or attaches them again. Meanwhile they are added and inherited as ever. */
void uprobes_suspend(struct uprobes *uprobes, bool is_suspended);
void uprobes_suspend_owner(enum probe_owner owner, bool is_suspended);

/* How many links hold the probes. */
size_t uprobes_count(const struct uprobes *uprobes);

/* Removes all probes, and waits until they are gone. */
void uprobes_clear(struct uprobes *uprobes);
