/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * What a recording holds: the names of its files, and the records of trace.fxt. These records are
 * the sideband, all that a decoder needs besides the PT itself. Everything that the recorder learns
 * becomes a `struct record`, and so does everything in the decoder's other inputs.
 *
 * docs/format.md gives the encoding. Enumerators that reach the file keep their values for good, so
 * add at the end. A record read from a later release's file may hold a number that is none of its
 * enumeration's values (see record_read()).
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "include/states.h"

/* Raised only for a change that would mislead an older reader, and not for an addition. */
#define RECORDING_VERSION 2

/* The recording's folder, and the names in it. */
#define RECORDING_DEFAULT_DIR "iptbpf.data"
#define RECORDING_SIDEBAND "trace.fxt"
#define RECORDING_CPU_STREAM "trace.cpu%u.pt"
#define RECORDING_THREAD_STREAM "trace.thr%u.pt"
#define RECORDING_STREAM_LIST "trace.ptlist"
#define RECORDING_CPUID "trace.cpuid"
#define RECORDING_IMAGES "images"
#define RECORDING_PERF_MAP "perf-%u.map" /* in the images folder */
#define RECORDING_JIT_DUMP "jit-%u.dump" /* likewise */
#define RECORDING_TIMELINE "timeline.fxt"
#define RECORDING_SNAPSHOT "snapshot-%u"

#define RECORD_MAX_FRAMES 255
#define RECORD_MAX_FILE_BYTES 1024 /* of record_sample.file, with its NUL */
#define RECORD_MAX_CODE_BYTES 16384
#define RECORD_MAX_CAPTURED 7
#define RECORD_KERNEL_PID UINT32_MAX /* owns the mappings and code of ring 0 */

/*
 * The decoder refuses an input with more of these, so a streaming session begins another recording
 * before it gets there.
 */
#define TRACE_MAX_CPUS 8192
#define TRACE_MAX_THREADS (1u << 20)
#define TRACE_MAX_MAPPINGS (1u << 20) /* MAPPING and CODE records together */
#define TRACE_MAX_STREAMS 16384

/* The GNU build id of an ELF file. */
struct build_id {
	uint8_t size; /* 0 if there is none */
	uint8_t bytes[32];
};

/* Names a stream: the PT of one CPU's buffer or of one thread's, which is kept in one file. */
struct stream_id {
	bool per_thread;
	uint32_t number; /* a tid or a CPU */
};

/*
 * Kinds are stored by name, and not by number. A new one goes at the end, where the tables of
 * common/record/schema.c and decode/model/build/replay.c notice it.
 */
enum record_kind {
	RECORD_START,
	RECORD_END,
	RECORD_CLOCK,
	RECORD_PT_CONFIG,
	RECORD_PT_FILTER,
	RECORD_STREAM,
	RECORD_GAP,
	RECORD_LOSS,
	RECORD_TASK,
	RECORD_FORK,
	RECORD_EXEC,
	RECORD_EXIT,
	RECORD_COMM,
	RECORD_MAPPING,
	RECORD_CODE,
	RECORD_KERNEL_SYMBOL,
	RECORD_SWITCH,
	RECORD_WAKEUP,
	RECORD_SAMPLE,
	RECORD_PAUSE, /* process `pid` stopped; no body */
	RECORD_RESUME, /* it runs again; no body */
	RECORD_TRIGGER,
	RECORD_CALLS,
	RECORD_DURATIONS,
	RECORD_COMMAND_LINE,
	RECORD_EARLY_WAKEUP,
	RECORD_OCCUPANT,
	RECORD_MIGRATION, /* the thread, which is runnable, leaves the queue of `cpu`; no body */
	RECORD_THROTTLE,
	RECORD_RESTART,
	RECORD_TIMED_CALL,
	RECORD_UNTIMED_FUNCTION,
	RECORD_INTERPRETED_FRAME,
	RECORD_FIBER,
	RECORD_KIND_COUNT
};

/* Where a recording's PT comes from. */
enum source_kind {
	SOURCE_NONE, /* there is no PT, only samples and scheduling */
	SOURCE_CPU, /* the hardware, with a buffer for each CPU */
	SOURCE_THREAD, /* the hardware, with a buffer for each thread */
	SOURCE_STEP /* the stepper, which writes PT in software, a stream for each thread */
};

/* How --calls chose the functions that probes time. */
enum calls_choice {
	CALLS_NONE,
	CALLS_LISTED, /* by their names, from the start */
	CALLS_AUTO /* from the samples, each at some time during the session */
};

/* The first record. PT older than its time has no sideband, and is not decoded. */
struct record_start {
	uint32_t version; /* RECORDING_VERSION of the writer; 0 for inputs of other formats */
	uint32_t source; /* enum source_kind */
	uint32_t sample_hz; /* timer samples a second; 0 for none, or if unknown */
	bool system_wide;
	bool circular; /* only the most recent trace was kept, as in a snapshot */
	bool has_scheduling; /* context switches were recorded */
	uint64_t cr3_mask; /* the bits of a PIP packet's value that name the address space */
	const char *tool_version;
	const char *kernel_release;
	/*
	 * What the recorder had to leave out, in words that read after "without", such as "wakeups
	 * (the kernel has no tracepoint sched_waking)". NULL or "" if nothing was left out.
	 */
	const char *left_out;
	uint32_t calls; /* enum calls_choice */
	const char *architecture; /* as uname(1) prints it; NULL or "" stands for x86_64 */
};

/* The last record, missing if the recorder was killed. It counts the BPF programs' messages. */
struct record_end {
	uint64_t emitted, written, dropped;
	uint64_t switches_until_ns; /* when the recorder last looked; 0 for the record's own time */
};

/* A clock pair: the TSC read `tsc` at the record's time, give or take `error_ns`. */
struct record_clock {
	uint64_t tsc;
	uint32_t error_ns;
};

/* How PT was set up, and on which CPU model. The packets cannot be decoded without it. */
struct record_pt_config {
	uint64_t config; /* perf_event_attr.config, which mirrors IA32_RTIT_CTL */
	bool user, kernel; /* which privilege levels were traced */
	bool intel; /* the vendor is Intel, so the next three fields select libipt's errata */
	uint32_t family, model, stepping;
	uint32_t mtc_period; /* an MTC packet comes every 2^mtc_period ticks of the crystal clock */
	uint32_t art_numerator, art_denominator; /* TSC ticks for each crystal tick (CPUID 0x15) */
	uint32_t nominal_ratio; /* the TSC's frequency in units of 100 MHz; 0 if unknown */
};

/* An address filter of the hardware. With a path, `begin` and `end` are offsets in that file. */
struct record_pt_filter {
	bool stop; /* tracing stops on entering the range; otherwise only such ranges are traced */
	uint64_t begin, end; /* end is exclusive */
	const char *path;
};

/* Describes a circular buffer that was written out. */
struct record_stream {
	struct stream_id id;
	uint64_t bytes, buffer_bytes; /* how much was written out, and the buffer's size */
	uint64_t begin_ns, end_ns; /* the span it covers; 0 if it holds no time */
	bool wrapped; /* older trace was overwritten */
};

/* Why a stream has no trace for a while. */
enum gap_cause {
	GAP_OVERRUN, /* the buffer was full; bytes are missing, so decoding restarts at a PSB */
	GAP_RESUME, /* the target ran before tracing was on again; the packets stay continuous */
	GAP_SIZE_LIMIT, /* a limit on size was reached; bytes are missing */
	GAP_WRITE_FAILED, /* the stream's file could not be written; bytes are missing */
	GAP_CPU_OFFLINE,
	GAP_THREAD_START, /* between a thread's birth and the opening of its buffer */
	GAP_STOPPED, /* by request; the packets stay continuous or restart with a PSB */
	GAP_VMX, /* the CPU entered VMX operation, which turned PT off */
	GAP_CAUSE_COUNT
};

/* A stream has no trace from the record's time to `end_ns` (0: to the end). */
struct record_gap {
	struct stream_id id;
	uint32_t cause; /* enum gap_cause */
	uint64_t offset; /* where in the stream's file */
	uint64_t end_ns;
};

/*
 * Records were dropped between `since_ns` and the record's time. "skipped_program" counts runs of
 * BPF programs that the kernel left out, and "perf" counts records of any kind from one CPU's
 * buffer.
 */
struct record_loss {
	const char *what; /* a record kind's name, such as "switch"; "skipped_program"; or "perf" */
	uint64_t count;
	uint64_t since_ns;
};

/*
 * The body of five kinds. A field that names a kind below is valid only in that kind.
 *
 * TASK: the thread existed when recording began, or (`bystander`) is only named because it woke a
 * traced one or had its CPU. FORK: the thread was created; a new process has pid == tid, and its
 * parent's mappings. EXEC: the thread has finished an execve. EXIT: it has begun to exit. COMM: it
 * was renamed; with `exec`, an execve has just dropped its process's old mappings.
 */
struct record_task {
	const char *comm; /* the thread's name; "" if unknown */
	uint64_t cr3; /* the page table's physical address; 0 for kernel threads, or if unknown */
	uint64_t start_ns; /* TASK: when the thread was created; 0 if unknown */
	uint32_t parent_pid, parent_tid; /* TASK, FORK */
	uint32_t old_tid; /* EXEC: a thread that execs takes over the leader's tid */
	uint32_t status; /* EXIT: as wait(2) gives it */
	bool on_cpu; /* TASK: it was running on the record's CPU */
	bool bystander; /* TASK */
	bool last; /* EXIT: the process ends with this thread */
	bool exec; /* COMM */
};

/* The command line of process `pid`, until its next exec. A forked child has its parent's. */
struct record_command_line {
	const char *text; /* quoted as for a shell; it ends with " ..." if it was cut */
};

/*
 * Executable memory of process `pid`. It replaces whatever it overlaps; no record unmaps. In inputs
 * other than a recording, `image` is whatever that input's reader needs to find the file.
 */
struct record_mapping {
	uint64_t start, size, file_offset;
	uint64_t image_address; /* of `start`, as the ELF file numbers it */
	uint32_t module_id; /* links FXT's module and mmap records, for other tools */
	const char *path; /* as the process saw it, or "[vdso]", "[uprobes]", "//anon" */
	const char *image; /* the copy's name in the images folder; "" if there is none */
	struct build_id build_id;
};

/* Instructions that are in no image, or replace its own, from the record's time on. */
struct record_code {
	uint64_t address;
	const uint8_t *bytes;
	uint32_t size;
};

/* A function of the kernel. With a `size` of 0, it reaches to the next symbol. */
struct record_kernel_symbol {
	uint64_t address, size;
	const char *name;
	const char *module; /* "" for the kernel itself */
};

/* The record's thread leaves the CPU. A tid of 0 is the idle task, or any that is not traced. */
struct record_switch {
	uint32_t state; /* enum leave_state */
	uint32_t next_pid, next_tid;
	int32_t next_priority; /* the Linux priority of the thread that comes in */
};

/* What a wakeup came from. */
enum wakeup_source {
	WAKEUP_PLAIN, /* the waker; or without one, an interrupt that is none of the next three */
	WAKEUP_TIMER,
	WAKEUP_DISK,
	WAKEUP_NETWORK,
	WAKEUP_UNKNOWN /* it may have been a thread or an interrupt */
};

/*
 * WAKEUP: the record's thread, which was off the CPU, becomes runnable. EARLY_WAKEUP: it is woken
 * while still on its CPU, and so either does not block after all, or is runnable as it leaves.
 */
struct record_wakeup {
	/* 0 for an interrupt. With a device as the source, a kernel thread that works for it. */
	uint32_t waker_pid, waker_tid;
	uint32_t source; /* enum wakeup_source */
};

/*
 * A time that ends with the record's. OCCUPANT: while a traced thread waited for the record's CPU,
 * the record's thread, which is not traced, had it; with a tid of 0, it was idle. THROTTLE: the
 * record's thread was runnable, but its cgroup had used up its quota of CPU time. RESTART: the
 * session was stopped or not yet started, and recorded no switches, wakeups or samples.
 */
struct record_span {
	uint64_t begin_ns;
};

/* Why the unwinding of a stack ended. */
enum stack_end {
	STACK_WHOLE, /* it reaches the thread's outermost frame */
	STACK_DEPTH_LIMIT, /* the stack has more frames than were kept */
	STACK_UNREADABLE, /* the memory that leads further was not copied, or could not be read */
	STACK_NO_RULE, /* neither unwind information nor a frame pointer leads further */
};

/* A place in interpreted code, which mixed stacks refer to, before or after this record. */
struct record_interpreted_frame {
	uint32_t id; /* below MIXED_INTERPRETED */
	const char *name, *file; /* of the function */
	uint32_t first_line; /* of the function */
	uint32_t line; /* 0 if unknown */
	bool is_standard_library;
};

#define MIXED_INTERPRETED (1U << 31)

/*
 * A user stack as the programmer of an interpreted language sees it: with the interpreted frames
 * among the native ones, and without the interpreter's own. This layout is part of the file format.
 */
struct record_mixed_stack {
	uint16_t count;
	uint8_t end; /* enum stack_end */
	uint8_t reserved;
	uint32_t holder_tid; /* the thread that last had `lock`; 0 if unknown */
	char lock[16]; /* the interpreter's lock that the thread waits for, as "the GIL"; or "" */
	/* Innermost first: an index in the sample's `frames`, or MIXED_INTERPRETED with an id. */
	uint32_t frames[RECORD_MAX_FRAMES];
};

/*
 * A call stack, innermost frame first: kernel frames, if any, then the user's IP and return
 * addresses.
 */
struct record_sample {
	uint8_t cause; /* enum sample_cause */
	uint8_t end; /* enum stack_end */
	uint32_t frame_count;
	const uint64_t *frames;
	uint8_t activity; /* enum activity */
	uint16_t system_call; /* in the recording's architecture, with ACTIVITY_SYSTEM_CALL */

	/* The next three are only for the stack of a wait. */
	uint8_t state; /* enum leave_state at this time, where "preempted" is runnable; or 0 */
	/* If not 0, the wait got its stack with a probability of its length divided by this. */
	uint32_t period_ns;
	const char *file; /* the file or socket that it waited for */

	const struct record_mixed_stack *mixed; /* NULL unless interpreted code is on the stack */
};

/* What asked for a snapshot. */
enum trigger_cause {
	TRIGGER_ENTRY, /* a function was called */
	TRIGGER_SLOW_CALL, /* a call of a function took too long */
	TRIGGER_SIGNAL, /* a signal arrived in the target */
	TRIGGER_BY_HAND /* the user asked */
};

/*
 * Why a snapshot was taken. A slow call lasted from `begin_ns` to the record's time. If it was
 * unwound, it was last seen at the record's time, and was gone by `gone_ns`.
 */
struct record_trigger {
	uint32_t cause; /* enum trigger_cause */
	const char *name; /* the function, demangled, or the signal */
	uint64_t address; /* of the function's first instruction */
	uint64_t begin_ns;
	uint64_t frozen_ns; /* when the PT buffers stopped taking trace */
	uint32_t ended; /* enum call_end */
	uint64_t gone_ns;
	/* "ITEM=VALUE" for each item of --capture, in its order; record_captured() splits them. */
	const char *captured[RECORD_MAX_CAPTURED];
	uint64_t
		probe_ns; /* a record has no room for it, so it is written as CALLS' hit_probe_ns */
};

/* What a trigger counts. */
enum trigger_kind {
	TRIGGER_ON_CALLS,
	TRIGGER_ON_SPANS, /* each from the trigger to one of --until */
	TRIGGER_ON_HITS /* of a USDT probe; they have no duration, and so are all untimed */
};

#define RECORD_MAX_TRIGGERS 64

/* The calls that went without probes, judged by the CPU time that the targets used meanwhile. */
struct call_estimate {
	uint64_t count;
	bool is_low; /* probes took a third of the time in which the rate was measured */
};

/*
 * A trigger's calls in the session, up to the record's time. Trigger 0 stands for all together. If
 * there are several, each has a record of its own too, and they count from 1.
 */
struct record_calls {
	uint64_t trigger;
	uint32_t kind; /* enum trigger_kind; calls for a mixture */
	const char *name; /* the function, demangled, or the USDT probe; of several, a list */
	const char *until; /* what ends its spans */
	uint64_t timed; /* the sum of the DURATIONS records' counts */
	uint64_t untimed; /* further calls, which began and were not seen to end */
	uint64_t max_ns; /* of the longest timed call */
	uint64_t slower_than_ns; /* 0 if the trigger fired on entry */
	uint64_t slow; /* how many calls were slow, with a snapshot or without */
	uint64_t probe_ns; /* the part of the timed calls that probes took; 0 if unknown */

	/* Only for trigger 0. */
	uint64_t hit_probe_ns; /* the same of the call that has caused this snapshot */
	uint64_t unprobed_ns; /* for how long --overhead kept the probes off */
	struct call_estimate unprobed_calls; /* in that time; no other count has them */
};

/* One bucket of the histogram of those calls: `count` took from `least_ns` to `most_ns`. */
struct record_durations {
	uint64_t least_ns, most_ns, count;
	uint64_t trigger; /* as in `struct record_calls` */
};

/* What the `begin_ns` of a timed call is. */
enum timed_begin {
	TIMED_CALLED,
	TIMED_TAIL_CALLED, /* the call that encloses it jumped here */
	TIMED_RESUMED /* it began earlier: its coroutine came back, or another recording began */
};

/* What the time of a timed call's record is. Only after the first is its duration known. */
enum timed_end {
	TIMED_RETURNED,
	TIMED_UNWOUND, /* it was last seen then, and an exception or longjmp has ended it since */
	TIMED_CUT /* it was last seen then, or its coroutine or the recording stopped */
};

/*
 * A call of a function of --calls, from its entry at `begin_ns` to its exit at the record's time. A
 * call that moves between threads has a record for each stay. A thread's calls nest by their times,
 * and of two with the same times, the inner one comes first.
 */
struct record_timed_call {
	uint64_t address; /* of the function's first instruction */
	uint64_t begin_ns;
	uint64_t probe_ns; /* how much of that time the probes took, with those of its callees */
	uint64_t called_ns; /* with TIMED_RESUMED: when it was called, or 0 if that is unknown */
	uint32_t begin_cpu;
	uint32_t begun; /* enum timed_begin */
	uint32_t ended; /* enum timed_end */
};

/* A function that --calls chose, and whose calls are not timed from the record's time on. */
struct record_untimed_function {
	const char *name; /* demangled */
	uint64_t calls_per_second; /* if it was too hot for --overhead; else 0 */
	const char *reason; /* in words that read after its name and a colon */
	struct call_estimate unprobed_calls; /* since then, if it was too hot */
};

/* What happens to a fiber, on the record's thread. */
enum fiber_event {
	FIBER_IS_BORN, /* and is runnable; `other` has created it */
	FIBER_RUNS, /* it gets the thread */
	FIBER_PARKS, /* it leaves the thread, to wait for something */
	FIBER_IS_READY, /* that wait is over, and it is runnable */
	FIBER_YIELDS, /* it leaves the thread, and is runnable */
	FIBER_ENDS,
	FIBER_PAUSES_ALL, /* the runtime begins to stop all fibers of the process */
	FIBER_RESUMES_ALL,
	FIBER_HITS /* the TRIGGER record of the same thread and time is about a call of its */
};

/* What has made a fiber ready, or has paused all. */
enum fiber_source {
	FIBER_BY_NOTHING, /* that is known */
	FIBER_BY_FIBER, /* `other` */
	FIBER_BY_TIMER,
	FIBER_BY_POLLER, /* the runtime has found its socket or pipe ready */
	FIBER_BY_RUNTIME,
	FIBER_BY_COLLECTOR
};

/*
 * A fiber is a thread of the program's that its runtime schedules on the kernel's, such as a
 * goroutine. What an event lacks is 0 or NULL.
 */
struct record_fiber {
	uint32_t event; /* enum fiber_event */
	uint32_t source; /* enum fiber_source */
	uint64_t id; /* tells it from the others of its process; a birth may use one again */
	uint64_t number; /* as the runtime prints it */
	uint64_t function; /* the address of its first function */
	uint64_t other; /* the id of the fiber that has the thread */
	/* Why it waits, in the runtime's words. With HITS, the runtime's word for a fiber. */
	const char *words;
	uint64_t due_ns; /* PARKS: when its timer is to end the wait */
	uint64_t seen_ns; /* HITS: a time at which it had the thread */
	uint64_t followed_ns; /* HITS: since when its process has these records; 0 if it has none */
};

/*
 * One fact about the traced system, with the body that `kind` selects. Times are CLOCK_MONOTONIC.
 * Ids are those of the recorder's pid namespace. Records come in about the order of their times, so
 * readers sort. Pointers are borrowed; a consumer takes a NULL text for "".
 */
struct record {
	enum record_kind kind;
	uint32_t cpu, pid, tid; /* 0 where the kind has none */
	uint64_t time_ns;
	union {
		struct record_start start;
		struct record_end end;
		struct record_clock clock;
		struct record_pt_config pt_config;
		struct record_pt_filter pt_filter;
		struct record_stream stream;
		struct record_gap gap;
		struct record_loss loss;
		struct record_task task;
		struct record_command_line command_line;
		struct record_mapping mapping;
		struct record_code code;
		struct record_kernel_symbol kernel_symbol;
		struct record_switch sched_switch;
		struct record_wakeup wakeup;
		struct record_span span;
		struct record_sample sample;
		struct record_trigger trigger;
		struct record_calls calls;
		struct record_durations durations;
		struct record_fiber fiber;
		struct record_interpreted_frame interpreted_frame;
		struct record_timed_call timed_call;
		struct record_untimed_function untimed_function;
	};
};

/* Takes records, one at a time. A record and its pointers last only until `take` returns. */
struct record_sink {
	void (*take)(void *context, const struct record *record);
	void *context;
};

static inline void record_sink_put(const struct record_sink *sink, const struct record *record)
{
	sink->take(sink->context, record);
}
