// SPDX-License-Identifier: BSD-2-Clause
/* What is emulated, and what is refused, is as in the kernel's arch/x86/kernel/uprobes.c. */
#include "loader/probes/amd64/straight_code.h"

#include <string.h>

#include "include/probes.h"
#include "loader/processes/usdt_notes.h"

#define ENDBR64 "\xf3\x0f\x1e\xfa"
#define MAX_GROWTH_BYTES 16384
/* A signal's frame spares the 128 bytes below the stack pointer, and so the slot if it is there. */
#define MAX_SHRINK_BYTES 112

static bool is_push(const uint8_t *bytes, size_t size)
{
	return (size == 1 || (size == 2 && bytes[0] == 0x41)) && (bytes[size - 1] & 0xf8) == 0x50;
}

/* Longer nops are emulated only from Linux 6.16, and some are turned into calls from 6.18. */
static bool is_emulated(const uint8_t *bytes, size_t size)
{
	return size && (is_push(bytes, size) || bytes[0] == 0x90 || bytes[0] == 0xe8 ||
			bytes[0] == 0xe9 || bytes[0] == 0xeb || (bytes[0] & 0xf0) == 0x70 ||
			(bytes[0] == 0x0f && (bytes[1] & 0xf0) == 0x80));
}

bool straight_code_is_emulated(const struct binary *binary, uint64_t address)
{
	size_t available;
	const uint8_t *bytes = binary_bytes_at(binary, address, &available);

	return is_emulated(bytes, instruction_decode(bytes, available, 64).size);
}

bool straight_code_is_landing_mark(const struct binary *binary, uint64_t begin, uint64_t end)
{
	size_t available;
	const uint8_t *bytes = binary_bytes_at(binary, begin, &available);

	return end - begin == strlen(ENDBR64) && available >= strlen(ENDBR64) &&
	       !memcmp(bytes, ENDBR64, strlen(ENDBR64));
}

bool straight_code_is_misread(const ZydisDecodedInstruction *instruction)
{
	return instruction->encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY ||
	       (instruction->mnemonic == ZYDIS_MNEMONIC_XCHG && instruction->opcode == 0x90);
}

/* Kernels refuse some prefixes. */
static bool can_be_probed(const ZydisDecodedInstruction *instruction)
{
	for (size_t i = 0; i < instruction->raw.prefix_count; i++)
		if (strchr("\x26\x2e\x36\x3e\xf0", instruction->raw.prefixes[i].value))
			return false;
	return !straight_code_is_misread(instruction);
}

/* Whether it takes a few cycles, and can neither wait nor trap except by touching memory. */
static bool is_quick(const ZydisDecodedInstruction *instruction)
{
	if (instruction->attributes & ZYDIS_ATTRIB_HAS_LOCK)
		return false;
	switch (instruction->meta.category) {
	case ZYDIS_CATEGORY_BINARY:
		return instruction->mnemonic != ZYDIS_MNEMONIC_DIV &&
		       instruction->mnemonic != ZYDIS_MNEMONIC_IDIV;
	case ZYDIS_CATEGORY_AVX:
	case ZYDIS_CATEGORY_AVX2:
	case ZYDIS_CATEGORY_BITBYTE:
	case ZYDIS_CATEGORY_BMI1:
	case ZYDIS_CATEGORY_BMI2:
	case ZYDIS_CATEGORY_CMOV:
	case ZYDIS_CATEGORY_CONVERT:
	case ZYDIS_CATEGORY_DATAXFER:
	case ZYDIS_CATEGORY_LOGICAL:
	case ZYDIS_CATEGORY_LOGICAL_FP:
	case ZYDIS_CATEGORY_NOP:
	case ZYDIS_CATEGORY_ROTATE:
	case ZYDIS_CATEGORY_SETCC:
	case ZYDIS_CATEGORY_SHIFT:
	case ZYDIS_CATEGORY_SSE:
	case ZYDIS_CATEGORY_WIDENOP:
		return true;
	default:
		return instruction->mnemonic == ZYDIS_MNEMONIC_LEA ||
		       instruction->mnemonic == ZYDIS_MNEMONIC_POP ||
		       instruction->mnemonic == ZYDIS_MNEMONIC_ENDBR64;
	}
}

static uint16_t bit_of(ZydisRegister part)
{
	ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, part);

	return whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15 ?
		       (uint16_t)(1U << (whole - ZYDIS_REGISTER_RAX)) :
		       0;
}

static uint16_t written_by(const ZydisDecodedOperand *operand)
{
	return operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
			       operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE ?
		       bit_of(operand->reg.value) :
		       0;
}

bool straight_code_keep_registers(const struct binary *binary, uint64_t begin, uint64_t *end,
				  uint16_t registers)
{
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecodedInstruction decoded;

	for (uint64_t at = begin; at < *end; at += decoded.length) {
		size_t available;
		const uint8_t *bytes = binary_bytes_at(binary, at, &available);
		uint16_t written = 0;

		if (!instruction_decode_full(bytes, available, 64, &decoded, operands).size)
			return false;
		for (size_t i = 0; i < decoded.operand_count; i++)
			written |= written_by(&operands[i]);
		if (!(written & registers))
			continue;
		*end = at;
		/* Kernels step these opcodes: those of BMI, and of conversions to an integer. */
		return decoded.encoding == ZYDIS_INSTRUCTION_ENCODING_VEX &&
		       ((decoded.opcode & 0xf8) == 0xf0 || (decoded.opcode & 0xfe) == 0x2c);
	}
	return true;
}

static bool may_touch(const ZydisDecodedOperand *operand, const struct way_rules *rules)
{
	const ZydisRegister base = operand->mem.base;

	if (operand->mem.type == ZYDIS_MEMOP_TYPE_AGEN)
		return true;
	if (rules->follows_call && base == ZYDIS_REGISTER_RSP && operand->mem.disp.value < 0)
		return false;
	if (rules->keeps_strings && operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE &&
	    (rules->follows_call || base != ZYDIS_REGISTER_RSP))
		return false;
	return rules->passes_pointers ||
	       (operand->mem.index == ZYDIS_REGISTER_NONE &&
		(base == ZYDIS_REGISTER_NONE || base == ZYDIS_REGISTER_RIP ||
		 base == ZYDIS_REGISTER_RSP || bit_of(base) & rules->fiber_register));
}

/* Whether the probe may lie beyond this instruction. Adds what it does to the stack pointer. */
static bool pass(const ZydisDecodedInstruction *instruction, const ZydisDecodedOperand *operands,
		 const struct way_rules *rules, int64_t *growth)
{
	const ZydisMnemonic mnemonic = instruction->mnemonic;

	if (!is_quick(instruction))
		return false;
	for (size_t i = 0; i < instruction->operand_count && mnemonic != ZYDIS_MNEMONIC_NOP; i++) {
		const ZydisDecodedOperand *operand = &operands[i];

		if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && !may_touch(operand, rules))
			return false;
		if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER ||
		    !(operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
			continue;
		if (bit_of(operand->reg.value) & rules->kept_registers ||
		    ZydisRegisterGetClass(operand->reg.value) == ZYDIS_REGCLASS_SEGMENT)
			return false;
		if (bit_of(operand->reg.value) != bit_of(ZYDIS_REGISTER_RSP))
			continue;
		if (mnemonic == ZYDIS_MNEMONIC_POP && i)
			*growth -= instruction->operand_width / 8;
		else if ((mnemonic == ZYDIS_MNEMONIC_SUB || mnemonic == ZYDIS_MNEMONIC_ADD) &&
			 operand->size == 64 && operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
			*growth += mnemonic == ZYDIS_MNEMONIC_SUB ? operands[1].imm.value.s :
								    -operands[1].imm.value.s;
		else
			return false;
	}
	return *growth >= -MAX_SHRINK_BYTES &&
	       *growth <= (rules->follows_call ? 0 : MAX_GROWTH_BYTES);
}

struct straight_way straight_code_follow(const struct binary *binary, uint64_t address,
					 const struct way_rules *rules)
{
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecodedInstruction decoded;
	struct straight_way way = { 0 };
	int64_t growth = 0;

	for (uint64_t at = address; at < rules->end && at - address <= PROBE_MAX_DISTANCE;
	     at += decoded.length) {
		size_t available;
		const uint8_t *bytes = binary_bytes_at(binary, at, &available);
		struct instruction instruction =
			instruction_decode_full(bytes, available, 64, &decoded, operands);
		struct probe_spot spot = { at, (int)growth, is_push(bytes, instruction.size) };
		/* The call that a kernel makes of a long nop overwrites what lies below the stack.
		 */
		bool is_harmful = rules->follows_call && instruction.is_nop && instruction.size > 4;

		if (!instruction.size)
			break;
		if (rules->avoids_calls && (instruction.kind == INSTRUCTION_CALL ||
					    instruction.kind == INSTRUCTION_INDIRECT_CALL))
			break;
		/* Every tracer of that instruction would have to set its semaphore, or none. */
		if (instruction.is_nop && usdt_semaphore_at(binary, at))
			continue;
		if (!way.nearest.address && can_be_probed(&decoded) && !is_harmful)
			way.nearest = spot;
		if (is_emulated(bytes, instruction.size)) {
			way.emulated = spot;
			break;
		}
		if (instruction.kind != INSTRUCTION_PLAIN ||
		    !pass(&decoded, operands, rules, &growth))
			break;
	}
	return way;
}
