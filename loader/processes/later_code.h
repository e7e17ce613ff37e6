/* SPDX-License-Identifier: BSD-2-Clause */
/* Whether it is worth waiting for a name that a target's present files lack. */
#pragma once

#include "loader/processes/code_files.h"

/*
 * False only if `files` are a program with all the libraries that it needs, and none of them calls
 * anything that loads a library or runs another program. Logs nothing.
 */
bool later_code_is_possible(const struct code_files *files);
