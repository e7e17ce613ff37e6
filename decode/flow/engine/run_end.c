// SPDX-License-Identifier: BSD-2-Clause
/* One function for each packet that can end a run. Each also finds the target, if it is known. */
#include "decode/flow/engine/run_end.h"

#include "decode/flow/code/address_filters.h"
#include "decode/flow/engine/trampoline.h"

static bool is_indirect(enum instruction_kind kind)
{
	return kind >= INSTRUCTION_INDIRECT_JUMP && kind <= INSTRUCTION_FAR_JUMP;
}

static bool is_traced(const struct walk *walk, uint64_t address)
{
	return address_filters_pass(walk->config->trace, &walk->view, address);
}

/* A TIP.PGD with the address `target`. */
static bool leads_to(const struct walked_branch *branch, uint64_t target)
{
	if (branch->kind == INSTRUCTION_CONDITIONAL)
		return target == branch->direct || target == branch->next;
	return walk_is_direct(branch->kind) ? target == branch->direct : is_indirect(branch->kind);
}

/*
 * A conditional branch out of a filter gives a TIP.PGD in place of its bit, so only the filters can
 * tell which way it went. Where they do not, it was taken: a range seldom ends just after one.
 */
static bool leaves_on_condition(const struct walk *walk, const struct walked_branch *branch,
				uint64_t *target)
{
	*target = branch->direct;
	if (!is_traced(walk, branch->direct))
		return true;
	if (!is_traced(walk, branch->next)) {
		*target = branch->next;
		return true;
	}
	return !walk->config->trace->pt_filters.count || walk->run->is_stopped;
}

/* A TIP.PGD without an address. */
static __attribute__((noinline)) bool disables(const struct walk *walk,
					       const struct walked_branch *branch, uint64_t *target)
{
	const struct trace *trace = walk->config->trace;

	switch (branch->kind) {
	case INSTRUCTION_FAR_CALL:
	case INSTRUCTION_FAR_RETURN:
	case INSTRUCTION_FAR_JUMP:
		return true;
	case INSTRUCTION_LOAD_CR3: /* only with a filter by CR3, which Linux never sets */
		return trace->input == INPUT_RAW;
	case INSTRUCTION_CONDITIONAL:
		return address_filters_are_possible(trace) &&
		       leaves_on_condition(walk, branch, target);
	case INSTRUCTION_INDIRECT_JUMP:
	case INSTRUCTION_INDIRECT_CALL:
	case INSTRUCTION_RETURN:
		return address_filters_are_possible(trace);
	case INSTRUCTION_JUMP:
	case INSTRUCTION_CALL:
		*target = branch->direct;
		return run_end_may_be_skl014(walk) && is_traced(walk, branch->next - 1) &&
		       !is_traced(walk, branch->direct);
	case INSTRUCTION_PLAIN:
	case INSTRUCTION_UNKNOWN:
		break;
	}
	return false;
}

/* A TIP that begins the next run, or that a cut has lost. Either may have been deferred. */
static bool awaits_tip(const struct walk *walk, const struct walked_branch *branch)
{
	uint32_t bits_left = walk->run->last.bit - walk->cursor.bit;

	return is_indirect(branch->kind) && bits_left <= walk->run->deferrable_bits &&
	       !(bits_left && branch->kind == INSTRUCTION_RETURN);
}

static inline __attribute__((always_inline)) bool
ends_run(const struct walk *walk, const struct walked_branch *branch, uint64_t *target)
{
	const struct run *run = walk->run;

	*target = run->end_address;
	if (walk->cursor.tip < run->last.tip)
		return false;
	switch ((enum run_end)run->end) {
	case END_CUT:
	case END_BRANCH:
		return awaits_tip(walk, branch);
	case END_FILTER:
		return walk_is_exhausted(walk) && leads_to(branch, run->end_address);
	case END_DISABLE:
		return walk_is_exhausted(walk) && disables(walk, branch, target);
	case END_MIDWAY:
	case END_INTERRUPT:
		break;
	}
	return false;
}

bool run_end_is_at(const struct walk *walk, uint64_t address)
{
	const struct run *run = walk->run;

	if (!walk_is_exhausted(walk))
		return false;
	return (!run_ends_by_branch(run) && (run->end == END_CUT || address == run->end_address)) ||
	       trampoline_is_called_at(walk, address);
}

bool run_end_is_branch(const struct walk *walk, const struct walked_branch *branch)
{
	uint64_t target;

	return ends_run(walk, branch, &target);
}

bool run_end_take(struct walk *walk, const struct walked_branch *branch)
{
	const struct run *run = walk->run;
	enum instruction_kind kind = branch->kind;
	size_t item_count = walk->unit->flow_items.count;
	uint32_t bit = walk->cursor.bit;
	uint64_t target;

	if (!ends_run(walk, branch, &target) || walk_due_ptwrite(walk))
		return false;
	if (run->end == END_CUT) {
		walk->address = 0;
		return true;
	}
	walk->cursor = run->last;
	walk->cursor.bit = bit;
	if (walk->config->options.detail != FLOW_COUNTS)
		walk_branch(walk, kind, branch->next, target);
	if (run->end == END_BRANCH) {
		if (kind == INSTRUCTION_INDIRECT_CALL)
			return_stack_push(&walk->returns, branch->next);
		if (kind == INSTRUCTION_RETURN)
			return_stack_pop(&walk->returns);
		walk->address = target;
		return true;
	}
	if (walk->unit->flow_items.count > item_count)
		walk->unit->flow_items.items[item_count].leaves_trace = true;
	/* After a system call the thread comes back to `next`. Otherwise nothing says where. */
	walk->address = !target && kind >= INSTRUCTION_FAR_CALL && kind != INSTRUCTION_FAR_RETURN ?
				branch->next :
				0;
	return true;
}
