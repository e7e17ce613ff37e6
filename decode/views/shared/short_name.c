// SPDX-License-Identifier: BSD-2-Clause
/* Works on the text alone, by matching brackets. A name that it does not understand stays longer.
 */
#include "decode/views/shared/short_name.h"

#include <ctype.h>
#include <sys/param.h>

#include "common/elf/names.h"
#include "common/memory.h"

#define LEAST_COLUMNS 8
#define ELLIPSIS "..."
#define OPERATOR "operator"
#define ANONYMOUS "(anonymous namespace)::"

static bool begins_with(const char *text, const char *start)
{
	return !strncmp(text, start, strlen(start));
}

/*
 * The length of the piece that `text` begins with: a whole group in brackets, an operator's name,
 * whose brackets match nothing, or else one byte.
 */
static size_t piece_length(const char *text)
{
	size_t length = 0, depth = 0;

	do {
		const char *at = text + length++;

		if (begins_with(at, OPERATOR "()") || begins_with(at, OPERATOR "[]"))
			length += strlen(OPERATOR) + 1;
		else if (begins_with(at, OPERATOR))
			length += strlen(OPERATOR) - 1 + strspn(at + strlen(OPERATOR), "<>=-");
		else if (begins_with(at, "->"))
			length++;
		else if (strchr("<({[", *at))
			depth++;
		else if (depth && strchr(">)}]", *at))
			depth--;
	} while (depth && text[length]);
	return length;
}

/* The first `separator` in `text` that is in no brackets, or NULL. */
static const char *find_outside(const char *text, const char *separator)
{
	for (; *text; text += piece_length(text))
		if (begins_with(text, separator))
			return text;
	return NULL;
}

/* Only a function template's name begins with its return type. */
static char *make_bare(const char *name)
{
	size_t length = name_bare_length(name);
	const char *start, *space;
	char *bare;

	/* What follows a dot is a name, as in Python's "f.<locals>.<lambda>". */
	if (length && name[length - 1] == '.')
		return memory_string(name);
	start = bare = memory_printf("%.*s", (int)length, name);
	while (name[length] == '<' && (space = find_outside(start, " ")) && space[1] &&
	       !memmem(start, (size_t)(space - start), OPERATOR, strlen(OPERATOR)))
		start = space + 1;
	memmove(bare, start, strlen(start) + 1);
	return bare;
}

/* Turns Rust's "<Type as Trait>::method" into "Type::method", in place. */
static void drop_trait(char *name)
{
	size_t length = *name == '<' ? piece_length(name) : 0;
	const char *as;

	if (length < 3 || !begins_with(name + length, "::"))
		return;
	name[length - 1] = '\0';
	as = find_outside(name + 1, " as ") ?: name + length - 1;
	memmove(name, name + 1, (size_t)(as - name - 1));
	memmove(name + (as - name - 1), name + length, strlen(name + length) + 1);
}

/* Empties the brackets, in place. Those after a dot stay, as in Go's "main.(*Server).Run". */
static void drop_arguments(char *name)
{
	char *out = name;

	drop_trait(name);
	for (const char *at = name; *at;) {
		size_t length = piece_length(at);
		bool is_list = strchr("<(", *at) && length > 2 && out > name && out[-1] != '.';

		if (begins_with(at, ANONYMOUS)) {
			length = strlen(ANONYMOUS);
		} else if (is_list) {
			*out++ = *at;
			*out++ = at[length - 1];
		} else if (begins_with(at, "{lambda")) {
			out = mempcpy(out, "{lambda}", MIN(length, strlen("{lambda}")));
		} else {
			memmove(out, at, length);
			out += length;
		}
		at += length;
	}
	*out = '\0';
}

/* Of Go's "example.com/app/store.(*DB).Get", what begins with the package's name, or "store/v2". */
static const char *skip_import_path(const char *name)
{
	const char *slash = memrchr(name, '/', strcspn(name, " :([<"));

	if (!slash || *name == '/' || !strchr(slash, '.'))
		return name;
	if (slash[1] == 'v' && isdigit((unsigned char)slash[2]))
		slash = memrchr(name, '/', (size_t)(slash - name));
	return slash ? slash + 1 : name;
}

/* Keeps the function and its class, in place. */
static void drop_namespaces(char *name)
{
	const char *kept = skip_import_path(name), *last = name, *colons;

	while ((colons = find_outside(last, "::"))) {
		kept = last;
		last = colons + strlen("::");
	}
	memmove(name, kept, strlen(kept) + 1);
}

char *short_name_of(const char *name, enum brevity brevity)
{
	char *text = make_bare(name);

	if (brevity >= BREVITY_NO_ARGUMENTS)
		drop_arguments(text);
	if (brevity >= BREVITY_NO_NAMESPACE)
		drop_namespaces(text);
	return text;
}

static bool begins_character(char byte)
{
	return (byte & 0xc0) != 0x80;
}

size_t short_name_columns(const char *text)
{
	size_t count = 0;

	for (; *text; text++)
		count += begins_character(*text);
	return count;
}

char *short_name_cut(const char *text, size_t columns)
{
	size_t left = MAX(columns, LEAST_COLUMNS), length = 0;

	if (short_name_columns(text) <= left)
		return memory_string(text);
	left -= strlen(ELLIPSIS);
	while (!begins_character(text[length]) || left--)
		length++;
	return memory_printf("%.*s" ELLIPSIS, (int)length, text);
}

char *short_name_fit(const char *name, size_t columns)
{
	char *text = memory_string(name), *cut;

	for (enum brevity brevity = BREVITY_BARE;
	     brevity <= BREVITY_NO_NAMESPACE && short_name_columns(text) > columns; brevity++) {
		free(text);
		text = short_name_of(name, brevity);
	}
	cut = short_name_cut(text, columns);
	free(text);
	return cut;
}
