// SPDX-License-Identifier: BSD-2-Clause
/* Records: their words in FXT, the table of tasks, and the history of a circular session. */
#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

#include "common/file.h"
#include "common/record/codec.h"
#include "common/record/schema.h"
#include "loader/output/history.h"
#include "loader/processes/task_table.h"

#include <cmocka.h>

static void print_to(void *out, const struct record *record)
{
	record_print(out, record, &architecture_amd64);
}

/* The listing of the first `size` bytes, which the caller frees. */
static char *listing_of(const void *bytes, size_t size, int *error, size_t *offset)
{
	struct record_reader *reader = record_reader_new();
	char *text;
	size_t length;
	FILE *out = open_memstream(&text, &length);

	*error = record_read(reader, bytes, size, &(struct record_sink){ print_to, out }, offset);
	fclose(out);
	record_reader_free(reader);
	return text;
}

static struct record example_of(enum record_kind kind)
{
	static const uint64_t frames[] = { 0xffffffff81000010, 0x401000, 0x402000 };
	struct record record = { .kind = kind, .pid = 70, .tid = 71, .time_ns = 5000000001 };
	uint64_t value = 0x100000001;

	for (const struct schema_field *field = record_schemas[kind].fields; field->name; field++)
		if (schema_is_text(field))
			assert_false(schema_set_text(field, &record,
						     field->type == FIELD_TEXT ? field->name :
										 "00ff12"));
		else
			assert_false(
				schema_set_number(field, &record, field->choices ? 2 : value++));
	if (kind == RECORD_SAMPLE)
		record.sample = (struct record_sample){
			SAMPLE_TRIGGER, STACK_NO_RULE, 3,	  frames, ACTIVITY_SYSTEM_CALL, 232,
			LEAVE_STOPPED,	250000,	       "/a file", NULL
		};
	if (kind == RECORD_CODE)
		record.code = (struct record_code){ 0x7000, (const uint8_t *)"\x90\xc3", 2 };
	if (kind == RECORD_SWITCH)
		record.sched_switch.state = LEAVE_STOPPED;
	return record;
}

static void every_kind_survives_and_a_cut_keeps_what_came_before(void **state)
{
	static const struct record_mixed_stack mixed = {
		3, STACK_DEPTH_LIMIT, 0, 72, "the GIL", { 1, MIXED_INTERPRETED | 9, 2 }
	};
	struct fxt_buffer buffer = { 0 };
	char *expected, *listing;
	size_t length, offset;
	FILE *out = open_memstream(&expected, &length);
	int error;

	record_encode_preamble(&buffer);
	for (enum record_kind kind = 0; kind < RECORD_KIND_COUNT; kind++) {
		struct record record = example_of(kind);

		if (kind == RECORD_SAMPLE)
			record.sample.mixed = &mixed;
		record_encode(&buffer, &record);
		record_print(out, &record, &architecture_amd64);
	}
	fclose(out);
	listing = listing_of(buffer.items, buffer.count * 8, &error, &offset);
	assert_int_equal(error, 0);
	assert_string_equal(listing, expected);
	free(listing);

	for (size_t size = 1; size < buffer.count * 8; size += 7) {
		listing = listing_of(buffer.items, size, &error, &offset);
		assert_int_equal(error, offset == size ? 0 : -ENODATA);
		assert_memory_equal(listing, expected, strlen(listing));
		free(listing);
	}
	free(expected);
	array_free(&buffer);
}

/* There are more stacks than slots, so some take the slots of others. */
static void recurring_stacks_are_referred_to_and_read_back_whole(void **state)
{
	struct fxt_buffer plain = { 0 }, compact = { 0 };
	struct stack_table *table = stack_table_new();
	struct record record = example_of(RECORD_SAMPLE);
	uint64_t frames[40] = { 0 };
	char *expected, *listing;
	size_t offset, preamble;
	int error;

	record.sample.cause = SAMPLE_SWITCH_OUT;
	record.sample.frames = frames;
	record.sample.frame_count = ARRAY_SIZE(frames);
	record_encode_preamble(&plain);
	record_encode_preamble(&compact);
	preamble = compact.count;
	for (size_t i = 0; i < 20 * SCHEMA_STACK_SLOTS; i++) {
		frames[39] = i % 10 ? i % 50 : i;
		record_encode(&plain, &record);
		record_encode_compactly(&compact, table, &record);
	}
	expected = listing_of(plain.items, plain.count * 8, &error, &offset);
	listing = listing_of(compact.items, compact.count * 8, &error, &offset);
	assert_int_equal(error, 0);
	assert_string_equal(listing, expected);
	assert_true(compact.count < plain.count / 3);
	free(listing);

	/* A reference to a stack that the file never had is damage. */
	compact.count = preamble;
	record_encode_compactly(&compact, table, &record);
	free(listing_of(compact.items, compact.count * 8, &error, &offset));
	assert_int_equal(error, -EBADMSG);
	free(expected);
	array_free(&plain);
	array_free(&compact);
	stack_table_free(table);
}

/* Among so many, some have the same hash. */
static void frequent_stacks_do_not_evict_each_other(void **state)
{
	struct stack_table *table = stack_table_new();
	struct fxt_buffer buffer = { 0 };
	size_t words[2];
	uint64_t frame;
	const struct record record = {
		.kind = RECORD_SAMPLE,
		.sample = { .cause = SAMPLE_SWITCH_OUT, .frame_count = 1, .frames = &frame },
	};

	for (int pass = 0; pass < 2; pass++) {
		buffer.count = 0;
		for (frame = 0; frame < 120; frame++)
			record_encode_compactly(&buffer, table, &record);
		words[pass] = buffer.count;
	}
	assert_int_equal(words[0] - words[1], 120);
	array_free(&buffer);
	stack_table_free(table);
}

/* No other reader at hand checks profiler records, so these words come from the specification. */
static void profiler_records_have_the_specified_words(void **state)
{
	static const uint64_t frames[] = { 0x1111, 0x2222 };
	static const uint64_t expected[] = {
		0x003040007000006a, 9, 5, 0, 0x782e616c, 0x030201, /* module 7, "la.x" */
		0x000050007001007a, 9, 5, 0, 0x400000,	 0x2000,   0x1000, /* mmap, r-x */
		0x000000002002006a, 9, 5, 6, 0x1111,	 0x2222, /* backtrace */
	};
	struct record record = { .pid = 5, .tid = 6, .time_ns = 9 };
	struct fxt_buffer buffer = { 0 };

	record.mapping = (struct record_mapping){ .start = 0x400000,
						  .size = 0x2000,
						  .image_address = 0x1000,
						  .module_id = 7,
						  .build_id = { 3, { 1, 2, 3 } } };
	fxt_put_module(&buffer, &record, "la.x");
	record.sample = (struct record_sample){ .frame_count = 2, .frames = frames };
	fxt_put_backtrace(&buffer, &record);
	assert_int_equal(buffer.count, ARRAY_SIZE(expected));
	assert_memory_equal(buffer.items, expected, sizeof(expected));
	array_free(&buffer);
}

static struct record task(enum record_kind kind, uint32_t pid, uint32_t parent, uint64_t time_ns)
{
	return (struct record){
		.kind = kind,
		.pid = pid,
		.tid = pid,
		.time_ns = time_ns,
		.task = { .comm = "job", .parent_pid = parent, .last = true, .exec = true }
	};
}

static struct record mapping(uint32_t pid, uint64_t start, uint64_t end, const char *path)
{
	return (struct record){ .kind = RECORD_MAPPING,
				.pid = pid,
				.tid = pid,
				.time_ns = 1,
				.mapping = { .start = start, .size = end - start, .path = path } };
}

static void apply(struct task_table *table, struct record record)
{
	task_table_apply(table, &record);
}

static void mappings_split_pass_to_children_and_end_at_exec(void **state)
{
	struct task_table table = { 0 };
	const struct live_process *child;

	apply(&table, task(RECORD_TASK, 1, 0, 1));
	apply(&table, mapping(1, 0x1000, 0x9000, "outer"));
	apply(&table, mapping(1, 0x3000, 0x5000, "inner"));
	apply(&table, task(RECORD_FORK, 2, 1, 2));
	apply(&table, task(RECORD_COMM, 1, 0, 3));
	assert_null(live_process_mapping(task_table_find(&table, 1), 0x1000));

	child = task_table_find(&table, 2);
	assert_string_equal(live_process_mapping(child, 0x2fff)->path, "outer");
	assert_string_equal(live_process_mapping(child, 0x3000)->path, "inner");
	assert_int_equal(live_process_mapping(child, 0x5000)->file_offset, 0x4000);
	assert_null(live_process_mapping(child, 0x9000));
	apply(&table, mapping(2, 0x2000, 0xa000, "wide"));
	assert_int_equal(child->mappings->count, 2);

	/* The pid is reused, and the EXIT in between was lost. */
	apply(&table, task(RECORD_FORK, 2, 1, 4));
	assert_int_equal(task_table_find(&table, 2)->mappings->count, 0);
	apply(&table, task(RECORD_EXIT, 2, 0, 5));
	assert_null(task_table_find(&table, 2));
	task_table_clear(&table);
}

static char *written_history(const struct history *history, uint64_t since_ns)
{
	const struct user owner = { geteuid(), getegid() };
	char path[] = "/tmp/iptbpf-history-XXXXXX", *listing;
	int dir_fd = open(mkdtemp(path), O_DIRECTORY | O_CLOEXEC), fd, error;
	struct trace_files *files;
	struct file_map map;
	size_t offset;

	assert_int_equal(trace_files_create(dir_fd, path, &owner, &files), 0);
	history_write(history, since_ns, files);
	assert_int_equal(trace_files_close(files), 0);
	fd = file_open_regular(dir_fd, RECORDING_SIDEBAND, FILE_BENEATH);
	assert_int_equal(file_map_open(fd, &map), 0);
	listing = listing_of(map.bytes, map.size, &error, &offset);
	assert_int_equal(error, 0);
	file_map_close(&map);
	unlinkat(dir_fd, RECORDING_SIDEBAND, 0);
	rmdir(path);
	close(fd);
	close(dir_fd);
	return listing;
}

static void history_keeps_what_forgotten_records_add_up_to(void **state)
{
	const struct record early[] = {
		{ .kind = RECORD_PT_CONFIG, .time_ns = 1, .pt_config.model = 85 },
		task(RECORD_TASK, 1, 0, 1),
		mapping(1, 0x1000, 0x2000, "/bin/kept"),
		task(RECORD_FORK, 2, 1, 2),
		mapping(2, 0x5000, 0x6000, "/bin/gone"),
		task(RECORD_EXIT, 2, 0, 3),
		{ .kind = RECORD_SWITCH, .time_ns = 4, .cpu = 3, .sched_switch.next_tid = 1 },
	};
	struct history *history = history_new(64 << 10);
	uint64_t frames[RECORD_MAX_FRAMES] = { 0 }, kept = 0;
	char *listing;

	for (size_t i = 0; i < ARRAY_SIZE(early); i++)
		history_put(history, &early[i]);
	assert_int_equal(history_oldest_kept_ns(history), 0);
	/* Of every length, so that the ring's end is met in every way. */
	for (uint32_t time_ns = 10; time_ns < 20000; time_ns++)
		history_put(history, &(struct record){ .kind = RECORD_SAMPLE,
						       .time_ns = time_ns,
						       .sample = { .frame_count = time_ns % 251,
								   .frames = frames } });
	assert_in_range(history_oldest_kept_ns(history), 19000, 19980);

	listing = written_history(history, 19990);
	for (const char *at = listing; (at = strstr(at, " sample ")); at++)
		kept++;
	assert_int_equal(kept, 10);
	assert_non_null(strstr(listing, "model=85"));
	assert_non_null(strstr(listing, "/bin/kept"));
	assert_non_null(strstr(listing, "switch pid=0 tid=0 cpu=3"));
	assert_null(strstr(listing, "/bin/gone"));
	free(listing);
	history_free(history);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_kind_survives_and_a_cut_keeps_what_came_before),
		cmocka_unit_test(recurring_stacks_are_referred_to_and_read_back_whole),
		cmocka_unit_test(frequent_stacks_do_not_evict_each_other),
		cmocka_unit_test(profiler_records_have_the_specified_words),
		cmocka_unit_test(mappings_split_pass_to_children_and_end_at_exec),
		cmocka_unit_test(history_keeps_what_forgotten_records_add_up_to),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
