// SPDX-License-Identifier: BSD-2-Clause
/* jit-PID.dump: its parser on memory that the sanitizer guards, and then the spaces that it makes.
 */
#include <sys/stat.h>

#include "decode/model/jit_dump.h"
#include "tests/fuzz/harness.h"
#include "tests/support/model_records.h"
#include "tests/support/perf_writer.h"

static void save_sideband(void)
{
	const struct record records[] = {
		START_AT(1, ),
		CLOCK_AT(1, 1, 0),
		RECORD_OF(TASK, 1, 100, 100, ),
		MAP_AT(1, 100, 0x1000, 0x1000, "/jit-100.dump"),
		MAP_AT(50, 100, FUZZ_CODE_ADDRESS, 0x1000, "//anon"),
		FORK_AT(150, 100, 200, ),
		RECORD_OF(EXEC, 1ULL << 30, 100, 100, ),
		END_AT(1ULL << 40),
	};

	records_save(RECORDING_SIDEBAND, records, ARRAY_SIZE(records));
}

/* The spaces must follow each other without a hole, and the dump's code must be safe to use. */
static void check_process(const struct trace *trace, const struct process *process,
			  const struct jit_dump *dump)
{
	uint8_t code[16];

	for (uint64_t time_ns = 0; time_ns != TIME_NEVER;) {
		const struct space *space = trace_space_at(trace, process, time_ns);

		fuzz_require(space->begin_ns == time_ns && space->end_ns > time_ns);
		time_ns = space->end_ns;
		array_for_each(change, &dump->changes) {
			uint64_t last = change->address + change->size - 1;

			fuzz_require(trace_function_at(trace, space, last)->name);
			fuzz_require(space_read(space, last, code, sizeof(code)) <= sizeof(code));
		}
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct jit_dump *dump = jit_dump_parse(&(struct file_map){ data, size });
	struct trace *trace;

	array_for_each(function, &dump->functions) {
		const struct jit_line *line =
			jit_dump_line_at(dump, function->offset + function->size - 1);

		fuzz_require(function->offset + function->size <= size);
		fuzz_require(jit_dump_function_at(dump, function->offset) == function);
		free(jit_dump_text(dump, line ? line->file : function->name));
	}
	if (!mkdir(RECORDING_IMAGES, 0700))
		save_sideband();
	bytes_save(RECORDING_IMAGES "/jit-100.dump", data, size);
	fuzz_require(!input_open(&(struct input_options){ .path = "." }, &trace));
	array_for_each(process, &trace->processes)
		check_process(trace, *process, dump);
	trace_close(trace);
	jit_dump_free(dump);
	return 0;
}
