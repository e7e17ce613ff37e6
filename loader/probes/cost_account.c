// SPDX-License-Identifier: BSD-2-Clause
/* A burst is paid for before it begins. What it overdraws until its probes are gone comes next. */
#include "loader/probes/cost_account.h"

#include "common/clock.h"
#include "include/probes.h"
#include "loader/probes/hit_cost.h"

#define AIM 0.8 /* of the share, in pauses, since HIT_COLD_FACTOR is only an average */
#define SAVED_NS NS_PER_S /* the bucket holds the share of so much CPU time */
#define IDLE_PART 10 /* targets that sleep still count as using this part of one CPU */
#define RATE_PART_NS (100 * NS_PER_MS)
#define EARLIER_BURSTS 0.75 /* their weight; one burst is too short for the CPU clocks */

void cost_account_init(struct cost_account *account, double share)
{
	*account = (struct cost_account){ .share = share, .balance_ns = COST_ALLOWANCE_NS };
}

static void add_probed(struct cost_account *account, const struct cost_interval *interval)
{
	/* Before the first call, an interval is no part of the burst that may follow. */
	if (!interval->calls && !account->latest.calls && !account->before.calls)
		return;
	if (account->latest_ns >= RATE_PART_NS) {
		account->is_long |= account->before.cpu_ns > 0;
		account->before = account->latest;
		account->latest = (struct call_rate){ 0 };
		account->latest_ns = 0;
	}
	account->latest_ns += interval->length_ns;
	call_rate_add(&account->latest,
		      &(struct call_rate){ (double)interval->calls, (double)interval->cpu_ns,
					   (double)interval->cost_ns });
}

void cost_account_add(struct cost_account *account, const struct cost_interval *interval)
{
	const double cpu_ns = (double)interval->cpu_ns, cost_ns = (double)interval->cost_ns;
	const double share = account->share * (interval->is_probed ? 1 : AIM);
	const double own_ns =
		MAX(cpu_ns - HIT_COLD_FACTOR * cost_ns, (double)interval->length_ns / IDLE_PART);

	account->balance_ns = MIN(account->balance_ns + share * own_ns - HIT_COLD_FACTOR * cost_ns,
				  MAX(account->share * SAVED_NS, COST_ALLOWANCE_NS));
	if (interval->is_probed)
		add_probed(account, interval);
	else
		account->unprobed_ns += MAX(cpu_ns - cost_ns, 0);
}

static void settle(struct cost_account *account)
{
	double calls = call_rate_estimate(&account->rate, account->unprobed_ns);

	account->calls += calls;
	account->low_calls += call_rate_is_low(&account->rate) ? calls : 0;
	account->unprobed_ns = 0;
}

/*
 * A pause gets the rate of the bursts up to the one after it. The first burst may have begun at any
 * time in its interval, after other work, and so serves only until there is a second.
 */
void cost_account_end_burst(struct cost_account *account)
{
	const bool is_first = !account->rate.cost_ns;

	call_rate_fade(&account->rate, account->is_rate_diluted ? 0 : EARLIER_BURSTS);
	call_rate_add(&account->rate, &account->before);
	call_rate_add(&account->rate, &account->latest);
	settle(account);
	account->is_rate_diluted = is_first || account->is_long;
	account->before = account->latest = (struct call_rate){ 0 };
	account->latest_ns = 0;
	account->is_long = false;
}

bool cost_account_has_saved(const struct cost_account *account)
{
	return account->balance_ns >= COST_ALLOWANCE_NS;
}

uint64_t cost_account_room_ns(const struct cost_account *account)
{
	return (uint64_t)(MAX(account->balance_ns, 0) / HIT_COLD_FACTOR);
}

struct call_estimate cost_account_estimate(const struct cost_account *account)
{
	struct cost_account settled = *account;

	settle(&settled);
	return (struct call_estimate){ (uint64_t)settled.calls,
				       settled.low_calls > settled.calls / 2 };
}
