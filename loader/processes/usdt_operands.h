/* SPDX-License-Identifier: BSD-2-Clause */
/* Where a USDT probe's arguments are. A note gives each as SIZE@OPERAND, in the assembler's syntax.
 */
#pragma once

#include "include/marks.h"
#include "loader/processes/usdt_notes.h"

/* Reads argument `index` of the site, counted from 0. Returns 0 or -EINVAL, and logs nothing. */
int usdt_operand_parse(const struct binary *binary, const struct usdt_site *site, size_t index,
		       struct usdt_operand *operand, struct failure *failure);
