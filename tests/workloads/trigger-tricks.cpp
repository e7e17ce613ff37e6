// SPDX-License-Identifier: BSD-2-Clause
// build: -O2 -fomit-frame-pointer
// trigger-tricks MODE: ways to enter and leave a function. A slow call takes 400 ms.
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <stdexcept>
#include <string>
#include <sys/mman.h>
#include <sys/wait.h>
#include <thread>
#include <vector>

#include "tests/workloads/gate.h"

#define KEPT __attribute__((noinline, noipa))

static volatile int sink;
static std::jmp_buf landing;

extern "C" {
KEPT void work(bool slow)
{
	if (slow)
		usleep(400000);
	sink = 1;
}

KEPT void descend(int depth, bool slow)
{
	if (depth)
		descend(depth - 1, slow);
	else
		work(slow);
	sink = depth;
}

KEPT void ping(int depth, bool slow);

KEPT void pong(int depth, bool slow)
{
	ping(depth - 1, slow);
	sink = depth;
}

KEPT void ping(int depth, bool slow)
{
	if (depth)
		pong(depth, slow);
	else
		work(slow);
	sink = depth;
}

KEPT void forward(bool slow)
{
	sink = 2;
	work(slow);
}

KEPT void escape(bool jump, bool slow)
{
	work(slow);
	if (jump)
		std::longjmp(landing, 1); // NOLINT(cert-err52-cpp)
	sink = 3;
}

KEPT void crowded(void (*inside)(void))
{
	if (!inside)
		std::longjmp(landing, 1); // NOLINT(cert-err52-cpp)
	inside();
	sink = 5;
}

// Its first instruction is a vmovq, which kernels mistake for a jump when they probe it.
#ifdef __x86_64__
__attribute__((target("avx")))
#endif
KEPT unsigned long
bits_of(double value)
{
	unsigned long bits;

	__builtin_memcpy(&bits, &value, sizeof(bits));
	return bits;
}

KEPT void scribble(volatile int *where)
{
	*where = 1; // NOLINT(clang-analyzer-core.NullDereference)
}
}

namespace codec
{
KEPT void parse(int number)
{
	if (number % 2)
		throw std::runtime_error("odd");
	work(number == 50);
	sink = 4;
}

KEPT void parse(const char *text)
{
	sink = *text;
}
} // namespace codec

static void throw_and_catch()
{
	int caught = 0;

	codec::parse("x");
	for (int i = 0; i < 100; i++)
		try {
			codec::parse(i);
		} catch (const std::runtime_error &) {
			caught++;
		}
	printf("caught %d\n", caught);
}

static void jump_out()
{
	static volatile int jumps;

	while (jumps < 50)
		if (setjmp(landing)) // NOLINT(cert-err52-cpp)
			jumps = jumps + 1;
		else
			escape(true, false);
	// A stale entry from a call that was abandoned must not make the next one look slow.
	usleep(400000);
	escape(false, false);
	printf("jumped %d\n", jumps);
}

static void in_threads()
{
	std::vector<std::thread> threads;

	threads.reserve(8);
	for (int t = 0; t < 8; t++)
		threads.emplace_back([t] {
			for (int i = 0; i < 100; i++)
				work(t < 2 && i == 50);
		});
	for (auto &thread : threads)
		thread.join();
}

static void in_child()
{
	if (fork()) {
		wait(nullptr);
		return;
	}
	while (access("done", F_OK)) {
		work(false);
		usleep(2000);
	}
}

static void fork_for_each_request()
{
	for (int i = 0; i < 20; i++) {
		if (!fork()) {
			work(i == 19);
			_exit(0);
		}
		wait(nullptr);
		usleep(20000);
	}
}

// Makes 4,000 calls, half of them in children that start at once.
static void call_around_forks()
{
	for (int i = 0; i < 2000; i++) {
		work(false);
		if (i % 100)
			continue;
		if (!fork()) {
			for (int j = 0; j < 100; j++)
				work(false);
			_exit(0);
		}
	}
	while (wait(nullptr) > 0)
		;
}

// Abandons more calls, each at a place of its own on the stack, than the table of open calls holds.
static void abandon_calls()
{
	for (int i = 0; i < 80000; i++) {
		*static_cast<volatile char *>(alloca(16)) = 0;
		if (!setjmp(landing)) // NOLINT(cert-err52-cpp)
			crowded(nullptr);
	}
}

static void outlive_main()
{
	std::thread([] {
		for (int i = 0; i < 20; i++) {
			usleep(20000);
			work(i == 19);
		}
	}).detach();
	pthread_exit(nullptr);
}

static void flip_jit_page()
{
	void *page = mmap(nullptr, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	for (int i = 0; i < 500; i++) {
		mprotect(page, 4096, PROT_READ | PROT_WRITE);
		mprotect(page, 4096, PROT_READ | PROT_EXEC);
	}
}

int main(int argc, char **argv)
{
	std::string mode = argc > 1 ? argv[1] : "";

	gate_wait();
	for (int i = 0; i < 20; i++) {
		if (mode == "recursion")
			descend(5, i == 10);
		else if (mode == "mutual")
			ping(5, i == 10);
		else if (mode == "tail")
			forward(i == 0 || i == 10);
	}
	if (mode == "throw")
		throw_and_catch();
	else if (mode == "longjmp")
		jump_out();
	else if (mode == "threads")
		in_threads();
	else if (mode == "fork")
		in_child();
	else if (mode == "requests")
		fork_for_each_request();
	else if (mode == "forks")
		call_around_forks();
	else if (mode == "crowd")
		crowded(abandon_calls);
	else if (mode == "orphan")
		outlive_main();
	else if (mode == "jit")
		flip_jit_page();
	else if (mode == "avx")
		printf("%lx\n", bits_of(argc));
	else if (mode == "crash")
		scribble(nullptr);
	else if (mode == "abort")
		abort();
	return 0;
}
