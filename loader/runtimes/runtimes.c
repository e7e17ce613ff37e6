// SPDX-License-Identifier: BSD-2-Clause
/* The table of runtimes. */
#include "loader/runtimes/runtimes.h"

extern const struct runtime go_runtime;
extern const struct runtime jit_runtime;
extern const struct runtime python_runtime;

static const struct runtime *const modules[] = {
	&go_runtime,
	&jit_runtime,
	&python_runtime,
	NULL,
};

struct instance {
	const struct runtime *module;
	void *state;
};

struct runtimes {
	struct runtime_host host;
	ARRAY(struct instance) instances;
};

/* Calls `function` of each module that has it. */
#define call_each(runtimes, function, ...)                                          \
	do {                                                                        \
		if (!(runtimes))                                                    \
			break;                                                      \
		array_for_each(each, &(runtimes)->instances)                        \
			if (each->module->function)                                 \
				each->module->function(each->state, ##__VA_ARGS__); \
	} while (0)

struct runtimes *runtimes_new(const struct runtime_host *host)
{
	struct runtimes *runtimes = memory_new(struct runtimes);

	runtimes->host = *host;
	for (const struct runtime *const *module = modules; *module; module++) {
		struct instance instance = { *module, (*module)->create(&runtimes->host) };

		array_push(&runtimes->instances, instance);
	}
	return runtimes;
}

void runtimes_free(struct runtimes *runtimes)
{
	call_each(runtimes, destroy);
	if (runtimes)
		array_free(&runtimes->instances);
	free(runtimes);
}

void runtimes_mapped(struct runtimes *runtimes, const struct mapped_file *mapped,
		     struct cached_binary *binary)
{
	call_each(runtimes, mapped, mapped, binary);
}

void runtimes_follow(struct runtimes *runtimes, const struct record *record)
{
	if (task_table_follows(record->kind))
		call_each(runtimes, follow, record);
}

void runtimes_amend_stack(struct runtimes *runtimes, const struct runtime_stack *stack)
{
	call_each(runtimes, amend_stack, stack);
}

const char *runtimes_thread_name(struct runtimes *runtimes, uint32_t pid, uint32_t tid)
{
	const char *name = NULL;

	if (runtimes)
		array_for_each(each, &runtimes->instances)
			if (!name && each->module->thread_name)
				name = each->module->thread_name(each->state, pid, tid);
	return name;
}

void runtimes_take_message(struct runtimes *runtimes, const struct message *message,
			   const struct record *base)
{
	call_each(runtimes, take_message, message, base);
}

void runtimes_note_hit(struct runtimes *runtimes, const struct trigger_message *hit,
		       const struct record *trigger)
{
	call_each(runtimes, note_hit, hit, trigger);
}

void runtimes_tidy(struct runtimes *runtimes)
{
	call_each(runtimes, tidy);
}

void runtimes_close_recording(struct runtimes *runtimes)
{
	call_each(runtimes, close_recording);
}
