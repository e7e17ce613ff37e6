/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The loader's half of --calls: times every call of some functions with uprobes, and makes records
 * of them. bpf/timed_calls.bpf.c runs at the probes.
 *
 *   listed, chooser   Which functions: by their names, or from the samples.
 *   timed_functions   Their probes, in the files and processes of timed_files.
 *   budget            Drops those that are too hot for --overhead.
 *   call_stacks       Pairs entries and exits into calls, on each stack's open_calls.
 *   recent_calls      Holds a circular session's calls until a snapshot wants some.
 */
#pragma once

#include "loader/bpf/programs.h"
#include "loader/calls/chooser.h"
#include "loader/calls/options.h"

struct calls;

/* All is borrowed, and must outlive the calls. */
struct calls_host {
	struct calls_options *options;
	double overhead; /* as a fraction; 0 for the default */
	uint64_t history_bytes; /* 0 in a streaming session */
	bool keeps_only_slow; /* the session has --slower-than */
	bool system_wide; /* `tasks` has other processes than the targets */
	struct programs *programs;
	const struct task_table *tasks;
	const struct binary_cache *binaries;
	struct trigger_test trigger; /* without `holds` unless its calls are those of functions */
	struct record_sink records;
	/* Says that data of this time refers to the code at an address. It gets `records.context`.
	 */
	void (*need_code)(void *context, uint32_t pid, uint64_t address, uint64_t time_ns);
};

/* Probes nothing yet. */
struct calls *calls_new(struct calls_host host);

/* Removes the probes. Accepts NULL, as do all the functions below. */
void calls_free(struct calls *calls);

/* As listed_set() and listed_mapped(). */
int calls_set(struct calls *calls, const struct id_list *pids, const char *command_path,
	      char *const *command);
void calls_mapped(struct calls *calls, const struct mapped_file *mapped, uint32_t parent_pid,
		  struct cached_binary *cached);

/* Takes every record but those of calls, after the host's `tasks` have. */
void calls_follow(struct calls *calls, const struct record *record);

void calls_take(struct calls *calls, const struct call_message *message);

/* Drops what the messages have shown to be too hot. Each removal waits for the kernel, so it does
 * them together. */
void calls_end_drain(struct calls *calls);

/* Keeps to the budget, and lets `auto` choose. Call it about ten times a second, after a drain. */
void calls_tick(struct calls *calls);

/* Between runs the probes are off. A run's end cuts the open calls, so drain first. */
void calls_set_running(struct calls *calls, bool is_running);

/*
 * Completes a recording, whose sideband begins at `since_ns`. `hit` is NULL for the final one. A
 * slow call's snapshot gets only the calls inside and around it. Warns if some were overwritten.
 */
void calls_close_recording(struct calls *calls, const struct record *hit, uint64_t since_ns);

/* What a session's ledger must know. */
struct calls_losses {
	uint64_t missed_exits, late_children;
};

/* Prints the closing lines. Returns 0, or -ENOENT if a name was never found. Logs its failure. */
int calls_summarize(const struct calls *calls, struct calls_losses *losses);
