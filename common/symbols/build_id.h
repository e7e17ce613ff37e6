/* SPDX-License-Identifier: BSD-2-Clause */
/* Comparing build ids. */
#pragma once

#include "include/recording.h"

/* perf and the kernel cut an id to 20 bytes or pad it with zeros; such a one still matches. */
bool build_id_matches(const struct build_id *a, const struct build_id *b);
