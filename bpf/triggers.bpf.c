// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The programs of triggers: at uprobes, at hardware breakpoints, and at signals. */
#include "bpf/marks.bpf.h"
#include "bpf/timing.bpf.h"

#define SIGNAL_DELIVERED 0

static __always_inline void enter(struct pt_regs *registers, const struct probe_hit *hit,
				  const struct probe_role *role)
{
	struct call_event event = { hit, role, .function = registers->ip - role->distance };

	read_return_address(&event.return_address, registers, slot_of(registers, role));
	begin_call(registers, &event);
}

/* Ends the thread's outermost call if its return address is gone. Returns whether it did. */
static __noinline int end_gone_call(__u32 tid)
{
	struct call_key key;
	struct probed_call *call = outermost_call(tid, &key);

	if (!call || !is_call_gone(current_user_registers(), key.slot, call->return_address))
		return false;
	note_call_unwound(&key, call);
	return true;
}

/* The frame that begins a call leaves no room on BPF's stack for a search, so that comes first. */
static __always_inline void prepare_entry(const struct probe_hit *hit)
{
	if (!HAS_RETURN_SLOT && has_feature(FEATURE_UNWOUND_CALLS) && end_gone_call(hit->ids.tid))
		end_gone_call(hit->ids.tid);
}

/* It is not inlined, so that its stack frame is gone when a hit is sent. */
static __noinline int take_roles(struct pt_regs *registers, const struct probe_hit *hit)
{
	struct call_event event = { .hit = hit };

	if ((event.role = role_at(hit, PROBE_RETURN_SITE)))
		end_call(registers, &event, true);
	if ((event.role = role_at(hit, PROBE_JUMP_NOT_TAKEN)))
		set_goes_on(registers, &event, false);
	if ((event.role = role_at(hit, PROBE_ENTRY)))
		enter(registers, hit, event.role);
	if ((event.role = role_at(hit, PROBE_RETURN)))
		end_call(registers, &event, false);
	if ((event.role = role_at(hit, PROBE_JUMP_TO_ENTRY)))
		set_goes_on(registers, &event, true);
	if ((event.role = role_at(hit, PROBE_CALL_OF_PART)))
		expect_part(registers, &event);
	if ((event.role = role_at(hit, PROBE_CALL))) {
		event.return_address = registers->ip + event.role->distance;
		event.function = event.return_address + hit->site->callee_distance;
		begin_call(registers, &event);
	}
	return 0;
}

static __always_inline void handle_probe(struct pt_regs *registers, const struct probe_hit *hit)
{
	if (state.costs.is_suspended)
		return;
	if (role_at(hit, PROBE_ENTRY))
		prepare_entry(hit);
	take_roles(registers, hit);
	if (settings.has_marks) {
		take_mark(registers, hit);
		take_jump_to_mark(registers, hit);
	}
	if (state.hits_deferred)
		send_deferred_hit(hit);
}

PROBE_PROGRAM(iptbpf_trigger, OWNER_TRIGGER, handle_probe)

static __noinline int enter_at_breakpoint(struct pt_regs *registers, const struct probe_hit *hit)
{
	__u64 code;
	/* A page that is not in memory yet cannot be read, and gets the benefit of the doubt. */
	bool is_known = bpf_probe_read_user(&code, sizeof(code), (void *)registers->ip);

	for (int i = 0; i < MAX_BREAKPOINTS; i++)
		is_known |= code == state.breakpoint_code[i];
	if (is_known)
		enter(registers, hit, &(struct probe_role){ .slot_offset = ENTRY_SLOT_OFFSET });
	return 0;
}

static __noinline int end_at_breakpoint(struct pt_regs *registers, const struct probe_hit *hit)
{
	return end_call(registers,
			&(struct call_event){
				.hit = hit,
				.role = &(struct probe_role){ .slot_offset = ENTRY_SLOT_OFFSET } },
			false);
}

/*
 * The context of a perf event begins with the registers, and its program cannot be preempted. After
 * an exec, another program's code may lie at the breakpoint.
 */
static __always_inline int handle_breakpoint(struct pt_regs *registers, enum probe_point point)
{
	struct probe_hit hit = { .ids = current_ids(), .time_ns = bpf_ktime_get_ns() };
	struct thread_cost *cost = begin_charge(&hit);

	if (!cost || state.costs.is_suspended)
		return 0;
	if (point == PROBE_ENTRY) {
		prepare_entry(&hit);
		enter_at_breakpoint(registers, &hit);
	} else {
		end_at_breakpoint(registers, &hit);
	}
	if (state.hits_deferred)
		send_deferred_hit(&hit);
	end_hit(&hit, cost, OWNER_TRIGGER, state.costs.breakpoint_ns);
	return 0;
}

SEC("perf_event")
int iptbpf_hw_enter(struct pt_regs *registers)
{
	return handle_breakpoint(registers, PROBE_ENTRY);
}

SEC("perf_event")
int iptbpf_hw_ret(struct pt_regs *registers)
{
	return handle_breakpoint(registers, PROBE_RETURN);
}

/*
 * The arguments are the signal, its siginfo, the task, whether it is for the whole process, and the
 * result. signal_deliver would be too late: by then most fatal signals have turned into SIGKILL.
 */
SEC("tp_btf/signal_generate")
int iptbpf_signal(__u64 *arguments)
{
	__u32 signal = (__u32)arguments[0];
	struct task_ids ids = ids_of((struct task_struct *)arguments[2]);
	struct trigger_message message = { .signal = signal };

	if (!state.running || (__u32)arguments[4] != SIGNAL_DELIVERED ||
	    !(settings.trigger_signals >> ((signal - 1) & 63) & 1) ||
	    !(state.has_targets ? is_targeted(ids, target_of(ids)) : ids.tid))
		return 0;
	message.head = message_head(MESSAGE_TRIGGER, 0, ids);
	if (count_instant_hit())
		fire(&message, NULL, current_ids().tid == ids.tid);
	return 0;
}
