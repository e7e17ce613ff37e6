// SPDX-License-Identifier: GPL-2.0
/* Steps user mode with the trap flag, and notices every entry to the kernel. */
#include <linux/kdebug.h>
#include <linux/sched/task_stack.h>
#include <linux/tracepoint.h>
#include <linux/uprobes.h>

#include "ptsim.h"

/* This one needs the others first. */
#include <asm/debugreg.h>

static bool others_step(void)
{
	return test_thread_flag(TIF_SINGLESTEP) ||
	       (current->utask && current->utask->active_uprobe);
}

/* Real kernel entry: end the user-mode run, and hide TF from the kernel. */
static void entered_kernel(struct tracer *t, bool async)
{
	if (t->where == IN_KERNEL)
		return;
	leave_user(t, async);
	if (!others_step())
		task_pt_regs(current)->flags &= ~X86_EFLAGS_TF;
}

void on_user_return(struct user_return_notifier *urn)
{
	struct tracer *t = container_of(urn, struct tracer, urn);
	struct pt_regs *regs = task_pt_regs(current);

	if (!t->event)
		return;
	if (t->where != IN_STEP || t->ip != regs->ip)
		entered_kernel(t, true);
	output_poll(t);
	if (!t->event || t->stopped || t->paused || !user_64bit_mode(regs)) {
		entered_kernel(t, true);
		return;
	}
	t->ip = regs->ip;
	resume_user(t);
	t->where = IN_USER;
	regs->flags |= X86_EFLAGS_TF;
}

static int on_die(struct notifier_block *nb, unsigned long why, void *data)
{
	struct die_args *args = data;
	struct pt_regs *regs = args->regs;
	unsigned long *dr6, flags;
	struct tracer *t;

	if (!regs || !user_mode(regs))
		return NOTIFY_DONE;
	if (why == DIE_INT3) { /* uprobes must not see our TF */
		local_irq_save(flags);
		entered_kernel(this_cpu_ptr(&tracers), true);
		local_irq_restore(flags);
	}
	if (why != DIE_DEBUG)
		return NOTIFY_DONE;
	dr6 = (unsigned long *)args->err;
	if (!(*dr6 & DR_STEP))
		return NOTIFY_DONE;

	t = this_cpu_ptr(&tracers);
	if (t->where == IN_USER) {
		retire(t, regs);
		t->where = IN_STEP;
	} else if (!others_step()) {
		t->strays++; /* TF came back from a signal frame or popf */
	}
	if (others_step()) {
		entered_kernel(t, true);
		return NOTIFY_DONE;
	}
	regs->flags &= ~X86_EFLAGS_TF;
	*dr6 &= ~DR_STEP;
	current->thread.virtual_dr6 &= ~DR_STEP;
	if (*dr6 || (current->thread.virtual_dr6 & DR_TRAP_BITS))
		return NOTIFY_DONE; /* a watchpoint fired as well */
	return NOTIFY_STOP;
}
static struct notifier_block die_nb = { .notifier_call = on_die, .priority = INT_MAX };

static void on_sys_enter(void *data, struct pt_regs *regs, long nr)
{
	unsigned long flags;

	local_irq_save(flags);
	entered_kernel(this_cpu_ptr(&tracers), false);
	local_irq_restore(flags);
}

/*
 * An interrupt or a reschedule can come between SYSCALL and its tracepoint, so
 * the other hooks look at orig_ax, which is -1 for interrupts and faults.
 */
void noticed_kernel(struct tracer *t)
{
	entered_kernel(t, t->where != IN_USER || (long)task_pt_regs(current)->orig_ax == -1);
}

static void on_switch(void *data, bool preempt, struct task_struct *prev, struct task_struct *next,
		      unsigned int prev_state)
{
	struct tracer *t = this_cpu_ptr(&tracers);

	noticed_kernel(t);
	if (!t->event)
		return;
	pass_untraced_time(t);
	t->asleep = is_idle_task(next);
}

static struct tracepoint *tp_sys_enter, *tp_switch;

static void find_tracepoint(struct tracepoint *tp, void *unused)
{
	if (!strcmp(tp->name, "sys_enter"))
		tp_sys_enter = tp;
	else if (!strcmp(tp->name, "sched_switch"))
		tp_switch = tp;
}

int hooks_register(void)
{
	int err;

	for_each_kernel_tracepoint(find_tracepoint, NULL);
	if (!tp_sys_enter || !tp_switch)
		return -ENODEV;
	err = tracepoint_probe_register(tp_sys_enter, on_sys_enter, NULL);
	if (err)
		return err;
	register_die_notifier(&die_nb);
	err = tracepoint_probe_register(tp_switch, on_switch, NULL);
	if (err)
		hooks_unregister();
	return err;
}

void hooks_unregister(void)
{
	unregister_die_notifier(&die_nb);
	tracepoint_probe_unregister(tp_switch, on_switch, NULL);
	tracepoint_probe_unregister(tp_sys_enter, on_sys_enter, NULL);
	tracepoint_synchronize_unregister();
}
