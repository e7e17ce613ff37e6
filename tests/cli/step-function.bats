#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# --pt=step --function. Calls of `leaf` and `main` show where tracing was on.
# shellcheck disable=SC2154 # the helpers set target and recorder.

load ../support/helpers
load ../support/step

@test "a recursive function is traced with its callees on every thread, and nothing else" {
	step --function fib -- "$WORKLOADS/counts" threads 12
	assert_calls fib $((4 * 465))
	assert_equal "$("$IPTBPF" report --format=json trace |
		jq -r '.functions[] | select(.instructions > 0).name')" fib
}

@test "it is traced in a child, and in the program that the child executes" {
	step --function fib -- "$WORKLOADS/counts" fork 12
	assert_calls fib $((3 * 465))
}

@test "the count ends the recording, and the target runs on" {
	start_target "$CASES" busy
	step --function one --count 25 -p "$target"
	assert_calls one 25
	assert_calls leaf 25
	is_untraced "$target"
	release_target
	wait "$target"
}

@test "a call ends when longjmp leaves it" {
	assert_unchanged longjmps --function leave_by_longjmp
	assert_calls leave_by_longjmp 5
	assert_calls leaf 5
}

@test "a call ends when an exception leaves it; C++ names may be mangled or not" {
	step --function 'parser::parse(int)' -- "$WORKLOADS/step-throw"
	assert_calls leaf 6
	step --function _ZN6parser5parseEPKc -- "$WORKLOADS/step-throw"
	assert_calls leaf 1
	step --function parser::parse -- "$WORKLOADS/step-throw"
	assert_calls leaf 7
}

@test "a handler on a signal stack above the call does not end it" {
	assert_unchanged signal-stack --function take_signal
	assert_calls leaf 2
}

@test "the program's own SIGTRAP handler can be the function" {
	assert_unchanged own-traps --function count_signal
	assert_calls count_signal 6
}

@test "a function of the C library is found" {
	step --function pthread_create -- "$WORKLOADS/counts" threads 5
	assert_calls pthread_create 4
	assert_calls fib 0
}

@test "a library that is loaded later is traced, on threads that ran before it too" {
	step --function call_through -- "$CASES" late-library "$WORKLOADS/unwind-debug-frame"
	assert_calls call_through 2
	assert_calls leaf 2
}

@test "an unknown name gets a suggestion at once, and fails in the end" {
	run -1 step --function run_fob -- "$WORKLOADS/counts"
	assert_contains "$output" "no function named run_fob (did you mean run_fib"
	assert_contains "$output" "fib(15)=610"
	assert_contains "$output" "was ever loaded"
}
