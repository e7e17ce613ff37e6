/* SPDX-License-Identifier: BSD-2-Clause */
/* Turns perf's news of patched and new kernel code into records. */
#pragma once

#include <linux/perf_event.h>

#include "loader/pt/kernel/kcore.h"

struct kernel_changes {
	const struct kcore *kcore;
	const struct record_sink *sink;
	uint64_t last_ns; /* of the last news, or of the start */
};

/* Of the event, one for each CPU, that brings such news. */
struct perf_event_attr kernel_changes_attributes(void);

/* A perf_record_handler, whose context is a struct kernel_changes. */
void kernel_changes_take(void *context, const struct perf_event_header *header);
