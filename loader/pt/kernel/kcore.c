// SPDX-License-Identifier: BSD-2-Clause
#include "loader/pt/kernel/kcore.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "common/file.h"

int kcore_open(const char *path, struct kcore *kcore)
{
	Elf64_Ehdr header;

	*kcore = (struct kcore){ .fd = open(path, O_RDONLY | O_CLOEXEC) };
	if (kcore->fd < 0)
		return -errno;
	if (pread(kcore->fd, &header, sizeof(header), 0) != sizeof(header) ||
	    memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
		return -ENOEXEC;
	for (size_t i = 0; i < header.e_phnum; i++) {
		Elf64_Phdr entry;

		if (pread(kcore->fd, &entry, sizeof(entry),
			  (off_t)(header.e_phoff + i * sizeof(entry))) != sizeof(entry))
			return -ENOEXEC;
		if (entry.p_type == PT_LOAD)
			array_push(&kcore->segments, (struct segment){ .address = entry.p_vaddr,
								       .offset = entry.p_offset,
								       .size = entry.p_filesz });
	}
	return 0;
}

void kcore_close(struct kcore *kcore)
{
	file_close(&kcore->fd);
	array_free(&kcore->segments);
}

bool kcore_read(const struct kcore *kcore, uint64_t address, void *bytes, size_t size)
{
	memset(bytes, 0, size);
	array_for_each(segment, &kcore->segments) {
		uint64_t into = address - segment->address;

		if (into < segment->size)
			return pread(kcore->fd, bytes, MIN(size, segment->size - into),
				     (off_t)(segment->offset + into)) > 0;
	}
	return false;
}
