/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The files in which --calls has probes, and the processes that have been given each file's. A file
 * is refused to a process in which uprobes would be unsafe or never reached. Nothing here logs.
 */
#pragma once

#include <uthash.h>

#include "loader/probes/code_movers.h"
#include "loader/probes/plan.h"
#include "loader/probes/uprobes.h"
#include "loader/processes/binary_cache.h"

/* A file, and a target that runs it or is about to. All is borrowed. */
struct timed_code {
	uint32_t pid;
	int fd;
	struct binary *binary;
	const char *path;
	bool may_spread; /* other targets will probably run the file too */
};

/* A place to which calls return. */
struct caller_site {
	uint64_t offset; /* of the return address, in the file */
	struct timed_file *file;
	struct probe probe;
	bool is_fit;
	uint32_t users; /* how many functions need its probe */
	uint64_t probed_ns; /* when it got that */
	UT_hash_handle hh;
};

struct timed_file {
	struct timed_file_key {
		uint64_t device, inode, size, modified_s;
	} key;
	int fd; /* -1 while no process has it, so that it can be unmounted */
	enum code_mover mover;
	struct id_list pids; /* that have all its probes */
	ARRAY(struct timed_function *) functions; /* by address */
	struct caller_site *sites; /* by offset */
	struct probes throws; /* the calls that throw an exception, or begin a longjmp */
	bool was_searched; /* for the names of --calls */
	UT_hash_handle hh;
};

/* To start, zero it, and set `programs` and `owner` in `uprobes`. */
struct timed_files {
	struct uprobes uprobes;
	struct plan_options options;
	struct timed_file *table;
	struct id_list settled; /* the processes that were running before the recording */
	bool has_mover; /* some file of the targets' may move the code of any other */
};

/* Takes a file that a target is about to load, which may move the code of others. */
void timed_files_note(struct timed_files *files, struct binary *binary, bool is_program);

/* The file that is open as `fd`, or NULL. */
struct timed_file *timed_files_find(const struct timed_files *files, int fd);

/*
 * Finds or adds the file, and checks that `code->pid` can have probes at `address`, which is the
 * file's own. Returns NULL if not. The caller then gives it all probes, and adds it to `pids`.
 */
struct timed_file *timed_files_admit(struct timed_files *files, const struct timed_code *code,
				     uint64_t address, struct failure *failure);

/* The id for the probes of the function with this `index`, whose convention BPF is told of. */
uint16_t timed_files_role_id(struct timed_files *files, const struct binary *binary,
			     uint64_t address, size_t index);

/* Gives the probes to each of the file's `pids`. Returns as uprobes_add(), but never -ESRCH. */
int timed_files_attach(struct timed_files *files, const struct timed_file *file,
		       struct probes *probes);

/*
 * Opens the file behind a mapping of a live process. Returns false if there is none. Otherwise the
 * caller closes `code->fd`.
 */
bool timed_code_open(const struct binary_cache *binaries, const struct live_process *process,
		     const struct record_mapping *mapping, struct timed_code *code);

/* Takes any record, and follows forks, execs and exits. `tasks` has taken it already. */
void timed_files_follow(struct timed_files *files, const struct task_table *tasks,
			const struct record *record);

/* Removes all probes, and frees all but the functions. */
void timed_files_clear(struct timed_files *files);
