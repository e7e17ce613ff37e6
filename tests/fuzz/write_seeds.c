// SPDX-License-Identifier: BSD-2-Clause
/* Writes the inputs that fuzzing starts from, as TARGET/NAME under the current folder. */
#include <string.h>

#include "tests/fuzz/sample_trace.h"
#include "tests/support/jit_writer.h"
#include "tests/support/model_records.h"

#define CODE FUZZ_CODE_ADDRESS
#define KERNEL 0xffffffff81000000

static void write_recording(void)
{
	const struct record records[] = {
		START_AT(1000, .start.source = SOURCE_CPU, .start.has_scheduling = true),
		CLOCK_AT(1000, 0, 20),
		CLOCK_AT(2000, 2000, 900),
		CLOCK_AT(3000, 4000, 30),
		RECORD_OF(PT_CONFIG, 1000, 0, 0,
			  .pt_config = { 0x300e601, true, true, true, 6, 94, 3, 3, 100, 2, 20 }),
		RECORD_OF(PT_FILTER, 1000, 0, 0, .pt_filter = { false, CODE, CODE + 0x100, "" }),
		RECORD_OF(TASK, 1000, 100, 100, .task = { "first", 0x5000, 10, .on_cpu = true }),
		RECORD_OF(TASK, 1000, 100, 101, .task = { "second", 0x5000, .start_ns = 20 }),
		MAP_AT(1000, 100, CODE, 0x1000, "/code"),
		RECORD_OF(CODE, 1010, 100, 100, .code = { CODE, sample_code, 32 }),
		MAP_AT(1000, RECORD_KERNEL_PID, KERNEL, 0x1000, "[kernel]"),
		RECORD_OF(KERNEL_SYMBOL, 1000, 0, 0,
			  .kernel_symbol = { KERNEL, 0x40, "schedule", "" }),
		SAMPLE_AT(2050, 100, TIMER, CODE + 0x10, CODE + 5),
		FORK_AT(2200, 100, 200, .task.cr3 = 0x7000),
		SAMPLE_AT(2300, 100, SWITCH_OUT, KERNEL + 8, CODE + 0xf),
		SWITCH_AT(2300, 0, 100, BLOCKED, 200),
		RECORD_OF(WAKEUP, 2400, 100, 100, .wakeup = { 200, 200, WAKEUP_PLAIN }),
		SWITCH_AT(2410, 1, 0, PREEMPTED, 101),
		RECORD_OF(EXIT, 2500, 100, 100, ),
		RECORD_OF(COMM, 2600, 100, 100, .task = { "third", .exec = true }),
		RECORD_OF(EXEC, 2610, 100, 100, .task = { "third", 0x9000, .old_tid = 101 }),
		RECORD_OF(EXIT, 2700, 200, 200, .task.last = true),
		SWITCH_AT(2710, 0, 200, DEAD, 0),
		RECORD_OF(LOSS, 2800, 0, 0, .loss = { "switch", 2, 2750 }),
		RECORD_OF(GAP, 2090, 0, 0, .gap = { .offset = 40, .end_ns = 2100 }),
		RECORD_OF(STREAM, 2900, 0, 0, .stream = { .bytes = 100, .wrapped = true }),
		RECORD_OF(PAUSE, 2910, 100, 100, ),
		RECORD_OF(TRIGGER, 2950, 100, 100,
			  .trigger = { TRIGGER_SLOW_CALL, "f", CODE, .begin_ns = 2000 }),
		END_AT(3000),
	};

	records_save("recording/all", records, ARRAY_SIZE(records));
}

static void write_perf_data(const char *path, enum perf_form form, bool snapshot)
{
	const uint64_t chain[] = { PERF_CONTEXT_KERNEL, KERNEL, PERF_CONTEXT_USER, CODE + 0x10 };
	struct perf_writer writer = { .pid = 100, .tid = 100 };
	uint64_t ids = perf_pair(100, 100);
	byte_list trace = { 0 };

	sample_trace_append(&trace);
	perf_write_info(&writer, true, snapshot, "filter 0/0x100@/code");
	perf_write(&writer, PERF_RECORD_MMAP, PERF_RECORD_MISC_KERNEL, "[kernel.kallsyms]_text",
		   UINT32_MAX, KERNEL, 0x1000, KERNEL);
	writer.time_ns = 1500;
	perf_write(&writer, PERF_RECORD_COMM, PERF_RECORD_MISC_COMM_EXEC, "name", ids);
	perf_write(&writer, PERF_RECORD_MMAP2, PERF_RECORD_MISC_USER, "/code", ids, CODE, 0x1000, 0,
		   0, 0, 0, 0);
	perf_write(&writer, PERF_RECORD_ITRACE_START, 0, NULL, ids);
	perf_write(&writer, PERF_RECORD_KSYMBOL, 0, "bpf_prog", KERNEL, perf_pair(16, 1));
	perf_write(&writer, PERF_RECORD_TEXT_POKE, 0, NULL, KERNEL, perf_pair(0x10001, 0xcc90));
	writer.time_ns = 2500;
	perf_write_sample(&writer, chain, ARRAY_SIZE(chain));
	perf_write(&writer, PERF_RECORD_FORK, 0, NULL, perf_pair(200, 100), perf_pair(200, 100), 0);
	perf_write(&writer, PERF_RECORD_EXIT, 0, NULL, ids, ids, 0);
	perf_write(&writer, PERF_RECORD_SWITCH_CPU_WIDE, PERF_RECORD_MISC_SWITCH_OUT, NULL,
		   perf_pair(200, 200));
	perf_write(&writer, PERF_RECORD_AUX, 0, NULL, 0, trace.count, PERF_AUX_FLAG_TRUNCATED);
	perf_write(&writer, PERF_RECORD_LOST, 0, NULL, 1, 3);
	perf_write_trace(&writer, 0, trace.items, trace.count);
	perf_write_trace(&writer, snapshot ? 8 : trace.count, trace.items, trace.count);
	perf_writer_save(&writer, path, form);
	array_free(&trace);
}

static void write_bundle(const char *path, const char *contents)
{
	const uint64_t in = perf_pair(PERF_RECORD_SWITCH_CPU_WIDE, 32 << 16), ids = perf_pair(1, 2);
	const uint64_t out = in | (uint64_t)PERF_RECORD_MISC_SWITCH_OUT << 32;
	const uint64_t switches[] = { in, 0, ids, 1500, out, 0, ids, 2500 };
	char *text = memory_printf(
		"{\"type\":\"intel-pt\",\"cpuInfo\":{\"vendor\":\"GenuineIntel\",\"family\":6,\"model\":94,\"stepping\":3},%s}",
		contents);
	byte_list seed = { 0 };

	bytes_append(&seed, text, strlen(text) + 1);
	bytes_append(&seed, switches, sizeof(switches));
	bytes_save(path, seed.items, seed.count);
	array_free(&seed);
	free(text);
}

#define PROCESS(thread)                                                               \
	"\"processes\":[{\"pid\":1,\"threads\":[{\"tid\":2" thread "}],\"modules\":[" \
	"{\"systemPath\":\"/a\",\"file\":\"code\",\"loadAddress\":\"0x400000\"},"     \
	"{\"systemPath\":\"/b\",\"loadAddress\":4096,\"uuid\":\"6AA9A4E2-6F28\"}]}]"
#define CPUS                                                                             \
	"\"cpus\":[{\"id\":0,\"iptTrace\":\"pt\",\"contextSwitchTrace\":\"switches\"}]," \
	"\"tscPerfZeroConversion\":{\"timeMult\":1,\"timeShift\":1,\"timeZero\":\"1000\"},"

static void write_jit_dump(const char *path, uint32_t padding, uint64_t flags)
{
	byte_list dump = { 0 };

	jit_write_header(&dump, padding, flags);
	jit_write_lines(&dump, CODE, CODE + 64, CODE + 68, "a.js", sizeof("a.js"));
	jit_write_load(&dump, 10, CODE, 72, "first");
	jit_write_load(&dump, 100, CODE + 8, 8, "_Z6secondv");
	jit_write_move(&dump, 200, CODE + 8, CODE + 128, 8);
	jit_write_load(&dump, 1ULL << 28, CODE + 256, 4, "third");
	bytes_save(path, dump.items, dump.count);
	array_free(&dump);
}

int main(void)
{
	const char map[] = "400000 10 LazyCompile:*f a.js:1\r\n0x400008 0x20 _ZN1a1bIiEEvT_.cold\n"
			   "500000 4 _ZN4core3fmt5write17h0123456789abcdefE\n"
			   "600000 4 _RINvNtCs1234_7mycrate3foo3barmE\n";
	byte_list pt = { 0 };

	write_recording();
	write_perf_data("perf_data/file", PERF_FORM_FILE, false);
	write_perf_data("perf_data/piped-snapshots", PERF_FORM_PIPED, true);
	write_bundle("bundle/threads", PROCESS(",\"iptTrace\":\"pt\""));
	write_bundle("bundle/cpus", CPUS PROCESS(""));
	write_bundle("bundle/kernel",
		     CPUS "\"kernel\":{\"file\":\"code\",\"loadAddress\":\"0x400000\"}");
	write_jit_dump("jit_dump/plain", 0, 1);
	write_jit_dump("jit_dump/v8", 0xdeadbeef, 0);
	bytes_save("perf_map/names", map, strlen(map));
	bytes_append(&pt, sample_code, sizeof(sample_code));
	sample_trace_append(&pt);
	bytes_save("pt/calls", pt.items, pt.count);
	array_free(&pt);
	return 0;
}
