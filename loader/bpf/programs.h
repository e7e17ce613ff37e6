/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The BPF programs and their maps: loading them, and all that the loader reads or sets there. A
 * function that returns an int gives 0 or a negative errno, and logs nothing unless it says so.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "common/failure.h"
#include "common/parse.h"
#include "include/maps.h"
#include "include/marks.h"

struct bpf_link;
struct programs;

struct programs_options {
	struct probe_settings settings; /* its `features` are those that are wanted */
	uint32_t required; /* the wanted features without which this recording would be useless */
};

/*
 * Loads and attaches the programs, with nothing targeted and not yet running. A wanted feature that
 * the kernel refuses is left out, unless it is required.
 */
int programs_load(const struct programs_options *options, struct programs **result,
		  struct failure *failure);

/* Takes NULL. */
void programs_destroy(struct programs *programs);

/* Whether the feature was wanted, and is loaded. Takes NULL, which has none. */
bool programs_have(const struct programs *programs, enum feature feature);

/* NULL unless the feature was wanted, and the kernel refused it. */
const struct failure *programs_why_left_out(const struct programs *programs, enum feature feature);

/*
 * All that was left out, as it reads after "without": "wakeups (the kernel has no tracepoint
 * sched_waking)". It is NULL if nothing was. The caller frees it.
 */
char *programs_describe_left_out(const struct programs *programs);

/* Takes the programs off their tracepoints. The maps and programs_list_tasks still work. */
void programs_detach(struct programs *programs);

/* The maps stay pinned until programs_destroy. Logs its failure. */
int programs_pin(struct programs *programs, const char *path);

/* The programs' globals, mapped into our memory. Either side may change them at any time. */
volatile struct probe_state *programs_state(const struct programs *programs);

/* The descriptors of iptbpf_ring and iptbpf_hits. They stay the programs'. */
int programs_ring_fd(const struct programs *programs);
int programs_hits_fd(const struct programs *programs);

/*
 * Traces one thread of `pid`, or with a `tid` of 0 the whole process and its later children. With
 * `awaits_exec`, no stack is taken until the process has run exec.
 */
int programs_add_target(struct programs *programs, uint32_t pid, uint32_t tid, bool awaits_exec);

/* Reads its entry in iptbpf_targets. -ENOENT if the process is no target, or is gone. */
int programs_read_target(const struct programs *programs, uint32_t pid, struct target_info *target);

/* Whether each of these targets that still exists is stopped, and at least one exists. */
bool programs_all_stopped(const struct programs *programs, const struct id_list *pids);

/*
 * Calls `visit` with a MESSAGE_TASK for each thread of the traced processes. The listing also
 * enters those processes in iptbpf_procs, and notes which of their threads are stopped.
 */
typedef void task_visitor(void *context, const struct task_message *task);
int programs_list_tasks(struct programs *programs, task_visitor *visit, void *context);

/*
 * Has the stack of each traced thread that is off the CPU sent to the ring. After every few it
 * calls `visit`, which should drain the ring, with a time since which each of them has not run. It
 * does nothing without FEATURE_OPEN_WAITS, or after programs_detach.
 */
typedef void wait_visitor(void *context, const uint64_t *begins_ns, size_t count);
int programs_list_waits(struct programs *programs, wait_visitor *visit, void *context);

/* Read and set a thread's entry in iptbpf_wanted. Without one, it wants no page. */
struct wanted_pages programs_wanted_pages(const struct programs *programs, uint32_t tid);
void programs_want_pages(struct programs *programs, uint32_t tid, const struct wanted_pages *pages);

/* Enters a thread's or CPU's buffer in iptbpf_resuming, or takes it out. Any thread may call it. */
void programs_want_resume(struct programs *programs, uint32_t buffer, bool is_wanted);

/* The bits of CR3 that name an address space on this machine. */
uint64_t programs_cr3_mask(void);

/* The pid of any process on the machine that runs on `cr3`, or 0. Needs FEATURE_CR3S. */
uint32_t programs_find_cr3_owner(struct programs *programs, uint64_t cr3);

/* The messages of each kind so far, summed over the CPUs. */
void programs_read_counts(const struct programs *programs,
			  struct message_count counts[MESSAGE_KIND_COUNT]);

/*
 * How many events, at most, went unseen because the kernel found their program already running on
 * that CPU. The kernel's count includes events of untraced tasks. Execs and exits do not count
 * with FEATURE_CATCH_UP, which recovers them.
 */
uint64_t programs_missed_runs(const struct programs *programs);

/* The histogram of a trigger's calls. Returns the duration of the longest. */
uint64_t programs_read_durations(const struct programs *programs, uint32_t trigger,
				 struct duration_counts *counts);

/* Sets what the PROBE_MARK with that id means. */
void programs_set_mark(struct programs *programs, uint32_t id, const struct trigger_mark *mark);

/* Calls `visit` for each open span, and each open call that is not `is_inner`. */
typedef void call_visitor(void *context, const struct call_key *key,
			  const struct probed_call *call);
void programs_list_calls(const struct programs *programs, call_visitor *visit, void *context);

/*
 * Has BPF send a hit for that call as still running, unless it has ended or had one. With an
 * `exit_ns`, its process ended then, and only a call that was slow by then has a hit.
 */
void programs_report_call(struct programs *programs, const struct call_key *key, uint64_t begin_ns,
			  uint64_t exit_ns);

/*
 * The same for a call of `function` that a stack shows, unless its thread has reached a probe. Then
 * that is a later call, or the early one has ended.
 */
void programs_report_early_call(struct programs *programs, struct task_ids ids, uint32_t trigger,
				uint64_t function, uint64_t exit_ns);

/* Has the probe after the indirect call at `address` time only calls that begin after `from_ns`. */
void programs_set_indirect_site(struct programs *programs, uint64_t address, uint64_t from_ns);

/* Takes a sample at each tick of a perf timer, until that is closed. Needs FEATURE_SAMPLES. */
int programs_sample_on(struct programs *programs, int timer_fd);

/*
 * Runs a program at a hardware breakpoint on an entry or a `ret`. The link takes over `event_fd`,
 * and the caller destroys it. As libbpf does, it returns NULL and sets errno on failure.
 */
struct bpf_link *programs_attach_breakpoint(struct programs *programs, enum probe_point point,
					    int event_fd);
