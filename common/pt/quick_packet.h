/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Reads the packets that every trace is full of, several times as fast as libipt. It leaves all
 * others, and all malformed ones, to packet_read(). The layouts are in Intel's manual, volume 3,
 * "Packet Definitions".
 */
#pragma once

#include <string.h>

#include "common/pt/packet_reader.h"

/* So many bytes must be readable at a packet, however short it is. */
#define QUICK_PACKET_BYTES PSB_SIZE

static inline uint64_t quick_packet_word(const uint8_t *at)
{
	uint64_t word;

	memcpy(&word, at, sizeof(word));
	return word;
}

static inline bool quick_packet_is(struct pt_packet *packet, enum pt_packet_type type, uint8_t size)
{
	packet->type = type;
	packet->size = size;
	return true;
}

/* The highest set bit of a TNT's payload only marks where its outcomes begin. */
static inline bool quick_packet_tnt(struct pt_packet *packet, uint64_t payload)
{
	uint8_t count = (uint8_t)(63 - __builtin_clzll(payload | 1));

	packet->payload.tnt = (struct pt_packet_tnt){ count, payload ^ 1ULL << count };
	return count;
}

/* The top three bits of the first byte tell how the address is compressed. */
static inline bool quick_packet_ip(const uint8_t *at, struct pt_packet *packet,
				   enum pt_packet_type type)
{
	static const uint8_t sizes[8] = { 1, 3, 5, 7, 7, 0, 9, 0 };
	static const uint64_t masks[8] = {
		0, 0xffff, 0xffffffff, ~0ULL >> 16, ~0ULL >> 16, 0, ~0ULL
	};
	unsigned int form = at[0] >> 5;

	packet->payload.ip = (struct pt_packet_ip){ form, quick_packet_word(at + 1) & masks[form] };
	return quick_packet_is(packet, type, sizes[form]) && sizes[form];
}

static inline bool quick_packet_mode(uint8_t payload, struct pt_packet *packet)
{
	struct pt_packet_mode *mode = &packet->payload.mode;
	bool low = payload & 1, high = payload & 2;

	mode->leaf = payload & 0xe0;
	if (mode->leaf == pt_mol_exec)
		mode->bits.exec = (struct pt_packet_mode_exec){ .csl = low, .csd = high };
	else
		mode->bits.tsx = (struct pt_packet_mode_tsx){ .intx = low, .abrt = high };
	return payload < 0x40 && quick_packet_is(packet, ppt_mode, 2);
}

/* The packets whose first byte is 0x02. */
static inline bool quick_packet_extended(const uint8_t *at, struct pt_packet *packet)
{
	uint64_t payload = quick_packet_word(at) >> 16;

	switch (at[1]) {
	case 0x03:
		packet->payload.cbr.ratio = at[2];
		return quick_packet_is(packet, ppt_cbr, 4);
	case 0x23:
		return quick_packet_is(packet, ppt_psbend, 2);
	case 0x43:
		packet->payload.pip =
			(struct pt_packet_pip){ .cr3 = payload >> 1 << 5, .nr = payload & 1 };
		return quick_packet_is(packet, ppt_pip, 8);
	case 0x73:
		packet->payload.tma =
			(struct pt_packet_tma){ (uint16_t)payload, (uint16_t)(payload >> 24) };
		return !at[4] && at[6] <= 1 && quick_packet_is(packet, ppt_tma, 7);
	case 0x82:
		return quick_packet_word(at) == PSB_WORD && quick_packet_word(at + 8) == PSB_WORD &&
		       quick_packet_is(packet, ppt_psb, PSB_SIZE);
	case 0xa3:
		return quick_packet_tnt(packet, payload) && quick_packet_is(packet, ppt_tnt_64, 8);
	case 0xc8:
		packet->payload.vmcs.base = payload << 24 >> 12;
		return quick_packet_is(packet, ppt_vmcs, 7);
	default:
		return false;
	}
}

/*
 * Returns whether it could read the packet, which must not lie in a PEBS block. Up to eight PADs in
 * a row are read as one. The caller checks that the packet ends within its trace.
 */
static inline __attribute__((always_inline)) bool quick_packet_read(const uint8_t *at,
								    struct pt_packet *packet)
{
	uint64_t word = quick_packet_word(at);

	switch (at[0] & 0x1f) {
	case 0x01:
		return quick_packet_ip(at, packet, ppt_tip_pgd);
	case 0x0d:
		return quick_packet_ip(at, packet, ppt_tip);
	case 0x11:
		return quick_packet_ip(at, packet, ppt_tip_pge);
	case 0x1d:
		return quick_packet_ip(at, packet, ppt_fup);
	default:
		break;
	}
	switch (at[0]) {
	case 0x00:
		return quick_packet_is(packet, ppt_pad, word ? __builtin_ctzll(word) / 8 : 8);
	case 0x02:
		return quick_packet_extended(at, packet);
	case 0x19:
		packet->payload.tsc.tsc = word >> 8;
		return quick_packet_is(packet, ppt_tsc, 8);
	case 0x59:
		packet->payload.mtc.ctc = at[1];
		return quick_packet_is(packet, ppt_mtc, 2);
	case 0x99:
		return quick_packet_mode(at[1], packet);
	default:
		return !(at[0] & 1) && quick_packet_tnt(packet, at[0] >> 1) &&
		       quick_packet_is(packet, ppt_tnt_8, 1);
	}
}
