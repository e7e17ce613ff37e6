// SPDX-License-Identifier: BSD-2-Clause
/* A token bucket, and the choice of the functions to drop once it is empty. */
#include "loader/calls/budget.h"

#include <sys/param.h>

#include "common/clock.h"
#include "common/text.h"
#include "loader/calls/timed_probes.h"
#include "loader/probes/hit_cost.h"

#define SAVED_NS NS_PER_S /* the bucket holds the share of so much CPU time */
/* Targets that sleep still count as using this part of one CPU. */
#define NAMED_IDLE_PART 10
#define AUTO_IDLE_PART 50
#define MEMORY_NS NS_PER_S /* "recent" costs fade in about this time */
#define OVERDRAFT_NS (2 * NS_PER_MS) /* beyond this, the review comes at once */
#define LEAST_LENGTH_NS (100 * NS_PER_MS) /* a rate is judged over at least this time */
/*
 * Parts of the allowance. A hot function costs tens of milliseconds before the kernel has removed
 * its probes, so `auto` leaves a margin for the trials that it has begun and not paid for yet.
 */
#define NAMED_AIM 0.6 /* what is still used after named functions have been dropped */
#define AUTO_AIM 0.3 /* likewise for those of `auto` */
#define AUTO_LIMIT 0.4 /* beyond this, it drops some */
#define AUTO_PART 0.5 /* what it may use on average, with its trials */
#define BURST_COST_NS NS_PER_MS
#define BURST_FACTOR 5 /* a burst is too dense if its probes take so many times their share */
#define SHARED_HITS 4 /* more hits than this for each call are mostly those of other calls */
#define HOT_RETS_SHARE 0.004 /* of the time: from here on, probes on `ret`s are worth moving */

void budget_init(struct budget *budget, double share, bool has_names)
{
	*budget = (struct budget){ .share = share < 1 ? share : 0,
				   .idle_part = has_names ? NAMED_IDLE_PART : AUTO_IDLE_PART,
				   .reviewed_ns = clock_now_ns() };
	if (has_names)
		budget->balance_ns = budget->share * SAVED_NS;
}

void budget_free(struct budget *budget)
{
	cpu_clocks_clear(&budget->clocks);
}

void budget_watch(struct budget *budget, uint32_t pid)
{
	cpu_clocks_watch(&budget->clocks, pid);
}

/* A function that pays for the returns of others gets a second chance, with probes on its `ret`s.
 */
static void drop(const struct budget *budget, struct timed_function *function,
		 const struct probe_usage *usage, double length_ns)
{
	const double per_second = NS_PER_S / MAX(length_ns, 1);
	const bool is_shared = usage->hits > SHARED_HITS * (usage->calls + 1);
	const double rate = (is_shared ? usage->hits : usage->calls) * per_second;

	if (is_shared && function->has_sites && function->plan.rets.count) {
		function->shuns_sites = true;
		return;
	}
	function->calls_per_second = (uint64_t)(usage->calls * per_second) ?: 1;
	timed_function_give_up(
		function, memory_printf("too hot for --overhead=%g, at %s %s a second",
					budget->share * 100, text_count((uint64_t)rate ?: 1).text,
					is_shared ? "passes through its return sites" : "calls"));
}

static void add_step(struct probe_usage *usage, const struct call_message *message,
		     uint64_t cost_ns)
{
	usage->cost_ns += (double)cost_ns;
	usage->hits += cost_ns != 0;
	usage->calls += message->step == STEP_ENTRY;
}

/*
 * Drops a function of `auto`'s that is called in a tight loop, and returns whether it has. The
 * savings might pay for that, but the probes would distort the very calls that are of interest.
 */
static bool drop_if_dense(const struct budget *budget, struct timed_function *function,
			  const struct call_message *message, uint64_t cost_ns)
{
	struct burst *burst = &function->burst;
	double length_ns;

	if (burst->tid != message->head.ids.tid || burst->usage.cost_ns >= BURST_COST_NS)
		*burst = (struct burst){ message->head.time_ns, .tid = message->head.ids.tid };
	add_step(&burst->usage, message, cost_ns);
	length_ns = (double)(message->head.time_ns - burst->begin_ns);
	if (burst->usage.cost_ns < BURST_COST_NS ||
	    burst->usage.cost_ns < BURST_FACTOR * budget->share * length_ns)
		return false;
	drop(budget, function, &burst->usage, length_ns);
	return true;
}

bool budget_charge(struct budget *budget, struct timed_function *function,
		   const struct call_message *message)
{
	uint64_t cost_ns = (uint64_t)(message->cost_ns * HIT_COLD_FACTOR);

	if (function) {
		add_step(&function->usage, message, cost_ns);
		function->unreviewed_calls += message->step == STEP_ENTRY;
	}
	if (!budget->share)
		return false;
	budget_watch(budget, message->head.ids.pid);
	budget->spent_ns += cost_ns;
	if (function && function->is_chosen && !function->reason)
		return drop_if_dense(budget, function, message, cost_ns) ||
		       budget->spent_ns > OVERDRAFT_NS;
	return (double)budget->spent_ns > MAX(budget->balance_ns, 0) + OVERDRAFT_NS;
}

/* The share of the time that its probes have taken lately. */
static double rate_of(const struct timed_function *function)
{
	return function->reason ?
		       0 :
		       function->usage.cost_ns / MAX(function->length_ns, LEAST_LENGTH_NS);
}

/* A named function goes after all that `auto` chose. Those go by their cost for what they show. */
static int compare_dispensable(const void *left, const void *right)
{
	const struct timed_function *a = *(struct timed_function *const *)left;
	const struct timed_function *b = *(struct timed_function *const *)right;

	return COMPARE(b->is_chosen, a->is_chosen) ?:
		       COMPARE(rate_of(b) / (b->value + 1), rate_of(a) / (a->value + 1));
}

/* A few hits say little of a rate, least of all while a hot function keeps the target from work. */
static bool is_too_new(const struct timed_function *function)
{
	return function->length_ns < MEMORY_NS * 0.75 && function->usage.cost_ns < BURST_COST_NS;
}

/* A named function goes only once the savings are spent. */
static void drop_hottest(struct budget *budget, const struct timed_functions *functions)
{
	const double allowed = budget->allowed_ns / budget->length_ns;
	ARRAY(struct timed_function *) active = { 0 };
	double rate = 0;

	array_for_each(function, &functions->all)
		if (rate_of(*function) > 0) {
			array_push(&active, *function);
			rate += rate_of(*function);
		}
	if (rate > AUTO_LIMIT * allowed)
		array_sort(&active, compare_dispensable);
	else
		active.count = 0;
	array_for_each(item, &active) {
		struct timed_function *function = *item;
		const double aim = (function->is_chosen ? AUTO_AIM : NAMED_AIM) * allowed;

		/* All the functions that cost as little as this fit together. */
		if (rate <= aim || is_too_new(function) ||
		    rate_of(function) <= aim / (double)active.count ||
		    (!function->is_chosen && budget->balance_ns >= 0))
			continue;
		rate -= rate_of(function);
		drop(budget, function, &function->usage, function->length_ns);
	}
	array_free(&active);
}

/* Returns whether it has made any function cheaper, whose cost must then be measured anew. */
static bool cheapen_hot(struct timed_functions *functions)
{
	bool has_changed = false;

	array_for_each(item, &functions->all) {
		struct timed_function *function = *item;

		if (!function->has_rets || rate_of(function) < HOT_RETS_SHARE)
			continue;
		timed_probes_cheapen(functions, function);
		if (!function->has_rets) {
			function->usage = (struct probe_usage){ 0 };
			function->length_ns = 0;
			has_changed = true;
		}
	}
	return has_changed;
}

/* Adds an interval to the function's rate, or once its probes are gone to what it has missed. */
static void note_cpu_time(struct timed_function *function, double cpu_ns, double cost_ns,
			  double kept)
{
	const struct call_rate interval = { (double)function->unreviewed_calls, cpu_ns, cost_ns };

	if (function->is_removed) {
		function->unprobed_ns += MAX(cpu_ns - cost_ns, 0);
	} else if (interval.calls || function->rate.calls) {
		call_rate_fade(&function->rate, kept);
		call_rate_add(&function->rate, &interval);
	}
	function->unreviewed_calls = 0;
}

struct call_estimate budget_unprobed_calls(const struct timed_function *function)
{
	if (!function->calls_per_second)
		return (struct call_estimate){ 0 };
	return (struct call_estimate){ (uint64_t)call_rate_estimate(&function->rate,
								    function->unprobed_ns),
				       call_rate_is_low(&function->rate) };
}

static double most_trial_ns(const struct budget *budget)
{
	return AUTO_PART * budget->share * SAVED_NS;
}

void budget_review(struct budget *budget, struct timed_functions *functions)
{
	const uint64_t now_ns = clock_now_ns(), length_ns = now_ns - budget->reviewed_ns;
	const uint64_t used_ns = cpu_clocks_take(&budget->clocks);
	const uint64_t work_ns = used_ns - MIN(used_ns, budget->spent_ns);
	const double allowed_ns =
		budget->share * (double)MAX(work_ns, length_ns / budget->idle_part);
	const double kept = (double)MEMORY_NS / (double)(MEMORY_NS + length_ns);

	budget->balance_ns = MIN(budget->balance_ns + allowed_ns - (double)budget->spent_ns,
				 budget->share * SAVED_NS);
	budget->trial_ns = MIN(budget->trial_ns + AUTO_PART * allowed_ns - (double)budget->spent_ns,
			       most_trial_ns(budget));
	budget->allowed_ns += allowed_ns;
	budget->length_ns += (double)length_ns;
	budget->reviewed_ns = now_ns;
	array_for_each(function, &functions->all) {
		(*function)->length_ns += (double)length_ns;
		note_cpu_time(*function, (double)used_ns,
			      (double)budget->spent_ns / HIT_COLD_FACTOR, kept);
	}
	budget->spent_ns = 0;
	if (!cheapen_hot(functions) && budget->allowed_ns > 0)
		drop_hottest(budget, functions);
	budget->allowed_ns *= kept;
	budget->length_ns *= kept;
	array_for_each(function, &functions->all) {
		(*function)->usage.cost_ns *= kept;
		(*function)->usage.hits *= kept;
		(*function)->usage.calls *= kept;
		(*function)->length_ns *= kept;
	}
}

enum budget_room budget_room(const struct budget *budget)
{
	if (budget->trial_ns < 0)
		return ROOM_FOR_NONE;
	return budget->trial_ns < most_trial_ns(budget) ? ROOM_FOR_LONG : ROOM_FOR_ANY;
}
