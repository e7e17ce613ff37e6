// SPDX-License-Identifier: BSD-2-Clause
/*
 * The reader of perf.data. It goes through the records twice. The first pass, the survey, learns
 * what the START record must say, counts the events' samples and collects the pieces of PT. The
 * second translates the sideband.
 */
#include <errno.h>
#include <stdio.h>
#include <time.h>

#include "common/log.h"
#include "common/text.h"
#include "decode/input/perf/aux.h"
#include "decode/input/perf/pt_setup.h"
#include "decode/input/perf/sideband.h"
#include "decode/input/perf_clock.h"

/* What the first pass learns. */
struct survey {
	struct perf_file file;
	struct perf_aux aux;
	struct timebase timebase; /* without points unless the TSC relates to the times */
	struct perf_clock clock; /* from a TIME_CONV record, or zeros */
	struct pt_setup pt;
	struct perf_samples samples;
	struct perf_images images;
	uint64_t begin_ns, end_ns; /* 0 if unknown */
	/* Switches of all tasks; of the traced ones only. */
	bool has_cpu_switches, has_task_switches;
	bool has_switches_without_cpu;
};

/* The last two are big-endian and ancient perf.data, which perf_file_open() refuses by name. */
static bool recognizes(const struct file_map *map)
{
	return !memcmp(map->bytes, "PERFILE2", 8) || !memcmp(map->bytes, "2ELIFREP", 8) ||
	       !memcmp(map->bytes, "PERFFILE", 8);
}

/* A time of 0 is an unknown one. */
static void extend_time_span(struct survey *survey, uint64_t time_ns)
{
	if (time_ns && (!survey->begin_ns || time_ns < survey->begin_ns))
		survey->begin_ns = time_ns;
	if (time_ns > survey->end_ns)
		survey->end_ns = time_ns;
}

static void survey_switch(struct survey *survey, const struct perf_record *record)
{
	if (record->cpu == PERF_NO_ID || !record->has_time)
		survey->has_switches_without_cpu = true;
	else if (record->type == PERF_RECORD_SWITCH_CPU_WIDE)
		survey->has_cpu_switches = true;
	else
		survey->has_task_switches = true;
}

/* Stops silently at a bad record, which the second pass reports. */
static int survey_records(struct survey *survey, const struct perf_part *part)
{
	struct byte_cursor data = part->records;
	struct perf_record record;
	int error = 0;

	while (!error && perf_file_next(&survey->file, &data, &record) > 0) {
		extend_time_span(survey, record.time_ns);
		if (record.type == PERF_RECORD_SWITCH_CPU_WIDE ||
		    record.type == PERF_RECORD_SWITCH) {
			survey_switch(survey, &record);
		} else if (record.type == PERF_TOOL_AUXTRACE_INFO) {
			error = perf_pt_setup_read(&survey->pt, &survey->file, &record.body);
			survey->aux.per_cpu = survey->pt.info[INFO_PER_CPU];
			survey->aux.is_snapshot = survey->pt.info[INFO_SNAPSHOT];
		} else if (record.type == PERF_RECORD_AUX || (record.type == PERF_TOOL_AUXTRACE &&
							      part == survey->file.parts.items)) {
			perf_aux_add(&survey->aux, &record);
		} else if (record.type == PERF_TOOL_TIME_CONV) {
			survey->clock.shift = cursor_u64(&record.body);
			survey->clock.mult = cursor_u64(&record.body);
			survey->clock.zero = cursor_u64(&record.body);
		} else if (record.type == PERF_TOOL_BUILD_ID) {
			perf_images_add_build_id(&survey->images, record.misc, record.body);
		} else {
			perf_samples_survey(&survey->samples, &record);
		}
	}
	return error;
}

/*
 * Fits the clock, and widens the time span to the PT, which may begin before the first record and
 * goes on until perf has read it. If the PT has no times on perf's clock, the span is unknown.
 */
static void find_times(struct survey *survey)
{
	const uint64_t *info = survey->pt.info;
	struct perf_clock clock = { info[INFO_TIME_MULT], info[INFO_TIME_SHIFT],
				    info[INFO_TIME_ZERO] };
	const struct aux_piece *pieces = survey->aux.pieces.items;

	if (!survey->aux.pieces.count)
		return;
	if (!survey->pt.attr || !(survey->pt.attr->config & info[INFO_TSC_BIT]) ||
	    !info[INFO_HAS_TIME_ZERO] || !perf_clock_is_valid(&clock)) {
		survey->begin_ns = survey->end_ns = 0;
		return;
	}
	perf_clock_fit(&clock, survey->begin_ns ?: perf_clock_to_ns(&clock, pieces->read_tsc),
		       &survey->timebase);
	array_for_each(piece, &survey->aux.pieces) {
		extend_time_span(survey,
				 perf_clock_first_ns(&survey->timebase, piece->bytes, piece->size));
		extend_time_span(survey, perf_clock_known_ns(&survey->timebase, piece->read_tsc));
	}
}

static bool has_scheduling(const struct survey *survey, const struct perf_sideband *sideband)
{
	return !sideband->is_timeless && (survey->has_cpu_switches || survey->has_task_switches);
}

static void put_start(const struct survey *survey, const struct perf_sideband *sideband)
{
	char tool[64];
	struct record record = {
		.kind = RECORD_START,
		.time_ns = survey->begin_ns,
		.start = { .sample_hz = event_table_sample_hz(&survey->samples.events),
			   .system_wide = survey->aux.is_system_wide,
			   .circular = survey->aux.is_snapshot,
			   .has_scheduling = has_scheduling(survey, sideband),
			   .tool_version = tool,
			   .kernel_release =
				   perf_file_text(&survey->file, PERF_FEATURE_OS_RELEASE) },
	};

	snprintf(tool, sizeof(tool), "perf %s",
		 perf_file_text(&survey->file, PERF_FEATURE_VERSION));
	if (survey->pt.attr)
		record.start.source = survey->aux.per_cpu ? SOURCE_CPU : SOURCE_THREAD;
	input_put(sideband->input, &record);
}

/* Warns of what the file lacks, as far as its options of perf record are the cause. */
static void warn_of_setup(const struct survey *survey, const struct perf_sideband *sideband)
{
	if (survey->aux.per_cpu && survey->aux.pieces.count && !has_scheduling(survey, sideband))
		log_warning(
			"%s has a buffer for each CPU, but no context switches on the trace's clock, so its threads are unknown; record with perf record --per-thread",
			survey->file.path);
	if (survey->has_switches_without_cpu && !survey->pt.attr)
		log_warning(
			"the context switches of %s lack their CPU or time, so its waits are unknown; record with perf record --switch-events --sample-cpu -T",
			survey->file.path);
	if (survey->pt.attr && survey->aux.vmx_holes)
		log_warning(
			"the trace in %s has %s hole%s, because its CPU cannot trace while VMX is on; stop the virtual machines, or unload kvm_intel",
			survey->file.path, text_count(survey->aux.vmx_holes).text,
			text_plural(survey->aux.vmx_holes));
	else if (survey->pt.attr && !survey->aux.pieces.count)
		log_warning(
			"%s has an intel_pt event, but no buffer of it; record without --aux-sample, and with -S send perf SIGUSR2",
			survey->file.path);
}

/* The second pass over one part. Warns of damage, and returns whether the part was whole. */
static bool put_sideband(const struct perf_file *file, const struct perf_part *part,
			 struct perf_sideband *sideband)
{
	const char *where = part->is_unpacked ? " of its unpacked records" : "";
	struct byte_cursor data = part->records;
	struct perf_record record;
	size_t offset;
	int result;

	do {
		offset = (size_t)(data.at - part->first);
		result = perf_file_next(file, &data, &record);
		if (result > 0 && perf_sideband_put(sideband, &record))
			result = -EBADMSG;
	} while (result > 0 && !sideband->input->error);
	if (result == -EBADMSG)
		log_warning("%s is damaged at offset %zu%s; using the records before that",
			    part->name, offset, where);
	else if (result < 0 || (!result && !file->is_whole && part == file->parts.items))
		log_warning(
			"%s is cut short at offset %zu%s, as when perf is killed; using the records before that",
			part->name, offset, where);
	return !result && file->is_whole;
}

/* A jitdump's times are of CLOCK_MONOTONIC or of the TSC, so the builder must know about both. */
static void put_clocks(struct survey *survey, struct input *input)
{
	const struct perf_event_attr *attr = survey->file.attrs.items;

	if (!survey->pt.attr && !attr->use_clockid && survey->end_ns &&
	    perf_clock_is_valid(&survey->clock))
		perf_clock_fit(&survey->clock, survey->begin_ns, &survey->timebase);
	perf_clock_put(input, &survey->timebase);
	if (input->builder && survey->end_ns && attr->use_clockid &&
	    attr->clockid == CLOCK_MONOTONIC)
		trace_builder_set_monotonic(input->builder);
}

static int put_contents(struct survey *survey, struct input *input)
{
	struct perf_sideband sideband = {
		.input = input,
		.images = &survey->images,
		.samples = &survey->samples,
		.numbers_records = input->builder && !survey->end_ns && !survey->pt.attr,
		.is_timeless = survey->aux.pieces.count && !survey->timebase.points.count,
		.has_task_switches = survey->has_task_switches && !survey->has_cpu_switches,
		.cpus = memory_zeroed(TRACE_MAX_CPUS, sizeof(struct perf_cpu)),
	};
	bool is_whole = true;
	int error;

	put_start(survey, &sideband);
	warn_of_setup(survey, &sideband);
	put_clocks(survey, input);
	perf_pt_setup_put(&survey->pt, &survey->file, survey->begin_ns, input);
	survey->images.wants_kallsyms = survey->pt.attr || survey->samples.has_kernel_frames;
	perf_images_open(&survey->images, input, &survey->file);
	array_for_each(part, &survey->file.parts)
		is_whole &= put_sideband(&survey->file, part, &sideband);
	perf_samples_finish(&survey->samples, input, survey->pt.attr || !is_whole);
	error = perf_aux_put(&survey->aux, input, &survey->timebase);
	if (is_whole)
		input_put(input, &(struct record){ .kind = RECORD_END, .time_ns = survey->end_ns });
	if (input->builder)
		trace_builder_set_architecture(input->builder,
					       perf_file_text(&survey->file, PERF_FEATURE_ARCH));
	input_use_live_jit_maps(input);
	free(sideband.cpus);
	return error;
}

static int read_perf_data(struct input *input)
{
	struct survey survey = { 0 };
	int error = perf_file_open(&survey.file, input) ?: perf_parts_add(&survey.file, input);

	if (!error)
		perf_samples_open(&survey.samples, &survey.file);
	array_for_each(part, &survey.file.parts)
		error = error ?: survey_records(&survey, part);
	error = error ?:
			perf_samples_choose(&survey.samples, input->options->event, survey.pt.attr);
	if (!error) {
		find_times(&survey);
		error = put_contents(&survey, input);
	}
	perf_samples_close(&survey.samples);
	array_free(&survey.images.build_ids);
	array_free(&survey.timebase.points);
	array_free(&survey.aux.pieces);
	array_free(&survey.aux.truncations);
	perf_file_close(&survey.file);
	return error;
}

const struct input_reader perf_data_reader = { INPUT_PERF_DATA, recognizes, read_perf_data,
					       perf_images_find };
