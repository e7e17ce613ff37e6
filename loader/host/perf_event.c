// SPDX-License-Identifier: BSD-2-Clause
/*
 * The reader's side of perf's ring buffer. The kernel advances data_head and the reader advances
 * data_tail; both count bytes from the start and never wrap. The mapping is writable, which tells
 * the kernel to drop new records rather than overwrite unread ones.
 */
#include "loader/host/perf_event.h"

#include <errno.h>
#include <limits.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/memory.h"
#include "common/pages.h"
#include "include/recording.h"

#define MAX_CPU_SETS (TRACE_MAX_CPUS / CPU_SETSIZE)
#define LARGEST_RECORD_BYTES (PATH_MAX + 256) /* a mapping, with a LOST record ahead of it */

int perf_open(const struct perf_event_attr *attr, int pid, int cpu, unsigned long flags)
{
	return perf_open_sibling(attr, pid, cpu, -1, flags);
}

int perf_open_sibling(const struct perf_event_attr *attr, int pid, int cpu, int leader_fd,
		      unsigned long flags)
{
	struct perf_event_attr sized = *attr;
	long fd;

	sized.size = sizeof(sized);
	fd = syscall(SYS_perf_event_open, &sized, pid, cpu, leader_fd,
		     flags | PERF_FLAG_FD_CLOEXEC);
	return fd < 0 ? -errno : (int)fd;
}

int perf_ring_map(struct perf_ring *ring, int fd, size_t data_bytes)
{
	void *area =
		mmap(NULL, page_bytes() + data_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	*ring = (struct perf_ring){ 0 };
	if (area == MAP_FAILED)
		return -errno;
	*ring = (struct perf_ring){ .header = area, .data_bytes = data_bytes };
	return 0;
}

void perf_ring_unmap(struct perf_ring *ring)
{
	if (ring->header)
		munmap(ring->header, page_bytes() + ring->data_bytes);
	*ring = (struct perf_ring){ 0 };
}

/* Joins a record of which `before_end` bytes lie at the ring's end, and the rest at its start. */
static void handle_wrapped_record(const struct perf_event_header *record, size_t before_end,
				  const uint8_t *data, perf_record_handler *handler, void *context)
{
	void *whole = memory_zeroed(record->size, 1);

	memcpy(whole, record, before_end);
	memcpy((uint8_t *)whole + before_end, data, record->size - before_end);
	handler(context, whole);
	free(whole);
}

size_t perf_ring_drain(struct perf_ring *ring, perf_record_handler *handler, void *context)
{
	const uint8_t *data;
	uint64_t head, tail, old_tail;
	size_t count = 0;

	if (!ring->header)
		return 0;
	data = (const uint8_t *)ring->header + page_bytes();
	head = __atomic_load_n(&ring->header->data_head, __ATOMIC_ACQUIRE);
	for (tail = old_tail = ring->header->data_tail; tail < head; count++) {
		size_t offset = tail & (ring->data_bytes - 1);
		size_t before_end = ring->data_bytes - offset;
		/* Sizes are multiples of 8, so a header itself never wraps. */
		const struct perf_event_header *record = (const void *)(data + offset);

		/* After an impossible size the next record cannot be found; drop the rest. */
		if (record->size < sizeof(*record) || record->size > head - tail)
			break;
		if (record->size <= before_end)
			handler(context, record);
		else
			handle_wrapped_record(record, before_end, data, handler, context);
		tail += record->size;
	}
	__atomic_store_n(&ring->header->data_tail, head, __ATOMIC_SEQ_CST);
	/* The kernel may have gone on writing, and met the old tail, during the loop. */
	head = __atomic_load_n(&ring->header->data_head, __ATOMIC_ACQUIRE);
	ring->was_full = head - old_tail + LARGEST_RECORD_BYTES >= ring->data_bytes;
	return count;
}

/* The record is of this thread taking its own name again. */
int perf_cause_record_on(int cpu)
{
	cpu_set_t allowed[MAX_CPU_SETS], one[MAX_CPU_SETS];
	char name[16];

	CPU_ZERO_S(sizeof(one), one);
	CPU_SET_S(cpu, sizeof(one), one);
	if (sched_getaffinity(0, sizeof(allowed), allowed) ||
	    sched_setaffinity(0, sizeof(one), one))
		return -errno;
	prctl(PR_GET_NAME, name);
	prctl(PR_SET_NAME, name);
	sched_setaffinity(0, sizeof(allowed), allowed);
	return 0;
}
