#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# Whole stacks in the distribution's programs, which are built without frame pointers.

load ../support/helpers

setup() {
	common_setup
	require_root
}

# sample OPTION... -- COMMAND...: sets $samples and $whole.
sample() {
	"$IPTBPF" record --pt=off --no-decode -o trace "$@" >/dev/null
	samples=$(summary_of trace samples)
	whole=$(summary_of trace whole_stacks)
	assert_between "$samples" 100 100000
}

assert_whole_and_small() {
	sample -- "$@"
	assert_between $((100 * whole / samples)) 97 100
	# Each line of Python is named at its first use and at the end, however many stacks have it.
	places=$(records_of trace interpreted_frame | grep -o ' id=[0-9]*' | sort -u | wc -l)
	# On a busy machine, each preemption adds its stack, its switches and the tasks that had the CPU.
	stacks=$(records_of trace sample | wc -l)
	others=$(for kind in switch occupant task; do records_of trace $kind; done | wc -l)
	assert_between "$(stat -c %s trace/trace.fxt)" "$samples" \
		$((400 * stacks + 80 * others + 2 * 150 * places))
	# A stack that is called whole must pass through the C library's start.
	assert_between "$(function_total trace __libc_start_main samples)" $((samples * 9 / 10)) "$samples"
}

@test "sort" {
	seq 400000 | rev >input
	LC_ALL=C.UTF-8 assert_whole_and_small sort --parallel=1 -g input
}

@test "xz" {
	seq 300000 >input
	assert_whole_and_small xz -T1 -c input
}

@test "python3" {
	[[ -x /usr/bin/python3 ]] || skip "needs /usr/bin/python3"
	assert_whole_and_small /usr/bin/python3 -IS -c '
import json
for n in range(2000): sorted(json.loads(json.dumps(list(range(n)))), key=str)'
}

@test "frame pointers alone do not claim whole stacks for them" {
	seq 300000 >input
	sample --stacks=fp -- xz -T1 -c input
	assert_between $((100 * whole / samples)) 0 10
}

# assert_reaches PATH: nearly all samples in `work` of far-stacks, and its wait, have that stack.
assert_reaches() {
	local all reaching

	all=$(function_total trace work self_samples)
	reaching=$("$IPTBPF" report --format=folded trace | awk -v path="$1;work [0-9]+$" '$0 ~ path && !/incomplete/ { n += $NF } END { print n + 0 }')
	assert_between "$all" 30 100000
	assert_between "$reaching" $((all * 9 / 10 / ${LEAST_PART:-1})) "$all"
	"$IPTBPF" report --format=folded --weight=blocked trace | grep -v incomplete | grep -E "$1;work;usleep"
	rm -r trace
}

sample_far() {
	"$IPTBPF" record -q --pt=off --no-decode -o trace "${@:2}" -- "$WORKLOADS/${PROGRAM:-far-stacks}" "$1"
}

@test "a frame of 1 MB hides no caller, in any thread" {
	sample_far large
	assert_reaches ";main;large"
	sample_far thread
	assert_reaches ";start_thread;in_thread;large"
}

@test "between two large frames, the recorder asks for the page that it lacked" {
	sample_far two_large
	# Samples lack it until the recorder has read the first.
	LEAST_PART=3 assert_reaches ";main;two_large;large"
}

@test "stacks lead from a signal's stack, or one that a call switched to, back to the thread's own" {
	sample_far signalled
	assert_reaches ";main;signalled;.*;on_signal"
	sample_far switched
	assert_reaches ";start_thread;in_switching_thread;call_on_stack;on_other_stack"
}

@test "frame pointers alone also lead from one stack to another" {
	PROGRAM=far-stacks-fp sample_far switched --stacks=fp
	"$IPTBPF" report --format=folded trace | grep 'in_switching_thread;call_on_stack;on_other_stack;work [0-9]'
}

@test "a coroutine's stack is whole at its first function" {
	sample_far coroutine
	assert_reaches ";in_coroutine"
}

@test "code that was moved to anonymous memory keeps its names and its stacks" {
	sample_far moved
	assert_reaches ";main;moved;in_copy"
	start_target "$WORKLOADS/far-stacks" moved
	start_recorder record --pt=off --no-decode -o trace -p "$target"
	release_target
	wait "$recorder"
	assert_reaches ";main;moved;in_copy"
}
