/* SPDX-License-Identifier: BSD-2-Clause */
/* The tables of a Go program with two functions. A real one is a thousand times too large a seed. */
	.section .go.buildinfo, "aw"
	.ascii "\xff Go buildinf:"
	.byte 8, 2
	.zero 16
	.ascii "\10go1.26.0"

	.text
text:	mov %fs:-8, %rax
	ret
second:	push %rbp
	mov %rsp, %rbp
	call text
	pop %rbp
	ret
text_end:

	.data
	.balign 8
module:	.quad header
	.quad names, unit_files - names, 0
	.quad unit_files, 1, 0
	.quad files, values - files, 0
	.quad values, functions - values, 0
	.quad functions, calls - functions, 0
	.quad functions, 3, 0
	.quad 0, text, text_end, text
	.zero 14 * 8
	.quad types, types_end, 0, calls

reasons: .quad 0, 0, marking, 17, io_wait, 7

header:	.long 0xfffffff1
	.byte 0, 0, 1, 8
	.quad 2, 1, 0, names - header
names:	.asciz "runtime.systemstack"
outer:	.asciz "main.outer"
inner:	.asciz "main.inner"
unit_files: .long 0
files:	.asciz "main.go"
values:	.byte 0
zeros:	.byte 2, 10, 0
sizes:	.byte 2, 1, 16, 9, 15, 1, 0
lines:	.byte 8, 4, 6, 6, 0
indices: .byte 0, 4, 2, 5, 1, 2, 0

functions:
	.long 0, 1f - functions, second - text, 2f - functions, text_end - text
1:	.long 0, 0, 0, 0, zeros - values, zeros - values, lines - values, 0, 0, 1
	.byte 0, 2, 0, 0
2:	.long second - text, outer - names, 0, 0, sizes - values, zeros - values, lines - values
	.long 3, 0, 1
	.byte 0, 0, 0, 4
	.long 0, 0, indices - values, -1, -1, -1, 0
calls:	.long 0, inner - names, 1, 1

.macro field name, offset
	.quad 8f, 0, \offset
	.subsection 1
8:	.byte 0, 9f - 8b - 2
	.ascii "\name"
9:	.subsection 0
.endm

	.balign 8
types:	field stack, 0
	field m, 48
	field sched, 56
	field syscallsp, 104
	field atomicstatus, 144
	field goid, 152
	field waitreason, 176
	field startpc, 296
	field timer, 360
	field g0, 0
	field curg, 184
	field vdsoSP, 896
	field pp, 0
	field nextwhen, 56
	.subsection 2
types_end:
marking: .ascii "GC assist marking"
io_wait: .ascii "IO wait"

	.section .note.GNU-stack
