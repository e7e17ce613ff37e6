// SPDX-License-Identifier: BSD-2-Clause
// build: -O2 -fomit-frame-pointer -pthread
// build call-trees-exported: -O2 -fomit-frame-pointer -pthread -rdynamic -fcf-protection
// call-trees MODE [COUNT]: call trees of known shapes, for --calls. Each function is named t_*.
#include <initializer_list>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>

#include <thread>

#include "gate.h"

#define TIMED extern "C" __attribute__((noipa))
#define UNTIMED static __attribute__((noipa))

static volatile long sink;

static inline long now_ns()
{
	timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000L + time.tv_nsec;
}

UNTIMED void spin(long ns)
{
	for (long end = now_ns() + ns; now_ns() < end;)
		for (int i = 0; i < 20; i++)
			sink++;
}

TIMED void t_leaf()
{
	sink++;
}
TIMED void t_sleep(int ms)
{
	usleep(ms * 1000);
	sink++;
}
TIMED void t_spin(long ns)
{
	spin(ns);
	sink++;
}
TIMED long t_fib(long n)
{
	long sum = n < 2 ? n : t_fib(n - 1) + t_fib(n - 2);
	sink++;
	return sum;
}

TIMED void t_parse()
{
	t_leaf();
	t_leaf();
	sink++;
}
TIMED void t_store(int ms)
{
	t_sleep(ms);
	t_spin(ms * 1000000L);
	sink++;
}
TIMED void t_execute(int ms)
{
	t_leaf();
	if (ms)
		t_store(ms);
	sink++;
}
TIMED void t_request(int ms)
{
	t_parse();
	t_execute(ms);
	sink++;
}

UNTIMED void untimed_tail(int ms)
{
	t_sleep(ms);
	sink++;
}
TIMED void t_tail_last()
{
	t_leaf();
	sink++;
}
TIMED void t_tail_middle()
{
	sink++;
	t_tail_last();
}
TIMED void t_tail_first()
{
	sink++;
	t_tail_middle();
}
TIMED void t_tail_out(int ms)
{
	sink++;
	untimed_tail(ms);
}
TIMED void t_pong(int left);
TIMED void t_ping(int left)
{
	sink++;
	if (left)
		t_pong(left - 1);
}
TIMED void t_pong(int left)
{
	sink++;
	if (left)
		t_ping(left - 1);
}

// The next timed call lies deeper than the abandoned ones did, so only their slots tell.
UNTIMED void deep_leaf()
{
	volatile char room[512];

	for (auto &byte : room)
		byte = 1;
	t_leaf();
	sink++;
}

static jmp_buf target;
TIMED void t_raise(bool jumps)
{
	t_sleep(2);
	if (jumps)
		longjmp(target, 1);
	throw 1;
}
TIMED void t_doomed(bool jumps)
{
	t_raise(jumps);
	sink++;
}
TIMED void t_catch()
{
	try {
		t_doomed(false);
	} catch (int) {
		usleep(2000);
		deep_leaf();
	}
	sink++;
}
TIMED void t_setjmp()
{
	if (!setjmp(target))
		t_doomed(true);
	usleep(2000);
	deep_leaf();
	sink++;
}

static ucontext_t scheduler, coroutines[2];
TIMED void t_yield(int own)
{
	swapcontext(&coroutines[own], &scheduler);
	sink++;
}
TIMED void t_coroutine(int own)
{
	t_yield(own);
	t_leaf();
	sink++;
}
UNTIMED void start_coroutine(int own)
{
	t_coroutine(own);
	sink++;
}
TIMED void t_schedule()
{
	for (int i = 0; i < 2; i++) {
		getcontext(&coroutines[i]);
		coroutines[i].uc_stack = { malloc(65536), 0, 65536 };
		coroutines[i].uc_link = &scheduler;
		makecontext(&coroutines[i], (void (*)())start_coroutine, 1, i);
	}
	for (int turn = 0; turn < 4; turn++)
		swapcontext(&scheduler, &coroutines[turn % 2]);
	t_parse();
	sink++;
}

TIMED void t_handler(int)
{
	t_leaf();
	sink++;
}
TIMED void t_signalled()
{
	signal(SIGUSR1, t_handler);
	raise(SIGUSR1);
	sink++;
}

TIMED void t_pointed()
{
	t_leaf();
	sink++;
}
static void (*volatile pointer)() = t_pointed;

TIMED void t_fork(long count)
{
	if (fork()) {
		wait(NULL);
		return;
	}
	while (count--)
		t_parse();
	_exit(0);
}

// Prints how long each call took, by a clock around it.
static void time_calls(long count)
{
	static long took_ns[3][1000];
	static const long lengths_ns[] = { 10000, 100000, 1000000 };

	for (int kind = 0; kind < 3; kind++)
		for (long i = 0; i < count; i++) {
			long begin_ns = now_ns();

			t_spin(lengths_ns[kind]);
			took_ns[kind][i] = now_ns() - begin_ns;
		}
	for (int kind = 0; kind < 3; kind++)
		for (long i = 0; i < count; i++)
			printf("%ld %ld\n", lengths_ns[kind], took_ns[kind][i]);
}

TIMED void t_hot_loop()
{
	for (int i = 0; i < 20000; i++)
		t_leaf();
	sink++;
}
TIMED void t_hot_spot(long ns)
{
	for (long end = now_ns() + ns; now_ns() < end;)
		for (int i = 0; i < 5; i++)
			t_fib(8);
	sink++;
}
TIMED void t_level3(long ns)
{
	t_hot_spot(ns);
	sink++;
}
TIMED void t_level2(long ns)
{
	t_level3(ns);
	sink++;
}
TIMED void t_level1(long ns)
{
	t_level2(ns);
	sink++;
}
TIMED void t_outside()
{
	spin(5000000);
	sink++;
}

UNTIMED void untimed_leaf()
{
	sink++;
}
UNTIMED void dispatch(void (*function)())
{
	function();
	sink++;
}
/* Two rare functions return to the same place as a hot one. */
UNTIMED void share_site()
{
	dispatch(t_tail_first);
	dispatch(t_tail_middle);
	for (int i = 0; i < 200000; i++)
		dispatch(untimed_leaf);
}

static void run_once(const char *mode)
{
	auto is = [mode](const char *name) { return !strcmp(mode, name); };

	if (is("request"))
		t_request(0);
	else if (is("slow"))
		t_request(20);
	else if (is("fib"))
		t_fib(10);
	else if (is("tail"))
		t_tail_first(), t_tail_out(2), t_ping(9);
	else if (is("throw"))
		t_catch();
	else if (is("longjmp"))
		t_setjmp();
	else if (is("coroutines"))
		t_schedule();
	else if (is("signal"))
		t_signalled();
	else if (is("pointer"))
		pointer();
	else if (is("hot"))
		t_hot_loop();
	else if (is("shared"))
		share_site();
	else if (is("levels"))
		t_level1(30000000), t_outside();
	else
		exit(2);
	sink++;
}

static void repeat(const char *mode, long count)
{
	while (count--)
		run_once(mode);
}

int main(int argc, char **argv)
{
	long count = argc > 2 ? atol(argv[2]) : 1;

	gate_wait();
	if (!strcmp(argv[1], "clock")) {
		time_calls(count);
	} else if (!strcmp(argv[1], "fork")) {
		t_fork(count);
	} else if (!strcmp(argv[1], "threads")) {
		std::thread first(repeat, "request", count), second(repeat, "request", count);

		first.join();
		second.join();
	} else if (!strcmp(argv[1], "server")) {
		repeat("request", count);
		t_request(200);
		repeat("request", count);
	} else if (!strcmp(argv[1], "mixed")) {
		for (const char *mode : { "request", "fib", "tail", "throw", "longjmp", "pointer" })
			repeat(mode, count);
	} else {
		repeat(argv[1], count);
	}
	puts("done");
}
