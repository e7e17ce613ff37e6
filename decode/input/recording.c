// SPDX-License-Identifier: BSD-2-Clause
/*
 * Reads iptbpf's own recordings (docs/format.md): the records of trace.fxt as they are, each PT
 * file in the folder as a stream, and the binaries from the images folder.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "common/elf/build_id.h"
#include "common/fxt/format.h"
#include "common/log.h"
#include "common/pages.h"
#include "common/record/codec.h"
#include "common/text.h"
#include "decode/input/reader.h"

#define WINDOW_BYTES (4UL << 20)

/* In the order of `image_folder_fds`. */
static const char *const image_folders[] = { RECORDING_IMAGES, "../" RECORDING_IMAGES };

/* The state of one pass over trace.fxt. */
struct sideband_pass {
	struct input *input;
	size_t count; /* of the records read so far */
	struct record_unknowns unknowns;
	bool has_end;
	int error; /* from check_first(), already logged */
};

static bool recognizes(const struct file_map *map)
{
	const uint64_t magic = FXT_MAGIC;

	return map->size >= sizeof(magic) && !memcmp(map->bytes, &magic, sizeof(magic));
}

/*
 * A recording begins with a START record of a version that we read. Logs its failure, and warns of
 * what the recorder left out.
 */
static int check_first(const struct input *input, const struct record *record)
{
	if (record->kind != RECORD_START)
		return log_failure(
			-EINVAL,
			"%s is FXT, but not a recording's " RECORDING_SIDEBAND
			"; show a timeline with 'iptbpf open FILE', or name the recording's folder",
			input->path);
	if (record->start.version > RECORDING_VERSION)
		return log_failure(
			-EPROTONOSUPPORT,
			"%s has format version %u, from iptbpf %s, and this program reads up to version %u; upgrade iptbpf",
			input->path, record->start.version, record->start.tool_version,
			RECORDING_VERSION);
	if (record->start.left_out[0] && !input->options->knows_left_out)
		log_warning("this recording was made without %s", record->start.left_out);
	return 0;
}

static void take(void *context, const struct record *record)
{
	struct sideband_pass *sideband = context;

	if (!sideband->count++)
		sideband->error = check_first(sideband->input, record);
	sideband->has_end |= record->kind == RECORD_END;
	if (!sideband->error)
		input_put(sideband->input, record);
}

/*
 * Reads the file a window at a time, to stop soon after a refusal, and to release the pages that
 * are done with. Returns as record_read() does, with `*offset` counted from the file's start.
 */
static int read_records(struct sideband_pass *sideband, size_t *offset)
{
	const struct file_map *map = &sideband->input->map;
	struct record_sink sink = { take, sideband };
	struct record_reader *reader = record_reader_new();
	size_t window = WINDOW_BYTES;
	int error = 0;

	*offset = 0;
	while (!error && *offset < map->size && !sideband->error && !sideband->input->error) {
		size_t left = map->size - *offset, size = left < window ? left : window, used;

		error = record_read(reader, map->bytes + *offset, size, &sink, &used);
		/* Only the window cut the record short. Widen it if not even one record fits. */
		if (error == -ENODATA && size < left) {
			error = 0;
			window *= used ? 1 : 2;
		}
		*offset += used;
		madvise((void *)map->bytes, *offset & ~(page_bytes() - 1), MADV_DONTNEED);
	}
	sideband->unknowns = record_reader_unknowns(reader);
	record_reader_free(reader);
	return error;
}

static void warn_of_unknowns(const char *path, struct record_unknowns unknowns)
{
	if (unknowns.records || unknowns.values)
		log_warning(
			"%s has %s record%s and %s value%s that this iptbpf does not know, and ignores; use a newer iptbpf to see them",
			path, text_count(unknowns.records).text, text_plural(unknowns.records),
			text_count(unknowns.values).text, text_plural(unknowns.values));
}

/* Damage after the first record is only a warning, since what precedes it is still good. */
static int read_sideband(struct input *input)
{
	struct sideband_pass sideband = { .input = input };
	size_t offset;
	int error = read_records(&sideband, &offset);
	const char *flaw = error == -ENODATA ? "cut short" : "damaged";

	if (sideband.error || input->error)
		return sideband.error ?: input->error;
	/* FXT without any of our records is refused like FXT that begins with the wrong one. */
	if (!sideband.count && !error)
		return check_first(input, &(struct record){ .kind = RECORD_END });
	if (!sideband.count)
		return log_failure(error,
				   "%s is %s at offset %zu, before its first record; record again",
				   input->path, flaw, offset);
	warn_of_unknowns(input->path, sideband.unknowns);
	if (error)
		log_warning("%s is %s at offset %zu; using the %s record%s before that",
			    input->path, flaw, offset, text_count(sideband.count).text,
			    text_plural(sideband.count));
	else if (!sideband.has_end)
		log_warning(
			"%s has no end record, as when the recorder was killed; its last moments may be missing",
			input->path);
	return 0;
}

/* Whether `name` is exactly what the recorder calls a stream's file, and if so, which stream's. */
static bool parse_stream_name(const char *name, struct stream_id *id)
{
	char expected[32];

	id->number = (uint32_t)strtoul(name + strcspn(name, "0123456789"), NULL, 10);
	snprintf(expected, sizeof(expected), RECORDING_THREAD_STREAM, id->number);
	id->per_thread = !strcmp(name, expected);
	snprintf(expected, sizeof(expected), RECORDING_CPU_STREAM, id->number);
	return id->per_thread || !strcmp(name, expected);
}

/* The folder says which streams there are: a killed recorder leaves no list of them. */
static int read_streams(struct input *input)
{
	DIR *folder = opendir(input->real_folder);
	const struct dirent *entry;

	if (!folder)
		return log_failure(-errno, "cannot list %s: %s", input->folder,
				   input_describe_error(-errno));
	while (!input->error && (entry = readdir(folder))) {
		struct stream_id id;
		int fd;

		if (!parse_stream_name(entry->d_name, &id))
			continue;
		fd = file_open_regular(input->folder_fd, entry->d_name, FILE_BENEATH);
		if (fd < 0)
			log_warning("leaving out %s/%s: %s", input->folder, entry->d_name,
				    input_describe_error(fd));
		else
			input_put_stream(input, id, entry->d_name, fd);
		file_close(&fd);
	}
	closedir(folder);
	return 0;
}

static bool is_snapshot(const char *folder)
{
	char *real = realpath(folder, NULL);
	const char *name = real ? strrchr(real, '/') + 1 : "";
	bool matches = !strncmp(name, RECORDING_SNAPSHOT, strcspn(RECORDING_SNAPSHOT, "%"));

	free(real);
	return matches;
}

/* Opens the images folder, and for a snapshot also that of the recording which holds it. */
static void open_images(struct input *input)
{
	const int flags = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;

	for (size_t i = 0; i < (is_snapshot(input->real_folder) ? 2 : 1); i++) {
		input->image_folder_fds[i] = openat(input->folder_fd, image_folders[i], flags);
		trace_builder_add_map_folder(input->builder, input->image_folder_fds[i]);
	}
}

static int read_recording(struct input *input)
{
	int error = read_sideband(input);

	if (error || !input->builder)
		return error;
	open_images(input);
	input_use_live_jit_maps(input);
	return read_streams(input);
}

/*
 * Takes the recording's own copy, or else one under --symfs. The recorded path is never opened as
 * it is, since the recording may come from anywhere.
 */
static int find_image(void *context, const struct record_mapping *mapping, char **local_path)
{
	const struct input *input = context;
	struct build_id_text id = build_id_text(&mapping->build_id);
	/* `pack` names a file after its build id if the recorder had no copy of it. */
	const char *name = mapping->image[0] ? mapping->image : id.text;

	for (size_t i = 0; i < ARRAY_SIZE(image_folders); i++) {
		int fd = file_open_regular(input->image_folder_fds[i], name, FILE_BENEATH);

		/* The kernel's image is made by the recorder, and need not carry its build id. */
		if (!address_is_kernel(mapping->start))
			fd = input_check_image(fd, &mapping->build_id);
		if (fd < 0)
			continue;
		*local_path = memory_printf("%s/%s/%s", input->real_folder, image_folders[i], name);
		return fd;
	}
	return input_find_in_symfs(context, mapping, local_path);
}

const struct input_reader recording_reader = { INPUT_RECORDING, recognizes, read_recording,
					       find_image };
