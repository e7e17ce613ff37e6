/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Where Go's runtime keeps its state, which changes from release to release. No table of releases
 * is needed: each program describes the runtime's structs itself, as it does any other type.
 */
#pragma once

#include "common/go/table.h"
#include "include/go.h"

/* Returns NULL, or else why there is no layout, as a static text in lower case. */
const char *go_layout_read(const struct go_table *table, struct go_layout *layout);

/* The address of the runtime's words for the values of g.waitreason, or 0. */
uint64_t go_wait_reasons_find(const struct go_table *table);

/* The words for one value, such as "chan receive", without a NUL. None if it has none. */
struct go_bytes go_wait_reason(const struct go_table *table, uint64_t reasons, uint8_t value);
