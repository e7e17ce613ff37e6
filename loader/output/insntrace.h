/* SPDX-License-Identifier: BSD-2-Clause */
/* The two text files that Fuchsia's insntrace writes beside its traces. */
#pragma once

#include "include/recording.h"

/* Each appends to `fd`, and returns 0 or a negative errno. */
int insntrace_list_stream(int fd, struct stream_id id, const char *file_name);
int insntrace_describe_cpu(int fd, const struct record_pt_config *config);
