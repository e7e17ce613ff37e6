// SPDX-License-Identifier: BSD-2-Clause
// More modes for go-stacks.go: C without frame pointers, and Go that such C calls.
package main

/*
#cgo CFLAGS: -O2 -fomit-frame-pointer
void calledBack(void);

static __attribute__((noinline)) void c_spin(void)
{
	for (volatile int i = 0; i < 20000; i++)
		__asm__ volatile("xor %%ebp, %%ebp" ::: "rbp");
}

static __attribute__((noinline)) void c_outer(int calls_back)
{
	__asm__ volatile("xor %%ebp, %%ebp" ::: "rbp");
	if (calls_back)
		calledBack();
	else
		c_spin();
	__asm__ volatile(""); // no tail call
}
*/
import "C"

//go:noinline
func inC() {
	C.c_outer(0)
}

//go:noinline
func throughC() {
	C.c_outer(1)
}

//export calledBack
func calledBack() {
	withInlined()
}

func init() {
	modes["cgo"] = inC
	modes["callback"] = throughC
}
