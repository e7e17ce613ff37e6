// SPDX-License-Identifier: BSD-2-Clause
/* Reads the target's memory for whether a call is over, which BPF can do only as that thread. */
#include <sys/param.h>
#include <sys/uio.h>

#include "common/unwind/unwind.h"
#include "loader/trigger/internal.h"

#define MAX_COPIED_BYTES (1 << 20)

/* A call on a fiber, and the code of its function. */
struct fiber_call {
	const struct trigger *trigger;
	const struct trigger_message *hit;
	const struct record_mapping *mapping;
	struct cached_binary *cached;
	uint64_t caller_sp;
};

enum verdict {
	VERDICT_NONE,
	VERDICT_RUNNING,
	VERDICT_OVER
};

static bool read_target(const struct trigger_message *hit, uint64_t address, void *out, size_t size)
{
	// NOLINTNEXTLINE(performance-no-int-to-ptr): the address is another process's
	const struct iovec local = { out, size }, remote = { (void *)address, size };

	return process_vm_readv((pid_t)hit->head.ids.pid, &local, 1, &remote, 1, 0) ==
	       (ssize_t)size;
}

static bool lacks_return_address(const struct trigger_message *hit, uint64_t place)
{
	uint64_t stored;

	return read_target(hit, place, &stored, sizeof(stored)) && stored != hit->return_address;
}

static bool locate(void *context, uint64_t address, struct unwind_table **table,
		   uint64_t *file_offset)
{
	const struct fiber_call *call = context;

	*table = cached_binary_unwind_table(call->cached);
	*file_offset = address - call->mapping->start + call->mapping->file_offset;
	return address - call->mapping->start < call->mapping->size;
}

/* An indirect call leads to other functions too, and a tail call leaves any in its place. */
static bool may_be_in_function(const struct fiber_call *call, uint64_t return_address)
{
	const struct trigger_message *hit = call->hit;

	return programs_state(call->trigger->programs)->tail_callers >> hit->trigger & 1 ||
	       trigger_index_at(call->trigger, hit->head.ids.pid, return_address - 1,
				&(uint64_t){ 0 }) == hit->trigger;
}

static enum verdict search_suspended(struct fiber_call *call, const struct fiber_stack *stack)
{
	const size_t size = MIN(stack->high - stack->sp, MAX_COPIED_BYTES);
	const uint64_t registers[SAMPLE_REGISTERS] = {
		[REGISTER_SP] = stack->sp, [REGISTER_IP] = stack->ip
	};
	uint64_t frames[RECORD_MAX_FRAMES], stack_pointers[RECORD_MAX_FRAMES];
	enum stack_end end = STACK_UNREADABLE;
	uint8_t *copy;
	size_t count = 0;

	/* A fiber can be suspended before a function has made its frame. */
	if (stack->sp >= call->caller_sp - sizeof(uint64_t))
		return stack->sp <= call->caller_sp && may_be_in_function(call, stack->ip) ?
			       VERDICT_RUNNING :
			       VERDICT_OVER;
	copy = memory_zeroed(size, 1);
	if (read_target(call->hit, stack->sp, copy, size))
		count = unwind_stack(&(struct unwind_input){ .architecture = NATIVE_ARCHITECTURE,
							     .registers = registers,
							     .stack = copy,
							     .stack_size = size,
							     .stack_pointers = stack_pointers,
							     .locate = locate,
							     .context = call },
				     frames, ARRAY_SIZE(frames), &end);
	free(copy);
	for (size_t i = 1; i < count; i++)
		if (frames[i] == call->hit->return_address &&
		    stack_pointers[i] == call->caller_sp && may_be_in_function(call, frames[i - 1]))
			return VERDICT_RUNNING;
	return end == STACK_WHOLE ? VERDICT_OVER : VERDICT_NONE;
}

static bool read_fiber(const struct convention_fibers *fibers, const struct trigger_message *hit,
		       struct fiber_stack *stack)
{
	uint64_t head[FIBER_HEAD_WORDS];

	if (!read_target(hit, hit->fiber, head, sizeof(head)))
		return false;
	*stack = fibers->stack_of(head);
	return true;
}

/*
 * A suspended fiber's stack is unwound. A running one's registers are out of reach, so its call is
 * known to be over only once the return address is overwritten.
 */
static bool has_fiber_left(const struct trigger *trigger, const struct trigger_message *hit)
{
	const struct convention_fibers *fibers = trigger->placement.convention->fibers;
	struct fiber_call call = { .trigger = trigger, .hit = hit };
	struct fiber_stack stack, later;
	enum verdict verdict;
	uint32_t depth;
	bool is_overwritten;

	call.mapping = trigger_mapping_at(trigger, hit->head.ids.pid, hit->address);
	if (call.mapping)
		call.cached = binary_cache_by_id(trigger->binaries, call.mapping->module_id);
	if (!call.cached || !read_fiber(fibers, hit, &stack))
		return false;
	if (!stack.high)
		return true;
	call.caller_sp = stack.high - hit->slot + sizeof(uint64_t);
	verdict = stack.sp ? search_suspended(&call, &stack) : VERDICT_NONE;
	depth = fibers->return_depth(call.cached->binary, hit->address - call.mapping->start +
								  call.mapping->image_address);
	is_overwritten = depth && lacks_return_address(hit, call.caller_sp - depth);
	/* Meanwhile the fiber may have run, and its stack may have moved. */
	if (!read_fiber(fibers, hit, &later) || later.high != stack.high)
		return false;
	if (verdict && later.sp == stack.sp && later.ip == stack.ip)
		return verdict == VERDICT_OVER;
	return is_overwritten;
}

bool trigger_has_left_call(const struct trigger *trigger, const struct trigger_message *hit)
{
	if (hit->fiber)
		return has_fiber_left(trigger, hit);
	/* With a link register, the return address has no fixed place. */
	return NATIVE_ARCHITECTURE->registers.link == NO_REGISTER &&
	       lacks_return_address(hit, hit->slot);
}
