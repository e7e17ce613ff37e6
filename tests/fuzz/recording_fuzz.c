// SPDX-License-Identifier: BSD-2-Clause
/* A recording's sideband, beside streams that stay the same. */
#include <unistd.h>

#include "tests/fuzz/harness.h"
#include "tests/fuzz/sample_trace.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (access("trace.cpu0.pt", F_OK)) {
		sample_trace_save("trace.cpu0.pt");
		sample_trace_save("trace.thr101.pt");
	}
	bytes_save(RECORDING_SIDEBAND, data, size);
	fuzz_input(".");
	return 0;
}
