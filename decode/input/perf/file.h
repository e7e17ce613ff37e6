/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The container that is perf.data: its events, its features, and the framing of its records.
 *
 * A file has a header, a table of the events that were recorded (attrs), the records, and then
 * optional sections about the machine (features). What perf wrote to a pipe has all of these as
 * records. Most records are the kernel's, as perf_event_open(2) describes them, and their layout
 * depends on the attr of their event.
 *
 * Every cursor and string here points into one of the input's maps.
 */
#pragma once

#include <linux/perf_event.h>

#include "decode/input/byte_cursor.h"
#include "decode/input/reader.h"

#define PERF_NO_ID UINT32_MAX /* for a pid, tid or CPU */

/* The types of the records that the perf program adds to the kernel's. */
enum perf_tool_record {
	PERF_TOOL_FIRST = 64,
	PERF_TOOL_ATTR = 64, /* an event, in piped data */
	PERF_TOOL_EVENT_TYPE = 65, /* a tracepoint's name, in old piped data */
	PERF_TOOL_TRACING_DATA = 66, /* followed by the formats of tracepoints */
	PERF_TOOL_BUILD_ID = 67, /* an entry of that feature, in piped data */
	PERF_TOOL_AUXTRACE_INFO = 70, /* how the hardware trace was set up */
	PERF_TOOL_AUXTRACE = 71, /* followed by a piece of the hardware trace */
	PERF_TOOL_EVENT_UPDATE = 78, /* more about an event, such as its name */
	PERF_TOOL_TIME_CONV = 79, /* how the TSC relates to perf's own clock */
	PERF_TOOL_FEATURE = 80, /* a feature, in piped data */
	PERF_TOOL_COMPRESSED = 81,
	PERF_TOOL_COMPRESSED2 = 83,
};

/* The features that we read, by their bit in the header. */
enum perf_feature {
	PERF_FEATURE_BUILD_ID = 2,
	PERF_FEATURE_OS_RELEASE = 4,
	PERF_FEATURE_VERSION = 5,
	PERF_FEATURE_ARCH = 6,
	PERF_FEATURE_CPUID = 9,
	PERF_FEATURE_EVENT_DESC = 12,
	PERF_FEATURE_STAT = 19, /* the file is from perf stat record */
	PERF_FEATURE_DIR_FORMAT = 24, /* the file is one of a folder */
	PERF_FEATURE_COUNT = 32 /* that we may look at */
};

/*
 * A run of records. The first is the main file's. A --threads folder has another in each data.N,
 * and each of these that has COMPRESSED records has one more for what was inside those.
 */
struct perf_part {
	char *name; /* of its file, for messages; owned */
	const uint8_t *first; /* the byte from which offsets in messages count */
	struct byte_cursor records;
	bool is_unpacked;
};

/*
 * A record names its event by an id. An event has one for each CPU or thread that it was opened on.
 */
struct perf_event_id {
	uint64_t id;
	size_t attr; /* an index into perf_file.attrs */
};

/* An open perf.data file. */
struct perf_file {
	const char *path;
	ARRAY(struct perf_part) parts;
	struct byte_cursor features[PERF_FEATURE_COUNT]; /* empty where absent */
	struct byte_cursor event_types; /* the names of tracepoints, in an old file */
	ARRAY(struct perf_event_attr) attrs; /* never empty */
	ARRAY(struct perf_event_id) ids; /* sorted */
	bool is_in_folder, is_of_counts; /* it has PERF_FEATURE_DIR_FORMAT; PERF_FEATURE_STAT */
	bool is_whole; /* its header shows no sign of being cut short */
};

/* One record, with the fields that all types share taken out of its body. */
struct perf_record {
	uint32_t type; /* PERF_RECORD_*, or enum perf_tool_record */
	uint16_t misc; /* PERF_RECORD_MISC_* */
	struct byte_cursor body; /* without the trailing ids; a sample's begins after its CPU */
	struct byte_cursor payload; /* what follows an AUXTRACE or TRACING_DATA record */

	/* For the kernel's records. What is not there is PERF_NO_ID, or 0. */
	const struct perf_event_attr *attr;
	uint32_t pid, tid, cpu;
	uint64_t time_ns, ip;
	bool has_time; /* it has the field, which is 0 in a record that perf made up */
	bool has_unknown_id; /* it is of none of the file's events, and `attr` is the first */
};

/* Reads the header. Logs its failure. Close the file whatever the result. */
int perf_file_open(struct perf_file *file, const struct input *input);
void perf_file_close(struct perf_file *file);

/*
 * Adds the parts after the first, whose maps go to the input. Damage in compressed records is only
 * a warning. Logs its failure.
 */
int perf_parts_add(struct perf_file *file, struct input *input);

/* The event that has the id, or NULL. */
const struct perf_event_attr *perf_file_find_attr(const struct perf_file *file, uint64_t id);

/* The text of a feature that is one string, or "" if it is absent. */
const char *perf_file_text(const struct perf_file *file, enum perf_feature feature);

/*
 * The trace tells the kernel's addresses by their top bit, which those of 32-bit machines and a few
 * others lack.
 */
static inline uint64_t perf_kernel_address(uint64_t address)
{
	return address | 1ULL << 63;
}

/*
 * Takes a record off `data`, a copy of a part's records. Returns 1, or 0 at the end. Returns
 * -ENODATA if the record is cut short or -EBADMSG if it is damaged, and then `data` stays at that
 * record. Logs nothing.
 */
int perf_file_next(const struct perf_file *file, struct byte_cursor *data,
		   struct perf_record *record);
