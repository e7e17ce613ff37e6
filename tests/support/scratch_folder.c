// SPDX-License-Identifier: BSD-2-Clause
#include "tests/support/scratch_folder.h"

#include <err.h>
#include <ftw.h>
#include <stdio.h>
#include <unistd.h>

#include "common/memory.h"

#define OPEN_FOLDERS 16

static char *folder;

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
	return remove(path);
}

static void remove_folder(void)
{
	nftw(folder, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
	free(folder);
}

void scratch_folder_enter(void)
{
	if (folder)
		remove_folder();
	else
		atexit(remove_folder);
	folder = memory_printf("%s/iptbpf-test-XXXXXX", getenv("TMPDIR") ?: "/tmp");
	if (!mkdtemp(folder) || chdir(folder))
		err(1, "%s", folder);
}
