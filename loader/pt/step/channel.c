// SPDX-License-Identifier: BSD-2-Clause
#include "loader/pt/step/channel.h"

#include <errno.h>
#include <sys/socket.h>

bool step_channel_send(int channel, const struct step_message *message, const void *payload,
		       size_t size)
{
	struct iovec parts[] = { { (void *)message, sizeof(*message) }, { (void *)payload, size } };
	struct msghdr header = { .msg_iov = parts, .msg_iovlen = 2 };

	while (sendmsg(channel, &header, MSG_NOSIGNAL) < 0) {
		if (errno != EINTR)
			return false;
	}
	return true;
}
