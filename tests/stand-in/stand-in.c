// SPDX-License-Identifier: BSD-2-Clause
/*
 * Stands in for the PT driver and the hardware, at a real data rate, which the lab cannot reach.
 * The linker puts it under an otherwise unchanged recorder, which must attach with -p.
 *
 * A PT event becomes an eventfd, and its rings ordinary memory. A dummy perf event with the same
 * scope gets each ENABLE and DISABLE, so that those cost what the perf core makes them cost. A
 * thread writes blocks of PSB, TSC and padding to the oldest ring, and publishes them as the driver
 * does: at each watermark of a streaming ring, and when it is disabled.
 *
 *   STAND_IN_RATE    bytes a second; a full ring is then an overrun. Without it, as many as fit
 *   STAND_IN_BYTES   write so many in all, and then put the nanoseconds that it took into ./written
 *   STAND_IN_COPY    a file that gets the same bytes
 *
 * The event loop stands still at its next tick while the file ./hold exists, and before its next
 * dump while ./hold-dump does; ./held exists meanwhile. Writing waits while ./wait exists. Without
 * a rate, ./off exists while the oldest ring is disabled after having been enabled, and ./first-off
 * has the CPU of the first event to be disabled. While ./uncommitted exists, the freezer finds each
 * request reserved by BPF, but not yet committed.
 */
#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>
#include <x86intrin.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/memory.h"
#include "common/parse.h"
#include "loader/host/threads.h"
#include "loader/output/output.h"
#include "loader/pt/aux_ring.h"
#include "loader/pt/describe.h"
#include "loader/pt/pmu.h"

#define PMU_TYPE 0x5054
#define MAX_FDS 65536
#define BLOCK_BYTES PAGE_BYTES
#define STEP_US 500
/* Hardware is never kept waiting. If this thread was, it catches up by at most this much. */
#define LONGEST_STEP_NS (10 * NS_PER_MS)

/* Declares a function of the recorder's, as __real_NAME, and the one that replaces it. */
#define WRAP(name) extern __typeof__(name) __real_##name, __wrap_##name
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
WRAP(pmu_absence);
WRAP(pmu_read);
WRAP(perf_open);
WRAP(ioctl);
WRAP(close);
WRAP(aux_ring_map);
WRAP(aux_ring_unmap);
WRAP(output_write_pending);
WRAP(output_begin_dump);
WRAP(ring_buffer__consume);

struct fake_ring {
	struct aux_ring memory;
	int fd;
	unsigned int enabled_events;
	bool is_full; /* it has stopped, until it is enabled anew */
	uint64_t watermark, position, published;
};

struct fake_event {
	int dummy_fd, cpu;
	bool is_enabled;
	uint32_t watermark;
	struct fake_ring *ring;
};

/* `lock` guards the rings, and the events' fields. */
static pthread_mutex_t lock;
static struct fake_event *_Atomic events[MAX_FDS];
static ARRAY(struct fake_ring *) rings;
static int copy_fd = -1;

static uint64_t setting(const char *name, uint64_t otherwise)
{
	const char *text = getenv(name);
	uint64_t value;

	return text && !parse_size(text, &value) ? value : otherwise;
}

static void put_file(const char *name, uint64_t number)
{
	int fd = open(name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);

	dprintf(fd, "%llu\n", (unsigned long long)number);
	__real_close(fd);
}

static bool exists(const char *name)
{
	return !access(name, F_OK);
}

/* Puts a PERF_RECORD_AUX if there is room for it, and then moves the head. */
static void publish(struct fake_ring *ring, uint64_t flags)
{
	const uint64_t record[] = { PERF_RECORD_AUX | 5 * sizeof(uint64_t) << 48, ring->published,
				    ring->position - ring->published, flags, clock_now_ns() };
	struct perf_event_mmap_page *header = ring->memory.records.header;
	uint64_t *data = (uint64_t *)((char *)header + PAGE_BYTES), head = header->data_head;

	if (head + sizeof(record) - __atomic_load_n(&header->data_tail, __ATOMIC_ACQUIRE) <
	    PAGE_BYTES) {
		for (size_t i = 0; i < ARRAY_SIZE(record); i++, head += sizeof(*data))
			data[head % PAGE_BYTES / sizeof(*data)] = record[i];
		__atomic_store_n(&header->data_head, head, __ATOMIC_RELEASE);
	}
	ring->published = ring->position;
	__atomic_store_n(&header->aux_head,
			 ring->memory.circular ? ring->position % ring->memory.size :
						 ring->position,
			 __ATOMIC_RELEASE);
	if (!ring->memory.circular)
		eventfd_write(ring->fd, 1);
}

/* One byte of a streaming ring always stays unused. */
static bool has_room(const struct fake_ring *ring)
{
	uint64_t tail = __atomic_load_n(&ring->memory.records.header->aux_tail, __ATOMIC_ACQUIRE);

	return ring->memory.circular || ring->position + BLOCK_BYTES - tail < ring->memory.size;
}

static void write_block(struct fake_ring *ring)
{
	uint8_t *block = (uint8_t *)ring->memory.bytes + ring->position % ring->memory.size;
	uint64_t tsc = __rdtsc();

	for (int i = 0; i < 16; i++)
		block[i] = i % 2 ? 0x82 : 0x02;
	block[16] = 0x19;
	memcpy(block + 17, &tsc, 7);
	block[24] = 0x02;
	block[25] = 0x23;
	if (copy_fd >= 0)
		file_write_all(copy_fd, block, BLOCK_BYTES);
	ring->position += BLOCK_BYTES;
	if (!ring->memory.circular && ring->position % ring->watermark == 0)
		publish(ring, 0);
}

/* Returns how much of `wanted` has passed: with `can_overrun`, what is lost counts too. */
static uint64_t write_blocks(uint64_t wanted, bool can_overrun)
{
	struct fake_ring *ring = rings.count ? rings.items[0] : NULL;
	uint64_t done = 0;

	for (; ring && ring->enabled_events && done + BLOCK_BYTES <= wanted; done += BLOCK_BYTES) {
		if (!ring->is_full && has_room(ring)) {
			write_block(ring);
		} else if (!can_overrun) {
			break;
		} else if (!ring->is_full) {
			ring->is_full = true;
			publish(ring, PERF_AUX_FLAG_TRUNCATED);
		}
	}
	return done;
}

static void *run_hardware(void *unused)
{
	uint64_t rate = setting("STAND_IN_RATE", 0), left = setting("STAND_IN_BYTES", UINT64_MAX);
	uint64_t begin_ns = 0, until_ns = 0; /* the data up to this time has been written */

	while (left >= BLOCK_BYTES) {
		uint64_t now_ns, due, done;

		usleep(STEP_US);
		if (exists("wait"))
			continue;
		now_ns = clock_now_ns();
		until_ns = MAX(until_ns, now_ns - LONGEST_STEP_NS);
		due = rate ? (now_ns - until_ns) * rate / NS_PER_S : 16 * BLOCK_BYTES;
		pthread_mutex_lock(&lock);
		done = write_blocks(MIN(due, left), rate);
		pthread_mutex_unlock(&lock);
		left -= done;
		until_ns += rate ? done * NS_PER_S / rate : 0;
		if (done && !begin_ns)
			begin_ns = now_ns;
	}
	pthread_mutex_lock(&lock);
	if (rings.count)
		publish(rings.items[0], 0);
	pthread_mutex_unlock(&lock);
	put_file("written", clock_now_ns() - begin_ns);
	return NULL;
}

static void start_hardware(void)
{
	const char *copy = getenv("STAND_IN_COPY");
	pthread_t thread;

	if (copy)
		copy_fd = open(copy, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
	lock_init_inheriting(&lock);
	if (pthread_create(&thread, NULL, run_hardware, NULL))
		abort();
	if (getenv("STAND_IN_RATE"))
		pthread_setschedparam(thread, SCHED_FIFO, &(struct sched_param){ 2 });
	pthread_detach(thread);
}

const char *__wrap_pmu_absence(void)
{
	return NULL;
}

int __wrap_pmu_read(const char *folder, struct pmu *pmu)
{
	*pmu = (struct pmu){ .type = PMU_TYPE, .scattered_output = 1 };
	for (enum pmu_field field = 0; field < PMU_FIELD_COUNT; field++) {
		pmu->fields[field].shift = (uint8_t)(4 * field);
		pmu->fields[field].allowed = UINT16_MAX;
	}
	return 0;
}

static struct fake_event *event_of(int fd)
{
	return fd >= 0 && fd < MAX_FDS ? events[fd] : NULL;
}

int __wrap_perf_open(const struct perf_event_attr *attr, int pid, int cpu, unsigned long flags)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct perf_event_attr dummy = { .type = PERF_TYPE_SOFTWARE,
					 .config = PERF_COUNT_SW_DUMMY,
					 .disabled = true,
					 .inherit = attr->inherit,
					 .exclude_kernel = true };
	struct fake_event event = { .cpu = cpu, .watermark = attr->aux_watermark };
	int fd;

	if (attr->type != PMU_TYPE)
		return __real_perf_open(attr, pid, cpu, flags);
	/* The recorder sets no period when it only asks for the AUX pause, which is not modelled.
	 */
	if (!attr->sample_period)
		return -EOPNOTSUPP;
	pthread_once(&once, start_hardware);
	event.dummy_fd = __real_perf_open(&dummy, pid, cpu, flags);
	if (event.dummy_fd < 0)
		return event.dummy_fd;
	fd = eventfd(0, EFD_CLOEXEC);
	if (fd < 0 || fd >= MAX_FDS)
		abort();
	events[fd] = memory_copy(&event, sizeof(event));
	return fd;
}

static void set_enabled(struct fake_event *event, bool is_enabled)
{
	struct fake_ring *ring = event->ring;

	if (event->is_enabled == is_enabled)
		return;
	event->is_enabled = is_enabled;
	ring->enabled_events += is_enabled ? 1 : -1;
	ring->is_full = false;
	if (!ring->enabled_events)
		publish(ring, 0);
	if (getenv("STAND_IN_RATE"))
		return;
	if (!is_enabled && !exists("first-off"))
		put_file("first-off", (uint64_t)event->cpu);
	if (ring != rings.items[0])
		return;
	if (ring->enabled_events)
		unlink("off");
	else
		put_file("off", ring->position);
}

int __wrap_ioctl(int fd, unsigned long request, ...)
{
	struct fake_event *event = event_of(fd);
	va_list arguments;
	void *argument;

	va_start(arguments, request);
	argument = va_arg(arguments, void *);
	va_end(arguments);
	if (!event)
		return __real_ioctl(fd, request, argument);
	if (request == PERF_EVENT_IOC_ENABLE || request == PERF_EVENT_IOC_DISABLE)
		__real_ioctl(event->dummy_fd, request, 0);
	pthread_mutex_lock(&lock);
	if (request == PERF_EVENT_IOC_SET_OUTPUT)
		event->ring = event_of((int)(intptr_t)argument)->ring;
	else if (request == PERF_EVENT_IOC_ENABLE || request == PERF_EVENT_IOC_DISABLE)
		set_enabled(event, request == PERF_EVENT_IOC_ENABLE);
	pthread_mutex_unlock(&lock);
	return 0;
}

int __wrap_close(int fd)
{
	struct fake_event *event = event_of(fd);

	if (event) {
		events[fd] = NULL;
		__real_close(event->dummy_fd);
		free(event);
	}
	return __real_close(fd);
}

static void *map(size_t size)
{
	void *area = mmap(NULL, size, PROT_READ | PROT_WRITE,
			  MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

	return memory_checked(area == MAP_FAILED ? NULL : area);
}

int __wrap_aux_ring_map(struct aux_ring *memory, int fd, uint64_t size, bool circular)
{
	struct fake_ring *ring = memory_new(struct fake_ring);

	*memory = (struct aux_ring){
		.records = { .header = map(2 * PAGE_BYTES), .data_bytes = PAGE_BYTES },
		.bytes = map(size),
		.size = size,
		.circular = circular,
	};
	*ring = (struct fake_ring){ .memory = *memory, .fd = fd };
	pthread_mutex_lock(&lock);
	ring->watermark = event_of(fd)->watermark;
	event_of(fd)->ring = ring;
	array_push(&rings, ring);
	pthread_mutex_unlock(&lock);
	return 0;
}

void __wrap_aux_ring_unmap(struct aux_ring *memory)
{
	size_t kept = 0;

	pthread_mutex_lock(&lock);
	array_for_each(ring, &rings) {
		if ((*ring)->memory.bytes == memory->bytes)
			free(*ring);
		else
			rings.items[kept++] = *ring;
	}
	rings.count = kept;
	pthread_mutex_unlock(&lock);
	__real_aux_ring_unmap(memory);
}

static void hold_while(const char *name)
{
	if (!exists(name))
		return;
	put_file("held", 0);
	while (exists(name))
		usleep(10000);
	unlink("held");
}

/* The event loop calls this at each tick. */
int __wrap_output_write_pending(struct output *output)
{
	hold_while("hold");
	return __real_output_write_pending(output);
}

int __wrap_output_begin_dump(struct output *output, bool final)
{
	hold_while("hold-dump");
	return __real_output_begin_dump(output, final);
}

int __wrap_ring_buffer__consume(struct ring_buffer *ring)
{
	if (gettid() != getpid() && exists("uncommitted"))
		return 0;
	return __real_ring_buffer__consume(ring);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
