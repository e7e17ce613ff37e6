#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# Every release must open these recordings, whole. Never change them; add one for a new version.
# Each is of tests/workloads/bare.c in the lab, without the vDSO, which it never enters.

load ../support/helpers

@test "a version 1 recording opens, whole" {
	recording=$ROOT/tests/recordings/version-1
	run -0 --separate-stderr "$IPTBPF" decode --format=summary "$recording"
	assert_equal "${stderr?}" ""
	assert_equal "$(jq -c '[.bytes, .instructions, .calls, .returns, .errors, .samples, .threads, .complete]' \
		<<<"$output")" "[1872,5540,358,357,0,14,2,true]"
	assert_equal "$(calls_of "$recording" fib --pid 126)" 177
	assert_equal "$(calls_of "$recording" fib --pid 128)" 177
	assert_equal "$(records_of "$recording" switch | wc -l)" 13
	assert_equal "$(records_of "$recording" fork)" \
		'15.306707572 fork pid=128 tid=128 comm="bare" cr3=0x26de000 parent_pid=126 parent_tid=126'
	assert_equal "$("$IPTBPF" decode --format=sideband "$recording" | wc -l)" 46
}
