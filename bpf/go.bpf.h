/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The Go processes whose runtime the loader has understood. */
#pragma once

#include "bpf/shared.bpf.h"
#include "include/go.h"

/* By pid. Only the loader writes it. */
__weak MAP(iptbpf_go, HASH, __u32, struct go_layout, MAX_GO_PROCESSES);
