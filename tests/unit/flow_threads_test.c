// SPDX-License-Identifier: BSD-2-Clause
/* Whose trace it is: by time, by CR3, across the kernel, and beside a virtual machine. */
#include <setjmp.h>
#include <stdarg.h>

#include "common/clock.h"
#include "tests/support/toy_trace.h"

#include <cmocka.h>

#define OTHER_PID 200
#define MTC_NS (TRACING_TICKS_PER_CRYSTAL << TRACING_MTC_PERIOD)

static void a_thread_keeps_its_stack_from_cpu_to_cpu(void **state)
{
	toy_trace_begin_on_cpus(toy_trace_config());
	toy->address = toy_address(toy, "main", TOY_CHOOSE);
	for (int i = 0; i < 4; i++) {
		toy->cpu = &toy->cpus[1 - i % 2];
		toy_trace_switch(LONG_NS, 0, FIRST);
		toy_enable(toy, toy->address);
		if (i < 2)
			toy_call(toy, i ? "g" : "f");
		else
			toy_return(toy);
		toy_interrupt(toy);
		toy_trace_switch(LONG_NS, FIRST, 0);
	}
	assert_string_equal(toy_calls(toy, FIRST), "main?{ f{ g{ } } ~");
}

/* Both threads run once with room around them, and then within one MTC period. */
static void switch_within_an_mtc_period(const char *first, const char *second)
{
	toy_trace_begin_on_cpus(toy_trace_config());
	toy_trace_switch(LONG_NS, 0, SECOND);
	toy_trace_run_briefly(second, "two");
	toy_trace_switch(LONG_NS, SECOND, FIRST);
	toy_trace_run_briefly(first, "one");
	toy_wait(toy, 2 * (uint64_t)MTC_NS - toy->cpu->tsc % MTC_NS);
	toy_trace_run_briefly(first, "one");
	toy_trace_switch(10, FIRST, SECOND);
	toy_trace_run_briefly(second, "two");
	toy_trace_switch(LONG_NS, SECOND, 0);
}

static void where_a_thread_stopped_decides_what_time_cannot(void **state)
{
	switch_within_an_mtc_period("a", "b");
	assert_string_equal(toy_calls(toy, FIRST), "a?{ one{ } one{ } ~");
	assert_string_equal(toy_calls(toy, SECOND), "b?{ two{ } two{ } ~");
}

static void a_run_that_fits_two_threads_goes_to_neither(void **state)
{
	switch_within_an_mtc_period("same", "same");
	assert_string_equal(toy_calls(toy, FIRST), "same?{ one{ } ~ gap gap");
	assert_string_equal(toy_calls(toy, SECOND), "same?{ two{ } ~ gap");
	assert_int_equal(toy->rig.totals.gaps, 2);
}

static void far_branch(enum toy_item item, enum instruction_kind kind, uint64_t target)
{
	toy_choose(toy, item);
	tracing_step(toy->cpu, kind, 0, target);
	toy->address = target;
}

static struct record_pt_config kernel_config(void)
{
	struct record_pt_config config = toy_trace_config();

	config.kernel = true;
	return config;
}

static void system_calls_and_interrupts_nest_when_ring_0_is_traced(void **state)
{
	toy_trace_begin(kernel_config(), "main");
	far_branch(TOY_SYSCALL, INSTRUCTION_FAR_CALL, toy_address(toy, "k_entry", TOY_ENTRY));
	toy_call(toy, "k_read");
	tracing_interrupt(toy->cpu, toy->address, toy_address(toy, "k_timer", TOY_ENTRY));
	toy->address = toy_address(toy, "k_timer", TOY_ENTRY);
	far_branch(TOY_FAR_RETURN, INSTRUCTION_FAR_RETURN, toy_address(toy, "k_read", TOY_ENTRY));
	toy_return(toy);
	far_branch(TOY_FAR_RETURN, INSTRUCTION_FAR_RETURN,
		   toy_address(toy, "main", TOY_SYSCALL + 2));
	toy_leaf(toy, "f");
	assert_string_equal(toy_calls(toy, FIRST),
			    "main?{ k_entry{ k_read{ k_timer!{ } } } f{ } ~");
}

static void cr3_chooses_between_two_programs_at_one_address(void **state)
{
	static const uint8_t other_code[] = { 0x90, 0x90, 0x90, 0x90, 0x90, 0x90, 0x0f, 0x05 };
	struct record task = { RECORD_TASK,  0,
			       OTHER_PID,    OTHER_PID,
			       RIG_BEGIN_NS, .task = { "other", .cr3 = 0x7000 } };

	toy_trace_begin_on_cpus(kernel_config());

	uint64_t shared = toy_address(toy, "main", TOY_ENTRY);

	flow_rig_add(&toy->rig, task);
	flow_rig_add_code(&toy->rig, OTHER_PID, RIG_BEGIN_NS, shared, other_code,
			  sizeof(other_code));
	toy_trace_switch(LONG_NS, 0, FIRST);
	toy_enable(toy, shared);
	far_branch(TOY_SYSCALL, INSTRUCTION_FAR_CALL, toy_address(toy, "k_entry", TOY_ENTRY));

	/* No switch is recorded, so that only the packet can tell. Its low bits are a PCID. */
	toy_choose(toy, TOY_LOAD_CR3);
	tracing_packet(toy->cpu, (struct pt_packet){ .type = ppt_pip, .payload.pip.cr3 = 0x7800 });
	far_branch(TOY_FAR_RETURN, INSTRUCTION_FAR_RETURN, shared);
	tracing_disable(toy->cpu, 0);
	toy_trace_switch(LONG_NS, FIRST, 0);

	toy_calls(toy, FIRST);
	flow_rig_decode(&toy->rig, FLOW_INSTRUCTIONS);

	size_t others = 0;

	array_for_each(event, &toy->rig.events)
		others += event->kind == EVENT_INSTRUCTION && event->space->process &&
			  event->space->process->pid == OTHER_PID;
	assert_int_equal(others, 7);
	assert_int_equal(toy->rig.totals.errors, 0);
}

static void a_run_in_the_kernel_changes_threads_at_the_switch(void **state)
{
	toy_trace_begin_on_cpus(kernel_config());
	toy_trace_switch(LONG_NS, 0, FIRST);
	toy_enable(toy, toy_address(toy, "k_schedule", TOY_CHOOSE));
	toy_leaf(toy, "k_one");
	toy_trace_switch(LONG_NS, FIRST, SECOND);
	toy_leaf(toy, "k_two");
	toy_interrupt(toy);
	toy_trace_switch(LONG_NS, SECOND, 0);
	assert_string_equal(toy_calls(toy, FIRST), "k_schedule?{ k_one{ } ~");
	assert_string_equal(toy_calls(toy, SECOND), "k_schedule?{ k_two{ } ~");
}

static void a_switch_may_fall_at_a_deferred_tip(void **state)
{
	toy_trace_begin_on_cpus(kernel_config());
	toy->cpu->settings.defer_tips = true;
	toy_trace_switch(LONG_NS, 0, FIRST);
	toy_enable(toy, toy_address(toy, "k_schedule", TOY_CHOOSE));
	toy_call(toy, "k_one");
	toy_choose(toy, TOY_RETURN);
	toy_trace_switch(LONG_NS, FIRST, SECOND);
	/* The return begins a TNT packet, and all the TIPs that follow wait for it. */
	toy->address = toy->returns.items[--toy->returns.count];
	tracing_step(toy->cpu, INSTRUCTION_RETURN, 0, toy->address);
	toy_leaf(toy, "k_two");
	toy_interrupt(toy);
	toy_trace_switch(LONG_NS, SECOND, 0);
	assert_string_equal(toy_calls(toy, SECOND), "k_schedule?{ k_two{ } ~");
	assert_int_equal(toy->rig.totals.errors, 0);
}

/* FIRST runs a guest, whose clock is `ahead_ns` off, between two PSBs that have the host's time. */
static void run_guest(struct record_pt_config config, uint64_t ahead_ns)
{
	struct pt_packet pip = { .type = ppt_pip, .payload.pip.nr = config.kernel };

	toy_trace_begin_on_cpus(config);
	toy_trace_switch(LONG_NS, 0, FIRST);
	toy_trace_run_briefly("host", "before");
	toy->cpu->settings.mtc = false;
	if (config.kernel)
		tracing_packet(toy->cpu, pip);
	/* The guest has code at an address at which the host has other code. */
	tracing_address(toy->cpu, ppt_tip_pge, toy_address(toy, "unrelated", TOY_ENTRY));
	tracing_packet(toy->cpu, (struct pt_packet){ .type = ppt_psb });
	toy->cpu->last_address = 0;
	tracing_address(toy->cpu, ppt_fup, 0x5000);
	tracing_packet(toy->cpu, (struct pt_packet){ .type = ppt_tsc,
						     .payload.tsc.tsc = toy->cpu->tsc + ahead_ns });
	if (config.kernel)
		tracing_packet(toy->cpu, pip);
	tracing_packet(toy->cpu, (struct pt_packet){ .type = ppt_psbend });
	tracing_interrupt(toy->cpu, 0x5000, 0);
	pip.payload.pip.nr = false;
	if (config.kernel)
		tracing_packet(toy->cpu, pip);
	toy_trace_run_briefly("host", "after");
	toy_wait(toy, LONG_NS);
	tracing_psb(toy->cpu, 0);
	toy_trace_switch(LONG_NS, FIRST, SECOND);
	toy_trace_switch(10 * (uint64_t)LONG_NS, SECOND, 0);
	flow_rig_add(&toy->rig, (struct record){ RECORD_END, .time_ns = toy->cpu->tsc });
	assert_string_equal(toy_calls(toy, FIRST), "host?{ before{ } ~ gap gap host?{ after{ } ~");
	assert_string_equal(toy_calls(toy, SECOND), "");
}

static void the_time_of_a_guest_moves_no_code_to_another_thread(void **state)
{
	run_guest(kernel_config(), 5 * (uint64_t)LONG_NS);
}

static void without_ring_0_a_guest_is_known_by_its_time(void **state)
{
	run_guest(toy_trace_config(), 60 * NS_PER_S);
}

/* FIRST's guest, whose clock is a minute ahead, writes the stream's last TSC. */
static void end_with_guest_time(bool is_in_header)
{
	struct pt_packet tsc = { .type = ppt_tsc };

	toy_trace_begin_on_cpus(toy_trace_config());
	toy_trace_switch(LONG_NS, 0, FIRST);
	toy_trace_run_briefly("host", "before");
	toy->cpu->settings.mtc = false;
	tsc.payload.tsc.tsc = toy->cpu->tsc + 60 * NS_PER_S;
	if (is_in_header) {
		tracing_packet(toy->cpu, (struct pt_packet){ .type = ppt_psb });
		toy->cpu->last_address = 0;
	}
	tracing_packet(toy->cpu, tsc);
	if (is_in_header)
		tracing_packet(toy->cpu, (struct pt_packet){ .type = ppt_psbend });
	toy_trace_run_briefly("host", "after");
	toy_trace_switch(LONG_NS, FIRST, SECOND);
	toy_wait(toy, LONG_NS);
	flow_rig_add(&toy->rig, (struct record){ RECORD_END, .time_ns = toy->cpu->tsc });
}

static void the_last_psb_may_be_a_guests(void **state)
{
	end_with_guest_time(true);
	assert_string_equal(toy_calls(toy, FIRST), "host?{ before{ } after{ } ~");
	assert_string_equal(toy_calls(toy, SECOND), "");
}

/* A CPU also writes a TSC when its frequency changes. */
static void a_tsc_outside_a_header_may_be_a_guests(void **state)
{
	end_with_guest_time(false);
	assert_string_equal(toy_calls(toy, FIRST), "host?{ before{ } after{ } ~");
	assert_string_equal(toy_calls(toy, SECOND), "");
}

#define TEST(name) cmocka_unit_test_teardown(name, toy_trace_free)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_thread_keeps_its_stack_from_cpu_to_cpu),
		TEST(where_a_thread_stopped_decides_what_time_cannot),
		TEST(a_run_that_fits_two_threads_goes_to_neither),
		TEST(system_calls_and_interrupts_nest_when_ring_0_is_traced),
		TEST(cr3_chooses_between_two_programs_at_one_address),
		TEST(a_run_in_the_kernel_changes_threads_at_the_switch),
		TEST(a_switch_may_fall_at_a_deferred_tip),
		TEST(the_time_of_a_guest_moves_no_code_to_another_thread),
		TEST(without_ring_0_a_guest_is_known_by_its_time),
		TEST(the_last_psb_may_be_a_guests),
		TEST(a_tsc_outside_a_header_may_be_a_guests),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
