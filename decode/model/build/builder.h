/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Makes a trace from records. Every input goes through this, and so do many tests. Add the records
 * and streams in any order, then finish. A builder is for one thread.
 */
#pragma once

#include <sys/types.h>

#include "common/unwind/unwind.h"
#include "decode/model/trace.h"

struct trace_builder;

/*
 * Opens the file of a mapping. Returns a descriptor, which the builder closes, or a negative errno,
 * which makes the image a missing one. Logs nothing. It may set `*local_path` to where the file is,
 * in a string that the builder frees.
 */
typedef int image_finder(void *context, const struct record_mapping *mapping, char **local_path);

/*
 * Never fails. trace_builder_finish() calls `find_image` with `context`, once for each distinct
 * file; with NULL, all files are missing. `symfs` is a folder to search for debug files, or NULL.
 */
struct trace_builder *trace_builder_new(enum input_kind input, image_finder *find_image,
					void *context, const char *symfs);

/*
 * A loss of "switch" leaves every CPU's thread unknown for its time. A loss with this name, of
 * records of any kind from one CPU's perf buffer, does so only for the record's CPU.
 */
#define LOSS_ON_ONE_CPU "perf"

/*
 * Copies the record and what it points to. Records of equal times keep their order, except that
 * switches, wakeups and samples follow the rest. Returns 0, or -E2BIG beyond a limit of
 * recording.h. Logs its failure.
 */
int trace_builder_add(struct trace_builder *builder, const struct record *record);

/* Where the user's frames in one of perf's samples come from. */
enum user_frames {
	USER_FRAMES_FINAL, /* the record's frames and end need no further work */
	USER_FRAMES_BY_POINTERS, /* the kernel followed frame pointers, which not all code keeps */
	USER_FRAMES_BY_BRANCHES, /* the CPU kept the open calls (LBR) */
	USER_FRAMES_TO_UNWIND /* the record lacks them, and a stack_dump leads to them */
};

/* The registers of a thread, and the top of its stack. */
struct stack_dump {
	const struct architecture *architecture;
	uint64_t registers[MAX_REGISTERS];
	const uint8_t *stack; /* must last until the builder is finished */
	size_t stack_size;
};

/* What one of perf's samples has besides its SAMPLE record. */
struct sample_details {
	uint64_t period;
	enum user_frames user_frames;
	struct stack_dump dump; /* with USER_FRAMES_TO_UNWIND */
};

/*
 * As trace_builder_add(), for one of perf's samples. Its stack is completed once the mappings at
 * its time are known. A tid of 0 is the idle task.
 */
int trace_builder_add_event_sample(struct trace_builder *builder, const struct record *record,
				   const struct sample_details *details);

/* These copy an event into trace.events, and into trace.event. */
void trace_builder_add_event(struct trace_builder *builder, const struct sampled_event *event);
void trace_builder_choose_event(struct trace_builder *builder, const struct sampled_event *event);

/* For a trace that may not be of x86-64. An empty name stands for an unknown one. */
void trace_builder_set_architecture(struct trace_builder *builder, const char *name);

/* Says that the times are of CLOCK_MONOTONIC, as a recording's always are, and a jitdump's. */
void trace_builder_set_monotonic(struct trace_builder *builder);

/*
 * Maps the file as a stream, with `name` for messages. `fd` stays the caller's. Logs its failure.
 */
int trace_builder_add_stream(struct trace_builder *builder, struct stream_id id, const char *name,
			     int fd);

/*
 * Has the builder look for perf maps and jitdumps in this folder too, after those given before.
 * `dir_fd` stays the caller's, and a negative one is ignored.
 */
void trace_builder_add_map_folder(struct trace_builder *builder, int dir_fd);

/*
 * The same for a folder in which anybody may create files, such as /tmp. A map there must belong to
 * `input_owner`, to root, or to the user who decodes. Any other is left out, with a warning.
 */
void trace_builder_add_shared_map_folder(struct trace_builder *builder, int dir_fd,
					 uid_t input_owner);

/*
 * Builds the trace, and frees the builder whatever the result. The caller closes `*finished`, which
 * is NULL after a failure. Logs its failure.
 */
int trace_builder_finish(struct trace_builder *builder, struct trace **finished);

/* Frees the builder and its unfinished trace. Accepts NULL. */
void trace_builder_discard(struct trace_builder *builder);
