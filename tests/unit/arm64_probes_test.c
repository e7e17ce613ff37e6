// SPDX-License-Identifier: BSD-2-Clause
/* Which instructions of arm64 take a probe. The words are GNU as's. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "common/arm64/instructions.h"
#include "common/memory.h"

#define LDXR 0x885f7c20
#define STLXR 0x8800fc41
#define CMP 0x6b01001f
#define CBNZ 0x35000000
#define RET 0xd65f03c0

/* Whether the last of the instructions does. */
#define TAKES_PROBE(...) \
	last_takes_probe((uint32_t[]){ __VA_ARGS__ }, sizeof((uint32_t[]){ __VA_ARGS__ }))

static bool last_takes_probe(const uint32_t *words, size_t bytes)
{
	return a64_takes_probe((const uint8_t *)words + bytes - A64_BYTES, bytes - A64_BYTES);
}

static void what_the_kernel_steps_or_emulates_does(void **state)
{
	static const uint32_t words[] = {
		0xd503201f, 0xd50320ff, 0xd503211f, /* nop, xpaclri, pacia1716 */
		0xd503233f, 0xd503237f, 0xd503231f, /* paciasp, pacibsp, paciaz */
		0xd503245f, 0xd50324df, 0xd53bd040, /* bti c, bti jc, mrs of tpidr_el0 */
		0xd5033bbf, 0x88dffc00, 0xb8200041, /* dmb, ldar, ldadd */
		0x90000000, 0xa9bf7bfd, 0x14000000, /* adrp, stp, b */
		0x94000000, 0x54000001, 0xb4000000, /* bl, b.ne, cbz */
		0x36080000, 0xd61f0200, 0xd63f0020, /* tbz, br, blr */
	};

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		if (!TAKES_PROBE(words[i]))
			fail_msg("%08x is refused", words[i]);
	assert_true(TAKES_PROBE(RET));
}

static void what_some_kernel_rejects_or_runs_wrongly_does_not(void **state)
{
	static const uint32_t words[] = {
		0x00000001, 0xd4207d00, 0xd4000001, /* udf, brk, svc */
		0xd4400000, 0xd51b4400, 0xd51bd040, /* hlt, msr to fpcr and to tpidr_el0 */
		0xd503415f, 0xd53b4221, 0xd503203f, /* msr to dit, mrs of daif, yield */
		0xd503205f, 0xd50320bf, 0xd503229f, /* wfe, sevl, csdb */
		0xd50323bf, 0xd50323ff, 0xd503219f, /* autiasp, autibsp, autia1716 */
		0xd65f0bff, 0xd65f0fff, 0xd71f0801, /* retaa, retab, braa */
		0xd63f081f, 0xd69f03e0, 0x58000000, /* blraaz, eret, ldr of a literal */
		0x9c000000, 0x98000000, 0xd8000000, /* its forms for a vector, ldrsw and prfm */
		0x19010440, 0x19c20420, 0x54000010, /* cpyfp, setp, bc.eq */
	};

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		if (TAKES_PROBE(words[i]))
			fail_msg("%08x is accepted", words[i]);
}

static void nothing_from_an_exclusive_load_to_its_store_does(void **state)
{
	assert_false(TAKES_PROBE(LDXR));
	assert_false(TAKES_PROBE(LDXR, CBNZ));
	assert_false(TAKES_PROBE(LDXR, CBNZ, CMP));
	assert_false(TAKES_PROBE(LDXR, CBNZ, STLXR));
	assert_true(TAKES_PROBE(LDXR, CBNZ, STLXR, CBNZ));
	/* A return leaves the sequence, and another function may follow it. */
	assert_true(TAKES_PROBE(LDXR, CBNZ, RET));
	assert_true(TAKES_PROBE(LDXR, RET, CMP));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(what_the_kernel_steps_or_emulates_does),
		cmocka_unit_test(what_some_kernel_rejects_or_runs_wrongly_does_not),
		cmocka_unit_test(nothing_from_an_exclusive_load_to_its_store_does),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
