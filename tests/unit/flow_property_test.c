// SPDX-License-Identifier: BSD-2-Clause
/*
 * Random programs, run by random schedules and encoded under random packet settings, must decode to
 * what ran, with either engine. Set FLOW_SEEDS for a longer search.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <sys/param.h>

#include "tests/support/flow_rig.h"

#include <cmocka.h>

#define CODE_ADDRESS 0x40f000 /* so that addresses differ in more than 16 bits */
#define UNTRACED_ADDRESS 0x7000000
#define FUNCTIONS 24
#define FUNCTION_LENGTH 24
#define INSTRUCTIONS ((size_t)FUNCTIONS * FUNCTION_LENGTH)
#define THREADS 3
#define CPUS 2
#define MTC_TICKS (TRACING_TICKS_PER_CRYSTAL << TRACING_MTC_PERIOD)

struct operation {
	enum instruction_kind kind;
	uint64_t address;
	size_t target; /* an index, for direct branches */
};

/* What an instruction event must show. */
struct expected_instruction {
	uint64_t address, tsc;
	uint32_t function, depth;
	bool after_loss;
};

struct simulated_thread {
	size_t at;
	ARRAY(size_t) returns;
	ARRAY(struct expected_instruction) executed;
	bool lost;
};

/* One random program with its threads, CPUs and trace. All follows from `seed`. */
struct world {
	uint64_t seed, state, tsc;
	struct tracing_settings settings;
	bool per_thread, overflows;
	bool has_filter; /* some indirect calls lead out of it */
	bool lacks_code; /* the last functions are in no mapping */
	struct operation program[INSTRUCTIONS + 1];
	struct simulated_thread runners[THREADS];
	struct tracing_cpu cpus[THREADS];
	struct flow_totals totals;
	struct flow_rig rig;
};

static const struct {
	uint8_t size, bytes[6];
} encodings[] = {
	[INSTRUCTION_PLAIN] = { 3, { 0x0f, 0x1f, 0x00 } },
	[INSTRUCTION_CONDITIONAL] = { 6, { 0x0f, 0x84 } },
	[INSTRUCTION_JUMP] = { 5, { 0xe9 } },
	[INSTRUCTION_CALL] = { 5, { 0xe8 } },
	[INSTRUCTION_INDIRECT_JUMP] = { 2, { 0xff, 0xe0 } },
	[INSTRUCTION_INDIRECT_CALL] = { 2, { 0xff, 0xd0 } },
	[INSTRUCTION_RETURN] = { 1, { 0xc3 } },
	[INSTRUCTION_FAR_CALL] = { 2, { 0xcd, 0x80 } },
};

static size_t random_below(struct world *world, size_t limit)
{
	world->state = world->state * 6364136223846793005 + 1442695040888963407;
	return (world->state >> 33) % limit;
}

/* Direct jumps and calls only go forward, so that every loop leaves a packet. */
static struct operation random_operation(struct world *world, size_t index)
{
	size_t function = index / FUNCTION_LENGTH, entry = function * FUNCTION_LENGTH;
	size_t left = entry + FUNCTION_LENGTH - index - 1, later = FUNCTIONS - function - 1;
	size_t callee = later ? (function + 1 + random_below(world, later)) * FUNCTION_LENGTH : 0;
	size_t roll = random_below(world, 40);

	if (!function && !left)
		return (struct operation){ INSTRUCTION_INDIRECT_JUMP, 0, 0 };
	if (!left)
		return (struct operation){ roll < 8 && later ? INSTRUCTION_JUMP :
							       INSTRUCTION_RETURN,
					   0, callee };
	if (roll < 8 && left > 1)
		return (struct operation){ INSTRUCTION_CONDITIONAL, 0,
					   index + 2 + random_below(world, left - 1) };
	if (roll < 10)
		return (struct operation){ INSTRUCTION_CONDITIONAL, 0,
					   entry + random_below(world, index - entry + 1) };
	if (roll < 11 && function && later && callee != index + 1)
		return (struct operation){ INSTRUCTION_CONDITIONAL, 0, callee };
	if (roll < 13)
		return (struct operation){ INSTRUCTION_JUMP, 0,
					   index + 1 + random_below(world, left) };
	if (roll < 16 && later)
		return (struct operation){ INSTRUCTION_CALL, 0, callee };
	if (roll < 18 || !index)
		return (struct operation){ INSTRUCTION_INDIRECT_CALL, 0, 0 };
	if (roll < 19)
		return (struct operation){ INSTRUCTION_INDIRECT_JUMP, 0, 0 };
	return (struct operation){ roll < 20 ? INSTRUCTION_FAR_CALL : INSTRUCTION_PLAIN, 0, 0 };
}

static void make_program(struct world *world)
{
	struct operation *program = world->program;
	uint8_t code[INSTRUCTIONS * sizeof(encodings[0].bytes)];
	uint64_t address = CODE_ADDRESS + 0x800;

	for (size_t i = 0; i < INSTRUCTIONS; i++) {
		program[i] = random_operation(world, i);
		program[i].address = address;
		address += encodings[program[i].kind].size;
	}
	program[INSTRUCTIONS].address = address;
	for (size_t i = 0; i < INSTRUCTIONS; i++) {
		uint8_t *bytes = code + (program[i].address - program[0].address);
		uint32_t distance =
			(uint32_t)(program[program[i].target].address - program[i + 1].address);
		size_t size = encodings[program[i].kind].size;

		memcpy(bytes, encodings[program[i].kind].bytes, size);
		if (size > sizeof(distance))
			memcpy(bytes + size - sizeof(distance), &distance, sizeof(distance));
	}

	/* In two parts, so that branches cross from one mapping to another. */
	size_t half =
		program[random_below(world, INSTRUCTIONS - 1) + 1].address - program[0].address;

	flow_rig_add_code(&world->rig, RIG_PID, RIG_BEGIN_NS, program[0].address, code, half);
	if (!world->lacks_code)
		flow_rig_add_code(&world->rig, RIG_PID, RIG_BEGIN_NS, program[0].address + half,
				  code + half, address - program[0].address - half);
	for (size_t i = 0; i < INSTRUCTIONS; i += FUNCTION_LENGTH) {
		char name[] = { (char)('a' + i / FUNCTION_LENGTH), 0 };

		flow_rig_add_symbol(&world->rig, program[i].address,
				    program[i + FUNCTION_LENGTH].address - program[i].address,
				    name);
	}
}

/* Runs one instruction, and returns the index of the next. */
static size_t execute(struct world *world, struct simulated_thread *runner)
{
	const struct operation *operation = &world->program[runner->at];
	size_t next = runner->at + 1,
	       left = (FUNCTION_LENGTH - next % FUNCTION_LENGTH) % FUNCTION_LENGTH;

	switch (operation->kind) {
	case INSTRUCTION_CONDITIONAL:
		return random_below(world, 2) ? operation->target : next;
	case INSTRUCTION_CALL:
		array_push(&runner->returns, next);
		return operation->target;
	case INSTRUCTION_JUMP:
		return operation->target;
	case INSTRUCTION_INDIRECT_CALL:
		array_push(&runner->returns, next);
		return (1 + random_below(world, FUNCTIONS - 1)) * FUNCTION_LENGTH;
	case INSTRUCTION_INDIRECT_JUMP:
		return left ? next + random_below(world, left) : 0;
	case INSTRUCTION_RETURN:
		return runner->returns.count ? runner->returns.items[--runner->returns.count] : 0;
	default:
		return next;
	}
}

static uint64_t address_of(const struct world *world, const struct simulated_thread *runner)
{
	return world->program[runner->at].address;
}

static void pass_time(struct world *world, struct tracing_cpu *cpu, uint64_t ticks)
{
	world->tsc += ticks;
	cpu->tsc = world->tsc;
}

static void lose_some(struct world *world, struct simulated_thread *runner, struct tracing_cpu *cpu)
{
	for (size_t lost = random_below(world, 100); lost > 0; lost--)
		runner->at = execute(world, runner);
	tracing_overflow(cpu, address_of(world, runner));
	runner->lost = true;
	world->totals.gaps++;
}

static void run_traced(struct world *world, struct simulated_thread *runner,
		       struct tracing_cpu *cpu)
{
	const struct operation *operation = &world->program[runner->at];
	enum instruction_kind kind = operation->kind;
	bool calls_out =
		world->has_filter && kind == INSTRUCTION_INDIRECT_CALL && !random_below(world, 3);

	pass_time(world, cpu, 1 + random_below(world, 20));
	array_push(&runner->executed,
		   (struct expected_instruction){
			   operation->address, world->tsc, (uint32_t)(runner->at / FUNCTION_LENGTH),
			   (uint32_t)runner->returns.count + 1, runner->lost });
	runner->lost = false;
	runner->at = calls_out ? runner->at + 1 : execute(world, runner);
	world->totals.instructions++;
	world->totals.calls += kind == INSTRUCTION_CALL || kind == INSTRUCTION_INDIRECT_CALL;
	world->totals.returns += kind == INSTRUCTION_RETURN;

	if (kind == INSTRUCTION_FAR_CALL || calls_out) {
		tracing_disable(cpu, calls_out ? UNTRACED_ADDRESS : 0);
		pass_time(world, cpu, random_below(world, 500));
		tracing_enable(cpu, address_of(world, runner));
		return;
	}
	cpu->spells_out_return = !random_below(world, 8);
	tracing_step(cpu, kind, operation[1].address, address_of(world, runner));

	/* What ran since the last packet is lost too, so losses come right after one. */
	if (world->overflows && kind == INSTRUCTION_CONDITIONAL && !random_below(world, 200))
		lose_some(world, runner, cpu);
}

/* The kernel takes a little over an MTC period to switch threads. */
static void run_slice(struct world *world)
{
	uint32_t thread = (uint32_t)random_below(world, THREADS),
		 number = (uint32_t)random_below(world, CPUS);
	struct tracing_cpu *cpu = &world->cpus[world->per_thread ? thread : number];
	struct simulated_thread *runner = &world->runners[thread];

	flow_rig_switch(&world->rig, number, world->tsc, 0, RIG_PID + thread);
	pass_time(world, cpu, MTC_TICKS + random_below(world, MTC_TICKS));
	tracing_enable(cpu, address_of(world, runner));
	for (size_t left = random_below(world, 1 << random_below(world, 11)); left > 0; left--)
		run_traced(world, runner, cpu);
	tracing_interrupt(cpu, address_of(world, runner), 0);
	pass_time(world, cpu, MTC_TICKS + random_below(world, 100));
	flow_rig_switch(&world->rig, number, world->tsc, RIG_PID + thread, 0);
}

static struct world *make_world(uint64_t seed, size_t slices, bool lacks_code)
{
	struct world *world = memory_new(struct world);
	struct tracing_settings *settings = &world->settings;
	bool *const choices[] = { &settings->compress_returns,
				  &settings->empties_returns,
				  &settings->long_tnt,
				  &settings->defer_tips,
				  &settings->mtc,
				  &settings->cyc,
				  &settings->tsc_on_enable,
				  &settings->is_32_bit,
				  &world->per_thread,
				  &world->overflows,
				  &world->has_filter };

	world->seed = seed;
	world->lacks_code = lacks_code;
	world->state = seed * 0x9e3779b97f4a7c15;
	world->tsc = RIG_BEGIN_NS + 1;
	for (size_t i = 0; i < ARRAY_SIZE(choices); i++)
		*choices[i] = random_below(world, 2);
	settings->psb_bytes = 64U << random_below(world, 7);
	if (lacks_code)
		settings->psb_bytes = 2048; /* the least that hardware has */

	/* With TSC packets alone, a CPU's thread is known only from one that no loss follows. */
	if (!world->per_thread && !settings->mtc && !settings->cyc) {
		settings->tsc_on_enable = true;
		world->overflows = false;
	}
	for (size_t i = 0; i < THREADS; i++)
		world->cpus[i].settings = *settings;

	flow_rig_begin(&world->rig,
		       (struct record_start){
			       .source = SOURCE_CPU, .system_wide = true, .has_scheduling = true },
		       tracing_config(settings));
	for (uint32_t i = 1; i < THREADS; i++)
		flow_rig_add_thread(&world->rig, RIG_PID + i);
	make_program(world);
	while (slices-- > 0)
		run_slice(world);
	return world;
}

static void add_streams(struct world *world)
{
	for (uint32_t i = 0; i < (world->per_thread ? THREADS : CPUS); i++)
		flow_rig_add_stream(&world->rig,
				    (struct stream_id){ world->per_thread,
							world->per_thread ? RIG_PID + i : i },
				    &world->cpus[i]);
}

static void free_world(struct world *world)
{
	for (size_t i = 0; i < THREADS; i++) {
		array_free(&world->runners[i].returns);
		array_free(&world->runners[i].executed);
	}
	flow_rig_free(&world->rig);
	free(world);
}

#define expect(condition)                                                                 \
	((condition) ? (void)0 : (void)({                                                 \
		fail_msg("seed %lu, instruction %zu: %s", world->seed, seen, #condition); \
	}))

/* After a loss the outermost frames may be missing, but then the same number until the next. */
static void check_thread(const struct world *world, uint32_t index)
{
	const struct simulated_thread *runner = &world->runners[index];
	ARRAY(uint32_t) stack = { 0 };
	size_t seen = 0, missing = 0;

	array_for_each(event, &world->rig.events) {
		if (!event->thread || event->thread->tid != RIG_PID + index)
			continue;
		if (event->kind == EVENT_ENTER)
			array_push(&stack, (uint32_t)(event->function->name[0] - 'a'));
		if (event->kind == EVENT_LEAVE && stack.count)
			stack.count--;
		if (event->kind != EVENT_INSTRUCTION)
			continue;
		expect(seen < runner->executed.count && event->instructions == seen);

		const struct expected_instruction *expected = &runner->executed.items[seen];

		if (expected->after_loss)
			missing = expected->depth - MIN(stack.count, expected->depth);
		expect(event->address == expected->address);
		expect(event->mode == (world->settings.is_32_bit ? 32 : 64));
		expect(stack.count && stack.items[stack.count - 1] == expected->function);
		expect(stack.count + missing == expected->depth);

		/* A deferred TIP leaves the order of its packets unknown, and so their times. */
		if (!world->settings.defer_tips)
			expect(event->time_ns <= expected->tsc);
		if (world->settings.mtc || world->settings.cyc)
			expect(event->time_ns + 10 * (uint64_t)MTC_TICKS >= expected->tsc);
		seen++;
	}
	expect(seen == runner->executed.count);
	array_free(&stack);
}

static void check_totals(const struct world *world)
{
	const struct flow_totals *totals = &world->rig.totals;
	size_t seen = totals->instructions;

	expect(totals->errors == 0 && totals->gaps == world->totals.gaps);
	expect(totals->instructions == world->totals.instructions);
	expect(totals->calls == world->totals.calls && totals->returns == world->totals.returns);
	expect(totals->refused_bytes == 0);
}

/* Returns how many percent of the calls the workers could both sum and list. */
static uint64_t check_world(struct world *world)
{
	static const enum flow_detail details[] = { FLOW_COUNTS, FLOW_CALLS, FLOW_INSTRUCTIONS };

	add_streams(world);
	for (size_t i = 0; i < ARRAY_SIZE(details); i++) {
		flow_rig_decode(&world->rig, details[i]);
		check_totals(world);
	}

	uint64_t summed = 100 * MIN(world->rig.summed_calls, world->rig.listed_calls) /
			  (world->totals.calls + 1);

	for (uint32_t i = 0; i < THREADS; i++)
		check_thread(world, i);
	free_world(world);
	return summed;
}

/* FLOW_SEEDS=5000 searches further than a daily run does. */
static uint64_t seed_count(void)
{
	const char *text = getenv("FLOW_SEEDS");

	return text ? strtoull(text, NULL, 10) : 100;
}

static void random_flows_decode_to_what_ran(void **state)
{
	uint64_t summed = 0;

	for (uint64_t seed = 1; seed <= seed_count(); seed++)
		summed += check_world(make_world(seed, 40, false));
	assert_in_range(summed / seed_count(), 33, 100);
}

static void streams_of_many_work_units_decode_to_what_ran(void **state)
{
	for (uint64_t seed = 1; seed <= 2; seed++)
		check_world(make_world(seed, 2500, false));
}

static void engines_agree_on_damaged_streams(void **state)
{
	uint64_t errors = 0;

	for (uint64_t seed = 1; seed <= seed_count(); seed++) {
		struct world *world = make_world(seed, 40, false);

		for (size_t i = 0; i < 20; i++) {
			struct tracing_cpu *cpu = &world->cpus[i % CPUS];

			if (cpu->bytes.count)
				cpu->bytes.items[random_below(world, cpu->bytes.count)] ^=
					1 << random_below(world, 8);
		}
		add_streams(world);
		flow_rig_decode(&world->rig, FLOW_CALLS);
		errors += world->rig.totals.errors;
		free_world(world);
	}
	assert_true(errors >= seed_count());
}

/* Whether the thread ran `piece` in one go, from its instruction `seen` on. If so, passes it. */
static bool has_run(const struct simulated_thread *runner, const uint64_t *piece, size_t length,
		    size_t *seen)
{
	for (size_t at = *seen; at + length <= runner->executed.count; at++) {
		size_t same = 0;

		while (same < length && runner->executed.items[at + same].address == piece[same])
			same++;
		if (same == length) {
			*seen = at + length;
			return true;
		}
	}
	return false;
}

/* How many of the pieces that a thread's gaps and errors cut off did not run. */
static size_t count_invented(const struct world *world, uint32_t index)
{
	ARRAY(uint64_t) piece = { 0 };
	size_t seen = 0, invented = 0;

	array_for_each(event, &world->rig.events) {
		if (!event->thread || event->thread->tid != RIG_PID + index)
			continue;
		if (event->kind == EVENT_INSTRUCTION)
			array_push(&piece, event->address);
		if (event->kind == EVENT_ERROR || event->kind == EVENT_GAP) {
			invented +=
				!has_run(&world->runners[index], piece.items, piece.count, &seen);
			piece.count = 0;
		}
	}
	array_free(&piece);
	return invented;
}

/* Only a segment in which no TIP can be seen to be deferred may mislead, which is rare. */
static void after_missing_code_only_what_ran_is_listed(void **state)
{
	size_t errors = 0, invented = 0;

	for (uint64_t seed = 1; seed <= seed_count(); seed++) {
		struct world *world = make_world(seed, 40, true);
		size_t before = invented;

		add_streams(world);
		flow_rig_decode(&world->rig, FLOW_INSTRUCTIONS);
		for (uint32_t i = 0; i < THREADS; i++)
			invented += count_invented(world, i);
		assert_true(world->settings.defer_tips || invented == before);
		assert_int_equal(world->rig.totals.refused_bytes, 0);
		errors += world->rig.totals.errors;
		free_world(world);
	}
	assert_true(invented < errors / 1000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(random_flows_decode_to_what_ran),
		cmocka_unit_test(streams_of_many_work_units_decode_to_what_ran),
		cmocka_unit_test(engines_agree_on_damaged_streams),
		cmocka_unit_test(after_missing_code_only_what_ran_is_listed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
