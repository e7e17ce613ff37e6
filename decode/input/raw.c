// SPDX-License-Identifier: BSD-2-Clause
/*
 * Reads a bare PT file. It has no sideband, so the records are made up: one thread, whose code and
 * CPU model come from the options that libipt's ptxed takes.
 */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/elf/binary.h"
#include "common/log.h"
#include "common/parse.h"
#include "common/pt/psb.h"
#include "decode/input/reader.h"

/* Nothing says who ran, so it is all one thread. */
#define RAW_PID 1

static bool recognizes(const struct file_map *map)
{
	return psb_find(map->bytes, 0, map->size) < map->size;
}

/* `image` is the path by which find_image() opens the file. */
static struct record mapping_of(const char *path)
{
	return (struct record){ .kind = RECORD_MAPPING,
				.pid = RAW_PID,
				.tid = RAW_PID,
				.mapping = { .path = path, .image = path } };
}

/*
 * Cuts ":NUMBER" off the end of `text`, and returns whether it was there. Options are parsed from
 * the end because a file's name may hold colons too.
 */
static bool take_number(char *text, uint64_t *value)
{
	char *colon = strrchr(text, ':');

	if (!colon || parse_number(colon + 1, value))
		return false;
	*colon = '\0';
	return true;
}

/* Cuts ":FROM" or ":FROM-TO" off the end of `text`. What is absent keeps its value. */
static void take_range(char *text, uint64_t *from, uint64_t *to)
{
	char *colon = strrchr(text, ':'), *dash = colon ? strchr(colon, '-') : NULL;
	uint64_t end = *to;

	if (dash && parse_number(dash + 1, &end))
		return;
	if (dash)
		*dash = '\0';
	if (take_number(text, from))
		*to = end;
	else if (dash)
		*dash = '-';
}

/* Returns a descriptor. Logs its failure. */
static int open_code(const char *option, const char *path)
{
	int fd = file_open_regular(AT_FDCWD, path, FILE_ANYWHERE);

	if (fd < 0)
		log_error("cannot read %s %s: %s", option, path, input_describe_error(fd));
	return fd;
}

/* As for ptxed, BASE is where the lowest segment goes, and 0 leaves it where it was linked. */
static int read_elf_option(struct input *input, const char *value)
{
	char *path = strdupa(value);
	struct record record = mapping_of(path);
	struct binary *binary = NULL;
	uint64_t base = 0;
	int error, fd;

	take_number(path, &base);
	fd = open_code("--elf", path);
	if (fd < 0)
		return fd;
	error = binary_open(fd, NULL, &binary);
	if (!error && binary_architecture(binary) != &architecture_amd64) {
		binary_close(binary);
		binary = NULL;
		error = -ENOEXEC;
	}
	if (error)
		log_error("--elf %s is not an x86 ELF file; give bare code as --raw FILE:BASE",
			  path);
	else
		input_put_segments(input, &record, binary,
				   base ? base - binary_lowest_segment(binary).address : 0);
	binary_close(binary);
	file_close(&fd);
	return error;
}

/* Maps the bytes of FILE from FROM to before TO at the address BASE. */
static int read_raw_option(struct input *input, const char *value)
{
	char *path = strdupa(value);
	uint64_t base, from = 0, to = UINT64_MAX, size;
	struct record record = mapping_of(path);
	int fd;

	if (!take_number(path, &base))
		return log_failure(
			-EINVAL,
			"--raw %s has no address; write FILE[:FROM[-TO]]:BASE, as in code.bin:0x400000",
			path);
	take_range(path, &from, &to);
	fd = open_code("--raw", path);
	if (fd < 0)
		return fd;
	size = (uint64_t)lseek(fd, 0, SEEK_END);
	file_close(&fd);
	if (to > size)
		to = size;
	if (from >= to)
		return log_failure(-EINVAL,
				   "--raw %s selects no bytes of a file of %" PRIu64
				   "; check FROM and TO",
				   path, size);
	record.pid = address_is_kernel(base) ? RECORD_KERNEL_PID : RAW_PID;
	record.mapping.start = base;
	record.mapping.size = to - from;
	record.mapping.file_offset = from;
	input_put(input, &record);
	return 0;
}

static int put_cpu(struct input *input, const char *cpu)
{
	struct record record = { .kind = RECORD_PT_CONFIG, .pt_config = { .user = true } };

	if (cpu && strcmp(cpu, "none") != 0 && input_parse_cpu(cpu, "/", &record.pt_config))
		return log_failure(-EINVAL,
				   "--cpu %s is not FAMILY/MODEL[/STEPPING]; write it as in 6/94/3",
				   cpu);
	input_put(input, &record);
	return 0;
}

/* Maps and symbol tables print addresses without 0x, which must not pass for decimal ones. */
static bool parse_address(const char *text, uint64_t *address)
{
	return !parse_number(text, address) && (*address < 10 || !strncasecmp(text, "0x", 2));
}

/* The words are those of perf's filters, and of the recorder's. */
static int read_filter_option(struct input *input, const char *value)
{
	struct record record = { .kind = RECORD_PT_FILTER };
	struct record_pt_filter *filter = &record.pt_filter;
	char word[10] = "", from[32], between[2], to[32];
	int skipped = 0, length = 0;

	sscanf(value, " %9[a-z]%n", word, &skipped);
	sscanf(value + skipped, " %31[^-/ ] %1[-/] %31s %n", from, between, to, &length);
	filter->stop = !strcmp(word, "stop") || !strcmp(word, "tracestop");
	if (length && !value[skipped + length] &&
	    (!*word || filter->stop || !strcmp(word, "filter")) &&
	    parse_address(from, &filter->begin) &&
	    (*between == '/' ? !parse_number(to, &filter->end) : parse_address(to, &filter->end))) {
		filter->end += *between == '/' ? filter->begin : 0;
		if (filter->begin < filter->end) {
			input_put(input, &record);
			return 0;
		}
	}
	return log_failure(
		-EINVAL,
		"--address-filter %s is no range of addresses; write them with 0x, as in 0x401000-0x402000, 0x401000/4096 or 'stop 0x401000/16'",
		value);
}

static int read_raw(struct input *input)
{
	const struct input_options *options = input->options;
	const char *name = basename(input->path);
	int error;

	input_put(input, &(struct record){ .kind = RECORD_START, .start.source = SOURCE_THREAD });
	error = put_cpu(input, options->cpu);
	input_put(input, &(struct record){ .kind = RECORD_TASK,
					   .pid = RAW_PID,
					   .tid = RAW_PID,
					   .task = { .comm = name } });
	array_for_each(value, &options->elf_files)
		error = error ?: read_elf_option(input, *value);
	array_for_each(value, &options->raw_files)
		error = error ?: read_raw_option(input, *value);
	array_for_each(value, &options->address_filters)
		error = error ?: read_filter_option(input, *value);
	input_put_stream(input, (struct stream_id){ .per_thread = true, .number = RAW_PID }, name,
			 input->fd);
	input_put(input, &(struct record){ .kind = RECORD_END });
	return error;
}

static int find_image(void *context, const struct record_mapping *mapping, char **local_path)
{
	*local_path = memory_string(mapping->image);
	return file_open_regular(AT_FDCWD, mapping->image, FILE_ANYWHERE);
}

const struct input_reader raw_reader = { INPUT_RAW, recognizes, read_raw, find_image };
