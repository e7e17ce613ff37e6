// SPDX-License-Identifier: BSD-2-Clause
/* print-lines FILE: answers as `addr2line -a -f -i -e FILE` does, to be compared with that. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/elf/binary.h"

#define MAX_CALLS 64

static void print_frame(const char *name, struct source_line line)
{
	printf("%s\n%s:%" PRIu32 "\n", name, line.file ?: "??", line.line);
}

int main(int argc, char **argv)
{
	struct binary *binary;
	char text[32];

	if (argc != 2 || binary_open(open(argv[1], O_RDONLY | O_CLOEXEC), NULL, &binary))
		return 1;
	while (fgets(text, sizeof(text), stdin)) {
		uint64_t address = strtoull(text, NULL, 16);
		const struct symbol *symbol = binary_symbol_at(binary, address);
		struct inlined_call calls[MAX_CALLS];
		size_t count = binary_inlined_at(binary, address, calls, MAX_CALLS);
		struct source_line line;

		printf("0x%016" PRIx64 "\n", address);
		binary_line_at(binary, address, &line);
		for (size_t i = 0; i < count; i++) {
			print_frame(calls[i].name, line);
			line = calls[i].call_site;
		}
		print_frame(symbol ? symbol->name : "??", line);
	}
	binary_close(binary);
	return 0;
}
