/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the files of the builder share. Calls go one way: builder.c takes the records in, replay.c
 * plays them in the order of their times, and the other files each build one part of the trace from
 * what replay.c gives them.
 */
#pragma once

#include "decode/model/build/builder.h"
#include "decode/model/fiber_builder.h"
#include "decode/model/internal.h"

#define NO_CPU UINT32_MAX

/* A record of scheduling, or a sample. There are millions, so each is packed into 32 bytes. */
struct sched_record {
	uint64_t time_ns;
	uint32_t pid, tid;
	union {
		struct {
			uint32_t other_pid, other_tid; /* the next thread, or the waker */
		};
		const struct sample *stack; /* interned, so without time, thread, CPU and period */
		uint64_t begin_ns; /* of an occupant or a throttle */
	};
	union {
		int32_t priority; /* of a switch's next thread */
		uint32_t period_ns; /* of a recording's sample */
		uint32_t details_number; /* of perf's sample: its place in `details`, from 1 */
		uint32_t source; /* of a wakeup: enum wakeup_source */
		uint32_t fiber_index; /* of a FIBER record: its index in `fibers` */
		uint32_t call_index; /* of a timed call: its place in `timed_calls` */
	};
	uint16_t cpu;
	uint8_t kind; /* enum record_kind */
	uint8_t state; /* of a switch or a sample: enum leave_state, or 0 if unknown */
};

/* A thread, and what the replay knows of it so far. */
struct thread_entry {
	struct thread thread;

	/* These serve only while the records are replayed. */
	uint64_t first_seen_ns, start_ns; /* `start_ns` is a TASK record's, or 0 */
	uint64_t dead_ns; /* when it left a CPU for the last time, or TIME_NEVER */
	uint32_t cpu; /* where it is thought to run, or NO_CPU */
	uint64_t switch_ns; /* of its latest switch in or out, if `has_switched` */
	uint64_t hint_ns; /* of its latest hint, if `was_hinted` */
	struct sched_record early_wakeup; /* the last since it got its CPU; or zeros */
	/* It was in a switch; it was passed to schedule_hint(); its last wait has not ended. */
	bool has_switched, was_hinted, is_waiting;
	UT_hash_handle hh;
};

/* What the replay believes about a CPU at the time that it has reached. */
struct cpu_state {
	struct thread_entry *current; /* NULL if idle, or running what is not traced */
	uint64_t since_ns; /* when `current` came in */
	struct thread_entry *hint; /* seen here since the last switch, which did not bring it in */
	uint64_t hint_ns;
	int32_t priority; /* of `current` */
	bool has_switched; /* a switch or a followed hint has told what runs here */
	bool is_broken; /* its thread turned up on another CPU, so a switch here was lost */
};

/* A time in which switches were lost. */
struct lost_interval {
	uint64_t begin_ns, end_ns;
	uint32_t cpu; /* NO_CPU for all */
};

/* A folder with perf maps and jitdumps. */
struct map_folder {
	int fd; /* owned */
	bool is_shared; /* anybody may create files there */
	uid_t input_owner; /* only if `is_shared` */
};

/* A struct sample_details, without the large part that most samples lack. */
struct kept_details {
	uint64_t period;
	uint32_t dump; /* an index into `dumps` */
	uint8_t user_frames; /* enum user_frames */
};

struct trace_builder {
	struct trace *trace; /* under construction */
	image_finder *find_image;
	void *context; /* for `find_image` */
	const char *symfs;
	ARRAY(struct map_folder) map_folders;

	ARRAY(struct record) records; /* of tasks and their memory, and marks; in input order */
	ARRAY(struct sched_record) sched_records;
	ARRAY(struct record) stream_records; /* GAP and STREAM */
	ARRAY(struct lost_interval) lost_intervals;
	ARRAY(struct timed_call) timed_calls; /* in input order, until each has its thread */
	struct fiber_builder *fibers;
	ARRAY(struct kept_details) details; /* of perf's samples */
	ARRAY(struct stack_dump) dumps;
	bool needs_unwind_tables; /* some sample's user frames are not final */
	size_t task_count, mapping_count, file_count; /* for the limits */
	uint64_t last_ns; /* the latest time of any record */
	uint64_t switches_until_ns; /* as in struct record_end */
	uint64_t run_begin_ns; /* during the replay: the trace's beginning, or its latest restart */
	bool has_switches;
	bool is_monotonic; /* the times are of CLOCK_MONOTONIC */

	/* Hash tables, whose entries the trace owns. */
	struct image_entry *images;
	struct process_entry *processes; /* the latest of each pid */
	struct thread_entry *threads; /* the latest of each tid */
	struct cpu_state *cpus; /* an array, by CPU number; only during the replay */
};

#define thread_entry_of(pointer) container_of(pointer, struct thread_entry, thread)

/* replay.c */

/* Builds all parts of the trace from the kept records. Logs its failure, an exceeded limit. */
int replay_all(struct trace_builder *builder);

/* tasks.c. The functions that take a record need one whose tid is not 0. */

/* The latest process to have the pid, alive or not, or NULL. */
struct process_entry *tasks_find_process(struct trace_builder *builder, uint32_t pid);

/* The live thread of `process` that has the tid, or NULL if there is none or it is the leader. */
struct thread_entry *tasks_find_non_leader(struct trace_builder *builder,
					   const struct process_entry *process, uint32_t tid);

/*
 * The task that has the id at `time_ns`. If no record has introduced one, or it is long dead, these
 * create it, so they never return NULL. For tasks_thread(), a pid of 0 stands for an unknown one.
 */
struct process_entry *tasks_process(struct trace_builder *builder, uint32_t pid, uint64_t time_ns);
struct thread_entry *tasks_thread(struct trace_builder *builder, uint32_t pid, uint32_t tid,
				  uint64_t time_ns);

/* The one thread, with tid 0, that stands for the idle tasks of all CPUs. */
struct thread_entry *tasks_idle(struct trace_builder *builder, uint64_t time_ns);

/* Applies a TASK record, and returns its thread. */
struct thread_entry *tasks_add_existing(struct trace_builder *builder, const struct record *record);

/* Applies a FORK record, and returns the new thread's process, which may be new too. */
struct process_entry *tasks_fork(struct trace_builder *builder, const struct record *record);

/* These apply a COMM record without `exec`, and an EXIT record. */
void tasks_rename(struct trace_builder *builder, const struct record *record);
void tasks_exit(struct trace_builder *builder, const struct record *record);

/* An exec begins with a COMM record that has `exec`, and ends with an EXEC record. */
void tasks_begin_exec(struct trace_builder *builder, struct process_entry *process,
		      const struct record *record);
void tasks_end_exec(struct trace_builder *builder, struct process_entry *process,
		    const struct record *record);

/*
 * A thread that execs takes over the tid of its process's leader. In the trace, `old` ends at
 * `time_ns`, and the thread that is returned goes on as the leader.
 */
struct thread_entry *tasks_change_leader(struct trace_builder *builder, struct thread_entry *old,
					 uint64_t time_ns);

/* Names the nameless, gives each per-thread stream its thread, and sorts the ids for look-up. */
void tasks_finish(struct trace_builder *builder);

/* mappings.c */

/* Gives a forked process its parent's current mappings, unless it has some already. */
void mappings_inherit(struct trace_builder *builder, struct process_entry *child,
		      const struct process_entry *parent);

/* Ends all of the process's mappings at `time_ns`, and begins its next generation. */
void mappings_exec(struct process_entry *process, uint64_t time_ns);

/* These apply a MAPPING record, whose file is `image`, and a CODE record. */
void mappings_add_file(struct trace_builder *builder, struct process_entry *process,
		       const struct record *record, const struct image *image);
void mappings_add_code(struct trace_builder *builder, struct process_entry *process,
		       const struct record *record);

/* images.c */

/* The image of a kept MAPPING record. The first call for a file finds and opens it. Never NULL. */
const struct image *images_of_mapping(struct trace_builder *builder, const struct record *record);

/* An image without content that names a module, or with NULL or "" the kernel itself. */
const struct image *images_of_kernel_module(struct trace_builder *builder, const char *module);

/* An image without content, for a file of interpreted code. */
const struct image *images_of_source_file(struct trace_builder *builder, const char *path,
					  bool is_standard_library);

/* interpreted.c */

/* The first record of an id counts. */
void interpreted_add_frame(struct trace_builder *builder,
			   const struct record_interpreted_frame *frame);

/* Puts the record's mixed stack in the place of the frames that `stack` has from that record. */
void interpreted_mix_stack(struct trace *trace, const struct record_sample *record,
			   struct sample *stack);

/* schedule.c */

/* Notes that the thread was seen on the CPU. That counts only where no switch says otherwise. */
void schedule_hint(struct trace_builder *builder, struct thread_entry *thread, uint32_t cpu,
		   uint64_t time_ns);

/* After tasks_change_leader(): ends the slice of `old`, and gives its CPU to `leader`. */
void schedule_hand_over(struct trace_builder *builder, struct thread_entry *old,
			struct thread_entry *leader, uint64_t time_ns);

/* The two halves of a switch, in this order. `leaving` is NULL if the CPU ran nothing traced. */
void schedule_switch_out(struct trace_builder *builder, const struct sched_record *sched,
			 struct thread_entry *leaving);
void schedule_switch_in(struct trace_builder *builder, const struct sched_record *sched,
			struct thread_entry *next);

/*
 * Makes the thread runnable. Returns its wait, for the caller to name the waker, or NULL if it was
 * not blocked.
 */
struct wait *schedule_wakeup(struct trace_builder *builder, const struct sched_record *sched,
			     struct thread_entry *thread);

/* Adds a sample of `thread` to the trace. */
void schedule_sample(struct trace_builder *builder, const struct sched_record *sched,
		     struct thread_entry *thread);

/* Applies a RESTART record: ends what was open at the stop, and forgets who ran where. */
void schedule_restart(struct trace_builder *builder, const struct record *record);

/* Ends the open slices and waits, and gives the samples to their threads and waits. */
void schedule_finish(struct trace_builder *builder);

/* Once the slices are final, gives each thread its stays. */
void schedule_list_stays(struct trace *trace);

/* event_samples.c */

/* Copies the details of one of perf's samples, and returns their `details_number`. */
uint32_t event_samples_keep(struct trace_builder *builder, const struct sample_details *details);

/* The stack of one of perf's samples, with its period, its user frames and its end. */
struct sample event_samples_complete(struct trace_builder *builder,
				     const struct sched_record *sched, const struct thread *thread);

void event_samples_free(struct trace_builder *builder);

/* timed_calls.c */

/* Keeps the body of a TIMED_CALL record, and returns its `call_index`. */
uint32_t timed_calls_keep(struct trace_builder *builder, const struct record *record);
void timed_calls_add_untimed(struct trace *trace, const struct record *record);

/* Gives a kept call to its thread. */
void timed_calls_place(struct trace_builder *builder, uint32_t call_index, struct thread *thread);
void timed_calls_finish(struct trace *trace);

/* blame.c */

/* Says what ended the wait. `waker` is the wakeup's, or NULL if it has none. */
void blame_wakeup(struct wait *wait, const struct sched_record *wakeup, const struct thread *waker);

/*
 * For a thread that gets a CPU: the early wakeup that had made it runnable, or NULL if it was
 * woken in the usual way, or not at all.
 */
const struct sched_record *blame_early_wakeup(const struct thread_entry *thread);

/* These apply an OCCUPANT record, whose thread is NULL for an idle CPU, and a THROTTLE record. */
void blame_add_occupant(struct trace *trace, const struct sched_record *sched,
			const struct thread *occupant);
void blame_add_throttle(struct thread *thread, const struct sched_record *sched);

/* Gives the waits their wakers' stacks. */
void blame_finish(struct trace *trace);

/* lost_switches.c. After schedule_finish(), takes back what lost switches leave in doubt. */
void lost_switches_apply(struct trace_builder *builder);

/* streams.c. Sorts the streams, and gives each its gaps. Logs its failure, an exceeded limit. */
int streams_finish(struct trace_builder *builder);

/* symbols.c. Sorts the kernel's symbols. */
void symbols_finish(struct trace_builder *builder);

/* jit_files.c */

/* Takes note of a MAPPING record. Returns whether it only announces a jitdump, and is no code. */
bool jit_files_note_mapping(struct process_entry *process, const struct record *record);

/* Once the spaces are otherwise final, reads the perf maps and jitdumps. Warns of their faults. */
void jit_files_finish(struct trace_builder *builder);

/* jit_code.c */

/* Gives a forked process the functions that its parent had from a jitdump. */
void jit_code_inherit(struct trace *trace, struct process_entry *child);

/* Parses the entry's file as the process's jitdump, and enters its functions in the spaces. */
void jit_code_add(struct trace_builder *builder, struct process_entry *process,
		  struct image_entry *entry);

/* limits.c. Each returns 0 or -E2BIG, and logs its failure. */

/* `things` names what is counted, in the plural, for the message. */
int limits_check(size_t count, size_t limit, const char *things);

/* Makes trace.cpus long enough to be indexed by `cpu`. */
int limits_use_cpu(struct trace *trace, uint32_t cpu);
