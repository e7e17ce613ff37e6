// SPDX-License-Identifier: BSD-2-Clause
/* An ELF file's symbols, stubs, unwind ranges, lines and inlined functions; and Go's tables. */
#include <fcntl.h>

#include "common/elf/binary.h"
#include "common/elf/names.h"
#include "common/elf/runtime_table.h"
#include "common/file.h"
#include "common/go/layout.h"
#include "common/unwind/internal.h"
#include "tests/fuzz/harness.h"
#include "tests/support/perf_writer.h"

#define PROBES 64

static void probe(struct binary *binary, uint64_t address)
{
	struct address_range range;
	struct source_line line;
	struct inlined_call calls[4];
	size_t count = binary_inlined_at(binary, address, calls, ARRAY_SIZE(calls));

	runtime_rule(binary, address, &(struct unwind_rule){ 0 });
	binary_landing_pad(binary, address, &range.begin);
	while (count--)
		free(name_demangle(calls[count].name));
	if (binary_line_at(binary, address, &line))
		free(name_demangle(line.file));
	if (!binary_symbol_at(binary, address) && binary_nameless_range(binary, address, &range))
		fuzz_require(range.begin <= address && address < range.end);
}

static void examine_go(const struct go_table *table)
{
	uint64_t reasons = go_wait_reasons_find(table);

	go_layout_read(table, &(struct go_layout){ 0 });
	go_is_inlined_anywhere(table, "main.inner");
	for (uint8_t value = 0; value < PROBES; value++) {
		struct go_bytes words = go_wait_reason(table, reasons, value);

		if (words.size)
			free(memory_copy(words.at, words.size));
	}
}

static void examine(struct binary *binary)
{
	size_t count, available;
	const struct symbol *symbols = binary_symbols(binary, &count), *found;
	const struct segment *segments;

	for (size_t i = 0; i < count; i++) {
		fuzz_require(binary_symbol_at(binary, symbols[i].address) == &symbols[i]);
		fuzz_require(!i ||
			     symbols[i - 1].address + symbols[i - 1].size <= symbols[i].address);
		probe(binary, symbols[i].address + symbols[i].size / 2);
	}
	if (binary_go_table(binary))
		examine_go(binary_go_table(binary));
	binary_find_functions(binary, "main", &found, 1);
	free(name_suggestions(&binary, 1, "mian"));
	segments = binary_segments(binary, &count);
	for (size_t i = 0; i < count && i < PROBES; i++) {
		const uint8_t *bytes = binary_bytes_at(binary, segments[i].address, &available);

		if (bytes)
			free(memory_copy(bytes, available));
		for (size_t step = 0; step < PROBES; step++)
			probe(binary, segments[i].address + segments[i].size / PROBES * step);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct binary *binary;
	int fd;

	bytes_save("elf", data, size);
	fd = file_open_regular(AT_FDCWD, "elf", FILE_BENEATH);
	if (!binary_open(fd, NULL, &binary))
		examine(binary);
	binary_close(binary);
	file_close(&fd);
	return 0;
}
