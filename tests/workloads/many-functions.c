// SPDX-License-Identifier: BSD-2-Clause
/* Has 1,000 functions named some_*, and 4,000 named more_*. Calls each of the first once. */
#include "gate.h"

void call_each(void);

/* In assembler, which builds many times as fast. */
__asm__(".macro thousand what, prefix\n"
	".irpc x, 0123456789\n"
	".irpc y, 0123456789\n"
	".irpc z, 0123456789\n"
	"\\what \\prefix\\x\\y\\z\n"
	".endr\n"
	".endr\n"
	".endr\n"
	".endm\n"
	".macro define name\n"
	".type \\name, @function\n"
	"\\name: push %rbx; pop %rbx; ret\n"
	".size \\name, . - \\name\n"
	".endm\n"
	".text\n"
	".irp group, some_, more_0, more_1, more_2, more_3\n"
	"thousand define, \\group\n"
	".endr\n"
	".type call_each, @function\n"
	"call_each: thousand call, some_\n"
	"ret\n"
	".size call_each, . - call_each\n");

int main(void)
{
	gate_wait();
	call_each();
	return 0;
}
