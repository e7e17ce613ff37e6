// SPDX-License-Identifier: BSD-2-Clause
/* Reads constants and targets from x86-64 code. */
#include "loader/probes/code_steps.h"

#include "common/memory.h"
#include "common/x86/branch.h"

/* The registers of a call's first arguments. Constants are loaded into their lower halves. */
static const ZydisRegister argument_registers[STEP_ARGUMENTS] = {
	ZYDIS_REGISTER_EDI, ZYDIS_REGISTER_ESI, ZYDIS_REGISTER_EDX, ZYDIS_REGISTER_ECX,
	ZYDIS_REGISTER_R8D
};

static void note_argument(uint64_t *arguments, const ZydisDecodedInstruction *decoded,
			  const ZydisDecodedOperand *operands)
{
	bool is_move = decoded->mnemonic == ZYDIS_MNEMONIC_MOV;

	if ((!is_move && decoded->mnemonic != ZYDIS_MNEMONIC_XOR) ||
	    operands[0].type != ZYDIS_OPERAND_TYPE_REGISTER)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(argument_registers); i++)
		if (operands[0].reg.value == argument_registers[i])
			arguments[i] = !is_move ? 0 :
				       operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE ?
						  operands[1].imm.value.u :
						  UNKNOWN_ARGUMENT;
}

/* Where a direct branch leads, or the slot through which an indirect one goes. Else 0. */
static uint64_t target_of(struct instruction branch, const ZydisDecodedOperand *operand,
			  uint64_t next)
{
	if (branch.kind == INSTRUCTION_CALL || branch.kind == INSTRUCTION_JUMP)
		return next + (uint64_t)(int64_t)branch.displacement;
	if ((branch.kind == INSTRUCTION_INDIRECT_CALL ||
	     branch.kind == INSTRUCTION_INDIRECT_JUMP) &&
	    operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.base == ZYDIS_REGISTER_RIP)
		return next + (uint64_t)operand->mem.disp.value;
	return 0;
}

struct code_step code_step_at(const struct binary *binary, uint64_t address,
			      uint64_t arguments[STEP_ARGUMENTS])
{
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	const ZydisDecodedOperand *source = &operands[1];
	const struct code_place code = binary_code_at(binary, address);
	ZydisDecodedInstruction decoded;
	struct instruction instruction =
		instruction_decode_full(code.at, code.after, 64, &decoded, operands);
	struct code_step step = { 0 };

	if (!instruction.size)
		return step;
	step.next = address + instruction.size;
	step.target = target_of(instruction, &operands[0], step.next);
	note_argument(arguments, &decoded, operands);
	if (decoded.mnemonic == ZYDIS_MNEMONIC_LEA && source->mem.base == ZYDIS_REGISTER_RIP) {
		step.has_constant = true;
		step.constant = step.next + (uint64_t)source->mem.disp.value;
	} else if (decoded.mnemonic == ZYDIS_MNEMONIC_MOV &&
		   source->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
		/* In a position-independent file, a constant is never an address. */
		step.has_constant = binary_lowest_segment(binary).address;
		step.constant = source->imm.value.u;
	}
	return step;
}
