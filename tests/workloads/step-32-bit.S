// SPDX-License-Identifier: BSD-2-Clause
// build: -m32 -static -nostdlib
/* Calls, branches and system calls in 32-bit code, without a C library. */
	.text
	.globl _start
	.type _start, @function
_start:
	mov $1000, %esi
1:	call 2f
2:	pop %ebx
	add $odd - 2b, %ebx
	call *%ebx
	call odd
	dec %esi
	jnz 1b
	mov $20, %eax /* getpid */
	int $0x80
	mov $1, %eax /* exit */
	xor %ebx, %ebx
	int $0x80
	.size _start, . - _start

	.type odd, @function
odd:
	test $1, %esi
	jz 1f
	inc %edi
1:	ret
	.size odd, . - odd

	.section .note.GNU-stack, "", @progbits
