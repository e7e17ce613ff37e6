// SPDX-License-Identifier: BSD-2-Clause
// build: -O2 -pthread -Wno-clobbered
// Calls of handle() that end in every way, or not at all. `trigger-ends MODE` prints how many
// nanoseconds each slow one took by its own clock.
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <ctime>
#include <pthread.h>
#include <stdexcept>
#include <string>
#include <thread>
#include <ucontext.h>
#include <vector>

#include "gate.h"

#define NOT_OPTIMIZED extern "C" __attribute__((noipa))

enum ending {
	RETURN,
	THROW,
	JUMP,
	EXIT_THREAD,
	EXIT,
	EXEC,
	KILL,
	HANG,
	OVERWRITE,
	LOCK,
	READ,
	SPIN,
	NEST,
	YIELD
};

static jmp_buf back;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t together;
static ucontext_t scheduler, coroutines[2], *running;
static volatile int sink;

static long now_ns()
{
	timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000L + now.tv_nsec;
}

NOT_OPTIMIZED void spin(long ms)
{
	for (long end = now_ns() + ms * 1000000; now_ns() < end;)
		continue;
}

// Sleeps for `ms`, or computes if that is negative.
// NOLINTNEXTLINE(misc-no-recursion)
NOT_OPTIMIZED int handle(char *key, long ms, ending end)
{
	if (ms < 0)
		spin(-ms);
	else if (ms)
		usleep(ms * 1000);
	if (end == THROW)
		throw std::runtime_error("timeout");
	if (end == JUMP)
		longjmp(back, 1);
	if (end == EXIT_THREAD)
		pthread_exit(nullptr);
	if (end == EXIT)
		exit(0);
	if (end == EXEC)
		execl("/bin/true", "true", nullptr);
	if (end == KILL)
		raise(SIGKILL);
	if (end == HANG) {
		close(creat("hanging", 0600));
		pause();
	}
	if (end == OVERWRITE)
		key[0] = '?';
	if (end == LOCK) {
		pthread_barrier_wait(&together);
		pthread_mutex_lock(&lock);
		pthread_mutex_unlock(&lock);
	}
	if (end == READ || end == NEST)
		gate_wait();
	if (end == SPIN)
		for (close(creat("hanging", 0600));;)
			spin(1000);
	if (end == NEST)
		sink = handle(key, 400, RETURN);
	if (end == YIELD)
		swapcontext(running, &scheduler);
	return -2;
}

static void timed(long ms, ending end)
{
	long begin = now_ns();

	try {
		if (!setjmp(back))
			handle(nullptr, ms, end);
	} catch (const std::runtime_error &) {
	}
	if (ms)
		printf("%ld\n", now_ns() - begin);
}

NOT_OPTIMIZED void throw_from_below()
{
	volatile char below[16384];

	below[0] = (char)handle(nullptr, 0, THROW);
	below[1] = below[0];
}

// Its frame covers the slot of the call that threw, and leaves the return address there.
NOT_OPTIMIZED void idle_over_old_frames(long ms)
{
	volatile char untouched[24576];

	untouched[0] = 0;
	if (ms < 0)
		spin(-ms);
	else
		usleep(ms * 1000);
	untouched[1] = untouched[0];
}

static void leave_stale_frame(long ms)
{
	try {
		throw_from_below();
	} catch (const std::runtime_error &) {
	}
	idle_over_old_frames(ms);
}

static void capture()
{
	// Far from any page that the program reads.
	static const struct {
		char before[1 << 18], text[8], after[1 << 18];
	} constants = { "x", "literal", "x" };
	char key[] = "user:42", hostile[] = "\"\\\033[2J\n\xff</svg>\\x0a";
	std::string wide(255, 'a');

	wide += "\xc3\xa9 and more";
	handle(key, 5, OVERWRITE);
	handle(hostile, 5, RETURN);
	handle(wide.data(), 5, RETURN);
	handle((char *)8, 5, RETURN);
	handle(const_cast<char *>(constants.text), 5, RETURN);
}

static void contend(int victims)
{
	std::vector<std::thread> threads;

	pthread_barrier_init(&together, nullptr, victims + 1);
	pthread_mutex_lock(&lock);
	for (int i = 0; i < victims; i++)
		threads.emplace_back([] { handle(nullptr, 0, LOCK); });
	pthread_barrier_wait(&together);
	usleep(100000);
	pthread_mutex_unlock(&lock);
	for (auto &thread : threads)
		thread.join();
}

static void yield_in_call()
{
	sink = handle(running == coroutines ? const_cast<char *>("low") :
					      const_cast<char *>("high"),
		      0, YIELD);
}

// Two coroutines, whose stacks lie side by side, yield inside the call. Only one is resumed.
static void strand_coroutine(int first, int resumed, long ms)
{
	static char stacks[2][65536];

	for (int i : { first, 1 - first }) {
		running = &coroutines[i];
		getcontext(running);
		running->uc_stack = { stacks[i], 0, sizeof(stacks[i]) };
		running->uc_link = &scheduler;
		makecontext(running, yield_in_call, 0);
		swapcontext(&scheduler, running);
	}
	swapcontext(&scheduler, &coroutines[resumed]);
	usleep(ms * 1000);
}

int main(int argc, char **argv)
{
	const std::string mode = argc > 1 ? argv[1] : "";
	const long ms = argc > 2 ? atol(argv[2]) : 0;

	if (mode == "throw" || mode == "longjmp") {
		for (int i = 0; i < 20; i++)
			timed(i == 10 || i == 19 ? ms : 0, mode == "throw" ? THROW : JUMP);
		usleep(500000);
	}
	if (mode == "thread") {
		std::thread([=] { handle(nullptr, ms, EXIT_THREAD); }).join();
		usleep(500000);
	}
	if (mode == "exit" || mode == "kill" || mode == "exec")
		handle(nullptr, ms, mode == "exit" ? EXIT : mode == "kill" ? KILL : EXEC);
	if (mode == "hang" || mode == "late")
		handle(const_cast<char *>(mode.c_str()), ms, mode == "hang" ? HANG : READ);
	if (mode == "nest" || mode == "spin")
		handle(nullptr, 0, mode == "nest" ? NEST : SPIN);
	if (mode == "strand")
		strand_coroutine((int)ms, atoi(argv[3]), argc > 4 ? atol(argv[4]) : 400);
	if (mode == "outlast") {
		std::thread([] { handle(const_cast<char *>("hang"), 0, HANG); }).detach();
		while (access("hanging", F_OK))
			usleep(1000);
		timed(400, RETURN);
		timed(500, RETURN);
		close(creat("over", 0600));
		usleep(ms * 1000);
	}
	if (mode == "stale")
		leave_stale_frame(ms);
	if (mode == "capture")
		capture();
	if (mode == "victims")
		contend((int)ms);
	for (int i = 2; mode == "series" && i < argc; i++)
		timed(atol(argv[i]), RETURN);
	return 0;
}
