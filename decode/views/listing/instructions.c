// SPDX-License-Identifier: BSD-2-Clause
/*
 * The `insns` view: one line for each instruction, while every other line begins with '#'.
 * Disassembly and source lines are slow to look up, so each address's text is cached.
 */
#include <inttypes.h>

#include "common/elf/binary.h"
#include "common/elf/names.h"
#include "common/text.h"
#include "decode/views/listing/listing.h"
#include "decode/views/shared/disassembly.h"

#define MAX_INLINED 16

/* The part of a line that follows the address column. */
struct cached_line {
	struct disassembly_key key;
	char *text;
	size_t length;
};

struct lister {
	struct listing listing;
	ZydisFormatter formatter;
	struct cached_line *lines; /* by disassembly_cache_position() */
};

static uint64_t offset_in_image(const struct mapping *mapping, uint64_t address)
{
	return address - mapping->start + mapping->offset;
}

/* Prints "function+0xOFFSET", and returns its length. */
static int print_symbol(FILE *out, const struct trace *trace, const struct space *space,
			uint64_t address)
{
	const struct function *function = trace_function_at(trace, space, address);
	const struct mapping *mapping = space_find(space, address);
	uint64_t position = address;

	/* A function's bounds are addresses for kernel and JIT code, and else file offsets. */
	if (mapping && (address < function->begin_offset || address >= function->end_offset))
		position = offset_in_image(mapping, address);
	if (position <= function->begin_offset || position >= function->end_offset)
		return fprintf(out, "%s", function->name);
	return fprintf(out, "%s+0x%" PRIx64, function->name, position - function->begin_offset);
}

/* Prints "[inlined: outer > inner]". */
static void print_inlined(FILE *out, struct binary *binary, uint64_t address)
{
	struct inlined_call calls[MAX_INLINED];
	size_t count = binary_inlined_at(binary, address, calls, ARRAY_SIZE(calls));

	for (size_t i = count; i; i--) {
		char *name = name_demangle(calls[i - 1].name);

		fprintf(out, "%s%s%s", i == count ? "  [inlined: " : " > ", name,
			i == 1 ? "]" : "");
		free(name);
	}
}

/* Prints "file:line" after `padding` spaces, if the binary has debug information. */
static void print_source(FILE *out, const struct view *view, const struct mapping *mapping,
			 uint64_t address, int padding)
{
	struct binary *binary = mapping ? mapping->image->binary : NULL;
	struct source_line line;
	char file[256];

	if (!binary ||
	    !binary_offset_to_address(binary, offset_in_image(mapping, address), &address))
		return;
	if (binary_line_at(binary, address, &line))
		fprintf(out, "%*s%s:%u", padding, "",
			text_printable(basename(line.file), file, sizeof(file)), line.line);
	if (view->selection->frames != FRAMES_PLAIN)
		print_inlined(out, binary, address);
}

/* The spaces that fill a column of `width` after `length` characters; at least two. */
static int padding_after(int length, int width)
{
	return length + 2 > width ? 2 : width - length;
}

/* Shows an instruction that Zydis cannot disassemble, such as one of APX, as its bytes. */
static void spell_bytes(char *text, const struct disassembly *code)
{
	text = stpcpy(text, code->size ? "(bytes" : "(unknown");
	for (size_t i = 0; i < code->size; i++)
		text += snprintf(text, sizeof(" 00"), " %02x", code->bytes[i]);
	stpcpy(text, ")");
}

static void fill_line(struct lister *lister, struct cached_line *line, const struct event *event)
{
	const struct view *view = lister->listing.view;
	char assembly[128];
	struct disassembly code;
	FILE *out;
	int length;

	free(line->text);
	out = memory_checked(open_memstream(&line->text, &line->length));
	disassembly_decode(&code, view->trace, event);
	if (!code.is_valid || ZYAN_FAILED(ZydisFormatterFormatInstruction(
				      &lister->formatter, &code.instruction, code.operands,
				      code.instruction.operand_count_visible, assembly,
				      sizeof(assembly), event->address, NULL)))
		spell_bytes(assembly, &code);
	length = print_symbol(out, view->trace, event->space, event->address);
	length = fprintf(out, "%*s%s", padding_after(length, 30), "", assembly) -
		 padding_after(length, 30);
	if (code.has_target) {
		length += fprintf(out, " <");
		length += print_symbol(out, view->trace, event->space, code.target);
		length += fprintf(out, ">");
	}
	print_source(out, view, code.mapping, event->address, padding_after(length, 44));
	fclose(out);
}

static void put_instruction(struct lister *lister, const struct event *event)
{
	struct cached_line *line = &lister->lines[disassembly_cache_position(event)];
	char *at;

	if (disassembly_key_replace(&line->key, event))
		fill_line(lister, line, event);
	at = listing_begin(&lister->listing, event, line->length);
	at = listing_spaces(listing_address(at, event->address), 2);
	listing_end(&lister->listing, mempcpy(at, line->text, line->length));
}

/* Prints a gap, an error or a PTWRITE. The '#' replaces the time's leading space, if it has one. */
static void put_remark(struct listing *listing, const struct event *event)
{
	char *text = listing_describe(event), *at = listing_begin(listing, event, strlen(text));
	char *start = listing->text.items + listing->text.count;

	if (*start != ' ')
		memmove(start + 1, start, (size_t)(at++ - start));
	*start = '#';
	listing_end(listing, stpcpy(at, text));
	free(text);
}

static int take(void *context, const struct event *events, size_t count)
{
	struct lister *lister = context;

	for (const struct event *event = events; event < events + count; event++) {
		switch ((enum event_kind)event->kind) {
		case EVENT_INSTRUCTION:
			put_instruction(lister, event);
			break;
		case EVENT_PTWRITE:
		case EVENT_GAP:
		case EVENT_ERROR:
			put_remark(&lister->listing, event);
			break;
		case EVENT_ENTER:
		case EVENT_LEAVE:
		case EVENT_CALLS:
			break;
		}
	}
	return view_output_status(lister->listing.view);
}

int view_instructions(const struct view *view)
{
	struct lister lister;
	int error;

	ZydisFormatterInit(&lister.formatter, ZYDIS_FORMATTER_STYLE_INTEL);
	ZydisFormatterSetProperty(&lister.formatter, ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, false);
	ZydisFormatterSetProperty(&lister.formatter, ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE,
				  (ZyanUPointer)ZYDIS_PADDING_DISABLED);
	lister.lines = memory_zeroed(DISASSEMBLY_CACHE_ENTRIES, sizeof(*lister.lines));
	listing_open(
		&lister.listing, view,
		"         ADDRESS  SYMBOL                        INSTRUCTION                                 SOURCE");
	error = view_run_flow(view, FLOW_INSTRUCTIONS, &(struct event_sink){ take, &lister }, NULL);
	listing_close(&lister.listing);
	for (size_t i = 0; i < DISASSEMBLY_CACHE_ENTRIES; i++)
		free(lister.lines[i].text);
	free(lister.lines);
	return error;
}
