// SPDX-License-Identifier: BSD-2-Clause
/* Uses a second of CPU time: three parts in heavy() and one in light(). */
#include <time.h>

#include "tests/workloads/gate.h"

static void spin(long rounds)
{
	while (rounds--)
		__asm__ volatile("imul %%eax, %%eax" ::: "eax");
}

static void heavy(long rounds)
{
	spin(3 * rounds);
}

static void light(long rounds)
{
	spin(rounds);
}

int main(void)
{
	gate_wait();
	while (clock() < CLOCKS_PER_SEC) {
		/* Uneven, so that it cannot keep step with the timer. */
		long rounds = 20000 + random() % 40000;

		heavy(rounds);
		light(rounds);
	}
	return 0;
}
