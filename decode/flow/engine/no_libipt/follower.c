// SPDX-License-Identifier: BSD-2-Clause
/* A build without libipt refuses --engine=libipt, so its follower never starts. */
#include "decode/flow/engine/libipt_follower.h"

void libipt_follower_reset(struct libipt_follower *follower)
{
}

enum flow_reason libipt_follower_step(struct libipt_follower *follower, const struct walk *walk,
				      const struct instruction *instruction)
{
	return REASON_LIBIPT;
}

void libipt_follower_free(struct libipt_follower *follower)
{
}
