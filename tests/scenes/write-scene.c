// SPDX-License-Identifier: BSD-2-Clause
/*
 * write-scene DIR [pt|samples|stepped [circular]] <SCRIPT: writes a recording in which exactly this
 * happens.
 *
 * Each line is "TIME TID ACTION", in microseconds from second 100, and in order for each thread.
 * The pid is the tid rounded down to tens, and at most 600. In a name, \n is a newline.
 * The actions are:
 *
 *   start CPU FUNCTION    name NAME           call FUNCTION      return
 *   block WOKEN BACK CPU WAKER_TID            preempt BACK CPU   gap BACK
 *   sample                cut-sample          slow SINCE NAME    signal NAME
 *   pause                 resume              lose COUNT SINCE   garbage
 *   no-stacks             end                 hang               sampled-stacks PERIOD
 *   in user|fault         in SYSTEM_CALL_NUMBER [FILE]           throttled SINCE
 *   captured ITEM=VALUE   stuck SINCE NAME    unwound SINCE NAME
 *   durations TIME COUNT  calls SLOWER_THAN SLOW_COUNT NAME      lose-switches SINCE
 *
 * In place of WAKER_TID, "timer", "disk" and "unknown" are those sources. "in" holds for the
 * thread's later stacks, "captured" for its next trigger, and "calls" sums the "durations" before
 * it.
 */
#include <fcntl.h>
#include <intel-pt.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <uthash.h>

#include "common/clock.h"
#include "common/memory.h"
#include "common/record/codec.h"

#define START_NS (100 * NS_PER_S)
#define MAX_TID 1000
#define LARGE_PID 600 /* the process of all tids from here on */
#define CODE_START 0x400000
#define KERNEL_START 0xffffffff81000000
#define FUNCTION_BYTES 8
#define RETURN_OFFSET 4

/* Every function is "top: jz out; call *%rax; jmp top; out: ret". */
static const uint8_t function_code[FUNCTION_BYTES] = {
	0x74, 4, 0xff, 0xd0, 0xeb, 0xfa, 0xc3, 0x90
};
static const char *const kernel_stack[] = { "__schedule", "schedule", "futex_wait",
					    "do_syscall_64" };

struct named {
	char *name;
	uint64_t address;
	UT_hash_handle hh;
};

struct actor {
	FILE *pt;
	uint32_t cpu;
	bool lacks_stacks; /* of its waits, as when the recorder limits their rate */
	ARRAY(uint64_t) stack; /* where each frame stands */
	struct record_sample sample; /* what its stacks say besides their frames */
	struct record_trigger trigger; /* the values captured so far */
};

static struct named *functions;
static struct actor actors[MAX_TID];
static struct fxt_buffer sideband;
static uint32_t source = SOURCE_THREAD;
static struct record now; /* the time and ids of the current line */
static struct actor *actor;
static struct record_calls calls;

static uint32_t pid_of(uint32_t tid)
{
	return tid < LARGE_PID ? tid / 10 * 10 : LARGE_PID;
}

static uint64_t address_of(const char *name)
{
	struct named *function;

	HASH_FIND_STR(functions, name, function);
	if (!function) {
		function = memory_new(struct named);
		function->name = memory_string(name);
		function->address = CODE_START + HASH_COUNT(functions) * FUNCTION_BYTES;
		HASH_ADD_KEYPTR(hh, functions, function->name, strlen(name), function);
	}
	return function->address;
}

static uint64_t take_number(char **arguments)
{
	return strtoull(*arguments, arguments, 10);
}

static uint64_t take_time(char **arguments)
{
	return START_NS + take_number(arguments) * NS_PER_US;
}

/* Fills in the current time and ids. */
static void put_record(enum record_kind kind, struct record record)
{
	record.kind = kind;
	record.time_ns = now.time_ns;
	record.pid = now.pid;
	record.tid = now.tid;
	record.cpu = actor->cpu;
	record_encode(&sideband, &record);
}

static void put_packet(struct pt_packet packet)
{
	uint8_t bytes[16];
	struct pt_config config = { .size = sizeof(config), .begin = bytes, .end = bytes + 16 };
	struct pt_encoder *encoder = pt_alloc_encoder(&config);

	if (actor->pt)
		fwrite(bytes, 1, (size_t)pt_enc_next(encoder, &packet), actor->pt);
	pt_free_encoder(encoder);
}

static void put_time(void)
{
	put_packet((struct pt_packet){ .type = ppt_tsc, .payload.tsc.tsc = now.time_ns });
}

static void put_position(enum pt_packet_type type)
{
	put_packet((struct pt_packet){
		.type = type,
		.payload.ip = { pt_ipc_full, actor->stack.items[actor->stack.count - 1] } });
}

static void enable(void)
{
	put_packet((struct pt_packet){ .type = ppt_psb });
	put_time();
	put_packet((struct pt_packet){ .type = ppt_mode,
				       .payload.mode = { pt_mol_exec, .bits.exec.csl = 1 } });
	put_packet((struct pt_packet){ .type = ppt_psbend });
	put_position(ppt_tip_pge);
}

static void disable(void)
{
	put_time();
	put_position(ppt_fup);
	put_packet((struct pt_packet){ .type = ppt_tip_pgd });
}

static void branch(bool returns)
{
	put_time();
	put_packet((struct pt_packet){ .type = ppt_tnt_8, .payload.tnt = { 1, returns } });
	put_position(ppt_tip);
}

static void put_sample(enum sample_cause cause, bool whole)
{
	struct record_sample sample = actor->sample;
	uint64_t frames[RECORD_MAX_FRAMES];
	uint32_t count = 0;

	for (; cause == SAMPLE_SWITCH_OUT && count < ARRAY_SIZE(kernel_stack); count++)
		frames[count] = KERNEL_START + count * 0x100UL + 0x10;
	for (size_t i = actor->stack.count; i > !whole && count < RECORD_MAX_FRAMES; i--)
		frames[count++] = actor->stack.items[i - 1];
	sample.cause = (uint8_t)cause;
	sample.end = whole ? STACK_WHOLE : STACK_NO_RULE;
	sample.frame_count = count;
	sample.frames = frames;
	put_record(RECORD_SAMPLE, (struct record){ .sample = sample });
}

static void switch_in(uint64_t cpu)
{
	actor->cpu = (uint32_t)cpu;
	record_encode(&sideband, &(struct record){ .kind = RECORD_SWITCH,
						   .time_ns = now.time_ns,
						   .cpu = actor->cpu,
						   .sched_switch = { LEAVE_PREEMPTED, now.pid,
								     now.tid, 120 } });
	enable();
}

static void switch_out(enum leave_state state)
{
	disable();
	if (state != LEAVE_DEAD && !actor->lacks_stacks)
		put_sample(SAMPLE_SWITCH_OUT, true);
	put_record(RECORD_SWITCH, (struct record){ .sched_switch = { state, 0, 0, INT32_MIN } });
}

static void do_start(char *arguments)
{
	uint64_t cpu = take_number(&arguments);
	char path[32];

	snprintf(path, sizeof(path), RECORDING_THREAD_STREAM, now.tid);
	if (source != SOURCE_NONE)
		actor->pt = fopen(path, "we");
	put_record(RECORD_TASK, (struct record){ .task.comm = "scene" });
	array_push(&actor->stack, address_of(arguments + 1));
	switch_in(cpu);
}

static void do_name(char *arguments)
{
	for (char *at; (at = strstr(arguments, "\\n"));) {
		*at = '\n';
		memmove(at + 1, at + 2, strlen(at + 1));
	}
	put_record(RECORD_COMM, (struct record){ .task.comm = arguments });
}

static void do_call(char *arguments)
{
	actor->stack.items[actor->stack.count - 1] |= RETURN_OFFSET;
	array_push(&actor->stack, address_of(arguments));
	branch(false);
}

static void do_return(char *arguments)
{
	actor->stack.count--;
	branch(true);
}

static void do_block(char *arguments)
{
	uint64_t woken_ns = take_time(&arguments), back_ns = take_time(&arguments);
	uint64_t cpu = take_number(&arguments);
	uint32_t waker = (uint32_t)take_number(&arguments);
	uint32_t from = strstr(arguments, "timer")   ? WAKEUP_TIMER :
			strstr(arguments, "disk")    ? WAKEUP_DISK :
			strstr(arguments, "unknown") ? WAKEUP_UNKNOWN :
						       WAKEUP_PLAIN;

	switch_out(LEAVE_BLOCKED);
	now.time_ns = woken_ns;
	put_record(RECORD_WAKEUP, (struct record){ .wakeup = { pid_of(waker), waker, from } });
	now.time_ns = back_ns;
	switch_in(cpu);
}

static void do_preempt(char *arguments)
{
	switch_out(LEAVE_PREEMPTED);
	now.time_ns = take_time(&arguments);
	switch_in(take_number(&arguments));
}

static void do_gap(char *arguments)
{
	uint64_t back_ns = take_time(&arguments);

	disable();
	put_record(RECORD_GAP, (struct record){ .gap = { { true, now.tid },
							 GAP_OVERRUN,
							 (uint64_t)ftell(actor->pt),
							 back_ns } });
	now.time_ns = back_ns;
	enable();
}

static void do_garbage(char *arguments)
{
	put_time();
	fputs("\x02\xff", actor->pt);
	enable();
}

static void put_trigger(enum trigger_cause cause, uint64_t begin_ns, const char *name)
{
	struct record_trigger *trigger = &actor->trigger;

	trigger->cause = cause;
	trigger->name = name;
	trigger->address = address_of(name);
	trigger->begin_ns = begin_ns;
	if (trigger->ended == CALL_RETURNED)
		put_sample(SAMPLE_TRIGGER, true);
	put_record(RECORD_TRIGGER, (struct record){ .trigger = *trigger });
	for (size_t i = 0; i < RECORD_MAX_CAPTURED; i++)
		free((char *)trigger->captured[i]);
	*trigger = (struct record_trigger){ 0 };
}

static void do_slow(char *arguments)
{
	uint64_t begin_ns = take_time(&arguments);

	put_trigger(TRIGGER_SLOW_CALL, begin_ns, arguments + 1);
}

static void do_stuck(char *arguments)
{
	actor->trigger.ended = CALL_RUNNING;
	do_slow(arguments);
}

static void do_unwound(char *arguments)
{
	actor->trigger.ended = CALL_UNWOUND;
	do_slow(arguments);
}

static void do_captured(char *arguments)
{
	size_t i = 0;

	while (actor->trigger.captured[i])
		i++;
	actor->trigger.captured[i] = memory_string(arguments);
}

static void do_in(char *arguments)
{
	struct record_sample *sample = &actor->sample;

	free((char *)sample->file);
	sample->activity = !strcmp(arguments, "user")  ? ACTIVITY_USER :
			   !strcmp(arguments, "fault") ? ACTIVITY_PAGE_FAULT :
							 ACTIVITY_SYSTEM_CALL;
	sample->system_call = (uint16_t)take_number(&arguments);
	sample->file = *arguments == ' ' ? memory_string(arguments + 1) : NULL;
}

static void do_sampled_stacks(char *arguments)
{
	actor->lacks_stacks = false;
	actor->sample.period_ns = (uint32_t)(take_number(&arguments) * NS_PER_US);
}

static void do_throttled(char *arguments)
{
	put_record(RECORD_THROTTLE, (struct record){ .span.begin_ns = take_time(&arguments) });
}

static void do_durations(char *arguments)
{
	uint64_t ns = take_number(&arguments) * NS_PER_US, count = take_number(&arguments);

	calls.timed += count;
	calls.max_ns = ns;
	put_record(RECORD_DURATIONS, (struct record){ .durations = { ns, ns, .count = count } });
}

static void do_calls(char *arguments)
{
	calls.slower_than_ns = take_number(&arguments) * NS_PER_US;
	calls.slow = take_number(&arguments);
	calls.name = arguments + 1;
	put_record(RECORD_CALLS, (struct record){ .calls = calls });
}

static void do_lose(char *arguments)
{
	uint64_t count = take_number(&arguments);

	put_record(RECORD_LOSS,
		   (struct record){ .loss = { "sample", count, take_time(&arguments) } });
}

static void do_lose_switches(char *arguments)
{
	put_record(RECORD_LOSS, (struct record){ .loss = { "switch", 2, take_time(&arguments) } });
}

static bool act(const char *action, char *arguments)
{
	static const struct {
		const char *name;
		void (*run)(char *arguments);
	} actions[] = { { "start", do_start },
			{ "name", do_name },
			{ "call", do_call },
			{ "return", do_return },
			{ "block", do_block },
			{ "gap", do_gap },
			{ "preempt", do_preempt },
			{ "slow", do_slow },
			{ "lose", do_lose },
			{ "garbage", do_garbage },
			{ "stuck", do_stuck },
			{ "unwound", do_unwound },
			{ "captured", do_captured },
			{ "in", do_in },
			{ "throttled", do_throttled },
			{ "durations", do_durations },
			{ "calls", do_calls },
			{ "sampled-stacks", do_sampled_stacks },
			{ "lose-switches", do_lose_switches } };

	for (size_t i = 0; i < ARRAY_SIZE(actions); i++) {
		if (!strcmp(action, actions[i].name)) {
			actions[i].run(arguments);
			return true;
		}
	}
	if (!strcmp(action, "sample") || !strcmp(action, "cut-sample"))
		put_sample(SAMPLE_TIMER, *action == 's');
	else if (!strcmp(action, "pause") || !strcmp(action, "resume"))
		put_record(*action == 'p' ? RECORD_PAUSE : RECORD_RESUME, (struct record){ 0 });
	else if (!strcmp(action, "signal"))
		put_trigger(TRIGGER_SIGNAL, 0, arguments);
	else if (!strcmp(action, "no-stacks"))
		actor->lacks_stacks = true;
	else if (!strcmp(action, "end") || !strcmp(action, "hang"))
		switch_out(*action == 'e' ? LEAVE_DEAD : LEAVE_BLOCKED);
	else
		return false;
	return true;
}

static void put_process(uint32_t pid)
{
	uint64_t size = HASH_COUNT(functions) * FUNCTION_BYTES;
	uint8_t code[RECORD_MAX_CODE_BYTES];
	char path[64];
	FILE *map;

	now = (struct record){ .time_ns = START_NS, .pid = pid, .tid = pid };
	for (size_t i = 0; i < sizeof(code); i++)
		code[i] = function_code[i % FUNCTION_BYTES];
	put_record(RECORD_MAPPING,
		   (struct record){ .mapping = { CODE_START, size, .path = "//anon" } });
	for (uint64_t done = 0; done < size; done += sizeof(code))
		put_record(RECORD_CODE,
			   (struct record){ .code = { CODE_START + done, code, sizeof(code) } });
	snprintf(path, sizeof(path), RECORDING_IMAGES "/" RECORDING_PERF_MAP, pid);
	map = fopen(path, "we");
	for (const struct named *function = functions; function; function = function->hh.next)
		fprintf(map, "%lx %x %s\n", function->address, FUNCTION_BYTES, function->name);
	fclose(map);
}

static void begin_recording(bool circular)
{
	actor = actors;
	now.time_ns = START_NS;
	record_encode_preamble(&sideband);
	put_record(RECORD_START,
		   (struct record){ .start = { RECORDING_VERSION, source, 1000,
					       .circular = circular, .has_scheduling = true } });
	put_record(RECORD_CLOCK, (struct record){ .clock.tsc = now.time_ns });
	for (size_t i = 0; i < ARRAY_SIZE(kernel_stack); i++)
		put_record(RECORD_KERNEL_SYMBOL,
			   (struct record){ .kernel_symbol = { KERNEL_START + i * 0x100, 0x100,
							       kernel_stack[i], "" } });
}

static int end_recording(uint64_t end_ns)
{
	FILE *file = fopen(RECORDING_SIDEBAND, "we");

	for (uint32_t tid = 0; tid < MAX_TID; tid++) {
		if (actors[tid].stack.count && pid_of(tid) == tid)
			put_process(tid);
		if (actors[tid].pt)
			fclose(actors[tid].pt);
	}
	now = (struct record){ .time_ns = end_ns + NS_PER_S };
	put_record(RECORD_CLOCK, (struct record){ .clock.tsc = now.time_ns });
	now.time_ns = end_ns;
	put_record(RECORD_END, (struct record){ 0 });
	fwrite(sideband.items, sizeof(uint64_t), sideband.count, file);
	return fclose(file);
}

int main(int argc, char **argv)
{
	uint64_t end_ns = START_NS;
	char line[1024];

	if (argc < 2 || mkdir(argv[1], 0755) || chdir(argv[1]) || mkdir(RECORDING_IMAGES, 0755))
		return 1;
	if (argc > 2 && strcmp(argv[2], "pt") != 0)
		source = strcmp(argv[2], "stepped") ? SOURCE_NONE : SOURCE_STEP;
	begin_recording(argc > 3);
	while (fgets(line, sizeof(line), stdin)) {
		char *rest = line, *action;

		line[strcspn(line, "\n")] = '\0';
		now.time_ns = take_time(&rest);
		now.tid = (uint32_t)take_number(&rest) % MAX_TID;
		now.pid = pid_of(now.tid);
		actor = &actors[now.tid];
		rest += strspn(rest, " ");
		action = strsep(&rest, " ");
		if (!act(action, rest ? rest : action)) {
			fprintf(stderr, "write-scene: no action is called '%s'\n", action);
			return 1;
		}
		end_ns = now.time_ns > end_ns ? now.time_ns : end_ns;
	}
	return end_recording(end_ns + NS_PER_US) ? 1 : 0;
}
