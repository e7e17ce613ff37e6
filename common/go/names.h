/* SPDX-License-Identifier: BSD-2-Clause */
/* What the name of a Go function tells. */
#pragma once

#include <stdbool.h>

/*
 * Whether it is of the runtime or the standard library, as "net/http.(*conn).serve" is, so that an
 * explanation need not go into it.
 */
bool go_name_is_standard(const char *name);
