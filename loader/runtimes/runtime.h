/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The interface of a runtime: a module that knows how one language's programs differ from C's. It
 * watches the traced processes, and says what it learns in records that name no language. Only the
 * table in runtimes.c knows the modules by name.
 */
#pragma once

#include "common/unwind/unwind.h"
#include "include/messages.h"
#include "loader/bpf/programs.h"
#include "loader/processes/binary_cache.h"
#include "loader/processes/image_use.h"

/* What the recorder offers a runtime. It outlives the runtime's state. */
struct runtime_host {
	struct record_sink records;
	void (*use_image)(void *context, const struct image_use *use);
	void *context;
	struct programs *programs; /* NULL where stepping goes without BPF */
	const struct task_table *tasks;
	const struct binary_cache *binaries;
};

/* A stack that has been unwound, and is about to be recorded. */
struct runtime_stack {
	const struct sample_message *message;
	const struct unwind_input *input; /* its `stack_pointers` go with the user's frames */
	struct record_sample *sample; /* what a runtime adds must last until its next call */
	uint32_t first_user; /* the index of the first of its frames that is not the kernel's */
	uint32_t depth; /* the most user frames that a stack may have */
};

/* Each function but the first two may be NULL. `state` is what `create` returned. */
struct runtime {
	void *(*create)(const struct runtime_host *host);
	void (*destroy)(void *state);

	/*
	 * A traced process has this executable memory. It may be told of more than once. `binary`
	 * is NULL if the memory has no ELF file.
	 */
	void (*mapped)(void *state, const struct mapped_file *mapped, struct cached_binary *binary);
	/* A record for which task_table_follows() holds, after the host's `tasks` have taken it. */
	void (*follow)(void *state, const struct record *record);
	void (*amend_stack)(void *state, const struct runtime_stack *stack);
	/* The name that a program has given to a thread without telling Linux, or NULL. */
	const char *(*thread_name)(void *state, uint32_t pid, uint32_t tid);
	/* A MESSAGE_FIBER, with a record that has all but its body. */
	void (*take_message)(void *state, const struct message *message, const struct record *base);
	/* A hit on a slow call, whose record comes next. */
	void (*note_hit)(void *state, const struct trigger_message *hit,
			 const struct record *trigger);
	/* About once a second. */
	void (*tidy)(void *state);
	/* A recording or a snapshot is about to end, and needs whatever its data refers to. */
	void (*close_recording)(void *state);
};
