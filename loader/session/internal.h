/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A session's parts, and what the files of this folder offer each other. Each file uses only those
 * that are listed before it here. session.c, which has the event loop, comes last.
 */
#pragma once

#include "loader/ctl/ctl_server.h"
#include "loader/session/freezer.h"
#include "loader/session/ledger.h"
#include "loader/session/session.h"
#include "loader/session/state.h"
#include "loader/session/timeline_jobs.h"
#include "loader/sideband/sideband.h"
#include "loader/target/command.h"
#include "loader/target/hotplug.h"
#include "loader/target/targets.h"
#include "loader/trigger/kept_hits.h"

/* When the targets stopped and resumed; see pauses.c. */
struct pauses {
	bool needs_look; /* a target may have stopped or resumed since BPF was last asked */
	uint64_t paused_ns; /* when the session last paused */
	uint64_t resumed_ns; /* of the first RESUME record after that, or 0 */
};

/* A TRIGGER record that awaits its snapshot. */
struct pending_hit {
	struct record record;
	char *name, *captured[RECORD_MAX_CAPTURED]; /* the copies that `record` points to */
};

/* See snapshots.c. */
struct snapshots {
	ARRAY(struct pending_hit) hits;
	uint64_t hits_seen; /* BPF's `hits_sent` at the last session_collect */
	struct kept_hits kept;
	ARRAY(struct record) streams; /* the STREAM records of the latest dump */
};

/* From a freeze of the buffers to the end of their last dump. */
struct frozen_time {
	uint64_t begin_ns, end_ns;
};

/* An exit that the source has yet to be told of. */
struct gone_thread {
	struct thread_id id;
	bool last;
};

struct session {
	const struct session_options *options; /* as they were parsed */
	/* Copies of two parts of `options`, which setup.c completes. Read these instead. */
	struct source_options source_options;
	struct sideband_options sideband_options;

	struct session_state state;
	struct ledger ledger;
	bool interrupted; /* by Ctrl-C, which has reached the command too */
	uint64_t run_begin_ns; /* of the latest start */
	uint64_t traced_ns; /* in the runs that have ended */
	uint64_t clock_ns; /* of the latest clock pair */
	struct frozen_time frozen; /* for the latest dump */
	struct frozen_time frozen_before; /* the freeze before that one */

	struct command command;
	struct targets targets;
	struct hotplug hotplug;
	struct programs *programs; /* NULL when stepping without BPF, as is `sideband` */
	char *left_out; /* the features that the kernel refused, in words; NULL if there are none */
	struct process_tracker processes;
	struct sideband *sideband;
	struct source *source; /* NULL without PT */
	struct source_host source_host;
	struct freezer *freezer; /* NULL unless there is a trigger, and a source with buffers */
	struct output *output;
	struct timeline_jobs timeline_jobs;
	struct ctl_server ctl;
	int epoll_fd, signal_fd;

	struct pauses pauses;
	struct snapshots snapshots;
	ARRAY(struct gone_thread) gone_threads;
};

/* Calls one of the source's buffer_ops, if there is a source and it has them. */
#define session_tell_buffers(session, operation, ...)                           \
	do {                                                                    \
		struct source *source_ = (session)->source;                     \
		if (source_ && source_->buffer_ops)                             \
			source_->buffer_ops->operation(source_, ##__VA_ARGS__); \
	} while (0)

/* pt_control.c: turns the source on and off, in step with `state.pt`. */

/* Puts a pair of TSC and CLOCK_MONOTONIC, from which the decoder gets the times of PT. */
void session_put_clock(struct session *session);

/*
 * Each puts a clock pair, but does nothing to a source whose `state.pt` does not allow it, or
 * without a source.
 */
int session_start_source(struct session *session); /* logs its failure */
void session_stop_source(struct session *session);

/* Returns when the buffers stood still, which may be long ago, or without any the present time. */
uint64_t session_freeze_source(struct session *session);

/*
 * Call it once each hit that the sideband has passed on has had its PT dumped. It traces on, unless
 * a hit that needs the buffers is still on its way, or the session is paused or ending.
 */
void session_thaw_source(struct session *session);

/* Dumps the frozen or stopped buffers. If they froze before `hit_ns`, each ends with a gap. */
void session_dump_source(struct session *session, uint64_t hit_ns);

/* Whether the buffers were frozen all this while, for the latest dump or an earlier one. */
bool session_was_frozen(const struct session *session, uint64_t begin_ns, uint64_t end_ns);

/* Whether PT is on, and has to be suspended for as long as the targets are stopped. */
bool session_pt_follows_pauses(const struct session *session);

/* Whether a streaming recording can take more PT. The source's thread asks this too. */
enum stream_room session_check_room(const struct session *session);

/* Stops a streaming source at --max-size, or before the disk is full. The sideband goes on. */
void session_check_space(struct session *session);

/* pauses.c */

/* Takes note of a PAUSE or RESUME record. */
void session_note_stop_change(struct session *session, const struct record *record);

/* Pauses or resumes the session, if `needs_look` is set and the targets' state calls for it. */
void session_follow_stops(struct session *session);

/* runs.c: a run is the time from a start to a stop. */

int session_start(struct session *session); /* logs its failure */

/* Turns the sideband off and leaves the session configured. The source is off already. */
void session_end_run(struct session *session);

/*
 * Has the event loop end. The session no longer counts as tracing, although PT stays on until
 * session_finish_recording. With `failed`, the exit status will be 1. It may be called again.
 */
void session_end(struct session *session, bool failed);

/* The length of all runs so far. */
uint64_t session_traced_ns(const struct session *session);

/* routing.c: what the sideband, the source and the output hand to each other. */

struct sideband_host session_sideband_host(struct session *session);
struct calls_host session_calls_host(struct session *session);
struct source_host session_source_host(struct session *session);

/* Tells the source of `gone_threads`. A snapshot comes first: it may need a crashed thread's PT. */
void session_retire_threads(struct session *session);

/* user_messages.c */

/* `pt_absence` is why there is no PT although it was wanted, or NULL. */
void session_announce(const struct session *session, const char *pt_absence);
void session_show_progress(const struct session *session);

/* Closes the ledger, and prints the closing lines. A trigger function that was never found fails.
 */
void session_summarize(struct session *session);

/* snapshots.c */

/* Drains the sideband, and writes a snapshot for each trigger hit in it. */
void session_collect(struct session *session);

/*
 * Takes snapshots of the calls that have outlasted --stuck-after. Ends a session that has all its
 * snapshots, and has waited in vain for such calls to end.
 */
void session_check_stuck_calls(struct session *session);

/* Ends the run, after the snapshots of any last hits. */
void session_stop(struct session *session);

/* Writes a snapshot that no trigger hit asked for. Logs its failure. */
int session_dump(struct session *session);

/* After session_end: stops PT and BPF, and writes the final recording. Logs its failure. */
int session_finish_recording(struct session *session);

/* status.c: the caller frees the result. */
json_t *session_status(const struct session *session);

/* setup.c: both log their failure. */

/* Creates the parts, and leaves the session configured. */
int session_set_up(struct session *session);

/* Has BPF trace a thread, or with a `tid` of 0 a process. See programs_add_target. */
int session_add_target(struct session *session, uint32_t pid, uint32_t tid, bool awaits_exec);

/* ctl_actions.c: carries out and answers one request. */
void session_serve_request(struct session *session);
