// SPDX-License-Identifier: BSD-2-Clause
/* Finds the stack that each message is about, and moves threads between stacks. */
#include "loader/calls/open_calls.h"

/*
 * A coroutine's stack is known by the block of this size in which it was last used, or by one next
 * to that. Stacks may lie side by side, so the size is a compromise between small ones and large
 * frames.
 */
#define COROUTINE_BLOCK_BYTES 8192

struct timed_thread {
	uint32_t tid;
	struct open_calls own;
	struct open_calls *current; /* NULL if no stack has this thread's tid */
	UT_hash_handle hh;
};

struct timed_process {
	uint32_t pid;
	struct timed_thread *threads; /* by tid */
	struct open_calls *others; /* of coroutines and fibers that have open calls, by key */
	uint64_t losses; /* how often a thread has lost messages */
	UT_hash_handle hh;
};

#define hash_for_each(item, table) \
	for (__typeof__(*(table)) *(item) = (table); (item); (item) = (item)->hh.next)

static struct timed_process *find_process(const struct call_stacks *stacks, uint32_t pid)
{
	struct timed_process *process;

	HASH_FIND_INT(stacks->processes, &pid, process);
	return process;
}

static struct timed_thread *find_thread(const struct timed_process *process, uint32_t tid)
{
	struct timed_thread *thread = NULL;

	if (process)
		HASH_FIND_INT(process->threads, &tid, thread);
	return thread;
}

static struct timed_process *need_process(struct call_stacks *stacks, uint32_t pid)
{
	struct timed_process *process = find_process(stacks, pid);

	if (!process) {
		process = memory_new(struct timed_process);
		process->pid = pid;
		HASH_ADD_INT(stacks->processes, pid, process);
	}
	return process;
}

static struct timed_thread *need_thread(struct timed_process *process, uint32_t tid)
{
	struct timed_thread *thread = find_thread(process, tid);

	if (!thread) {
		thread = memory_new(struct timed_thread);
		thread->tid = tid;
		thread->own = (struct open_calls){ .pid = process->pid, .is_own = true };
		HASH_ADD_INT(process->threads, tid, thread);
	}
	return thread;
}

static struct open_calls *find_other(const struct timed_process *process, uint64_t key)
{
	struct open_calls *stack;

	HASH_FIND(hh, process->others, &key, sizeof(key), stack);
	return stack;
}

/* A fiber's key is even, since it is an address, and a block's is odd. */
static struct open_calls *need_other(struct timed_process *process,
				     const struct call_message *message)
{
	uint64_t key = message->fiber ?: message->slot / COROUTINE_BLOCK_BYTES * 2 + 1;
	struct open_calls *stack = find_other(process, key);

	if (stack)
		return stack;
	if (!message->fiber)
		stack = find_other(process, key + 2) ?: find_other(process, key - 2);
	if (stack) {
		HASH_DEL(process->others, stack);
	} else {
		stack = memory_new(struct open_calls);
		stack->pid = process->pid;
		stack->fiber = message->fiber;
	}
	stack->key = key;
	HASH_ADD(hh, process->others, key, sizeof(key), stack);
	return stack;
}

static void free_other(struct open_calls *stack)
{
	array_free(&stack->calls);
	free(stack);
}

static void free_thread(struct timed_thread *thread)
{
	array_free(&thread->own.calls);
	free(thread);
}

/* Cuts the calls of the thread's stack, as open_calls_put() does. Accepts NULL. */
static void leave_stack(struct call_stacks *stacks, struct timed_thread *thread, uint64_t until_ns)
{
	if (!thread || !thread->current)
		return;
	open_calls_put(thread->current, until_ns, &stacks->sink);
	thread->current->tid = 0;
	thread->current = NULL;
}

void call_stacks_take(struct call_stacks *stacks, const struct call_message *message,
		      struct call_exits exits)
{
	struct timed_process *process = need_process(stacks, message->head.ids.pid);
	struct timed_thread *thread = need_thread(process, message->head.ids.tid);
	struct open_calls *stack =
		message->is_on_own_stack ? &thread->own : need_other(process, message);
	bool is_stale;

	/* An exit could pass for that of an earlier call, whose own was lost. */
	process->losses += message->follows_loss;
	is_stale = stack->is_own ? message->follows_loss : stack->losses != process->losses;
	stack->losses = process->losses;
	if (message->follows_loss && !stack->is_own) {
		leave_stack(stacks, thread, 0);
		thread->own.calls.count = 0;
	}
	if (stack != thread->current || is_stale) {
		leave_stack(stacks, thread, 0);
		leave_stack(stacks, find_thread(process, stack->tid), 0);
		if (is_stale)
			stack->calls.count = 0;
		open_calls_resume(stack, thread->tid, call_moment_of(message));
		thread->current = stack;
	}
	open_calls_take(stack, stacks, message, exits);
	if (!stack->is_own && !stack->calls.count && !stack->part_slot) {
		thread->current = NULL;
		HASH_DEL(process->others, stack);
		free_other(stack);
	}
}

static void free_process(struct timed_process *process)
{
	hash_free(process->threads, free_thread);
	hash_free(process->others, free_other);
	free(process);
}

static void end_process(struct call_stacks *stacks, struct timed_process *process, uint64_t time_ns)
{
	hash_for_each(thread, process->threads)
		leave_stack(stacks, thread, time_ns);
	HASH_DEL(stacks->processes, process);
	free_process(process);
}

/* A forked child is inside the calls that its parent was. */
static void inherit(struct call_stacks *stacks, const struct record *birth)
{
	const struct timed_thread *parent =
		find_thread(find_process(stacks, birth->task.parent_pid), birth->task.parent_tid);
	struct timed_thread *child;

	if (!parent || parent->current != &parent->own || !parent->own.calls.count)
		return;
	child = need_thread(need_process(stacks, birth->pid), birth->tid);
	array_append(&child->own.calls, parent->own.calls.items, parent->own.calls.count);
	array_for_each(call, &child->own.calls)
		call->called_ns = 0;
	open_calls_resume(&child->own, child->tid,
			  (struct call_moment){ .time_ns = birth->time_ns, .cpu = birth->cpu });
	child->current = &child->own;
}

void call_stacks_follow(struct call_stacks *stacks, const struct record *record)
{
	struct timed_process *process = find_process(stacks, record->pid);
	struct timed_thread *thread = find_thread(process, record->tid);
	bool is_birth = record->kind == RECORD_FORK && record->pid == record->tid;
	bool is_exit = record->kind == RECORD_EXIT;

	if (record->kind == RECORD_SAMPLE) {
		/* A sample does not say which fiber it shows. */
		if (thread && thread->current && !thread->current->fiber)
			open_calls_look(thread->current, record);
	} else if (process && (is_birth || record->kind == RECORD_EXEC)) {
		end_process(stacks, process, 0);
	} else if (process && record->kind == RECORD_COMM && record->task.exec) {
		/* The calls must end while their code is still mapped. */
		end_process(stacks, process, record->time_ns - 1);
	} else if (process && is_exit && record->task.last) {
		end_process(stacks, process, record->time_ns);
	} else if (thread && is_exit) {
		leave_stack(stacks, thread, record->time_ns);
		HASH_DEL(process->threads, thread);
		free_thread(thread);
	}
	if (is_birth)
		inherit(stacks, record);
}

void call_stacks_drop(struct call_stacks *stacks, uint16_t id)
{
	hash_for_each(process, stacks->processes) {
		hash_for_each(thread, process->threads)
			open_calls_drop(&thread->own, id, &stacks->sink);
		hash_for_each(stack, process->others)
			open_calls_drop(stack, id, &stacks->sink);
	}
}

void call_stacks_peek(const struct call_stacks *stacks, uint64_t time_ns,
		      const struct call_sink *sink)
{
	hash_for_each(process, stacks->processes)
		hash_for_each(thread, process->threads)
			if (thread->current)
				open_calls_put(thread->current, time_ns, sink);
}

void call_stacks_split(struct call_stacks *stacks, uint64_t time_ns)
{
	call_stacks_peek(stacks, time_ns, &stacks->sink);
	hash_for_each(process, stacks->processes)
		hash_for_each(thread, process->threads) {
			struct open_calls *stack = thread->current;
			struct call_moment moment;

			if (!stack || !stack->calls.count)
				continue;
			moment = stack->calls.items[stack->calls.count - 1].seen;
			moment.time_ns = time_ns;
			open_calls_resume(stack, thread->tid, moment);
		}
}

void call_stacks_clear(struct call_stacks *stacks, uint64_t time_ns)
{
	call_stacks_peek(stacks, time_ns, &stacks->sink);
	hash_free(stacks->processes, free_process);
}
