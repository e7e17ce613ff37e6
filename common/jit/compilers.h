/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the recorder and the decoder know about JIT compilers: the files by which they are
 * recognized, and what makes each name its code. Only compilers.c knows them by name.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct jit_compiler {
	const char *name;
	const char *files; /* a pattern for the name of the ELF file that holds it */
	const char *precompiled; /* one for its files of code that are not ELF, or NULL */
	const char *flags; /* how to start a program so that its code gets names and callers */
	const char *frame_pointers; /* the part that gives callers; NULL if it always has them */
	/* A command that names the code of a running process, around its pid; or NULL. */
	const char *command_before_pid, *command_after_pid;
};

/* The compiler that the mapped file at `path` holds, or NULL. */
const struct jit_compiler *jit_compiler_of_file(const char *path);

/*
 * Whether a mapping that has no ELF file may hold compiled code: it is anonymous or shared memory,
 * or a precompiled file of `compiler`, which may be NULL.
 */
bool jit_compiler_may_own(const struct jit_compiler *compiler, const char *path);

/*
 * What to do so that the code gets names, as the end of a sentence. `compiler` is NULL for an
 * unknown one, and `pid` is 0 for several processes. The caller frees the text.
 */
char *jit_compiler_advice(const struct jit_compiler *compiler, uint32_t pid);

/*
 * A compiler announces its jitdump by mapping it as code. Returns the pid in the name of such a
 * file, which is that of the process's own namespace, or 0 if `path` is something else.
 */
uint32_t jit_dump_pid(const char *path);

/* The name of a perf map or a jitdump with PID in place of its pid; any other name as it is. */
const char *jit_file_without_pid(const char *name);
