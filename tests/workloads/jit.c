// SPDX-License-Identifier: BSD-2-Clause
// jit [OPTION...]
//
// A small JIT compiler, which logs its code in ./jit-PID.dump. Each phase_NAME() calls the compiled
// function NAME, which counts down and then calls callee() some times:
//
//   phase_first    10 calls, 3 of callee() each, at one address
//   phase_second   20 calls, 5 each, in place of the first
//   phase_moved    30 calls of the second, after it has moved
//   phase_third    40 calls, 1 each, where the others were
//
// The count is on line 2 of NAME.toy, and the calls are on line 3. The options:
//
//   spin=N    count down from N, and not from 2
//   many=N    first load N more functions, each at an address of its own, and call each once
//   again=N   likewise, all at one address
//   tsc       take times from the TSC
//   protect   keep the code either writable or executable
//   buffered  make no system call between writing code and running it
//   fork      run the last phase in a child
//   hold      stop with SIGSTOP after the second phase
#include <elf.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>

#include "gate.h"

#define SLOT_BYTES 64
#define MEMORY_BYTES (64 << 20)

typedef void compiled(long count, void (*callee)(void));

static bool uses_tsc, protects, is_buffered;
static long spin;
static pid_t pid;
static uint8_t *memory;
static FILE *dump;

static uint64_t now(void)
{
	struct timespec time;

	if (uses_tsc)
		return __builtin_ia32_rdtsc();
	clock_gettime(CLOCK_MONOTONIC, &time);
	return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

#define pair(low, high) ((uint64_t)(high) << 32 | (uint32_t)(low))
#define put_words(...) \
	fwrite((uint64_t[]){ __VA_ARGS__ }, sizeof((uint64_t[]){ __VA_ARGS__ }), 1, dump)

static void open_dump(void)
{
	char path[32];

	pid = getpid();
	snprintf(path, sizeof(path), "jit-%d.dump", pid);
	dump = fopen(path, "w+e");
	if (!dump ||
	    mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0) == MAP_FAILED)
		exit(1);
	put_words(pair(0x4a695444, 1), pair(40, EM_X86_64), pair(0, pid), now(), uses_tsc);
}

static void write_code(uint8_t *at, const uint8_t *code, size_t size)
{
	if (protects)
		mprotect(memory, MEMORY_BYTES, PROT_READ | PROT_WRITE);
	memcpy(at, code, size);
	if (protects)
		mprotect(memory, MEMORY_BYTES, PROT_READ | PROT_EXEC);
}

static void end_record(void)
{
	if (!is_buffered)
		fflush(dump);
}

/* Only the first entry names the file. */
static void log_lines(const uint8_t *at, const char *name, size_t loop, size_t calls)
{
	put_words(pair(2, 32 + 3 * 16 + strlen(name) + sizeof(".toy") + 4), now(), (uintptr_t)at,
		  3);
	put_words((uintptr_t)at, 1);
	fprintf(dump, "%s.toy%c", name, 0);
	put_words((uintptr_t)at + loop, 2);
	fwrite("\xff", 2, 1, dump);
	put_words((uintptr_t)at + calls, 3);
	fwrite("\xff", 2, 1, dump);
}

/* Returns the size. The loop lies elsewhere for each number of calls. */
static size_t compile(uint8_t *at, const char *name, int calls)
{
	static uint64_t index;
	uint8_t code[SLOT_BYTES], *end = code;
	size_t loop, size;

	/* push rbp; mov rbp, rsp; push rsi; push rsi; and some of nop */
	end = mempcpy(end, "\x55\x48\x89\xe5\x56\x56\x90\x90\x90\x90\x90", 6 + calls);
	loop = (size_t)(end - code);
	end = mempcpy(end, "\x48\xff\xcf\x75\xfb", 5); /* dec rdi; jnz to that */
	for (int i = 0; i < calls; i++)
		end = mempcpy(end, "\xff\x14\x24", 3); /* call [rsp] */
	end = mempcpy(end, "\xc9\xc3", 2); /* leave; ret */
	size = (size_t)(end - code);
	write_code(at, code, size);
	log_lines(at, name, loop, loop + 5);
	put_words(pair(0, 56 + strlen(name) + 1 + size), now(), pair(pid, pid), (uintptr_t)at,
		  (uintptr_t)at, size, index++);
	fwrite(name, strlen(name) + 1, 1, dump);
	fwrite(code, size, 1, dump);
	end_record();
	return size;
}

static void move(uint8_t *to, const uint8_t *from, size_t size, uint64_t index)
{
	write_code(to, from, size);
	put_words(pair(1, 64), now(), pair(pid, pid), (uintptr_t)to, (uintptr_t)from, (uintptr_t)to,
		  size, index);
	end_record();
}

static void callee(void)
{
}

#define DEFINE_PHASE(name, calls)                         \
	static void phase_##name(const uint8_t *code)     \
	{                                                 \
		for (int i = 0; i < (calls); i++)         \
			((compiled *)code)(spin, callee); \
	}

DEFINE_PHASE(first, 10)
DEFINE_PHASE(second, 20)
DEFINE_PHASE(moved, 30)
DEFINE_PHASE(third, 40)

static void compile_many(long count, size_t stride)
{
	for (long i = 0; i < count; i++) {
		uint8_t *at = memory + 2 * SLOT_BYTES + (size_t)i * stride;

		compile(at, i % 2 ? "odd" : "even", 1 + (int)(i % 2));
		((compiled *)at)(1, callee);
	}
}

static const char *option(char **arguments, const char *name)
{
	while (*++arguments)
		if (!strncmp(*arguments, name, strlen(name)))
			return *arguments + strlen(name);
	return NULL;
}

int main(int argc, char **argv)
{
	long many = atol(option(argv, "many=") ?: "0"), again = atol(option(argv, "again=") ?: "0");
	size_t size;

	spin = atol(option(argv, "spin=") ?: "2");
	uses_tsc = option(argv, "tsc");
	protects = option(argv, "protect");
	is_buffered = option(argv, "buffered");
	memory = mmap(NULL, MEMORY_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC,
		      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	open_dump();
	compile(memory, "first", 3);
	gate_wait();
	compile_many(many, SLOT_BYTES);
	compile_many(again, 0);
	phase_first(memory);
	size = compile(memory, "second", 5);
	phase_second(memory);
	if (option(argv, "hold"))
		raise(SIGSTOP);
	move(memory + SLOT_BYTES, memory, size, (uint64_t)(many + again + 1));
	phase_moved(memory + SLOT_BYTES);
	compile(memory, "third", 1);
	fflush(dump);
	if (option(argv, "fork") && fork())
		return wait(NULL) < 0;
	phase_third(memory);
	return 0;
}
