// SPDX-License-Identifier: BSD-2-Clause
/* Each breakpoint of each thread is a perf event, at which a BPF program runs. */
#include "loader/probes/breakpoints.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/hw_breakpoint.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>
#include <uthash.h>

#include "loader/host/perf_event.h"
#include "loader/host/proc.h"
#include "loader/probes/hit_cost.h"

/* The events that were opened on one process. Those of its descendants end with them. */
struct event_set {
	ARRAY(struct bpf_link *) links;
	ARRAY(int) fds; /* of their events, which the links own */
	uint64_t entry; /* the address of the last breakpoint, by which a set is known again */
	size_t users;
};

struct watched_process {
	uint32_t pid;
	struct event_set *events;
	UT_hash_handle hh;
};

bool breakpoints_suffice(const struct function_points *points)
{
	array_for_each(point, points)
		if (point->point != PROBE_ENTRY && point->point != PROBE_RETURN)
			return false;
	return points->count <= MAX_BREAKPOINTS;
}

static void free_events(struct event_set *events)
{
	array_for_each(link, &events->links)
		bpf_link__destroy(*link);
	array_free(&events->links);
	array_free(&events->fds);
	free(events);
}

static void free_process(struct watched_process *process)
{
	if (!--process->events->users)
		free_events(process->events);
	free(process);
}

void breakpoints_clear(struct breakpoints *breakpoints)
{
	hash_free(breakpoints->processes, free_process);
}

static struct watched_process *find(const struct breakpoints *breakpoints, uint32_t pid)
{
	struct watched_process *process;

	HASH_FIND_INT(breakpoints->processes, &pid, process);
	return process;
}

/* Notes that `pid` has `events`, which may be NULL, in place of any others. */
static void assign(struct breakpoints *breakpoints, uint32_t pid, struct event_set *events)
{
	struct watched_process *process = find(breakpoints, pid);

	if (events)
		events->users++;
	if (process) {
		HASH_DEL(breakpoints->processes, process);
		free_process(process);
	}
	if (!events)
		return;
	process = memory_new(struct watched_process);
	process->pid = pid;
	process->events = events;
	HASH_ADD_INT(breakpoints->processes, pid, process);
}

static int watch(struct programs *programs, struct event_set *events, uint32_t tid,
		 enum probe_point point, uint64_t address)
{
	const struct perf_event_attr attr = { .type = PERF_TYPE_BREAKPOINT,
					      .bp_type = HW_BREAKPOINT_X,
					      .bp_addr = address,
					      .bp_len = sizeof(long),
					      .sample_period = 1,
					      .inherit = 1,
					      .exclude_kernel = 1 };
	int fd = perf_open(&attr, (int)tid, -1, 0), error;
	struct bpf_link *link;

	if (fd < 0)
		return fd == -ESRCH ? 0 : fd;
	link = programs_attach_breakpoint(programs, point, fd);
	error = link ? 0 : -errno;
	if (!link) {
		close(fd);
		return error;
	}
	array_push(&events->links, link);
	array_push(&events->fds, fd);
	return 0;
}

/* A breakpoint outlasts an exec, so BPF must be able to tell the function from other code. */
static void describe_entries(struct programs *programs, const struct binary *binary,
			     const struct function_points *points)
{
	for (size_t i = 0; i < MAX_BREAKPOINTS; i++) {
		const struct function_point *point = &points->items[MIN(i, points->count - 1)];
		size_t available;
		const uint8_t *bytes = binary_bytes_at(binary, point->address, &available);
		uint64_t code = 0;

		if (bytes)
			memcpy(&code, bytes, MIN(available, sizeof(code)));
		programs_state(programs)->breakpoint_code[i] = code;
	}
}

bool breakpoints_has(const struct breakpoints *breakpoints, uint32_t pid,
		     const struct function_points *points, uint64_t bias)
{
	const struct watched_process *process = find(breakpoints, pid);

	return process && process->events->entry == points->items[points->count - 1].address + bias;
}

int breakpoints_add(struct breakpoints *breakpoints, uint32_t pid, const struct binary *binary,
		    uint64_t bias, const struct function_points *points)
{
	struct id_list threads = { 0 };
	struct event_set *events;
	size_t count;
	int error;

	if (breakpoints_has(breakpoints, pid, points, bias))
		return -EEXIST;
	hit_cost_measure_breakpoint(breakpoints->programs);
	describe_entries(breakpoints->programs, binary, points);
	events = memory_new(struct event_set);
	events->entry = points->items[points->count - 1].address + bias;
	error = proc_threads(pid, &threads);
	count = threads.count;
	for (size_t i = 0; i < count; i++)
		array_for_each(point, points)
			error = error ?:
					watch(breakpoints->programs, events, threads.items[i],
					      point->point, point->address + bias);
	if (error) {
		free_events(events);
	} else {
		assign(breakpoints, pid, events);
		breakpoints->late += !proc_threads(pid, &threads) && threads.count > count;
	}
	id_list_free(&threads);
	return error;
}

void breakpoints_suspend(struct breakpoints *breakpoints, bool is_suspended)
{
	for (const struct watched_process *each = breakpoints->processes; each;
	     each = each->hh.next)
		array_for_each(fd, &each->events->fds)
			ioctl(*fd, is_suspended ? PERF_EVENT_IOC_DISABLE : PERF_EVENT_IOC_ENABLE,
			      0);
}

void breakpoints_follow(struct breakpoints *breakpoints, const struct record *record)
{
	if (record->kind == RECORD_FORK && record->pid == record->tid) {
		const struct watched_process *parent = find(breakpoints, record->task.parent_pid);

		assign(breakpoints, record->pid, parent ? parent->events : NULL);
	} else if (record->kind == RECORD_EXIT && record->task.last) {
		assign(breakpoints, record->pid, NULL);
	}
}
