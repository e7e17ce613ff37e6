/* SPDX-License-Identifier: BSD-2-Clause */
/* Numbers as people type them. Each returns 0, -EINVAL or -ERANGE, and logs nothing. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/memory.h"

/* Ids of processes, threads or CPUs, without repeats. */
struct id_list {
	uint32_t *items;
	size_t count, capacity;
};

int parse_number(const char *text, uint64_t *value); /* 42, 0x2a */
int parse_size(const char *text, uint64_t *bytes); /* 4096, 4M, 4MiB, 4m, 1.5 GB: powers of 1024 */
int parse_duration(const char *text, uint64_t *ns); /* 1.5s, 500us, 2ms, 10m, 1h; 3 is seconds */
int parse_id_list(const char *text, struct id_list *list); /* appends 0-3,8 */

bool id_list_has(const struct id_list *list, uint32_t id);
void id_list_add(struct id_list *list, uint32_t id);
