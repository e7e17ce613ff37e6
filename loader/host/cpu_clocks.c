// SPDX-License-Identifier: BSD-2-Clause
/* Reads each process's POSIX CPU clock, which includes its threads that have exited. */
#include "loader/host/cpu_clocks.h"

#include <time.h>
#include <uthash.h>

#include "common/clock.h"
#include "common/memory.h"

#define LEAST_PACE_NS (50 * NS_PER_MS) /* over less, the kernel's tick would decide the pace */
#define FORGET_NS NS_PER_S /* after this, a process that is gone is taken to have lost its exit */

struct cpu_clock {
	uint32_t pid;
	clockid_t id;
	uint64_t used_ns, read_ns; /* its latest value, and when it had that */
	double pace; /* how many CPUs it kept busy before then */
	UT_hash_handle hh;
};

/* Adds the time since the last reading to `sum_ns`. Returns false if the process is gone. */
static bool read_clock(struct cpu_clock *clock, uint64_t *sum_ns)
{
	const uint64_t now_ns = clock_now_ns();
	struct timespec time;
	uint64_t used_ns;

	if (clock_gettime(clock->id, &time))
		return false;
	used_ns = (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec;
	if (used_ns < clock->used_ns) /* another process has the pid */
		return false;
	if (clock->read_ns && now_ns - clock->read_ns >= LEAST_PACE_NS)
		clock->pace =
			(double)(used_ns - clock->used_ns) / (double)(now_ns - clock->read_ns);
	*sum_ns += used_ns - clock->used_ns;
	clock->used_ns = used_ns;
	clock->read_ns = now_ns;
	return true;
}

static struct cpu_clock *find_clock(const struct cpu_clocks *clocks, uint32_t pid)
{
	struct cpu_clock *clock;

	HASH_FIND_INT(clocks->table, &pid, clock);
	return clock;
}

void cpu_clocks_watch(struct cpu_clocks *clocks, uint32_t pid)
{
	struct cpu_clock *clock;
	uint64_t earlier_ns = 0;
	clockid_t id;

	if (find_clock(clocks, pid) || clock_getcpuclockid((pid_t)pid, &id))
		return;
	clock = memory_new(struct cpu_clock);
	clock->pid = pid;
	clock->id = id;
	read_clock(clock, &earlier_ns);
	HASH_ADD_INT(clocks->table, pid, clock);
}

void cpu_clocks_end(struct cpu_clocks *clocks, uint32_t pid, uint64_t exit_ns)
{
	struct cpu_clock *clock = find_clock(clocks, pid);

	if (!clock)
		return;
	if (!read_clock(clock, &clocks->ended_ns) && exit_ns > clock->read_ns)
		clocks->ended_ns += (uint64_t)(clock->pace * (double)(exit_ns - clock->read_ns));
	HASH_DEL(clocks->table, clock);
	free(clock);
}

uint64_t cpu_clocks_take(struct cpu_clocks *clocks)
{
	struct cpu_clock *clock = clocks->table, *next;
	uint64_t used_ns = clocks->ended_ns;

	clocks->ended_ns = 0;
	/* The table is built anew from the processes that stay. */
	HASH_CLEAR(hh, clocks->table);
	for (; clock; clock = next) {
		next = clock->hh.next;
		if (read_clock(clock, &used_ns) || clock_now_ns() - clock->read_ns < FORGET_NS)
			HASH_ADD_INT(clocks->table, pid, clock);
		else
			free(clock);
	}
	return used_ns;
}

void cpu_clocks_clear(struct cpu_clocks *clocks)
{
	hash_free(clocks->table, free);
}
