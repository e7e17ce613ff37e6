/* SPDX-License-Identifier: BSD-2-Clause */
/* All runtimes as one. Each function passes its call to every module; see runtime.h. */
#pragma once

#include "loader/runtimes/runtime.h"

struct runtimes;

/* Copies `host`. */
struct runtimes *runtimes_new(const struct runtime_host *host);

/* The rest accept a NULL `runtimes`, and then do nothing. */
void runtimes_free(struct runtimes *runtimes);
void runtimes_mapped(struct runtimes *runtimes, const struct mapped_file *mapped,
		     struct cached_binary *binary);
void runtimes_follow(struct runtimes *runtimes, const struct record *record);
void runtimes_amend_stack(struct runtimes *runtimes, const struct runtime_stack *stack);
const char *runtimes_thread_name(struct runtimes *runtimes, uint32_t pid, uint32_t tid);
void runtimes_take_message(struct runtimes *runtimes, const struct message *message,
			   const struct record *base);
void runtimes_note_hit(struct runtimes *runtimes, const struct trigger_message *hit,
		       const struct record *trigger);
void runtimes_tidy(struct runtimes *runtimes);
void runtimes_close_recording(struct runtimes *runtimes);
