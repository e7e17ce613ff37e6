// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "bpf/shared.bpf.h"

const volatile struct probe_settings settings = {};
struct probe_state state = {};

char LICENSE[] SEC("license") = "Dual BSD/GPL";
