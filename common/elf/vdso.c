// SPDX-License-Identifier: BSD-2-Clause
/* Copies a vDSO into a file in memory, so that it can be opened like any other binary. */
#include "common/elf/vdso.h"

#include <elf.h>
#include <errno.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "common/file.h"
#include "common/memory.h"
#include "common/pages.h"

int vdso_open_copy(const void *bytes, size_t size)
{
	int fd = memfd_create("vdso", MFD_CLOEXEC);
	int error = fd < 0 ? -errno : file_write_all(fd, bytes, size);

	if (error)
		file_close(&fd);
	return error ?: fd;
}

int vdso_open_own(void)
{
	// NOLINTNEXTLINE(performance-no-int-to-ptr)
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
	size_t size;

	if (!header)
		return -ENOENT;
	/* The section headers are the image's last bytes, and its mapping ends with their page. */
	size = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
	return vdso_open_copy(header, roundup(size, page_bytes()));
}
