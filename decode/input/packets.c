// SPDX-License-Identifier: BSD-2-Clause
#include "decode/input/packets.h"

#include <intel-pt.h>
#include <string.h>

#define PSB "\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82"
#define MAX_STATUS_PACKETS 256

size_t packets_find_psb(const uint8_t *bytes, size_t size, size_t from)
{
	const uint8_t *found =
		from < size ? memmem(bytes + from, size - from, PSB, PSB_BYTES) : NULL;

	return found ? (size_t)(found - bytes) : size;
}

uint64_t packets_psb_tsc(const uint8_t *bytes, size_t size, size_t offset)
{
	struct pt_config config = { .size = sizeof(config),
				    .begin = (uint8_t *)bytes + offset,
				    .end = (uint8_t *)bytes + size };
	struct pt_packet_decoder *decoder = offset < size ? pt_pkt_alloc_decoder(&config) : NULL;
	struct pt_packet packet;
	uint64_t tsc = 0;

	if (decoder && pt_pkt_sync_set(decoder, 0) >= 0)
		for (int i = 0; i < MAX_STATUS_PACKETS && !tsc; i++) {
			if (pt_pkt_next(decoder, &packet, sizeof(packet)) < 0 ||
			    packet.type == ppt_psbend)
				break;
			if (packet.type == ppt_tsc)
				tsc = packet.payload.tsc.tsc;
		}
	pt_pkt_free_decoder(decoder);
	return tsc;
}
