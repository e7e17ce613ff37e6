// SPDX-License-Identifier: BSD-2-Clause
// build: -O2 -static-libstdc++ -static-libgcc
// stack-tricks [MODE ROUNDS]...: leaves functions in every way but a return. Each mode calls
// landed() once a round, always at the same depth, so a stack that drifts shows in its max_depth.
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <string>
#include <ucontext.h>
#include <unistd.h>

#ifdef __clang__
#define WHOLE extern "C" __attribute__((noinline))
#else
#define WHOLE extern "C" __attribute__((noipa))
#endif
#define NO_TAIL_CALL() __asm__ volatile("")

static int rounds;
static const char *program;
static jmp_buf jump_target;
static sigjmp_buf signal_target;
static ucontext_t scheduler, coroutines[2];

WHOLE void landed()
{
	NO_TAIL_CALL();
}

WHOLE void tail_pong(int left);

WHOLE void tail_ping(int left)
{
	landed();
	tail_pong(left);
}

WHOLE void tail_pong(int left)
{
	if (left > 1)
		tail_ping(left - 1);
}

WHOLE void run_tail()
{
	tail_ping(rounds);
	NO_TAIL_CALL();
}

WHOLE void run_plt()
{
	for (int i = 0; i < rounds; i++) {
		getppid();
		landed();
	}
}

WHOLE void on_signal(int)
{
	NO_TAIL_CALL();
}

WHOLE void on_signal_jump(int)
{
	siglongjmp(signal_target, 1);
}

WHOLE void run_signal()
{
	signal(SIGUSR1, on_signal);
	signal(SIGUSR2, on_signal_jump);
	for (volatile int i = 0; i < rounds; i = i + 1) {
		raise(SIGUSR1);
		if (!sigsetjmp(signal_target, 1))
			raise(SIGUSR2);
		landed();
	}
}

// The outermost call catches what the innermost throws, so the function alone names no frame.
WHOLE void recurse_and_jump(int depth)
{
	if (depth == 3)
		longjmp(jump_target, 1);
	if (depth)
		recurse_and_jump(depth + 1);
	for (volatile int i = 0; i < rounds; i = i + 1) {
		if (!setjmp(jump_target))
			recurse_and_jump(1);
		landed();
	}
}

WHOLE void run_longjmp()
{
	recurse_and_jump(0);
	NO_TAIL_CALL();
}

WHOLE void cleaned_up()
{
	NO_TAIL_CALL();
}

struct Guard {
	~Guard()
	{
		cleaned_up();
	}
};

WHOLE void guard_and_throw()
{
	Guard guard;

	throw 1;
}

WHOLE void recurse_and_throw(int depth)
{
	if (depth == 2)
		guard_and_throw();
	if (depth)
		recurse_and_throw(depth + 1);
	for (int i = 0; i < rounds; i++) {
		try {
			recurse_and_throw(1);
		} catch (int) {
		}
		landed();
	}
}

WHOLE void run_throw()
{
	recurse_and_throw(0);
	NO_TAIL_CALL();
}

// Both coroutines wait at the same instruction.
WHOLE void yield(int index)
{
	swapcontext(&coroutines[index], &scheduler);
	NO_TAIL_CALL();
}

WHOLE void first_work()
{
	NO_TAIL_CALL();
}

WHOLE void second_work()
{
	NO_TAIL_CALL();
}

WHOLE void first_coroutine()
{
	for (;;) {
		first_work();
		yield(0);
	}
}

WHOLE void second_coroutine()
{
	for (;;) {
		second_work();
		yield(1);
	}
}

WHOLE void run_coroutines()
{
	static char stacks[2][1 << 16];

	for (int i = 0; i < 2; i++) {
		getcontext(&coroutines[i]);
		coroutines[i].uc_stack = { stacks[i], 0, sizeof(stacks[i]) };
		makecontext(&coroutines[i], i ? second_coroutine : first_coroutine, 0);
	}
	for (int i = 0; i < rounds; i++) {
		swapcontext(&scheduler, &coroutines[0]);
		swapcontext(&scheduler, &coroutines[1]);
		swapcontext(&scheduler, &coroutines[1]);
		landed();
	}
}

// Prints the address of each library's entry.
WHOLE void run_reload()
{
	for (int i = 0; i < rounds; i++) {
		std::string path = std::string(program) + (i % 2 ? "-second.so" : "-first.so");
		void *library = dlopen(path.c_str(), RTLD_NOW);

		if (!library)
			exit(1);

		void *entry = dlsym(library, "plugin_entry");

		printf("%p\n", entry);
		reinterpret_cast<void (*)()>(entry)();
		dlclose(library);
		landed();
	}
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)();
	} modes[] = {
		{ "tail", run_tail },	  { "plt", run_plt },
		{ "signal", run_signal }, { "longjmp", run_longjmp },
		{ "throw", run_throw },	  { "coroutines", run_coroutines },
		{ "reload", run_reload },
	};

	program = argv[0];
	for (int i = 1; i + 1 < argc; i += 2) {
		rounds = static_cast<int>(strtol(argv[i + 1], nullptr, 10));
		for (const auto &mode : modes)
			if (strcmp(argv[i], mode.name) == 0)
				mode.run();
	}
	return argc < 3;
}
