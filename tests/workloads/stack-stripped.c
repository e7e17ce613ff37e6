// SPDX-License-Identifier: BSD-2-Clause
// build: -O2 -fomit-frame-pointer -static
/* Cold parts and a long jump, for a decoder that has only .eh_frame to go by. */
#include <setjmp.h>

static volatile int sink;
static jmp_buf top;

__attribute__((cold, noipa)) static void rare(void)
{
	sink++;
}

__attribute__((noipa)) static void split(int number)
{
	if (number & 1) {
		rare();
		sink += number * 7;
		rare();
	}
	sink++;
	sink++;
}

// NOLINTNEXTLINE(misc-no-recursion)
__attribute__((noipa)) static void descend(int levels)
{
	if (levels)
		descend(levels - 1);
	else if (sink)
		longjmp(top, 1);
	sink++;
}

int main(void)
{
	static volatile int jumps;

	for (int i = 0; i < 10; i++)
		split(i);
	setjmp(top);
	if (jumps++ < 3)
		descend(300);
	return 0;
}
