/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The interface between input.c and the reader of each format. To add a format, define a struct
 * input_reader, and list it in choose_reader().
 */
#pragma once

#include "common/file.h"
#include "decode/input/input.h"
#include "decode/model/build/builder.h"

/* An input that is being read. input.c owns and frees all of it. */
struct input {
	const struct input_options *options;
	char *path; /* of the main file, the one that tells the format */
	char *folder; /* that holds the main file */
	int fd, folder_fd;
	struct file_map map; /* of the main file */
	ARRAY(struct file_map) more_maps; /* a reader's, which last until the trace is built */
	size_t size; /* of all its files that are mapped so far */
	bool may_be_large; /* what is made from it may be far larger than that */

	bool is_foreign; /* it is a perf.data of another architecture than ours */

	char *real_folder; /* where `folder` can be opened, which differs if it is in an archive */
	int image_folder_fds[2]; /* a recording's images folder, and its parent's; or -1 */

	/* Records go to one of these two, and the other is NULL. */
	struct trace_builder *builder;
	const struct record_sink *sink;
	int error; /* sticky, as with ferror(): the builder's first failure, already logged */
};

/* One format. */
struct input_reader {
	enum input_kind kind;
	/* Whether the main file is of this format. */
	bool (*recognizes)(const struct file_map *map);
	int (*read)(struct input *input); /* puts all records and streams; logs its failure */
	image_finder *find_image; /* its context is the input */
};

extern const struct input_reader recording_reader, perf_data_reader, bundle_reader, raw_reader;

/*
 * These pass a record or a stream on; `fd` stays the caller's. A failure is kept in `input->error`,
 * after which they do nothing. A sink gets no streams.
 */
void input_put(struct input *input, const struct record *record);
void input_put_stream(struct input *input, struct stream_id id, const char *name, int fd);

/* As input_put(), for one of perf's samples. A sink gets only the record. */
void input_put_event_sample(struct input *input, const struct record *record,
			    const struct sample_details *details);

/*
 * Puts a MAPPING record for each executable segment of `binary`, `bias` above the segment's own
 * address. `mapping` supplies the other fields. Segments at kernel addresses go to the kernel.
 */
void input_put_segments(struct input *input, const struct record *mapping,
			const struct binary *binary, uint64_t bias);

/*
 * Parses FAMILY, MODEL and perhaps STEPPING, with `separator` between them, as an Intel CPU.
 * Returns 0, or -EINVAL and leaves `config` alone. Logs nothing.
 */
int input_parse_cpu(const char *text, const char *separator, struct record_pt_config *config);

/*
 * Returns the descriptor of a new, nameless file for data made from the input. For an input above
 * 16 MiB, or one that `may_be_large`, it is in $TMPDIR, or without that in /var/tmp. Any other's is
 * in memory, and so needs no folder that can be written. Logs its failure.
 */
int input_open_scratch(const struct input *input);

/* Lets JIT code be named from --symfs, and then from /tmp, where compilers leave their maps. */
void input_use_live_jit_maps(struct input *input);

/*
 * Returns `fd` if the file has that build id, if the id is empty, or if `fd` is a negative errno.
 * Otherwise it closes the file and returns -ESTALE.
 */
int input_check_image(int fd, const struct build_id *id);

/* An image_finder that looks under --symfs, for the mapping's whole path and then for its name. */
int input_find_in_symfs(void *context, const struct record_mapping *mapping, char **local_path);

/* Like strerror() for an error of file_open_regular(), with a remedy for the common ones. */
const char *input_describe_error(int error);

/* Refuses options that are wrong, or are not for `reader`'s input at `path`. Logs its failure. */
int input_check_options(const struct input_options *options, const struct input_reader *reader,
			const char *path);
