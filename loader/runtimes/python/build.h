/* SPDX-License-Identifier: BSD-2-Clause */
/* Tells whether a binary is CPython, and which. */
#pragma once

#include "common/elf/binary.h"
#include "loader/runtimes/python/layouts.h"

/* Addresses are the file's own, and 0 for what it does not define. */
struct python_build {
	/* A program that links to libpython may define these too, and its copies are then used. */
	uint64_t runtime, code_type;
	struct address_range evaluator; /* _PyEval_EvalFrameDefault; only an interpreter has it */
	struct python_version version; /* zeros unless it is an interpreter that we can read */
	char name[64]; /* of an interpreter, for messages: "a debug build of Python 3.12.1" */
};

/* Gives zeros for any other binary. Logs nothing. */
struct python_build python_build_of(const struct binary *binary);
