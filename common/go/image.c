// SPDX-License-Identifier: BSD-2-Clause
/* Bounded reads of a Go program's segments. */
#include "common/go/image.h"

#include <string.h>
#include <sys/param.h>

struct go_bytes go_bytes_from(struct go_bytes bytes, uint64_t offset)
{
	if (offset >= bytes.size)
		return (struct go_bytes){ 0 };
	return (struct go_bytes){ bytes.at + offset, bytes.size - offset };
}

uint64_t go_bytes_number(struct go_bytes bytes, uint64_t offset, size_t size)
{
	uint64_t value = 0;

	if (offset < bytes.size && size <= bytes.size - offset)
		memcpy(&value, bytes.at + offset, size);
	return value;
}

bool go_bytes_begin_with(struct go_bytes bytes, const void *start, size_t size)
{
	return bytes.at && bytes.size >= size && !memcmp(bytes.at, start, size);
}

bool go_bytes_take_varint(struct go_bytes *bytes, uint32_t *value)
{
	*value = 0;
	for (unsigned int shift = 0; shift < 32 && bytes->size; shift += 7) {
		uint8_t byte = *bytes->at++;

		bytes->size--;
		*value |= (byte & 0x7fU) << shift;
		if (byte < 0x80)
			return true;
	}
	return false;
}

struct go_bytes go_image_bytes(const struct go_image *image, uint64_t address, uint64_t most)
{
	for (size_t i = 0; i < image->count; i++) {
		const struct go_segment *segment = &image->segments[i];
		struct go_bytes bytes = go_bytes_from(segment->bytes, address - segment->address);

		if (bytes.size)
			return (struct go_bytes){ bytes.at, MIN(bytes.size, most) };
	}
	return (struct go_bytes){ 0 };
}

uint64_t go_image_word(const struct go_image *image, uint64_t address)
{
	return go_bytes_number(go_image_bytes(image, address, GO_WORD), 0, GO_WORD);
}
