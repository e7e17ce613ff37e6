// SPDX-License-Identifier: BSD-2-Clause
#include "common/symbols/build_id.h"

#define PERF_BUILD_ID_BYTES 20

bool build_id_matches(const struct build_id *a, const struct build_id *b)
{
	if (a->size != b->size && a->size != PERF_BUILD_ID_BYTES && b->size != PERF_BUILD_ID_BYTES)
		return false;
	for (size_t i = 0; i < (a->size == b->size ? a->size : PERF_BUILD_ID_BYTES); i++)
		if ((i < a->size ? a->bytes[i] : 0) != (i < b->size ? b->bytes[i] : 0))
			return false;
	return a->size && b->size;
}
