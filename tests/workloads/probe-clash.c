// SPDX-License-Identifier: BSD-2-Clause
// build: -O0 -fcf-protection=none
/*
 * Calls three functions. As another tool might, it has put a uprobe with a semaphore on the entry
 * of the second, where the kernel then refuses any probe that has none, with EINVAL.
 */
#include <linux/perf_event.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "tests/workloads/gate.h"

#define SEMAPHORE_SHIFT 32
#define UNUSED_OFFSET 2ULL /* in the file's header, which is not writable, and so never changes */

extern const char __executable_start[]; // NOLINT(bugprone-reserved-identifier): the linker's

void t_first(void)
{
}

void t_taken(void)
{
}

void t_last(void)
{
}

int main(void)
{
	FILE *type = fopen("/sys/bus/event_source/devices/uprobe/type", "r");
	struct perf_event_attr probe = {
		.size = sizeof(probe),
		.config = UNUSED_OFFSET << SEMAPHORE_SHIFT,
		.uprobe_path = (uintptr_t) "/proc/self/exe",
		.probe_offset = (const char *)t_taken - __executable_start,
	};

	if (!type || fscanf(type, "%u", &probe.type) != 1 ||
	    syscall(SYS_perf_event_open, &probe, 0, -1, -1, 0) < 0)
		return 1;
	fclose(type);
	close(creat("placed", 0644));
	gate_wait();
	t_first();
	t_taken();
	t_last();
	return 0;
}
