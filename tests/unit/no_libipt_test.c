// SPDX-License-Identifier: BSD-2-Clause
/* What stands in for libipt on arm64 must read and write packets as libipt does. */
#include <intel-pt.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

/* After those. */
#include <cmocka.h>

#include "common/pt/packet_text.h"

#define pt_pkt_alloc_decoder own_alloc_decoder
#define pt_pkt_free_decoder own_free_decoder
#define pt_pkt_sync_set own_sync_set
#define pt_pkt_next own_next
#define pt_alloc_encoder own_alloc_encoder
#define pt_free_encoder own_free_encoder
#define pt_enc_sync_set own_enc_sync_set
#define pt_enc_next own_enc_next
#pragma GCC diagnostic ignored "-Wmissing-prototypes"
#include "common/pt/no_libipt/packets.c" // NOLINT(bugprone-suspicious-include)
#undef pt_pkt_alloc_decoder
#undef pt_pkt_free_decoder
#undef pt_pkt_sync_set
#undef pt_pkt_next
#undef pt_alloc_encoder
#undef pt_free_encoder
#undef pt_enc_sync_set
#undef pt_enc_next

static uint64_t next_random(void)
{
	static uint64_t state = 1;

	state ^= state << 13;
	state ^= state >> 7;
	return state ^= state << 17;
}

/* All that iptbpf takes from a result. */
static void describe(char *text, size_t size, int status, const struct pt_packet *packet)
{
	FILE *out = fmemopen(text, size, "w");

	if (status < 0 || packet->type > ppt_ptw) {
		fputs(status == -pte_eos ? "cut" : "bad", out);
	} else {
		packet_print(out, &(struct packet){ .ipt = *packet });
		fprintf(out, ", %d bytes, %#lx", packet->size,
			packet->type == ppt_vmcs   ? packet->payload.vmcs.base :
			packet->type == ppt_exstop ? packet->payload.exstop.ip :
			packet->type == ppt_ptw	   ? packet->payload.ptw.ip :
						     0);
	}
	fclose(out);
}

static void compare_reading(uint8_t *bytes, size_t size)
{
	const struct pt_config config = { .size = sizeof(config),
					  .begin = bytes,
					  .end = bytes + size };
	struct pt_packet_decoder *real = pt_pkt_alloc_decoder(&config);
	struct pt_packet_decoder *own = own_alloc_decoder(&config);
	char expected[128], actual[128];
	struct pt_packet packet;

	pt_pkt_sync_set(real, 0);
	describe(expected, sizeof(expected), pt_pkt_next(real, &packet, sizeof(packet)), &packet);
	describe(actual, sizeof(actual), own_next(own, &packet, sizeof(packet)), &packet);
	if (strcmp(actual, expected) != 0)
		fail_msg("%zu bytes from %#lx: '%s', not '%s'", size, quick_packet_word(bytes),
			 actual, expected);
	pt_pkt_free_decoder(real);
	own_free_decoder(own);
}

static void reads_every_opcode_whole_and_cut(void **state)
{
	for (unsigned int opcode = 0; opcode < 0x10000; opcode++) {
		/* A TMA that has reserved bits set is packet_reader.c's, and never gets here. */
		for (int round = 0; round < ((opcode & 0xff) == ESCAPE ? 40 : 1); round++) {
			uint64_t words[2] = { next_random(), next_random() };

			if (round == 1)
				words[0] = words[1] = PSB_WORD;
			else if (round == 2)
				words[0] = 0x88 << 16;
			else if (round == 3)
				words[0] = words[1] = ~0ULL;
			if (opcode == (ESCAPE | 0x73 << 8))
				words[0] &= 0x0001ff00ffffffff;
			words[0] = words[0] >> 16 << 16 | opcode;
			compare_reading((uint8_t *)words, sizeof(words));
			compare_reading((uint8_t *)words, 1 + next_random() % (sizeof(words) - 1));
		}
	}
}

static void compare_writing(struct pt_packet packet)
{
	uint8_t expected[PSB_SIZE] = { 0 }, actual[PSB_SIZE] = { 0 };
	struct pt_encoder *real = pt_alloc_encoder(&(struct pt_config){
		.size = sizeof(struct pt_config), .begin = expected, .end = expected + PSB_SIZE });
	struct pt_encoder *own = own_alloc_encoder(&(struct pt_config){ .begin = actual });
	int size = pt_enc_next(real, &packet);

	assert_in_range(size, 1, PSB_SIZE);
	assert_int_equal(own_enc_next(own, &packet), size);
	assert_memory_equal(actual, expected, PSB_SIZE);
	pt_free_encoder(real);
	own_free_encoder(own);
}

static void writes_each_kind(void **state)
{
	static const enum pt_packet_type types[] = { ppt_psb,	  ppt_psbend,  ppt_ovf, ppt_tip,
						     ppt_tip_pge, ppt_tip_pgd, ppt_fup };
	static const enum pt_ip_compression forms[] = { 0, 1, 2, 3, 4, 6 };

	for (size_t i = 0; i < ARRAY_SIZE(types) * ARRAY_SIZE(forms); i++)
		compare_writing((struct pt_packet){
			.type = types[i / ARRAY_SIZE(forms)],
			.payload.ip = { forms[i % ARRAY_SIZE(forms)], next_random() } });
	for (uint8_t count = 1; count < 48; count++)
		compare_writing((struct pt_packet){
			.type = count <= 6 ? ppt_tnt_8 : ppt_tnt_64,
			.payload.tnt = { count, next_random() >> (64 - count) } });
	for (unsigned int bits = 0; bits < 3; bits++)
		compare_writing((struct pt_packet){
			.type = ppt_mode, .payload.mode.bits.exec = { bits & 1, bits >> 1 } });
	compare_writing((struct pt_packet){ .type = ppt_tsc, .payload.tsc.tsc = next_random() });
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(reads_every_opcode_whole_and_cut),
		cmocka_unit_test(writes_each_kind),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
