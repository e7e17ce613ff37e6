// SPDX-License-Identifier: BSD-2-Clause
// build: -O1 -fomit-frame-pointer -fno-optimize-sibling-calls
/*
 * Waits whose wakers are fixed by construction. The main thread is the one that waits.
 *
 * wakers tcp|udp|unix|fault   The thread "backend" ends LAPS long waits in await_reply, from
 *                             send_reply; or with a page fault in touch_page. A lap whose packet
 *                             the kernel leaves to ksoftirqd is logged, and repeated
 * wakers crash                LAPS children die of a page fault, and so end a waitpid
 * wakers timer                NAPS sleeps, on one CPU with threads that compute and send packets
 * wakers disk                 LAPS direct writes that block, to a file in the current folder
 * wakers serve                prints a TCP port, and takes LAPS bytes from one client
 * wakers client PORT PID      sends each once process PID reads, and exits at once
 * wakers resident PORT PID    the same, but stays
 * wakers compute MS           two threads use up so much CPU time each
 *
 * It exits with 77 if the machine cannot do what is asked.
 */
#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>

#include "tests/workloads/gate.h"

#define LAPS 5
#define NAPS 200
#define PAGE_BYTES ((size_t)getpagesize())
#define UNSUPPORTED 77
#define KEPT __attribute__((noinline))

static int ends[2];
static char *pages;
static _Atomic int awaited_laps, sent_laps, direct_laps;

static void require(bool condition, const char *what)
{
	if (!condition) {
		perror(what);
		exit(1);
	}
}

/* Returns once the thread is blocked, and has been for long enough to get its waker's stack. */
static void wait_until_asleep(int tid)
{
	char path[64], text[512];

	snprintf(path, sizeof(path), "/proc/%d/syscall", tid);
	for (bool is_asleep = false; !is_asleep; usleep(3000)) {
		FILE *file = fopen(path, "re");

		require(file && fgets(text, sizeof(text), file), path);
		fclose(file);
		is_asleep = isdigit(*text) && (atoi(text) == SYS_wait4 || atoi(text) == SYS_read);
	}
}

/* Unlike the file "syscall", this changes within the wakeup itself. */
static bool is_main_asleep(void)
{
	FILE *file = fopen("/proc/self/stat", "re");
	char state;

	require(file && fscanf(file, "%*d %*s %c", &state) == 1, "stat");
	fclose(file);
	return state == 'S';
}

static struct sockaddr_in bind_to_loopback(int fd)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	socklen_t size = sizeof(address);

	require(!bind(fd, (void *)&address, size) && !getsockname(fd, (void *)&address, &size),
		"bind");
	return address;
}

static void connect_ends(int type, int *pair)
{
	int bound = socket(AF_INET, type, 0);
	struct sockaddr_in address = bind_to_loopback(bound);

	require(type != SOCK_STREAM || !listen(bound, 1), "listen");
	pair[1] = socket(AF_INET, type, 0);
	require(!connect(pair[1], (void *)&address, sizeof(address)), "connect");
	pair[0] = type == SOCK_STREAM ? accept(bound, NULL, NULL) : bound;
}

KEPT void send_reply(int fd)
{
	require(write(fd, "x", 1) == 1, "write");
}

KEPT void touch_page(int lap)
{
	((volatile char *)pages)[lap * PAGE_BYTES] = 1;
}

KEPT void await_reply(int fd)
{
	struct uffd_msg message;

	require(read(fd, &message, sizeof(message)) > 0, "read");
}

/*
 * Before Linux 6.5, a sender leaves its packet to ksoftirqd whenever that is runnable. A real-time
 * sender keeps ksoftirqd off the CPU until it has seen whether its own write has ended the wait.
 */
KEPT void *run_backend(void *unused)
{
	prctl(PR_SET_NAME, "backend");
	sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ .sched_priority = 1 });
	for (; direct_laps < LAPS; sent_laps++) {
		while (awaited_laps <= sent_laps)
			usleep(1000);
		wait_until_asleep(getpid());
		if (pages)
			touch_page(sent_laps);
		else
			send_reply(ends[1]);
		if (!pages && is_main_asleep())
			fprintf(stderr, "%s: left to ksoftirqd\n", program_invocation_short_name);
		else
			direct_laps++;
	}
	for (;;)
		pause();
}

static void start(void *(*function)(void *))
{
	pthread_t thread;

	require(!pthread_create(&thread, NULL, function, NULL), "pthread_create");
}

static void serve_laps(void)
{
	start(run_backend);
	for (int lap = 0; direct_laps < LAPS; lap++) {
		struct uffdio_zeropage fill = { .range = { (uintptr_t)pages + lap * PAGE_BYTES,
							   PAGE_BYTES } };

		awaited_laps++;
		await_reply(ends[0]);
		require(!pages || !ioctl(ends[0], UFFDIO_ZEROPAGE, &fill), "UFFDIO_ZEROPAGE");
		while (sent_laps <= lap)
			sched_yield();
	}
}

static void map_missing_pages(void)
{
	struct uffdio_api api = { .api = UFFD_API };
	struct uffdio_register area = { .range.len = LAPS * PAGE_BYTES,
					.mode = UFFDIO_REGISTER_MODE_MISSING };

	ends[0] = (int)syscall(SYS_userfaultfd, 0);
	if (ends[0] < 0)
		exit(UNSUPPORTED);
	pages = mmap(NULL, area.range.len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
		     0);
	area.range.start = (uintptr_t)pages;
	require(!ioctl(ends[0], UFFDIO_API, &api) && !ioctl(ends[0], UFFDIO_REGISTER, &area),
		"userfaultfd");
}

static void outlive_crashes(void)
{
	for (int lap = 0; lap < LAPS; lap++) {
		if (!fork()) {
			prctl(PR_SET_NAME, "backend");
			wait_until_asleep(getppid());
			prctl(PR_SET_DUMPABLE, 0);
			touch_page(0);
		}
		wait(NULL);
	}
}

static void *compute_forever(void *unused)
{
	for (;;)
		__asm__ volatile("");
	return NULL;
}

/* Much of this thread's time is a softirq of its own, in which timers' interrupts then land. */
static void *send_forever(void *unused)
{
	int pair[2];

	connect_ends(SOCK_DGRAM, pair);
	for (;;) {
		send_reply(pair[1]);
		await_reply(pair[0]);
	}
	return NULL;
}

static void keep_to_one_cpu(void)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(sched_getcpu(), &cpus);
	require(!sched_setaffinity(0, sizeof(cpus), &cpus), "sched_setaffinity");
}

KEPT void nap_among_others(void)
{
	keep_to_one_cpu();
	start(compute_forever);
	start(send_forever);
	for (int nap = 0; nap < NAPS; nap++)
		usleep(1500);
}

static long times_blocked(void)
{
	struct rusage usage;

	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_nvcsw;
}

KEPT void write_directly(void)
{
	static char block[1 << 20] __attribute__((aligned(4096)));
	int fd = open("wakers.tmp", O_CREAT | O_WRONLY | O_DIRECT, 0600);

	if (fd < 0)
		exit(UNSUPPORTED);
	unlink("wakers.tmp");
	/* On a stalled virtual CPU, a write can be done before its thread has blocked. */
	for (int tries = 0, waits = 0; waits < LAPS; tries++) {
		long before = times_blocked();

		if (tries == 200)
			exit(UNSUPPORTED);
		require(pwrite(fd, block, sizeof(block), 0) == sizeof(block), "write");
		waits += times_blocked() > before;
	}
}

static void serve_client(void)
{
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	printf("%u\n", ntohs(bind_to_loopback(fd).sin_port));
	require(!listen(fd, 1) && !fflush(stdout), "listen");
	fd = accept(fd, NULL, NULL);
	for (int lap = 0; lap < LAPS; lap++) {
		require(write(fd, "?", 1) == 1, "write");
		await_reply(fd);
	}
}

KEPT void run_client(int port, int server)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_port = htons((uint16_t)port),
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	require(!connect(fd, (void *)&address, sizeof(address)), "connect");
	for (int lap = 0; lap < LAPS; lap++) {
		char request;

		/* Without it, a server that is still being woken would pass for asleep again. */
		require(read(fd, &request, 1) == 1, "read");
		wait_until_asleep(server);
		send_reply(fd);
	}
}

KEPT void *compute(void *milliseconds)
{
	struct timespec used;

	do {
		for (volatile int i = 0; i < 20000; i++)
			continue;
		clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
	} while (used.tv_sec * 1000 + used.tv_nsec / 1000000 < atoi(milliseconds));
	return NULL;
}

static void compute_in_two_threads(char *milliseconds)
{
	pthread_t other;

	require(!pthread_create(&other, NULL, compute, milliseconds), "pthread_create");
	compute(milliseconds);
	pthread_join(other, NULL);
}

static void open_ends(const char *kind)
{
	if (!strcmp(kind, "fault"))
		map_missing_pages();
	else if (!strcmp(kind, "unix"))
		require(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends), "socketpair");
	else
		connect_ends(strcmp(kind, "udp") ? SOCK_STREAM : SOCK_DGRAM, ends);
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "tcp";

	gate_wait();
	if (!strcmp(mode, "crash")) {
		outlive_crashes();
	} else if (!strcmp(mode, "timer")) {
		nap_among_others();
	} else if (!strcmp(mode, "disk")) {
		write_directly();
	} else if (!strcmp(mode, "serve")) {
		serve_client();
	} else if (!strcmp(mode, "client") && argc == 4) {
		run_client(atoi(argv[2]), atoi(argv[3]));
	} else if (!strcmp(mode, "resident") && argc == 4) {
		run_client(atoi(argv[2]), atoi(argv[3]));
		pause();
	} else if (!strcmp(mode, "compute") && argc == 3) {
		compute_in_two_threads(argv[2]);
	} else {
		open_ends(mode);
		serve_laps();
	}
	return 0;
}
