// SPDX-License-Identifier: BSD-2-Clause
// build: -O2 -fno-ipa-icf
// build trigger-names-stripped: -O2 -fno-ipa-icf -s
/* Functions and USDT probes for triggers to name. A slow call sleeps for SLOW_US. */
#define _SDT_HAS_SEMAPHORES 1
#include <cstdio>
#include <cstring>
#include <sys/sdt.h>
#include <sys/wait.h>
#include <thread>

#include "gate.h"

#define SLOW_US 300000
#define KEPT __attribute__((noipa))
#define SEMAPHORE(name) \
	volatile unsigned short shop_##name##_semaphore __attribute__((section(".probes"), used))

SEMAPHORE(order__start);
SEMAPHORE(order__done);
SEMAPHORE(operands);
SEMAPHORE(ratio);

static volatile int sink;
int stock[4] = { 10, 11, -12, 13 };

namespace app
{
template <class T> struct Codec {
	KEPT int parse(T value, int round)
	{
		if (round == 5 || round == 6)
			usleep(SLOW_US);
		if (round == 3 || round == 5)
			throw round;
		return sink + !value;
	}
};

KEPT int scale(int value)
{
	return value + sink;
}

KEPT int scale(const char *text)
{
	return *text + sink;
}
} // namespace app

extern "C" {
KEPT int step_read(int delay_us)
{
	if (delay_us)
		usleep(delay_us);
	return sink + 1;
}

KEPT int step_write(int delay_us)
{
	if (delay_us)
		usleep(delay_us);
	return sink + 2;
}

/* It leaves by a tail call, so both calls have their return address in one slot. */
KEPT int step_forward(int delay_us)
{
	return step_write(delay_us + sink);
}

KEPT int failing_part(void)
{
	usleep(SLOW_US);
	throw 0;
}

KEPT int whole_job(void)
{
	try {
		failing_part();
	} catch (int) {
	}
	return step_read(0) + usleep(SLOW_US);
}

/* 80 functions, from many_00 to many_79. */
#define ONE(n)                  \
	KEPT int many_##n(void) \
	{                       \
		return sink;    \
	}
#define TEN(n)    \
	ONE(n##0) \
	ONE(n##1) ONE(n##2) ONE(n##3) ONE(n##4) ONE(n##5) ONE(n##6) ONE(n##7) ONE(n##8) ONE(n##9)
// clang-format off
TEN(0) TEN(1) TEN(2) TEN(3) TEN(4) TEN(5) TEN(6) TEN(7)
	// clang-format on

	KEPT void open_order(int number)
{
	sink = sink * number;
}

KEPT void close_order(int number)
{
	sink = sink * (number + 1);
}
}

template <class T> static void parse_all(T value)
{
	for (int round = 0; round < 10; round++) {
		try {
			app::Codec<T>().parse(value, round);
		} catch (int) {
			usleep(1000);
		}
	}
}

static void take_steps()
{
	for (int i = 0; i < 30; i++)
		step_read(i == 7 ? SLOW_US : 0);
	for (int i = 0; i < 12; i++)
		step_write(0);
	for (int i = 0; i < 5; i++)
		sink = sink * step_forward(i == 2 ? SLOW_US : 0);
}

/* As real programs do, it prepares a probe's arguments only while somebody listens. */
static void serve_order(int number, bool is_slow, bool is_finished)
{
	char text[32];

	open_order(number);
	if (shop_order__start_semaphore) {
		snprintf(text, sizeof(text), "order %d", number);
		DTRACE_PROBE2(shop, order__start, text, -number);
	}
	if (is_slow)
		usleep(SLOW_US);
	if (!is_finished)
		return;
	if (shop_order__done_semaphore)
		DTRACE_PROBE(shop, order__done);
	close_order(number);
}

/* Of 20 orders, the 7th is slow and the 3rd is never finished. */
static void serve_orders(int first)
{
	for (int i = 1; i <= 20; i++)
		serve_order(first + i, i == 7, i != 3);
}

/* Each form of operand that compilers write. */
KEPT static void pass_operands(unsigned char byte, short half, const int *row, long index)
{
	DTRACE_PROBE6(shop, operands, -7, byte, half, stock[2], row[index - 1], "a literal");
	DTRACE_PROBE1(shop, ratio, half / 3.0);
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";

	gate_wait();
	if (!strcmp(mode, "templates")) {
		parse_all(1);
		parse_all("text");
	} else if (!strcmp(mode, "overloads")) {
		sink = app::scale(1) + app::scale(2) + app::scale("three");
	} else if (!strcmp(mode, "steps")) {
		take_steps();
	} else if (!strcmp(mode, "nested")) {
		whole_job();
	} else if (!strcmp(mode, "orders")) {
		std::thread other(serve_orders, 100);

		serve_orders(0);
		other.join();
	} else if (!strcmp(mode, "forked-orders")) {
		if (!fork())
			serve_orders(0);
		wait(nullptr);
	} else if (!strcmp(mode, "hang")) {
		serve_order(1, false, false);
		pause();
	} else if (!strcmp(mode, "operands")) {
		pass_operands(200, -2, stock, 4);
	} else {
		printf("%d\n", shop_order__start_semaphore + shop_order__done_semaphore);
	}
}
