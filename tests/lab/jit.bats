#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# PT of JIT code that is replaced and moved, decoded with the bytes of its jitdump.

load ../support/lab
load ../support/jit

attach() {
	start_target "$WORKLOADS/jit" "${@:2}"
	start_recorder record --no-decode --pt=on -F 0 --no-wait-stacks -o "$1" -p "$target"
	release_target
	wait "$recorder"
	rm jit-*.dump
}

@test "calls of JIT code are counted exactly, while it is replaced and moved" {
	in_lab attach trace again=20
	assert_jit_counts trace 30
	assert_equal "$(calls_of trace odd) $(calls_of trace even)" "10 10"
}

# bats test_tags=only:oldest
@test "so they are with times of the TSC, code that is never writable, and a child" {
	in_lab attach trace tsc protect fork
	assert_jit_counts trace
}

# bats test_tags=only:newest
@test "so they are where no system call comes between a change and the next call" {
	in_lab attach trace buffered many=20 again=20
	assert_jit_counts trace 60
}
