// SPDX-License-Identifier: BSD-2-Clause
#include "decode/input/perf/kallsyms.h"

#include <stdio.h>
#include <string.h>

#define LINE_BYTES 1024

struct kallsyms_line {
	uint64_t address;
	char type;
	char name[LINE_BYTES], module[LINE_BYTES];
};

/* "ADDRESS TYPE NAME", and perhaps "[MODULE]". The type is 0 if the line is not of that form. */
static bool take_line(const struct file_map *map, size_t *offset, struct kallsyms_line *line)
{
	const char *text = (const char *)map->bytes + *offset;
	char copy[LINE_BYTES], *rest;
	size_t length;

	if (*offset >= map->size)
		return false;
	length = strcspn(text, "\n");
	*offset += length + 1;
	snprintf(copy, sizeof(copy), "%.*s", length < sizeof(copy) ? (int)length : 0, text);
	line->address = strtoull(copy, &rest, 16);
	line->module[0] = '\0';
	if (sscanf(rest, " %c %1023s [%1023[^]]", &line->type, line->name, line->module) < 2)
		line->type = line->name[0] = '\0';
	return true;
}

void kallsyms_put(struct input *input, int fd, const char *anchor, uint64_t address)
{
	struct kallsyms_line line;
	struct file_map map;
	uint64_t slide = 0;

	if (fd < 0 || file_map_open(fd, &map))
		return;
	for (size_t offset = 0; anchor && take_line(&map, &offset, &line);)
		if (line.type && !strcmp(line.name, anchor)) {
			slide = address - line.address;
			break;
		}
	/* Modules move by themselves from boot to boot. */
	for (size_t offset = 0; take_line(&map, &offset, &line);)
		if (line.type && strchr("tTwW", line.type) && address_is_kernel(line.address) &&
		    !(slide && line.module[0]))
			input_put(input,
				  &(struct record){ .kind = RECORD_KERNEL_SYMBOL,
						    .kernel_symbol = { line.address + slide, 0,
								       line.name, line.module } });
	file_map_close(&map);
}
