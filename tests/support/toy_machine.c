// SPDX-License-Identifier: BSD-2-Clause
#include "tests/support/toy_machine.h"

#define USER_BASE 0x555500001000
#define KERNEL_BASE 0xffffffff81001000
#define MAX_FUNCTIONS 32
#define JUMP "\xff\xe0"

static const uint8_t menu[TOY_FUNCTION_BYTES] =
	"\x55" JUMP "\xff\xd0" JUMP "\xff\xd0" JUMP "\x0f\x05" JUMP "\xf3\x0f\xae\xe0" JUMP
	"\xe8\x26\0\0\0" JUMP "\x0f\x22\xd8" JUMP "\xc3\x48\xcf";

struct toy *toy_new(struct record_start start, struct record_pt_config config)
{
	struct toy *toy = memory_new(struct toy);
	uint8_t code[MAX_FUNCTIONS][TOY_FUNCTION_BYTES];

	flow_rig_begin(&toy->rig, start, config);
	for (size_t i = 0; i < MAX_FUNCTIONS; i++)
		memcpy(code[i], menu, sizeof(menu));
	flow_rig_add_code(&toy->rig, RIG_PID, RIG_BEGIN_NS, USER_BASE, code[0], sizeof(code));
	flow_rig_add_code(&toy->rig, RECORD_KERNEL_PID, RIG_BEGIN_NS, KERNEL_BASE, code[0],
			  sizeof(code));
	for (size_t i = 0; i < ARRAY_SIZE(toy->cpus); i++)
		toy->cpus[i] = (struct tracing_cpu){ { .compress_returns = true, .mtc = true },
						     .tsc = RIG_BEGIN_NS };
	toy->cpu = toy->cpus;
	return toy;
}

void toy_free(struct toy *toy)
{
	flow_rig_free(&toy->rig);
	for (size_t i = 0; i < ARRAY_SIZE(toy->cpus); i++)
		tracing_free(&toy->cpus[i]);
	array_free(&toy->names);
	array_free(&toy->returns);
	free(toy->text);
	free(toy);
}

uint64_t toy_address(struct toy *toy, const char *name, unsigned int offset)
{
	size_t index = 0;

	while (index < toy->names.count && strcmp(toy->names.items[index], name) != 0)
		index++;

	uint64_t entry =
		(strncmp(name, "k_", 2) ? USER_BASE : KERNEL_BASE) + index * TOY_FUNCTION_BYTES;

	if (index == toy->names.count) {
		array_push(&toy->names, name);
		flow_rig_add_symbol(&toy->rig, entry, TOY_FUNCTION_BYTES, name);
	}
	return entry + offset;
}

void toy_wait(struct toy *toy, uint64_t ns)
{
	for (size_t i = 0; i < ARRAY_SIZE(toy->cpus); i++)
		toy->cpus[i].tsc += ns;
}

void toy_enable(struct toy *toy, uint64_t address)
{
	tracing_enable(toy->cpu, address);
	toy->address = address;
}

static void branch(struct toy *toy, enum instruction_kind kind, uint64_t next, uint64_t target)
{
	toy_wait(toy, 1);
	tracing_step(toy->cpu, kind, next, target);
	toy->address = target;
}

void toy_jump(struct toy *toy, uint64_t address)
{
	branch(toy, INSTRUCTION_INDIRECT_JUMP, 0, address);
}

uint64_t toy_choose(struct toy *toy, enum toy_item item)
{
	uint64_t address = toy->address - toy->address % TOY_FUNCTION_BYTES + item;

	toy_jump(toy, address);
	return address;
}

void toy_call_from(struct toy *toy, enum toy_item site, const char *name)
{
	uint64_t next = toy_choose(toy, site) + TOY_CALL_BYTES;

	array_push(&toy->returns, next);
	branch(toy, INSTRUCTION_INDIRECT_CALL, next, toy_address(toy, name, TOY_ENTRY));
}

void toy_call(struct toy *toy, const char *name)
{
	toy_call_from(toy, TOY_CALL, name);
}

void toy_return_to(struct toy *toy, uint64_t address)
{
	toy_choose(toy, TOY_RETURN);
	branch(toy, INSTRUCTION_RETURN, 0, address);
}

void toy_return(struct toy *toy)
{
	toy_return_to(toy, toy->returns.items[--toy->returns.count]);
}

void toy_leaf(struct toy *toy, const char *name)
{
	toy_call(toy, name);
	toy_return(toy);
}

uint64_t toy_syscall(struct toy *toy)
{
	uint64_t address = toy_choose(toy, TOY_SYSCALL);

	tracing_disable(toy->cpu, 0);
	return address + 2;
}

uint64_t toy_interrupt(struct toy *toy)
{
	tracing_interrupt(toy->cpu, toy->address, 0);
	return toy->address;
}

static void spell(FILE *out, const struct event *event)
{
	unsigned int flags = event->flags;

	if (event->kind == EVENT_ENTER)
		fprintf(out, " %s%s%s%s{", event->function->name,
			flags & EVENT_INFERRED	 ? "*" :
			flags & EVENT_NOT_CALLED ? "?" :
						   "",
			flags & EVENT_TAIL_CALL ? ">" : "", flags & EVENT_SIGNAL ? "!" : "");
	else if (event->kind == EVENT_LEAVE)
		fputs(flags & EVENT_CUT ? " ~" : flags & EVENT_UNWOUND ? " ^" : " }", out);
	else if (event->kind == EVENT_PTWRITE)
		fprintf(out, " ptwrite(%lx)", event->payload);
	else
		fputs(event->kind == EVENT_GAP ? " gap" : " error", out);
}

static void add_streams(struct toy *toy)
{
	if (toy->cpu->enabled)
		toy_interrupt(toy);
	for (uint32_t i = 0; i < (toy->rig.is_per_cpu ? ARRAY_SIZE(toy->cpus) : 1); i++)
		flow_rig_add_stream(&toy->rig,
				    (struct stream_id){ !toy->rig.is_per_cpu,
							toy->rig.is_per_cpu ? i : RIG_PID },
				    &toy->cpus[i]);
}

const char *toy_calls(struct toy *toy, uint32_t tid)
{
	size_t size;

	if (!toy->rig.trace)
		add_streams(toy);
	flow_rig_decode(&toy->rig, FLOW_CALLS);
	free(toy->text);

	FILE *out = open_memstream(&toy->text, &size);

	array_for_each(event, &toy->rig.events)
		if (event->thread ? event->thread->tid == tid : !tid)
			spell(out, event);
	fclose(out);
	return toy->text + (size > 0);
}
