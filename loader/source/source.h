/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A source of PT: the hardware with a buffer for each CPU or for each thread, or the stepper. The
 * session drives any of them through this interface, and each hands back what it gets through a
 * source_host. Everything here runs on the session's thread, unless it says otherwise;
 * docs/architecture.md explains the threads.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/parse.h"
#include "include/recording.h"

struct thread_id {
	uint32_t pid, tid;
};

/* Where a trigger fired. */
struct hit_place {
	uint32_t cpu, tid;
	uint32_t begin_cpu; /* where the slow call began, or else `cpu` */
};

/* What to trace, and how. It does not change while a source exists. */
struct source_options {
	enum source_kind kind;

	/* What to trace: CPUs, or else `pids` with their threads and children, and lone `tids`. */
	bool system_wide;
	struct id_list cpus; /* empty: all */
	const char *cgroup; /* NULL: all */
	struct id_list pids, tids;
	size_t descendant_count; /* so many at the end of `pids` were not named, and may be gone */
	const char *command_path; /* set if the one pid waits to exec this; tracing begins there */

	bool circular; /* buffers overwrite their oldest data, and are written only by `dump` */
	uint64_t buffer_bytes; /* 0: the default */
	uint64_t buffer_limit_bytes; /* 0: none */
	bool uses_aux_pause; /* BPF pauses a buffer at a hit; see loader/pt/aux_pause.h */
	uint64_t slow_call_ns; /* a circular buffer should hold a call of this length; 0 if none */

	bool kernel; /* trace ring 0 too */
	ARRAY(const char *) config; /* each --config */
	ARRAY(const char *) filters; /* each --filter */

	/* For stepping. */
	const char *function; /* step only inside its calls; NULL: everywhere */
	uint64_t function_calls; /* 0: any number */
	bool report_tasks; /* there is no BPF, so put TASK, FORK, EXEC, EXIT and COMM records too */
};

/* What the session does for a source. Call it only from within the source's operations. */
struct source_host {
	struct record_sink records; /* a GAP's offset, and a MAPPING's image, are filled in */

	/*
	 * A thread of the source's own may also call these four, between `start` and `stop`. They
	 * never wait for the session's thread. Two threads must not call them for one stream at
	 * once.
	 */

	/* Appends to a stream. After a failure, which the session reports, it discards the rest. */
	void (*write)(void *context, struct stream_id id, const void *data, size_t size);
	/* Takes a RECORD_GAP, which lies after what has been written to its stream. */
	void (*mark_gap)(void *context, const struct record *gap);
	/* The stream's thread or CPU is gone, so its file can be closed. */
	void (*stream_ended)(void *context, struct stream_id id);
	/* False once the recording can take no more PT. The session will then stop the source. */
	bool (*has_room)(void *context);

	/* With `uses_aux_pause`: has BPF resume the stream's buffer, or stop trying. On any thread.
	 */
	void (*want_resume)(void *context, struct stream_id id, bool is_wanted);

	/* As output_set_kernel_image, for the copy of the kernel's text that the source made. */
	void (*add_image)(void *context, const char *name, int fd);

	/* With `report_tasks`: reads the mappings of a stopped process again. */
	void (*mappings_changed)(void *context, uint32_t pid, uint64_t time_ns);

	void *context;
};

/* One of a source's buffers, as `ctl status` shows it. */
struct buffer_state {
	struct stream_id id;
	uint64_t size_bytes, fill_bytes;
	uint64_t paused_ns; /* of a frozen one: when the AUX pause stopped it before that, or 0 */
};

typedef ARRAY(struct buffer_state) buffer_states;

struct source;

/* What every source does. */
struct source_ops {
	/*
	 * Puts a PT_CONFIG record and any others that describe the trace, and turns tracing on.
	 * Each stream begins with a PSB, also after a `stop`. Logs its failure.
	 */
	int (*start)(struct source *source);

	/* Turns tracing off. A streaming source drains; a circular one keeps its data. */
	void (*stop)(struct source *source);

	/* Passes on what is new. Called when `poll_fd` is readable, and several times a second. */
	void (*drain)(struct source *source);

	void (*destroy)(struct source *source);
};

/* What a source with buffers in the kernel does besides. It implements all of these. */
struct buffer_ops {
	/*
	 * `suspend` turns the buffers off while the targets are stopped. `resume` traces on, and
	 * marks a gap of `cause` that begins at `since_ns`.
	 */
	void (*suspend)(struct source *source);
	void (*resume)(struct source *source, enum gap_cause cause, uint64_t since_ns);

	/*
	 * `freeze` holds the buffers still, whether or not they are suspended, until `thaw` marks
	 * the gap or the source is started anew. It turns off the buffers of `first` before the
	 * others, and returns the time at which the last was off. Repeating it changes nothing, not
	 * even that time. Any thread may call it, and with circular buffers it waits for nothing
	 * slow.
	 *
	 * A streaming source freezes by itself when its host has no more room.
	 */
	uint64_t (*freeze)(struct source *source, struct hit_place first);
	void (*thaw)(struct source *source);

	/* Writes each circular buffer with a STREAM record. The source is frozen or stopped. */
	void (*dump)(struct source *source);

	/* Appends the buffers whose thread or CPU still exists. */
	void (*list)(struct source *source, buffer_states *buffers);

	/* A traced thread was born, or has exited; with `last`, so has its process. */
	void (*thread_added)(struct source *source, struct thread_id id, uint64_t birth_ns);
	void (*thread_gone)(struct source *source, struct thread_id id, bool last);
	void (*cpu_changed)(struct source *source, uint32_t cpu, bool online);

	/* `ctl start -t` and `stop -t`. `id.pid` is set only for the first. Logs its failure. */
	int (*select_thread)(struct source *source, struct thread_id id, bool traced);
};

enum source_progress {
	SOURCE_WORKING,
	SOURCE_FINISHED, /* it will trace no more */
	SOURCE_FAILED, /* the same, after an error that it has logged */
};

/* The first member of each source's own struct. */
struct source {
	const struct source_ops *ops;
	const struct buffer_ops *buffer_ops; /* NULL for a source without such buffers */
	int poll_fd;
	enum source_progress progress;
	bool starts_once; /* a second `start` fails, so its trace cannot be cut in two by a dump */
};

/*
 * The signature of each source's constructor. It checks the options against the machine and
 * allocates, with tracing off. `options` and `host` must outlive the source. Logs its failure.
 */
typedef int source_constructor(const struct source_options *options, const struct source_host *host,
			       struct source **source);
