#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# shellcheck disable=SC2016 # The guest's shells expand their own variables.
# Triggers and --calls on arm64, with the workloads and the expected values of tests/cli.

load ../support/arm64
load ../support/calls
load ../support/snapshots

shapes() {
	echo cloned jumping calling lone looping switching chilly forwarding
}

# Four threads share a CPU, so that a kernel that can preempt the probes' programs does so.
count_calls() {
	local name triggers=(--trigger "fib@$WORKLOADS/counts")

	for name in $(shapes); do triggers+=(--trigger "$name@$WORKLOADS/trigger-shapes"); done
	iptbpf record --no-decode -F 0 "${triggers[@]}" --slower-than 1h --overhead 100 -- sh -ec '
		for name in $0; do "$WORKLOADS/trigger-shapes" $name; done
		taskset 1 "$WORKLOADS/counts" threads 14' "$(shapes)" 2>log
}

# bats test_tags=arm64:16k
@test "each call counts once, through clones, parts, loops, switches, cold parts and tail calls" {
	in_lab count_calls
	refute_contains "$(<log)" "did not return"
	for name in $(shapes); do assert_contains "$(<log)" "110 calls of $name"; done
	assert_contains "$(<log)" $'\n4,876 calls of fib'
	assert_equal "$(snapshot_count)" 0
}

end_calls() {
	iptbpf record --no-decode -F 100 --trigger "handle@$WORKLOADS/trigger-ends" --slower-than 600ms \
		--stuck-after 3s --capture arg1:string -- \
		sh -ec '"$0" stale 1200; "$0" throw 800; "$0" strand 1 1 4000' "$WORKLOADS/trigger-ends" 2>log
}

# bats test_tags=arm64:16k
@test "a slow call that throws gets a snapshot, and a fast one whose address stays on the stack none" {
	in_lab_once end_calls
	for n in 1 2; do
		assert_contains "$(records_of iptbpf.data/snapshot-$n trigger)" " ended=unwound "
	done
	assert_equal "$(snapshot_count)" 3
}

# bats test_tags=arm64:16k
@test "a call in a suspended coroutine is stuck, and not unwound" {
	in_lab_once end_calls
	assert_equal "$(records_of iptbpf.data/snapshot-3 trigger | field_of captured1)" arg1:string=low
	assert_contains "$(records_of iptbpf.data/snapshot-3 trigger)" " ended=running "
}

cut_calls_off() {
	iptbpf record --no-decode -F 100 --trigger "handle@$WORKLOADS/trigger-ends" --slower-than 600ms \
		--stuck-after 1h --snapshots 10 -- \
		bash -c 'for mode in exit kill exec thread; do "$0" $mode 800; done' "$WORKLOADS/trigger-ends" 2>log
}

@test "a slow call that an exit, a signal, an exec or its thread's end cuts off gets a snapshot" {
	LAB_BRING=/usr/bin/true in_lab cut_calls_off
	assert_equal "$(for n in 1 2 3 4; do records_of iptbpf.data/snapshot-$n trigger | field_of ended; done | xargs)" \
		"running running unwound unwound"
}

hit_usdt() {
	iptbpf record --no-decode -F 0 --trigger usdt:shop:operands \
		--capture arg1,arg2,arg3,arg4,arg5,arg6:string -- "$WORKLOADS/trigger-names" operands 2>log
}

# bats test_tags=arm64:4k
@test "a USDT probe's arguments are read in Arm's syntax" {
	in_lab hit_usdt
	assert_equal "$(records_of iptbpf.data/snapshot-1 trigger | field_of 'captured.' | cut -d= -f2 | paste -sd,)" \
		"-7,200,-2,-12,13,a literal"
}

time_calls() {
	iptbpf record --no-decode -F 0 --calls "t_*@$WORKLOADS/call-trees" --calls "t_*@$WORKLOADS/entries" \
		--overhead 100 -- sh -ec '"$WORKLOADS/entries"
		for mode in throw longjmp signal tail fib coroutines; do "$WORKLOADS/call-trees" $mode; done' 2>log
}

# bats test_tags=arm64:16k
@test "--calls nests tail calls, exceptions, longjmp, signals, coroutines and a recursion" {
	in_lab_once time_calls
	assert_intact iptbpf.data
	tree=$(tree_of iptbpf.data)
	assert_contains "$tree" "t_catch(t_doomed(t_raise(t_sleep)!)! t_leaf)"
	assert_contains "$tree" "t_setjmp(t_doomed(t_raise(t_sleep)!)! t_leaf)"
	assert_contains "$tree" "t_signalled(t_handler(t_leaf))"
	assert_contains "$tree" "t_tail_first(t_tail_middle>(t_tail_last>(t_leaf))) t_tail_out(t_sleep)"
	assert_contains "$tree" "t_schedule~ t_coroutine(t_yield~)~ t_coroutine(t_yield~)~$(
		printf ' t_coroutine<(t_yield< t_leaf)%.0s' 1 2
	) t_schedule<(t_parse(t_leaf t_leaf))"
	assert_equal "$(calls_of iptbpf.data t_fib) $(function_total iptbpf.data t_fib max_depth)" "177 10"
}

# bats test_tags=arm64:16k
@test "a function is timed unless it begins with an instruction that takes no probe" {
	in_lab_once time_calls
	for name in nop bti signed retaa mrs adrp; do
		assert_equal "$name $(calls_of iptbpf.data t_fit_$name)" "$name 10"
	done
	assert_equal "$(sed -nE 's/.*warning: (.*) is not timed.*: its entry takes no probe/\1/p' log | sort | xargs)" \
		"t_unfit_literal t_unfit_msr t_unfit_yield"
	assert_equal "$(grep -c warning: log)" 3
}
