// SPDX-License-Identifier: BSD-2-Clause
/* What the readers of all formats share: passing records on, and finding and checking files. */
#include "decode/input/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/elf/binary.h"
#include "common/elf/build_id.h"
#include "common/log.h"
#include "common/parse.h"

#define LARGE_INPUT_BYTES (16UL << 20)

void input_put(struct input *input, const struct record *record)
{
	struct record native;

	if (record->kind == RECORD_SAMPLE && input->options->native) {
		native = *record;
		native.sample.mixed = NULL;
		record = &native;
	}
	if (input->sink)
		record_sink_put(input->sink, record);
	else if (!input->error)
		input->error = trace_builder_add(input->builder, record);
}

void input_put_event_sample(struct input *input, const struct record *record,
			    const struct sample_details *details)
{
	if (input->sink)
		record_sink_put(input->sink, record);
	else if (!input->error)
		input->error = trace_builder_add_event_sample(input->builder, record, details);
}

void input_put_stream(struct input *input, struct stream_id id, const char *name, int fd)
{
	if (input->builder && !input->error)
		input->error = trace_builder_add_stream(input->builder, id, name, fd);
}

void input_put_segments(struct input *input, const struct record *mapping,
			const struct binary *binary, uint64_t bias)
{
	struct record record = *mapping;
	size_t count;
	const struct segment *segments = binary_segments(binary, &count);

	for (size_t i = 0; i < count; i++) {
		record.mapping.start = segments[i].address + bias;
		record.mapping.size = segments[i].size;
		record.mapping.file_offset = segments[i].offset;
		record.mapping.image_address = segments[i].address;
		record.pid =
			address_is_kernel(record.mapping.start) ? RECORD_KERNEL_PID : mapping->pid;
		if (segments[i].executable)
			input_put(input, &record);
	}
}

int input_parse_cpu(const char *text, const char *separator, struct record_pt_config *config)
{
	char *copy = memory_string(text), *rest = copy;
	uint64_t numbers[3] = { 0 };
	bool is_valid = true;
	size_t count = 0;

	for (; rest && is_valid && count < ARRAY_SIZE(numbers); count++)
		is_valid = !parse_number(strsep(&rest, separator), &numbers[count]) &&
			   numbers[count] <= (count ? UINT8_MAX : UINT16_MAX);
	is_valid &= !rest && count > 1;
	free(copy);
	if (!is_valid)
		return -EINVAL;
	config->intel = true;
	config->family = (uint32_t)numbers[0];
	config->model = (uint32_t)numbers[1];
	config->stepping = (uint32_t)numbers[2];
	return 0;
}

int input_open_scratch(const struct input *input)
{
	const char *folder = "memory", *tmpdir = secure_getenv("TMPDIR");
	char path[PATH_MAX];
	int fd;

	if (input->size <= LARGE_INPUT_BYTES && !input->may_be_large) {
		fd = memfd_create("scratch", MFD_CLOEXEC);
	} else {
		/* Not O_TMPFILE, which some file systems lack, such as NFS. */
		folder = tmpdir && tmpdir[0] ? tmpdir : "/var/tmp";
		snprintf(path, sizeof(path), "%s/iptbpf-XXXXXX", folder);
		fd = mkostemp(path, O_CLOEXEC);
		if (fd >= 0)
			unlink(path);
	}
	if (fd < 0)
		return log_failure(
			-errno,
			"cannot create a temporary file in %s: %s; set TMPDIR to a folder that you can write",
			folder, strerror(errno));
	return fd;
}

void input_use_live_jit_maps(struct input *input)
{
	const char *symfs = input->options->symfs;
	struct stat status;
	int fd;

	if (!input->builder || fstat(input->fd, &status))
		return;
	fd = symfs ? open(symfs, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
	trace_builder_add_map_folder(input->builder, fd);
	file_close(&fd);
	fd = open("/tmp", O_PATH | O_DIRECTORY | O_CLOEXEC);
	trace_builder_add_shared_map_folder(input->builder, fd, status.st_uid);
	file_close(&fd);
}

int input_check_image(int fd, const struct build_id *id)
{
	struct binary *binary;
	bool matches;

	if (fd < 0 || !id->size)
		return fd;
	matches = !binary_open_any_machine(fd, NULL, &binary) &&
		  build_id_matches(id, binary_build_id(binary));
	binary_close(binary);
	if (matches)
		return fd;
	close(fd);
	return -ESTALE;
}

int input_find_in_symfs(void *context, const struct record_mapping *mapping, char **local_path)
{
	const char *symfs = ((const struct input *)context)->options->symfs;
	const char *slash = strrchr(mapping->path, '/');
	const char *paths[] = { mapping->path, slash ? slash : mapping->path };
	int root = symfs ? open(symfs, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1, fd = -ENOENT;

	for (size_t i = 0; i < ARRAY_SIZE(paths) && root >= 0 && fd < 0; i++) {
		fd = input_check_image(file_open_regular(root, paths[i], FILE_IN_ROOT),
				       &mapping->build_id);
		if (fd >= 0)
			*local_path =
				memory_printf("%s/%s", symfs, paths[i] + (paths[i][0] == '/'));
	}
	file_close(&root);
	return fd;
}

const char *input_describe_error(int error)
{
	switch (error) {
	case -ELOOP:
	case -EXDEV:
		return "it is a link, or lies outside its folder; copy the file itself there";
	case -ENODEV:
		return "it is a pipe or a device; save the data to a file first";
	case -EACCES:
		return "permission denied; run as its owner, or change that with chown";
	case -ENOENT:
		return "there is no such file; check the name";
	default:
		return strerror(-error);
	}
}
