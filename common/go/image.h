/* SPDX-License-Identifier: BSD-2-Clause */
/* The segments of a Go program, at the addresses that the linker gave them. They are untrusted. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define GO_MAX_SEGMENTS 16
#define GO_WORD sizeof(uint64_t)

struct go_bytes {
	const uint8_t *at;
	size_t size;
};

struct go_segment {
	uint64_t address;
	struct go_bytes bytes; /* with relative relocations applied */
	bool is_writable;
};

struct go_image {
	struct go_segment segments[GO_MAX_SEGMENTS];
	size_t count;
};

/* The bytes from `offset` on; none if that lies beyond them. */
struct go_bytes go_bytes_from(struct go_bytes bytes, uint64_t offset);

/* The little-endian number of `size` bytes at `offset`, or 0 if it lies beyond them. */
uint64_t go_bytes_number(struct go_bytes bytes, uint64_t offset, size_t size);

bool go_bytes_begin_with(struct go_bytes bytes, const void *start, size_t size);

/* Takes a varint of up to 32 bits off the front. Returns false if there is none. */
bool go_bytes_take_varint(struct go_bytes *bytes, uint32_t *value);

/* At most `most` bytes from `address` on, within its segment. None outside any segment. */
struct go_bytes go_image_bytes(const struct go_image *image, uint64_t address, uint64_t most);

/* The 64 bits at `address`, or 0. */
uint64_t go_image_word(const struct go_image *image, uint64_t address);
