// SPDX-License-Identifier: BSD-2-Clause
/*
 * Reads and writes single packets in libipt's place. quick_packet.h reads the frequent kinds, and
 * the others are here. The layouts are in Intel's manual, volume 3, "Packet Definitions".
 */
#include <sys/param.h>

#include "common/memory.h"
#include "common/pt/quick_packet.h"

#define ESCAPE 0x02 /* the first of an opcode's two bytes */
#define IP_BIT 0x80
#define OVERLONG_CYC_BYTES 10

struct pt_packet_decoder {
	const uint8_t *begin, *at, *end;
};

struct pt_encoder {
	uint8_t *begin, *at;
};

struct pt_packet_decoder *pt_pkt_alloc_decoder(const struct pt_config *config)
{
	const struct pt_packet_decoder decoder = { config->begin, config->begin, config->end };

	return memory_copy(&decoder, sizeof(decoder));
}

void pt_pkt_free_decoder(struct pt_packet_decoder *decoder)
{
	free(decoder);
}

int pt_pkt_sync_set(struct pt_packet_decoder *decoder, uint64_t offset)
{
	decoder->at = decoder->begin + offset;
	return 0;
}

/* The first byte has five bits of the count, and each further one seven, of 64 at most. */
static bool read_cycles(const uint8_t *at, struct pt_packet *packet)
{
	unsigned int size = 1, shift = 5;

	packet->payload.cyc.value = at[0] >> 3;
	for (bool goes_on = at[0] & 4; goes_on; goes_on = at[size++] & 1, shift += 7) {
		if (shift + 7 > 64)
			return false;
		packet->payload.cyc.value |= (uint64_t)(at[size] >> 1) << shift;
	}
	return quick_packet_is(packet, ppt_cyc, (uint8_t)size);
}

static bool read_ptwrite(const uint8_t *at, struct pt_packet *packet)
{
	uint8_t form = at[1] >> 5 & 3;
	uint64_t payload = quick_packet_word(at + 2);

	packet->payload.ptw = (struct pt_packet_ptw){ .payload = form ? payload : (uint32_t)payload,
						      .plc = form,
						      .ip = at[1] >> 7 };
	return form <= 1 && quick_packet_is(packet, ppt_ptw, form ? 10 : 6);
}

static bool read_rare(const uint8_t *at, struct pt_packet *packet)
{
	if ((at[0] & 3) == 3)
		return read_cycles(at, packet);
	if (at[0] != ESCAPE)
		return false;
	if ((at[1] & 0x1f) == 0x12)
		return read_ptwrite(at, packet);
	switch (at[1]) {
	case 0x22:
		return quick_packet_is(packet, ppt_pwre, 4);
	case 0x62:
	case 0x62 | IP_BIT:
		packet->payload.exstop.ip = at[1] >> 7;
		return quick_packet_is(packet, ppt_exstop, 2);
	case 0x83:
		return quick_packet_is(packet, ppt_stop, 2);
	case 0xa2:
		return quick_packet_is(packet, ppt_pwrx, 7);
	case 0xc2:
		return quick_packet_is(packet, ppt_mwait, 10);
	case 0xc3:
		return at[2] == 0x88 && quick_packet_is(packet, ppt_mnt, 11);
	case 0xf3:
		return quick_packet_is(packet, ppt_ovf, 2);
	default:
		return false;
	}
}

/* The size of a packet that is judged only once it is whole; else that of its opcode. */
static size_t size_to_judge(const uint8_t *at)
{
	if (at[0] != ESCAPE)
		return (at[0] & 3) == 3 ? OVERLONG_CYC_BYTES : 1;
	return at[1] == 0x82 ? PSB_SIZE : at[1] == 0xa3 ? 8 : at[1] == 0xc3 ? 3 : 2;
}

int pt_pkt_next(struct pt_packet_decoder *decoder, struct pt_packet *packet, size_t size)
{
	uint8_t head[QUICK_PACKET_BYTES] = { 0 };
	size_t left = (size_t)(decoder->end - decoder->at);

	memcpy(head, decoder->at, MIN(left, sizeof(head)));
	if (!quick_packet_read(head, packet) && !read_rare(head, packet))
		return size_to_judge(head) > left ? -pte_eos : -pte_bad_opc;
	if (packet->type == ppt_pad)
		packet->size = 1;
	if (packet->size > left)
		return -pte_eos;
	decoder->at += packet->size;
	return packet->size;
}

struct pt_encoder *pt_alloc_encoder(const struct pt_config *config)
{
	const struct pt_encoder encoder = { config->begin, config->begin };

	return memory_copy(&encoder, sizeof(encoder));
}

void pt_free_encoder(struct pt_encoder *encoder)
{
	free(encoder);
}

int pt_enc_sync_set(struct pt_encoder *encoder, uint64_t offset)
{
	encoder->at = encoder->begin + offset;
	return 0;
}

/* Writes the low `size` bytes of `value`, and returns that number. */
static int put(struct pt_encoder *encoder, uint64_t value, int size)
{
	memcpy(encoder->at, &value, (size_t)size);
	encoder->at += size;
	return size;
}

static int put_address(struct pt_encoder *encoder, uint8_t opcode, const struct pt_packet_ip *ip)
{
	static const uint8_t sizes[8] = { 0, 2, 4, 6, 6, 0, 8, 0 };

	put(encoder, opcode | ip->ipc << 5, 1);
	return 1 + put(encoder, ip->ip, sizes[ip->ipc & 7]);
}

/* A set bit above the outcomes marks where they begin. */
static uint64_t marked_outcomes(const struct pt_packet_tnt *tnt)
{
	return tnt->payload | 1ULL << tnt->bit_size;
}

int pt_enc_next(struct pt_encoder *encoder, const struct pt_packet *packet)
{
	const struct pt_packet_mode_exec *mode = &packet->payload.mode.bits.exec;

	switch (packet->type) {
	case ppt_psb:
		put(encoder, PSB_WORD, 8);
		return 8 + put(encoder, PSB_WORD, 8);
	case ppt_psbend:
		return put(encoder, ESCAPE | 0x23 << 8, 2);
	case ppt_ovf:
		return put(encoder, ESCAPE | 0xf3 << 8, 2);
	case ppt_tip_pgd:
		return put_address(encoder, 0x01, &packet->payload.ip);
	case ppt_tip:
		return put_address(encoder, 0x0d, &packet->payload.ip);
	case ppt_tip_pge:
		return put_address(encoder, 0x11, &packet->payload.ip);
	case ppt_fup:
		return put_address(encoder, 0x1d, &packet->payload.ip);
	case ppt_tnt_8:
		return put(encoder, marked_outcomes(&packet->payload.tnt) << 1, 1);
	case ppt_tnt_64:
		return put(encoder,
			   ESCAPE | 0xa3 << 8 | marked_outcomes(&packet->payload.tnt) << 16, 8);
	case ppt_tsc:
		return put(encoder, 0x19 | packet->payload.tsc.tsc << 8, 8);
	case ppt_mode:
		return put(encoder, 0x99 | mode->csl << 8 | mode->csd << 9, 2);
	default:
		return -pte_bad_opc;
	}
}
