// SPDX-License-Identifier: BSD-2-Clause
/* Opening recordings and raw PT, whole, damaged and hostile. */
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/elf/binary.h"
#include "common/record/codec.h"
#include "tests/support/model_checks.h"
#include "tests/support/perf_writer.h"
#include "tests/support/scratch_folder.h"

#define SAVE(...) records_save("r/" RECORDING_SIDEBAND, RECORD_LIST(__VA_ARGS__))
#define save_text(path, text) bytes_save(path, text, sizeof(text) - 1)

static int make_folders(void **state)
{
	scratch_folder_enter();
	return mkdir("r", 0700) || mkdir("r/images", 0700);
}

static void save_psb(const char *path)
{
	byte_list bytes = { 0 };

	bytes_append_psb(&bytes, 1);
	bytes_save(path, bytes.items, bytes.count);
	array_free(&bytes);
}

static void streams_get_their_gaps(void **state)
{
	const struct trace *trace;
	const struct stream *streams;

	SAVE(START_AT(1, ), RECORD_OF(GAP, 7, 0, 0, .gap = { { false, 10 }, GAP_RESUME, 999, 8 }),
	     RECORD_OF(GAP, 5, 0, 0, .gap = { { false, 10 }, GAP_OVERRUN, 20, 0 }),
	     RECORD_OF(GAP, 5, 0, 0, .gap = { { true, 8 }, GAP_WRITE_FAILED, 0, 0 }), END_AT(9));
	save_psb("r/trace.cpu10.pt");
	save_psb("r/trace.cpu2.pt");
	save_psb("r/trace.thr7.pt");
	save_psb("r/trace.cpu3.pt.old");
	trace = MODEL_FROM(.path = "r/" RECORDING_SIDEBAND);
	assert_string_equal(take_logged(), "");
	assert_int_equal(trace->streams.count, 4);
	streams = trace->streams.items;
	assert_string_equal(streams[0].name, "trace.cpu2.pt");
	assert_true(streams[1].gaps.items[0].breaks_packets &&
		    !streams[1].gaps.items[1].breaks_packets);
	assert_int_equal(streams[1].gaps.items[0].end_ns, 9);
	assert_int_equal(streams[1].gaps.items[1].offset, streams[1].size);
	assert_int_equal(streams[2].thread->tid, 7);
	assert_int_equal(streams[3].gaps.count, 1);
}

static void newer_version_is_refused_by_name(void **state)
{
	SAVE(RECORD_OF(START, 1, 0, 0, .start = { RECORDING_VERSION + 1, .tool_version = "9.1" }));
	assert_null(MODEL_FROM(.path = "r"));
	assert_has(take_logged(), "format version 3, from iptbpf 9.1");
	SAVE(END_AT(1));
	assert_null(MODEL_FROM(.path = "r"));
	assert_has(take_logged(), "is FXT, but not a recording's");
}

static void put_event(struct fxt_buffer *buffer, const char *name, const char *field,
		      uint64_t value)
{
	const struct fxt_argument arguments[] = {
		{ .type = FXT_TEXT, .name.text = "future_text", .text = "x" },
		{ .type = FXT_UINT64, .name.text = field, .number = value },
	};

	fxt_put_event(buffer, &(struct fxt_event){ .time_ns = 2,
						   .category.text = "iptbpf",
						   .name.text = name,
						   .arguments = arguments,
						   .argument_count = ARRAY_SIZE(arguments) });
}

static void begin_recording(struct fxt_buffer *buffer)
{
	record_encode_preamble(buffer);
	record_encode(buffer, &START_AT(1, ));
}

static void save_recording(struct fxt_buffer *buffer)
{
	record_encode(buffer, &END_AT(9));
	bytes_save("r/" RECORDING_SIDEBAND, buffer->items, buffer->count * sizeof(uint64_t));
	array_free(buffer);
}

static void future_kinds_and_fields_are_skipped_with_one_warning(void **state)
{
	struct fxt_buffer buffer = { 0 };
	const struct trace *trace;
	const char *logged;

	begin_recording(&buffer);
	fxt_put_blob(&buffer, (struct fxt_string){ .text = "future_blob" }, FXT_BLOB_RAW, "x", 1);
	put_event(&buffer, "syscall", "number", 60);
	fxt_put_scheduling(&buffer, &(struct fxt_scheduling){ .kind = 9 });
	array_push(&buffer, FXT_PROFILER | 1 << 4 | 9 << 16); /* one word, of an unknown subtype */
	array_push(&buffer, 13 | 1 << 4); /* one word, of an unknown type */
	put_event(&buffer, "loss", "count", 7);
	save_recording(&buffer);
	trace = MODEL_FROM(.path = "r");
	logged = take_logged();
	assert_has(logged, "r/trace.fxt has 5 records and 1 value that this iptbpf does not know");
	assert_has(logged, "use a newer iptbpf");
	assert_null(strstr(strstr(logged, "r/trace.fxt") + 1, "r/trace.fxt"));
	assert_true(trace->complete);
	assert_int_equal(trace->marks.count, 1);
	assert_int_equal(trace->lost_records, 7);
}

static void print_to(void *out, const struct record *record)
{
	record_print(out, record, &architecture_amd64);
}

/* What `decode --format=sideband` prints for the folder "r". */
static const char *sideband_listing(void)
{
	static char listing[4096];
	FILE *out = fmemopen(listing, sizeof(listing), "w");

	assert_int_equal(input_read_sideband(&(struct input_options){ .path = "r" },
					     &(struct record_sink){ print_to, out }),
			 0);
	fclose(out);
	return listing;
}

static void what_was_left_out_gives_one_printable_warning(void **state)
{
	const char *warning = "this recording was made without wakeups (\\x1b[2J\\xff %s)", *logged;
	struct fxt_buffer buffer = { 0 };

	/* The encoder would escape the text, so the bad bytes are put in afterwards. */
	record_encode_preamble(&buffer);
	record_encode(&buffer, &START_AT(1, .start.left_out = "wakeups (XXXXX %s)"));
	memcpy(memmem(buffer.items, buffer.count * sizeof(uint64_t), "XXXXX", 5), "\x1b[2J\xff", 5);
	save_recording(&buffer);
	assert_has(MODEL_FROM(.path = "r")->start.left_out, "wakeups (");
	logged = take_logged();
	assert_has(logged, warning);
	assert_null(strstr(strstr(logged, warning) + 1, "this recording"));
	assert_has(sideband_listing(), " left_out=\"wakeups (\\x1b[2J\\xff %s)\"\n");
	assert_has(take_logged(), warning);
}

static void nothing_left_out_is_never_mentioned(void **state)
{
	const char *empties[] = { NULL, "" };

	for (size_t i = 0; i < ARRAY_SIZE(empties); i++) {
		struct fxt_buffer buffer = { 0 };

		record_encode_preamble(&buffer);
		record_encode(&buffer, &START_AT(1, .start.left_out = empties[i]));
		assert_null(memmem(buffer.items, buffer.count * sizeof(uint64_t), "left_out", 8));
		save_recording(&buffer);
		assert_string_equal(MODEL_FROM(.path = "r")->start.left_out, "");
		assert_null(strstr(sideband_listing(), "left_out"));
		assert_string_equal(take_logged(), "");
	}
}

static void future_enumerators_get_no_meaning(void **state)
{
	const uint64_t frame = 0x1000;
	const struct trace *trace;
	const struct thread *thread;
	const char *listing;

	SAVE(START_AT(1, .start.source = 40), SWITCH_AT(10, 0, 0, PREEMPTED, 100),
	     RECORD_OF(SAMPLE, 11, 100, 100,
		       .sample = { .cause = 41, .frame_count = 1, .frames = &frame }),
	     RECORD_OF(SAMPLE, 12, 100, 100,
		       .sample = { .end = 42, .frame_count = 1, .frames = &frame }),
	     RECORD_OF(TRIGGER, 13, 100, 100, .trigger.cause = 43),
	     RECORD_OF(GAP, 14, 0, 0, .gap = { .cause = 44, .end_ns = 15 }),
	     RECORD_OF(SWITCH, 20, 100, 100, .sched_switch.state = 9),
	     SWITCH_AT(30, 0, 0, PREEMPTED, 100), SWITCH_AT(40, 0, 100, BLOCKED, 0), END_AT(50));
	trace = MODEL_FROM(.path = "r");
	assert_has(take_logged(), "has 2 records and 4 values that");
	assert_true(trace->complete);
	assert_int_equal(trace->marks.count, 0);
	assert_int_equal(trace->samples.count, 1);
	assert_int_not_equal(trace->samples.items->end, STACK_WHOLE);
	assert_true(trace->streams.items->gaps.items->breaks_packets);
	assert_string_equal(record_gap_reason(trace->streams.items->gaps.items->cause),
			    "unknown cause");
	thread = trace_thread_at(trace, 100, 0);
	assert_string_equal(spell_slices(trace, 0), "10-20:100 30-40:100");
	assert_int_equal(trace->cpus.items->slices.items->end_state, 0);
	assert_string_equal(spell_waits(thread), "40-50-50");

	listing = sideband_listing();
	assert_has(take_logged(), "has 2 records and 4 values that");
	assert_has(listing, " source=40 ");
	assert_has(listing, " cause=timer end=42 ");
	assert_has(listing, " cause=44 ");
	assert_has(listing, " state=9 ");
}

static void enumerator_too_wide_for_its_field_is_damage(void **state)
{
	struct fxt_buffer buffer = { 0 };

	begin_recording(&buffer);
	put_event(&buffer, "gap", "cause", 1ULL << 32 | GAP_RESUME);
	save_recording(&buffer);
	assert_int_equal(MODEL_FROM(.path = "r")->streams.count, 0);
	assert_has(take_logged(), "is damaged at offset");
}

static void every_cut_gives_what_came_before(void **state)
{
	size_t samples = 2;
	struct stat status;

	SAVE(START_AT(1, ), SAMPLE_AT(2, 100, TIMER, 1, 2), SAMPLE_AT(3, 100, TIMER, 3), END_AT(9));
	assert_int_equal(stat("r/" RECORDING_SIDEBAND, &status), 0);
	for (off_t size = status.st_size - 1; size > 0; size -= 13) {
		const struct trace *trace;

		assert_int_equal(truncate("r/" RECORDING_SIDEBAND, size), 0);
		trace = MODEL_FROM(.path = "r");
		assert_has(take_logged(), "r/trace.fxt ");
		if (samples)
			assert_in_range(trace->samples.count, samples - 1, samples);
		samples = trace ? trace->samples.count : 0;
		assert_true(!trace || !trace->complete);
	}
	assert_int_equal(samples, 0);
}

static void paths_stay_inside(void **state)
{
	const char *outside = workload_path("symbols-library");
	const struct trace *trace;

	save_text("secret", "outside");
	save_text("r/images/good", "inside");
	assert_int_equal(symlink("../../secret", "r/images/link") | mkfifo("r/images/fifo", 0600) |
				 symlink("../secret", "r/trace.cpu0.pt"),
			 0);
	SAVE(START_AT(1, ), MAP_AT(1, 100, 0x1000, 1, "/a", .mapping.image = "good"),
	     MAP_AT(1, 100, 0x2000, 1, "/b", .mapping.image = "../../secret"),
	     MAP_AT(1, 100, 0x3000, 1, "/c", .mapping.image = "link"),
	     MAP_AT(1, 100, 0x4000, 1, "/d", .mapping.image = "fifo"),
	     MAP_AT(1, 100, 0x5000, 1, outside, .mapping.image = outside),
	     MAP_AT(1, 100, 0x6000, 1, "/../secret"),
	     MAP_AT(1, 100, 0x7000, 1, "/e", .mapping.image = "good",
		    .mapping.build_id = { 1, { 1 } }),
	     END_AT(9));
	trace = MODEL_FROM(.path = "r", .symfs = "r");
	assert_has(take_logged(), "leaving out r/trace.cpu0.pt: it is a link");
	assert_int_equal(trace->streams.count, 0);
	assert_int_equal(trace->images.count, 7);
	array_for_each(image, &trace->images)
		assert_int_equal((*image)->is_missing, (*image)->index != 0);
	assert_string_equal(trace->images.items[0]->local_path, "r/images/good");
}

static void snapshot_shares_the_images_above_it(void **state)
{
	assert_int_equal(mkdir("r/snapshot-1", 0700), 0);
	save_text("r/images/a", "code");
	records_save("r/snapshot-1/" RECORDING_SIDEBAND,
		     RECORD_LIST(START_AT(1, ),
				 MAP_AT(1, 100, 0x1000, 1, "/a", .mapping.image = "a"), END_AT(2)));
	assert_int_equal(MODEL_FROM(.path = "r/snapshot-1")->images.items[0]->size, 4);
	assert_null(MODEL_FROM(.path = "r"));
	assert_has(take_logged(), "name one, such as r/snapshot-1");
	assert_int_equal(rename("r/snapshot-1", "r/other"), 0);
	assert_true(MODEL_FROM(.path = "r/other")->images.items[0]->is_missing);
}

static void perf_map_names_jit_code(void **state)
{
	const struct trace *trace;

	SAVE(START_AT(1, ), RECORD_OF(TASK, 1, 100, 100, ),
	     MAP_AT(1, 100, 0x1000, 0x1000, "//anon"), END_AT(2));
	save_text("r/images/perf-100.map",
		  "\xef\xbb\xbf"
		  "1000 40 JS:*first a.js:1\r\n\r\n"
		  "0x1100\t0X1A _Z6secondv \r\nnonsense\n1010 10 later\n1200 8 last");
	trace = MODEL_FROM(.path = "r");
	assert_has(take_logged(), "left out 1 line, first line 4");
	assert_string_equal(function_name_at(trace, 100, 0x1000), "JS:*first a.js:1");
	assert_string_equal(function_name_at(trace, 100, 0x1018), "later");
	assert_string_equal(function_name_at(trace, 100, 0x1020), "JS:*first a.js:1");
	assert_string_equal(function_name_at(trace, 100, 0x1119), "second()");
	assert_string_equal(function_name_at(trace, 100, 0x111a), "[anon]+0x111a");
	assert_string_equal(function_name_at(trace, 100, 0x1200), "last");
}

static void raw_takes_the_options_of_ptxed(void **state)
{
	const char *raws[] = { "a:b:0x1000", "a:b:2:0x2000", "a:b:0x1-3:8192000",
			       "a:b:0xffffffff81000000" };
	char *elf = memory_printf("%s:0x70000000", workload_path("symbols-library"));
	const char *elves[] = { elf, workload_path("symbols-fixed") };
	const struct trace *trace;

	save_psb("pt");
	save_text("a:b", "12345");
	trace = MODEL_FROM(.path = "pt", .raw_files = { raws, ARRAY_SIZE(raws), 0 },
			   .cpu = "6/0x5e/3");
	assert_string_equal(spell_space(trace, 1, 0),
			    "1000-1005:a:b+0 2000-2003:a:b+2 7d0000-7d0002:a:b+1");
	assert_string_equal(spell_space(trace, RECORD_KERNEL_PID, 0),
			    "ffffffff81000000-ffffffff81000005:a:b+0");
	assert_true(trace->pt_config.intel && trace->pt_config.model == 94 &&
		    trace->pt_config.stepping == 3);
	trace = MODEL_FROM(.path = "pt", .elf_files = { elves, ARRAY_SIZE(elves), 0 });
	for (size_t i = 0; i < ARRAY_SIZE(elves); i++) {
		const struct symbol *outer;

		binary_find_functions(trace->images.items[i]->binary, "outer", &outer, 1);
		assert_string_equal(
			function_name_at(trace, 1, outer->address + (i ? 0 : 0x70000000)), "outer");
	}
	free(elf);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(streams_get_their_gaps, make_folders),
		cmocka_unit_test_setup(newer_version_is_refused_by_name, make_folders),
		cmocka_unit_test_setup(future_kinds_and_fields_are_skipped_with_one_warning,
				       make_folders),
		cmocka_unit_test_setup(what_was_left_out_gives_one_printable_warning, make_folders),
		cmocka_unit_test_setup(nothing_left_out_is_never_mentioned, make_folders),
		cmocka_unit_test_setup(future_enumerators_get_no_meaning, make_folders),
		cmocka_unit_test_setup(enumerator_too_wide_for_its_field_is_damage, make_folders),
		cmocka_unit_test_setup(every_cut_gives_what_came_before, make_folders),
		cmocka_unit_test_setup(paths_stay_inside, make_folders),
		cmocka_unit_test_setup(snapshot_shares_the_images_above_it, make_folders),
		cmocka_unit_test_setup(perf_map_names_jit_code, make_folders),
		cmocka_unit_test_setup(raw_takes_the_options_of_ptxed, make_folders),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
