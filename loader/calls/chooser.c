// SPDX-License-Identifier: BSD-2-Clause
/*
 * A function's value is the number of stacks that show it, where one in a slow call counts more.
 * One whose calls are long is in many of a thread's stacks in a row, and a hot one comes and goes.
 */
#include "loader/calls/chooser.h"

#include <inttypes.h>
#include <sys/param.h>

#include "common/elf/names.h"
#include "common/file.h"
#include "common/log.h"
#include "loader/calls/seen_callers.h"
#include "loader/processes/function_search.h"
#include "loader/runtimes/convention.h"

#define MAX_CHOSEN 1024
#define CHOSEN_AT_ONCE 16
#define LEAST_VALUE 3
#define SLOW_VALUE 20 /* of a stack in a slow call */
#define LONG_ROW 4 /* the mean length of the rows of a function whose calls seem long */
#define LARGE_PART 0.125 /* of a slow call: a function's mean row there, if it is worth a trial */
#define NOTED_STACKS 4096
#define NOTED_FRAMES 32 /* the outermost that count */
#define MAX_ADDRESSES (1 << 18)

/* An address as its file numbers it. */
struct code_key {
	uint64_t module_id, address;
};

struct candidate {
	struct code_key key;
	struct symbol symbol; /* its name is the candidate's own */
	bool is_nameless, is_tried, blocks_slow_call;
	double value;
	uint64_t stacks, rows; /* how many show it, and how many unbroken rows they form */
	double slow_parts,
		slow_rows; /* the parts of slow calls that it fills, and in how many rows */
	uint64_t last_stack; /* the latest that counted, since a recursion counts once */
	uint32_t pid; /* of that stack, with the function's return address there */
	uint64_t return_address;
	struct timed_function *timed;
	UT_hash_handle hh;
};

struct seen_address {
	struct code_key key;
	struct candidate *candidate; /* NULL if the code there is never chosen */
	bool is_trigger;
	UT_hash_handle hh;
};

struct noted_stack {
	uint64_t time_ns;
	uint32_t tid, count;
	uint32_t new_rows; /* a bit for each function that the thread's previous stack lacked */
	bool is_blocked;
	struct candidate *functions[NOTED_FRAMES];
};

/*
 * The whole machine shares these files, so each process would need its own probes, and the samples
 * and waits inside their callers show them well enough.
 */
static bool is_system_file(const char *path)
{
	static const char *const parts[] = { "/libc.so",     "/libc-",	 "/ld-",
					     "/libpthread",  "/libm.so", "/libstdc++.so",
					     "/libgcc_s.so", VDSO_PATH };

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		if (strstr(path, parts[i]))
			return true;
	return false;
}

static bool is_fit_symbol(const struct binary *binary, const struct symbol *symbol)
{
	const char *prefix = convention_of_file(binary)->unfit_prefix;

	return !symbol->is_plt && !symbol->is_ifunc && !name_is_cold_part(symbol->name) &&
	       (!prefix || strncmp(symbol->name, prefix, strlen(prefix)) != 0);
}

static struct candidate *need_candidate(struct auto_chooser *chooser,
					const struct record_mapping *mapping, uint64_t address)
{
	const struct cached_binary *cached =
		binary_cache_by_id(chooser->functions->binaries, mapping->module_id);
	const struct symbol *symbol = cached ? binary_symbol_at(cached->binary, address) : NULL;
	struct candidate *candidate;
	struct address_range range;
	struct code_key key;

	if (symbol && is_fit_symbol(cached->binary, symbol))
		range = (struct address_range){ symbol->address, symbol->address + symbol->size };
	else if (symbol || !cached || !binary_nameless_range(cached->binary, address, &range) ||
		 binary_is_cold_part(cached->binary, range.begin))
		return NULL;
	memset(&key, 0, sizeof(key)); /* uthash reads it byte by byte */
	key.module_id = mapping->module_id;
	key.address = range.begin;
	HASH_FIND(hh, chooser->candidates, &key, sizeof(key), candidate);
	if (candidate)
		return candidate;
	candidate = memory_new(struct candidate);
	candidate->key = key;
	candidate->is_nameless = !symbol;
	candidate->symbol = (struct symbol){
		.address = range.begin,
		.size = range.end - range.begin,
		.name = symbol ? memory_string(symbol->name) :
				 memory_printf("%s+%#" PRIx64, basename(mapping->path), range.begin)
	};
	HASH_ADD(hh, chooser->candidates, key, sizeof(key), candidate);
	return candidate;
}

/* NULL outside a binary. */
static const struct seen_address *look_up(struct auto_chooser *chooser,
					  const struct live_process *process, uint64_t address)
{
	const struct record_mapping *mapping = live_process_mapping(process, address);
	const struct trigger_test *trigger = &chooser->trigger;
	struct seen_address *seen;
	struct code_key key;

	if (!mapping || !mapping->module_id)
		return NULL;
	memset(&key, 0, sizeof(key)); /* uthash reads it byte by byte */
	key.module_id = mapping->module_id;
	key.address = address - mapping->start + mapping->image_address;
	HASH_FIND(hh, chooser->addresses, &key, sizeof(key), seen);
	if (seen)
		return seen;
	if (HASH_COUNT(chooser->addresses) == MAX_ADDRESSES)
		hash_free(chooser->addresses, free);
	seen = memory_new(struct seen_address);
	seen->key = key;
	seen->is_trigger =
		trigger->holds && trigger->holds(trigger->context, process->pid, address);
	if (!is_system_file(mapping->path))
		seen->candidate = need_candidate(chooser, mapping, key.address);
	/* Only its own probes tell which fiber a slow call was on. Any other needs none. */
	if (seen->is_trigger && seen->candidate &&
	    !convention_at(
		     binary_cache_by_id(chooser->functions->binaries, mapping->module_id)->binary,
		     key.address)
		     ->fibers)
		seen->candidate = NULL;
	HASH_ADD(hh, chooser->addresses, key, sizeof(key), seen);
	return seen;
}

static void add_value(struct candidate *candidate, double value)
{
	candidate->value += value;
	if (candidate->timed)
		candidate->timed->value = candidate->value;
}

/* Whether the thread's previous stack had the function. */
static bool was_on_stack(const struct auto_chooser *chooser, uint32_t tid,
			 const struct candidate *candidate)
{
	const size_t latest = chooser->latest[tid % CHOOSER_THREADS];
	const struct noted_stack *stack =
		latest ? &chooser->stacks[(latest - 1) % NOTED_STACKS] : NULL;

	for (uint32_t i = 0; stack && stack->tid == tid && i < stack->count; i++)
		if (stack->functions[i] == candidate)
			return true;
	return false;
}

void chooser_take_stack(struct auto_chooser *chooser, const struct record *sample)
{
	const struct live_process *process =
		task_table_find(chooser->functions->tasks, sample->pid);
	const uint64_t *frames = sample->sample.frames;
	struct noted_stack stack = { .time_ns = sample->time_ns,
				     .tid = sample->tid,
				     .is_blocked = sample->sample.cause == SAMPLE_PARKING ||
						   (sample->sample.cause == SAMPLE_SWITCH_OUT &&
						    sample->sample.state != LEAVE_PREEMPTED) };
	bool counts = !chooser->trigger.holds;

	/* The outermost frame was never called. */
	for (uint32_t i = sample->sample.frame_count;
	     process && i > 1 && stack.count < NOTED_FRAMES; i--) {
		const struct seen_address *seen =
			look_up(chooser, process, frames[i - 2] - (i > 2));
		struct candidate *candidate = seen ? seen->candidate : NULL;

		counts |= seen && seen->is_trigger;
		if (!counts || !candidate || candidate->last_stack == chooser->stack_count + 1)
			continue;
		candidate->last_stack = chooser->stack_count + 1;
		candidate->pid = sample->pid;
		candidate->return_address = frames[i - 1];
		candidate->stacks++;
		if (!was_on_stack(chooser, sample->tid, candidate)) {
			candidate->rows++;
			stack.new_rows |= 1U << stack.count;
		}
		add_value(candidate, 1);
		stack.functions[stack.count++] = candidate;
	}
	chooser->latest[sample->tid % CHOOSER_THREADS] = stack.count ? chooser->stack_count + 1 : 0;
	if (!stack.count)
		return;
	if (!chooser->stacks)
		chooser->stacks = memory_zeroed(NOTED_STACKS, sizeof(*chooser->stacks));
	chooser->stacks[chooser->stack_count++ % NOTED_STACKS] = stack;
}

void chooser_take_slow_call(struct auto_chooser *chooser, const struct record *hit)
{
	ARRAY(const struct noted_stack *) inside = { 0 };

	for (size_t i = chooser->stack_count - MIN(chooser->stack_count, NOTED_STACKS);
	     i < chooser->stack_count; i++) {
		const struct noted_stack *stack = &chooser->stacks[i % NOTED_STACKS];

		if (stack->tid == hit->tid && stack->time_ns >= hit->trigger.begin_ns &&
		    stack->time_ns <= hit->time_ns)
			array_push(&inside, stack);
	}
	array_for_each(stack, &inside)
		for (uint32_t i = 0; i < (*stack)->count; i++) {
			struct candidate *candidate = (*stack)->functions[i];

			add_value(candidate, SLOW_VALUE);
			candidate->blocks_slow_call |= (*stack)->is_blocked;
			candidate->slow_parts += 1.0 / (double)inside.count;
			candidate->slow_rows +=
				stack == inside.items || ((*stack)->new_rows >> i & 1);
		}
	array_free(&inside);
}

/* A function with clones or parts is timed as one. Namesakes from other sources are not. */
static struct function_matches matches_of(const struct candidate *candidate, struct binary *binary)
{
	struct function_matches own = { .items = { &candidate->symbol }, .count = 1 }, all;
	char *name = memory_string(candidate->symbol.name);
	size_t wholes = 0;
	bool has_own = false;

	name[name_unclone_length(name)] = '\0';
	all = candidate->is_nameless ? own : function_lookup(binary, name);
	free(name);
	for (size_t i = 0; i < all.count; i++) {
		wholes += !name_is_clone(all.items[i]->name);
		has_own |= all.items[i]->address == candidate->symbol.address;
	}
	return has_own && wholes <= 1 && !all.left_out ? all : own;
}

/* One round's functions of one file. */
struct batch {
	struct candidate *candidates[CHOSEN_AT_ONCE];
	struct wanted_function wanted[CHOSEN_AT_ONCE];
	size_t count;
	bool has_warned;
};

static void time_in_process(struct auto_chooser *chooser, struct batch *batch,
			    const struct live_process *process)
{
	struct timed_functions *functions = chooser->functions;
	const struct record_mapping *found = NULL;
	struct target_info target;
	struct timed_code code;
	struct failure failure;

	live_mappings_for_each(mapping, process->mappings)
		if (mapping->record.module_id == batch->candidates[0]->key.module_id)
			found = &mapping->record;
	if (!found ||
	    programs_read_target(functions->files.uprobes.programs, process->pid, &target) ||
	    !timed_code_open(functions->binaries, process, found, &code))
		return;
	code.may_spread = HASH_COUNT(functions->tasks->processes) > 1;
	if (timed_functions_add(functions, &code, batch->wanted, batch->count, &failure) &&
	    !batch->has_warned) {
		log_warning("--calls auto cannot time the functions of %s: %s; %s", code.path,
			    failure.cause, failure.remedy);
		batch->has_warned = true;
	}
	file_close(&code.fd);
}

static void time_batch(struct auto_chooser *chooser, struct batch *batch)
{
	const uint64_t module_id = batch->candidates[0]->key.module_id;
	const struct cached_binary *cached =
		binary_cache_by_id(chooser->functions->binaries, (uint32_t)module_id);
	char *names[CHOSEN_AT_ONCE];

	if (!cached)
		return;
	for (size_t i = 0; i < batch->count; i++) {
		names[i] = function_whole_name(batch->candidates[i]->symbol.name);
		batch->wanted[i] =
			(struct wanted_function){ names[i],
						  matches_of(batch->candidates[i], cached->binary),
						  .is_chosen = true };
	}
	for (const struct live_process *process = chooser->functions->tasks->processes; process;
	     process = process->hh.next)
		time_in_process(chooser, batch, process);
	for (size_t i = 0; i < batch->count; i++) {
		struct candidate *candidate = batch->candidates[i];

		free(names[i]);
		candidate->timed = batch->wanted[i].timed;
		add_value(candidate, 0);
		if (candidate->timed && !candidate->timed->reason &&
		    task_table_find(chooser->functions->tasks, candidate->pid))
			seen_callers_note(chooser->functions, candidate->timed, candidate->pid,
					  candidate->return_address, 0);
	}
	for (struct candidate *other = chooser->candidates; other && batch->has_warned;
	     other = other->hh.next)
		other->is_tried |= other->key.module_id == module_id;
}

static bool is_in_scope(const struct candidate *candidate, enum chooser_scope scope)
{
	if (scope == CHOOSE_ANY || candidate->blocks_slow_call ||
	    candidate->stacks >= LONG_ROW * candidate->rows)
		return true;
	return scope == CHOOSE_LARGE && candidate->slow_rows > 0 &&
	       candidate->slow_parts >= LARGE_PART * candidate->slow_rows;
}

/* The untried candidate of the highest value, in the file of `like` unless that is NULL. */
static struct candidate *best_candidate(const struct auto_chooser *chooser,
					const struct candidate *like, enum chooser_scope scope)
{
	struct candidate *best = NULL;

	for (struct candidate *other = chooser->candidates; other; other = other->hh.next)
		if (!other->is_tried && other->value >= LEAST_VALUE && is_in_scope(other, scope) &&
		    (!like || other->key.module_id == like->key.module_id) &&
		    (!best || other->value > best->value))
			best = other;
	return best;
}

void chooser_choose(struct auto_chooser *chooser, enum chooser_scope scope)
{
	struct batch batch = { 0 };
	struct candidate *next;

	while (batch.count < CHOSEN_AT_ONCE && chooser->chosen_count < MAX_CHOSEN &&
	       (next = best_candidate(chooser, batch.candidates[0], scope))) {
		next->is_tried = true;
		batch.candidates[batch.count++] = next;
		chooser->chosen_count++;
	}
	if (batch.count)
		time_batch(chooser, &batch);
}

static void free_candidate(struct candidate *candidate)
{
	free((char *)candidate->symbol.name);
	free(candidate);
}

void chooser_free(struct auto_chooser *chooser)
{
	hash_free(chooser->addresses, free);
	hash_free(chooser->candidates, free_candidate);
	free(chooser->stacks);
}
