// SPDX-License-Identifier: BSD-2-Clause
/* Samples this process, at every instruction by the trap flag, and compares with backtrace(3). */
#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#include <cmocka.h>

#include "common/memory.h"
#include "common/unwind/unwind.h"

#define NOINLINE __attribute__((noinline))
#define COPY_BYTES 32768
#define LEAST_DEPTH 5 /* of a test, under main and cmocka */

struct module {
	uint64_t start, end, file_offset;
	struct unwind_table *table;
};

struct stack {
	uint64_t frames[RECORD_MAX_FRAMES];
	size_t count;
	enum stack_end end;
};

static ARRAY(struct module) modules;
static int (*call_through)(int (*function)(void));

/* The latest sample, and how the samples so far compared. */
static struct {
	uint64_t registers[SAMPLE_REGISTERS];
	uint8_t stack[COPY_BYTES];
	size_t stack_size;
	struct frame_record chain[RECORD_MAX_FRAMES];
	size_t chain_length;
	struct stack expected;
	size_t taken, wrong;
} sample;

static size_t read_self(uint64_t address, void *data, size_t size)
{
	struct iovec local = { data, size }, remote = { (void *)address, size };
	ssize_t got = process_vm_readv(getpid(), &local, 1, &remote, 1, 0);

	return got < 0 ? 0 : got;
}

static int open_vdso(const struct module *module)
{
	static uint8_t image[65536];
	size_t size = read_self(module->start, image, module->end - module->start);
	int fd = memfd_create("vdso", 0);

	assert_int_equal(write(fd, image, size), size);
	return fd;
}

static int load_modules(void **state)
{
	char *library = memory_printf("%s/unwind-debug-frame", getenv("WORKLOADS"));
	FILE *maps = fopen("/proc/self/maps", "r");
	char line[4096], path[4096], rights[5];
	struct module module;
	void *frame;

	call_through = dlsym(dlopen(library, RTLD_NOW), "call_through");
	free(library);
	backtrace(&frame, 1); /* loads libgcc */
	while (fgets(line, sizeof(line), maps)) {
		int fd;

		if (sscanf(line, "%lx-%lx %4s %lx %*s %*s %4095s", &module.start, &module.end,
			   rights, &module.file_offset, path) != 5 ||
		    rights[2] != 'x')
			continue;
		fd = strcmp(path, "[vdso]") ? open(path, O_RDONLY) : open_vdso(&module);
		module.table = unwind_table_open(fd);
		close(fd);
		array_push(&modules, module);
	}
	fclose(maps);
	return call_through ? 0 : -1;
}

static int close_modules(void **state)
{
	array_for_each(module, &modules)
		unwind_table_close(module->table);
	array_free(&modules);
	return 0;
}

static bool locate(void *context, uint64_t address, struct unwind_table **table, uint64_t *offset)
{
	array_for_each(module, &modules) {
		if (address >= module->start && address < module->end) {
			*table = module->table;
			*offset = address - module->start + module->file_offset;
			return true;
		}
	}
	return false;
}

static struct stack unwind(size_t stack_size, size_t capacity)
{
	struct unwind_input input = {
		.architecture = NATIVE_ARCHITECTURE,
		.registers = sample.registers,
		.stack = sample.stack,
		.stack_size = stack_size,
		.chain = sample.chain,
		.chain_length = sample.chain_length,
		.locate = locate,
	};
	struct stack stack;

	stack.count = unwind_stack(&input, stack.frames, capacity, &stack.end);
	return stack;
}

static void take_sample(const greg_t *saved, const void *trap_frame)
{
	static const int order[] = { REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
				     REG_RBP, REG_RSP, REG_R8,	REG_R9,	 REG_R10, REG_R11,
				     REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP };
	void *frames[RECORD_MAX_FRAMES];
	size_t count = backtrace(frames, RECORD_MAX_FRAMES), first = 0;
	struct frame_record *record = sample.chain;

	for (size_t i = 0; i < SAMPLE_REGISTERS; i++)
		sample.registers[i] = saved[order[i]];
	sample.stack_size = read_self(saved[REG_RSP], sample.stack, COPY_BYTES);
	for (uint64_t at = saved[REG_RBP];
	     record < sample.chain + RECORD_MAX_FRAMES && read_self(at, record, 16) == 16; record++)
		at = record->caller_frame;
	sample.chain_length = record - sample.chain;

	while (first < count && frames[first++] != trap_frame)
		continue;
	sample.expected.count = count - first;
	memcpy(sample.expected.frames, frames + first, (count - first) * sizeof(*frames));
}

static void on_trap(int number, siginfo_t *info, void *context)
{
	struct stack stack;

	take_sample(((ucontext_t *)context)->uc_mcontext.gregs, __builtin_return_address(0));
	/* gcc's rules are wrong at the end of a realigned frame, and backtrace(3) gets lost there.
	 */
	if (sample.expected.count < LEAST_DEPTH)
		return;
	stack = unwind(sample.stack_size, RECORD_MAX_FRAMES);
	sample.taken++;
	sample.wrong += stack.end != STACK_WHOLE || stack.count != sample.expected.count ||
			memcmp(stack.frames, sample.expected.frames, stack.count * 8);
}

static int reset(void **state)
{
	struct sigaction action = { .sa_sigaction = on_trap, .sa_flags = SA_SIGINFO };

	sample.taken = sample.wrong = 0;
	return sigaction(SIGTRAP, &action, NULL);
}

/* In assembly, so that their frames are the same with every compiler and option. */
void toggle_stepping(void);
int trap_here(void);
int trap_in_stub(void);
int call_without_rules(int (*function)(void));
int call_without_anything(int (*function)(void));
int recurse_with_frame_pointers(int (*function)(void), long depth);
__asm__(".text\n"
	"toggle_stepping: .cfi_startproc; pushf; .cfi_adjust_cfa_offset 8; xorl $0x100, (%rsp)\n"
	"	popf; .cfi_adjust_cfa_offset -8; ret; .cfi_endproc\n"
	"trap_here: .cfi_startproc; int3; ret; .cfi_endproc\n"
	"	nop\n"
	"trap_in_stub: int3; ret\n"
	"call_without_rules: push %rbp; mov %rsp, %rbp; call *%rdi; pop %rbp; ret\n"
	"call_without_anything: push %rbp; xor %ebp, %ebp; call *%rdi; pop %rbp; ret\n"
	"recurse_with_frame_pointers: .cfi_startproc; push %rbp; .cfi_def_cfa_offset 16\n"
	"	.cfi_offset %rbp, -16; mov %rsp, %rbp; .cfi_def_cfa_register %rbp\n"
	"	sub $1024, %rsp; dec %rsi; jz 1f; call recurse_with_frame_pointers; jmp 2f\n"
	"1:	call *%rdi\n"
	"2:	leave; .cfi_def_cfa %rsp, 8; ret; .cfi_endproc\n");

static int compare_numbers(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

static NOINLINE void realigned(size_t size)
{
	int numbers[16] __attribute__((aligned(64))) = { 3, 1, 2 };
	volatile char *more = __builtin_alloca(size);

	more[0] = 0;
	qsort(numbers, 3, sizeof(*numbers), compare_numbers);
}

static void assert_all_right(size_t least)
{
	assert_in_range(sample.taken, least, SIZE_MAX);
	assert_int_equal(sample.wrong, 0);
}

static void test_every_instruction_of_libc_calls_and_lazy_binding(void **state)
{
	toggle_stepping();
	realigned(40 + sample.wrong);
	toggle_stepping();
	assert_all_right(100);
}

static void test_every_instruction_of_the_vdso(void **state)
{
	struct timespec now;

	toggle_stepping();
	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	toggle_stepping();
	assert_all_right(20);
}

static void on_user_signal(int number)
{
	toggle_stepping(); /* sigreturn ends it */
}

static void test_every_instruction_of_a_signal_return(void **state)
{
	struct sigaction action = { .sa_handler = on_user_signal };

	sigaction(SIGUSR1, &action, NULL);
	raise(SIGUSR1);
	assert_all_right(2);
}

/* backtrace(3) stops at code without .eh_frame, so the outer frames come from an earlier sample. */
static NOINLINE void check_outer_frames(int (*caller)(int (*)(void)), int (*trap)(void),
					size_t added_frames)
{
	struct stack direct, stack;

	trap_here();
	direct = sample.expected;
	if (caller)
		caller(trap);
	else
		trap();
	stack = unwind(sample.stack_size, RECORD_MAX_FRAMES);
	assert_int_equal(stack.end, STACK_WHOLE);
	assert_int_equal(stack.count, direct.count + added_frames);
	assert_memory_equal(stack.frames + 2 + added_frames, direct.frames + 2,
			    (direct.count - 2) * 8);
}

static void test_code_without_eh_frame(void **state)
{
	check_outer_frames(call_through, trap_here, 2);
	check_outer_frames(call_without_rules, trap_here, 1);
	check_outer_frames(NULL, trap_in_stub, 0);
}

static void test_a_null_frame_pointer_is_not_the_outermost_frame(void **state)
{
	struct stack stack;

	call_without_anything(trap_here);
	stack = unwind(sample.stack_size, RECORD_MAX_FRAMES);
	assert_int_equal(stack.count, 2);
	assert_int_equal(stack.end, STACK_NO_RULE);
}

static void test_the_chain_leads_beyond_the_copy(void **state)
{
	struct stack stack;

	recurse_with_frame_pointers(trap_here, 100);
	stack = unwind(sample.stack_size, RECORD_MAX_FRAMES);
	assert_in_range(stack.count, 102, sample.expected.count - 1);
	assert_memory_equal(stack.frames, sample.expected.frames, 102 * 8);
	assert_int_equal(stack.end, STACK_UNREADABLE);
}

static void test_the_chain_alone_loses_only_the_caller_of_a_leaf(void **state)
{
	struct stack stack;

	recurse_with_frame_pointers(trap_here, 10);
	stack = unwind(0, RECORD_MAX_FRAMES);
	assert_in_range(stack.count, 11, sample.expected.count - 1);
	assert_int_equal(stack.frames[0], sample.expected.frames[0]);
	assert_memory_equal(stack.frames + 1, sample.expected.frames + 2, 10 * 8);
	assert_int_not_equal(stack.end, STACK_WHOLE);
}

static void test_depth_limit(void **state)
{
	trap_here();
	assert_int_equal(unwind(sample.stack_size, sample.expected.count).end, STACK_WHOLE);
	assert_int_equal(unwind(sample.stack_size, 3).end, STACK_DEPTH_LIMIT);
	assert_int_equal(unwind(sample.stack_size, 3).count, 3);
}

/* It also fills the caches until they give up rules. */
static void test_any_address_with_any_stack_gives_only_code(void **state)
{
	struct unwind_table *table;
	unsigned int seed = 1;
	uint64_t offset;

	trap_here();
	for (size_t round = 0; round < 100000; round++) {
		const struct module *module = &modules.items[round % modules.count];
		struct stack stack;

		sample.registers[SAMPLE_REGISTERS - 1] =
			module->start + rand_r(&seed) % (module->end - module->start);
		stack = unwind(rand_r(&seed) % sample.stack_size, RECORD_MAX_FRAMES);
		for (size_t i = 1; i < stack.count; i++)
			assert_true(locate(NULL, stack.frames[i] - 1, &table, &offset));
	}
	trap_here();
	assert_all_right(2);
}

static void test_a_file_that_is_not_elf_has_no_table(void **state)
{
	int fd = open(__FILE__, O_RDONLY);

	assert_true(fd >= 0);
	assert_null(unwind_table_open(fd));
	close(fd);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(test_every_instruction_of_libc_calls_and_lazy_binding,
				       reset),
		cmocka_unit_test_setup(test_every_instruction_of_the_vdso, reset),
		cmocka_unit_test_setup(test_every_instruction_of_a_signal_return, reset),
		cmocka_unit_test_setup(test_code_without_eh_frame, reset),
		cmocka_unit_test_setup(test_a_null_frame_pointer_is_not_the_outermost_frame, reset),
		cmocka_unit_test_setup(test_the_chain_leads_beyond_the_copy, reset),
		cmocka_unit_test_setup(test_the_chain_alone_loses_only_the_caller_of_a_leaf, reset),
		cmocka_unit_test_setup(test_depth_limit, reset),
		cmocka_unit_test_setup(test_any_address_with_any_stack_gives_only_code, reset),
		cmocka_unit_test(test_a_file_that_is_not_elf_has_no_table),
	};

	return cmocka_run_group_tests(tests, load_modules, close_modules);
}
