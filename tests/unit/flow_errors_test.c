// SPDX-License-Identifier: BSD-2-Clause
/* What is missing from a trace, what is wrong with it, and what the user is told of that. */
#include <dlfcn.h>
#include <setjmp.h>
#include <stdarg.h>

#include "common/log.h"
#include "tests/support/toy_trace.h"

#include <cmocka.h>

static char *messages, *log_text;

static void keep_message(void *context, enum log_level level, const char *text)
{
	fprintf(context, "%s\n", text);
}

/* Decodes once more, into `messages` and, with `logged`, `log_text`. */
static void decode_with_messages(bool logged, size_t log_on_error_bytes)
{
	size_t size;
	struct flow_totals totals;

	free(messages);
	free(log_text);

	FILE *out = open_memstream(&messages, &size), *log = open_memstream(&log_text, &size);

	log_listen(keep_message, out);
	flow_run(toy->rig.trace,
		 &(struct flow_options){ .log_file = logged ? log : NULL,
					 .log_on_error_bytes = log_on_error_bytes },
		 NULL, &totals);
	log_listen(NULL, NULL);
	fclose(out);
	fclose(log);
}

static size_t count_in(const char *text, const char *part)
{
	size_t count = 0;

	for (; (text = strstr(text, part)); text++)
		count++;
	return count;
}

static void add_bytes(const char *bytes, size_t size)
{
	tracing_flush(toy->cpu);
	for (size_t i = 0; i < size; i++)
		array_push(&toy->cpu->bytes, (uint8_t)bytes[i]);
}

static int free_all(void **state)
{
	free(messages);
	free(log_text);
	messages = log_text = NULL;
	return toy_trace_free(state);
}

/* A sink for FLOW_COUNTS, which gets only gaps and errors. */
static int keep_reason(void *context, const struct event *events, size_t count)
{
	*(const char **)context = events->gap_or_error->reason;
	return 0;
}

static void an_overrun_cuts_every_thread_that_ran_in_it(void **state)
{
	toy_trace_begin_on_cpus(toy_trace_config());
	toy_trace_switch(LONG_NS, 0, SECOND);
	toy_trace_run_briefly("b", "two");
	toy_trace_switch(LONG_NS, SECOND, FIRST);
	toy_trace_run_briefly("a", "one");
	add_bytes("\x6d\x01", 2); /* the start of a TIP */

	struct record gap = { RECORD_GAP, .time_ns = toy->cpu->tsc,
			      .gap = { .cause = GAP_OVERRUN, .offset = toy->cpu->bytes.count } };

	toy_trace_switch(LONG_NS, FIRST, SECOND);
	gap.gap.end_ns = toy->cpu->tsc;
	flow_rig_add(&toy->rig, gap);
	add_bytes("\x02\xff", 2);
	tracing_psb(toy->cpu, 0);
	toy_trace_run_briefly("b", "two");
	toy_trace_switch(LONG_NS, SECOND, 0);
	assert_string_equal(toy_calls(toy, FIRST), "a?{ one{ } ~ gap");
	assert_string_equal(toy_calls(toy, SECOND), "b?{ two{ } ~ gap b?{ two{ } ~");
	assert_int_equal(toy->rig.totals.gaps, 1);
	decode_with_messages(true, 1000);
	assert_string_equal(log_text, "");
	assert_string_equal(messages, "");
}

static void a_gap_of_unknown_cause_is_a_loss(void **state)
{
	toy_trace_begin(toy_trace_config(), "main");
	toy_leaf(toy, "f");
	toy_interrupt(toy);
	/* The low byte of this cause is GAP_STOPPED, which is no loss. */
	flow_rig_add(&toy->rig,
		     (struct record){ RECORD_GAP, .time_ns = toy->cpu->tsc,
				      .gap = { .id = { .per_thread = true, .number = FIRST },
					       .cause = 0x100 + GAP_STOPPED,
					       .offset = toy->cpu->bytes.count } });
	assert_string_equal(toy_calls(toy, FIRST), "main?{ f{ } ~ gap");
	assert_int_equal(toy->rig.totals.gaps, 1);

	const char *reason = NULL;

	flow_run(toy->rig.trace, &(struct flow_options){ .detail = FLOW_COUNTS },
		 &(struct event_sink){ keep_reason, &reason }, &toy->rig.totals);
	assert_string_equal(reason, "unknown cause");
}

static void half_a_packet_and_trace_from_before_the_start_are_no_errors(void **state)
{
	toy_trace_begin_on_cpus(toy_trace_config());
	add_bytes("\xff\x02\xff\x02\x82", 5);
	toy->cpu->tsc -= LONG_NS;
	toy_trace_run_briefly("old", "older");
	toy_trace_switch(2 * (uint64_t)LONG_NS, 0, FIRST);
	toy_trace_run_briefly("new", "newer");
	toy_trace_switch(LONG_NS, FIRST, 0);
	assert_string_equal(toy_calls(toy, FIRST), "new?{ newer{ } ~");
	assert_string_equal(toy_calls(toy, 0), "");
}

static void a_mode_packet_at_the_end_of_the_trace_costs_no_call(void **state)
{
	toy_trace_begin(toy_trace_config(), "main");
	toy_call(toy, "f");
	add_bytes("\x99\x01", 2);
	toy->cpu->enabled = false;
	assert_string_equal(toy_calls(toy, FIRST), "main?{ f{ ~ ~ gap");
	assert_int_equal(toy->rig.totals.gaps, 0);
}

static void an_unknown_packet_is_named_and_decoding_resumes(void **state)
{
	toy_trace_begin(toy_trace_config(), "main");
	toy_leaf(toy, "f");
	add_bytes("\x02\x0b\x01\x0e", 4);
	toy_leaf(toy, "lost");
	tracing_psb(toy->cpu, toy->address);
	toy_leaf(toy, "g");
	assert_string_equal(toy_calls(toy, FIRST), "main?{ f{ } ~ error main?{ g{ } ~");
	decode_with_messages(false, 0);
	assert_int_equal(count_in(messages, "an unknown or damaged packet"), 1);
}

/* Stands in for a newer libipt, which reads a further packet and gives it a type of its own. */
static bool libipt_reads_more;

int pt_pkt_next(struct pt_packet_decoder *decoder, struct pt_packet *packet, size_t size)
{
	__typeof__(pt_pkt_next) *real = dlsym(RTLD_NEXT, "pt_pkt_next");
	int status = real(decoder, packet, size);
	uint64_t offset;

	if (!libipt_reads_more || status != -pte_bad_opc)
		return status;
	*packet = (struct pt_packet){ .type = 100, .size = 4 };
	pt_pkt_get_offset(decoder, &offset);
	pt_pkt_sync_set(decoder, offset + packet->size);
	return packet->size;
}

static void a_packet_that_only_a_newer_libipt_reads_is_unknown_too(void **state)
{
	libipt_reads_more = true;
	an_unknown_packet_is_named_and_decoding_resumes(state);
	libipt_reads_more = false;
}

static void an_unknown_cpu_gives_one_warning_and_its_erratum(void **state)
{
	struct record_pt_config config = toy_trace_config();

	config.model = 0xfe;
	toy_trace_begin(config, "main");

	uint64_t next = toy_syscall(toy);

	/* BDM70: the header names an address although tracing is off. */
	toy->cpu->enabled = true;
	tracing_psb(toy->cpu, next);
	toy_enable(toy, next);
	toy_leaf(toy, "f");
	assert_string_equal(toy_calls(toy, FIRST), "main?{ f{ } ~");
	decode_with_messages(false, 0);
	assert_int_equal(count_in(messages, "CPU 6/254/0 is not a model"), 1);
	assert_int_equal(count_in(messages, "the errata of the latest ones"), 1);
	assert_int_equal(count_in(messages, "\n"), 1);
}

static void call_missing_library(void)
{
	struct record mapping = {
		RECORD_MAPPING, 0,
		RIG_PID,	RIG_PID,
		RIG_BEGIN_NS,	.mapping = { 0x700000, 4096, .path = "/lib/gone.so" }
	};
	uint64_t next = toy_choose(toy, TOY_CALL) + TOY_CALL_BYTES;

	flow_rig_add(&toy->rig, mapping);
	tracing_step(toy->cpu, INSTRUCTION_INDIRECT_CALL, next, 0x700010);
	tracing_step(toy->cpu, INSTRUCTION_CONDITIONAL, 0, 0);
	tracing_address(toy->cpu, ppt_tip, next);
	toy->address = next;
}

static void a_missing_image_is_named_once_and_costs_only_its_own_code(void **state)
{
	toy_trace_begin(toy_trace_config(), "main");
	call_missing_library();
	toy_leaf(toy, "f");
	call_missing_library();
	assert_string_equal(
		toy_calls(toy, FIRST),
		"main?{ gone.so+0x10{ ~ ~ error main?{ f{ } gone.so+0x10{ ~ ~ error main?{ ~");
	decode_with_messages(false, 0);
	assert_int_equal(
		count_in(
			messages,
			"  2 in /lib/gone.so, first at 0.001000000, cpu ?, pid 100, tid 100, rig.pt offset 0x"),
		1);
	assert_int_equal(count_in(messages, "/lib/gone.so"), 1);
	assert_int_equal(count_in(messages, "--symfs"), 1);
	assert_int_equal(count_in(messages, "2 trace errors"), 1);
}

static void errors_are_grouped_by_cause_and_address(void **state)
{
	toy_trace_begin(toy_trace_config(), "main");
	/* Interrupts into five unknown handlers, of which the last takes the most. */
	for (uint64_t i = 0; i < 100; i++) {
		tracing_interrupt(toy->cpu, toy->address, 0x900000 + (i < 4 ? i : 4));
		tracing_address(toy->cpu, ppt_tip, toy->address);
	}
	tracing_step(toy->cpu, INSTRUCTION_CONDITIONAL, 0, 0);
	toy_calls(toy, FIRST);
	assert_int_equal(toy->rig.totals.errors, 101);
	decode_with_messages(false, 0);
	assert_ptr_equal(
		strstr(messages, "100 trace errors: no code is known at this address; its mapping"),
		messages);
	assert_int_equal(count_in(messages, "again\n  96 at 0x900004, first at"), 1);
	assert_int_equal(
		count_in(messages, "\n  2 at 2 more places\n1 trace error: the trace does not fit"),
		1);
	assert_int_equal(count_in(messages, " (main), first at"), 1);
	assert_int_equal(count_in(messages, "\n"), 8);
}

static void the_log_on_error_is_the_end_of_the_whole_log(void **state)
{
	toy_trace_begin(toy_trace_config(), "main");
	for (int i = 0; i < 100; i++)
		toy_leaf(toy, "f");
	tracing_psb(toy->cpu, toy->address);
	call_missing_library();
	toy_calls(toy, FIRST);
	decode_with_messages(true, 0);
	assert_int_equal(count_in(log_text, "  c3\n"), 100);
	assert_int_equal(count_in(log_text, ": tnt.8 "), 101);

	char *whole = memory_string(log_text);

	decode_with_messages(true, 500);

	const char *part = strstr(whole, log_text);

	assert_true(part && part > whole && part[-1] == '\n');
	assert_in_range(strstr(log_text, "trace error") - log_text, 450, 500);
	free(whole);
}

static void code_that_loops_without_packets_is_an_error_and_no_hang(void **state)
{
	toy_trace_begin(toy_trace_config(), "main");
	flow_rig_add_code(&toy->rig, RIG_PID, RIG_BEGIN_NS, toy_address(toy, "spin", TOY_ENTRY),
			  (const uint8_t *)"\x90\xeb\xfd", 3);
	toy_leaf(toy, "spin");
	toy_calls(toy, FIRST);
	decode_with_messages(false, 0);
	assert_int_equal(count_in(messages, "loops for ever"), 1);
}

#define TEST(name) cmocka_unit_test_teardown(name, free_all)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(an_overrun_cuts_every_thread_that_ran_in_it),
		TEST(a_gap_of_unknown_cause_is_a_loss),
		TEST(half_a_packet_and_trace_from_before_the_start_are_no_errors),
		TEST(a_mode_packet_at_the_end_of_the_trace_costs_no_call),
		TEST(an_unknown_packet_is_named_and_decoding_resumes),
		TEST(a_packet_that_only_a_newer_libipt_reads_is_unknown_too),
		TEST(an_unknown_cpu_gives_one_warning_and_its_erratum),
		TEST(a_missing_image_is_named_once_and_costs_only_its_own_code),
		TEST(errors_are_grouped_by_cause_and_address),
		TEST(the_log_on_error_is_the_end_of_the_whole_log),
		TEST(code_that_loops_without_packets_is_an_error_and_no_hang),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
