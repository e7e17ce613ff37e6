// SPDX-License-Identifier: BSD-2-Clause
/*
 * libipt starts only at a PSB, and with an empty return stack. To start anywhere, it is given a
 * preface: a made-up PSB, and a made-up call for each entry of the return stack. The run's next
 * bits and tips follow, without the other packets, some of which libipt 2.0 would refuse.
 *
 * The processor pops its return stack at every near return, even one with a TIP, as a retpoline's
 * has. libipt pops only at compressed returns, so it is started again after each of the others.
 */
#include "decode/flow/engine/libipt_follower.h"

#include <sys/param.h>

#define LONG_TNT_BITS 47

/* Starts are frequent, so each gets only this many tips, and the bits around them. */
#define TIPS_PER_START 32

/* `call *%rax`: the only instruction that libipt sees during the preface. */
static const uint8_t indirect_call[] = { 0xff, 0xd0 };

/*
 * Writes packets that begin at a call before the oldest return address, go from there to a call
 * before each later one, and end at `walk->address`.
 */
static void write_preface(const struct walk *walk, struct packet_writer *writer)
{
	const struct return_stack *returns = &walk->returns;

	writer->bytes.count = 0;
	packet_write_bare(writer, ppt_psb);
	packet_write_mode(writer, walk->run->mode);
	for (uint32_t left = returns->count + 1; left-- > 0;) {
		uint64_t entry = returns->addresses[(returns->top - left) % RETURN_STACK_DEPTH];
		uint64_t address = left ? entry - sizeof(indirect_call) : walk->address;
		bool is_first = left == returns->count;

		packet_write_ip(writer, is_first ? ppt_fup : ppt_tip, pt_ipc_full, address);
		if (is_first)
			packet_write_bare(writer, ppt_psbend);
	}
}

/* The last packet is the full one, since a TIP can be deferred only within a single packet. */
static void write_bits(struct packet_writer *writer, const struct outcomes *bits, uint32_t from,
		       uint32_t to)
{
	while (from < to) {
		uint8_t count = (to - from - 1) % LONG_TNT_BITS + 1;
		uint64_t payload = 0;

		for (uint8_t i = 0; i < count; i++)
			payload = payload << 1 | outcomes_is_taken(bits, from++);
		packet_write_long_tnt(writer, payload, count);
	}
}

static void write_branches(struct libipt_follower *follower, const struct walk *walk)
{
	const struct psb_segment *segment = walk->segment;
	const struct segment_cursor *last = &walk->run->last;
	uint32_t bit = walk->cursor.bit, end = MIN(walk->cursor.tip + TIPS_PER_START, last->tip);

	for (uint32_t i = walk->cursor.tip; i < end; i++) {
		const struct tip *tip = &segment->tips.items[i];

		write_bits(&follower->packets, &segment->outcomes, bit, tip->bit);
		packet_write_ip(&follower->packets, ppt_tip, pt_ipc_full, tip->address);
		bit = tip->bit;
	}
	if (end == last->tip)
		write_bits(&follower->packets, &segment->outcomes, bit, last->bit);
	follower->restart_tip = end == last->tip ? UINT32_MAX : end;
}

/* libipt's callback for the bytes of an instruction. */
static int read_code(uint8_t *buffer, size_t size, const struct pt_asid *asid, uint64_t address,
		     void *context)
{
	const struct libipt_follower *follower = context;

	if (!follower->view) {
		memcpy(buffer, indirect_call, sizeof(indirect_call));
		return sizeof(indirect_call);
	}
	size = space_read(code_space(follower->view, address), address, buffer, size);
	return size ? (int)size : -pte_nomap;
}

/* Takes libipt's pending events, as it requires, and then an instruction. */
static void next_instruction(struct libipt_follower *follower, struct pt_insn *instruction)
{
	struct pt_event event;

	while (follower->status >= 0 && follower->status & pts_event_pending)
		follower->status = pt_insn_event(follower->decoder, &event, sizeof(event));
	if (follower->status >= 0)
		follower->status =
			pt_insn_next(follower->decoder, instruction, sizeof(*instruction));
}

/* Makes a decoder for the walk's next packets, and takes it through the preface. */
static void start(struct libipt_follower *follower, const struct walk *walk)
{
	struct pt_config config = { .size = sizeof(config) };
	struct pt_insn instruction;

	libipt_follower_reset(follower);
	write_preface(walk, &follower->packets);
	write_branches(follower, walk);
	config.begin = follower->packets.bytes.items;
	config.end = config.begin + follower->packets.bytes.count;
	follower->decoder = memory_checked(pt_insn_alloc_decoder(&config));
	pt_image_set_callback(pt_insn_get_image(follower->decoder), read_code, follower);

	follower->view = NULL;
	follower->status = pt_insn_sync_set(follower->decoder, 0);
	for (uint32_t i = 0; i < walk->returns.count; i++)
		next_instruction(follower, &instruction);
	follower->view = &walk->view;
}

/* Whether libipt means the same by its instruction. It has no classes for the plain kinds. */
static bool is_same(const struct pt_insn *theirs, const struct instruction *ours)
{
	static const enum pt_insn_class classes[INSTRUCTION_UNKNOWN + 1] = {
		[INSTRUCTION_CONDITIONAL] = ptic_cond_jump,
		[INSTRUCTION_JUMP] = ptic_jump,
		[INSTRUCTION_CALL] = ptic_call,
		[INSTRUCTION_INDIRECT_JUMP] = ptic_jump,
		[INSTRUCTION_INDIRECT_CALL] = ptic_call,
		[INSTRUCTION_RETURN] = ptic_return,
		[INSTRUCTION_FAR_CALL] = ptic_far_call,
		[INSTRUCTION_FAR_RETURN] = ptic_far_return,
		[INSTRUCTION_FAR_JUMP] = ptic_far_jump,
	};
	enum pt_insn_class class = theirs->iclass == ptic_ptwrite ? ptic_other : theirs->iclass;

	return theirs->size == ours->size && class == (classes[ours->kind] ?: ptic_other);
}

enum flow_reason libipt_follower_step(struct libipt_follower *follower, const struct walk *walk,
				      const struct instruction *instruction)
{
	struct pt_insn theirs = { .ip = walk->address };

	if (!follower->decoder || walk->cursor.tip >= follower->restart_tip)
		start(follower, walk);
	/* If libipt could not follow the last instruction, that shows only now that ours could. */
	if (follower->status < 0)
		return REASON_LIBIPT;
	next_instruction(follower, &theirs);
	if (theirs.ip != walk->address) {
		follower->status = -pte_bad_query;
		return REASON_LIBIPT;
	}
	if (!is_same(&theirs, instruction))
		return REASON_LIBIPT_INSTRUCTION;
	if (instruction->kind == INSTRUCTION_RETURN && walk->returns.count &&
	    walk->cursor.bit == walk_end_bit(walk))
		follower->restart_tip = walk->cursor.tip + 1;
	return REASON_NONE;
}

void libipt_follower_reset(struct libipt_follower *follower)
{
	pt_insn_free_decoder(follower->decoder);
	follower->decoder = NULL;
}

void libipt_follower_free(struct libipt_follower *follower)
{
	libipt_follower_reset(follower);
	packet_writer_free(&follower->packets);
}
