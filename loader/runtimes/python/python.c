// SPDX-License-Identifier: BSD-2-Clause
/*
 * CPython as a runtime. It finds the processes that map an interpreter, tells bpf/python.bpf.c
 * where their structs lie, and turns what that adds to their stacks into mixed stacks.
 */
#include <bpf/bpf.h>
#include <uthash.h>

#include "common/log.h"
#include "loader/bpf/named_maps.h"
#include "loader/runtimes/python/mixed_stack.h"
#include "loader/runtimes/python/thread_name.h"

#define MAX_NAME_TRIES 8 /* a Thread learns its id only a moment after it starts */

/* A binary that has some of CPython's symbols. */
struct known_build {
	char image_name[sizeof(((struct cached_binary *)0)->image_name)];
	struct python_build build;
	bool was_reported;
	UT_hash_handle hh;
};

struct python_thread {
	uint32_t tid;
	uint64_t self; /* as pthread_self() gives it */
	unsigned int name_tries;
	char name[PYTHON_THREAD_NAME_BYTES]; /* "" until it is found */
	UT_hash_handle hh, by_self;
};

/* What a process has of those binaries. A child inherits it. */
struct loaded_python {
	uint64_t runtime, code_type; /* 0 until a binary defines them */
	const struct python_build *build; /* NULL until an interpreter that we can read is mapped */
	uint64_t bias;
	bool is_embedded;
};

struct followed_process {
	uint32_t pid;
	struct loaded_python loaded;
	struct python_thread *threads, *threads_by_self; /* those that have had a stack */
	UT_hash_handle hh;
};

struct python {
	const struct runtime_host *host;
	int map_fd; /* of iptbpf_pythons, or -1 if BPF takes no Python frames */
	bool was_full;
	struct known_build *builds;
	struct followed_process *processes;
	struct frame_table frames;
	struct record_mixed_stack mixed; /* of the latest sample */
};

static void *create(const struct runtime_host *host)
{
	struct python *python = memory_new(struct python);

	python->host = host;
	python->frames.records = host->records;
	python->map_fd = programs_have(host->programs, FEATURE_INTERPRETERS) ?
				 programs_map_fd(host->programs, "iptbpf_pythons") :
				 -1;
	return python;
}

static void free_process(struct followed_process *process)
{
	HASH_CLEAR(by_self, process->threads_by_self);
	hash_free(process->threads, free);
	free(process);
}

static void destroy(void *state)
{
	struct python *python = state;

	hash_free(python->processes, free_process);
	hash_free(python->builds, free);
	frame_table_free(&python->frames);
	free(python);
}

static struct followed_process *find_process(const struct python *python, uint32_t pid)
{
	struct followed_process *process;

	HASH_FIND_INT(python->processes, &pid, process);
	return process;
}

static struct followed_process *add_process(struct python *python, uint32_t pid)
{
	struct followed_process *process = find_process(python, pid);

	if (!process) {
		process = memory_new(struct followed_process);
		process->pid = pid;
		HASH_ADD_INT(python->processes, pid, process);
	}
	return process;
}

static void forget_process(struct python *python, uint32_t pid)
{
	struct followed_process *process = find_process(python, pid);

	if (!process)
		return;
	bpf_map_delete_elem(python->map_fd, &pid);
	HASH_DEL(python->processes, process);
	free_process(process);
}

static void tell_bpf(struct python *python, const struct followed_process *process)
{
	const struct loaded_python *loaded = &process->loaded;
	struct python_process entry = { .runtime = loaded->runtime,
					.code_type = loaded->code_type };

	if (!loaded->build)
		return;
	entry.layout = loaded->build->version.layout;
	programs_state(python->host->programs)->has_interpreters = true;
	if (bpf_map_update_elem(python->map_fd, &process->pid, &entry, BPF_ANY) &&
	    !python->was_full) {
		python->was_full = true;
		log_notice(
			"more than %d processes run Python, so the rest show native frames; record fewer",
			PYTHON_MAX_PROCESSES);
	}
}

/* NULL unless the binary has some of CPython's symbols. */
static struct known_build *find_build(struct python *python, const struct cached_binary *binary)
{
	struct known_build *known;
	struct python_build build;

	HASH_FIND_STR(python->builds, binary->image_name, known);
	if (known)
		return known;
	build = python_build_of(binary->binary);
	if (!build.runtime && !build.code_type)
		return NULL;
	known = memory_new(struct known_build);
	memcpy(known->image_name, binary->image_name, sizeof(known->image_name));
	known->build = build;
	HASH_ADD_STR(python->builds, image_name, known);
	return known;
}

/* Finds by how much the process's addresses exceed the file's, if `mapped` holds its code. */
static bool find_bias(const struct mapped_file *mapped, const struct binary *binary, uint64_t *bias)
{
	size_t count;
	const struct segment *segment = binary_segments(binary, &count);

	for (; count; count--, segment++)
		if (segment->executable && mapped->file_offset < segment->offset + segment->size &&
		    segment->offset < mapped->file_offset + mapped->size) {
			*bias = mapped->start - mapped->file_offset + segment->offset -
				segment->address;
			return true;
		}
	return false;
}

static void take_mapping(void *state, const struct mapped_file *mapped,
			 struct cached_binary *binary)
{
	struct python *python = state;
	struct known_build *known;
	struct followed_process *process;
	struct loaded_python *loaded;
	uint64_t bias;

	if (python->map_fd < 0 || !binary || binary->lacks_interpreter)
		return;
	known = find_build(python, binary);
	binary->lacks_interpreter = !known;
	if (!known || !find_bias(mapped, binary->binary, &bias))
		return;
	if (known->build.evaluator.begin && !known->build.version.minor) {
		if (!known->was_reported)
			log_notice(
				"process %u runs %s, so its stacks show only native frames; Python's own need a default build of 3.%d to 3.%d",
				mapped->pid, known->build.name, PYTHON_FIRST_MINOR,
				PYTHON_LAST_MINOR);
		known->was_reported = true;
		return;
	}
	process = add_process(python, mapped->pid);
	loaded = &process->loaded;
	/* A server that reloads its modules may map libpython anew, at another address. */
	if (loaded->build == &known->build && loaded->bias != bias)
		*loaded = (struct loaded_python){ 0 };
	if (loaded->build)
		return;
	/* As for the dynamic linker, the first definition counts: the program's, if it has one. */
	if (!loaded->runtime && known->build.runtime)
		loaded->runtime = known->build.runtime + bias;
	if (!loaded->code_type && known->build.code_type)
		loaded->code_type = known->build.code_type + bias;
	if (!known->build.version.minor)
		return;
	loaded->build = &known->build;
	loaded->bias = bias;
	loaded->is_embedded = !strstr(basename(mapped->path), "python");
	tell_bpf(python, process);
}

static struct python_thread *find_thread(const struct followed_process *process, uint32_t tid)
{
	struct python_thread *thread = NULL;

	if (process)
		HASH_FIND_INT(process->threads, &tid, thread);
	return thread;
}

static void forget_thread(struct followed_process *process, struct python_thread *thread)
{
	if (!thread)
		return;
	HASH_DELETE(by_self, process->threads_by_self, thread);
	HASH_DEL(process->threads, thread);
	free(thread);
}

static void follow(void *state, const struct record *record)
{
	struct python *python = state;
	struct followed_process *process = find_process(python, record->pid), *parent;
	struct python_thread *thread = find_thread(process, record->tid);

	if (record->kind == RECORD_FORK && record->pid == record->tid) {
		forget_process(python, record->pid);
		parent = find_process(python, record->task.parent_pid);
		if (!parent)
			return;
		process = add_process(python, record->pid);
		process->loaded = parent->loaded;
		tell_bpf(python, process);
	} else if ((record->kind == RECORD_COMM && record->task.exec) ||
		   (record->kind == RECORD_EXIT && record->task.last)) {
		forget_process(python, record->pid);
	} else if (record->kind == RECORD_EXIT || record->kind == RECORD_COMM) {
		forget_thread(process, thread);
	}
}

static struct python_thread *find_thread_by_self(const struct followed_process *process,
						 uint64_t self)
{
	struct python_thread *thread;

	HASH_FIND(by_self, process->threads_by_self, &self, sizeof(self), thread);
	return thread;
}

static struct python_thread *meet_thread(struct followed_process *process, uint32_t tid,
					 uint64_t self)
{
	struct python_thread *thread = find_thread(process, tid);

	if (!thread) {
		thread = memory_new(struct python_thread);
		thread->tid = tid;
		thread->self = self;
		HASH_ADD_INT(process->threads, tid, thread);
		HASH_ADD(by_self, process->threads_by_self, self, sizeof(self), thread);
	}
	return thread;
}

static void put_name(const struct python *python, uint32_t pid, const struct python_thread *thread,
		     uint64_t time_ns)
{
	record_sink_put(&python->host->records, &(struct record){ .kind = RECORD_COMM,
								  .pid = pid,
								  .tid = thread->tid,
								  .time_ns = time_ns,
								  .task.comm = thread->name });
}

/* A thread that has no name of its own in Linux gets Python's. */
static void name_thread(const struct python *python, const struct python_interpreter *interpreter,
			struct python_thread *thread, const struct sample_message *message)
{
	const struct live_process *process = interpreter->process;
	const struct live_thread *live = live_process_thread(process, thread->tid);
	const struct live_thread *leader = live_process_thread(process, process->pid);

	if (thread->name[0] || thread->name_tries == MAX_NAME_TRIES || !leader || live == leader ||
	    strcmp(live->comm, leader->comm) != 0)
		return;
	thread->name_tries++;
	if (python_thread_name(&interpreter->build->version, process->pid,
			       python_stack_of(message)->first_argument, thread->self,
			       thread->name))
		put_name(python, process->pid, thread, message->head.time_ns);
	else
		thread->name[0] = '\0';
}

/* Returns false if the process is gone, or no longer has the interpreter that BPF read. */
static bool find_interpreter(const struct python *python, const struct followed_process *process,
			     const struct python_stack *stack, struct python_interpreter *found)
{
	const struct loaded_python *loaded = &process->loaded;
	const struct record_mapping *mapping;

	*found = (struct python_interpreter){
		.build = loaded->build,
		.process = task_table_find(python->host->tasks, process->pid),
		.bias = loaded->bias,
		.is_embedded = loaded->is_embedded,
	};
	if (!found->build || !found->process || stack->code_type != loaded->code_type)
		return false;
	mapping = live_process_mapping(found->process, found->build->evaluator.begin + found->bias);
	found->file =
		mapping ? binary_cache_by_id(python->host->binaries, mapping->module_id) : NULL;
	return found->file;
}

static void amend_stack(void *state, const struct runtime_stack *stack)
{
	struct python *python = state;
	const struct task_ids ids = stack->message->head.ids;
	const struct python_stack *added = python_stack_of(stack->message);
	struct followed_process *process = added ? find_process(python, ids.pid) : NULL;
	struct python_interpreter interpreter;
	struct python_thread *thread, *holder;
	bool is_thread;

	if (!process || !find_interpreter(python, process, added, &interpreter) ||
	    !live_process_thread(interpreter.process, ids.tid))
		return;
	thread = meet_thread(process, ids.tid, added->thread);
	if (!python_mix_stack(&interpreter, stack, &python->frames, &python->mixed, &is_thread))
		return;
	holder = added->gil_holder ? find_thread_by_self(process, added->gil_holder) : NULL;
	python->mixed.holder_tid = holder && holder != thread ? holder->tid : 0;
	stack->sample->mixed = &python->mixed;
	if (is_thread)
		name_thread(python, &interpreter, thread, stack->message);
}

static const char *thread_name(void *state, uint32_t pid, uint32_t tid)
{
	const struct python_thread *thread = find_thread(find_process(state, pid), tid);

	return thread && thread->name[0] ? thread->name : NULL;
}

static void close_recording(void *state)
{
	frame_table_close_recording(&((struct python *)state)->frames);
}

const struct runtime python_runtime = {
	.create = create,
	.destroy = destroy,
	.mapped = take_mapping,
	.follow = follow,
	.amend_stack = amend_stack,
	.thread_name = thread_name,
	.close_recording = close_recording,
};
