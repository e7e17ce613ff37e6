// SPDX-License-Identifier: BSD-2-Clause
/* An item is a source and a type, each known by its place in a table of names. */
#include "loader/trigger/capture.h"

#include <errno.h>
#include <stdio.h>
#include <strings.h>

#include "common/memory.h"
#include "common/text.h"
#include "include/recording.h"

#define SOURCE_REMEDY "give arg1 to arg6 or return, as in arg1:string,return"

_Static_assert(CAPTURE_MAX_ITEMS == RECORD_MAX_CAPTURED, "a record holds each item");

static const char *const sources[] = {
	"arg1", "arg2", "arg3", "arg4", "arg5", "arg6", [CAPTURE_RETURN] = "return"
};
static const char *const types[] = { [CAPTURE_NUMBER] = "",
				     [CAPTURE_INT] = ":int",
				     [CAPTURE_HEX] = ":hex",
				     [CAPTURE_STRING] = ":string" };

/* The place among `names` of the first `length` characters of `text`, or `count`. */
static size_t find_name(const char *const *names, size_t count, const char *text, size_t length)
{
	size_t i = 0;

	while (i < count &&
	       (strlen(names[i]) != length || strncasecmp(names[i], text, length) != 0))
		i++;
	return i;
}

static int parse_item(const char *item, struct capture_list *list, struct failure *failure)
{
	const char *colon = strchrnul(item, ':');
	size_t source = find_name(sources, ARRAY_SIZE(sources), item, (size_t)(colon - item));
	size_t type = find_name(types, ARRAY_SIZE(types), colon, strlen(colon));

	if (source == ARRAY_SIZE(sources))
		return failure_set(failure, -EINVAL, SOURCE_REMEDY, "--capture cannot take '%.40s'",
				   item);
	if (type == ARRAY_SIZE(types))
		return failure_set(failure, -EINVAL,
				   "give :string, :int or :hex, or none for a 64-bit number",
				   "--capture has no type '%.40s'", colon);
	if (list->count == CAPTURE_MAX_ITEMS)
		return failure_set(failure, -EINVAL, "name fewer",
				   "--capture takes at most %d values", CAPTURE_MAX_ITEMS);
	list->sources[list->count] = (uint8_t)source;
	list->types[list->count++] = (uint8_t)type;
	return 0;
}

int capture_parse(const char *text, struct capture_list *list, struct failure *failure)
{
	char *copy = memory_string(text), *rest, *item = strtok_r(copy, ", ", &rest);
	int error = item ? 0 : failure_set(failure, -EINVAL, SOURCE_REMEDY, "--capture is empty");

	for (; item && !error; item = strtok_r(NULL, ", ", &rest))
		error = parse_item(item, list, failure);
	free(copy);
	return error;
}

size_t capture_count_results(const struct capture_list *list)
{
	size_t count = 0;

	for (size_t i = 0; i < list->count; i++)
		count += list->sources[i] == CAPTURE_RETURN;
	return count;
}

/*
 * Text past the limit is cut before a whole UTF-8 character, and dots stand for the rest. A
 * recording has \xNN for unprintable bytes, so the backslash of a \x that is really there is
 * written so too.
 */
static void format_text(const char *text, char *out, size_t size)
{
	size_t length = strnlen(text, CAPTURE_TEXT_BYTES + 1), kept = length, used = 0;

	if (length > CAPTURE_TEXT_BYTES)
		for (kept = CAPTURE_TEXT_BYTES;
		     kept > CAPTURE_TEXT_BYTES - 3 && (text[kept] & 0xc0) == 0x80;)
			kept--;
	for (size_t i = 0; i < kept && used < size; i++) {
		if (text[i] == '\\' && text[i + 1] == 'x')
			used += (size_t)snprintf(out + used, size - used, "\\x5c");
		else
			used += (size_t)snprintf(out + used, size - used, "%c", text[i]);
	}
	if (kept < length && used < size)
		snprintf(out + used, size - used, "...");
}

void capture_format(const struct capture_list *list, size_t item, const struct captured *value,
		    char out[CAPTURE_FORMATTED_BYTES])
{
	size_t used =
		(size_t)snprintf(out, CAPTURE_FORMATTED_BYTES,
				 "%s%s=", sources[list->sources[item]], types[list->types[item]]);
	size_t room = CAPTURE_FORMATTED_BYTES - used;

	if (!value->has_number)
		return;
	switch ((enum capture_type)list->types[item]) {
	case CAPTURE_NUMBER:
		snprintf(out + used, room, "%lld", (long long)value->number);
		break;
	case CAPTURE_INT:
		snprintf(out + used, room, "%d", (int)value->number);
		break;
	case CAPTURE_HEX:
		snprintf(out + used, room, "0x%llx", value->number);
		break;
	case CAPTURE_STRING:
		format_text(value->has_text ? value->text : "", out + used, room);
		break;
	}
}

struct plan_options capture_plan_options(const struct capture_list *list)
{
	struct plan_options options = { 0 };

	for (size_t i = 0; i < list->count; i++) {
		options.keeps_result |= list->sources[i] == CAPTURE_RETURN;
		options.keeps_arguments |= list->sources[i] != CAPTURE_RETURN;
		options.keeps_strings |= list->types[i] == CAPTURE_STRING;
	}
	return options;
}
