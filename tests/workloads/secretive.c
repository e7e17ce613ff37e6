// SPDX-License-Identifier: BSD-2-Clause
/* secretive SECRET [FILE]: spins with SECRET all over its stack, and FILE mapped as code. */
#include <err.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#include "tests/workloads/gate.h"

static void spin_over(const char *secret)
{
	char stack[2048];

	for (size_t i = 0; i < sizeof(stack); i++)
		stack[i] = secret[i % strlen(secret)];
	while (clock() < CLOCKS_PER_SEC / 5)
		for (volatile int i = 0; i < 100000; i++)
			continue;
}

int main(int argc, char **argv)
{
	if (argc > 2 && mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE,
			     open(argv[2], O_RDONLY), 0) == MAP_FAILED)
		err(1, "%s", argv[2]);
	gate_wait();
	spin_over(argv[1]);
	return 0;
}
