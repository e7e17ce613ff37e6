// SPDX-License-Identifier: BSD-2-Clause
/*
 * The answer to `ctl status`: our own keys, and beside them those of LLDB's jLLDBTraceGetState.
 * LLDB's lists of binary data stay empty, since nothing can be fetched through `ctl`.
 */
#include <unistd.h>

#include "common/file.h"
#include "common/pages.h"
#include "common/text.h"
#include "loader/host/perf_event.h"
#include "loader/session/internal.h"

static void set_number(json_t *object, const char *key, uint64_t number)
{
	json_object_set_new(object, key, json_integer((json_int_t)number));
}

static json_t *describe_buffer(const struct buffer_state *buffer)
{
	json_t *object = json_object();

	set_number(object, buffer->id.per_thread ? "tid" : "id", buffer->id.number);
	set_number(object, "size", buffer->size_bytes);
	set_number(object, "fill", buffer->fill_bytes);
	json_object_set_new(object, "binaryData", json_array());
	return object;
}

/* Lists threads that have no buffer, because they share the CPUs' or have no PT at all. */
static void add_plain_threads(const struct session *session, json_t *threads)
{
	const struct source_options *source = &session->source_options;

	for (const struct live_process *process = session->processes.tasks.processes; process;
	     process = process->hh.next) {
		if (source->system_wide && !id_list_has(&session->targets.pids, process->pid))
			continue;
		for (const struct live_thread *thread = process->threads; thread;
		     thread = thread->hh.next)
			if (source->pids.count || id_list_has(&source->tids, thread->tid))
				json_array_append_new(threads, json_pack("{sIs[]}", "tid",
									 (json_int_t)thread->tid,
									 "binaryData"));
	}
}

static void add_buffers(const struct session *session, json_t *status)
{
	json_t *threads = json_array(), *cpus = json_array();
	enum source_kind kind = session->source_options.kind;
	buffer_states buffers = { 0 };

	session_tell_buffers(session, list, &buffers);
	array_for_each(buffer, &buffers)
		json_array_append_new(buffer->id.per_thread ? threads : cpus,
				      describe_buffer(buffer));
	array_free(&buffers);
	if (kind == SOURCE_NONE || kind == SOURCE_CPU)
		add_plain_threads(session, threads);
	json_object_set(status, "threads", threads);
	json_object_set_new(status, "tracedThreads", threads);
	json_object_set_new(status, "cpus", cpus);
}

/*
 * perf's conversion from the TSC to its own clock, or null. Our PT events are on CLOCK_MONOTONIC,
 * for which the kernel publishes none, so this opens an event only to read it.
 */
static json_t *tsc_conversion(void)
{
	const struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					      .config = PERF_COUNT_SW_DUMMY,
					      .disabled = true,
					      .exclude_kernel = true };
	struct perf_ring ring = { 0 };
	int fd = perf_open(&attr, 0, -1, 0);
	json_t *conversion = json_null();

	/* A disabled event's page is written only when it is mapped, so it needs no lock. */
	if (fd >= 0 && !perf_ring_map(&ring, fd, page_bytes()) && ring.header->cap_user_time_zero)
		conversion = json_pack("{sIsiso}", "timeMult", (json_int_t)ring.header->time_mult,
				       "timeShift", ring.header->time_shift, "timeZero",
				       json_sprintf("%llu", ring.header->time_zero));
	perf_ring_unmap(&ring);
	file_close(&fd);
	return conversion;
}

json_t *session_status(const struct session *session)
{
	static const char *const modes[] = { "none", "cpu", "thread", "step" };
	const struct output_totals *totals = output_totals(session->output);
	const struct source_options *source = &session->source_options;
	char *path = text_printable_copy(session->options->output.path);
	json_t *status = json_pack("{sssssssssbsb}", "name", session->ctl.name, "state",
				   session_phase_name(session->state.phase), "mode",
				   modes[source->kind], "output", path, "system_wide",
				   source->system_wide, "circular", source->circular);
	uint64_t gaps = 0;

	free(path);
	for (size_t cause = 0; cause < GAP_CAUSE_COUNT; cause++)
		gaps += totals->gaps[cause];
	set_number(status, "pid", (uint64_t)getpid());
	set_number(status, "bytes", totals->pt_bytes);
	set_number(status, "samples", totals->timer_samples);
	set_number(status, "snapshots", totals->snapshots);
	set_number(status, "lost_records", totals->lost_records);
	set_number(status, "overruns", totals->gaps[GAP_OVERRUN]);
	set_number(status, "gaps", gaps);
	add_buffers(session, status);
	json_object_set_new(status, "tscPerfZeroConversion",
			    session->source && session->source->buffer_ops ? tsc_conversion() :
									     json_null());
	json_object_set_new(status, "processBinaryData", json_array());
	json_object_set_new(status, "usingCgroupFiltering", json_boolean(source->cgroup));
	json_object_set_new(status, "warnings", json_copy(session->ctl.warnings));
	return status;
}
