// SPDX-License-Identifier: BSD-2-Clause
/* Code and PT through the flow, with each engine. */
#include "tests/fuzz/harness.h"
#include "tests/support/perf_writer.h"

#define TEXT(value) #value
#define RAW_OPTION(address) "code:" TEXT(address)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const char *code = RAW_OPTION(FUZZ_CODE_ADDRESS);
	struct input_options options = { .path = "pt",
					 .raw_files = { &code, 1, 1 },
					 .cpu = "6/94/3" };
	struct trace *trace;

	if (size < FUZZ_CODE_BYTES)
		return 0;
	bytes_save("code", data, FUZZ_CODE_BYTES);
	bytes_save("pt", data + FUZZ_CODE_BYTES, size - FUZZ_CODE_BYTES);
	if (input_open(&options, &trace))
		return 0;
	fuzz_flow(trace, FLOW_ENGINE_AUTO);
	fuzz_flow(trace, FLOW_ENGINE_LIBIPT);
	trace_close(trace);
	return 0;
}
