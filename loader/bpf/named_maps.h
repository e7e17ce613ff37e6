/* SPDX-License-Identifier: BSD-2-Clause */
/* For a module that has a BPF map of its own, and alone knows what it holds. */
#pragma once

#include "loader/bpf/programs.h"

/* The map's descriptor, which stays the programs'; or a negative errno. Takes NULL. */
int programs_map_fd(const struct programs *programs, const char *name);
