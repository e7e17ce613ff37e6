/* SPDX-License-Identifier: BSD-2-Clause */
#pragma once

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

/* Under start_target, waits for the test's release_target. Otherwise does nothing. */
static inline void gate_wait(void)
{
	const char *path = getenv("GATE");
	char byte;
	int fd;

	if (!path)
		return;
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0 || read(fd, &byte, 1) != 1)
		exit(1);
	close(fd);
	unsetenv("GATE");
}
