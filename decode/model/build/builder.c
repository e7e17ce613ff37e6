// SPDX-License-Identifier: BSD-2-Clause
/*
 * Takes in an input's records. Those that mean the same in any order, such as clock pairs, go into
 * the trace at once. Those that name a task or its memory are kept for replay.c, since an id means
 * different tasks at different times.
 */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "common/record/codec.h"
#include "decode/model/build/internal.h"

#define CR3_ADDRESS_BITS 0x000ffffffffff000ULL /* the mask, if the input gives none */
#define UNSIZED_SYMBOL_BYTES (1u << 20) /* a kernel symbol's size, if the input gives none */
#define BUS_HZ 100000000ULL /* the unit of record_pt_config.nominal_ratio */

static void set_start(struct trace *trace, const struct record *record)
{
	trace->start = record->start;
	trace->start.cr3_mask = record->start.cr3_mask ?: CR3_ADDRESS_BITS;
	trace->start.tool_version = trace_intern_text(trace, record->start.tool_version);
	trace->start.kernel_release = trace_intern_text(trace, record->start.kernel_release);
	trace->start.architecture = trace_intern_text(trace, record->start.architecture);
	if (record->start.version)
		trace->architecture =
			trace_intern_printable(trace, record_architecture(&record->start));
	trace->start.left_out = trace_intern_text(trace, record->start.left_out);
	trace->begin_ns = record->time_ns;
}

struct trace_builder *trace_builder_new(enum input_kind input, image_finder *find_image,
					void *context, const char *symfs)
{
	struct trace_builder *builder = memory_new(struct trace_builder);
	struct trace *trace = memory_new(struct trace);

	trace->input = input;
	trace->architecture = "x86_64";
	trace->end_ns = TIME_NEVER;
	trace->index = memory_new(struct trace_index);
	array_push(&trace->index->kernel.spaces, (struct space){ .end_ns = TIME_NEVER });
	set_start(trace, &(struct record){ .kind = RECORD_START });
	/* It is held briefly, so a thread that finds it taken spins before it sleeps. */
	trace->index->lock = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
	builder->trace = trace;
	builder->fibers = fiber_builder_new(trace);
	builder->is_monotonic = input == INPUT_RECORDING;
	builder->find_image = find_image;
	builder->context = context;
	builder->symfs = symfs ? trace_intern_text(trace, symfs) : NULL;
	return builder;
}

/* Returns 0 for a later release's state, which must not pass for one of ours. */
static uint8_t known_state(enum leave_state state)
{
	switch (state) {
	case LEAVE_PREEMPTED:
	case LEAVE_STOPPED:
	case LEAVE_BLOCKED:
	case LEAVE_DEAD:
		return (uint8_t)state;
	}
	return 0;
}

/* Keeps a record of scheduling, or a sample, for the replay. `sched` has the fields of its kind. */
static int keep_sched(struct trace_builder *builder, const struct record *record,
		      struct sched_record sched)
{
	int error = limits_use_cpu(builder->trace, record->cpu);

	sched.time_ns = record->time_ns;
	sched.pid = record->pid;
	sched.tid = record->tid;
	sched.cpu = (uint16_t)record->cpu;
	sched.kind = (uint8_t)record->kind;
	if (!error)
		array_push(&builder->sched_records, sched);
	return error;
}

static int add_switch(struct trace_builder *builder, const struct record *record)
{
	const struct record_switch *body = &record->sched_switch;

	builder->has_switches = true;
	return keep_sched(builder, record,
			  (struct sched_record){ .other_pid = body->next_pid,
						 .other_tid = body->next_tid,
						 .priority = body->next_priority,
						 .state = known_state(body->state) });
}

static int add_wakeup(struct trace_builder *builder, const struct record *record)
{
	return keep_sched(builder, record,
			  (struct sched_record){ .other_pid = record->wakeup.waker_pid,
						 .other_tid = record->wakeup.waker_tid,
						 .source = record->wakeup.source });
}

static int add_fiber(struct trace_builder *builder, const struct record *record)
{
	uint32_t index = fiber_builder_keep(builder->fibers, record);

	return keep_sched(builder, record, (struct sched_record){ .fiber_index = index });
}

static int add_timed_call(struct trace_builder *builder, const struct record *record)
{
	struct record placed = *record;

	/* Its thread is known only from the trace's beginning on. */
	placed.time_ns = MAX(record->time_ns, builder->trace->begin_ns);
	return keep_sched(builder, &placed,
			  (struct sched_record){ .call_index = timed_calls_keep(builder, record) });
}

static int add_span(struct trace_builder *builder, const struct record *record)
{
	return keep_sched(builder, record,
			  (struct sched_record){ .begin_ns = record->span.begin_ns });
}

static int add_sample(struct trace_builder *builder, const struct record *record)
{
	const struct record_sample *body = &record->sample;
	struct trace *trace = builder->trace;
	int error = limits_check(body->frame_count, RECORD_MAX_FRAMES, "frames in a stack");
	struct sample stack;

	if (error)
		return error;
	/* Most stacks recur, so equal ones share their memory. The padding is compared too. */
	memset(&stack, 0, sizeof(stack));
	stack.frames = trace_intern(trace, body->frames, body->frame_count * sizeof(*body->frames));
	stack.frame_count = (uint16_t)body->frame_count;
	stack.cause = body->cause;
	stack.end = body->end;
	stack.activity = body->activity;
	stack.system_call = body->system_call;
	if (body->mixed)
		interpreted_mix_stack(trace, body, &stack);
	if (body->file && body->file[0])
		stack.file = trace_intern_printable(trace, body->file);
	return keep_sched(
		builder, record,
		(struct sched_record){ .stack = trace_intern(trace, &stack, sizeof(stack)),
				       .period_ns = body->period_ns,
				       .state = known_state(body->state) });
}

int trace_builder_add_event_sample(struct trace_builder *builder, const struct record *record,
				   const struct sample_details *details)
{
	int error = trace_builder_add(builder, record);

	if (!error)
		builder->sched_records.items[builder->sched_records.count - 1].details_number =
			event_samples_keep(builder, details);
	return error;
}

/* Counts the lost records, and notes the time if switches may be among them. */
static void add_loss(struct trace_builder *builder, const struct record *record)
{
	bool on_one_cpu = !strcmp(record->loss.what, LOSS_ON_ONE_CPU);

	builder->trace->lost_records += record->loss.count;
	if (on_one_cpu || !strcmp(record->loss.what, "switch"))
		array_push(&builder->lost_intervals,
			   (struct lost_interval){ record->loss.since_ns, record->time_ns,
						   on_one_cpu ? record->cpu : NO_CPU });
}

/* Keeps a record for the replay. Whatever it points to must have been interned. */
static int keep(struct trace_builder *builder, const struct record *record)
{
	int error = limits_check(builder->task_count, TRACE_MAX_THREADS, "threads");

	error = error ?: limits_check(builder->mapping_count, TRACE_MAX_MAPPINGS, "mappings");
	if (!error && record->kind == RECORD_TASK && record->task.on_cpu)
		error = limits_use_cpu(builder->trace, record->cpu);
	if (!error)
		array_push(&builder->records, *record);
	return error;
}

static void add_kernel_symbol(struct trace_builder *builder,
			      const struct record_kernel_symbol *symbol)
{
	array_push(&builder->trace->index->kernel_symbols,
		   (struct kernel_symbol){ symbol->address, symbol->size ?: UNSIZED_SYMBOL_BYTES,
					   trace_intern_text(builder->trace, symbol->name),
					   images_of_kernel_module(builder, symbol->module) });
}

static int add_task_record(struct trace_builder *builder, struct record *copy)
{
	copy->task.comm = trace_intern_text(builder->trace, copy->task.comm);
	builder->task_count += copy->kind == RECORD_TASK || copy->kind == RECORD_FORK;
	return keep(builder, copy);
}

static int add_mapping_record(struct trace_builder *builder, struct record *copy)
{
	copy->mapping.path = trace_intern_text(builder->trace, copy->mapping.path);
	copy->mapping.image = trace_intern_text(builder->trace, copy->mapping.image);
	builder->mapping_count++;
	return keep(builder, copy);
}

static int add_code_record(struct trace_builder *builder, struct record *copy)
{
	copy->code.bytes = trace_intern(builder->trace, copy->code.bytes, copy->code.size);
	builder->mapping_count++;
	return keep(builder, copy);
}

static int add_loss_record(struct trace_builder *builder, struct record *copy)
{
	copy->loss.what = trace_intern_text(builder->trace, copy->loss.what);
	add_loss(builder, copy);
	return keep(builder, copy);
}

static int add_trigger_record(struct trace_builder *builder, struct record *copy)
{
	struct record_trigger *trigger = &copy->trigger;

	trigger->name = trace_intern_text(builder->trace, trigger->name);
	for (size_t i = 0; i < RECORD_MAX_CAPTURED; i++)
		trigger->captured[i] = trace_intern_text(builder->trace, trigger->captured[i]);
	return keep(builder, copy);
}

static void add_pt_filter(struct trace *trace, struct record_pt_filter filter)
{
	filter.path = trace_intern_text(trace, filter.path);
	array_push(&trace->pt_filters, filter);
}

static void add_clock_point(struct trace *trace, const struct record *record)
{
	array_push(&trace->index->timebase.points,
		   (struct clock_point){ .tsc = record->clock.tsc,
					 .time_ns = record->time_ns,
					 .error_ns = record->clock.error_ns });
}

static void set_end(struct trace_builder *builder, const struct record *record)
{
	builder->trace->end_ns = record->time_ns ?: TIME_NEVER;
	builder->trace->complete = true;
	builder->switches_until_ns = record->end.switches_until_ns;
}

static int add_calls(struct trace *trace, struct record_calls calls)
{
	calls.name = trace_intern_text(trace, calls.name);
	calls.until = trace_intern_text(trace, calls.until);
	if (!calls.trigger)
		trace->calls = calls;
	else if (trace->triggers.count < RECORD_MAX_TRIGGERS)
		array_push(&trace->triggers, calls);
	return 0;
}

int trace_builder_add(struct trace_builder *builder, const struct record *record)
{
	struct trace *trace = builder->trace;
	struct record copy = *record;

	builder->last_ns = MAX(builder->last_ns, record->time_ns);
	switch (record->kind) {
	case RECORD_START:
		set_start(trace, record);
		return 0;
	case RECORD_END:
		set_end(builder, record);
		return 0;
	case RECORD_CLOCK:
		add_clock_point(trace, record);
		return 0;
	case RECORD_PT_CONFIG:
		trace->pt_config = record->pt_config;
		return 0;
	case RECORD_PT_FILTER:
		add_pt_filter(trace, record->pt_filter);
		return 0;
	case RECORD_STREAM:
	case RECORD_GAP:
		array_push(&builder->stream_records, copy);
		return 0;
	case RECORD_KERNEL_SYMBOL:
		add_kernel_symbol(builder, &record->kernel_symbol);
		return 0;
	case RECORD_INTERPRETED_FRAME:
		interpreted_add_frame(builder, &record->interpreted_frame);
		return 0;
	case RECORD_SWITCH:
		return add_switch(builder, record);
	case RECORD_WAKEUP:
	case RECORD_EARLY_WAKEUP:
		return add_wakeup(builder, record);
	case RECORD_OCCUPANT:
	case RECORD_MIGRATION:
	case RECORD_THROTTLE:
		return add_span(builder, record);
	case RECORD_SAMPLE:
		return add_sample(builder, record);
	case RECORD_TASK:
	case RECORD_FORK:
	case RECORD_EXEC:
	case RECORD_EXIT:
	case RECORD_COMM:
		return add_task_record(builder, &copy);
	case RECORD_COMMAND_LINE:
		copy.command_line.text = trace_intern_printable(trace, copy.command_line.text);
		return keep(builder, &copy);
	case RECORD_MAPPING:
		return add_mapping_record(builder, &copy);
	case RECORD_CODE:
		return add_code_record(builder, &copy);
	case RECORD_LOSS:
		return add_loss_record(builder, &copy);
	case RECORD_TRIGGER:
		return add_trigger_record(builder, &copy);
	case RECORD_CALLS:
		return add_calls(trace, record->calls);
	case RECORD_DURATIONS:
		array_push(&trace->durations, record->durations);
		return 0;
	case RECORD_TIMED_CALL:
		return add_timed_call(builder, record);
	case RECORD_FIBER:
		return add_fiber(builder, record);
	case RECORD_UNTIMED_FUNCTION:
		timed_calls_add_untimed(trace, record);
		return 0;
	case RECORD_RESTART:
	case RECORD_PAUSE:
	case RECORD_RESUME:
		return keep(builder, &copy);
	case RECORD_KIND_COUNT:
		break;
	}
	abort();
}

void trace_builder_set_monotonic(struct trace_builder *builder)
{
	builder->is_monotonic = true;
}

static void add_map_folder(struct trace_builder *builder, struct map_folder folder)
{
	folder.fd = fcntl(folder.fd, F_DUPFD_CLOEXEC, 0);
	if (folder.fd >= 0)
		array_push(&builder->map_folders, folder);
}

void trace_builder_add_map_folder(struct trace_builder *builder, int dir_fd)
{
	add_map_folder(builder, (struct map_folder){ .fd = dir_fd });
}

void trace_builder_add_shared_map_folder(struct trace_builder *builder, int dir_fd,
					 uid_t input_owner)
{
	add_map_folder(builder, (struct map_folder){ dir_fd, true, input_owner });
}

int trace_builder_finish(struct trace_builder *builder, struct trace **finished)
{
	struct trace *trace = builder->trace;
	int error;

	*finished = NULL;
	/* Nothing says who ran after the last record of a killed recorder. */
	if (trace->input == INPUT_RECORDING && !trace->complete && trace->begin_ns)
		trace->end_ns = builder->last_ns;
	if (trace->end_ns < trace->begin_ns)
		trace->end_ns = builder->last_ns;
	trace->has_clock = trace->index->timebase.points.count;
	timebase_fit(&trace->index->timebase, trace->pt_config.nominal_ratio * BUS_HZ);
	error = replay_all(builder);
	if (!error) {
		*finished = trace;
		builder->trace = NULL;
	}
	trace_builder_discard(builder);
	return error;
}

void trace_builder_discard(struct trace_builder *builder)
{
	if (!builder)
		return;
	event_samples_free(builder);
	fiber_builder_free(builder->fibers);
	HASH_CLEAR(hh, builder->images);
	HASH_CLEAR(hh, builder->processes);
	HASH_CLEAR(hh, builder->threads);
	array_for_each(folder, &builder->map_folders)
		close(folder->fd);
	array_free(&builder->map_folders);
	array_free(&builder->records);
	array_free(&builder->sched_records);
	array_free(&builder->stream_records);
	array_free(&builder->lost_intervals);
	array_free(&builder->timed_calls);
	free(builder->cpus);
	trace_close(builder->trace);
	free(builder);
}
