// SPDX-License-Identifier: BSD-2-Clause
/* For listings that name inlined functions. */
static volatile int result;

static inline __attribute__((always_inline)) void inner(void)
{
	result = 0x1234;
}

static inline __attribute__((always_inline)) void middle(void)
{
	inner();
}

static void outer(void)
{
	middle();
}

int main(void)
{
	outer();
	return 0;
}
