// SPDX-License-Identifier: BSD-2-Clause
/* A library whose only unwind rules are in a compressed .debug_frame, as Go's are. */
// build: -shared -fPIC -O1 -fomit-frame-pointer -fno-asynchronous-unwind-tables -gz=zlib

int call_through(int (*function)(void));

static __attribute__((noinline)) int inner(int (*function)(void))
{
	volatile int padding[20] = { 1 };

	return function() + padding[0];
}

int call_through(int (*function)(void))
{
	return inner(function) + 1;
}
