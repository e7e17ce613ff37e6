// SPDX-License-Identifier: BSD-2-Clause
/* Finds a map in the skeleton by its name. */
#include "loader/bpf/named_maps.h"

#include <errno.h>

#include "loader/bpf/internal.h"

int programs_map_fd(const struct programs *programs, const char *name)
{
	return programs ? bpf_object__find_map_fd_by_name(programs->skeleton->obj, name) : -ENOENT;
}
