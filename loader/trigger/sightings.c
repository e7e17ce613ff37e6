// SPDX-License-Identifier: BSD-2-Clause
/* Keeps, for each process, the function's return sites and its threads' sightings. */
#include "loader/trigger/sightings.h"

#include "common/arch/architecture.h"
#include "common/memory.h"

/* Code that a JIT compiler makes can call from ever new places. */
#define MAX_SITES 16384

struct return_site {
	uint64_t address;
	UT_hash_handle hh;
};

struct sighted_process {
	uint32_t pid;
	struct return_site *sites; /* by address */
	struct thread_sightings *threads; /* by tid */
	UT_hash_handle hh;
};

static struct sighted_process *find_process(const struct sightings *sightings, uint32_t pid)
{
	struct sighted_process *process;

	HASH_FIND_INT(sightings->processes, &pid, process);
	return process;
}

static struct thread_sightings *find_thread(const struct sighted_process *process, uint32_t tid)
{
	struct thread_sightings *thread;

	HASH_FIND_INT(process->threads, &tid, thread);
	return thread;
}

static bool has_site(const struct sighted_process *process, uint64_t address)
{
	const struct return_site *site;

	HASH_FIND(hh, process->sites, &address, sizeof(address), site);
	return site;
}

void sightings_add_site(struct sightings *sightings, uint32_t pid, uint64_t address)
{
	struct sighted_process *process = find_process(sightings, pid);
	struct return_site *site;

	if (!process) {
		process = memory_new(struct sighted_process);
		process->pid = pid;
		HASH_ADD_INT(sightings->processes, pid, process);
	}
	if (has_site(process, address) || HASH_COUNT(process->sites) == MAX_SITES)
		return;
	site = memory_new(struct return_site);
	site->address = address;
	HASH_ADD(hh, process->sites, address, sizeof(address), site);
}

bool sample_shows_all_calls(const struct record_sample *sample)
{
	return sample->end == STACK_WHOLE && sample->frame_count &&
	       !address_is_kernel(sample->frames[sample->frame_count - 1]);
}

static void note_stack(struct sighted_process *process, const struct record *record)
{
	struct thread_sightings *thread = find_thread(process, record->tid);
	bool is_inside = false;

	if (!thread) {
		thread = memory_new(struct thread_sightings);
		thread->tid = record->tid;
		HASH_ADD_INT(process->threads, tid, thread);
	}
	for (uint32_t i = 0; i < record->sample.frame_count && !is_inside; i++)
		is_inside = has_site(process, record->sample.frames[i]);
	if (is_inside) {
		thread->inside_ns = record->time_ns;
		thread->left_ns = thread->outside_ns = 0;
	} else if (sample_shows_all_calls(&record->sample)) {
		thread->left_ns = thread->left_ns ?: record->time_ns;
		thread->outside_ns = record->time_ns;
	}
}

static void free_process(struct sighted_process *process)
{
	hash_free(process->sites, free);
	hash_free(process->threads, free);
	free(process);
}

void sightings_follow(struct sightings *sightings, const struct record *record)
{
	bool is_exit = record->kind == RECORD_EXIT;
	bool is_birth = record->kind == RECORD_FORK && record->pid == record->tid;
	struct sighted_process *process = find_process(sightings, record->pid);
	struct thread_sightings *thread;

	if (!process)
		return;
	if (record->kind == RECORD_SAMPLE) {
		note_stack(process, record);
	} else if (is_birth || record->kind == RECORD_EXEC || (is_exit && record->task.last)) {
		HASH_DEL(sightings->processes, process);
		free_process(process);
	} else if (is_exit && (thread = find_thread(process, record->tid))) {
		HASH_DEL(process->threads, thread);
		free(thread);
	}
}

struct thread_sightings *sightings_of(const struct sightings *sightings, uint32_t pid, uint32_t tid,
				      uint64_t return_address)
{
	const struct sighted_process *process = find_process(sightings, pid);

	return process && has_site(process, return_address) ? find_thread(process, tid) : NULL;
}

void sightings_clear(struct sightings *sightings)
{
	hash_free(sightings->processes, free_process);
}
