// SPDX-License-Identifier: BSD-2-Clause
/*
 * repeat-trace INPUT WORD,... MEGABYTES
 *
 * Encodes the control flow of INPUT's first thread again, and repeats it up to a size, each time as
 * another thread. It writes a recording into the present folder, and prints how many of INPUT's
 * instructions that traces. The words are:
 *
 *   plain       neither return compression nor timing packets
 *   timed       both
 *   filter      only the program's own file is traced, as with an address filter
 *   interrupts  every INTERRUPT_BYTES_APART, a handler runs whose code is not known
 *   cpus=N      the threads run side by side on so many CPUs
 *   perf        a perf.data in place of the recording
 */
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/file.h"
#include "common/pt/packet_reader.h"
#include "common/record/codec.h"
#include "decode/flow/flow.h"
#include "decode/input/input.h"
#include "tests/support/perf_writer.h"
#include "tests/support/tracing_cpu.h"

#define PID 1000
#define PSB_BYTES_APART 16384
#define CYC_THRESHOLD 256
#define SYSTEM_CALL_TICKS 2000
#define INTERRUPT_BYTES_APART 12000
#define HANDLER_ADDRESS 0xffffffff81000000
#define HANDLER_BRANCHES 50
#define SEEN_INSTRUCTIONS (1 << 18)

/* Shifting the TSC by a multiple of this leaves the TMA and MTC packets true. */
#define CRYSTAL_WRAP_TICKS (TRACING_TICKS_PER_CRYSTAL * 65536ULL)

struct source {
	struct tracing_cpu cpu;
	struct event last;
	bool broken; /* since the last instruction */
	uint64_t instructions; /* that a repetition traces */
	uint64_t period; /* of a repetition, in ticks */
	bool has_filter, has_interrupts;
	size_t interrupted_at_bytes;
	uint32_t cpus;
	struct seen_instruction {
		uint64_t address;
		struct instruction instruction;
	} * seen; /* a cache, by address */
};

/* The program's own code has the lowest addresses. */
static bool is_traced(const struct source *source, const struct space *space, uint64_t address)
{
	return !source->has_filter || address < space_next(space, 0)->end;
}

static void encode_interrupt(struct source *source, uint64_t address)
{
	source->interrupted_at_bytes = source->cpu.bytes.count;
	tracing_interrupt(&source->cpu, address, HANDLER_ADDRESS);
	for (uint64_t next = HANDLER_ADDRESS + 1; next <= HANDLER_ADDRESS + HANDLER_BRANCHES;
	     next++)
		tracing_step(&source->cpu, INSTRUCTION_CONDITIONAL, next, next + next % 2);
	tracing_step(&source->cpu, INSTRUCTION_FAR_RETURN, 0, address);
}

/* An instruction takes a tick, of two core cycles. */
static void encode_step(struct source *source, uint64_t target)
{
	const struct event *last = &source->last;
	struct code_view view = { last->space, last->space };
	struct seen_instruction *seen = &source->seen[last->address % SEEN_INSTRUCTIONS];
	struct tracing_cpu *cpu = &source->cpu;

	if (seen->address != last->address)
		*seen = (struct seen_instruction){ last->address,
						   code_instruction(&view, last->address, 64) };

	struct instruction instruction = seen->instruction;

	cpu->tsc++;
	source->instructions += cpu->enabled;
	if (!is_traced(source, last->space, target)) {
		if (cpu->enabled)
			tracing_disable(cpu, target);
	} else if (!cpu->enabled) {
		tracing_enable(cpu, target);
	} else if (instruction.kind == INSTRUCTION_FAR_CALL) {
		tracing_disable(cpu, 0);
		cpu->tsc += SYSTEM_CALL_TICKS;
		tracing_enable(cpu, target);
	} else {
		tracing_step(cpu, instruction.kind, last->address + instruction.size, target);
	}
	if (source->has_interrupts && cpu->enabled &&
	    cpu->bytes.count > source->interrupted_at_bytes + INTERRUPT_BYTES_APART)
		encode_interrupt(source, target);
}

static int take_events(void *context, const struct event *events, size_t count)
{
	struct source *source = context;

	for (const struct event *event = events; event < events + count; event++) {
		source->broken |= event->kind == EVENT_GAP || event->kind == EVENT_ERROR;
		if (event->kind != EVENT_INSTRUCTION ||
		    (source->last.thread && event->thread != source->last.thread))
			continue;
		if (!source->last.thread ||
		    event->space->generation != source->last.space->generation) {
			struct tracing_settings settings = source->cpu.settings;

			tracing_free(&source->cpu);
			source->instructions = 0;
			source->cpu =
				(struct tracing_cpu){ settings, .tsc = 2 * CRYSTAL_WRAP_TICKS };
			if (is_traced(source, event->space, event->address))
				tracing_enable(&source->cpu, event->address);
		} else if (source->broken && source->cpu.enabled) {
			tracing_interrupt(&source->cpu, source->last.address, 0);
			tracing_enable(&source->cpu, event->address);
		} else {
			encode_step(source, event->address);
		}
		source->broken = false;
		source->last = *event;
	}
	return 0;
}

static void shift_time(struct source *source)
{
	uint8_t *bytes = source->cpu.bytes.items;
	size_t size = source->cpu.bytes.count;

	for (size_t at = 0; (at = psb_find(bytes, at, size) + PSB_SIZE) < size;) {
		uint64_t packet;

		memcpy(&packet, bytes + at, sizeof(packet));
		packet += source->period << 8;
		memcpy(bytes + at, &packet, sizeof(packet));
	}
}

#define for_each_mapping(mapping, source)                                                      \
	for (const struct mapping *(mapping) = space_next((source)->last.space, 0); (mapping); \
	     (mapping) = space_next((source)->last.space, (mapping)->end))

static void put_mapping(struct fxt_buffer *sideband, const struct mapping *mapping)
{
	const struct image *image = mapping->image;
	char *name = memory_printf("%u", image->index),
	     *path = memory_printf(RECORDING_IMAGES "/%s", name);
	struct record record = { RECORD_MAPPING,
				 0,
				 PID,
				 PID,
				 1,
				 .mapping = { mapping->start, mapping->end - mapping->start,
					      mapping->offset, .module_id = image->index,
					      .path = image->path, .image = name,
					      .build_id = image->build_id } };

	bytes_save(path, image->bytes, image->size);
	record_encode(sideband, &record);
	free(name);
	free(path);
}

static void append_stream(const struct source *source, uint32_t cpu)
{
	char *name = memory_printf("trace.cpu%u.pt", cpu);
	int fd = open(name, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);

	if (file_write_all(fd, source->cpu.bytes.items, source->cpu.bytes.count))
		errx(1, "cannot write %s", name);
	close(fd);
	free(name);
}

/* In each round, every CPU switches to a new thread, which runs the flow once. */
static void write_recording(struct source *source, uint32_t repetitions)
{
	struct record_start start = { RECORDING_VERSION, SOURCE_CPU, .has_scheduling = true };
	uint32_t cpus = source->cpus, rounds = repetitions / cpus;
	uint64_t end = CRYSTAL_WRAP_TICKS + rounds * source->period;
	struct fxt_buffer sideband = { 0 };

	mkdir(RECORDING_IMAGES, 0700);
	record_encode_preamble(&sideband);
	record_encode(&sideband, &(struct record){ RECORD_START, .time_ns = 1, .start = start });
	record_encode(&sideband,
		      &(struct record){ RECORD_PT_CONFIG, .time_ns = 1,
					.pt_config = tracing_config(&source->cpu.settings) });
	for (uint32_t i = 0; i < rounds * cpus; i++) {
		uint64_t tsc = CRYSTAL_WRAP_TICKS + i / cpus * source->period;
		struct record_switch change = { LEAVE_DEAD, PID, PID + i, 0 };
		bool follows = i >= cpus;

		if (i % cpus == 0)
			record_encode(&sideband, &(struct record){ RECORD_CLOCK, .time_ns = tsc / 2,
								   .clock.tsc = tsc });
		record_encode(&sideband, &(struct record){ RECORD_TASK, 0, PID, PID + i, 1,
							   .task.comm = "bench" });
		record_encode(&sideband,
			      &(struct record){ RECORD_SWITCH, i % cpus, follows ? PID : 0,
						follows ? PID + i - cpus : 0, tsc / 2,
						.sched_switch = change });
		append_stream(source, i % cpus);
		if (i % cpus == cpus - 1)
			shift_time(source);
	}
	for_each_mapping(mapping, source) if (mapping->image->bytes)
		put_mapping(&sideband, mapping);
	record_encode(&sideband,
		      &(struct record){ RECORD_CLOCK, .time_ns = end / 2, .clock.tsc = end });
	record_encode(&sideband, &(struct record){ .kind = RECORD_END, .time_ns = end / 2 });
	bytes_save(RECORDING_SIDEBAND, sideband.items, sideband.count * sizeof(*sideband.items));
	array_free(&sideband);
}

/* One thread throughout, with an overflow to end each repetition's frames. */
static void write_perf_data(struct source *source, uint32_t repetitions)
{
	struct perf_writer writer = { .pid = PID,
				      .tid = PID,
				      .time_ns = PERF_WRITER_TIME_ZERO + 1 };
	size_t size;

	tracing_packet(&source->cpu, (struct pt_packet){ .type = ppt_ovf });
	while (source->cpu.bytes.count % sizeof(uint64_t))
		array_push(&source->cpu.bytes, 0);
	size = source->cpu.bytes.count;
	perf_write_info(&writer, true, false, NULL);
	perf_write(&writer, PERF_RECORD_COMM, 0, "bench", perf_pair(PID, PID));
	for_each_mapping(mapping, source) if (mapping->image->local_path) perf_write(
		&writer, PERF_RECORD_MMAP, PERF_RECORD_MISC_USER,
		mapping->image->path[0] == '/' ? mapping->image->path : mapping->image->local_path,
		perf_pair(PID, PID), mapping->start, mapping->end - mapping->start,
		mapping->offset);
	perf_write(&writer, PERF_RECORD_ITRACE_START, 0, NULL, perf_pair(PID, PID));
	for (uint32_t i = 0; i < repetitions; i++) {
		perf_write_trace(&writer, i * size, source->cpu.bytes.items, size);
		shift_time(source);
	}
	perf_writer_save(&writer, "perf.data", PERF_FORM_FILE);
}

int main(int argc, char **argv)
{
	static struct seen_instruction seen[SEEN_INSTRUCTIONS];
	struct source source = { .seen = seen };
	struct flow_totals totals;
	struct trace *trace;

	if (argc != 4 || input_open(&(struct input_options){ .path = argv[1] }, &trace))
		errx(2, "usage: repeat-trace INPUT WORD,... MEGABYTES");

	bool timed = strstr(argv[2], "timed");
	const char *cpus = strstr(argv[2], "cpus=");

	source.has_filter = strstr(argv[2], "filter");
	source.has_interrupts = strstr(argv[2], "interrupts");
	source.cpus = cpus ? (uint32_t)strtoul(cpus + strlen("cpus="), NULL, 10) : 1;
	source.cpu.settings = (struct tracing_settings){ .compress_returns = timed,
							 .mtc = timed,
							 .cyc = timed,
							 .cyc_threshold = CYC_THRESHOLD,
							 .psb_bytes = PSB_BYTES_APART };
	flow_run(trace, &(struct flow_options){ .detail = FLOW_INSTRUCTIONS },
		 &(struct event_sink){ take_events, &source }, &totals);
	if (!source.last.thread)
		errx(1, "%s has no instructions", argv[1]);
	if (source.cpu.enabled)
		tracing_interrupt(&source.cpu, source.last.address, 0);
	/* Without timing packets, only this shows that the last runs came before the switch. */
	tracing_psb(&source.cpu, 0);
	source.period = (source.cpu.tsc / CRYSTAL_WRAP_TICKS + 1) * CRYSTAL_WRAP_TICKS;

	uint32_t repetitions =
		(uint32_t)(strtoull(argv[3], NULL, 10) * 1000000 / source.cpu.bytes.count + 1);

	repetitions = roundup(repetitions, source.cpus);
	if (strstr(argv[2], "perf"))
		write_perf_data(&source, repetitions);
	else
		write_recording(&source, repetitions);
	printf("%" PRIu64 "\n", source.instructions * repetitions);
	return 0;
}
