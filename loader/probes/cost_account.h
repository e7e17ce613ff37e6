/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The arithmetic of --overhead for the trigger's probes: a token bucket that the targets' own CPU
 * time fills and the hits drain, and the estimate of the calls while the probes are off. It reads
 * no clock.
 */
#pragma once

#include <stdint.h>

#include "include/recording.h"
#include "loader/probes/call_rate.h"

struct cost_account {
	double share;
	double balance_ns; /* negative while the probes have cost too much */
	struct call_rate latest, before; /* of the present burst: its last two parts */
	uint64_t latest_ns; /* the length of the last */
	bool is_long; /* it has had more, in which the probes were affordable */
	struct call_rate rate; /* of the latest bursts */
	bool is_rate_diluted; /* the last of those may hold other work than the pauses */
	double unprobed_ns; /* the CPU time without probes that `calls` does not cover yet */
	double calls, low_calls; /* estimated; the second are those by a rate that is too low */
};

/* What has happened since the account was last told. */
struct cost_interval {
	uint64_t length_ns, cpu_ns, cost_ns, calls;
	bool is_probed;
};

/* It begins with the savings for one burst, COST_ALLOWANCE_NS. */
void cost_account_init(struct cost_account *account, double share);

void cost_account_add(struct cost_account *account, const struct cost_interval *interval);

/* Call it as the probes go. */
void cost_account_end_burst(struct cost_account *account);

static inline bool cost_account_is_overdrawn(const struct cost_account *account)
{
	return account->balance_ns < 0;
}

/* Whether the savings pay for another burst. */
bool cost_account_has_saved(const struct cost_account *account);

/* How much further cost, as BPF counts it, may overdraw the account. */
uint64_t cost_account_room_ns(const struct cost_account *account);

/* Of all pauses so far. */
struct call_estimate cost_account_estimate(const struct cost_account *account);
