// SPDX-License-Identifier: BSD-2-Clause
/* BPF keeps each thread's account; see charge_trigger() in bpf/probes.bpf.h. */
#include "loader/probes/overhead.h"

#include <sys/param.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/text.h"
#include "loader/bpf/cost_maps.h"

#define SETTLING_NS (100 * NS_PER_MS) /* until the probes that have been replaced are gone */
/* The probes come back only below this part of the limit, since each burst begins with a debt. */
#define AIM 0.8

static struct programs *programs_of(const struct overhead *overhead)
{
	return overhead->placement->uprobes.programs;
}

void overhead_init(struct overhead *overhead, struct placement *placement, double percent)
{
	*overhead = (struct overhead){ .placement = placement, .percent = percent };
	overhead->on_since_ns = clock_now_ns();
	programs_state(programs_of(overhead))->costs.share =
		(uint64_t)((percent && percent < 100 ? percent : OVERHEAD_WARNING_PERCENT) / 100 *
			   WHOLE_SHARE);
	programs_state(programs_of(overhead))->costs.report_interval_ns = SETTLING_NS;
}

static void set_suspended(struct overhead *overhead, bool is_suspended)
{
	uprobes_suspend_owner(OWNER_GO, is_suspended);
	uprobes_suspend(&overhead->placement->uprobes, is_suspended);
	breakpoints_suspend(&overhead->placement->breakpoints, is_suspended);
}

/* A call that stayed open would be taken for a later one in its slot, whose start went unseen. */
static void suspend(struct overhead *overhead, uint64_t now_ns)
{
	volatile struct probe_state *state = programs_state(programs_of(overhead));

	state->costs.is_suspended = true;
	overhead->cut_calls += cost_maps_forget_calls(programs_of(overhead));
	overhead->calls_per_ns = (double)(state->calls.entered - overhead->entered_before) /
				 (double)(now_ns - overhead->on_since_ns);
	overhead->off_since_ns = now_ns;
	set_suspended(overhead, true);
}

static void warn(struct overhead *overhead, uint32_t tid, const struct thread_cost *cost,
		 const char *name)
{
	uint64_t spent_ns = cost->trigger_ns - cost->trigger_before_ns;
	uint64_t hits = cost->trigger_hits - cost->hits_before;
	double share = (double)spent_ns / (double)MAX(cost->last_ns - cost->since_ns, spent_ns);

	overhead->has_warned = true;
	log_notice(
		"the probes on %s take %.0f%% of thread %u's time, at %s a hit; %s, or set a limit with --overhead",
		name, 100 * share, tid, text_duration(spent_ns / MAX(hits, 1)).text,
		programs_state(programs_of(overhead))->trigger_in_go ?
			"leave out those in Go's scheduler with --no-wait-stacks, name a function that is called less often" :
			"name a function that is called less often");
}

void overhead_take_report(struct overhead *overhead, const struct message *report, const char *name)
{
	volatile struct probe_costs *costs = &programs_state(programs_of(overhead))->costs;
	struct placement *placement = overhead->placement;
	struct thread_cost cost;
	bool has_moved;

	if (overhead->off_since_ns ||
	    report->time_ns < MAX(overhead->on_since_ns, costs->ignored_ns))
		return;
	has_moved = exits_make_cheaper(&placement->exits, &placement->uprobes);
	if (overhead->percent >= 100)
		return;
	if (overhead->percent)
		suspend(overhead, clock_now_ns());
	else if (has_moved)
		costs->ignored_ns = clock_now_ns() + SETTLING_NS;
	else if (!overhead->has_warned &&
		 !cost_maps_read(programs_of(overhead), report->ids.tid, &cost) &&
		 cost.since_ns < report->time_ns)
		warn(overhead, report->ids.tid, &cost, name);
}

/* The context of note_debt(). */
struct debts {
	double share;
	uint64_t paid_ns; /* when the last thread will be within that share */
};

static void note_debt(void *context, const struct thread_cost *cost)
{
	struct debts *debts = context;
	double due_ns = (double)(cost->trigger_ns - cost->trigger_before_ns) / debts->share;

	debts->paid_ns = MAX(debts->paid_ns, cost->since_ns + (uint64_t)due_ns);
}

void overhead_tick(struct overhead *overhead)
{
	volatile struct probe_state *state = programs_state(programs_of(overhead));
	struct debts debts = { .share = overhead->percent / 100 * AIM };

	if (!overhead->off_since_ns)
		return;
	cost_maps_list(programs_of(overhead), note_debt, &debts);
	if (clock_now_ns() < debts.paid_ns)
		return;
	/* A program that was running as the others were forgotten may have added one. */
	overhead->cut_calls += cost_maps_forget_calls(programs_of(overhead));
	set_suspended(overhead, false);
	overhead->earlier = overhead_untimed(overhead);
	overhead->off_since_ns = 0;
	overhead->on_since_ns = clock_now_ns();
	overhead->entered_before = state->calls.entered;
	state->costs.is_suspended = false;
}

struct untimed overhead_untimed(const struct overhead *overhead)
{
	uint64_t off_ns = overhead->off_since_ns ? clock_now_ns() - overhead->off_since_ns : 0;

	return (struct untimed){ overhead->earlier.ns + off_ns,
				 overhead->earlier.estimated_calls +
					 (uint64_t)(overhead->calls_per_ns * (double)off_ns) };
}

void overhead_log(const struct overhead *overhead, const char *name)
{
	struct untimed untimed = overhead_untimed(overhead);

	if (untimed.ns)
		log_warning(
			"the probes on %s were off for %s to stay within --overhead=%g, and the calls then are neither timed nor counted: %s at the rate before, or more if the probes had slowed it; raise the limit, or name a function that is called less often",
			name, text_duration(untimed.ns).text, overhead->percent,
			text_count(untimed.estimated_calls).text);
}
