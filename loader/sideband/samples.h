/* SPDX-License-Identifier: BSD-2-Clause */
/* Unwinds a sample as it arrives, so that the stack's contents never reach the recording. */
#pragma once

#include "include/messages.h"
#include "loader/bpf/programs.h"
#include "loader/sideband/options.h"
#include "loader/sideband/process_tracker.h"

/*
 * Writes the kernel's frames and then the user's to `frames`, which the result points to. If the
 * sample lacks a page of the stack, `programs` are told to send it with the thread's later ones.
 * The first `skipped_frames` of the kernel's are left out. None may be dropped afterwards, since a
 * mixed stack refers to frames by their index.
 */
struct record_sample sample_unwind(const struct sample_message *sample, uint32_t skipped_frames,
				   const struct sideband_options *options,
				   struct process_tracker *tracker, struct programs *programs,
				   uint64_t frames[RECORD_MAX_FRAMES]);
