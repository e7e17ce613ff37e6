// SPDX-License-Identifier: BSD-2-Clause
/*
 * Copies each process's /tmp/perf-PID.map and jit-PID.dump into the recording. A compiler may
 * create its file late and append to it until it exits. So the file is opened as soon as it
 * appears, and copied as late as possible. Only the decoder parses it, which needs no privileges.
 */
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/file.h"
#include "common/jit/compilers.h"
#include "common/log.h"
#include "loader/host/proc.h"
#include "loader/runtimes/runtime.h"

/* A process that has a known compiler, or code outside any ELF file. */
struct jit_process {
	uint32_t pid; /* as the recorder sees it, which names the copies */
	uint32_t inner_pid; /* as the process sees it, which names the originals */
	uint32_t uid; /* who must own the map */
	int map_fd, dump_fd; /* -1 until the file appears */
	const struct jit_compiler *compiler; /* NULL if unknown */
	bool ran_jit_code; /* a stack has shown that */
	UT_hash_handle hh;
};

struct jit_state {
	const struct runtime_host *host;
	struct jit_process *processes; /* by pid */
	ARRAY(const struct jit_compiler *) advised; /* those that the user has been told about */
};

static void *create(const struct runtime_host *host)
{
	struct jit_state *state = memory_new(struct jit_state);

	state->host = host;
	return state;
}

static void free_process(struct jit_process *process)
{
	file_close(&process->map_fd);
	file_close(&process->dump_fd);
	free(process);
}

static void destroy(void *context)
{
	struct jit_state *state = context;

	hash_free(state->processes, free_process);
	array_free(&state->advised);
	free(state);
}

static struct jit_process *find(const struct jit_state *state, uint32_t pid)
{
	struct jit_process *process;

	HASH_FIND_INT(state->processes, &pid, process);
	return process;
}

static struct jit_process *find_or_add(struct jit_state *state, uint32_t pid)
{
	struct jit_process *process = find(state, pid);
	struct proc_status status;

	if (process)
		return process;
	if (proc_read_status(pid, &status))
		status.inner_tid = (pid_t)pid;
	process = memory_new(struct jit_process);
	*process = (struct jit_process){ pid, status.inner_tid, status.file_uid, .map_fd = -1,
					 .dump_fd = -1 };
	HASH_ADD_INT(state->processes, pid, process);
	return process;
}

static void open_dump(const struct jit_state *state, struct jit_process *process,
		      const struct mapped_file *mapped)
{
	const struct live_process *live = task_table_find(state->host->tasks, mapped->pid);
	int fd = mapped_file_open(mapped, live ? live->parent_pid : 0);

	if (fd < 0)
		return;
	file_close(&process->dump_fd);
	process->dump_fd = fd;
}

static void note_mapping(void *state, const struct mapped_file *mapped,
			 struct cached_binary *binary)
{
	const struct jit_compiler *compiler = NULL;
	struct jit_process *process;

	if (binary) {
		char *path = mapped_file_original_path(mapped->path);

		compiler = jit_compiler_of_file(path);
		free(path);
	}
	if (binary ? !compiler : !strncmp(mapped->path, "[uprobes", strlen("[uprobes")))
		return;
	process = find_or_add(state, mapped->pid);
	process->compiler = compiler ?: process->compiler;
	/* A child has its parent's dump mapped too, which tells nothing of its own code. */
	if (!binary && jit_dump_pid(mapped->path) == process->inner_pid)
		open_dump(state, process, mapped);
}

static void note_stack(void *context, const struct runtime_stack *stack)
{
	const struct jit_state *state = context;
	struct jit_process *process = find(state, stack->message->head.ids.pid);
	const struct live_process *live;

	if (!process || !process->compiler || process->ran_jit_code || process->map_fd >= 0 ||
	    process->dump_fd >= 0)
		return;
	live = task_table_find(state->host->tasks, process->pid);
	for (size_t i = 0; live && i < stack->sample->frame_count && !process->ran_jit_code; i++) {
		const struct record_mapping *mapping =
			live_process_mapping(live, stack->sample->frames[i]);

		process->ran_jit_code = mapping && !mapping->module_id &&
					jit_compiler_may_own(process->compiler, mapping->path);
	}
}

/*
 * Opens the map in the /tmp that process `root_of_pid` sees, unless it is open and has not been
 * removed. Anyone may write to /tmp, so the file must belong to the process's own user.
 */
static void open_map(struct jit_process *process, uint32_t root_of_pid)
{
	struct stat status;
	char path[32];
	int fd;

	if (process->map_fd >= 0 && !fstat(process->map_fd, &status) && status.st_nlink)
		return;
	snprintf(path, sizeof(path), "/tmp/" RECORDING_PERF_MAP, process->inner_pid);
	fd = mapped_file_open_in_root(root_of_pid, path);
	if (fd >= 0 && !fstat(fd, &status) && status.st_uid == process->uid) {
		file_close(&process->map_fd);
		process->map_fd = fd;
	} else {
		file_close(&fd);
	}
}

/* A container's /tmp can be reached only through a process that is still alive. */
static void open_new_maps(void *context)
{
	const struct jit_state *state = context;

	for (struct jit_process *process = state->processes; process; process = process->hh.next)
		open_map(process, process->pid);
}

/* Once for each compiler. Until the files are due, a process may yet write one, as at its exit. */
static void advise(struct jit_state *state, const struct jit_process *process)
{
	char *advice;

	array_for_each(compiler, &state->advised)
		if (*compiler == process->compiler)
			return;
	array_push(&state->advised, process->compiler);
	advice = jit_compiler_advice(process->compiler, process->pid);
	log_info("the JIT code of process %u (%s) has no names; %s", process->pid,
		 process->compiler->name, advice);
	free(advice);
}

static void save_file(const struct runtime_host *host, enum image_use_kind kind, const char *name,
		      int fd)
{
	if (fd >= 0)
		host->use_image(host->context, &(struct image_use){ kind, name, fd, 0 });
}

/* Has the files saved as they are now. A map has no times, so each snapshot needs its own. */
static void save(struct jit_state *state, const struct jit_process *process, bool has_exited)
{
	char name[32];

	snprintf(name, sizeof(name), RECORDING_PERF_MAP, process->pid);
	save_file(state->host, IMAGE_REPLACED, name, process->map_fd);
	snprintf(name, sizeof(name), RECORDING_JIT_DUMP, process->pid);
	save_file(state->host, has_exited ? IMAGE_GROWN : IMAGE_GROWING, name, process->dump_fd);
	if (process->ran_jit_code && process->map_fd < 0 && process->dump_fd < 0)
		advise(state, process);
}

static void save_all(void *context)
{
	struct jit_state *state = context;

	open_new_maps(state);
	for (struct jit_process *process = state->processes; process; process = process->hh.next)
		save(state, process, false);
}

static void note_exit(void *context, const struct record *record)
{
	struct jit_state *state = context;
	struct jit_process *process =
		record->kind == RECORD_EXIT && record->task.last ? find(state, record->pid) : NULL;

	if (!process)
		return;
	/* The process's root is gone with it. If it had our pids, it probably used our /tmp. */
	if (process->inner_pid == process->pid)
		open_map(process, (uint32_t)getpid());
	save(state, process, true);
	HASH_DEL(state->processes, process);
	free_process(process);
}

const struct runtime jit_runtime = { .create = create,
				     .destroy = destroy,
				     .mapped = note_mapping,
				     .follow = note_exit,
				     .amend_stack = note_stack,
				     .tidy = open_new_maps,
				     .close_recording = save_all };
