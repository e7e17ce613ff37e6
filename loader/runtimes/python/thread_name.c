// SPDX-License-Identifier: BSD-2-Clause
/* Goes through the object's attributes, which lie in its dict or, until it needs one, beside it. */
#include "loader/runtimes/python/thread_name.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "common/file.h"
#include "loader/host/proc.h"
#include "loader/runtimes/python/objects.h"

#define MAX_ATTRIBUTES 64 /* that are looked at; Thread sets its own first */
#define MAX_INDEX_BITS 24
#define STRING_COPY_BYTES 384
#define ENTRY_BYTES 16 /* a key and a value, in a dict that has only strings as keys */

struct thread_reader {
	const struct python_version *version;
	int fd; /* its memory */
};

/* Attributes' names, and their values unless those are in the keys' own entries. */
struct attributes {
	uint64_t keys, values;
};

/* 0 if it cannot be read. */
static uint64_t word_at(const struct thread_reader *reader, uint64_t address)
{
	uint64_t word;

	return pread(reader->fd, &word, sizeof(word), (off_t)address) == sizeof(word) ? word : 0;
}

static bool string_at(const struct thread_reader *reader, uint64_t address,
		      char text[PYTHON_THREAD_NAME_BYTES])
{
	uint8_t bytes[STRING_COPY_BYTES];
	ssize_t size = pread(reader->fd, bytes, sizeof(bytes), (off_t)address);

	return size > 0 && python_string_text(&reader->version->layout,
					      (struct python_copy){ bytes, (size_t)size }, text,
					      PYTHON_THREAD_NAME_BYTES);
}

static struct attributes attributes_of(const struct thread_reader *reader, uint64_t object)
{
	uint64_t type = word_at(reader, object + PYTHON_OBJECT_TYPE);
	uint64_t dict = word_at(reader, object + PYTHON_OBJECT_DICT);
	struct attributes found = { word_at(reader, type + reader->version->type_shared_keys), 0 };

	if (dict & 1) /* in 3.12, the values' address less 1 */
		found.values = dict + 1;
	else if (dict)
		found = (struct attributes){ word_at(reader, dict + PYTHON_DICT_KEYS),
					     word_at(reader, dict + PYTHON_DICT_VALUES) };
	else if (reader->version->minor == 11)
		found.values = word_at(reader, object + PYTHON_OBJECT_VALUES);
	else if (word_at(reader, type + PYTHON_TYPE_FLAGS) & PYTHON_FLAG_INLINE_VALUES)
		found.values = object + word_at(reader, type + PYTHON_TYPE_BASIC_SIZE);
	return found;
}

/* The address of the attribute's value, or 0. */
static uint64_t find_attribute(const struct thread_reader *reader, struct attributes attributes,
			       const char *wanted)
{
	uint8_t index_bits = (uint8_t)word_at(reader, attributes.keys + PYTHON_KEYS_INDEX_BITS);
	uint8_t has_only_strings = (uint8_t)word_at(reader, attributes.keys + PYTHON_KEYS_KIND);
	uint64_t count = word_at(reader, attributes.keys + PYTHON_KEYS_COUNT), entry;

	if (!has_only_strings || index_bits > MAX_INDEX_BITS)
		return 0;
	entry = attributes.keys + PYTHON_KEYS_INDICES + (1U << index_bits);
	for (uint64_t i = 0; i < count && i < MAX_ATTRIBUTES; i++, entry += ENTRY_BYTES) {
		uint64_t value = attributes.values + reader->version->values_items + i * 8;
		char key[PYTHON_THREAD_NAME_BYTES];

		if (string_at(reader, word_at(reader, entry), key) && !strcmp(key, wanted))
			return word_at(reader, attributes.values ? value : entry + 8);
	}
	return 0;
}

/* An int of two digits, as an address is. */
static uint64_t address_at(const struct thread_reader *reader, uint64_t integer)
{
	uint64_t digits = word_at(reader, integer + PYTHON_INTEGER_DIGITS);

	return (uint32_t)digits | digits >> 32 << PYTHON_DIGIT_BITS;
}

bool python_thread_name(const struct python_version *version, uint32_t tid, uint64_t object,
			uint64_t thread, char name[PYTHON_THREAD_NAME_BYTES])
{
	struct thread_reader reader = { version, proc_open(tid, "mem", O_RDONLY) };
	struct attributes attributes = attributes_of(&reader, object);
	bool found = string_at(&reader, find_attribute(&reader, attributes, "_name"), name) &&
		     name[0] &&
		     address_at(&reader, find_attribute(&reader, attributes, "_ident")) == thread;

	file_close(&reader.fd);
	return found;
}
