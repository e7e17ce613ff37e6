// SPDX-License-Identifier: BSD-2-Clause
/* A goroutine is the fiber, and its g the structure. Go's preemption writes below the stack. */
#include "loader/runtimes/go/convention.h"

#include "common/arch/architecture.h"
#include "common/elf/runtime_table.h"
#include "include/arch.h"
#include "include/go.h"

/* Where a g has the top of its stack, its thread, and the stack pointer at which it parked. */
enum {
	STACK_TOP_WORD = GO_STACK_HIGH / sizeof(uint64_t),
	THREAD_WORD = 6,
	PARKED_SP_WORD
};

static bool lacks_frame(const uint64_t g[FIBER_HEAD_WORDS], uint64_t depth)
{
	return !g[STACK_TOP_WORD] ||
	       (!g[THREAD_WORD] && g[PARKED_SP_WORD] > g[STACK_TOP_WORD] - depth);
}

static const struct convention_fibers goroutines = { GO_STACK_HIGH, lacks_frame };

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
