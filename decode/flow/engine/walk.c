// SPDX-License-Identifier: BSD-2-Clause
/* The steps of a walk that both engines share. */
#include "decode/flow/engine/walk.h"

#include "decode/flow/scan/short_tnts.h"

#define MAX_PLAIN_INSTRUCTIONS 64

const struct code_location *walk_locate(struct walk *walk, uint64_t address)
{
	const struct space *space = code_space(&walk->view, address);
	size_t slot = address * 0x9e3779b97f4a7c15 >> (64 - LOCATION_CACHE_BITS);
	struct cached_location *entry = &walk->locations[slot], *other = &walk->locations[slot ^ 1];

	if (entry->space == space && entry->location.address == address)
		return &entry->location;
	if (other->space == space && other->location.address == address)
		return &other->location;
	if (entry->space)
		*other = *entry;
	*entry = (struct cached_location){ space,
					   code_locate(walk->config->trace, &walk->view, address) };
	return &entry->location;
}

struct instruction walk_instruction(struct walk *walk, uint64_t address)
{
	const struct space *space = code_space(&walk->view, address);
	struct known_instruction *entry =
		&walk->instructions[address % ARRAY_SIZE(walk->instructions)];

	if (entry->space != space || entry->address != address || entry->mode != walk->run->mode)
		*entry = (struct known_instruction){
			space, address, code_instruction(&walk->view, address, walk->run->mode),
			walk->run->mode
		};
	return entry->instruction;
}

static bool is_code_at(const struct known_straight_code *entry, const struct walk *walk,
		       const struct space *space, uint64_t address)
{
	return entry->space == space && entry->address == address && entry->mode == walk->run->mode;
}

const struct straight_code *walk_straight_code(struct walk *walk, uint64_t address)
{
	const struct space *space = code_space(&walk->view, address);
	size_t slot = address * 0x9e3779b97f4a7c15 >> (64 - STRAIGHT_CACHE_BITS);
	struct known_straight_code *entry = &walk->straight_code[slot];
	struct known_straight_code *other = &walk->straight_code[slot ^ 1];
	struct straight_code *code = &entry->code;

	if (is_code_at(entry, walk, space, address))
		return code;
	if (is_code_at(other, walk, space, address))
		return &other->code;
	if (entry->space)
		*other = *entry;
	*entry = (struct known_straight_code){ space, address, .mode = walk->run->mode };
	for (;; code->plain_count++, code->plain_bytes += code->last.size) {
		code->last = walk_instruction(walk, address + code->plain_bytes);
		if (code->last.kind != INSTRUCTION_PLAIN ||
		    code->plain_count == MAX_PLAIN_INSTRUCTIONS)
			return code;
	}
}

void walk_branch(struct walk *walk, enum instruction_kind kind, uint64_t next, uint64_t target)
{
	enum flow_item_kind item = flow_item_kind_of(kind, next, target);

	if (item == ITEM_NONE || walk->config->options.detail == FLOW_COUNTS)
		return;

	struct code_location location = *walk_locate(walk, target);
	bool is_jump = item == ITEM_JUMP || item == ITEM_INDIRECT_JUMP;

	if (!is_jump ||
	    (!location.function->is_unbounded &&
	     code_leaves_function(walk_locate(walk, next - 1)->function, location.function)))
		walk_add_item(walk, flow_item_to(item, location, next));
}

/* Fails if there is no tip, or if more bits come before it than a deferred TIP can explain. */
static enum flow_reason take_tip(struct walk *walk, uint64_t *target)
{
	if (walk->cursor.tip == walk->run->last.tip)
		return REASON_MISMATCH;

	const struct tip *tip = &walk->segment->tips.items[walk->cursor.tip];

	if (tip->bit - walk->cursor.bit > tip->deferrable_bits)
		return REASON_MISMATCH;
	walk->defers_tips |= tip->bit != walk->cursor.bit;
	walk->cursor.tip++;
	*target = tip->address;
	return REASON_NONE;
}

/* A return that is not compressed pops the stack too, and its TIP is never deferred. */
static enum flow_reason take_return(struct walk *walk, uint64_t *target)
{
	if (walk->cursor.bit == walk_end_bit(walk)) {
		if (take_tip(walk, target))
			return REASON_MISMATCH;
		return_stack_pop(&walk->returns);
		return REASON_NONE;
	}
	if (!outcomes_is_taken(&walk->segment->outcomes, walk->cursor.bit))
		return REASON_MISMATCH;
	if (!walk->returns.count)
		return REASON_EMPTY_RETURN_STACK;
	walk->cursor.bit++;
	*target = return_stack_pop(&walk->returns);
	return REASON_NONE;
}

enum flow_reason walk_take_branch(struct walk *walk, enum instruction_kind kind, uint64_t next,
				  uint64_t direct, uint64_t *target)
{
	*target = next;
	switch (kind) {
	case INSTRUCTION_PLAIN:
	case INSTRUCTION_LOAD_CR3:
		return REASON_NONE;
	case INSTRUCTION_CALL:
	case INSTRUCTION_JUMP:
		if (kind == INSTRUCTION_CALL && direct != next)
			return_stack_push(&walk->returns, next);
		*target = direct;
		return REASON_NONE;
	case INSTRUCTION_CONDITIONAL:
		if (walk->cursor.bit == walk_end_bit(walk))
			return REASON_MISMATCH;
		if (outcomes_is_taken(&walk->segment->outcomes, walk->cursor.bit++))
			*target = direct;
		return REASON_NONE;
	case INSTRUCTION_RETURN:
		return take_return(walk, target);
	case INSTRUCTION_INDIRECT_CALL:
		if (take_tip(walk, target))
			return REASON_MISMATCH;
		return_stack_push(&walk->returns, next);
		return REASON_NONE;
	case INSTRUCTION_INDIRECT_JUMP:
	case INSTRUCTION_FAR_CALL:
	case INSTRUCTION_FAR_RETURN:
	case INSTRUCTION_FAR_JUMP:
		return take_tip(walk, target);
	case INSTRUCTION_UNKNOWN:
		break;
	}
	return REASON_BAD_INSTRUCTION;
}

void walk_ptwrite(struct walk *walk, uint64_t address)
{
	const struct mark *mark = walk_due_ptwrite(walk);

	if (!mark || mark->bit != walk->cursor.bit || mark->tip != walk->cursor.tip ||
	    (mark->address && mark->address != address))
		return;
	walk->cursor.mark = (uint32_t)(mark - walk->segment->marks.items) + 1;
	if (walk->config->options.detail != FLOW_COUNTS)
		walk_add_item(walk, (struct flow_item){ .kind = ITEM_PTWRITE,
							.address = address,
							.payload = mark->payload });
}

/* Passes over whole words of short TNTs whose bits the walk has all taken. */
static void skip_short_tnts(struct walk *walk, struct packet_reader *reader)
{
	for (uint64_t word; !reader->item_bytes && reader->offset + sizeof(word) <= reader->size;
	     reader->offset += sizeof(word)) {
		memcpy(&word, reader->bytes + reader->offset, sizeof(word));

		uint32_t bit = walk->known_bit + __builtin_popcountll(short_tnts_mask(word));

		if (short_tnts_count(word) < sizeof(word) || bit > walk->cursor.bit)
			return;
		walk->known_bit = bit;
	}
}

/* Bits do not keep their offsets, so this reads the packets again, from the last known one. */
uint32_t walk_offset(struct walk *walk)
{
	const struct tip *tips = walk->segment->tips.items;
	uint32_t tip = walk->cursor.tip;
	uint32_t end = tip < walk->run->last.tip ? tips[tip].end_offset : walk->run->end_offset;
	struct packet packet;

	if (walk->cursor.bit == walk_end_bit(walk))
		return end;
	if (tip && tips[tip - 1].end_offset >= walk->known_offset) {
		walk->known_offset = tips[tip - 1].end_offset;
		walk->known_bit = tips[tip - 1].bit;
	}

	struct packet_reader reader = { .bytes = walk->segment->bytes,
					.size = end,
					.offset = walk->known_offset };

	while (walk->known_bit <= walk->cursor.bit) {
		skip_short_tnts(walk, &reader);
		if (packet_read(&reader, &packet))
			break;
		if (packet.ipt.type == ppt_tnt_8 || packet.ipt.type == ppt_tnt_64)
			walk->known_bit += packet.ipt.payload.tnt.bit_size;
	}
	walk->known_offset = (uint32_t)reader.offset;
	packet_reader_free(&reader);
	return walk->known_offset;
}
