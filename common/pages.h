/* SPDX-License-Identifier: BSD-2-Clause */
/* The size of this machine's pages, which on arm64 its kernel chooses: 4, 16 or 64 KiB. */
#pragma once

#include <unistd.h>

static inline size_t page_bytes(void)
{
	return (size_t)getpagesize();
}
