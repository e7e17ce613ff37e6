// SPDX-License-Identifier: BSD-2-Clause
/* BPF keeps each thread's account; see charge_trigger() in bpf/probes.bpf.h. */
#include "loader/probes/overhead.h"

#include <sys/param.h>

#include "common/call_estimate.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/text.h"
#include "loader/bpf/cost_maps.h"
#include "loader/probes/hit_cost.h"

#define SETTLING_NS (100 * NS_PER_MS) /* until the probes that have been replaced are gone */

static struct programs *programs_of(const struct overhead *overhead)
{
	return overhead->placement->uprobes.programs;
}

static bool has_limit(const struct overhead *overhead)
{
	return overhead->percent && overhead->percent < 100;
}

/* The part of a thread's elapsed time, which includes the probes' own, that BPF lets them take. */
static double thread_share(const struct overhead *overhead)
{
	if (!has_limit(overhead))
		return OVERHEAD_WARNING_PERCENT / 100.0;
	return overhead->percent / (100 + overhead->percent) / HIT_COLD_FACTOR;
}

/* Has BPF report when the savings may be spent. Little would have it do so at each hit. */
static void await_overdraft(const struct overhead *overhead)
{
	programs_state(programs_of(overhead))->costs.report_at_ns =
		overhead->reviewed.cost_ns +
		MAX(cost_account_room_ns(&overhead->account), NS_PER_MS);
}

void overhead_init(struct overhead *overhead, struct placement *placement, double percent)
{
	volatile struct probe_costs *costs = &programs_state(placement->uprobes.programs)->costs;

	*overhead = (struct overhead){ .placement = placement, .percent = percent };
	overhead->on_since_ns = overhead->reviewed.time_ns = clock_now_ns();
	cost_account_init(&overhead->account, percent / 100);
	costs->share = (uint64_t)(thread_share(overhead) * WHOLE_SHARE);
	costs->report_interval_ns = SETTLING_NS;
	if (has_limit(overhead))
		await_overdraft(overhead);
}

void overhead_clear(struct overhead *overhead)
{
	cpu_clocks_clear(&overhead->clocks);
}

/*
 * The kernel takes a perf event's program away at once, and then its breakpoint when the events
 * before it are gone. No program counts the hits between, so they are charged at the burst's pace.
 */
static uint64_t uncounted_cost_ns(struct overhead *overhead, const struct cost_interval *interval)
{
	const struct call_rate *rate = &overhead->account.rate;
	uint64_t until_ns = detacher_busy_until_ns(&overhead->placement->uprobes.detacher);

	if (interval->is_probed || uprobe_links_can_batch(programs_of(overhead)) ||
	    until_ns <= overhead->reviewed.time_ns)
		return 0;
	return (uint64_t)((double)interval->cpu_ns * rate->cost_ns /
			  (rate->cost_ns + call_rate_own_ns(rate)) *
			  MIN((double)(until_ns - overhead->reviewed.time_ns) /
				      (double)interval->length_ns,
			      1));
}

/* Tells the account what has happened since the last review. */
static void review(struct overhead *overhead)
{
	volatile struct probe_state *state = programs_state(programs_of(overhead));
	struct cost_interval interval = { .cpu_ns = cpu_clocks_take(&overhead->clocks),
					  .is_probed = !overhead->off_since_ns };
	typeof(overhead->reviewed) now = { clock_now_ns(), state->costs.spent_ns, 0 };

	for (size_t i = 0; i < MAX_TRIGGERS; i++)
		now.calls += state->triggers[i].entered;
	interval.length_ns = now.time_ns - overhead->reviewed.time_ns;
	interval.calls = now.calls - overhead->reviewed.calls;
	interval.cost_ns = MAX(now.cost_ns - overhead->reviewed.cost_ns,
			       uncounted_cost_ns(overhead, &interval));
	cost_account_add(&overhead->account, &interval);
	overhead->reviewed = now;
	await_overdraft(overhead);
}

void overhead_add_process(struct overhead *overhead, uint32_t pid)
{
	if (has_limit(overhead))
		cpu_clocks_watch(&overhead->clocks, pid);
}

void overhead_end_process(struct overhead *overhead, uint32_t pid, uint64_t exit_ns)
{
	cpu_clocks_end(&overhead->clocks, pid, exit_ns);
	if (has_limit(overhead) && !overhead->clocks.table)
		review(overhead);
}

static void set_suspended(struct overhead *overhead, bool is_suspended)
{
	uprobes_suspend_owner(OWNER_SCHEDULER, is_suspended);
	uprobes_suspend(&overhead->placement->uprobes, is_suspended);
	breakpoints_suspend(&overhead->placement->breakpoints, is_suspended);
}

/* A call that stayed open would be taken for a later one in its slot, whose start went unseen. */
static void suspend(struct overhead *overhead)
{
	struct placement *placement = overhead->placement;

	exits_make_cheaper(&placement->exits, &placement->uprobes);
	review(overhead);
	programs_state(programs_of(overhead))->costs.is_suspended = true;
	overhead->off_since_ns = clock_now_ns();
	set_suspended(overhead, true);
	overhead->cut_calls += cost_maps_forget_calls(programs_of(overhead));
	cost_account_end_burst(&overhead->account);
}

static void resume(struct overhead *overhead)
{
	const unsigned long long paid_ns = overhead->reviewed.cost_ns;

	/* A program that was running as the others were forgotten may have added one. */
	overhead->cut_calls += cost_maps_forget_calls(programs_of(overhead));
	set_suspended(overhead, false);
	review(overhead);
	overhead->on_since_ns = clock_now_ns();
	overhead->earlier_off_ns += overhead->on_since_ns - overhead->off_since_ns;
	overhead->off_since_ns = 0;
	programs_state(programs_of(overhead))->costs.is_suspended = false;
	log_debug("the probes are back, after hits that took %llu ns in all", paid_ns);
}

static void warn(struct overhead *overhead, uint32_t tid, const struct thread_cost *cost,
		 const char *name)
{
	const char *remedy = overhead->placement->convention->cost_remedy;
	uint64_t spent_ns = cost->trigger_ns - cost->trigger_before_ns;
	uint64_t hits = cost->trigger_hits - cost->hits_before;
	double share = (double)spent_ns / (double)MAX(cost->last_ns - cost->since_ns, spent_ns);

	overhead->has_warned = true;
	log_notice(
		"the probes on %s take %.0f%% of thread %u's time, at %s a hit; %s%sname a function that is called less often, or set a limit with --overhead",
		name, 100 * share, tid, text_duration(spent_ns / MAX(hits, 1)).text, remedy ?: "",
		remedy ? ", " : "");
}

void overhead_take_report(struct overhead *overhead, const struct message *report, const char *name)
{
	volatile struct probe_costs *costs = &programs_state(programs_of(overhead))->costs;
	struct placement *placement = overhead->placement;
	struct thread_cost cost;
	bool is_threads;

	if (overhead->off_since_ns ||
	    report->time_ns < MAX(overhead->on_since_ns, costs->ignored_ns))
		return;
	is_threads = !cost_maps_read(programs_of(overhead), report->ids.tid, &cost) &&
		     cost.since_ns < report->time_ns && cost.reported_ns >= report->time_ns;
	if (has_limit(overhead)) {
		review(overhead);
		if (is_threads || cost_account_is_overdrawn(&overhead->account))
			suspend(overhead);
	} else if (exits_make_cheaper(&placement->exits, &placement->uprobes)) {
		costs->ignored_ns = clock_now_ns() + SETTLING_NS;
	} else if (!overhead->percent && !overhead->has_warned && is_threads) {
		warn(overhead, report->ids.tid, &cost, name);
	}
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
	struct debts debts = { .share = thread_share(overhead) };

	if (!has_limit(overhead))
		return;
	review(overhead);
	/* BPF's report may have been lost. */
	if (!overhead->off_since_ns && cost_account_is_overdrawn(&overhead->account))
		suspend(overhead);
	if (!overhead->off_since_ns || !cost_account_has_saved(&overhead->account))
		return;
	cost_maps_list(programs_of(overhead), note_debt, &debts);
	if (clock_now_ns() >= debts.paid_ns)
		resume(overhead);
}

struct untimed overhead_untimed(const struct overhead *overhead)
{
	uint64_t off_ns = overhead->off_since_ns ? clock_now_ns() - overhead->off_since_ns : 0;

	return (struct untimed){ overhead->earlier_off_ns + off_ns,
				 cost_account_estimate(&overhead->account) };
}

void overhead_log(const struct overhead *overhead, const char *name)
{
	struct untimed untimed = overhead_untimed(overhead);

	if (untimed.ns)
		log_warning(
			"the probes on %s were off for %s to stay within --overhead=%g, and missed an estimated %s calls%s; raise the limit, or name a function that is called less often",
			name, text_duration(untimed.ns).text, overhead->percent,
			text_count(untimed.calls.count).text, call_estimate_caveat(&untimed.calls));
}
