#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# Every release must open these recordings, whole. Never change them; add one for a new version.
# All were made in the lab. The first two are of tests/workloads/bare.c, without the vDSO, which it never
# enters. Those of Go and Python have no images, which are large.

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

@test "a version 2 recording opens, whole" {
	recording=$ROOT/tests/recordings/version-2
	run -0 --separate-stderr "$IPTBPF" decode --format=summary "$recording"
	assert_equal "${stderr?}" ""
	assert_equal "$(jq -c '[.bytes, .instructions, .calls, .returns, .errors, .samples, .threads, .complete]' \
		<<<"$output")" "[4656,5540,358,357,0,14,2,true]"
	assert_equal "$("$IPTBPF" decode --format=sideband "$recording" | wc -l)" 122
	assert_equal "$(records_of "$recording" occupant | wc -l)" 16
	# Two of these stacks are only references to a slot.
	assert_equal "$(records_of "$recording" sample | grep -c 'cause=switch_out.* frames=0x')" 12
	assert_contains "$("$IPTBPF" report --by=process "$recording")" "(pid 148, parent 145)  /bin/bare"
	run -0 "$IPTBPF" report --format=waits "$recording"
	assert_contains "$output" "13.9 ms blocked in wait4, on do_wait"
	assert_contains "$output" "bare (tid 148), as in try_to_wake_up < "
}

@test "a recording from arm64 has its architecture, its names and its own system calls" {
	recording=$ROOT/tests/recordings/version-2-arm64
	assert_equal "$(summary_of "$recording" architecture)" '"aarch64"'
	assert_equal "$(summary_of "$ROOT/tests/recordings/version-1" architecture)" '"x86_64"'
	assert_contains "$("$IPTBPF" report --format=folded "$recording")" ";_start;work;leaf 29"
	assert_contains "$("$IPTBPF" report --format=waits "$recording")" "42.9 ms blocked in nanosleep"
}

@test "a version 2 snapshot of Go keeps its timed calls and its goroutines" {
	recording=$ROOT/tests/recordings/version-2-go
	assert_equal "$("$IPTBPF" decode --format=sideband "$recording" | wc -l)" 430
	"$IPTBPF" report --format=json "$recording" >report.json
	assert_equal "$(jq -c '[.functions[] | [.calls, .total_ns]]' report.json)" '[[1,148700334],[1,70738569]]'
	assert_equal "$(jq -c '[.slow_calls[0].causes[] | select(.reason) | [.reason, .ns]]' report.json)" \
		'[["sleep",39911327],["chan send",24864025]]'
}

@test "a version 2 recording of Python keeps its functions and lines" {
	recording=$ROOT/tests/recordings/version-2-python
	assert_equal "$("$IPTBPF" decode --format=sideband "$recording" | wc -l)" 236
	assert_contains "$("$IPTBPF" report --format=folded --by=line --weight=blocked "$recording")" \
		";<module> work.py:7;handle work.py:6;libc.so.6+0xcf503 50292503"
}
