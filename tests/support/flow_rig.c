// SPDX-License-Identifier: BSD-2-Clause
/* Feeds the trace builder, and checks what every decoding must satisfy. */
#include "tests/support/flow_rig.h"

#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include <cmocka.h>

#include "common/file.h"
#include "tests/support/flow_lists.h"
#include "tests/support/flow_sums.h"

static int find_no_image(void *context, const struct record_mapping *mapping, char **local_path)
{
	return -1;
}

void flow_rig_add(struct flow_rig *rig, struct record record)
{
	assert_int_equal(trace_builder_add(rig->builder, &record), 0);
}

void flow_rig_begin(struct flow_rig *rig, struct record_start start, struct record_pt_config config)
{
	*rig = (struct flow_rig){ trace_builder_new(INPUT_RECORDING, find_no_image, NULL, NULL),
				  .trace = NULL };
	start.version = RECORDING_VERSION;
	rig->is_per_cpu = start.source == SOURCE_CPU;
	flow_rig_add(rig, (struct record){ RECORD_START, .time_ns = RIG_BEGIN_NS, .start = start });
	flow_rig_add(rig, (struct record){ RECORD_PT_CONFIG, .time_ns = RIG_BEGIN_NS,
					   .pt_config = config });
	flow_rig_add_thread(rig, RIG_PID);
}

void flow_rig_add_thread(struct flow_rig *rig, uint32_t tid)
{
	flow_rig_add(rig, (struct record){ RECORD_TASK, 0, RIG_PID, tid, RIG_BEGIN_NS,
					   .task.comm = "rig" });
}

void flow_rig_add_code(struct flow_rig *rig, uint32_t pid, uint64_t time_ns, uint64_t address,
		       const uint8_t *bytes, size_t size)
{
	for (size_t done = 0; done < size; done += RECORD_MAX_CODE_BYTES) {
		struct record_code code = { address + done, bytes + done,
					    (uint32_t)MIN(size - done, RECORD_MAX_CODE_BYTES) };

		flow_rig_add(rig,
			     (struct record){ RECORD_CODE, 0, pid, pid, time_ns, .code = code });
	}
}

void flow_rig_add_symbol(struct flow_rig *rig, uint64_t address, size_t size, const char *name)
{
	if (address_is_kernel(address)) {
		flow_rig_add(rig, (struct record){ RECORD_KERNEL_SYMBOL, .time_ns = RIG_BEGIN_NS,
						   .kernel_symbol = { address, size, name, "" } });
		return;
	}

	char *line = memory_printf("%lx %zx %s\n", address, size, name);

	for (const char *next = line; *next; next++)
		array_push(&rig->symbols, *next);
	free(line);
}

void flow_rig_switch(struct flow_rig *rig, uint32_t cpu, uint64_t time_ns, uint32_t from,
		     uint32_t to)
{
	struct record_switch change = { LEAVE_PREEMPTED, to ? RIG_PID : 0, to, 0 };

	flow_rig_add(rig, (struct record){ RECORD_SWITCH, cpu, from ? RIG_PID : 0, from, time_ns,
					   .sched_switch = change });
}

void flow_rig_add_stream(struct flow_rig *rig, struct stream_id id, struct tracing_cpu *cpu)
{
	int fd = memfd_create("stream", MFD_CLOEXEC);

	tracing_flush(cpu);
	assert_int_equal(file_write_all(fd, cpu->bytes.items, cpu->bytes.count), 0);
	assert_int_equal(trace_builder_add_stream(rig->builder, id, "rig.pt", fd), 0);
	close(fd);
	tracing_free(cpu);
}

/* Symbols reach the builder as a perf map in a temporary folder. */
static void finish_trace(struct flow_rig *rig)
{
	char folder[] = P_tmpdir "/iptbpf-rig-XXXXXX";
	char *name = memory_printf(RECORDING_PERF_MAP, RIG_PID);

	assert_non_null(mkdtemp(folder));

	int dir_fd = open(folder, O_DIRECTORY | O_CLOEXEC);
	int fd = openat(dir_fd, name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

	assert_int_equal(file_write_all(fd, rig->symbols.items, rig->symbols.count), 0);
	trace_builder_add_map_folder(rig->builder, dir_fd);
	assert_int_equal(trace_builder_finish(rig->builder, &rig->trace), 0);
	unlinkat(dir_fd, name, 0);
	rmdir(folder);
	close(fd);
	close(dir_fd);
	free(name);
}

static bool is_gap_or_error(const struct event *event)
{
	return event->kind == EVENT_GAP || event->kind == EVENT_ERROR;
}

static int collect(void *context, const struct event *events, size_t count)
{
	struct flow_rig *rig = context;

	for (size_t i = 0; i < count; i++) {
		struct event event = events[i];

		if (is_gap_or_error(&event))
			event.gap_or_error =
				memory_copy(event.gap_or_error, sizeof(*event.gap_or_error));
		array_push(&rig->events, event);
	}
	return 0;
}

static void free_events(struct flow_rig *rig)
{
	array_for_each(event, &rig->events)
		if (is_gap_or_error(event))
			free((void *)event->gap_or_error);
	array_free(&rig->events);
}

/* Field by field, since the padding may differ. */
static void assert_same_gap(const struct gap_or_error *a, const struct gap_or_error *b)
{
	assert_ptr_equal(a->reason, b->reason);
	assert_ptr_equal(a->stream, b->stream);
	assert_int_equal(a->offset, b->offset);
	assert_int_equal(a->end_ns, b->end_ns);
	assert_int_equal(a->is_overflow, b->is_overflow);
}

static void assert_same_events(const struct flow_rig *a, const struct flow_rig *b)
{
	struct flow_totals totals = b->totals;

	totals.libipt_bytes = a->totals.libipt_bytes;
	totals.refused_bytes = a->totals.refused_bytes;
	assert_memory_equal(&a->totals, &totals, sizeof(totals));
	assert_int_equal(a->events.count, b->events.count);
	for (size_t i = 0; i < a->events.count; i++) {
		struct event event = b->events.items[i];

		if (is_gap_or_error(&event) && is_gap_or_error(&a->events.items[i])) {
			event.gap_or_error = a->events.items[i].gap_or_error;
			assert_same_gap(event.gap_or_error, b->events.items[i].gap_or_error);
		}
		assert_memory_equal(&a->events.items[i], &event, sizeof(event));
	}
}

/* Checks the promises of event.h for one thread: order, depths, and a LEAVE for each ENTER. */
static void assert_well_formed(const struct flow_rig *rig, const struct thread *thread)
{
	ARRAY(const struct function *) open = { 0 };
	struct event last = { 0 };

	array_for_each(event, &rig->events) {
		if (event->thread != thread)
			continue;
		assert_true(event->time_ns >= last.time_ns &&
			    event->instructions >= last.instructions);
		last = *event;
		if (event->kind == EVENT_ENTER)
			array_push(&open, event->function);
		if (event->kind == EVENT_ENTER || event->kind == EVENT_LEAVE)
			assert_int_equal(event->depth, open.count);
		if (event->kind == EVENT_LEAVE)
			assert_true(open.count && open.items[--open.count] == event->function);
		if (is_gap_or_error(event))
			assert_int_equal(open.count, 0);
	}
	assert_int_equal(open.count, 0);
	array_free(&open);
}

void flow_rig_decode_once(struct flow_rig *rig, struct flow_options options)
{
	if (!rig->trace)
		finish_trace(rig);
	options.quiet = true;
	free_events(rig);
	assert_int_equal(
		flow_run(rig->trace, &options, &(struct event_sink){ collect, rig }, &rig->totals),
		0);
}

void flow_rig_decode(struct flow_rig *rig, enum flow_detail detail)
{
	flow_rig_decode_once(rig, (struct flow_options){ .detail = detail, .jobs = 1 });

	struct flow_rig other = { .trace = rig->trace };

	array_for_each(thread, &rig->trace->threads)
		assert_well_formed(rig, *thread);
	flow_rig_decode_once(&other, (struct flow_options){ .detail = detail, .jobs = 3 });
	assert_same_events(rig, &other);
	flow_rig_decode_once(
		&other,
		(struct flow_options){ .detail = detail, .engine = FLOW_ENGINE_LIBIPT, .jobs = 2 });
	assert_same_events(rig, &other);
	assert_int_equal(other.totals.libipt_bytes, other.totals.bytes);
	free_events(&other);
	if (detail != FLOW_CALLS)
		return;
	rig->summed_calls = flow_sums_check(rig->trace, (struct flow_options){ .jobs = 2 });
	rig->listed_calls = flow_lists_check(rig->trace);
}

void flow_rig_free(struct flow_rig *rig)
{
	free_events(rig);
	array_free(&rig->symbols);
	trace_close(rig->trace);
}
