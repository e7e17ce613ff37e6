// SPDX-License-Identifier: BSD-2-Clause
/* A jitdump's functions in the spaces of a trace: their times, bytes, lines and PT, and bad files.
 */
#include <stdio.h>
#include <sys/stat.h>

#include "common/clock.h"
#include "common/pt/packet_writer.h"
#include "decode/flow/flow.h"
#include "decode/model/source_frames.h"
#include "tests/support/jit_writer.h"
#include "tests/support/model_checks.h"
#include "tests/support/scratch_folder.h"

#define S NS_PER_S
#define V8 0xdeadbeef

/* Process 100 lives through a recording from 10 s to 100 s, and has the dump. */
#define OPEN(...)                                                                               \
	open_with(RECORD_LIST(START_AT(10 * S, ), RECORD_OF(TASK, 10 * S, 100, 100, ),          \
			      MAP_AT(10 * S, 100, 0x10000, 0x1000000, "//anon"),                \
			      MAP_AT(10 * S, 100, 0x1000, 0x1000, "/app/jit-7.dump (deleted)"), \
			      END_AT(100 * S), __VA_ARGS__))

static byte_list dump;
static const struct trace *trace;

static int begin_dump(void **state)
{
	scratch_folder_enter();
	array_free(&dump);
	jit_write_header(&dump, 0, 0);
	return mkdir("r", 0700) || mkdir("r/images", 0700);
}

static void open_with(const struct record *records, size_t count)
{
	records_save("r/" RECORDING_SIDEBAND, records, count);
	bytes_save("r/images/jit-100.dump", dump.items, dump.count);
	trace = MODEL_FROM(.path = "r");
}

static const struct space *space_at(uint32_t pid, uint64_t time_ns)
{
	return trace_space_at(trace, trace_thread_at(trace, pid, time_ns)->process, time_ns);
}

/* The first letter of the name at the address, which must also be its code; or '?' for neither. */
static char code_at(uint32_t pid, uint64_t time_ns, uint64_t address)
{
	const struct space *space = space_at(pid, time_ns);
	const char *symbol = trace_function_at(trace, space, address)->symbol;
	uint8_t byte = '?';

	space_read(space, address, &byte, 1);
	assert_int_equal(byte, symbol ? symbol[0] : '?');
	return (char)byte;
}

static size_t count_spaces(void)
{
	size_t count = 1;

	for (uint64_t time_ns = 0; (time_ns = space_at(100, time_ns)->end_ns) != TIME_NEVER;)
		count++;
	return count;
}

static void code_changes_at_its_own_times(void **state)
{
	jit_write_load(&dump, 5 * S, 0x10000, 32, "a");
	jit_write_load(&dump, 20 * S, 0x10000, 16, "b");
	jit_write_move(&dump, 30 * S, 0x10000, 0x10008, 16);
	jit_write_load(&dump, 40 * S, 0x20000, 16, "c");
	jit_write_move(&dump, 50 * S, 0x30000, 0x20000, 16);
	OPEN();
	assert_string_equal(take_logged(), "");
	assert_int_equal(code_at(100, 20 * S - 1, 0x10000), 'a');
	assert_int_equal(code_at(100, 20 * S, 0x10000), 'b');
	assert_true(space_at(100, 20 * S)->replaces);
	assert_int_equal(trace->jit_replacements.count, 3);
	assert_int_equal(code_at(100, 20 * S, 0x10010), 'a');
	assert_int_equal(code_at(100, 30 * S, 0x10007), '?');
	assert_int_equal(code_at(100, 30 * S, 0x10017), 'b');
	assert_int_equal(code_at(100, 40 * S - 21 * NS_PER_MS, 0x20000), '?');
	assert_int_equal(code_at(100, 40 * S - NS_PER_MS, 0x20000), 'c');
	assert_false(space_at(100, 40 * S)->replaces);
	assert_int_equal(code_at(100, 50 * S, 0x20000), '?');
}

static void times_may_be_of_the_tsc(void **state)
{
	dump.count = 0;
	jit_write_header(&dump, 0, 1);
	jit_write_load(&dump, 33 * S, 0x10000, 16, "a");
	jit_write_load(&dump, 60 * S, 0x10000, 16, "b");
	OPEN(CLOCK_AT(10 * S, 30 * S, 0), CLOCK_AT(100 * S, 300 * S, 0));
	assert_int_equal(code_at(100, 20 * S - 1000, 0x10000), 'a');
	assert_int_equal(code_at(100, 20 * S + 1000, 0x10000), 'b');
}

static void another_clock_names_only_memory_that_was_used_once(void **state)
{
	jit_write_load(&dump, 9000 * S, 0x10000, 16, "a");
	jit_write_load(&dump, 9001 * S, 0x10000, 16, "b");
	jit_write_load(&dump, 9002 * S, 0x20000, 16, "c");
	OPEN();
	assert_has(take_logged(),
		   "leaving out 1 function in reused memory, since its times do not");
	assert_int_equal(code_at(100, 50 * S, 0x10000), '?');
	assert_int_equal(code_at(100, 50 * S, 0x20000), 'c');
}

static void code_outlasts_mprotect_and_fork_but_not_exec(void **state)
{
	jit_write_load(&dump, 11 * S, 0x10000, 16, "a");
	jit_write_load(&dump, 40 * S, 0x10000, 16, "b");
	OPEN(MAP_AT(20 * S, 100, 0x10000, 0x2000000, "//anon"), FORK_AT(30 * S, 100, 200, ),
	     RECORD_OF(EXEC, 50 * S, 100, 100, ), MAP_AT(51 * S, 100, 0x10000, 0x1000, "//anon"));
	assert_int_equal(code_at(100, 25 * S, 0x10000), 'a');
	assert_int_equal(code_at(100, 45 * S, 0x10000), 'b');
	assert_int_equal(code_at(200, 45 * S, 0x10000), 'a');
	assert_int_equal(code_at(100, 55 * S, 0x10000), '?');
}

static void many_loads_make_few_spaces(void **state)
{
	for (uint64_t i = 0; i < 50000; i++)
		jit_write_load(&dump, 20 * S + i * 20 * NS_PER_US, 0x10000 + i * 16, 16,
			       i % 2 ? "odd" : "even");
	OPEN();
	assert_int_equal(count_spaces(), 101);
	assert_int_equal(trace->jit_replacements.count, 0);
	assert_int_equal(code_at(100, 21 * S, 0x10000 + 49999 * 16), 'o');
	assert_ptr_equal(trace_function_at(trace, space_at(100, 21 * S), 0x10000),
			 trace_function_at(trace, space_at(100, 21 * S), 0x10020));
}

static const char *line_of_sample(size_t index)
{
	const struct function *line =
		trace_sample_source(trace, &trace->samples.items[index], 0).items->at_line;
	static char text[64];

	snprintf(text, sizeof(text), "%s:%u", line->source_file ?: "", line->source_line);
	return text;
}

static void lines_of_v8_are_shifted_back_and_keep_the_end_of_a_freed_path(void **state)
{
	static const char freed[] = "\xbb\x7fI\xe3\xebU\0\0\xd2_\xa6\x12\xa4\x9e\xe1\xf3/b.js";

	dump.count = 0;
	jit_write_header(&dump, V8, 0);
	jit_write_lines(&dump, 0x10000, 0x10044, 0x10048, "a.js", sizeof("a.js"));
	jit_write_load(&dump, 11 * S, 0x10000, 16, "a");
	jit_write_lines(&dump, 0x20000, 0x20040, 0x20048, freed, sizeof(freed));
	jit_write_load(&dump, 11 * S, 0x20000, 16, "b");
	jit_write_lines(&dump, 0x30000, 0x30000, 0x30048, "c.js", sizeof("c.js"));
	jit_write_load(&dump, 11 * S, 0x30000, 16, "c");
	OPEN(SAMPLE_AT(20 * S, 100, TIMER, 0x10003), SAMPLE_AT(21 * S, 100, TIMER, 0x10007),
	     SAMPLE_AT(22 * S, 100, TIMER, 0x10008), SAMPLE_AT(23 * S, 100, TIMER, 0x20007),
	     SAMPLE_AT(24 * S, 100, TIMER, 0x20008), SAMPLE_AT(25 * S, 100, TIMER, 0x30008));
	assert_string_equal(line_of_sample(0), ":0");
	assert_string_equal(line_of_sample(1), "a.js:1");
	assert_string_equal(line_of_sample(2), "a.js:2");
	assert_string_equal(line_of_sample(3), ".../b.js:1");
	assert_string_equal(line_of_sample(4), ".../b.js:2");
	assert_string_equal(take_logged(), "");
	assert_string_equal(line_of_sample(5), ":0");
	assert_has(take_logged(), "leaving out the lines of some functions");
}

static void a_file_may_end_at_any_byte(void **state)
{
	size_t first_end;

	jit_write_load(&dump, 11 * S, 0x10000, 4, "a");
	first_end = dump.count;
	jit_write_load(&dump, 11 * S, 0x20000, 4, "b");
	while (dump.count--) {
		OPEN();
		assert_string_equal(take_logged(), "");
		assert_int_equal(code_at(100, 50 * S, 0x10000),
				 dump.count >= first_end ? 'a' : '?');
		assert_int_equal(code_at(100, 50 * S, 0x20000), '?');
	}
}

static void damage_is_named_with_its_place(void **state)
{
	jit_write_load(&dump, 11 * S, 0x10000, 4, "a");
	jit_write_load(&dump, 11 * S, UINT64_MAX - 1, 4, "b");
	OPEN();
	assert_has(take_logged(), "jit-100.dump: reading only its first 102 bytes, since a record");
	assert_int_equal(code_at(100, 50 * S, 0x10000), 'a');
	dump.items[4] = 3;
	OPEN();
	assert_has(take_logged(), "unknown version");
	dump.items[0] = 0;
	OPEN();
	assert_has(take_logged(), "no little-endian jitdump");
}

static void nameless_samples_are_one_function_with_their_compilers_advice(void **state)
{
	const struct function *function;

	trace = MODEL_OF(START_AT(1, ), RECORD_OF(TASK, 1, 100, 100, ),
			 MAP_AT(1, 100, 0x1000, 0x1000, "/dotnet/libcoreclr.so"),
			 MAP_AT(1, 100, 0x2000, 0x1000, "/dotnet/System.Linq.dll"),
			 MAP_AT(1, 100, 0x3000, 0x1000, "/memfd:doublemapper"),
			 SAMPLE_AT(2, 100, TIMER, 0x3010, 0x2020, 0x1030), END_AT(3));
	function = trace_sample_function(trace, trace->samples.items, 0);
	assert_string_equal(function->name, "[JIT code]");
	assert_has(function->image->advice, "DOTNET_PerfMapEnabled=1");
	assert_ptr_equal(trace_sample_function(trace, trace->samples.items, 1), function);
	assert_string_equal(trace_sample_function(trace, trace->samples.items, 2)->name,
			    "libcoreclr.so+0x2f");
}

/* As code, these names are `ret`, which needs a TIP, and `je`, which needs a TNT bit. */
#define RETURNS "\xc3"
#define BRANCHES "\x74"

static void begin_run(struct packet_writer *writer, uint64_t time_ns, uint64_t address)
{
	packet_write_bare(writer, ppt_psb);
	packet_write_tsc(writer, time_ns);
	packet_write_mode(writer, 64);
	packet_write_bare(writer, ppt_psbend);
	packet_write_ip(writer, ppt_tip_pge, pt_ipc_sext_48, address);
}

static void end_run(struct packet_writer *writer, uint64_t address)
{
	packet_write_ip(writer, ppt_fup, pt_ipc_sext_48, address);
	packet_write_bare(writer, ppt_tip_pgd);
}

/* Frees the writer. */
static void assert_decodes(struct packet_writer *writer, uint64_t instructions)
{
	struct flow_totals totals;

	bytes_save("r/trace.thr100.pt", writer->bytes.items, writer->bytes.count);
	packet_writer_free(writer);
	OPEN();
	assert_int_equal(
		flow_run(trace, &(struct flow_options){ .detail = FLOW_CALLS }, NULL, &totals), 0);
	assert_int_equal(totals.errors, 0);
	assert_int_equal(totals.instructions, instructions);
}

static void a_run_of_pt_goes_on_in_the_new_code(void **state)
{
	struct packet_writer writer = { 0 };

	jit_write_load(&dump, 11 * S, 0x10000, 16, RETURNS);
	jit_write_load(&dump, 20 * S, 0x10000, 16, BRANCHES);
	begin_run(&writer, 19 * S, 0x10000);
	packet_write_ip(&writer, ppt_tip, pt_ipc_sext_48, 0x10000);
	packet_write_tsc(&writer, 21 * S);
	packet_write_ip(&writer, ppt_tip, pt_ipc_sext_48, 0x10000);
	packet_write_bit(&writer, false);
	end_run(&writer, 0x10002);
	assert_decodes(&writer, 3);
}

static void a_run_that_ends_long_after_a_replacement_keeps_the_old_code(void **state)
{
	struct packet_writer writer = { 0 };

	jit_write_load(&dump, 11 * S, 0x10000, 16, RETURNS);
	jit_write_load(&dump, 20 * S, 0x10000, 16, BRANCHES);
	begin_run(&writer, 19 * S, 0x10000);
	packet_write_tsc(&writer, 19 * S + 1);
	packet_write_ip(&writer, ppt_tip, pt_ipc_sext_48, 0x10000);
	packet_write_tsc(&writer, 90 * S);
	end_run(&writer, 0x10000);
	assert_decodes(&writer, 1);
}

static void pt_follows_thousands_of_replacements(void **state)
{
	struct packet_writer writer = { 0 };
	const uint64_t count = 30000;

	for (uint64_t i = 0; i < count; i++) {
		uint64_t time_ns = 20 * S + i * 10 * NS_PER_US, address = 0x10000 + i % 999 * 16;

		jit_write_load(&dump, time_ns, address, 16, i % 2 ? RETURNS : BRANCHES);
		begin_run(&writer, time_ns + 1, address);
		if (i % 2)
			packet_write_ip(&writer, ppt_tip, pt_ipc_sext_48, address + 2);
		else
			packet_write_bit(&writer, false);
		end_run(&writer, address + 2);
	}
	assert_decodes(&writer, count);
}

#define TEST(name) cmocka_unit_test_setup(name, begin_dump)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(code_changes_at_its_own_times),
		TEST(times_may_be_of_the_tsc),
		TEST(another_clock_names_only_memory_that_was_used_once),
		TEST(code_outlasts_mprotect_and_fork_but_not_exec),
		TEST(many_loads_make_few_spaces),
		TEST(lines_of_v8_are_shifted_back_and_keep_the_end_of_a_freed_path),
		TEST(a_file_may_end_at_any_byte),
		TEST(damage_is_named_with_its_place),
		TEST(a_run_of_pt_goes_on_in_the_new_code),
		TEST(a_run_that_ends_long_after_a_replacement_keeps_the_old_code),
		TEST(pt_follows_thousands_of_replacements),
		TEST(nameless_samples_are_one_function_with_their_compilers_advice),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
