// SPDX-License-Identifier: BSD-2-Clause
/* Passes records and data between the sideband, the source and the output, which are strangers. */
#include <fcntl.h>

#include "loader/session/internal.h"

static void note_resume(struct session *session, const struct record *record)
{
	session->stops_changed = true;
	if (session->state == SESSION_PAUSED && !session->resumed_ns &&
	    record->time_ns >= session->paused_ns &&
	    id_list_has(&session->targets.pids, record->pid))
		session->resumed_ns = record->time_ns;
}

static bool follows_births(const struct session *session, const struct record *fork)
{
	const struct source_options *source = &session->options->source;

	if (source->system_wide || !source->tids.count)
		return true;
	/* Of a process with only chosen threads, no new one is traced. */
	return id_list_has(&source->pids, fork->pid) ||
	       !id_list_has(&session->targets.pids, fork->pid);
}

static void take_from_sideband(void *context, const struct record *record)
{
	struct session *session = context;
	const struct thread_id id = { record->pid, record->tid };
	struct record hit;

	switch (record->kind) {
	case RECORD_TRIGGER:
		hit = *record;
		hit.trigger.name = memory_string(record->trigger.name);
		array_push(&session->hits, hit);
		return;
	case RECORD_FORK:
		if (follows_births(session, record))
			source_notify(session, thread_added, id, record->time_ns);
		break;
	case RECORD_EXIT:
		array_push(&session->gone_threads, (struct gone_thread){ id, record->task.last });
		break;
	case RECORD_MAPPING:
		source_notify(session, mapping_added, record);
		break;
	case RECORD_PAUSE:
		session->stops_changed = true;
		break;
	case RECORD_RESUME:
		note_resume(session, record);
		break;
	default:
		break;
	}
	output_put(session->output, record);
}

/* Only after any snapshot, which may need the buffer of a thread that has just crashed. */
void session_retire_threads(struct session *session)
{
	for (size_t i = 0; i < session->gone_threads.count; i++) {
		const struct gone_thread gone = session->gone_threads.items[i];

		source_notify(session, thread_gone, gone.id, gone.last);
		session->stops_changed |= gone.last;
	}
	session->gone_threads.count = 0;
}

static void save_image(void *context, const char *name, int fd, bool replace)
{
	const struct session *session = context;

	output_add_image(session->output, name, fcntl(fd, F_DUPFD_CLOEXEC, 0), replace);
}

struct sideband_host session_sideband_host(struct session *session)
{
	return (struct sideband_host){ { take_from_sideband, session }, save_image, session };
}

static void take_from_source(void *context, const struct record *record)
{
	struct session *session = context;

	if (record->kind == RECORD_STREAM)
		array_push(&session->dumped_streams, *record);
	if (task_table_follows(record->kind) && record->pid != RECORD_KERNEL_PID)
		sideband_put(session->sideband, record);
	else
		output_put(session->output, record);
}

static void write_stream(void *context, struct stream_id id, const void *data, size_t size)
{
	output_append(((struct session *)context)->output, id, data, size);
}

static void end_stream(void *context, struct stream_id id)
{
	output_end_stream(((struct session *)context)->output, id);
}

static void add_image(void *context, const char *name, int fd)
{
	output_add_image(((struct session *)context)->output, name, fd, true);
}

static void scan_mappings(void *context, uint32_t pid, uint64_t time_ns)
{
	sideband_scan_mappings(((struct session *)context)->sideband, pid, time_ns);
}

struct source_host session_source_host(struct session *session)
{
	return (struct source_host){
		.records = { take_from_source, session },
		.write = write_stream,
		.stream_ended = end_stream,
		.add_image = add_image,
		.mappings_changed = scan_mappings,
		.context = session,
	};
}
