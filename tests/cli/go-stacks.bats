#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# The names, lines and stacks of Go programs, stripped or not.

load ../support/helpers
load ../support/go

# One line for each address, which has its frames. Only the symbol table marks ABI0 functions.
join_frames() {
	sed -E 's/\.abi0$//; s/^0x0*/0x/' | awk '/^0x/ { printf "\n" } { printf "%s ", $0 }'
}

# A stripped build has the functions that nm finds in its twin, and the frames of the twin's DWARF.
assert_like_twin() {
	build_go twin go-stacks
	build_go stripped go-stacks -ldflags '-s -w'
	nm -S twin | awk '$3 ~ /[tT]/ && $4 ~ /^(main|time|os|sync)\./ && !/\[|\.func|\.init|wrap/' |
		while read -r address size _; do
			for ((i = 0; i < 0x$size; i += 29)); do printf '%x\n' $((0x$address + i)); done
		done >addresses
	llvm-addr2line-14 -a -f -i -e twin <addresses | join_frames >expected
	"${IPTBPF%/*}/tests/go/print-lines" stripped <addresses | join_frames >got
	assert_between "$(grep -c 'main.inner .*main.middle .*main.withInlined' got)" 1 100
	diff expected got
}

@test "stripped, a program of the new Go has the names, lines and inlined calls of its twin" {
	use_go new
	assert_like_twin
}

@test "so has one of the old Go" {
	use_go old
	assert_like_twin
}

@test "the table is found where lld leaves its pointers to be relocated" {
	gcc -shared -nostdlib -s -fuse-ld=lld -o tables "$ROOT/tests/fuzz/go-seed.S"
	assert_equal "$("$IPTBPF" list tables | xargs)" "main.outer runtime.systemstack"
}

# sample PROGRAM MODE...: the program is running before the recorder is.
sample() {
	start_target "$@"
	start_recorder record --pt=off --no-decode -o trace -p "$target" 2>messages
	release_target
	wait "$recorder"
	"$IPTBPF" report --format=folded trace | sed 's/\.abi0//g' >folded
}

samples_of() {
	awk -v stack="$1" '$0 ~ stack { sum += $NF } END { print sum + 0 }' folded
}

# assert_callers PART CALLERS: of the samples that have PART, all but a stray one are under CALLERS.
assert_callers() {
	local all

	all=$(samples_of "$1")
	assert_between "$all" 5 100000
	assert_between "$(samples_of "^[^;]*;runtime.goexit;$2")" $((all - 1 - all / 50)) "$all" ||
		fail "$(grep -E "$1" folded)"
}

assert_true_callers() {
	local repeat='main.main.[a-z0-9]*;main.repeat'
	local c='main._Cfunc_c_outer;runtime.cgocall;runtime.asmcgocall;c_outer'

	require_root
	build_go program go-stacks -ldflags '-s -w'
	sample ./program vdso system growth
	assert_callers 'main.inVdso;time.Now|time.now' "$repeat;(main.inVdso;)?time.Now"
	assert_callers 'runtime.gcAssistAlloc1' ".*;runtime.gcAssistAlloc;runtime.systemstack;.*Alloc1"
	assert_callers 'runtime.copystack' ".*;runtime.morestack;runtime.newstack;runtime.copystack"
	refute_line ';.*;runtime.mcall;' cat folded
	rm -r trace
	build_go program 'go-stacks go-stacks-cgo'
	sample ./program cgo callback
	assert_callers c_spin "$repeat;main.inC;$c;c_spin"
	assert_callers withInlined "$repeat;main.throughC;$c;calledBack;crosscall2;.*;main.withInlined"
}

@test "samples in the vDSO, on the system stack and in C keep their callers, in the new Go" {
	use_go new
	assert_true_callers
}

@test "and in the old Go" {
	use_go old
	assert_true_callers
}

@test "an unknown release keeps its names and stacks, and one line says what it lacks" {
	require_root
	use_go old
	build_go program go-stacks -ldflags '-s -w'
	sed -i 's/go1\.19\./go1.99./g' program
	sample ./program inline
	assert_equal "$(grep -c 'program is built with go1.99.*knows Go 1.18 to' messages)" 1
	assert_callers withInlined 'main.main.func1;main.repeat;main.withInlined'
}
