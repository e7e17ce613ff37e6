// SPDX-License-Identifier: BSD-2-Clause
#include "loader/pt/step/code.h"

#include <string.h>

#include "common/clock.h"
#include "loader/pt/step/channel.h"

#define CHUNK_BYTES 1024

/* What the recording holds for a chunk of code that is in no file. */
struct sent_code {
	uint64_t address;
	uint8_t bytes[CHUNK_BYTES];
	UT_hash_handle hh;
};

static void send_chunk(struct step_code *code, struct step_shadow *shadow, struct sent_code *chunk)
{
	struct step_message message = {
		.kind = MESSAGE_CODE,
		.record = { .kind = RECORD_CODE,
			    .pid = code->pid,
			    .tid = code->pid,
			    .time_ns = clock_now_ns(),
			    .code.address = chunk->address },
	};

	step_shadow_fetch(shadow, chunk->address, chunk->bytes, CHUNK_BYTES);
	step_channel_send(code->channel, &message, chunk->bytes, CHUNK_BYTES);
	code->version++;
}

static void send_if_new(struct step_code *code, struct step_shadow *shadow, uint64_t address,
			uint8_t byte)
{
	uint64_t start = address - address % CHUNK_BYTES;
	struct sent_code *chunk;

	HASH_FIND(hh, code->sent, &start, sizeof(start), chunk);
	if (chunk && chunk->bytes[address - start] == byte)
		return;
	if (!chunk) {
		chunk = memory_new(struct sent_code);
		chunk->address = start;
		HASH_ADD(hh, code->sent, address, sizeof(start), chunk);
	}
	send_chunk(code, shadow, chunk);
}

struct step_code_entry *step_code_at(struct step_code *code, struct step_shadow *shadow,
				     uint64_t address, bool is_32_bit)
{
	uint8_t bytes[STEP_LONGEST_INSTRUCTION] = { 0 };
	const struct step_region *region;
	struct step_code_entry *entry;
	size_t size;

	HASH_FIND(hh, code->entries, &address, sizeof(address), entry);
	if (entry && entry->is_32_bit == is_32_bit && entry->constant)
		return entry;
	if (!entry) {
		entry = memory_new(struct step_code_entry);
		entry->address = address;
		HASH_ADD(hh, code->entries, address, sizeof(address), entry);
	}
	region = step_space_region(shadow->space, address);
	entry->constant = region && region->constant;
	entry->in_doubt = !entry->constant && shadow->code_in_doubt;
	if (entry->in_doubt)
		return entry;

	size = step_shadow_fetch(shadow, address, bytes, sizeof(bytes));
	if (!entry->instruction.length || entry->is_32_bit != is_32_bit ||
	    memcmp(bytes, entry->bytes, entry->instruction.length)) {
		memcpy(entry->bytes, bytes, sizeof(bytes));
		entry->is_32_bit = is_32_bit;
		step_instruction_decode(bytes, size, address, is_32_bit, &entry->instruction);
	}
	for (size_t i = 0; !entry->constant && i < entry->instruction.length; i++)
		send_if_new(code, shadow, address + i, bytes[i]);
	return entry;
}

void step_code_forget(struct step_code *code)
{
	struct step_code_entry *entry = code->entries, *next_entry;
	struct sent_code *chunk = code->sent, *next_chunk;

	/* A mapping record may have replaced what was sent. */
	code->version += chunk != NULL;
	HASH_CLEAR(hh, code->entries);
	HASH_CLEAR(hh, code->sent);
	for (; entry; entry = next_entry) {
		next_entry = entry->hh.next;
		free(entry);
	}
	for (; chunk; chunk = next_chunk) {
		next_chunk = chunk->hh.next;
		free(chunk);
	}
}
