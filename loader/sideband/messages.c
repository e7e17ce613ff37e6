// SPDX-License-Identifier: BSD-2-Clause
/* One function for each kind of message, and the switch that chooses among them. */
#include "loader/sideband/messages.h"

#include <stdio.h>
#include <string.h>

#include "common/fxt/format.h"
#include "loader/sideband/command_lines.h"
#include "loader/sideband/file_names.h"
#include "loader/sideband/samples.h"
#include "loader/trigger/trigger.h"

enum record_kind message_record_kind(enum message_kind kind)
{
	static const enum record_kind kinds[] = {
		[MESSAGE_FORK] = RECORD_FORK,
		[MESSAGE_EXEC] = RECORD_EXEC,
		[MESSAGE_EXIT] = RECORD_EXIT,
		[MESSAGE_SWITCH] = RECORD_SWITCH,
		[MESSAGE_WAKEUP] = RECORD_WAKEUP,
		[MESSAGE_SAMPLE] = RECORD_SAMPLE,
		[MESSAGE_PAUSE] = RECORD_PAUSE,
		[MESSAGE_RESUME] = RECORD_RESUME,
		[MESSAGE_TRIGGER] = RECORD_TRIGGER,
		[MESSAGE_RETURN_SITE] = RECORD_TRIGGER,
		[MESSAGE_COMMAND_LINE] = RECORD_COMMAND_LINE,
		[MESSAGE_OCCUPANT] = RECORD_OCCUPANT,
		[MESSAGE_MIGRATION] = RECORD_MIGRATION,
		[MESSAGE_THROTTLE] = RECORD_THROTTLE,
		[MESSAGE_FIBER] = RECORD_FIBER,
		[MESSAGE_CALL] = RECORD_TIMED_CALL,
		[MESSAGE_PROBE_COST] = RECORD_TRIGGER,
	};

	_Static_assert(ARRAY_SIZE(kinds) == MESSAGE_KIND_COUNT,
		       "a message lacks its kind of record");
	return kind == MESSAGE_TASK ? RECORD_TASK : kinds[kind];
}

static struct record record_of(const struct message *head)
{
	return (struct record){ .kind = message_record_kind(head->kind),
				.cpu = head->cpu,
				.pid = head->ids.pid,
				.tid = head->ids.tid,
				.time_ns = head->time_ns };
}

struct record message_task_record(const struct task_message *task)
{
	struct record record = record_of(&task->head);

	record.task = (struct record_task){
		.comm = task->comm,
		.cr3 = task->cr3,
		.start_ns = task->start_ns,
		.parent_pid = task->parent.pid,
		.parent_tid = task->parent.tid,
		.old_tid = task->old_tid,
		.status = task->status,
		.on_cpu = task->on_cpu,
		.last = task->last,
	};
	return record;
}

/*
 * The tid that the thread had before its exec, for when BPF does not know it. Every other thread
 * has exited by then. If the leader is one of them, its tid has no entry, or only the one without a
 * start time that the exec's COMM record made.
 */
static uint32_t tid_before_exec(const struct live_process *process)
{
	const struct live_thread *leader = live_process_thread(process, process->pid);

	if (!leader || !leader->start_ns)
		for (const struct live_thread *other = process->threads; other;
		     other = other->hh.next)
			if (other != leader)
				return other->tid;
	return process->pid;
}

static bool take_task(struct message_reader *reader, const struct task_message *task)
{
	struct record record = message_task_record(task);
	const struct live_process *process = task_table_find(&reader->tracker->tasks, record.pid);
	const struct live_thread *listed = live_process_thread(process, record.tid);

	/* The programs are attached before the tasks are listed, so both can tell of one birth. */
	if (record.kind == RECORD_FORK && listed && listed->start_ns == task->start_ns)
		return false;
	if (record.kind == RECORD_EXEC && process && task->old_tid == record.tid)
		record.task.old_tid = tid_before_exec(process);
	process_tracker_put(reader->tracker, &record);
	return true;
}

static bool take_switch(struct message_reader *reader, const struct switch_message *message)
{
	struct record record = record_of(&message->head);

	record.sched_switch = (struct record_switch){
		.state = record.tid ? message->state : LEAVE_PREEMPTED,
		.next_pid = message->next.pid,
		.next_tid = message->next.tid,
		.next_priority = message->next.tid ? message->next_priority : FXT_IDLE_WEIGHT,
	};
	while (reader->on_cpu.count <= record.cpu)
		array_push(&reader->on_cpu, (struct task_ids){ 0 });
	reader->on_cpu.items[record.cpu] = message->next;
	process_tracker_note_run(reader->tracker, message->next.pid);
	record_sink_put(&reader->tracker->host.records, &record);
	return true;
}

static bool take_blame(struct message_reader *reader, const struct message *message)
{
	struct record record = record_of(message);

	if (record.kind == RECORD_WAKEUP)
		blame_put_wakeup(&reader->blame, (const void *)message, &record);
	else if (record.kind == RECORD_MIGRATION)
		record_sink_put(&reader->tracker->host.records, &record);
	else
		blame_put_span(&reader->blame, (const void *)message, &record);
	return true;
}

static bool take_sample(struct message_reader *reader, const struct sample_message *message)
{
	struct process_tracker *tracker = reader->tracker;
	struct record record = record_of(&message->head);
	const uint64_t *kernel_frames = (const void *)(message + 1);
	uint64_t frames[RECORD_MAX_FRAMES];
	char file[RECORD_MAX_FILE_BYTES];
	uint32_t skipped = 0;

	if (message->cause == SAMPLE_WAKING && !blame_accept_stack(&reader->blame, &record))
		return false;
	if (message->cause == SAMPLE_WAKING)
		skipped = wakeup_sources_own_frames(&reader->blame.sources, kernel_frames,
						    message->kernel_frames);
	record.sample =
		sample_unwind(message, skipped, reader->options, tracker, reader->programs, frames);
	if (message->has_file)
		record.sample.file = file_name_of(&message->file, file);
	kernel_symbols_note(&reader->kernel_symbols, kernel_frames, message->kernel_frames);
	process_tracker_note_run(tracker, record.pid);
	if (tracker->trigger && message->cause == SAMPLE_TRIGGER)
		trigger_note_stack(tracker->trigger, &record);
	process_tracker_put(tracker, &record);
	return true;
}

static bool take_trigger(struct message_reader *reader, const struct trigger_message *message)
{
	struct record record = record_of(&message->head);
	const char *signal = sigabbrev_np((int)message->signal);
	char name[24];

	if (message->signal) {
		if (signal)
			snprintf(name, sizeof(name), "SIG%s", signal);
		else
			snprintf(name, sizeof(name), "signal %u", message->signal);
		record.trigger.cause = TRIGGER_SIGNAL;
		record.trigger.name = name;
	} else if (!trigger_describe_call(reader->tracker->trigger, message, &record)) {
		return false;
	}
	if (message->begin_ns)
		runtimes_note_hit(reader->tracker->runtimes, message, &record);
	process_tracker_put(reader->tracker, &record);
	return true;
}

/* Returns whether the message became a record, as the take_ functions do. */
static bool take(struct message_reader *reader, const struct message *message)
{
	/* A program may have been under way on another CPU just as the last run was stopped. */
	bool is_in_run = message->time_ns >= reader->run_begin_ns;
	const void *body = message;
	struct record record;

	switch ((enum message_kind)message->kind) {
	case MESSAGE_TASK:
	case MESSAGE_FORK:
	case MESSAGE_EXEC:
	case MESSAGE_EXIT:
		return take_task(reader, body);
	case MESSAGE_COMMAND_LINE:
		command_line_put(reader->tracker, body);
		return true;
	case MESSAGE_PAUSE:
	case MESSAGE_RESUME:
		record = record_of(message);
		process_tracker_put(reader->tracker, &record);
		return true;
	case MESSAGE_SWITCH:
		return is_in_run && take_switch(reader, body);
	case MESSAGE_WAKEUP:
	case MESSAGE_OCCUPANT:
	case MESSAGE_MIGRATION:
	case MESSAGE_THROTTLE:
		return is_in_run && take_blame(reader, message);
	case MESSAGE_SAMPLE:
		return is_in_run && take_sample(reader, body);
	case MESSAGE_TRIGGER:
		return is_in_run && take_trigger(reader, body);
	case MESSAGE_CALL:
		if (is_in_run)
			calls_take(reader->tracker->calls, body);
		break;
	case MESSAGE_FIBER:
		record = record_of(message);
		if (is_in_run)
			runtimes_take_message(reader->tracker->runtimes, message, &record);
		return is_in_run;
	case MESSAGE_RETURN_SITE:
		trigger_add_return_site(reader->tracker->trigger, message->ids.pid,
					((const struct site_message *)body)->return_address);
		break;
	case MESSAGE_PROBE_COST:
		trigger_take_cost_report(reader->tracker->trigger, message);
		break;
	}
	return false;
}

void message_reader_take(struct message_reader *reader, const struct message *message)
{
	reader->hits += message->kind == MESSAGE_TRIGGER;
	if (take(reader, message))
		reader->written++;
	else
		reader->not_recorded++;
}

void message_reader_stop(struct message_reader *reader, uint64_t time_ns)
{
	for (size_t cpu = 0; cpu < reader->on_cpu.count; cpu++) {
		const struct switch_message last = {
			.head = { MESSAGE_SWITCH, (uint16_t)cpu, sizeof(last), time_ns,
				  reader->on_cpu.items[cpu] },
			.state = LEAVE_PREEMPTED,
		};

		if (last.head.ids.tid)
			take_switch(reader, &last);
	}
	reader->run_begin_ns = NOT_RUNNING;
}

void message_reader_free(struct message_reader *reader)
{
	kernel_symbols_free(&reader->kernel_symbols);
	blame_reader_free(&reader->blame);
	array_free(&reader->on_cpu);
}
