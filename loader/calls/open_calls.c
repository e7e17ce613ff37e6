// SPDX-License-Identifier: BSD-2-Clause
/*
 * A call's `seen` is updated only while it is the innermost that is known to be open. It passes to
 * the caller when the call ends, so a caller never ends before its callee.
 */
#include "loader/calls/open_calls.h"

#include <sys/param.h>

#include "loader/trigger/sightings.h"

static struct stacked_call *innermost(const struct open_calls *stack)
{
	return stack->calls.count ? &stack->calls.items[stack->calls.count - 1] : NULL;
}

static void see(struct stacked_call *call, struct call_moment moment)
{
	if (call && moment.time_ns >= call->seen.time_ns)
		call->seen = moment;
}

static void put(const struct open_calls *stack, const struct stacked_call *call,
		struct call_moment end, enum timed_end ended, const struct call_sink *sink)
{
	const struct finished_call finished = {
		.body = { .address = call->function,
			  .begin_ns = call->begin.time_ns,
			  .probe_ns = end.spent_ns - MIN(end.spent_ns, call->begin.spent_ns),
			  .called_ns = call->begun == TIMED_RESUMED ? call->called_ns : 0,
			  .begin_cpu = call->begin.cpu,
			  .begun = call->begun,
			  .ended = ended },
		.end_ns = MAX(end.time_ns, call->begin.time_ns),
		.fiber = stack->fiber,
		.spent_ns = call->begin.spent_ns,
		.pid = stack->pid,
		.tid = stack->tid,
		.cpu = end.cpu,
	};

	if (stack->tid)
		sink->take(sink->context, &finished);
}

static void end_innermost(struct open_calls *stack, struct call_stacks *all, struct call_moment end,
			  enum timed_end ended)
{
	put(stack, innermost(stack), end, ended, &all->sink);
	stack->calls.count--;
	see(innermost(stack), end);
}

/* Ends the calls from index `kept` on, which are gone and were not seen to return. */
static void end_unseen(struct open_calls *stack, struct call_stacks *all, size_t kept)
{
	while (stack->calls.count > kept) {
		const struct stacked_call *call = innermost(stack);
		bool is_unwound = call->exits.are_probed || stack->has_thrown;

		all->missed_exits += !is_unwound;
		end_innermost(stack, all, call->seen, is_unwound ? TIMED_UNWOUND : TIMED_CUT);
	}
}

/* How many calls have a slot above this one. */
static size_t count_above(const struct open_calls *stack, uint64_t slot)
{
	size_t count = stack->calls.count;

	while (count && stack->calls.items[count - 1].slot <= slot)
		count--;
	return count;
}

/* Ends the calls below the message's slot, and any whose slot BPF has found overwritten. */
static void end_gone(struct open_calls *stack, struct call_stacks *all,
		     const struct call_message *message)
{
	size_t kept = count_above(stack, message->gone_slot);

	if (kept < stack->calls.count && stack->calls.items[kept].slot == message->gone_slot)
		end_unseen(stack, all, kept);
	end_unseen(stack, all, count_above(stack, message->slot - 1));
}

/*
 * For an entry at the slot of open calls. Returns whether it is their tail call, and otherwise ends
 * them. Functions may jump to each other for ever, so one that comes again takes its own place.
 */
static bool follow_tail_call(struct open_calls *stack, struct call_stacks *all,
			     const struct call_message *entry)
{
	const struct stacked_call *last = innermost(stack);
	size_t first = count_above(stack, entry->slot), again = first;

	while (again < stack->calls.count && stack->calls.items[again].id != entry->id)
		again++;
	if (!last->exits.may_jump || last->return_address != entry->return_address ||
	    last->id == entry->id || stack->has_thrown ||
	    (again < stack->calls.count && !last->exits.are_probed)) {
		end_unseen(stack, all, first);
		return false;
	}
	while (stack->calls.count > again)
		end_innermost(stack, all, call_moment_of(entry), TIMED_RETURNED);
	return true;
}

static void enter(struct open_calls *stack, struct call_stacks *all,
		  const struct call_message *entry, struct call_exits exits)
{
	const struct call_moment now = call_moment_of(entry);
	struct stacked_call *last = innermost(stack);
	bool has_slot = last && last->slot == entry->slot, is_tail_call;

	if (has_slot && last->goes_on) {
		last->goes_on = false;
		return;
	}
	if (stack->part_slot == entry->slot) {
		stack->part_slot = 0;
		return;
	}
	is_tail_call = has_slot && follow_tail_call(stack, all, entry);
	see(innermost(stack), now);
	all->count++;
	stack->has_thrown = false;
	array_push(&stack->calls,
		   (struct stacked_call){ .slot = entry->slot,
					  .return_address = entry->return_address,
					  .function = entry->function,
					  .called_ns = now.time_ns,
					  .begin = now,
					  .seen = now,
					  .id = entry->id,
					  .begun = is_tail_call ? TIMED_TAIL_CALLED : TIMED_CALLED,
					  .exits = exits });
}

/*
 * Ends a call, and those that have jumped to it. If a shared return site had no probe at the entry,
 * the call may have returned unseen, and what returns now may be another function.
 */
static void leave(struct open_calls *stack, struct call_stacks *all,
		  const struct call_message *exit)
{
	const struct stacked_call *last = innermost(stack);
	size_t kept = count_above(stack, exit->slot);

	if (kept == stack->calls.count)
		return;
	if (last->return_address != exit->return_address ||
	    (exit->is_shared_site && !last->exits.are_probed)) {
		end_unseen(stack, all, kept);
		return;
	}
	while (stack->calls.count > kept)
		end_innermost(stack, all, call_moment_of(exit), TIMED_RETURNED);
	stack->has_thrown = false;
}

void open_calls_take(struct open_calls *stack, struct call_stacks *all,
		     const struct call_message *message, struct call_exits exits)
{
	struct stacked_call *last;

	end_gone(stack, all, message);
	last = innermost(stack);
	switch ((enum call_step)message->step) {
	case STEP_ENTRY:
		enter(stack, all, message, exits);
		break;
	case STEP_RET:
	case STEP_RETURN_SITE:
		leave(stack, all, message);
		break;
	case STEP_JUMP_TO_ENTRY:
	case STEP_JUMP_NOT_TAKEN:
		if (last && last->slot == message->slot)
			last->goes_on = message->step == STEP_JUMP_TO_ENTRY;
		break;
	case STEP_CALL_OF_PART:
		stack->part_slot = message->slot;
		break;
	case STEP_THROW:
		see(last, call_moment_of(message));
		stack->has_thrown = true;
		break;
	}
}

/* The highest index below `end` at which the sample has this return address, or 0. */
static uint32_t find_frame(const struct record_sample *sample, uint32_t end, uint64_t address)
{
	while (end > 1 && sample->frames[end - 1] != address)
		end--;
	return end > 1 ? end - 1 : 0;
}

/* Matches the calls to the frames from the outermost on, which keeps a recursion's levels apart. */
void open_calls_look(struct open_calls *stack, const struct record *sample)
{
	uint32_t end = sample->sample.frame_count, found = 0;
	struct stacked_call *deepest = NULL;

	for (size_t i = 0; i < MIN(stack->calls.count, RECORD_MAX_FRAMES); i++) {
		struct stacked_call *call = &stack->calls.items[i];

		/* A stack that was taken before the call says nothing of it. */
		if (sample->time_ns < call->begin.time_ns)
			break;
		if (!i || call->slot != call[-1].slot)
			found = find_frame(&sample->sample, end, call->return_address);
		call->is_missing = !found && sample_shows_all_calls(&sample->sample);
		if (found) {
			end = found;
			deepest = call;
		}
	}
	if (deepest)
		see(deepest,
		    (struct call_moment){ sample->time_ns, deepest->seen.spent_ns, sample->cpu });
}

void open_calls_put(const struct open_calls *stack, uint64_t until_ns, const struct call_sink *sink)
{
	struct call_moment end = { 0 };

	for (size_t i = stack->calls.count; i; i--) {
		const struct stacked_call *call = &stack->calls.items[i - 1];

		if (call->seen.time_ns >= end.time_ns)
			end = call->seen;
		if (stack->is_own && call->exits.are_probed && !call->is_missing &&
		    !stack->has_thrown)
			end.time_ns = MAX(end.time_ns, until_ns);
		put(stack, call, end,
		    call->is_missing && stack->has_thrown ? TIMED_UNWOUND : TIMED_CUT, sink);
	}
}

void open_calls_resume(struct open_calls *stack, uint32_t tid, struct call_moment moment)
{
	stack->tid = tid;
	array_for_each(call, &stack->calls) {
		call->begin = call->seen = moment;
		call->begun = TIMED_RESUMED;
	}
}

void open_calls_drop(struct open_calls *stack, uint16_t id, const struct call_sink *sink)
{
	for (size_t i = stack->calls.count; i; i--) {
		struct stacked_call *call = &stack->calls.items[i - 1];
		size_t callees = stack->calls.count - i;
		struct call_moment end = callees ? call[1].begin : call->seen;

		if (call->id != id)
			continue;
		/* Its open callees go on, and so must lie outside it. */
		put(stack, call, end, TIMED_CUT, sink);
		see(i > 1 ? call - 1 : NULL, end);
		memmove(call, call + 1, callees * sizeof(*call));
		stack->calls.count--;
	}
}
