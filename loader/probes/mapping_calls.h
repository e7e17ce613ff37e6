/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Reads the constants that a file's code passes to mmap, mremap and mprotect, to tell whether it
 * maps memory over code. The answers are guesses, since nothing is run. Nothing here logs.
 */
#pragma once

#include "common/elf/binary.h"

/* Whether the file seems to put executable memory in the place of loaded code. */
bool mapping_calls_replace_code(struct binary *binary);

/* Whether the file has a way to learn where any loaded code is, without an address of it. */
bool mapping_calls_locate_code(struct binary *binary);
