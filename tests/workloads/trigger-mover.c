// SPDX-License-Identifier: BSD-2-Clause
// build: -O1 -no-pie
// build trigger-mover-pie: -O1 -pie -fPIE
// build trigger-mover-got: -O2 -no-pie -fno-plt
// build trigger-mover-syscall: -O2 -no-pie -DBY_SYSCALL
// build trigger-mover-memfd: -O2 -no-pie -DBY_MEMFD
// build trigger-mover-wrapped: -O2 -no-pie -DBY_WRAPPER
// build trigger-mover-hidden: -O2 -no-pie -DBY_VARIABLE
// build trigger-mover-moved: -O2 -no-pie -DBY_LIBRARY -rdynamic
// build trigger-mover-writable: -O2 -DWRITABLE
// build trigger-mover.so: -O2 -shared -fPIC -DBY_WRAPPER -DLIBRARY
// Maps a copy of its own code over the original, as loaders of huge pages do, and prints "moved".
// Then it calls `work` 100 times each in itself, in a thread and in a child, and prints "done".
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "tests/workloads/gate.h"

#define PAGE 4096
#define PRIVATE (MAP_PRIVATE | MAP_ANONYMOUS)
#define CODE (PROT_READ | PROT_EXEC)

void work(void);

#ifdef BY_WRAPPER
__attribute__((noipa)) void *map(void *address, size_t size, int protection, int flags)
{
	return mmap(address, size, protection, flags, -1, 0);
}
#endif

/* Returns whether the page of `work` is now a copy, or writable. */
static int move(void)
{
#if defined(BY_LIBRARY)
	return 1;
#elif defined(WRITABLE)
	return !mprotect(work, PAGE, CODE | PROT_WRITE);
#elif defined(BY_MEMFD)
	int fd = memfd_create("code", 0);

	return write(fd, work, PAGE) == PAGE &&
	       mmap(work, PAGE, CODE, MAP_PRIVATE | MAP_FIXED, fd, 0) == work;
#elif defined(BY_WRAPPER)
	static char copy[PAGE];

	memcpy(copy, work, PAGE);
	return map(work, PAGE, PROT_WRITE, PRIVATE | MAP_FIXED) == work &&
	       !mprotect(memcpy(work, copy, PAGE), PAGE, CODE);
#else
	void *copy = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, PRIVATE, -1, 0);
#ifdef BY_VARIABLE
	volatile
#endif
		const int flags = MREMAP_MAYMOVE | MREMAP_FIXED;

	if (copy == MAP_FAILED || mprotect(memcpy(copy, work, PAGE), PAGE, CODE))
		return 0;
#ifdef BY_SYSCALL
	return syscall(SYS_mremap, copy, PAGE, PAGE, flags, work) != -1;
#else
	return mremap(copy, PAGE, PAGE, flags, work) != MAP_FAILED;
#endif
#endif
}

#ifdef LIBRARY
/* It is preloaded into other programs too. */
#pragma weak work

__attribute__((constructor)) static void move_at_start(void)
{
	if (work && !move())
		_exit(1);
}
#else
#ifdef __aarch64__
#define BRANCHY "cbz x0, 1f; ret; 1: cbz x1, 2f; ret; 2: cbz x2, 3f; ret; 3: ret"
#else
#define BRANCHY "jz 1f; ret; 1: js 2f; ret; 2: jc 3f; ret; 3: ret"
#endif

/* `branchy` has more returns than a CPU has breakpoints. */
__asm__(".pushsection .text\n"
	".balign 4096\n"
	".globl work\n"
	".type work, @function\n"
	"work: nop; ret\n"
	".size work, . - work\n"
	".type branchy, @function\n"
	"branchy: " BRANCHY "\n"
	".size branchy, . - branchy\n"
	".balign 4096\n"
	".popsection");

static void *call_work(void *unused)
{
	for (int i = 0; i < 100; i++)
		work();
	return unused;
}

int main(void)
{
	pthread_t thread;

	if (!move())
		return 1;
	puts("moved");
	fflush(stdout);
	gate_wait();
	call_work(NULL);
	pthread_create(&thread, NULL, call_work, NULL);
	pthread_join(thread, NULL);
	if (!fork())
		_exit(!!call_work(NULL));
	wait(NULL);
	puts("done");
	return 0;
}
#endif
