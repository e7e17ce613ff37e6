// SPDX-License-Identifier: BSD-2-Clause
/*
 * Passes records and data between the sideband, the source and the output, which do not know each
 * other. These callbacks run in the middle of a drain, so they must not drain or dump: hits, exits
 * and pauses are noted for later. Only a birth reaches the source at once, to lose the least PT.
 */
#include "loader/session/internal.h"
#include "loader/trigger/trigger.h"

/* Whether the newborn thread is traced. A process of which -t chose some threads gets no more. */
static bool follows_births(const struct session *session, const struct record *fork)
{
	const struct source_options *source = &session->source_options;

	if (source->system_wide || !source->tids.count)
		return true;
	return id_list_has(&source->pids, fork->pid) ||
	       !id_list_has(&session->targets.pids, fork->pid);
}

static void take_from_sideband(void *context, const struct record *record)
{
	struct session *session = context;
	const struct thread_id id = { record->pid, record->tid };

	/* A hit goes only into its own snapshot. */
	if (record->kind == RECORD_TRIGGER) {
		struct pending_hit hit = { .record = *record,
					   .name = memory_string(record->trigger.name) };

		hit.record.trigger.name = hit.name;
		for (size_t i = 0; i < RECORD_MAX_CAPTURED && record->trigger.captured[i]; i++)
			hit.record.trigger.captured[i] = hit.captured[i] =
				memory_string(record->trigger.captured[i]);
		array_push(&session->snapshots.hits, hit);
		return;
	}
	if (record->kind == RECORD_FORK && follows_births(session, record))
		session_tell_buffers(session, thread_added, id, record->time_ns);
	if (record->kind == RECORD_EXIT)
		array_push(&session->gone_threads, (struct gone_thread){ id, record->task.last });
	if (record->kind == RECORD_PAUSE || record->kind == RECORD_RESUME)
		session_note_stop_change(session, record);
	ledger_note(&session->ledger, record);
	output_put(session->output, record);
}

void session_retire_threads(struct session *session)
{
	for (size_t i = 0; i < session->gone_threads.count; i++) {
		const struct gone_thread gone = session->gone_threads.items[i];

		session_tell_buffers(session, thread_gone, gone.id, gone.last);
		session->pauses.needs_look |= gone.last;
		if (gone.last)
			id_list_remove(&session->targets.pids, gone.id.pid);
	}
	session->gone_threads.count = 0;
}

static void use_image(void *context, const struct image_use *use)
{
	output_use_image(((struct session *)context)->output, use);
}

struct sideband_host session_sideband_host(struct session *session)
{
	return (struct sideband_host){ { take_from_sideband, session }, use_image, session };
}

static void need_code(void *context, uint32_t pid, uint64_t address, uint64_t time_ns)
{
	process_tracker_need_code(&((struct session *)context)->processes, pid, address, time_ns);
}

static bool is_in_trigger(void *trigger, uint32_t pid, uint64_t address)
{
	return trigger_holds(trigger, pid, address);
}

struct calls_host session_calls_host(struct session *session)
{
	struct sideband_options *options = &session->sideband_options;
	struct trigger *trigger = session->processes.trigger;

	return (struct calls_host){
		.options = &options->calls,
		.overhead = options->trigger.overhead,
		.history_bytes = session->source_options.circular ?
					 session->options->output.history_bytes :
					 0,
		.keeps_only_slow = options->trigger.slower_than_ns,
		.system_wide = options->system_wide,
		.programs = session->programs,
		.tasks = &session->processes.tasks,
		.binaries = &session->processes.binaries,
		.trigger = { trigger && !options->trigger.has_spans ? is_in_trigger : NULL,
			     trigger },
		.records = { take_from_sideband, session },
		.need_code = need_code,
	};
}

static void take_from_source(void *context, const struct record *record)
{
	struct session *session = context;

	ledger_note(&session->ledger, record);
	if (record->kind == RECORD_STREAM)
		array_push(&session->snapshots.streams, *record);
	/* The stepper reports tasks and patched code, of which the tracker must know as well. */
	if (task_table_follows(record->kind) && record->pid != RECORD_KERNEL_PID)
		process_tracker_put(&session->processes, record);
	else
		output_put(session->output, record);
}

/* The next four may run on the source's thread, and so touch nothing but the PT files. */

static void write_stream(void *context, struct stream_id id, const void *data, size_t size)
{
	stream_files_append(output_streams(((struct session *)context)->output), id, data, size);
}

static void mark_gap(void *context, const struct record *gap)
{
	stream_files_mark_gap(output_streams(((struct session *)context)->output), gap);
}

static void end_stream(void *context, struct stream_id id)
{
	stream_files_close_stream(output_streams(((struct session *)context)->output), id);
}

static bool has_room(void *context)
{
	return session_check_room(context) == ROOM_IS_LEFT;
}

static void want_resume(void *context, struct stream_id id, bool is_wanted)
{
	programs_want_resume(((struct session *)context)->programs, id.number, is_wanted);
}

static void set_kernel_image(void *context, const char *name, int fd)
{
	output_set_kernel_image(((struct session *)context)->output, name, fd);
}

static void scan_mappings(void *context, uint32_t pid, uint64_t time_ns)
{
	process_tracker_scan_mappings(&((struct session *)context)->processes, pid, time_ns);
}

struct source_host session_source_host(struct session *session)
{
	return (struct source_host){
		.records = { take_from_source, session },
		.write = write_stream,
		.mark_gap = mark_gap,
		.stream_ended = end_stream,
		.has_room = has_room,
		.want_resume = want_resume,
		.add_image = set_kernel_image,
		.mappings_changed = scan_mappings,
		.context = session,
	};
}
