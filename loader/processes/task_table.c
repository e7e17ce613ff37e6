// SPDX-License-Identifier: BSD-2-Clause
/*
 * Follows the kernel's rules: a forked process starts with its parent's mappings, an exec drops
 * them, and a new mapping replaces whatever it overlaps. No record tells of munmap, so a mapping
 * stays until another covers it.
 */
#include "loader/processes/task_table.h"

#include <stdio.h>
#include <string.h>

struct live_process *task_table_find(const struct task_table *table, uint32_t pid)
{
	struct live_process *process;

	HASH_FIND_INT(table->processes, &pid, process);
	return process;
}

struct live_thread *live_process_thread(const struct live_process *process, uint32_t tid)
{
	struct live_thread *thread = NULL;

	if (process)
		HASH_FIND_INT(process->threads, &tid, thread);
	return thread;
}

const struct record_mapping *live_process_mapping(const struct live_process *process,
						  uint64_t address)
{
	return live_mappings_find(process->mappings, address);
}

static void clear_mappings(struct live_process *process)
{
	live_mappings_release(process->mappings);
	process->mappings = live_mappings_new();
}

static void set_command_line(struct live_process *process, const char *text)
{
	free(process->command_line);
	process->command_line = text ? memory_string(text) : NULL;
}

static void remove_thread(struct live_process *process, struct live_thread *thread)
{
	if (thread)
		HASH_DEL(process->threads, thread);
	free(thread);
}

static void free_process(struct live_process *process)
{
	hash_free(process->threads, free);
	live_mappings_release(process->mappings);
	free(process->command_line);
	free(process);
}

static void remove_process(struct task_table *table, struct live_process *process)
{
	HASH_DEL(table->processes, process);
	free_process(process);
}

static struct live_process *add_process(struct task_table *table, const struct record *record)
{
	struct live_process *process = memory_new(struct live_process);
	const struct live_process *parent = task_table_find(table, record->task.parent_pid);

	process->pid = record->pid;
	process->parent_pid = record->task.parent_pid;
	if (record->kind == RECORD_FORK && parent) {
		process->mappings = live_mappings_share(parent->mappings);
		set_command_line(process, parent->command_line);
	} else {
		process->mappings = live_mappings_new();
	}
	table->arrivals++;
	HASH_ADD_INT(table->processes, pid, process);
	return process;
}

/* Adds the record's thread if it is new, and takes its name and the CR3 from the record. */
static struct live_thread *name_thread(struct live_process *process, const struct record *record)
{
	struct live_thread *thread = live_process_thread(process, record->tid);

	if (!thread) {
		thread = memory_new(struct live_thread);
		thread->tid = record->tid;
		HASH_ADD_INT(process->threads, tid, thread);
	}
	snprintf(thread->comm, sizeof(thread->comm), "%s",
		 record->task.comm ? record->task.comm : "");
	if (record->task.cr3)
		process->cr3 = record->task.cr3;
	return thread;
}

/* For a TASK or FORK record. `process` is the table's entry for that pid, or NULL. */
static void add_task(struct task_table *table, struct live_process *process,
		     const struct record *record)
{
	struct live_thread *thread;

	if (process && record->kind == RECORD_FORK && record->pid == record->tid) {
		remove_process(table, process); /* the pid is reused, and an EXIT was lost */
		process = NULL;
	}
	thread = name_thread(process ? process : add_process(table, record), record);
	thread->start_ns = record->task.start_ns;
	thread->listed_ns = record->time_ns;
}

/* A new kind of record that tells of processes belongs in both functions below. */
_Static_assert(RECORD_KIND_COUNT == 34, "does the new kind of record change a task table?");

bool task_table_follows(enum record_kind kind)
{
	return kind == RECORD_TASK || kind == RECORD_FORK || kind == RECORD_EXEC ||
	       kind == RECORD_EXIT || kind == RECORD_COMM || kind == RECORD_MAPPING ||
	       kind == RECORD_PAUSE || kind == RECORD_RESUME || kind == RECORD_COMMAND_LINE;
}

void task_table_apply(struct task_table *table, const struct record *record)
{
	struct live_process *process;

	if (!task_table_follows(record->kind))
		return;
	process = task_table_find(table, record->pid);
	if (record->kind == RECORD_FORK || (record->kind == RECORD_TASK && !record->task.bystander))
		add_task(table, process, record);
	if (!process)
		return;

	switch (record->kind) {
	case RECORD_EXEC:
		/* A thread that execs takes over the leader's tid. */
		if (record->task.old_tid != record->tid)
			remove_thread(process, live_process_thread(process, record->task.old_tid));
		name_thread(process, record);
		set_command_line(process, NULL);
		break;
	case RECORD_COMMAND_LINE:
		set_command_line(process, record->command_line.text);
		break;
	case RECORD_COMM:
		/* This record precedes the new program's mappings, whereas EXEC follows them. */
		if (record->task.exec)
			clear_mappings(process);
		name_thread(process, record);
		break;
	case RECORD_EXIT:
		if (record->task.last)
			remove_process(table, process);
		else
			remove_thread(process, live_process_thread(process, record->tid));
		break;
	case RECORD_MAPPING:
		live_mappings_put(&process->mappings, &record->mapping);
		break;
	case RECORD_PAUSE:
	case RECORD_RESUME:
		process->paused = record->kind == RECORD_PAUSE;
		break;
	default:
		break;
	}
}

static void replay_process(const struct live_process *process, uint64_t time_ns,
			   const struct record_sink *sink)
{
	struct record record = { .kind = RECORD_TASK, .time_ns = time_ns, .pid = process->pid };

	for (const struct live_thread *thread = process->threads; thread;
	     thread = thread->hh.next) {
		record.tid = thread->tid;
		record.task = (struct record_task){
			.comm = thread->comm,
			.cr3 = process->cr3,
			.start_ns = thread->start_ns,
			.parent_pid = process->parent_pid,
		};
		record_sink_put(sink, &record);
	}
	record.tid = process->pid;
	record.kind = RECORD_MAPPING;
	live_mappings_for_each(mapping, process->mappings) {
		record.mapping = mapping->record;
		record_sink_put(sink, &record);
	}
	record.kind = RECORD_COMMAND_LINE;
	record.command_line.text = process->command_line;
	if (process->command_line)
		record_sink_put(sink, &record);
	record.kind = RECORD_PAUSE;
	if (process->paused)
		record_sink_put(sink, &record);
}

void task_table_replay(const struct task_table *table, uint64_t time_ns,
		       const struct record_sink *sink)
{
	for (const struct live_process *process = table->processes; process;
	     process = process->hh.next)
		replay_process(process, time_ns, sink);
}

void task_table_clear(struct task_table *table)
{
	hash_free(table->processes, free_process);
}
