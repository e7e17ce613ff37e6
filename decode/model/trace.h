/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The trace: everything that an input says, whatever its format. It tells who ran where and when,
 * in which address space, and holds the undecoded PT streams.
 *
 * Once built (see build/builder.h) it does not change, and may be read from any thread. Every
 * pointer in it, or from a look-up below, is the trace's own and lasts until trace_close(). Times
 * are nanoseconds on the input's clock, and a span includes its beginning but not its end. If
 * struct trace has an array of a type, an `index` is the object's place in it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/arch/architecture.h"
#include "common/memory.h"
#include "decode/model/timebase.h"
#include "include/recording.h"

#define TIME_NEVER UINT64_MAX /* as an end: it was not seen */

/* Further files count as missing, because the kernel limits how many the decoder can map. */
#define TRACE_MAX_FILES 8192

struct binary;
struct file_map;
typedef bool name_test(const char *name);

/*
 * The content behind mappings: a file of code, anonymous memory, or the bytes of a CODE record. All
 * mappings of one file share an image. Offsets count from its first byte.
 */
struct image {
	uint32_t index;
	const char *path; /* as the process saw it */
	const char *name; /* the path's last component, printable; or "[anon]" */
	const char *local_path; /* where it was found, or NULL; only benchmarks need it */
	/* The file that it was read from, or NULL; and that one's name among a recording's images.
	 */
	const struct file_map *file;
	const char *copy_name;
	struct build_id build_id;
	const uint8_t *bytes; /* NULL if the file is missing, or the memory was anonymous */
	size_t size;
	struct binary *binary; /* its symbols and debug information; NULL unless it is ELF */
	/* For JIT code: what would give it names, or if it has those, callers. Otherwise NULL. */
	const char *advice;
	bool is_missing; /* it is a file, and was not found */
	/* From a CODE record; `path` and `name` are those of the mapping beneath it. */
	bool is_code;
	bool is_kernel;
	name_test *is_standard_name; /* for a standard library that is linked in; or NULL */
	bool is_source; /* a file of interpreted code, which is in no mapping and has no bytes */
	bool is_standard_library; /* of such a file */
	bool is_uprobe_slots; /* the page on which the kernel runs a probed instruction */
};

/*
 * The addresses from `start` to before `end` hold the image's bytes from `offset` on. For anonymous
 * memory, `offset` is `start`. Spaces share the mappings that they have in common.
 */
struct mapping {
	uint64_t start, end, offset;
	const struct image *image;
};

/* A pid that is reused makes another process. An exec does not. */
struct process {
	uint32_t index, pid;
	uint32_t parent_pid; /* at its birth, or when it was first seen; 0 if unknown */
	const char *name; /* the last it had, printable */
	const char *command_line; /* the last it had, printable; NULL if it was not recorded */
	uint64_t begin_ns, end_ns; /* 0 and TIME_NEVER where not seen */
};

/* An address space: a process's executable memory during a time in which that did not change. */
struct space {
	const struct process *process; /* NULL for the kernel's */
	uint64_t begin_ns, end_ns;
	uint32_t generation; /* how many execs of the process came before */
	bool replaces; /* some mapping of the previous space no longer begins where it did */
	/* Private to the space_ functions below: the mappings, and a jitdump's functions. */
	const struct mapping_node *tree, *jit_tree;
};

/* A time in which one thread ran on a CPU. */
struct slice {
	uint64_t begin_ns, end_ns;
	const struct thread *thread; /* NULL where lost records leave it unknown */
	int32_t priority; /* from the switch that began the slice; 0 if there was none */
	uint8_t end_state; /* enum leave_state; 0 if not seen, or unknown */
};

/* A thread's call stack at one moment. */
struct sample {
	uint64_t time_ns;
	const struct thread *thread;
	/* As in struct record_sample. Of a mixed stack, the interpreted ones are no addresses. */
	const uint64_t *frames;
	const uint64_t *native_frames; /* NULL unless the stack is mixed; see sample_native() */
	uint16_t frame_count, kernel_frame_count; /* the kernel's frames come first */
	uint16_t native_frame_count;
	uint16_t cpu;
	uint8_t cause; /* enum sample_cause */
	uint8_t end; /* enum stack_end, or a later release's value */
	uint8_t activity; /* enum activity, or a later release's value */
	uint16_t system_call; /* with ACTIVITY_SYSTEM_CALL; system_call_name() names it */
	uint64_t period; /* in a perf.data, how much of trace.event it stands for; otherwise 0 */

	/* The rest is only for the stack of a wait. */
	uint32_t period_ns; /* as in struct record_sample; see wait_weight() */
	uint32_t holder_tid; /* of `lock`, as it was recorded; see wait.holder */
	const char *file; /* the file or socket that it waited for, printable; or NULL */
	const char *lock; /* the interpreter's lock that it waited for, printable; or NULL */
};

/* The sample with the frames that the machine ran: an interpreter's own, and no interpreted. */
static inline struct sample sample_native(const struct sample *sample)
{
	struct sample native = *sample;

	if (sample->native_frames) {
		native.frames = sample->native_frames;
		native.frame_count = sample->native_frame_count;
	}
	return native;
}

/* What ends a wait, where no thread of a program does. */
enum device {
	DEVICE_NONE,
	DEVICE_TIMER,
	DEVICE_DISK,
	DEVICE_NETWORK,
	DEVICE_INTERRUPT /* any other interrupt, or one whose kind was not recorded */
};

/* Time off the CPU: blocked from `begin_ns` to `runnable_ns`, then runnable until `end_ns`. */
struct wait {
	uint64_t begin_ns, runnable_ns, end_ns;
	uint8_t state; /* enum leave_state */
	bool is_open; /* it had not ended when the recorder last looked, which is its `end_ns` */
	bool woken; /* a wakeup was recorded, at `runnable_ns` */
	uint16_t wakeup_cpu; /* the CPU of the wakeup record, if `woken` */
	/* The one that it left. If it had not run before: the one that it got, or its wakeup's. */
	uint16_t cpu;
	uint16_t next_cpu; /* the one that it got, if `got_cpu` */
	bool got_cpu; /* it ended with a switch to the thread, and not with the trace */
	/*
	 * What ended it: the device if there is one, or else the waker; with neither, that is
	 * unknown. A device may have a waker too, a kernel thread that finished its work.
	 */
	uint8_t device; /* enum device */
	const struct thread *waker;
	const struct sample *waker_stack; /* at the wakeup; NULL as a rule if the wait was short */
	const struct thread *holder; /* of its stack's `lock`; NULL if there is none, or unknown */
	const struct sample *stack; /* with its system call and file; NULL if it got none */
};

/*
 * How many waits of its length and stack a wait stands for, itself included; 0 without a stack.
 * More than 1 only where stacks were sampled: below LONG_WAIT_NS, or while the recorder was behind.
 * Ask before clipping the wait.
 */
static inline double wait_weight(const struct wait *wait)
{
	uint64_t length_ns = wait->end_ns - wait->begin_ns;

	if (wait->stack && length_ns && length_ns < wait->stack->period_ns)
		return (double)wait->stack->period_ns / (double)length_ns;
	return wait->stack ? 1 : 0;
}

/* A time in which a thread's cgroup had used up its quota of CPU time (cpu.max). */
struct throttle {
	uint64_t begin_ns, end_ns;
};

/* A runnable thread was taken off the queue of one CPU, to wait for another. */
struct migration {
	uint64_t time_ns;
	uint16_t from_cpu;
};

/* A slice, as its thread sees it. */
struct stay {
	uint64_t begin_ns, end_ns;
	uint16_t cpu;
};

/* A call that probes timed, or its stay on one thread. See struct record_timed_call. */
struct timed_call {
	uint64_t begin_ns, end_ns, address, probe_ns, called_ns;
	uint32_t order; /* of its record in the input */
	uint16_t begin_cpu, end_cpu;
	uint8_t begun; /* enum timed_begin */
	uint8_t ended; /* enum timed_end */
};

/* A tid that is reused makes another thread. */
struct thread {
	uint32_t index, tid;
	const struct process *process;
	const char *name; /* the last it had, printable */
	uint64_t begin_ns, end_ns; /* 0 and TIME_NEVER where not seen */
	bool bystander; /* no record shows that it was traced, as when it only woke a thread */
	ARRAY(struct wait) waits; /* by time */
	ARRAY(struct throttle) throttles; /* by time, disjoint */
	ARRAY(struct migration) migrations; /* by time */
	ARRAY(struct stay) stays; /* by time; listed only if the trace has per-thread streams */
	ARRAY(const struct sample *) samples; /* by time, of every cause */
	ARRAY(struct timed_call) calls; /* by their beginnings, a caller before its callees */
};

/* A time in which a CPU ran a thread that is not traced, while one that is waited for it. */
struct occupant {
	uint64_t begin_ns, end_ns;
	const struct thread *thread; /* NULL if the CPU was idle */
};

/* What ran on one CPU. Without context switches in the input, there are no slices. */
struct cpu {
	ARRAY(struct slice) slices; /* by time; idle time has none */
	ARRAY(struct occupant) occupants; /* by time, disjoint */
};

/* A place in a stream at which trace is missing. */
struct stream_gap {
	uint64_t offset; /* in the stream's bytes; at most its size */
	uint64_t begin_ns, end_ns; /* it lasts to the trace's end if tracing never went on */
	enum gap_cause cause; /* GAP_CAUSE_COUNT or more for a later release's cause */
	bool breaks_packets; /* bytes may be missing at `offset`: go on at the next PSB */
};

/* The PT of one buffer: a CPU's, or a thread's. */
struct stream {
	uint32_t index;
	struct stream_id id;
	const char *name; /* for messages, such as "trace.cpu0.pt" */
	const struct thread *thread; /* the first with a per-thread stream's tid; NULL for a CPU */
	const uint8_t *bytes; /* mapped, with zeros readable past the end */
	size_t size;
	ARRAY(struct stream_gap) gaps; /* by offset */
	struct record_stream circular; /* zero unless it came from a circular buffer */
};

/*
 * A function, or a range of code without a name. Every look-up of the same function gives the same
 * pointer, so pointers can be compared.
 */
struct function {
	uint32_t index; /* dense, but its order depends on who asked first: never sort by it */
	const char *name; /* demangled and printable; "libfoo.so+0x1234" if it has no symbol */
	const char *symbol; /* as in the file, or NULL */
	const struct image *image; /* NULL outside any mapping */
	uint64_t begin_offset, end_offset; /* in the image; for kernel symbols and JIT, addresses */
	bool is_unbounded; /* nothing says where it begins or ends: it stands for one address */
	bool is_plt; /* a stub that jumps to a function of another file */
	bool is_cold_part; /* split off another function; only a symbol ("f.cold") tells which */
	bool is_inlined; /* it stands for all inlined copies in its image, and has no offsets */
	uint8_t thunk; /* enum thunk_kind: it only makes a branch for other functions */
	/* If set, it stands for just this line of the function; see source_frames.h. */
	uint32_t source_line;
	const char *source_file; /* printable */
};

/* A time in which context switches were lost. No wait overlaps it. */
struct switch_loss {
	uint64_t begin_ns, end_ns;
};

/* A jitdump's code took the place of other code, in some process. That needs no system call. */
struct jit_replacement {
	uint64_t time_ns;
};

/* What the period of an event's sample counts. */
enum period_unit {
	PERIOD_NS, /* running time: the event is cpu-clock or task-clock */
	PERIOD_EVENTS, /* occurrences of the event, such as cycles or page faults */
	PERIOD_SAMPLES /* the file has no periods, so each sample counts as 1 */
};

/* An event that perf sampled. */
struct sampled_event {
	const char *name; /* as perf gives it, printable */
	enum period_unit unit;
	uint64_t samples, period; /* the totals of the whole file */
	uint64_t common_period; /* of every sample; 0 if they differ */
	bool is_tracepoint;
	bool lacks_stacks; /* its samples have only their IP */
	bool lacks_times; /* its samples' times only give their order */
	bool lacks_cpus; /* its samples are all on CPU 0 */
};

/* The format that the trace was read from. */
enum input_kind {
	INPUT_RECORDING,
	INPUT_PERF_DATA,
	INPUT_LLDB_BUNDLE,
	INPUT_RAW
};

/* Made by input_open(), or by a builder. */
struct trace {
	enum input_kind input;
	struct record_start start; /* inputs of other kinds fill in what they know */
	struct record_pt_config pt_config; /* zero if the input has none */
	ARRAY(struct record_pt_filter) pt_filters;
	bool has_clock; /* without one, a TSC tick counts as a nanosecond */
	bool complete; /* it has an END record: the input is whole, and its writer finished */
	uint64_t begin_ns, end_ns; /* 0 and TIME_NEVER if the input does not say */
	uint64_t lost_records; /* the sum of the LOSS records' counts */
	ARRAY(struct switch_loss) switch_losses; /* by time, disjoint */
	ARRAY(struct jit_replacement) jit_replacements; /* by time */

	const char *architecture; /* as uname(1) prints it; NULL if the input does not say */
	/*
	 * Only of a perf.data: its events, and the one that `samples` are of. On a hybrid CPU that
	 * may be the sum of one for each kind of core. `event.name` is NULL if there is none.
	 */
	ARRAY(struct sampled_event) events;
	struct sampled_event event;

	ARRAY(struct image *) images;
	ARRAY(struct process *) processes;
	ARRAY(struct thread *) threads;
	ARRAY(struct cpu) cpus; /* by CPU number */
	ARRAY(struct stream) streams; /* in the order of stream_id_compare() */
	ARRAY(struct sample) samples; /* by time, of every cause */
	ARRAY(struct sample) waker_stacks; /* by time; they are in no other list of samples */
	/* What views show, by time: fork, exec, exit, pause, resume, loss, trigger, restart. */
	ARRAY(struct record) marks;
	/* The trigger function's calls in the session so far; `calls.name` is NULL without any. */
	struct record_calls calls;
	ARRAY(struct record_calls) triggers; /* the same for each, if there are several */
	/* The histograms of all those, each shortest first. */
	ARRAY(struct record_durations) durations;
	uint64_t timed_calls; /* how many `calls` all threads have */
	ARRAY(struct record_untimed_function) untimed_functions; /* their texts are printable */
	struct trace_fibers *fibers; /* see fibers.h; NULL if no record tells of any */

	struct trace_index *index; /* private to the look-ups below */
};

/* Frees the trace and all that it owns. Accepts NULL. */
void trace_close(struct trace *trace);

/* `tsc` may be whole, or a TSC packet's 56 bits. A later TSC never gives an earlier time. */
uint64_t trace_tsc_to_ns(const struct trace *trace, uint64_t tsc);
/* The same conversion, for `tsc` and as a rule for many after it. */
struct clock_line trace_clock_line(const struct trace *trace, uint64_t tsc);

/*
 * The last thread to get the tid by `time_ns`, even if it has exited by then; or else the first to
 * get it later; or NULL.
 */
const struct thread *trace_thread_at(const struct trace *trace, uint32_t tid, uint64_t time_ns);

/* "timer", "disk", "network" or "interrupt"; NULL for DEVICE_NONE. */
const char *device_name(enum device device);

/* The stream with that id, or NULL. */
const struct stream *trace_find_stream(const struct trace *trace, struct stream_id id);

/* The order of a trace's streams: -1, 0 or 1. */
int stream_id_compare(struct stream_id a, struct stream_id b);

/*
 * The process's space at `time_ns`. Never NULL, though it may be empty. A NULL process gives the
 * kernel's.
 */
const struct space *trace_space_at(const struct trace *trace, const struct process *process,
				   uint64_t time_ns);

/* The process whose page table a PIP packet's value named at `time_ns`, or NULL. */
const struct process *trace_process_by_cr3(const struct trace *trace, uint64_t cr3,
					   uint64_t time_ns);

/*
 * The mapping that holds `address`, or NULL. In memory without content, each function of a jitdump
 * is a mapping of that file.
 */
const struct mapping *space_find(const struct space *space, uint64_t address);

/* The lowest mapping that ends after `address`, or NULL. These are disjoint, and of no jitdump. */
const struct mapping *space_next(const struct space *space, uint64_t address);

/* Copies code, across adjacent mappings if need be. Returns how many bytes it could copy. */
size_t space_read(const struct space *space, uint64_t address, uint8_t *buffer, size_t size);

/*
 * The function that holds `address`. Never NULL: code without a symbol gets a made-up name. Kernel
 * addresses are found whatever the space. It takes a lock, so cache the result.
 */
const struct function *trace_function_at(const struct trace *trace, const struct space *space,
					 uint64_t address);

/* All functions that have been looked up so far, by index. The caller frees the array. */
const struct function **trace_list_functions(const struct trace *trace);

/*
 * The function of a sample's frame, counted from the innermost. Never NULL. All of a JIT compiler's
 * code that has no name is one function here.
 */
const struct function *trace_sample_function(const struct trace *trace, const struct sample *sample,
					     size_t frame);
