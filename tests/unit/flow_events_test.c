// SPDX-License-Identifier: BSD-2-Clause
/* Packets that tell of no branch: PTWRITE values, power events and transactions. */
#include <setjmp.h>
#include <stdarg.h>

#include "tests/support/toy_trace.h"

#include <cmocka.h>

static void ptwrite_shows_with_or_without_its_address(void **state)
{
	toy_trace_begin(toy_trace_config(), "main");
	for (uint32_t has_fup = 0; has_fup < 2; has_fup++) {
		uint64_t address = toy_choose(toy, TOY_PTWRITE);

		tracing_packet(toy->cpu,
			       (struct pt_packet){ .type = ppt_ptw,
						   .payload.ptw = { 0xa + has_fup, 0, has_fup } });
		if (has_fup)
			tracing_address(toy->cpu, ppt_fup, address);
		toy_leaf(toy, "f");
	}
	assert_string_equal(toy_calls(toy, FIRST), "main?{ ptwrite(a) f{ } ptwrite(b) f{ } ~");
}

static void power_and_transaction_packets_leave_the_flow_alone(void **state)
{
	struct pt_packet tsx = { .type = ppt_mode,
				 .payload.mode = { pt_mol_tsx, .bits.tsx.intx = 1 } };
	static const enum pt_packet_type others[] = { ppt_pwre, ppt_pwrx,   ppt_mnt,
						      ppt_vmcs, ppt_exstop, ppt_pad };

	toy_trace_begin(toy_trace_config(), "main");
	toy_choose(toy, TOY_CHOOSE);
	tracing_packet(toy->cpu, tsx);
	tracing_address(toy->cpu, ppt_fup, toy->address);
	toy_call(toy, "doomed");
	tsx.payload.mode.bits.tsx = (struct pt_packet_mode_tsx){ .abrt = 1 };
	tracing_packet(toy->cpu, tsx);
	tracing_interrupt(toy->cpu, toy->address, toy_address(toy, "main", TOY_CHOOSE));
	toy->address = toy_address(toy, "main", TOY_CHOOSE);
	for (size_t i = 0; i < ARRAY_SIZE(others); i++)
		tracing_packet(toy->cpu, (struct pt_packet){ .type = others[i] });
	toy_leaf(toy, "f");
	assert_string_equal(toy_calls(toy, FIRST), "main?{ doomed{ ^ f{ } ~");
}

#define TEST(name) cmocka_unit_test_teardown(name, toy_trace_free)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(ptwrite_shows_with_or_without_its_address),
		TEST(power_and_transaction_packets_leave_the_flow_alone),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
