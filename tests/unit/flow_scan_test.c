// SPDX-License-Identifier: BSD-2-Clause
/* The quick ways to read packets must give what libipt and a plain search do, on any bytes. */
#include <setjmp.h>
#include <stdarg.h>

#include "common/pt/quick_packet.h"
#include "decode/flow/scan/outcomes.h"
#include "decode/flow/scan/short_tnts.h"
#include "decode/model/timebase.h"

#include <cmocka.h>

#define ROUNDS 200000

static uint64_t random_word(void)
{
	static uint64_t state = 1;

	state = state * 6364136223846793005 + 1442695040888963407;
	return state ^ state >> 29;
}

static void assert_same_payload(const struct pt_packet *ours, const struct pt_packet *theirs)
{
#define assert_same(field) assert_int_equal(ours->payload.field, theirs->payload.field)
	switch (ours->type) {
	case ppt_tnt_8:
	case ppt_tnt_64:
		assert_same(tnt.bit_size);
		assert_same(tnt.payload);
		break;
	case ppt_mode:
		assert_same(mode.leaf);
		assert_same(mode.bits.exec.csl);
		assert_same(mode.bits.exec.csd);
		break;
	case ppt_pip:
		assert_same(pip.cr3);
		assert_same(pip.nr);
		break;
	case ppt_tma:
		assert_same(tma.ctc);
		assert_same(tma.fc);
		break;
	case ppt_cbr:
	case ppt_mtc:
		assert_same(cbr.ratio);
		break;
	case ppt_tsc:
	case ppt_vmcs:
		assert_same(tsc.tsc);
		break;
	case ppt_psb:
	case ppt_psbend:
	case ppt_pad:
		break;
	default:
		assert_same(ip.ipc);
		assert_same(ip.ip);
	}
}

static void quick_packets_are_those_of_libipt(void **state)
{
	uint64_t types = 0;

	for (uint32_t round = 0; round < 4 << 16; round++) {
		uint64_t words[2] = { random_word(), random_word() };
		struct packet_reader reader = { .bytes = (uint8_t *)words, .size = sizeof(words) };
		struct pt_packet ours;
		struct packet theirs;

		if (round >> 16 == 1)
			words[0] &= 0xff01ff00ffffffff; /* what a TMA reserves */
		if (round >> 16 == 2)
			words[0] = words[1] = PSB_WORD;
		words[0] = words[0] >> 16 << 16 | (uint16_t)round;
		if (!quick_packet_read(reader.bytes, &ours))
			continue;
		assert_int_equal(packet_read(&reader, &theirs), 0);
		assert_int_equal(ours.type, theirs.ipt.type);
		if (ours.type != ppt_pad)
			assert_int_equal(ours.size, theirs.ipt.size);
		assert_same_payload(&ours, &theirs.ipt);
		packet_reader_free(&reader);
		types |= 1ULL << ours.type;
	}
	assert_int_equal(__builtin_popcountll(types), 16);
}

/* Mostly short TNTs of every length, with some PADs, escapes and odd bytes. */
static uint64_t random_tnts(void)
{
	uint64_t word = 0;

	for (int i = 0; i < 8; i++) {
		uint64_t roll = random_word() >> 20;

		word = word << 8 |
		       ((uint8_t)roll >> (roll >> 8) % 8 & (roll >> 16 & 7 ? 0xfe : 0xff));
	}
	return word;
}

static void a_word_of_tnts_gives_each_outcome_in_order(void **state)
{
	struct outcomes outcomes = { 0 };

	for (int round = 0; round < ROUNDS; round++) {
		uint64_t word = random_tnts(), bits = 0;
		unsigned int count = 0, total = 0, in_last = 0;
		struct pt_packet tnt;

		for (uint8_t byte; count < 8 && !((byte = word >> 8 * count) & 1) && byte != 2;
		     count++) {
			if (!quick_packet_tnt(&tnt, byte >> 1))
				continue;
			in_last = tnt.payload.tnt.bit_size;
			bits = bits << in_last | tnt.payload.tnt.payload;
			total += in_last;
		}

		uint64_t packets = short_tnts_first(word, count), mask = short_tnts_mask(packets);
		uint32_t first = (uint32_t)outcomes.count;

		assert_int_equal(short_tnts_count(word), count);
		assert_int_equal(__builtin_popcountll(mask), total);
		assert_int_equal(short_tnts_gather(packets, mask), bits);
		if (short_tnts_have_pext())
			assert_int_equal(short_tnts_gather_by_pext(packets, mask), bits);
		outcomes_reserve(&outcomes, total);
		outcomes_add(&outcomes, bits, total);
		if (!total)
			continue;
		assert_int_equal(short_tnts_in_last(mask), in_last);
		assert_int_equal(outcomes_from(outcomes.bytes.items, first) >> (64 - total), bits);
		assert_int_equal(outcomes_is_taken(&outcomes, first + total - 1), bits & 1);
	}
	array_free(&outcomes.bytes);
}

static void a_psb_is_found_wherever_it_begins(void **state)
{
	const uint64_t psb[] = { PSB_WORD, PSB_WORD };

	for (size_t at = 0; at < 40; at++) {
		uint8_t bytes[80] = { 0 };

		memcpy(bytes + at, psb, sizeof(psb));
		for (size_t from = 0; from <= at; from++) {
			assert_int_equal(psb_find(bytes, from, at + PSB_SIZE), at);
			assert_int_equal(psb_find(bytes, from, at + PSB_SIZE - 1),
					 at + PSB_SIZE - 1);
		}
		assert_int_equal(psb_find(bytes, at + 1, sizeof(bytes)), sizeof(bytes));
	}
}

static void a_clock_line_gives_the_times_of_the_timebase(void **state)
{
	struct timebase timebase = { 0 };
	const uint64_t wrap = 1ULL << 56, step = 500000000;
	size_t long_lines = 0;

	for (uint64_t i = 0; i < 8; i++)
		array_push(&timebase.points,
			   (struct clock_point){ .tsc = wrap + (i - 4) * step,
						 .time_ns = (9 + i) * step / 3 + i * i * 1000 });
	timebase_fit(&timebase, 0);
	for (int round = 0; round < ROUNDS; round++) {
		uint64_t tsc = (wrap - 6 * step + random_word() % (12 * step)) % wrap;
		struct clock_line line = timebase_line(&timebase, tsc);
		uint64_t later = tsc + random_word() % line.ticks;

		assert_true(clock_line_holds(&line, tsc) && clock_line_holds(&line, later));
		assert_int_equal(clock_line_ns(&line, tsc), timebase_to_ns(&timebase, tsc));
		assert_int_equal(clock_line_ns(&line, later), timebase_to_ns(&timebase, later));
		long_lines += line.ticks > 1;
	}
	assert_true(long_lines > ROUNDS / 2);
	array_free(&timebase.points);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(quick_packets_are_those_of_libipt),
		cmocka_unit_test(a_word_of_tnts_gives_each_outcome_in_order),
		cmocka_unit_test(a_psb_is_found_wherever_it_begins),
		cmocka_unit_test(a_clock_line_gives_the_times_of_the_timebase),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
