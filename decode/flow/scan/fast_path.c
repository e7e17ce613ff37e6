// SPDX-License-Identifier: BSD-2-Clause
/*
 * The scanner's fast path. Nearly all packets are short TNT, PAD, TIP, CYC or MTC. Each round of
 * the loop takes a word's worth of the first two, which no processor could predict one by one, and
 * then the packet after them. It is not used with --engine=libipt, so comparing the engines tests
 * it too.
 */
#include <sys/param.h>

#include "common/pt/quick_packet.h"
#include "decode/flow/scan/internal.h"
#include "decode/flow/scan/short_tnts.h"

/* The arrays get room for this many bytes of packets at once, so the loop checks no capacity. */
#define BATCH_BYTES 4096
/* What one round may take: a word of TNTs, and a TIP with a whole address. */
#define ROUND_BYTES (2 * sizeof(uint64_t) + 1)
#define SHORT_TNT_MAX_BITS 6
#define MTC 0x59

/* A TIP's low five bits are 0x0d. This tells what its top three say. */
static const struct tip_form {
	uint64_t mask; /* of the payload */
	uint8_t size; /* of the packet; 0 if it has no address */
	uint8_t sign_shift; /* 16 if the address is sign-extended from 48 bits */
} tip_forms[8] = {
	[pt_ipc_update_16] = { 0xffff, 3, 0 },	      [pt_ipc_update_32] = { 0xffffffff, 5, 0 },
	[pt_ipc_sext_48] = { 0xffffffffffff, 7, 16 }, [pt_ipc_update_48] = { 0xffffffffffff, 7, 0 },
	[pt_ipc_full] = { UINT64_MAX, 9, 0 },
};

/* A TIP holds only the low bytes in which its address differs from the last one. */
static inline uint64_t expand_address(const struct tip_form *form, const uint8_t *payload,
				      uint64_t last)
{
	uint64_t address = (quick_packet_word(payload) & form->mask) | (last & ~form->mask);

	return (uint64_t)((int64_t)(address << form->sign_shift) >> form->sign_shift);
}

/*
 * Reads a CYC packet of one or two bytes, and returns its size. Returns 0 for a longer one, and for
 * one whose second byte may really begin an OVF packet (erratum SKD007).
 */
static inline size_t read_cycles(const uint8_t *at, uint64_t *cycles)
{
	size_t more = at[0] >> 2 & 1;
	uint64_t high = at[1] & -more;

	*cycles = at[0] >> 3 | high >> 1 << 5;
	return high & 1 || (high == 0x02 && at[2] == 0xf3) ? 0 : 1 + more;
}

/* Takes a CYC or MTC packet, and returns its size. Returns 0 for any other packet. */
static inline size_t take_timing(struct scanner *scanner, const uint8_t *at, uint32_t position)
{
	typeof(scanner->segment->time_points) *time_points = &scanner->segment->time_points;
	struct timing *timing = &scanner->timing;
	uint64_t cycles;
	size_t size = 2;
	bool is_new;

	if (*at == MTC)
		is_new = timing_mtc(timing, scanner->config, at[1]);
	else if ((*at & 3) == 3 && (size = read_cycles(at, &cycles)))
		is_new = timing_cyc(timing, cycles);
	else
		return 0;
	time_points->items[time_points->count] =
		(struct time_point){ timing_now(timing), position, TIME_FROM_ESTIMATE };
	time_points->count += is_new;
	return size;
}

/* Takes those five kinds of packet in a run, until another comes or a round begins at `end`. */
static inline __attribute__((always_inline)) void take_branches(struct scanner *scanner,
								const uint8_t *end, bool has_pext)
{
	struct psb_segment *segment = scanner->segment;
	const uint8_t *bytes = segment->bytes, *at = bytes + scanner->offset;
	struct outcomes outcomes = segment->outcomes;
	struct tip *tip = segment->tips.items + segment->tips.count;
	uint64_t address = scanner->last_address;
	uint8_t tnt_bits = scanner->last_tnt_bits;

	while (at < end) {
		unsigned int count = short_tnts_count(quick_packet_word(at));
		uint64_t packets = short_tnts_first(quick_packet_word(at), count);
		uint64_t mask = short_tnts_mask(packets);

		outcomes_add(&outcomes,
			     has_pext ? short_tnts_gather_by_pext(packets, mask) :
					short_tnts_gather(packets, mask),
			     (unsigned int)__builtin_popcountll(mask));
		tnt_bits = mask ? short_tnts_in_last(mask) : tnt_bits;
		at += count;

		const struct tip_form *form = &tip_forms[*at >> 5];

		if ((*at & 0x1f) == 0x0d && form->size) {
			address = expand_address(form, at + 1, address);
			at += form->size;
			*tip++ = (struct tip){ address, (uint32_t)outcomes.count,
					       (uint32_t)(at - bytes), tnt_bits };
		} else if (count < sizeof(packets)) {
			size_t position = outcomes.count + (size_t)(tip - segment->tips.items);
			size_t size = take_timing(scanner, at, (uint32_t)position);

			if (!size)
				break;
			at += size;
		}
	}
	segment->outcomes.count = outcomes.count;
	segment->outcomes.latest = outcomes.latest;
	segment->tips.count = (size_t)(tip - segment->tips.items);
	scanner->last_address = address;
	scanner->last_tnt_bits = tnt_bits;
	scanner->offset = (size_t)(at - bytes);
}

/* Between runs, only PADs and timing packets are common. */
static inline void take_idle(struct scanner *scanner, const uint8_t *end)
{
	const uint8_t *bytes = scanner->segment->bytes, *at = bytes + scanner->offset;
	struct segment_cursor cursor = segment_end(scanner->segment);

	for (size_t size = 1; size && at < end; at += size) {
		uint64_t word = quick_packet_word(at);

		at += word ? __builtin_ctzll(word) / 8 : 0;
		size = word ? take_timing(scanner, at, cursor.bit + cursor.tip) : sizeof(word);
	}
	scanner->offset = (size_t)(at - bytes);
}

/* Makes room for the next batch of packets, and returns the offset before which its rounds begin.
 */
static size_t reserve_batch(struct psb_segment *segment, size_t offset)
{
	size_t bytes = MIN(segment->size - offset, BATCH_BYTES);

	outcomes_reserve(&segment->outcomes, bytes * SHORT_TNT_MAX_BITS);
	array_reserve(&segment->tips, segment->tips.count + bytes);
	array_reserve(&segment->time_points, segment->time_points.count + bytes);
	return offset + bytes - MIN(bytes, ROUND_BYTES);
}

/* Takes packets up to the first that only packet_read() can read, or to the segment's end. */
static inline __attribute__((always_inline)) void scan(struct scanner *scanner, bool has_pext)
{
	struct psb_segment *segment = scanner->segment;
	const struct stream *stream = scanner->stream;
	size_t readable = (size_t)(stream->bytes + stream->size - segment->bytes), batch_end = 0;
	struct pt_packet packet;

	for (;;) {
		if (scanner->offset >= batch_end)
			batch_end = reserve_batch(segment, scanner->offset);
		if (scanner->running && !scanner->interrupted && !scanner->context_changed &&
		    scanner->fup_meaning == FUP_INTERRUPT)
			take_branches(scanner, segment->bytes + batch_end, has_pext);
		else
			take_idle(scanner, segment->bytes + batch_end);
		if (scanner->offset + QUICK_PACKET_BYTES > readable ||
		    !quick_packet_read(segment->bytes + scanner->offset, &packet) ||
		    scanner->offset + packet.size > segment->size)
			return;
		scanner_take_packet(scanner, &packet);
	}
}

SHORT_TNTS_PEXT_TARGET static void scan_with_pext(struct scanner *scanner)
{
	scan(scanner, true);
}

static void scan_without_pext(struct scanner *scanner)
{
	scan(scanner, false);
}

void fast_path_scan(struct scanner *scanner)
{
	struct packet_reader reader = { .bytes = scanner->segment->bytes,
					.size = scanner->segment->size };
	bool is_fast = scanner->config->options.engine != FLOW_ENGINE_LIBIPT;

	do {
		if (is_fast && !reader.item_bytes)
			(short_tnts_have_pext() ? scan_with_pext : scan_without_pext)(scanner);
	} while (scanner->offset < reader.size && scanner_take_next(scanner, &reader));
	packet_reader_free(&reader);
}
