/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Some programs copy their own code and map the copy over the original, usually to have it on huge
 * pages. A uprobe's int3 is copied too, the kernel no longer knows it, and the program dies of
 * SIGTRAP. A uprobe that is placed after the move is never reached, and the kernel places none in
 * code that is writable. Nothing here logs.
 */
#pragma once

#include "common/elf/binary.h"
#include "common/failure.h"

enum code_mover {
	MOVER_NONE, /* no sign of it, which is no proof */
	MOVER_ON_REQUEST, /* Node.js, which does so under --use-largepages */
	MOVER_LIKELY, /* the file has code that maps executable memory over a fixed address */
};

/* Reads all the file's code, so the caller should keep the answer. */
enum code_mover code_mover_in(struct binary *binary);

/*
 * Returns -EOPNOTSUPP if process `pid` is a binary translator, such as Valgrind, which runs only
 * copies of the code; else 0. A command that is `yet_to_run` may have one behind a wrapper.
 */
int code_mover_check_translator(uint32_t pid, bool yet_to_run, struct failure *failure);

/* Whether a command line or a script mentions a translator, or a library that moves any code. */
bool code_mover_is_named(const char *text);

/* Whether the command line or the environment of process `pid` asks for such a move. */
bool code_mover_is_asked(uint32_t pid, enum code_mover mover);

/*
 * Whether the process has a shadow stack, or asks for one. Kernels leave that alone when they do a
 * probed call, and the callee's return would kill the process.
 */
bool code_mover_has_shadow_stack(uint32_t pid);

/* Whether the file's own `address` is loaded writable, as with `ld -N`. */
bool code_mover_is_writable(const struct binary *binary, uint64_t address);

/*
 * Finds `bias`, the distance from the file's own addresses to those in process `pid`, and returns
 * whether `address`, which is the file's own, is writable or replaced by other memory. If the
 * process does not map the file, returns false and leaves `bias` alone.
 */
bool code_mover_has_moved(uint32_t pid, int fd, const struct binary *binary, uint64_t address,
			  uint64_t *bias);
