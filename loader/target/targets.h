/* SPDX-License-Identifier: BSD-2-Clause */
/* The processes and threads that the user named, and whether they are still there. */
#pragma once

#include "common/parse.h"

struct target {
	uint32_t pid;
	uint32_t tid; /* 0 for the whole process */
	int pidfd; /* -1 once it is gone */
};

/* A zeroed list is empty. */
struct targets {
	ARRAY(struct target) list;
	struct id_list pids; /* the threads' processes too */
};

/* Each logs its failure. The `pidfd` of the new target becomes readable when its process ends. */
int targets_add_process(struct targets *targets, uint32_t pid);
int targets_add_thread(struct targets *targets, uint32_t tid);

/* False if none was named. */
bool targets_all_gone(struct targets *targets);

/* Such as "server (1234)" or "3 processes", in memory that the caller frees. */
char *targets_describe(const struct targets *targets);

void targets_free(struct targets *targets);
