// SPDX-License-Identifier: BSD-2-Clause
/* Demangles names, and finds the shorter spellings by which a user may mean a function. */
#include "common/elf/names.h"

#include <ctype.h>
#include <setjmp.h>
#include <string.h>

#include "common/memory.h"
#include "common/text.h"

/*
 * libiberty's two demanglers may be linked into any program, but its headers bring in one that
 * is under the GPL. So they are declared here, and nothing else of that library is used.
 */
typedef void demangler_output(const char *text, size_t length, void *context);
typedef int demangler(const char *name, int options, demangler_output *output, void *context);
demangler cplus_demangle_v3_callback, rust_demangle_callback;

/* libiberty's DMGL_PARAMS, DMGL_ANSI and DMGL_RET_DROP. */
#define WITH_PARAMETERS (1 << 0)
#define WITH_QUALIFIERS (1 << 1)
#define WITHOUT_RETURN_TYPE (1 << 6)

/* A short name can expand without bounds, since each part may repeat earlier ones. */
#define MAX_DEMANGLED_BYTES 16384

/* How the demangler writes a suffix such as ".isra.0". */
#define CLONE_MARK " [clone "

struct demangled_text {
	char text[MAX_DEMANGLED_BYTES];
	size_t length;
	jmp_buf full; /* the only way to stop a demangler from its callback */
};

static void append_text(const char *text, size_t length, void *context)
{
	struct demangled_text *out = context;

	if (length >= sizeof(out->text) - out->length)
		longjmp(out->full, 1);
	if (length)
		memcpy(out->text + out->length, text, length);
	out->length += length;
}

/* Returns false if the name is not in this demangler's scheme, or the result is too long. */
static bool run_demangler(demangler *demangle, const char *name, struct demangled_text *out)
{
	out->length = 0;
	if (setjmp(out->full))
		return false;
	return demangle(name, WITH_PARAMETERS | WITH_QUALIFIERS | WITHOUT_RETURN_TYPE, append_text,
			out);
}

char *name_demangle(const char *name)
{
	const char *suffix = strchrnul(name, '@');
	struct demangled_text out;
	char *mangled, *whole, *printable;

	if (strncmp(name, "_Z", 2) != 0 && strncmp(name, "_R", 2) != 0)
		return text_printable_copy(name);
	mangled = memory_printf("%.*s", (int)(suffix - name), name);
	/* Rust's older scheme is valid C++ too, with a hash that nobody wants to read. */
	if (run_demangler(rust_demangle_callback, mangled, &out) ||
	    run_demangler(cplus_demangle_v3_callback, mangled, &out))
		whole = memory_printf("%.*s%s", (int)out.length, out.text, suffix);
	else
		whole = memory_string(name);
	printable = text_printable_copy(whole);
	free(whole);
	free(mangled);
	return printable;
}

/* Finds ".WORD" followed by a dot, a closing bracket or the name's end. Else returns NULL. */
static const char *find_suffix(const char *name, const char *word)
{
	size_t length = strlen(word);

	for (const char *at = strchr(name, '.'); at; at = strchr(at + 1, '.'))
		if (!strncmp(at + 1, word, length) && strchr(".]", at[1 + length]))
			return at;
	return NULL;
}

/* Where the compiler's additions to a name begin, or its end. */
static const char *clone_suffix(const char *name)
{
	static const char *const words[] = { "cold",	   "part",     "isra",
					     "constprop",  "lto_priv", "llvm",
					     "localalias", "__uniq",   "specialized" };
	const char *first = strstr(name, CLONE_MARK);

	if (first)
		return first;
	first = name + strlen(name);
	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		const char *found = find_suffix(name, words[i]);

		if (found && found < first)
			first = found;
	}
	return first;
}

bool name_is_clone(const char *name)
{
	return *clone_suffix(name);
}

size_t name_unclone_length(const char *name)
{
	return (size_t)(clone_suffix(name) - name);
}

bool name_is_cold_part(const char *name)
{
	return find_suffix(name, "cold");
}

bool name_is_part(const char *name)
{
	return find_suffix(name, "part") && !name_is_cold_part(name);
}

/* The length without the bracketed group that ends at `length`, if one does. */
static size_t without_group(const char *name, size_t length, char opening, char closing)
{
	size_t depth = 0;

	if (!length || name[length - 1] != closing)
		return length;
	for (size_t i = length; i--;) {
		depth += name[i] == closing;
		if (name[i] == opening && !--depth)
			return i ? i : length;
	}
	return length;
}

static size_t without_parameters(const char *name, size_t length)
{
	size_t end = length;

	/* Qualifiers, such as " const &&", follow the list. */
	while (end && (islower((unsigned char)name[end - 1]) || strchr(" &", name[end - 1])))
		end--;
	return end && name[end - 1] == ')' ? without_group(name, end, '(', ')') : length;
}

#define SPELLINGS 4

/* Each way to write a name is a prefix of it. This stores their lengths, longest first. */
static void find_spellings(const char *name, size_t lengths[SPELLINGS])
{
	lengths[0] = (size_t)(clone_suffix(name) - name);
	lengths[1] = without_parameters(name, lengths[0]);
	lengths[2] = without_group(name, lengths[1], '<', '>');
	lengths[3] = without_group(name, lengths[2], '[', ']'); /* as in [abi:cxx11] */
}

static bool is_word_character(char character)
{
	return isalnum((unsigned char)character) || character == '_';
}

/* The length of the template arguments or the ABI tag that begin at `name[at]`, or 0. */
static size_t arguments_length(const char *name, size_t at)
{
	const char *start = name + at, *end = start;
	size_t depth = 0, parentheses = 0;

	if (!strncmp(start, "[abi:", 5))
		return strchr(start, ']') ? (size_t)(strchr(start, ']') + 1 - start) : 0;
	/* Rust writes a function's arguments as "f::<u32>". */
	if (!strncmp(start, "::<", 3) && strncmp(start, "::<impl ", 8) != 0)
		end += 2;
	else if (*start != '<' || !at || (!is_word_character(start[-1]) && start[-1] != ']') ||
		 (at >= 8 && !strncmp(start - 8, "operator", 8)))
		return 0;
	/* An expression among the arguments is in parentheses, and Rust has "fn() -> T". */
	for (; *end; end++) {
		parentheses += (*end == '(') - (parentheses && *end == ')');
		depth += !parentheses && *end == '<';
		if (!parentheses && *end == '>' && end[-1] != '-' && !--depth)
			return (size_t)(end + 1 - start);
	}
	return 0;
}

/*
 * Whether `typed` spells the first `length` characters of `name`. It may leave out or empty any
 * list of template arguments, and differ in spaces that separate no words, as in "> >".
 */
static bool spells(const char *name, size_t length, const char *typed)
{
	size_t at = 0;

	while (at < length) {
		size_t skipped = arguments_length(name, at);
		bool follows_word = at && is_word_character(name[at - 1]);

		if (skipped && !strncmp(typed, "<>", 2)) {
			typed += 2;
			at += skipped;
		} else if (skipped && strncmp(name + at, typed, name[at] == ':' ? 3 : 1) != 0) {
			at += skipped;
		} else if (name[at] == *typed) {
			at++;
			typed++;
		} else if (name[at] == ' ' && !(follows_word && is_word_character(name[at + 1]))) {
			at++;
		} else if (*typed == ' ' && !(follows_word && is_word_character(name[at]))) {
			typed++;
		} else {
			return false;
		}
	}
	return !*typed;
}

bool name_is_entry_of(const char *name, const char *typed)
{
	size_t lengths[SPELLINGS];

	/* This settles nearly every name of a large program. */
	for (size_t i = 0; is_word_character(typed[i]); i++)
		if (name[i] != typed[i])
			return false;
	if (!strcmp(name, typed))
		return true;
	if (name_is_cold_part(name))
		return false;
	find_spellings(name, lengths);
	for (size_t i = 0; i < SPELLINGS; i++)
		if (spells(name, lengths[i], typed))
			return true;
	return false;
}

bool name_matches(const char *demangled, const char *typed)
{
	return name_is_entry_of(demangled, typed) &&
	       (!name_is_part(demangled) || !strcmp(demangled, typed));
}

size_t name_bare_length(const char *demangled)
{
	size_t lengths[SPELLINGS];

	find_spellings(demangled, lengths);
	return lengths[SPELLINGS - 1];
}

char *name_without_arguments(const char *demangled, bool *is_template)
{
	size_t lengths[SPELLINGS], used = 0;
	char *plain = memory_string(demangled);

	find_spellings(demangled, lengths);
	*is_template = lengths[2] < lengths[1];
	for (size_t at = 0, skipped; at < lengths[1]; at += skipped ?: 1) {
		skipped = arguments_length(demangled, at);
		*is_template |= skipped && demangled[at] != '[';
		if (!skipped)
			plain[used++] = demangled[at];
	}
	plain[used] = '\0';
	return plain;
}
