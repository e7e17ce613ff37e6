// SPDX-License-Identifier: BSD-2-Clause
/* An LLDB bundle: the description up to the first zero, and then a file of context switches. */
#include <string.h>
#include <unistd.h>

#include "tests/fuzz/harness.h"
#include "tests/fuzz/sample_trace.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	size_t length = strnlen((const char *)data, size), rest = length + (length < size);

	if (access("pt", F_OK)) {
		sample_trace_save("pt");
		bytes_save("code", sample_code, sizeof(sample_code));
	}
	bytes_save("trace.json", data, length);
	bytes_save("switches", data + rest, size - rest);
	fuzz_input("trace.json");
	return 0;
}
