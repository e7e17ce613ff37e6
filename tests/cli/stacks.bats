#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# Call stacks of a real program, stepped on this machine. The lab has the same with its PT.

load ../support/helpers
load ../support/stacks

step_tricks() {
	"$IPTBPF" record --pt=step --no-decode -- "$WORKLOADS/stack-tricks" "$@" >addresses
}

@test "stacks stay true through tail calls, signals, 1,000 longjmps, coroutines and dlclose" {
	local modes=(tail 100 plt 10 signal 10 longjmp 1000 coroutines 10 reload 4)

	step_tricks "${modes[@]}"
	assert_equal "$(sort -u addresses | wc -l)" 1
	compare_engines
	assert_modes "${modes[@]}"
	assert_frames landed 1134 3
}

@test "after 1,000 exceptions the depth is still right" {
	step_tricks throw 1000
	assert_modes throw 1000
	assert_frames landed 1000 3
}
