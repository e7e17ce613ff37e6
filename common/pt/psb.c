// SPDX-License-Identifier: BSD-2-Clause
/* Finds PSBs by their bytes, without decoding the packets between them, and reads headers. */
#include "common/pt/psb.h"

#include <string.h>
#include <sys/param.h>

#include "common/pt/quick_packet.h"

#define PSB "\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82"
#define MAX_STATUS_PACKETS 256 /* bounds the search if damage has taken the PSBEND */

/* Wherever a PSB begins, it holds the four bytes at one of every so many offsets. */
#define PROBE_BYTES_APART (PSB_SIZE - sizeof(uint32_t) + 1)

static size_t find_pattern(const uint8_t *bytes, size_t from, size_t end)
{
	for (size_t at = from; at + sizeof(uint32_t) <= end; at += PROBE_BYTES_APART) {
		uint32_t probe;

		memcpy(&probe, bytes + at, sizeof(probe));
		if (__builtin_expect((probe | 0x80808080) != 0x82828282, 1))
			continue;
		for (size_t begin = at - MIN(at - from, PROBE_BYTES_APART - 1); begin <= at;
		     begin++)
			if (begin + PSB_SIZE <= end && !memcmp(bytes + begin, PSB, PSB_SIZE))
				return begin;
	}
	return end;
}

size_t psb_find(const uint8_t *bytes, size_t from, size_t end)
{
	size_t offset = from < end ? find_pattern(bytes, from, end) : end;

	/*
	 * The payload of the packet before may end in 02 82 too, which makes the pattern longer.
	 * The PSB is then its last 16 bytes.
	 */
	while (offset + PSB_SIZE + 2 <= end && !memcmp(bytes + offset + PSB_SIZE, PSB, 2))
		offset += 2;
	return offset;
}

/* Returns as packet_read() does, but passes over PADs, which most of a header's packets are. */
static int read_status(struct packet_reader *reader, struct packet *packet)
{
	while (!reader->item_bytes && reader->offset + QUICK_PACKET_BYTES <= reader->size &&
	       quick_packet_read(reader->bytes + reader->offset, &packet->ipt)) {
		reader->offset += packet->ipt.size;
		if (packet->ipt.type != ppt_pad)
			return 0;
	}
	while (reader->offset < reader->size && !reader->bytes[reader->offset])
		reader->offset++;
	return packet_read(reader, packet);
}

struct psb_header psb_read_header(const uint8_t *bytes, size_t offset, size_t end)
{
	struct psb_header header = { 0 };
	struct packet_reader reader = { .bytes = bytes, .size = end, .offset = offset + PSB_SIZE };
	struct packet read;
	const struct pt_packet *packet = &read.ipt;

	/* The order of the packets is not fixed: real CPUs write the FUP before the TSC. */
	for (int i = 0; i < MAX_STATUS_PACKETS; i++) {
		header.is_cut = read_status(&reader, &read);
		if (header.is_cut || packet->type == ppt_psbend || packet->type == ppt_ovf ||
		    packet->type == ppt_psb)
			break;
		if (packet->type == ppt_tsc && !header.tsc)
			header.tsc = packet->payload.tsc.tsc;
		if (packet->type == ppt_pip)
			header.in_guest = packet->payload.pip.nr;
		if (packet->type == ppt_fup && !header.running) {
			header.address = packet_address(0, &packet->payload.ip);
			header.running = packet->payload.ip.ipc != pt_ipc_suppressed;
		}
	}
	packet_reader_free(&reader);
	return header;
}
