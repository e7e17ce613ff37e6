/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The loader's half of --trigger: finds the functions and USDT probes in whatever the targets map,
 * now or later, and puts probes there. The BPF programs in bpf/triggers.bpf.c run at those probes,
 * time the calls, and decide when to fire.
 */
#pragma once

#include "common/parse.h"
#include "loader/bpf/programs.h"
#include "loader/processes/binary_cache.h"
#include "loader/trigger/capture.h"
#include "loader/trigger/options.h"

struct trigger;

/* Probes nothing yet. `options->function` must be set; all four must outlive the trigger. */
struct trigger *trigger_new(const struct trigger_options *options, struct programs *programs,
			    const struct task_table *tasks, const struct binary_cache *binaries);

/* Removes the probes. Accepts NULL. */
void trigger_free(struct trigger *trigger);

/*
 * Probes the function in each of `pids`. With a `command`, the process is yet to execute that from
 * `command_path`, and the probes go into the files that it is expected to load. If none has the
 * function, they go into likely ones, such as a program that the command's arguments name.
 *
 * A name that is not found is waited for, since a library or program that is loaded later may have
 * it. But the name is refused if it resembles another or the given LIBRARY lacks it, because a
 * recording would wait for a typo for ever; NAME@LIBRARY says that a later file is meant. A name
 * that is ambiguous, cannot be probed or can never appear is refused too. Logs its failure.
 */
int trigger_set(struct trigger *trigger, const struct id_list *pids, const char *command_path,
		char *const *command);

/* Whether the command's probes are hardware breakpoints, whose address only its exec decides. */
bool trigger_needs_stop_at_exec(const struct trigger *trigger);

/* Says which process has not run since its exec, so that its probes are not late; or 0 for none. */
void trigger_note_stop(struct trigger *trigger, uint32_t pid);

/* Call it just before BPF starts to time calls, so that those under way can be told apart. */
void trigger_begin(struct trigger *trigger);

/* Whether the process is a target, or was one at the time of the latest record. */
bool trigger_watches(const struct trigger *trigger, uint32_t pid);

/*
 * Probes the function in a new mapping of a target, if `cached` has it. Warns once for each file in
 * which it cannot be probed. A target that is gone by now counts as probed late. `parent_pid` is as
 * for mapped_file_open.
 */
void trigger_mapped(struct trigger *trigger, const struct mapped_file *mapped, uint32_t parent_pid,
		    struct cached_binary *cached);

/* Takes every record. Makes the probes follow a fork, exec or exit, and looks at stacks. */
void trigger_follow(struct trigger *trigger, const struct record *record);

/*
 * Notes `address`, to which BPF has seen that a call of the function will return. If the function
 * can leave by a tail call, and so reach no `ret` of its own, that address gets a probe, provided
 * that a call instruction precedes it.
 */
void trigger_add_return_site(struct trigger *trigger, uint32_t pid, uint64_t address);

/* Whether the address of process `pid` lies in the function of any trigger. */
bool trigger_holds(const struct trigger *trigger, uint32_t pid, uint64_t address);

/* Takes a PROBE_COST message, and makes the probes cheaper, warns, or keeps to --overhead. */
void trigger_take_cost_report(struct trigger *trigger, const struct message *report);

/* Call it at each tick. It brings back the probes that --overhead has taken away. Takes NULL. */
void trigger_tick(struct trigger *trigger);

/* Keeps the stack of a sample that BPF took at a hit, which arrives just before the hit itself. */
void trigger_note_stack(struct trigger *trigger, const struct record *sample);

/*
 * Fills in the body of the TRIGGER record for a hit on the function, and may correct its time. Its
 * texts last until the next call. Returns false if the hit deserves no snapshot: of a recursion,
 * only the outermost call does, and a call may prove to have ended before it was slow.
 */
bool trigger_describe_call(struct trigger *trigger, const struct trigger_message *hit,
			   struct record *record);

/* Whether enough time has passed for trigger_has_stuck_call() to find one of --stuck-after. */
bool trigger_may_have_stuck_call(const struct trigger *trigger);

/*
 * Whether a call that has had no hit yet may have been open for longer than `age_ns`. If it
 * `is_last` chance, a stuck call under --keep=slowest counts again, to compete with its whole age.
 */
bool trigger_has_stuck_call(struct trigger *trigger, uint64_t age_ns, bool is_last);

/* Has BPF send a hit for each such call. */
void trigger_report_stuck_calls(struct trigger *trigger, uint64_t age_ns, bool is_last);
