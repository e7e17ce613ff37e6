// SPDX-License-Identifier: BSD-2-Clause
/* A goroutine is the fiber, and its g the structure. Go's preemption writes below the stack. */
#include "loader/runtimes/go/convention.h"

#include <sys/param.h>

#include "common/arch/architecture.h"
#include "common/elf/runtime_table.h"
#include "common/go/table.h"
#include "include/arch.h"
#include "include/go.h"

#define PROLOGUE_BYTES 64

/* Where a g has the top of its stack, its thread, and the registers with which it was suspended. */
enum {
	STACK_TOP_WORD = GO_STACK_HIGH / sizeof(uint64_t),
	THREAD_WORD = 6,
	SAVED_SP_WORD,
	SAVED_IP_WORD,
	SYSTEM_CALL_SP_WORD = 13 /* or, by the release, the next; it is 0 outside a system call */
};

static struct fiber_stack stack_of(const uint64_t g[FIBER_HEAD_WORDS])
{
	const uint64_t sp = g[SAVED_SP_WORD];
	const bool is_suspended =
		!g[THREAD_WORD] || g[SYSTEM_CALL_SP_WORD] == sp || g[SYSTEM_CALL_SP_WORD + 1] == sp;

	return (struct fiber_stack){ .high = g[STACK_TOP_WORD],
				     .sp = is_suspended ? sp : 0,
				     .ip = g[SAVED_IP_WORD] };
}

static uint32_t return_depth(struct binary *binary, uint64_t address)
{
	const struct go_table *table = binary_go_table(binary);
	struct go_function function;
	struct go_frame frame;
	int32_t bytes = 0;

	if (table && go_function_at(table, address, &function))
		for (uint64_t at = address; !bytes && at < address + PROLOGUE_BYTES; at++)
			bytes = go_frame_bytes(table, &function, at);
	frame = NATIVE_ARCHITECTURE->go_frame_at((struct code_place){ 0 }, MAX(bytes, 0));
	return (uint32_t)-frame.record_at - sizeof(uint64_t);
}

static const struct convention_fibers goroutines = { GO_STACK_HIGH, stack_of, return_depth };

#define CONVENTION(...)                                                                         \
	{                                                                                       \
		.name = "Go", .registers = &(const struct convention_registers){ __VA_ARGS__ }, \
		.fibers = &goroutines, .has_string_lengths = true, .writes_below_stack = true,  \
		.has_hidden_callers = true, .recovery_callee = "runtime.deferreturn",           \
		.unfit_prefix = "runtime.",                                                     \
		.unwinding_remedy = "name the caller that recovers from the panic",             \
		.cost_remedy = "leave out those in Go's scheduler with --no-wait-stacks"        \
	}

static const struct abi_row {
	const struct architecture *architecture;
	bool stores_g;
	struct convention convention;
} abi_rows[] = {
	/* rax, rbx, rcx, rdi, rsi, r8 and r9; the g is in r14 */
	{ &architecture_amd64, true, CONVENTION({ 0, 3, 2, 5, 4, 8, 9 }, { 0, 3 }, 14) },
	{ &architecture_arm64, false, CONVENTION({ 0, 1, 2, 3, 4, 5, 6 }, { 0, 1 }, 28) },
};

/* Each architecture that records has a row. */
static const struct abi_row *native_row(void)
{
	const struct abi_row *row = abi_rows;

	while (row->architecture != NATIVE_ARCHITECTURE)
		row++;
	return row;
}

const struct convention *go_convention(void)
{
	return &native_row()->convention;
}

bool go_stores_g(void)
{
	return native_row()->stores_g;
}

static const struct convention *of_file(const struct binary *binary)
{
	return binary_is_go(binary) ? go_convention() : NULL;
}

static const struct convention *at(const struct binary *binary, uint64_t address)
{
	return binary_is_go_at(binary, address) ? go_convention() : NULL;
}

const struct convention_finder go_convention_finder = { of_file, at };
