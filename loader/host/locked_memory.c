// SPDX-License-Identifier: BSD-2-Clause
/* Repeats the accounting of the kernel's perf_mmap(), so that buffers can be sized to fit. */
#include "loader/host/locked_memory.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/file.h"
#include "common/memory.h"
#include "common/pages.h"
#include "loader/host/proc.h"

#define SPARE_SHARE 16 /* of the machine's memory */

/* The number in a sysctl file, or 0 if the file cannot be read. */
static long read_setting(const char *path)
{
	char text[32];

	file_read_text(AT_FDCWD, path, text, sizeof(text));
	return strtol(text, NULL, 10);
}

int perf_paranoia(void)
{
	return (int)read_setting("/proc/sys/kernel/perf_event_paranoid");
}

static bool may_lock_anything(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };

	return !syscall(SYS_capget, &header, sets) &&
	       (sets[CAP_TO_INDEX(CAP_IPC_LOCK)].effective & CAP_TO_MASK(CAP_IPC_LOCK));
}

/* The size of all perf buffers that this process has mapped. */
static uint64_t held_by_rings(void)
{
	struct proc_mapping mapping;
	struct proc_maps maps;
	uint64_t held = 0;

	proc_maps_open(&maps, (uint32_t)getpid());
	while (proc_maps_next(&maps, &mapping))
		if (strstr(mapping.path, "[perf_event]"))
			held += mapping.end - mapping.start;
	proc_maps_close(&maps);
	return held;
}

struct locked_memory locked_memory_allowed(void)
{
	long per_cpu_kb = read_setting("/proc/sys/kernel/perf_event_mlock_kb");
	struct rlimit limit = { 0 };

	if (!getrlimit(RLIMIT_MEMLOCK, &limit) && limit.rlim_cur < limit.rlim_max) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_MEMLOCK, &limit);
	}
	return (struct locked_memory){
		.unlimited = limit.rlim_cur == RLIM_INFINITY || perf_paranoia() < 0 ||
			     may_lock_anything(),
		.user_bytes = (uint64_t)(per_cpu_kb * sysconf(_SC_NPROCESSORS_ONLN)) << 10,
		.process_bytes = limit.rlim_cur,
		.held_bytes = held_by_rings(),
		.spare_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * page_bytes() / SPARE_SHARE,
	};
}
