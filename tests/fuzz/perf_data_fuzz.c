// SPDX-License-Identifier: BSD-2-Clause
/* perf.data, whose mappings can find one file of code. */
#include <unistd.h>

#include "tests/fuzz/harness.h"
#include "tests/fuzz/sample_trace.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (access("code", F_OK))
		bytes_save("code", sample_code, sizeof(sample_code));
	bytes_save("perf.data", data, size);
	fuzz_input("perf.data");
	return 0;
}
