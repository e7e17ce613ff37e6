/* SPDX-License-Identifier: BSD-2-Clause */
/* What the output is told about a file of code, so that it keeps a copy just as long as needed. */
#pragma once

#include <stdint.h>

enum image_use_kind {
	/*
	 * A traced process has mapped the binary, which may be held already. `fd` must stay open
	 * until the release that names it. A file that is out of reach has its path as its name,
	 * and an `fd` of -1.
	 */
	IMAGE_HELD,
	IMAGE_RELEASED,
	IMAGE_NEEDED, /* data of `time_ns` refers to it; a name that was never held is ignored */
	IMAGE_REPLACED, /* the file is needed now, may have changed, and may be closed at once */
	/*
	 * The same for a log whose later entries do earlier recordings no harm, so that all can
	 * share one copy. That is kept for as long as the log is GROWING, and not yet GROWN.
	 */
	IMAGE_GROWING,
	IMAGE_GROWN
};

struct image_use {
	enum image_use_kind kind;
	const char *name; /* in the images folder */
	int fd; /* stays the caller's */
	uint64_t time_ns;
};
