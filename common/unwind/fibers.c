// SPDX-License-Identifier: BSD-2-Clause
/* The steps through a runtime's switches between a fiber's stack and its thread's. */
#include <errno.h>

#include "common/unwind/unwinder.h"

#define NEAR_RECORD_BYTES 4096

bool unwinder_is_on_fiber(const struct unwinder *unwinder)
{
	return fiber_stack_holds(&unwinder->input->fiber,
				 unwinder->registers.values[unwinder->set->sp]);
}

/* The sample tells only of the latest switch, so this gives each place once. 0 if there is none. */
static uint64_t take_fiber_sp(struct unwinder *unwinder)
{
	uint64_t sp = unwinder->fiber_sp;

	unwinder->fiber_sp = 0;
	return !unwinder->dropped_fiber && fiber_stack_holds(&unwinder->input->fiber, sp) ? sp : 0;
}

int unwinder_step_to_suspended_caller(struct unwinder *unwinder)
{
	struct unwind_registers caller = { 0 };
	uint64_t sp = take_fiber_sp(unwinder);
	int error;

	if (!sp)
		return -EFAULT;
	set_register(&caller, unwinder->set->sp, sp);
	set_register(&caller, unwinder->set->ip, unwinder->input->fiber.ip);
	error = unwinder_move_to_caller(unwinder, &caller, CALLER_ANYWHERE);
	/* That function has no frame yet, so the runtime has saved its link register. */
	if (!error && unwinder->set->link != NO_REGISTER)
		set_register(&unwinder->registers, unwinder->set->link,
			     unwinder->input->fiber.link);
	return error;
}

int unwinder_step_over_switch(struct unwinder *unwinder, const struct unwind_rule *rule)
{
	const struct fiber_stack *fiber = &unwinder->input->fiber;
	struct unwind_registers caller = unwinder->registers;
	const int return_at =
		unwind_saved_at(rule, unwinder->set, unwind_return_column(unwinder->set));
	const uint64_t below = unwinder->set->link == NO_REGISTER ? 0 : 8;
	bool has_record = rule->cfa_offset > 8;
	uint64_t fp = 0, ip;
	bool has_stayed = unwind_register(&caller, unwinder->set->frame_pointer, &fp) &&
			  !fiber_stack_holds(fiber, fp) &&
			  fp + below - caller.values[unwinder->set->sp] < NEAR_RECORD_BYTES;
	uint64_t sp = has_stayed ? 0 : take_fiber_sp(unwinder);

	if (sp) {
		if (!unwinder_read_word(unwinder, sp + (uint64_t)(rule->cfa_offset + return_at),
					&ip))
			return -EFAULT;
		caller.known = 0;
		set_register(&caller, unwinder->set->ip, ip);
		set_register(&caller, unwinder->set->sp, sp + (uint64_t)rule->cfa_offset);
		return unwinder_move_to_caller(unwinder, &caller, CALLER_ANYWHERE);
	}
	/* A fiber's stack can move while C holds a pointer into it. */
	if (!has_stayed && fiber->high && !fiber_stack_holds(fiber, fp))
		return -EFAULT;
	/* Without a record of its own, the next is its caller's, who is then missing. */
	unwinder->skipped_frames |= !has_record;
	return unwinder_step_by_frame_pointer(unwinder, fp, CALLER_ANYWHERE);
}

int unwinder_step_over_reentry(struct unwinder *unwinder, const struct unwind_rule *rule)
{
	uint64_t fp;

	if (unwinder_is_on_fiber(unwinder))
		unwinder->fiber_sp =
			unwinder->registers.values[unwinder->set->sp] + (uint64_t)rule->cfa_offset;
	if (!unwind_register(&unwinder->registers, unwinder->set->frame_pointer, &fp) ||
	    !unwinder_read_needed_word(unwinder, fp, &(uint64_t){ 0 }))
		return -EFAULT;
	return unwinder_step_by_frame_pointer(unwinder, fp, CALLER_ANYWHERE);
}
