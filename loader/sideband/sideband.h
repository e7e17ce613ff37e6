/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The sideband is everything that is recorded besides PT. This part reads it from the kernel: it
 * merges the BPF ring with perf's mapping events into one stream of records, in about the order of
 * time, and passes that to a process_tracker.
 *
 * Births, execs, exits and mappings are followed from sideband_begin to sideband_end. Switches,
 * samples and trigger hits come only during a run, from sideband_start to sideband_stop.
 *
 * Stepping works without BPF, and then has no sideband. So each function takes NULL and does
 * nothing.
 */
#pragma once

#include "loader/sideband/options.h"
#include "loader/sideband/process_tracker.h"

struct sideband;

/* The other arguments must outlive the sideband. Logs its failure. */
int sideband_create(const struct sideband_options *options, struct programs *programs,
		    struct process_tracker *tracker, struct sideband **result);
void sideband_destroy(struct sideband *sideband);

/* Readable when sideband_drain has urgent work, or -1. Drain several times a second regardless. */
int sideband_poll_fd(const struct sideband *sideband);

/* Puts the tasks that exist already, which are the first records. Logs its failure. */
int sideband_begin(struct sideband *sideband);

/* `now_ns` is also where snapshots begin at the earliest, so none has a part of the time before. */
void sideband_start(struct sideband *sideband, uint64_t now_ns);
void sideband_stop(struct sideband *sideband);

/*
 * For a recording that begins now: drains, and then puts any new tasks, those on a CPU, and the
 * stacks of the others.
 */
void sideband_list_tasks(struct sideband *sideband);

/*
 * For a recording that ends now: drains, and then puts the stack of each waiting thread, since a
 * wait otherwise gets one only as it ends. sideband_stop and sideband_end do this themselves.
 */
void sideband_list_waits(struct sideband *sideband);

/* After a run: how many of the targets' threads spent all of it in one wait. */
uint64_t sideband_waiting_throughout(const struct sideband *sideband);

/* Passes on all that has happened up to now. */
void sideband_drain(struct sideband *sideband);

/* Puts LOSS records, and repairs what a loss left out. Call it often, each time after a drain. */
void sideband_report_losses(struct sideband *sideband);

/* How many of BPF's `hits_sent` have been drained, or reported as lost. */
uint64_t sideband_hits_taken(const struct sideband *sideband);

void sideband_cpu_changed(struct sideband *sideband, uint32_t cpu, bool online);

/* Detaches the programs, and drains until each message that they sent is accounted for. */
void sideband_end(struct sideband *sideband);

/* Completes a recording with the names of kernel frames. Returns its END record's counts. */
struct record_end sideband_close_recording(struct sideband *sideband);
