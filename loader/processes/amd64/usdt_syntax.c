// SPDX-License-Identifier: BSD-2-Clause
/* AT&T's syntax: $CONSTANT, %REGISTER or CONSTANT(%BASE,%INDEX,SCALE), with parts left out. */
#include <ctype.h>
#include <sys/user.h>

#include "loader/processes/usdt_syntax.h"

#define PLACE(name) offsetof(struct user_regs_struct, name)
#define NUMBERED(n)                                                \
	{                                                          \
		PLACE(r##n),                                       \
		{                                                  \
			"r" #n, "r" #n "d", "r" #n "w", "r" #n "b" \
		}                                                  \
	}
#define HIGH_BYTE 4 /* the place of a name such as "ah" */
#define SYMBOL_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.$"

static const struct {
	uint16_t offset; /* in pt_regs, which begins as user_regs_struct does */
	const char *names[HIGH_BYTE + 1];
} registers[] = {
	{ PLACE(rax), { "rax", "eax", "ax", "al", "ah" } },
	{ PLACE(rbx), { "rbx", "ebx", "bx", "bl", "bh" } },
	{ PLACE(rcx), { "rcx", "ecx", "cx", "cl", "ch" } },
	{ PLACE(rdx), { "rdx", "edx", "dx", "dl", "dh" } },
	{ PLACE(rsi), { "rsi", "esi", "si", "sil" } },
	{ PLACE(rdi), { "rdi", "edi", "di", "dil" } },
	{ PLACE(rbp), { "rbp", "ebp", "bp", "bpl" } },
	{ PLACE(rsp), { "rsp", "esp", "sp", "spl" } },
	{ PLACE(rip), { "rip" } },
	NUMBERED(8),
	NUMBERED(9),
	NUMBERED(10),
	NUMBERED(11),
	NUMBERED(12),
	NUMBERED(13),
	NUMBERED(14),
	NUMBERED(15),
};

struct operand_parser {
	const struct binary *binary;
	const char *at;
	struct usdt_operand *operand;
	bool has_symbol, lacks_symbol;
};

static bool take(struct operand_parser *parser, char expected)
{
	bool is_there = *parser->at == expected;

	parser->at += is_there;
	parser->at += strspn(parser->at, " ");
	return is_there;
}

/* Reads the name after a percent sign. */
static bool take_register(struct operand_parser *parser, uint16_t *offset)
{
	size_t length = strspn(parser->at, SYMBOL_CHARACTERS);

	for (size_t i = 0; i < ARRAY_SIZE(registers); i++)
		for (size_t j = 0; j <= HIGH_BYTE && registers[i].names[j]; j++) {
			const char *name = registers[i].names[j];

			if (strlen(name) != length || strncmp(name, parser->at, length) != 0)
				continue;
			*offset = registers[i].offset;
			parser->operand->skipped_bits = j == HIGH_BYTE ? 8 : 0;
			parser->at += length;
			return true;
		}
	return false;
}

/* The address of a variable; 0 if the file has none of that name, or several. */
static uint64_t find_variable(const struct binary *binary, const char *name, size_t length)
{
	Elf *elf = binary_elf(binary);
	uint64_t address = 0;
	GElf_Shdr header;
	GElf_Sym symbol;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		bool is_table = gelf_getshdr(section, &header) &&
				(header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM);
		Elf_Data *data = is_table ? elf_getdata(section, NULL) : NULL;

		for (int i = 1; data && gelf_getsym(data, i, &symbol); i++) {
			const char *text = elf_strptr(elf, header.sh_link, symbol.st_name) ?: "";

			if (symbol.st_shndx == SHN_UNDEF || strncmp(text, name, length) != 0 ||
			    text[length])
				continue;
			if (address && address != symbol.st_value)
				return 0;
			address = symbol.st_value;
		}
	}
	return address;
}

/* Adds up numbers and a symbol, as in "8+table" or "table-4". There may be none. */
static void take_constant(struct operand_parser *parser)
{
	while (*parser->at && strchr("+-" SYMBOL_CHARACTERS, *parser->at)) {
		bool is_negative = !take(parser, '+') && take(parser, '-');
		size_t length = strspn(parser->at, SYMBOL_CHARACTERS);
		uint64_t term;

		if (isdigit((unsigned char)*parser->at)) {
			term = strtoull(parser->at, NULL, 0);
		} else {
			term = length ? find_variable(parser->binary, parser->at, length) : 0;
			parser->has_symbol = true;
			parser->lacks_symbol |= !term;
		}
		parser->at += length;
		parser->operand->constant = (int64_t)((uint64_t)parser->operand->constant +
						      (is_negative ? -term : term));
	}
}

static bool take_address(struct operand_parser *parser)
{
	struct usdt_operand *operand = parser->operand;

	take_constant(parser);
	operand->is_in_memory = true;
	if (!take(parser, '('))
		return true;
	operand->base_scale = take(parser, '%');
	if (operand->base_scale && !take_register(parser, &operand->base))
		return false;
	operand->index_scale = take(parser, ',');
	if (operand->index_scale && !(take(parser, '%') && take_register(parser, &operand->index)))
		return false;
	if (take(parser, ',') && *parser->at && strchr("1248", *parser->at))
		operand->index_scale = (uint8_t)(*parser->at++ - '0');
	return take(parser, ')');
}

static bool take_operand(struct operand_parser *parser)
{
	if (take(parser, '$')) {
		take_constant(parser);
		return true;
	}
	if (!take(parser, '%'))
		return *parser->at && take_address(parser);
	parser->operand->base_scale = 1;
	return take_register(parser, &parser->operand->base);
}

const char *usdt_syntax_parse(const struct binary *binary, const char *text, uint64_t site_address,
			      struct usdt_operand *operand)
{
	struct operand_parser parser = { binary, text, .operand = operand };

	if (!take_operand(&parser) || *parser.at)
		return USDT_UNKNOWN_PLACE;
	if (parser.lacks_symbol)
		return "is a variable for which the file has no unique symbol";
	/* At the probe, the instruction pointer is its address. */
	if (operand->base_scale && operand->base == PLACE(rip))
		operand->constant = (int64_t)((uint64_t)operand->constant - site_address);
	return operand->base == PLACE(rip) && !parser.has_symbol ? "names no variable" : NULL;
}

const char usdt_nop[] = "\x90";
