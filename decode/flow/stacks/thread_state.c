// SPDX-License-Identifier: BSD-2-Clause
/* Joins each decoded run of a thread to the one before it. */
#include "decode/flow/stacks/thread_state.h"

#include <sys/param.h>

#include "common/bisect.h"
#include "decode/flow/stacks/branch_rules.h"
#include "decode/flow/stacks/coroutines.h"
#include "decode/flow/stacks/outer_frames.h"
#include "decode/flow/stacks/spans.h"

static void advance_time(struct thread_state *state, uint64_t time_ns)
{
	state->stack.now.time_ns = MAX(state->stack.now.time_ns, time_ns);
}

void thread_state_cut(struct thread_state *state)
{
	branch_rules_cut_all(state);
	state->expected_address = state->interrupted_address = state->after_sigreturn = 0;
	state->interrupted = state->ran_probed = state->awaits_thunk_target = false;
}

/* A call that was still blocked when the recording ended lasts until then. */
static void extend_to_final_wait(struct thread_state *state)
{
	const struct thread *thread = state->stack.now.thread;
	size_t before = bisect_count(&thread->waits, begin_ns, state->stack.now.time_ns);

	if (before + 1 == thread->waits.count && thread->waits.items[before].is_open)
		advance_time(state, thread->waits.items[before].end_ns);
}

void thread_state_finish(struct thread_state *state)
{
	outer_frames_consult_samples(state, NULL);
	if (state->expected_address && state->trace->end_ns != TIME_NEVER)
		extend_to_final_wait(state);
	thread_state_cut(state);
	coroutines_forget(state);
	array_free(&state->guessed);
	array_free(&state->thunk_calls);
	call_stack_free(&state->stack);
}

/*
 * Whether a uprobe can have run the plain instruction at `expected_address` without a trace of it.
 * The kernel emulates only a nop and a register's push; a copy is traced, unless a filter hides it.
 * Any other instruction was skipped, as by a debugger or by the handler of its fault.
 */
static bool may_run_unseen(const struct thread_state *state)
{
	uint64_t address = state->expected_address;
	uint8_t bytes[INSTRUCTION_MAX_BYTES];
	size_t size = space_read(code_space(&state->view, address), address, bytes, sizeof(bytes));
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecodedInstruction decoded;

	if (state->trace->pt_filters.count)
		return true;
	return instruction_decode_full(bytes, size, state->mode, &decoded, operands).size &&
	       (decoded.mnemonic == ZYDIS_MNEMONIC_NOP ||
		(decoded.mnemonic == ZYDIS_MNEMONIC_PUSH && decoded.opcode >> 3 == 0x50 >> 3));
}

/*
 * Where `instruction`, at `expected_address`, led, if the kernel ran or emulated it and the thread
 * then went on at `address`. Returns 0 if emulating it cannot have led there.
 */
static uint64_t probed_target(const struct thread_state *state, struct instruction instruction,
			      uint64_t address)
{
	uint64_t next = state->expected_address + instruction.size;
	uint64_t direct = next + (uint64_t)(int64_t)instruction.displacement;
	enum instruction_kind kind = instruction.kind;

	if (state->ran_probed)
		return state->probed_target ?: next;
	/* Raw PT need not even be of Linux. */
	if (state->trace->input == INPUT_RAW)
		return 0;

	bool can_fall_through = kind == INSTRUCTION_CONDITIONAL ||
				(kind == INSTRUCTION_PLAIN && may_run_unseen(state));
	bool is_direct = kind == INSTRUCTION_CONDITIONAL || kind == INSTRUCTION_JUMP ||
			 kind == INSTRUCTION_CALL;

	return (can_fall_through && address == next) || (is_direct && address == direct) ? address :
											   0;
}

/*
 * At a uprobe the kernel emulates the instruction or runs a copy, so the trace lacks it. If that
 * explains where `decoded` begins, this applies the instruction, if it is a near branch. It counts
 * only in an input that shows uprobes, since a debugger may as well have skipped it.
 */
static void replay_probed(struct thread_state *state, const struct decoded_run *decoded,
			  struct flow_counts *counts)
{
	const struct code_view *view = &state->view;
	uint64_t address = state->expected_address;
	struct instruction instruction = code_instruction(view, address, decoded->mode);
	uint64_t target = probed_target(state, instruction, decoded->start.address);
	uint64_t next = address + instruction.size;
	enum flow_item_kind kind = flow_item_kind_of(instruction.kind, next, target);
	struct flow_item item = { .kind = ITEM_INSTRUCTION, .address = address };

	if (!target)
		return;
	if (state->has_uprobes) {
		if (state->options->detail == FLOW_INSTRUCTIONS)
			branch_rules_apply(state, &item);
		state->stack.now.instructions++;
		counts->instructions++;
		flow_counts_add_branch(counts, instruction.kind);
	}
	state->expected_address = target;
	if (!state->stack.frames.count || instruction.kind >= INSTRUCTION_FAR_CALL || !kind)
		return;

	struct code_location location = code_locate(state->trace, view, target);

	item = flow_item_to(kind, location, next);
	if (kind == ITEM_CALL || kind == ITEM_RETURN ||
	    code_leaves_function(code_locate(state->trace, view, address).function,
				 location.function))
		branch_rules_apply(state, &item);
}

/* Accounts for all that happened to the thread since its last run. */
static void begin_decoded_run(struct thread_state *state, const struct decoded_run *decoded,
			      struct flow_counts *counts)
{
	const struct space *space = decoded->attribution.view.user;
	bool has_execed = space->process == state->stack.now.thread->process &&
			  space->generation != state->generation;

	/* With ring 0 traced, the kernel's frames last through an exec, until it returns. */
	if (has_execed && !address_is_kernel(decoded->start.address)) {
		state->generation = space->generation;
		thread_state_cut(state);
		coroutines_forget(state);
	} else if (decoded->starts_afresh) {
		thread_state_cut(state);
	}
	state->view = decoded->attribution.view;
	state->mode = decoded->mode;
	outer_frames_consult_samples(state, decoded);
	advance_time(state, decoded->attribution.begin_ns);
	if (state->interrupted &&
	    (state->ran_probed ||
	     (decoded->begin == BEGIN_ENABLE && decoded->start.address != state->expected_address)))
		replay_probed(state, decoded, counts);
	if (state->options->detail != FLOW_COUNTS)
		branch_rules_resume(state, decoded);
	state->ran_probed = false;
	state->has_trace = true;
}

/* Notes where the thread should go on. After a sigreturn, that is where the signal came. */
static void end_decoded_run(struct thread_state *state, const struct decoded_run *decoded)
{
	advance_time(state, MIN(decoded->attribution.end_ns, decoded->attribution.limit_ns));
	state->expected_address = decoded->end_address;
	state->interrupted = decoded->end == END_INTERRUPT;
	if (state->interrupted && !address_is_kernel(decoded->end_address))
		state->interrupted_address = decoded->end_address;
	if (decoded->end == END_CUT) {
		thread_state_cut(state);
	} else if (decoded->end == END_BRANCH &&
		   (code_is_slot(&state->view, decoded->end_address) ||
		    code_in_trampoline(&state->view, decoded->end_address))) {
		/* The traced kernel has returned to what stands for the probed instruction. */
		state->expected_address = state->interrupted_address;
		state->interrupted = state->interrupted_address;
	} else if (decoded->end == END_DISABLE && state->after_sigreturn) {
		state->expected_address = state->after_sigreturn;
		state->after_sigreturn = 0;
	}
}

/* The next span that begins in the run which the cursor has just passed, or NULL. */
static struct call_span *take_span(struct unit_cursor *cursor)
{
	const struct call_spans *all = &cursor->unit->spans;

	if (cursor->next_span == all->spans.count ||
	    all->spans.items[cursor->next_span].first_run >= cursor->next_run)
		return NULL;
	return &all->spans.items[cursor->next_span++];
}

/* Applies the items of `decoded` from the unit's item `first` to before `end`. */
static void follow_items(struct thread_state *state, const struct work_unit *unit,
			 const struct decoded_run *decoded, uint32_t first, uint32_t end,
			 uint64_t instructions)
{
	if (first < end)
		branch_rules_follow(state, unit->flow_items.items + first,
				    unit->flow_items.items + end, instructions,
				    decoded->attribution.limit_ns);
}

void thread_state_follow(struct thread_state *state, struct unit_cursor *cursor,
			 const struct decoded_run *decoded, struct flow_counts *counts)
{
	const struct work_unit *unit = cursor->unit;

	begin_decoded_run(state, decoded, counts);

	uint64_t instructions = state->stack.now.instructions;
	uint32_t item = decoded->first_item;

	for (struct call_span *span; (span = take_span(cursor));) {
		follow_items(state, unit, decoded, item, span->first_item, instructions);
		item = span->first_item;
		if (!spans_apply(state, &unit->spans, span, instructions))
			continue;
		item = span->end_item;
		instructions += span->passed.instructions;
		flow_counts_add(counts, &span->passed);
		decoded = &unit->decoded_runs.items[span->last_run];
		cursor->next_run = span->last_run + 1;
	}
	follow_items(state, unit, decoded, item, decoded->first_item + decoded->item_count,
		     instructions);
	state->stack.now.instructions = instructions + decoded->counts.instructions;
	flow_counts_add(counts, &decoded->counts);
	end_decoded_run(state, decoded);
}
